"""Builds some of JAX's wheels, and writes each of them to the folder of the step's first output."""

import contextlib
import shutil
import time
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from rocm_wheels.base.build_record import BuildRecord, build_record_file
from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import GIB, locked
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import name_file
from rocm_wheels.building.checks import check_sdk_serves_targets
from rocm_wheels.building.failure import where_to_look
from rocm_wheels.building.jax.develop import kept_workspace, owner_of
from rocm_wheels.building.jax.inner_bazel.caches import Caches, outer_caches
from rocm_wheels.building.jax.inner_bazel.mirror import LockedShelf
from rocm_wheels.building.jax.inner_bazel.setup import OUTPUT_BASE
from rocm_wheels.building.jax.inner_build import InnerBuild
from rocm_wheels.building.jax.requests import JaxRequest
from rocm_wheels.building.jax.trees import place_trees
from rocm_wheels.building.linux.site import LinuxSite, carry_out
from rocm_wheels.building.reporting import report_build
from rocm_wheels.building.wheel import keep_wheel
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.compiling.toolchain import resolve
from rocm_wheels.recipes import jax as recipe
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.stacks.jax_sdks import check_sdk_serves_tree
from rocm_wheels.stacks.jax_trees import JaxTree, identify_folder

_GROWTH = 10


def build_jax(request: JaxRequest, host: Host, anchor: Path, output: Path) -> None:
    """`output` is named STEP.WHEEL.zip for one of the step's wheels. The other outputs' names are derived from it."""
    caches = Caches() if request.compile_cache == "off" else outer_caches(host)
    needs_bazel = "jax" not in request.wheels
    with contextlib.ExitStack() as stack:
        if needs_bazel and request.develop:
            workspace = stack.enter_context(kept_workspace(host, anchor, request.label))
        else:
            workspace = stack.enter_context(open_workspace(host.builds, request.label, output))
        if needs_bazel and not request.develop and caches != Caches():
            # The wheels share most of XLA. If the steps take turns, the later one finds those parts in the cache.
            workspace.report("waiting for JAX's other wheels")
            stack.enter_context(locked(host.builds / f"jax-{owner_of(anchor)}.turn"))
        workspace.report("setting up")
        disk_gib = _disk_gib(request, workspace)
        rootfs = LinuxSite.enter(request.rootfs, host, workspace, label=request.label, disk_gib=disk_gib).sandbox
        place_trees(request.trees, workspace.work)
        tree = identify_folder(workspace.source)
        if needs_bazel:
            sdk = request.rootfs.sdk
            check_sdk_serves_tree(tree, request.stack, sdk, resolve(rootfs, f"{sdk.rocm_path}/lib"))
            check_sdk_serves_targets(sdk, request.gfx, rootfs)
            shelf = LockedShelf(request.pinned.downloads, request.pinned.packages)
            set_up = time.time()
            record = InnerBuild(request, host, rootfs, workspace, caches).run(tree, shelf)
            report_build(workspace, set_up=set_up, expect_hip=False)
        else:
            workspace.report("building")
            plan = recipe.build_python(request.rootfs.sdk)
            carry_out(plan, rootfs, workspace)
            record = BuildRecord(plan.environment)
        for wheel in [*request.wheels, *request.unbuilt]:
            place = output.with_suffix("").with_suffix(f".{wheel}.zip")
            for file in (place, name_file(place), build_record_file(place)):
                file.touch()
            if wheel in request.wheels:
                built = _find_wheel(wheel, request, tree, workspace, rootfs)
                # JAX's own Bazel keeps its output, so hand over a copy.
                keep_wheel(shutil.copyfile(built, workspace.folder / built.name), record, place)


def _disk_gib(request: JaxRequest, workspace: Workspace) -> int:
    """Estimates the disk space needed from the size of the downloads, which are mostly sources to be compiled."""
    if layout.on_host(workspace.work, OUTPUT_BASE).exists():
        return 1
    return 1 + _GROWTH * sum(file.stat().st_size for file in request.pinned.downloads.values()) // GIB


def _find_wheel(wheel: str, request: JaxRequest, tree: JaxTree, workspace: Workspace, rootfs: Sandbox) -> Path:
    """Picks the wheel by name, version and Python, since build.py also copies older wheels from a kept tree."""
    project = recipe.project_name(wheel, request.rootfs.sdk, tree)
    pythons = {"py3", f"cp{request.python.replace('.', '')}"}

    def is_wanted(file: Path) -> bool:
        try:
            name, version, _, tags = parse_wheel_filename(file.name)
        except InvalidWheelFilename:
            return False
        suits = any(tag.interpreter in pythons for tag in tags)
        return suits and (name, version.base_version) == (canonicalize_name(project), tree.version)

    left: set[str] = set()
    for folder in (layout.DIST, recipe.BAZEL_DIST):
        files = list(resolve(rootfs, folder).glob("*.whl"))
        left |= {file.name for file in files}
        match list(filter(is_wanted, files)):
            case [only]:
                return only
    names = printable(", ".join(sorted(left))) or "none"
    raise UserError(
        f"{request.label}: for ROCm {request.rootfs.sdk.rocm_version} and Python {request.python}, the build should "
        f"have left one wheel of {project} {tree.version}, and left {names}. "
        f"Use a JAX that supports this ROCm and this Python.\n{where_to_look(workspace)}"
    )
