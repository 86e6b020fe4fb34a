"""Makes the `sources` of a lock."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking.build_wheels import SharedList, lock_build_wheels
from rocm_wheels.stacks.locking.downloads import Downloads, base_of
from rocm_wheels.stacks.locking.git import Commit, Entry, for_the_lock, open_commit
from rocm_wheels.stacks.locking.index import Link, as_url, below
from rocm_wheels.stacks.locking.pins import (
    AOTRITON_ON_WINDOWS,
    REPOSITORIES,
    Pin,
    aotriton_clones,
    pin_in_torch,
    triton_downloads,
    version_of,
)
from rocm_wheels.stacks.locking.systems import WINDOWS, System
from rocm_wheels.stacks.source_needs import AOTRITONS_TRITON, stated_needs
from rocm_wheels.stacks.source_versions import stated_obstacle

_PARALLEL_FETCHES = 4


@dataclass(frozen=True)
class Setting:
    """What the sources are locked with and for."""

    downloads: Downloads
    system: System
    shared: SharedList
    sdk_is_wheels: bool


def lock_sources(by_hand: Mapping[str, Pin], skipped: Collection[str], setting: Setting) -> dict[str, object]:
    """Locks the sources given by hand, and, if torch is among them, those that its tree pins."""
    pins, system = dict(by_hand), setting.system
    sources = {}
    for name in REPOSITORIES:
        if name not in pins:
            continue
        with open_commit(pins[name].repository, pins[name].ref) as tree:
            if name == "pytorch":
                _check_torch(tree, pins[name].ref, setting)
                pins |= _companions(tree, pins[name].ref, {*pins, *skipped, *system.lacks}, system)
            sources[name] = _source(name, pins[name], tree, setting)
    return dict(sources)


def _check_torch(torch: Commit, ref: str, setting: Setting) -> None:
    """The recipe checks this too, but only once Triton and AOTriton are built."""
    if setting.sdk_is_wheels and (code := torch.text("torch/__init__.py")) and "_rocm_init" not in code:
        raise UserError(
            f"torch's {ref} never imports _rocm_init, so it cannot find an SDK that came as wheels. "
            "Give --torch-ref a branch of 2.8 or later, or lock the SDK with --tarball."
        )


def _companions(torch: Commit, ref: str, settled: Collection[str], system: System) -> dict[str, Pin]:
    pins = {}
    for name in REPOSITORIES:
        if name in settled:
            continue
        # torch's pins are commits of the default repositories, so they do not apply where a system uses a fork.
        if name not in system.repositories and (pin := pin_in_torch(torch, ref, name)):
            pins[name] = pin
        else:
            print(f"Leaving out {name}: torch's tree has no pin for it. To add it, pass --source {name}=REF.")
    return pins


def _source(name: str, pin: Pin, tree: Commit, setting: Setting) -> dict[str, object]:
    downloads, system = setting.downloads, setting.system
    version = version_of(name, tree, pin.version)
    ref = "" if tree.id.startswith(pin.ref) else f" ({pin.ref})"
    print(f"{name} {version}: {for_the_lock(pin.repository)} at {tree.id}{ref}", flush=True)
    obstacle = stated_obstacle(name, tree.text)
    if pin.images:
        print(f"Its kernel images are upstream's, for {', '.join(pin.images)}.")
    elif obstacle:
        print(f"This {name} {obstacle['obstacle']}. torch will have no flash attention.")
    # AOTriton is a CMake project, so its only Python project is the Triton inside it.
    wheels = [] if name == "aotriton" else lock_build_wheels(name, tree, setting.shared, system)
    needs = [] if name == "aotriton" else stated_needs(name, tree.text)
    # On Windows only AOTriton's library is built, and that needs no Triton.
    is_library_alone = name == "aotriton" and system == WINDOWS
    submodules = list_submodules(tree, "", without=AOTRITONS_TRITON if is_library_alone else "")
    files: dict[str, dict[str, str]] = {}
    if name == "triton":
        files = _downloads(name, tree, downloads, system)
    elif name == "aotriton":
        # Upstream clones these without their own submodules.
        for path, clone in (AOTRITON_ON_WINDOWS if is_library_alone else aotriton_clones(tree)).items():
            with open_commit(clone.repository, clone.ref) as commit:
                submodules.append({"path": path, "repository": clone.repository, "commit": commit.id})
        for entry, repository in tree.submodules():
            if entry.path == AOTRITONS_TRITON and not is_library_alone:
                with open_commit(repository, entry.object) as triton:
                    files = _downloads(name, triton, downloads, system)
                    wheels = lock_build_wheels("triton", triton, setting.shared, system)
                    needs = stated_needs("triton", triton.text)
    return {
        "repository": for_the_lock(pin.repository),
        "ref": pin.ref,
        "commit": tree.id,
        "version": version,
        "submodules": submodules,
        "downloads": files,
        **({"build_wheels": wheels} if wheels else {}),
        **({"needs": needs} if needs else {}),
        **({"images": pin.images} if pin.images else {}),
        **({"patches": pin.windows_patches} if pin.windows_patches and system == WINDOWS else {}),
        **obstacle,
    }


def list_submodules(tree: Commit, prefix: str = "", without: str = "") -> list[dict[str, str]]:
    def with_its_own(submodule: tuple[Entry, str]) -> list[dict[str, str]]:
        entry, repository = submodule
        path = prefix + entry.path
        try:
            with open_commit(repository, entry.object) as inner:
                row = {"path": path, "repository": for_the_lock(repository), "commit": inner.id}
                return [row, *list_submodules(inner, f"{path}/")]
        except UserError as error:
            raise UserError(f"the submodule {entry.path}: {error}") from error

    with ThreadPoolExecutor(1 if prefix else _PARALLEL_FETCHES) as pool:
        wanted = (submodule for submodule in tree.submodules() if submodule[0].path != without)
        return [row for rows in pool.map(with_its_own, wanted) for row in rows]


def _downloads(name: str, triton: Commit, downloads: Downloads, system: System) -> dict[str, dict[str, str]]:
    pinned = triton_downloads(triton, system.llvm_platform)
    files: dict[str, dict[str, str]] = {}
    for kind in ("llvm", "json"):
        if kind not in pinned:
            print(f"Leaving out the {kind} download of {name}: Triton's tree has no pin for it.")
            continue
        path, sha256 = pinned[kind]
        variable, base = base_of(kind)
        link = Link(below(as_url(base, variable), path), path.rpartition("/")[2], sha256)
        try:
            files[kind] = {"file": link.name, "kind": kind, "path": path, "sha256": downloads.get(link).name}
        except UserError as error:
            raise UserError(
                f"{error}\nName a place that has {path} in {variable}, or pass --skip-source {name}."
            ) from error
    return files
