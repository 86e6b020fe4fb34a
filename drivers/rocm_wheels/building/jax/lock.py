"""Makes JAX's lock: runs Bazel's analysis of the wheels, and records every file that it downloads."""

import dataclasses
import runpy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client
from rocm_wheels.building.jax.inner_bazel.caches import Caches
from rocm_wheels.building.jax.inner_build import InnerBuild
from rocm_wheels.building.jax.lock_file import Bazel, File, JaxLock, Source
from rocm_wheels.building.jax.recording import RecordingShelf
from rocm_wheels.building.jax.requests import JaxRequest, LockRequest, Pinned, Trees
from rocm_wheels.building.jax.trees import place_trees
from rocm_wheels.building.jax.unfinished import UnfinishedLock
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.compiling.toolchain import resolve
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.stacks.checkouts.info import commit_of
from rocm_wheels.stacks.jax_sdks import check_sdk_serves_tree
from rocm_wheels.stacks.jax_trees import ROCM_JAX, JaxTree, identify, identify_folder
from rocm_wheels.stacks.locking.conda import bazel_packages
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.export import export_source
from rocm_wheels.stacks.locking.git import for_the_lock, open_commit
from rocm_wheels.stacks.locking.index import Link, Pages, below, last_part
from rocm_wheels.stacks.locking.locate import places_of
from rocm_wheels.stacks.locking.pins import Pin
from rocm_wheels.stacks.manifests import location_of

_DECIDE = runpy.run_path(str(Path(__file__).with_name("decide.bzl")))


@dataclass(frozen=True)
class Order:
    # None keeps the old lock's source and files, and adds to them.
    pin: Pin | None
    bazel_version: str
    # The folder that relative paths in the user's settings are resolved against.
    workspace: Path


def make_lock(request: LockRequest, order: Order, old: JaxLock, host: Host) -> JaxLock:
    source = _resolve(order.pin) if order.pin else old.source
    kept = JaxLock() if order.pin else old
    checkout = identify_folder(location_of(request.checkouts["jax"])) if "jax" in request.checkouts else None
    pinned_tree = JaxTree(source.generation, source.version, source.bazel_version, source.plugin_numbers)
    locked = pinned_tree if source.commit else None
    is_locked = _DECIDE["builds_locked_tree"](locked and locked.generation, checkout and checkout.generation)
    top = locked if is_locked else checkout
    if top is None:
        raise UserError("there is no JAX to lock. Pass --ref, or name a checkout with --override_repository=jax=DIR.")
    sdk, rootfs = request.rootfs.sdk, open_rootfs(request.rootfs, host, label=request.label, work_gib=1)
    check_sdk_serves_tree(top, request.stack, sdk, resolve(rootfs, f"{sdk.rocm_path}/lib"))

    client = Client()
    store = Downloads(client, host)
    unfinished = UnfinishedLock(host, order.workspace)
    shelf = RecordingShelf(
        store, Pages(client), request.pip, order.workspace, _hashes(kept.downloads), _hashes(kept.packages), unfinished
    )
    bazel = _choose_bazel(order.bazel_version, top, old.bazel, host)
    pinned = Pinned(bazel=list(_download_bazel(bazel, store, order.workspace)))
    pythons = sorted({*request.pythons, *kept.pythons})
    with tempfile.TemporaryDirectory(prefix="jax-", dir=pinned.bazel[0].parent) as scratch:
        passes = []
        if locked and (is_locked or order.pin):
            names = export_source({**dataclasses.asdict(source), "submodules": []}, Path(scratch))
            archives = Trees([Path(scratch, name) for name in names], source.commit)
            # Also analyse without the checkouts, so that the lock still works when their flags are dropped.
            if _DECIDE["suits_bazel"](locked.bazel_version, top.bazel_version):
                passes.append((locked, archives))
            if is_locked and request.checkouts:
                passes.append((locked, dataclasses.replace(archives, checkouts=request.checkouts)))
        if not is_locked:
            others = {name: file for name, file in request.checkouts.items() if name != "jax"}
            manifest = request.checkouts["jax"]
            passes.append((top, Trees([manifest], commit_of(location_of(manifest)), others)))
        for tree, trees in passes:
            try:
                for python in pythons:
                    _analyse(request, tree, trees, python, pinned, shelf, host)
            except UserError as error:
                # Only the last pass must succeed. An earlier one may need a git repository that a checkout replaces.
                if trees is passes[-1][1]:
                    raise
                print(f"warning: the lock will serve only with your checkouts. Without them, {error}", flush=True)
    stock = _hashes(kept.stock)
    for version in sorted({tree.version for tree, _ in passes}):
        stock |= _stock_wheels(version, pythons, shelf, store)
    unfinished.finish()
    return JaxLock(
        source=source,
        pythons=pythons,
        bazel=bazel,
        downloads=_files(shelf.downloads),
        packages=_files(shelf.packages),
        stock=_files(stock),
    )


