"""A small torchaudio, with upstream's build interface. Like upstream's, it holds no GPU code."""

from tests.stand_ins.checks import CHECKS

_SETUP = r"""
import os, pathlib
from setuptools import setup

import torch
from torch.utils.cpp_extension import BuildExtension, CppExtension
from checks import need, need_settings, need_shared_settings, save_environment

need(torch.version.hip, "torch has no ROCm")
need_shared_settings()
need_settings(BUILD_VERSION=None, BUILD_NUMBER=None, USE_ROCM=True, USE_CUDA=False, USE_OPENMP=True, BUILD_SOX=False)
version = os.environ["BUILD_VERSION"]
save_environment("torchaudio")
pathlib.Path("torchaudio/version.py").write_text(f"__version__ = '{version}'\ngit_version = None\n")
pin = os.environ.get("PYTORCH_VERSION")
setup(
    name="torchaudio",
    version=version,
    install_requires=[f"torch=={pin}" if pin else "torch"],
    packages=["torchaudio"],
    package_data={"torchaudio": ["*.json"]},
    ext_modules=[CppExtension("torchaudio.lib.libtorchaudio", ["csrc/lfilter.cpp"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
"""

_INIT = """
import ctypes, os
import torch
from .version import __version__

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libtorchaudio.so"))
"""


def tree(*, version="2.9.1"):
    return {
        "checks.py": CHECKS,
        "csrc/lfilter.cpp": "int lfilter() { return 1; }\n",
        "setup.py": _SETUP,
        "torchaudio/__init__.py": _INIT,
        "version.txt": f"{version}\n",
    }
