"""A small apex, with upstream's build interface in both of its generations."""

from tests.stand_ins.checks import CHECKS
from tests.support.projects import KERNEL

GENERATIONS = ("flags", "op_builder")

_START = """
import os, subprocess, sys
from setuptools import setup

import torch
from torch.utils.cpp_extension import ROCM_HOME, BuildExtension, CppExtension, CUDAExtension
from checks import gpu_targets, need, need_settings, need_shared_settings, save_environment

need(torch.version.hip, "torch has no ROCm")
need_shared_settings()
need_settings(BUILD_VERSION=None, BUILD_NUMBER=None)
gpu_targets()
save_environment("apex")
flags = {flag for flag in ("--cpp_ext", "--cuda_ext") if flag in sys.argv}
for flag in flags:
    sys.argv.remove(flag)
extensions = []
"""

# As upstream does, both leave a wheel with no operators unless they are asked for.
_OPERATORS = {
    "flags": """
if "--cpp_ext" in flags:
    extensions.append(CppExtension("apex_C", ["csrc/flatten.cpp"]))
if "--cuda_ext" in flags:
    extensions.append(CUDAExtension("amp_C", ["csrc/scale.cu"]))
""",
    "op_builder": """
flags = ["-O1", "-std=c++17"]
if os.environ.get("APEX_BUILD_CPP_OPS") == "1":
    extensions.append(CppExtension("apex.apex_C", ["csrc/flatten.cpp"], extra_compile_args={"cxx": flags}))
if os.environ.get("APEX_BUILD_CUDA_OPS") == "1":
    if found := subprocess.getoutput("@ROCMINFO@ 2>/dev/null | grep -o -m 1 'gfx.*'"):
        os.environ["PYTORCH_ROCM_ARCH"] = found
    extensions.append(CUDAExtension("apex.amp_C", ["csrc/scale.cu"], extra_compile_args={"cxx": flags, "nvcc": flags}))
""",
}

_END = """
setup(
    name="apex",
    version=os.environ["BUILD_VERSION"],
    packages=["apex"],
    package_data={"apex": ["*.json"]},
    ext_modules=extensions,
    cmdclass={"build_ext": BuildExtension},
)
"""


def tree(generation="op_builder", *, version="1.9.0", visible_gpu=""):
    """With `visible_gpu`, the build sees what rocminfo prints on a machine with that GPU."""
    rocminfo = f"echo Name: {visible_gpu}" if visible_gpu else "/opt/rocm/bin/rocminfo"
    return {
        "apex/__init__.py": "",
        "checks.py": CHECKS,
        "csrc/flatten.cpp": "#include <extension.h>\nint flatten() { return 1; }\n",
        "csrc/scale.cu": f"#include <extension.h>\n{KERNEL}",
        "setup.py": _START + _OPERATORS[generation].replace("@ROCMINFO@", rocminfo) + _END,
        "version.txt": f"{version}\n",
    }
