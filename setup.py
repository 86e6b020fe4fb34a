"""Packs the Bazel module into the Python package, so that `rocm-wheels build` and `init` need no clone."""

import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

TOP = Path(__file__).parent


class BuildWithRules(build_py):
    def run(self) -> None:
        super().run()
        sys.path.insert(0, str(TOP / "drivers"))
        from rocm_wheels.cli.declaring.packing import ARCHIVE, pack_rules  # noqa: PLC0415

        pack_rules(TOP, Path(self.build_lib, "rocm_wheels", ARCHIVE))


setup(cmdclass={"build_py": BuildWithRules})
