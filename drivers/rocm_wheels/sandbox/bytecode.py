"""Gives a step the bytecode of the modules that nearly every build imports. Compiling them anew takes seconds."""

import hashlib
import shutil
from pathlib import Path

from rocm_wheels.base.processes import run
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.seals import kept_intact

# Those of the compiler launcher, which runs on Debian's Python, and then those of the wheel's Python.
_OF_THE_LAUNCHER = "contextlib hashlib json pkgutil runpy shlex signal struct typing"
_OF_A_BUILD = (
    f"{_OF_THE_LAUNCHER} build.__main__ ctypes installer.__main__ packaging.tags venv setuptools.build_meta"
    " setuptools.command.bdist_wheel setuptools.command.build_ext setuptools.command.build_py"
    " setuptools.command.egg_info setuptools.command.install setuptools.config._validate_pyproject"
)
_IMPORT = "import sys; sys.path.append(sys.argv[1]); [__import__(name) for name in sys.argv[2].split()]"
# The library of each Python, and the build tools.
_SAMPLES = ("usr/lib/python3*/os.py", "opt/python/lib/python3*/os.py", "opt/build-tools/site-packages/*/__init__.py")


def seed_bytecode(sandbox: Sandbox, sdk: Sdk, packages: Path) -> None:
    """Python checks each file against its source's time and size, so one that does not fit is only compiled again."""
    samples = sorted(file for pattern in _SAMPLES for file in sandbox.rootfs.glob(pattern))
    identity = [(str(file.relative_to(sandbox.rootfs)), file.stat().st_mtime_ns) for file in samples]
    digest = hashlib.sha256(repr((identity, sdk.python, _OF_A_BUILD)).encode()).hexdigest()
    with kept_intact(folder := packages / f"{digest}-bytecode") as partial:
        if partial:
            apart = sandbox.plus(writable={layout.WORK: partial})
            for python, modules in (("/usr/bin/python3", _OF_THE_LAUNCHER), (sdk.python, _OF_A_BUILD)):
                run(apart.command([python, "-c", _IMPORT, layout.BUILD_TOOL_PACKAGES, modules], "/"))
    # A copy, so that no build can change what another will run.
    shutil.copytree(folder, sandbox.on_host(layout.WORK), copy_function=shutil.copyfile, dirs_exist_ok=True)
