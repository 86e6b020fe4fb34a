"""A real environment for the driver of the `.install` targets."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from rocm_wheels.base.errors import EXIT_FAILED
from tests.support.files import REPOSITORY, write_wheel

PYTHON = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{PYTHON}/site-packages"
JAX = ["jax", "jaxlib", "jax-rocm*-plugin", "jax_rocm*_pjrt"]
METADATA = "Metadata-Version: 2.1\nName: jax\nVersion: 0.1\n"


def snapshot(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


class Place:
    """An environment with no pip, and a folder of wheels for it."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "my env"
        self.site = self.prefix / SITE
        self.wheels = folder / "wheels"
        self.request = folder / "request.json"
        venv.create(self.prefix, symlinks=True)
        self.offer()

    def offer(self, *wheels, replaces=JAX, pythons=(PYTHON,)):
        """Each wheel is the arguments of write_wheel. Returns the last."""
        shutil.rmtree(self.wheels, ignore_errors=True)
        self.wheels.mkdir()
        settings = {"python_flag": "--//config:python", "pythons": pythons, "manylinux_flag": "--//config:manylinux"}
        request = {"wheels": [str(self.wheels)], "replaces": replaces, "settings": settings}
        self.request.write_text(json.dumps(request))
        return [None, *(write_wheel(self.wheels, *wheel) for wheel in wheels)][-1]

    def command(self, *arguments):
        driver = [REPOSITORY / "drivers/launch.py", "rocm_wheels.cli.install_wheels"]
        return [sys.executable, *driver, f"--request={self.request}", *(arguments or ["--venv", self.prefix])]

    def install(self, *wheels, flags=(), env=None):
        if wheels:
            self.offer(*wheels)
        command = self.command("--venv", self.prefix, *flags)
        return subprocess.check_output(command, text=True, env=os.environ | (env or {})).splitlines()

    def refusal(self, *flags):
        before = snapshot(self.folder)
        result = subprocess.run(
            self.command("--venv", self.prefix, *flags), capture_output=True, text=True, check=False
        )
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (EXIT_FAILED, "", 1), result.stderr
        assert snapshot(self.folder) == before
        return result.stderr

    def python(self, *arguments, env=None):
        command = [self.prefix / "bin/python", *arguments]
        return subprocess.check_output(command, text=True, cwd="/", env=os.environ | (env or {})).strip()

    def pip(self, *arguments):
        """The tests' own pip runs in the environment's Python."""
        runner = Path(sys.prefix, SITE, "pip/__pip-runner__.py")
        return self.python(runner, "--isolated", "--disable-pip-version-check", *arguments)

    def projects(self):
        return sorted(path.stem for path in self.site.glob("*.dist-info"))
