"""Builds one wheel, or one install prefix, from a prepared source tree."""

import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from rocm_wheels.base.build_record import BuildRecord, build_record_file, without_values
from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host, usable_cores
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import BuildRequest, name_file, real_name
from rocm_wheels.building.checks import check_torch_has_rocm, only_wheel
from rocm_wheels.building.windows.step import Step, open_step
from rocm_wheels.recipes.plan import Plan, Unpacked, Wheel
from rocm_wheels.recipes.windows.project import Project, load_recipe
from rocm_wheels.sandbox.archives import pack
from rocm_wheels.sandbox.venv import wheels_by_project
from rocm_wheels.sandbox.windows.sdk_folder import require_room, unpacked_sdk
from rocm_wheels.sandbox.windows.trees import unpack_tree
from rocm_wheels.sandbox.windows.venv import Venv


def build_wheel(request: BuildRequest, host: Host, output: Path) -> None:
    recipe = load_recipe(request.recipe)
    check_torch_has_rocm(request)
    with open_step(request.rootfs, host, label=request.label, purpose="build", output=output) as step:
        jobs = host.jobs or usable_cores()
        step.workspace.report("setting up", jobs)
        environment = step.machine.compiler_environment() | _cache_environment(request, host, step)
        python = step.machine.python(request.rootfs.sdk.python)
        require_room(step.root, recipe.DISK_GIB * GIB, request.label)
        project = _set_up_project(request, step, python)
        plan = recipe.build(project)
        folders = [str(Path(project.python).parent), str(project.sdk_folder / "bin"), environment["PATH"]]
        environment |= {"PATH": os.pathsep.join(folders), **request.rootfs.sdk.environment}
        step.workspace.report("building")
        step.carry_out(plan, environment | dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), str(jobs)))
        if plan.installs_prefix:
            pack(step.places.prefix, output)
            return
        dist, hint = step.places.dist, step.where_to_look()
        wheel = only_wheel(request.label, dist, plan.required_members, dist_name=str(dist), where_to_look=hint)
        name_file(output).write_text(wheel.name, encoding="utf-8")
        build_record_file(output).write_text(to_json(_build_record(request, plan, step)), encoding="utf-8")
        shutil.move(wheel, output)


def _cache_environment(request: BuildRequest, host: Host, step: Step) -> dict[str, str]:
    if request.compile_cache == "off":
        return {}
    ccache = Path(step.machine.program("ccache", "Install it, or pass --//config:compile_cache=off")).as_posix()
    remote = step.machine.variable("CCACHE_REMOTE_STORAGE")
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": ccache for language in ("C", "CXX", "HIP")} | {
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_DIR": str(host.cache / "ccache"),
        "CCACHE_MAXSIZE": f"{host.compile_cache_gib}GiB",
        # Each build unpacks its sources anew, and ccache would not cache a compile whose headers are so recent.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        # Put debug information in each object: ccache cannot cache compiles that share a .pdb file.
        "CMAKE_MSVC_DEBUG_INFORMATION_FORMAT": "Embedded",
        **({"CCACHE_REMOTE_STORAGE": remote} if remote else {}),
    }


def _set_up_project(request: BuildRequest, step: Step, python: str) -> Project:
    places, machine = step.places, step.machine
    top = unpacked_sdk(request.rootfs, step.root, request.label)
    with tarfile.open(request.source) as source:
        source.extractall(places.source, filter="data")
    venv = Venv.create(python, places.venv, machine.bare_environment() | step.own_environment())
    # A ninja from PyPI would come first on PATH, ahead of the one whose version was checked.
    wheels = {name: file for name, file in wheels_by_project(request.wheels).items() if name != "ninja"}
    for file in wheels.values():
        venv.install(file)
    venv.add_folders("rocm-sdk", [top.parent])
    venv.prepare_for_building()
    for role, archive in request.archives.items():
        unpack_tree([archive], places.unpacked / role)
    sdk = request.rootfs.sdk
    return Project(
        sdk=replace(
            sdk,
            rocm_path=top.as_posix(),
            llvm_bin=(top / sdk.llvm_bin).as_posix(),
            device_libs=(top / sdk.device_libs).as_posix(),
            site_packages=top.parent.as_posix(),
        ),
        gfx=request.gfx,
        env=request.env,
        config_settings=request.config_settings,
        source=places.source,
        sdk_folder=top,
        options=request.options,
        wheels={name: Wheel(str(parse_wheel_filename(real_name(it))[1]), str(it)) for name, it in wheels.items()},
        archives={
            role: Unpacked(file.name, (places.unpacked / role).as_posix()) for role, file in request.archives.items()
        },
        places=places,
        python=venv.python.as_posix(),
        site_packages=venv.site,
        redistributables=Path(machine.variable("VCToolsRedistDir")),
        libuv=machine.folder("libuv_ROOT"),
    )


def _build_record(request: BuildRequest, plan: Plan, step: Step) -> BuildRecord:
    rootfs = step.root.as_posix()
    recorded = without_values(plan.environment, request.env)
    return BuildRecord(
        environment={name: value.replace(rootfs, "%ROCM_WHEELS_WORK%") for name, value in recorded.items()},
        settings=request.config_settings,
        inputs=sorted([*map(real_name, request.wheels), *(archive.name for archive in request.archives.values())]),
        required_members=plan.required_members,
    )
