"""The import check on Windows, with only Windows's own folder on PATH."""

from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.host import Host
from rocm_wheels.building.windows.site import open_site
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.release.importing.needs import Installable, Needs
from rocm_wheels.sandbox.windows.sdk_folder import unpacked_sdk
from rocm_wheels.sandbox.windows.venv import Venv

_IMPORT = "import sys\nfor name in sys.argv[2:]: __import__(name)"
_WITH_ROCM = "import os, sys; os.add_dll_directory(sys.argv[1])\n"


def try_imports(
    request: ImportRequest,
    host: Host,
    output: Path,
    tested: Sequence[Installable],
    needs: Needs,
    modules: Sequence[str],
) -> list[str]:
    """Returns a line for each thing that passed."""
    with open_site(request.rootfs, host, label=request.label, purpose="import", output=output) as site:
        site.workspace.report("importing its modules")
        environment = site.machine.bare_environment() | dict(request.rootfs.sdk.environment)
        python = site.machine.python(request.rootfs.sdk.python)
        venv = Venv.create(python, site.places.venv, environment | site.own_environment())
        for wheel in needs.wheels:
            venv.install(wheel.path)
        sdk = unpacked_sdk(request.rootfs, site.root, request.label)
        # A wheel that requires AMD's package must find ROCm by itself, so it gets no DLL directory.
        promised = "rocm" in needs.unmet
        venv.add_folders("rocm-sdk", [sdk.parent] if promised else [])
        script = _IMPORT if promised else _WITH_ROCM + _IMPORT
        site.carry_out(Plan([[str(venv.python), "-I", "-B", "-c", script, str(sdk / "bin"), *modules]]), environment)
    return [f"imported: {module}" for module in modules]
