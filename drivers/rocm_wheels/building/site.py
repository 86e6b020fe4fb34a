"""A site is where one step runs. Preparing and building are the same on every system, but for what a site does."""

import importlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, cast

from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest, PrepareRequest
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.recipes.plan import Plan


class Site(Protocol):
    @property
    def workspace(self) -> Workspace: ...

    @property
    def source(self) -> Path:
        """The source tree, as this process sees it."""

    def unpack(self, archives: Sequence[Path], folder: Path) -> None: ...

    def copy_listed(self, checkout: Path, manifest: Mapping[str, str]) -> None:
        """Copies the files that a manifest lists from the checkout into the source tree."""

    def apply_patches(self, patches: Sequence[Path], revision: str) -> None: ...

    def run_preparation(self, request: PrepareRequest) -> None:
        """Runs what the recipe does to a patched source tree."""


class BuildSite(Protocol):
    @property
    def site(self) -> Site: ...

    @property
    def dist(self) -> Path: ...

    @property
    def prefix(self) -> Path: ...

    @property
    def unpacked(self) -> Path:
        """The folder that gets a subfolder for each of the request's further archives."""

    def install_wheels(self) -> None:
        """Makes the virtual environment that the build runs in."""

    def plan(self) -> Plan:
        """Asks the recipe for its plan, once the inputs are in place."""

    def run(self, plan: Plan) -> None: ...

    def check(self, wheel: Path) -> None:
        """Refuses a wheel that the way it was built may have made wrong."""

    def portable(self, value: str) -> str:
        """Takes this machine's paths out of a variable's value, for the provenance."""

    def where_to_look(self) -> str: ...

    def report(self, plan: Plan) -> None:
        """Prints where the time went."""


def write_files(files: Mapping[str, str], folder: Path) -> None:
    for name, text in files.items():
        path, content = folder / name, text.encode(errors="surrogateescape")
        # Leave an unchanged file alone: in a kept tree, a new mtime would rebuild all that depends on it.
        if path.is_file() and path.read_bytes() == content:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content)


# A step's inputs hold only its own system's modules, so that editing those of Windows rebuilds nothing on Linux.
def site_for_preparing(request: PrepareRequest, host: Host, output: Path) -> AbstractContextManager[Site]:
    module = importlib.import_module(f"rocm_wheels.building.{request.rootfs.sdk.system}.site")
    return cast(AbstractContextManager[Site], module.open_for_preparing(request, host, output))


def site_for_building(request: BuildRequest, host: Host, output: Path) -> AbstractContextManager[BuildSite]:
    module = importlib.import_module(f"rocm_wheels.building.{request.rootfs.sdk.system}.build_site")
    return cast(AbstractContextManager[BuildSite], module.open_for_building(request, host, output))