def _hashes(files: Sequence[File]) -> dict[str, str]:
    return {file.path: file.sha256 for file in files}


def _files(hashes: Mapping[str, str]) -> list[File]:
    return [File(*item) for item in sorted(hashes.items())]


def _resolve(pin: Pin) -> Source:
    repository = for_the_lock(pin.repository)
    with open_commit(pin.repository, pin.ref) as commit:
        tree = identify(commit.text, f"{pin.ref} of {repository}")
    print(f"JAX {tree.version} ({tree.generation}): {repository} at {commit.id}", flush=True)
    return Source(
        repository, pin.ref, commit.id, tree.generation, tree.version, tree.bazel_version, tree.plugin_numbers
    )


def _choose_bazel(named: str, tree: JaxTree, old: Bazel, host: Host) -> Bazel:
    wanted = tree.bazel_version or named or old.wanted
    if not wanted:
        raise UserError("this JAX has no .bazelversion. Pass --bazel-version.")
    if old.packages and wanted == old.wanted and named in ("", old.version):
        return old
    version, packages = bazel_packages(named or wanted, host.cache / "conda/solver")
    print(f"Bazel {version}" + (f", in place of {wanted}" if version != wanted else ""), flush=True)
    return Bazel(wanted, version, [File(package.path, package.sha256) for package in packages])


def _download_bazel(bazel: Bazel, store: Downloads, workspace: Path) -> Iterator[Path]:
    _, channels = places_of({"kind": "conda"}, workspace)
    for package in bazel.packages:
        yield store.get(Link(below(channels[0], package.path), last_part(package.path), package.sha256))


def _analyse(
    request: LockRequest, tree: JaxTree, trees: Trees, python: str, pinned: Pinned, shelf: RecordingShelf, host: Host
) -> None:
    print(
        f"Analysing JAX {tree.version} for Python {python}"
        + "".join(f", with your {name}" for name in trees.checkouts),
        flush=True,
    )
    wheels = ["plugin", "pjrt"] if tree.generation == ROCM_JAX else ["jaxlib", "plugin", "pjrt"]
    build = JaxRequest(request.label, request.rootfs, trees, wheels, python, request.gfx, pinned=pinned)
    shelf.misses.clear()
    with open_workspace(host.builds, request.label, request.rootfs.layers[0]) as workspace:
        rootfs = open_rootfs(request.rootfs, host, label=request.label, work_gib=1)
        place_trees(trees, workspace.work)
        workspace.log.touch()
        try:
            InnerBuild(build, host, rootfs, workspace, Caches()).run(tree, shelf, analyse_only=True)
        finally:
            shelf.unfinished.forget_rejected(workspace.log.read_text(encoding="utf-8", errors="replace"))


def _stock_wheels(version: str, pythons: Sequence[str], shelf: RecordingShelf, store: Downloads) -> dict[str, str]:
    """Returns the SHA-256 of each wheel that pip's indexes have of this release."""
    found = {}
    for project, interpreters in (("jax", ["py3"]), ("jaxlib", [f"cp{python.replace('.', '')}" for python in pythons])):
        links = sorted(shelf.links(project).values(), key=lambda link: link.name)
        for interpreter in interpreters:
            if link := next((link for link in links if _suits(link.name, version, interpreter)), None):
                found[link.name] = link.sha256 or store.get(link).name
            else:
                print(
                    f"pip's indexes have no {project} {version} for {interpreter}, so it can only be built from source."
                )
    return found


def _suits(file: str, version: str, interpreter: str) -> bool:
    try:
        _, found, _, tags = parse_wheel_filename(file)
    except InvalidWheelFilename:
        return False
    return str(found) == version and any(
        tag.interpreter == interpreter.removesuffix("t")
        and tag.abi in (interpreter, "none")
        and (tag.platform == "any" or (tag.platform.startswith("manylinux") and tag.platform.endswith("_x86_64")))
        for tag in tags
    )
