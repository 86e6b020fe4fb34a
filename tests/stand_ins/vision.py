"""A small torchvision, with upstream's build interface."""

from tests.stand_ins.checks import CHECKS
from tests.support.projects import KERNEL

_SETUP = r"""
import os, pathlib, shutil, subprocess
from setuptools import setup

import torch
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension
from checks import gpu_targets, is_on, need_settings, need_shared_settings, save_environment

need_shared_settings()
need_settings(BUILD_VERSION=None, BUILD_NUMBER=None, TORCHVISION_USE_NVJPEG=False, TORCHVISION_USE_VIDEO_CODEC=False)
version = os.environ["BUILD_VERSION"]
need_settings(VERSION_NAME=version)
gpu_targets()
save_environment("torchvision")
pathlib.Path("torchvision/version.py").write_text(f"__version__ = '{version}'\ngit_version = 'Unknown'\n")

# As upstream does, this quietly leaves out the GPU operators and any codec that it cannot find.
if is_on("FORCE_CUDA") and torch.version.hip:
    operators = CUDAExtension("torchvision._C", ["csrc/vision.cpp", "csrc/nms.cu"])
else:
    operators = CppExtension("torchvision._C", ["csrc/vision.cpp"])

def has_png():
    if not shutil.which("libpng-config"):
        return False
    version, flag, libraries = (subprocess.getoutput("libpng-config --" + it) for it in ("version", "I_opts", "libdir"))
    files = (flag.split("-I")[1] + "/png.h", libraries + "/libpng.so")
    return version.startswith("1.6.") and all(map(os.path.isfile, files))

found = {"png": has_png(), "jpeg": any(os.path.isfile(it + "/include/jpeglib.h") for it in ("/usr", "/usr/local"))}
codecs = [name for name in found if found[name] and is_on("TORCHVISION_USE_" + name.upper(), "1")]
sources = ["csrc/vision.cpp", *(f"csrc/{it}.cpp" for it in codecs)]
# This library stands for rocJPEG: it is in the SDK's core package too, and torch does not preload it.
rocjpeg = ["hiprtc-builtins"] if is_on("TORCHVISION_USE_ROCJPEG", "1") else []
image = (CUDAExtension if rocjpeg else CppExtension)("torchvision.image", sources, libraries=codecs + rocjpeg)
image.extra_link_args = ["-Wl,--no-as-needed"] if rocjpeg else []
pin = os.environ.get("PYTORCH_VERSION")
setup(
    name="torchvision",
    version=version,
    install_requires=[f"torch=={pin}" if pin else "torch"],
    packages=["torchvision"],
    package_data={"torchvision": ["*.json"]},
    ext_modules=[operators, image],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
"""

# Upstream's messages name the codecs that it lacks.
_VISION = """
const char* no_png = "decode_png: torchvision not compiled with libpng support";
const char* no_jpeg = "decode_jpeg: torchvision not compiled with libjpeg support";
"""

_INIT = """
import ctypes, os
import torch
from .version import __version__

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_C.so"))
# As upstream does, this carries on without its image operators.
try:
    image = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "image.so"))
except OSError:
    image = None
"""


def tree(*, version="0.24.1"):
    return {
        "checks.py": CHECKS,
        "csrc/jpeg.cpp": "#include <stdio.h>\n#include <jpeglib.h>\nvoid* jpeg() { return jpeg_std_error(0); }\n",
        "csrc/nms.cu": KERNEL,
        "csrc/png.cpp": "#include <png.h>\nunsigned png() { return png_access_version_number(); }\n",
        "csrc/vision.cpp": _VISION,
        "setup.py": _SETUP,
        "torchvision/__init__.py": _INIT,
        "version.txt": f"{version}\n",
    }
