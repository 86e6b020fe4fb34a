"""What `doctor` checks on Windows. Each check is the one that a build would make."""

from collections.abc import Callable

from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host
from rocm_wheels.sandbox.windows.machine import Machine
from rocm_wheels.sandbox.windows.places import work_root
from rocm_wheels.sandbox.windows.sdk_folder import require_room


def windows_checks(host: Host, disk_gib: int) -> dict[str, Callable[[], str]]:
    machine = Machine(host)
    return {
        "work folder": lambda: _check_work_folder(machine, disk_gib),
        "compiler": lambda: _check_compiler(machine),
        "git": machine.git,
        "ccache": machine.ccache,
    }


def _check_work_folder(machine: Machine, gib: int) -> str:
    root = work_root(machine)
    require_room(root, gib * GIB, "a build")
    return f"{root} takes long paths, and has {Host(root).free_bytes() / GIB:.0f} GiB free"


def _check_compiler(machine: Machine) -> str:
    machine.compiler_environment()
    return f"MSVC {machine.variable('VCToolsVersion')} for x64, with CMake and ninja"
