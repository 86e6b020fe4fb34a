"""What a build needs on Windows beside its folders: MSVC, the SDK, a Python and ccache."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host, usable_cores
from rocm_wheels.base.requests import BuildRequest, real_name
from rocm_wheels.building.windows.site import WindowsSite, open_site
from rocm_wheels.recipes.plan import Plan, Unpacked, Wheel
from rocm_wheels.recipes.windows.project import Project, load_recipe
from rocm_wheels.sandbox.venv import wheels_by_project
from rocm_wheels.sandbox.windows.sdk_folder import require_room, unpacked_sdk
from rocm_wheels.sandbox.windows.venv import Venv


class WindowsBuildSite:
    def __init__(self, request: BuildRequest, host: Host, site: WindowsSite) -> None:
        self._request, self.site, machine = request, site, site.machine
        self.dist, self.prefix, self.unpacked = site.places.dist, site.places.prefix, site.places.unpacked
        jobs = host.jobs or usable_cores()
        site.workspace.report("setting up", jobs)
        self._environment = machine.compiler_environment() | _cache_environment(request, host, site)
        self._environment |= dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), str(jobs))
        python = machine.python(request.rootfs.sdk.python)
        require_room(site.root, (host.build_gib or load_recipe(request.recipe).DISK_GIB) * GIB, request.label)
        self._sdk_folder = unpacked_sdk(request.rootfs, site.root, request.label)
        self._venv = Venv.create(python, site.places.venv, machine.bare_environment() | site.own_environment())
        # A ninja from PyPI would come first on PATH, ahead of the one whose version was checked.
        self._wheels = {name: file for name, file in wheels_by_project(request.wheels).items() if name != "ninja"}

    def install_wheels(self) -> None:
        for file in self._wheels.values():
            self._venv.install(file)
        self._venv.add_folders("rocm-sdk", [self._sdk_folder.parent])
        self._venv.prepare_for_building()

    def plan(self) -> Plan:
        request, sdk, top, machine = self._request, self._request.rootfs.sdk, self._sdk_folder, self.site.machine
        project = Project(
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
            source=self.site.source,
            sdk_folder=top,
            options=request.options,
            wheels={
                name: Wheel(str(parse_wheel_filename(real_name(it))[1]), str(it)) for name, it in self._wheels.items()
            },
            archives={
                role: Unpacked(it.name, (self.unpacked / role).as_posix()) for role, it in request.archives.items()
            },
            places=self.site.places,
            python=self._venv.python.as_posix(),
            site_packages=self._venv.site,
            redistributables=Path(machine.variable("VCToolsRedistDir")),
            libuv=machine.folder("libuv_ROOT"),
        )
        return load_recipe(request.recipe).build(project)

    def run(self, plan: Plan) -> None:
        folders = [str(self._venv.python.parent), str(self._sdk_folder / "bin"), self._environment["PATH"]]
        own = {"PATH": os.pathsep.join(folders), **self._request.rootfs.sdk.environment}
        self.site.carry_out(plan, self._environment | own)

    def check(self, wheel: Path) -> None:
        """A build on Windows has no placeholders, so there is nothing to check."""

    def portable(self, value: str) -> str:
        return value.replace(self.site.root.as_posix(), "%ROCM_WHEELS_WORK%")

    def where_to_look(self) -> str:
        return self.site.where_to_look()

    def report(self, plan: Plan) -> None:
        """Windows has no compiler launcher, so no compile was recorded."""


@contextlib.contextmanager
def open_for_building(request: BuildRequest, host: Host, output: Path) -> Iterator[WindowsBuildSite]:
    with open_site(request.rootfs, host, label=request.label, purpose="build", output=output) as site:
        yield WindowsBuildSite(request, host, site)


def _cache_environment(request: BuildRequest, host: Host, site: WindowsSite) -> dict[str, str]:
    if request.compile_cache == "off":
        return {}
    ccache = Path(site.machine.ccache()).as_posix()
    remote = site.machine.variable("CCACHE_REMOTE_STORAGE")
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
