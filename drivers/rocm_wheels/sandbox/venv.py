"""Makes a virtual environment in the sandbox, and installs wheels into it."""

import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.requests import real_name
from rocm_wheels.base.requirements import applies
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

# Installs all the wheels in one Python process. It prints each name first, so that an error can name the wheel.
_INSTALL = """
import os, runpy, sys
sys.path[0] = sys.argv.pop(1)
from packaging import tags, utils
supported = set(tags.sys_tags())
for wheel in sys.argv[1:]:
    print(name := os.path.basename(wheel), flush=True)
    if not supported & utils.parse_wheel_filename(name)[3]:
        python = "%d.%d" % sys.version_info[:2] + sys.abiflags
        sys.exit(f"it is not for Python {python} on this Linux. Give another wheel, or change --//config:python.")
    sys.argv[1:] = ["--no-compile-bytecode", wheel]
    runpy.run_module("installer", run_name="__main__")
"""
_SETUPTOOLS_FILES = ("setuptools", "pkg_resources", "_distutils_hack", "distutils-precedence.pth")


def wheels_by_project(wheels: Sequence[Path]) -> dict[str, Path]:
    projects: dict[str, Path] = {}
    for wheel in wheels:
        name = real_name(wheel)
        try:
            project = parse_wheel_filename(name)[0]
        except InvalidWheelFilename as error:
            raise UserError(f"{wheel} is not named as a wheel is. Keep the name that it came with.") from error
        if (other := real_name(projects.setdefault(project, wheel))) != name:
            raise UserError(f"the dependencies hold {project} twice: {other} and {name}. Keep one.")
    return projects


def wheel_mounts(wheels: Sequence[Path]) -> dict[str, Path]:
    return {f"{layout.INPUTS}/{real_name(wheel)}": wheel for wheel in wheels_by_project(wheels).values()}


def make_venv(sandbox: Sandbox, sdk: Sdk, wheels: Sequence[Path], *, with_build_tools: bool = False) -> None:
    """The SDK's Python packages, and optionally the build tools, come after the wheels on sys.path."""
    mounts = wheel_mounts(wheels)
    sandbox = sandbox.plus(read_only=mounts)
    _run(sandbox, [sdk.python, "-m", "venv", "--without-pip", layout.VENV], "make a virtual environment")
    (site,) = sandbox.on_host(layout.VENV).glob("lib/python*/site-packages")
    # Makefiles call these, and so does CMake when a project asks for Python's headers without its interpreter.
    for program in sandbox.on_host(layout.WHEEL_PYTHON).glob("bin/python*-config"):
        # Use a script: through a link, python-config would take the virtual environment for its prefix.
        starter = sandbox.on_host(f"{layout.VENV}/bin/{program.name}")
        starter.write_text(f'#!/bin/sh\nexec {layout.WHEEL_PYTHON}/bin/{program.name} "$@"\n', encoding="utf-8")
        starter.chmod(0o755)
    if with_build_tools:
        # Python reads .pth files in the order of their names, so this one comes last.
        (site / "zz-build-tools.pth").write_text(f"{layout.BUILD_TOOL_PACKAGES}\n", encoding="utf-8")
    if mounts:
        _run(sandbox, [layout.PYTHON, "-c", _INSTALL, layout.BUILD_TOOL_PACKAGES, *mounts], "install")
    if sdk.site_packages:
        (site / "rocm-sdk.pth").write_text(f"{sdk.site_packages}\n", encoding="utf-8")


def lend_required_tools(sandbox: Sandbox) -> None:
    """Links in the build tools that an installed wheel requires and no wheel supplies, such as torch's setuptools."""
    (site,) = sandbox.on_host(layout.VENV).glob("lib/python*/site-packages")
    python = site.parent.name.removeprefix("python")
    folder = sandbox.on_host(layout.BUILD_TOOL_PACKAGES)
    tools = {canonicalize_name(it.name): it for it in metadata.distributions(path=[str(folder)])}
    # Before Python 3.12, every virtual environment had setuptools, so packages use it without requiring it.
    wanted = ['setuptools; python_version < "3.12"']
    for installed in metadata.distributions(path=[str(site)]):
        tools.pop(canonicalize_name(installed.name), None)
        wanted += installed.requires or []
    while wanted:
        requirement = Requirement(wanted.pop())
        if applies(requirement, python) and (tool := tools.pop(name := canonicalize_name(requirement.name), None)):
            wanted += tool.requires or []
            module = name.replace("-", "_")
            patterns = [f"{module}-*-info", *(_SETUPTOOLS_FILES if module == "setuptools" else [module])]
            for path in (path for pattern in patterns for path in folder.glob(pattern)):
                if not (site / path.name).exists():
                    (site / path.name).symlink_to(f"{layout.BUILD_TOOL_PACKAGES}/{path.name}")


def _run(sandbox: Sandbox, argv: Sequence[str], purpose: str) -> None:
    command = sandbox.command(argv, layout.WORK)
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        subject = [purpose, *result.stdout.splitlines()[-1:]]
        raise UserError(f"cannot {' '.join(subject)}: {result.stderr.strip().rpartition(chr(10))[2]}")
