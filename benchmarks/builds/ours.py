"""Our side of a case: Bazel in a copy of this repository."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.builds.measure import Cost, measure
from rocm_wheels.base.cache_folder import entries, free
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import Call, passes, read_record
from rocm_wheels.sandbox.rootfs import open_rootfs
from tests.support.bazel import bazel_in, copy_repository
from tests.support.files import REPOSITORY


def gfx_flag(gfx: Sequence[str]) -> str:
    return f"--//config:gfx={','.join(gfx)}"


class Ours:
    def __init__(self, bazel: Any, label: str, flags: Sequence[str] = ()) -> None:
        self.bazel = bazel
        self.flags = flags
        self.label = label
        # Where the target's outputs lie in bazel-bin, less their suffixes.
        self.stem: Path = bazel.workspace / "bazel-bin" / label.removeprefix("//").replace(":", "/")

    def request(self, gfx: Sequence[str]) -> BuildRequest:
        """Also does what neither side is timed for: it downloads, prepares the source and makes the rootfs."""
        self.bazel.run("build", f"{self.label}.build_request", "--output_groups=+inputs", gfx_flag(gfx), *self.flags)
        self.bazel.run("fetch", self.label, gfx_flag(gfx), *self.flags)
        request = read_json(BuildRequest, Path(f"{self.stem}.build_request.json"))
        layers = [self.path(layer) for layer in request.rootfs.layers]
        rootfs = dataclasses.replace(request.rootfs, layers=layers, isolation="host-bubblewrap")
        open_rootfs(rootfs, Host(self.bazel.cache), label=self.label, work_gib=1)
        wheels = [self.path(wheel) for wheel in request.wheels]
        return dataclasses.replace(request, rootfs=rootfs, source=self.path(request.source), wheels=wheels)

    def path(self, in_request: Path) -> Path:
        folder: Path = self.bazel.workspace / "bazel-out"
        execution_root = folder.resolve().parent
        return (execution_root.parents[1] if in_request.parts[0] == "external" else execution_root) / in_request

    def build(self, gfx: Sequence[str], *flags: str, suffix: str = "") -> Cost:
        """Prints Bazel's messages, since the build's report in them is the profile of this case."""

        def work() -> None:
            result = self.bazel.run("build", self.label + suffix, gfx_flag(gfx), *self.flags, *flags)
            print(result.stderr, file=sys.stderr)

        return measure(work, with_servers=True)

    def wheel(self) -> Path:
        (wheel,) = self.stem.glob("*.whl")
        return wheel

    def latest_workspace(self) -> Workspace:
        workspaces = [Workspace(file.parent) for file in Host(self.bazel.cache).builds.glob("*/compiles.jsonl")]
        own = [it for it in workspaces if self.label.startswith(it.status().label)]
        return max(own, key=lambda workspace: workspace.status().started)

    def forget_build(self) -> None:
        """Makes the next build run every step after the preparation, as in a new tree with a warm compile cache."""
        for path in self.stem.parent.glob(f"{self.stem.name}.un*"):
            path.unlink()
        remove_tree(self.stem)
        for install in entries(self.bazel.cache / "environments"):
            free(install)

    def misses(self) -> list[Call]:
        """Returns the passes that the latest build really ran, less those of calls that also link."""
        calls = passes(read_record(self.latest_workspace().record))
        return [call for call in calls if call.result != "hit" and call.uncached != "not one source with -c"]


@contextlib.contextmanager
def ours_in(
    folder: Path, cache: Path, label: str, flags: Sequence[str] = (), source: Path = REPOSITORY
) -> Iterator[Ours]:
    with bazel_in(copy_repository(folder, source), cache) as bazel:
        yield Ours(bazel, label, flags)
