"""A small PyTorch, with upstream's build interface in both of its forms."""

from tests.stand_ins.checks import CHECKS
from tests.support.projects import KERNEL

BACKENDS = ("setuptools", "scikit-build-core")
NNPACK_PATH = "third_party/NNPACK"
# The content of the one submodule.
NNPACK = {
    "CMakeLists.txt": """
project(NNPACK NONE)
if(NOT DEFINED PYTHON_SIX_SOURCE_DIR)
  message(FATAL_ERROR "stand-in: NNPACK would download six")
endif()
"""
}
MSLK_HEADER = "third_party/mslk/include/mslk/utils/tuning_cache.cuh"

_HIPIFY = f"""
import pathlib

pathlib.Path("{MSLK_HEADER}").read_text()
source = pathlib.Path("aten/src/ATen/native/cuda/kernel.cu")
output = pathlib.Path("aten/src/ATen/native/hip/kernel.hip")
output.parent.mkdir(exist_ok=True)
output.write_text(source.read_text().replace("cudaLaunchKernel", "hipLaunchKernel"))
"""

_METADATA = """
import os

def version():
    if "PYTORCH_BUILD_VERSION" not in os.environ:
        return open("version.txt").read().strip() + "+gitunknown"
    number = int(os.environ["PYTORCH_BUILD_NUMBER"])
    return os.environ["PYTORCH_BUILD_VERSION"] + (f".post{number}" if number > 1 else "")

def dependencies():
    return [it for it in os.environ.get("PYTORCH_EXTRA_INSTALL_REQUIREMENTS", "").split("|") if it]

def dynamic_metadata(field, settings=None):
    return {"version": version, "dependencies": dependencies}[field]()
"""

_BUILD = r'''
"""Checks the settings, and leaves the package's built files in the given folder."""
import os, pathlib, re, shlex, shutil, subprocess, sys

from checks import gpu_targets, is_on, need, need_settings, need_shared_settings, save_environment
from torch_metadata import version

out = pathlib.Path(sys.argv[1])
(out / "lib").mkdir(parents=True, exist_ok=True)
kernel = "aten/src/ATen/native/hip/kernel.hip"
need(os.path.isfile(kernel), "tools/amd_build/build_amd.py has not run")
need(os.path.isdir("third_party/nccl"), "the build would clone NCCL")
need(not is_on("USE_SYSTEM_EIGEN_INSTALL"), "the build would clone Eigen")
need_shared_settings()
need_settings(USE_ROCM=True, USE_CUDA=False, USE_MPI=False, USE_NUMA=False, PYTORCH_BUILD_VERSION=None)
root = os.environ["ROCM_PATH"]
cxxflags, ldflags = (shlex.split(os.environ.get(name, "")) for name in ("CXXFLAGS", "LDFLAGS"))
if os.path.isdir(sysdeps := root + "/lib/rocm_sysdeps"):
    need_settings(PKG_CONFIG_PATH=sysdeps + "/lib/pkgconfig")
    need(sysdeps + "/lib" in os.environ.get("LD_LIBRARY_PATH", "").split(":"), "LD_LIBRARY_PATH lacks the sysdeps")
for flag, folder in ("-I", sysdeps + "/include"), ("-I", root + "/include/roctracer"), ("-L", sysdeps + "/lib"):
    need(os.path.isdir(folder) == (flag + folder in cxxflags + ldflags), f"{flag}{folder} does not fit the SDK")

attention = is_on("USE_FLASH_ATTENTION", "ON")
need(attention == is_on("USE_MEM_EFF_ATTENTION", "ON"), "the two attention settings differ")
if attention:
    need("AOTRITON_INSTALLED_PREFIX" in os.environ, "the build would download AOTriton")
    prefix = pathlib.Path(os.environ["AOTRITON_INSTALLED_PREFIX"])
    for part in "lib/libaotriton_v2.so", "include/aotriton":
        need((prefix / part).exists(), f"AOTRITON_INSTALLED_PREFIX holds no {part}")
    for library in prefix.glob("lib/libaotriton_v2.so*"):
        shutil.copy(library, out / "lib")
    if (prefix / "lib/aotriton.images").is_dir():
        shutil.copytree(prefix / "lib/aotriton.images", out / "lib/aotriton.images", dirs_exist_ok=True)

hipcc, cxx = root + "/bin/hipcc", os.environ["CXX"]
targets = [f"--offload-arch={target}" for target in gpu_targets()]
subprocess.check_call([hipcc, "-nogpuinc", "-fPIC", *targets, "-c", kernel, "-o", "build/kernel.o"])
subprocess.check_call([cxx, *cxxflags, "-fPIC", "-c", "torch/csrc/module.cpp", "-o", "build/module.o"])
# With the SDK as wheels, nothing but the preloads finds the runtime.
ldflags += [] if os.path.isfile("torch/_rocm_init.py") else [f"-Wl,-rpath,{root}/lib"]
link = [cxx, "-shared", "build/kernel.o", "build/module.o", f"-L{root}/lib", "-lamdhip64", *ldflags]
subprocess.check_call([*link, "-o", out / "lib/libtorch_hip.so"])

header = pathlib.Path(root, "include/hip/hip_version.h").read_text()
hip = ".".join(re.search(rf"HIP_VERSION_{part} (\d+)", header)[1] for part in ("MAJOR", "MINOR", "PATCH"))
(out / "version.py").write_text(f"""from typing import Optional

__all__ = ['__version__', 'debug', 'cuda', 'git_version', 'hip']
__version__ = {version()!r}
debug = False
cuda: Optional[str] = None
git_version = 'Unknown'
hip: Optional[str] = {hip!r}
""")
save_environment(out)
'''

_CMAKE = f"""
cmake_minimum_required(VERSION 3.27)
project(Torch NONE)
set(TOO_OLD "GCC-11.3 or newer is required to compile PyTorch")
if(SKBUILD)
  execute_process(COMMAND python tools/forward.py WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}} OUTPUT_VARIABLE forwarded)
  cmake_language(EVAL CODE "${{forwarded}}")
endif()
add_subdirectory({NNPACK_PATH})
file(MAKE_DIRECTORY ${{CMAKE_SOURCE_DIR}}/build)
add_custom_target(torch ALL python tools/build.py ${{CMAKE_BINARY_DIR}}/out WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}})
install(DIRECTORY ${{CMAKE_BINARY_DIR}}/out/ DESTINATION .)
"""

# Only these variables reach CMake.
_FORWARD = """
import os

FORWARDED = {name: value for name, value in os.environ.items() if name.startswith(("BUILD_", "USE_", "CMAKE_"))}
if __name__ == "__main__":
    for name, value in FORWARDED.items():
        print(f'set({name} [=[{value}]=] CACHE STRING "" FORCE)')
"""

_BUILD_SYSTEMS = {
    "setuptools": {
        "pyproject.toml": """
[build-system]
requires = ["setuptools>=77.0.0,<82", "cmake>=3.27", "ninja", "six"]
build-backend = "setuptools.build_meta:__legacy__"
""",
        "setup.py": """
import os, subprocess
from setuptools import Distribution, setup
from tools.forward import FORWARDED
from tools.torch_metadata import dependencies, version

class Binary(Distribution):
    def has_ext_modules(self):
        return True

options = [f"-D{name}={value}" for name, value in FORWARDED.items()]
subprocess.check_call(["cmake", "-GNinja", "-Bbuild", "-DCMAKE_INSTALL_PREFIX=" + os.path.abspath("torch"), *options])
subprocess.check_call(["cmake", "--build", "build", "--target", "install"])
setup(
    name="torch",
    version=version(),
    install_requires=dependencies(),
    packages=["torch", "torch.utils"],
    package_data={"torch": ["*.json", "include/*", "lib/**/*"]},
    distclass=Binary,
)
""",
    },
    "scikit-build-core": {
        "pyproject.toml": """
[build-system]
requires = ["scikit-build-core>=1.0", "cmake", "ninja"]
build-backend = "scikit_build_core.build"

[project]
name = "torch"
requires-python = ">=3.10"
dynamic = ["version", "dependencies"]

[tool.scikit-build]
experimental = true
wheel.packages = ["torch"]
wheel.install-dir = "torch"
metadata.version = { provider = "torch_metadata", provider-path = "tools" }
metadata.dependencies = { provider = "torch_metadata", provider-path = "tools" }
""",
    },
}

_INIT = """
import ctypes, os

try:
    from . import _rocm_init
except ImportError:
    pass
else:
    _rocm_init.initialize()

from . import version
from .version import __version__

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libtorch_hip.so"))
"""

_CPP_EXTENSION = """
import os, re, shlex, subprocess
from setuptools import Extension
from setuptools.command.build_ext import build_ext

CUDA_HOME = None
ROCM_HOME = os.environ.get("ROCM_HOME")
CppExtension = Extension

def CUDAExtension(name, sources, libraries=(), **options):
    return Extension(name, sources, libraries=["amdhip64", *libraries], library_dirs=[ROCM_HOME + "/lib"], **options)

class BuildExtension(build_ext):
    no_python_abi_suffix = False

    @classmethod
    def with_options(cls, **options):
        return type(cls.__name__, (cls,), options)

    def get_ext_filename(self, name):
        return name.replace(".", "/") + ".so" if self.no_python_abi_suffix else super().get_ext_filename(name)

    def build_extension(self, extension):
        for source in extension.sources:
            if source.endswith(".cu"):
                targets = re.split("[; ]", os.environ["PYTORCH_ROCM_ARCH"])
                compiler = [ROCM_HOME + "/bin/hipcc", "-nogpuinc", "-xhip", *(f"--offload-arch={it}" for it in targets)]
            else:
                compiler = [os.environ["CXX"], *shlex.split(os.environ.get("CXXFLAGS", ""))]
            flags = extension.extra_compile_args
            flags = flags["nvcc" if source.endswith(".cu") else "cxx"] if isinstance(flags, dict) else flags
            # As upstream does, this gives torch's standard only to a project that names none.
            compiler += flags if any(it.startswith("-std=") for it in flags) else [*flags, "-std=c++20"]
            compiler.append("-I" + os.path.dirname(__file__) + "/../include")
            subprocess.check_call([*compiler, "-fPIC", "-c", source, "-o", source + ".o"])
        output = self.get_ext_fullpath(extension.name)
        os.makedirs(os.path.dirname(output), exist_ok=True)
        inputs = [source + ".o" for source in extension.sources] + extension.extra_link_args
        inputs += ["-L" + it for it in extension.library_dirs] + ["-l" + it for it in extension.libraries]
        subprocess.check_call([os.environ["CXX"], "-shared", *inputs, "-o", output])
"""


def aotriton_cmake(version, commit, images):
    packs = "".join(f'    "amd-{pack}"\n' for pack in images)
    hashes = "".join(f'    "{sha256}" # amd-{pack} (released)\n' for pack, sha256 in images.items())
    return (
        f'set(__AOTRITON_VER "{version}")\nset(__AOTRITON_CI_COMMIT "{commit}")\n'
        f"set(__AOTRITON_IMAGE_LIST\n{packs})\nset(__AOTRITON_IMAGE_SHA256_LIST\n{hashes})\n"
    )


def tree(
    backend="setuptools",
    *,
    version="2.9.1",
    triton_commit="0" * 40,
    triton_version="3.5.1",
    aotriton_commit="0" * 40,
    aotriton_version="0.11.2b",
    aotriton_images=None,
    related=None,
    nnpack_url=None,
):
    """`related` maps torchvision, torchaudio and apex to (URL, commit), and `aotriton_images` packs to their SHA-256.

    With `nnpack_url`, NNPACK is left out, for the caller to add as a submodule at NNPACK_PATH.
    """
    files = {
        **_BUILD_SYSTEMS[backend],
        ".ci/docker/ci_commit_pins/triton.txt": f"{triton_commit}\n",
        ".ci/docker/triton_version.txt": f"{triton_version}\n",
        ".gitignore": "build/\ntorch/_rocm_init.py\ntorch/version.py\n",
        "CMakeLists.txt": _CMAKE,
        MSLK_HEADER: "",
        "aten/src/ATen/native/cuda/kernel.cu": KERNEL.replace("hipLaunchKernel", "cudaLaunchKernel"),
        "cmake/External/aotriton.cmake": aotriton_cmake(aotriton_version, aotriton_commit, aotriton_images or {}),
        "tools/amd_build/build_amd.py": _HIPIFY,
        "tools/build.py": _BUILD,
        "tools/checks.py": CHECKS,
        "tools/forward.py": _FORWARD,
        "tools/torch_metadata.py": _METADATA,
        "torch/__init__.py": _INIT,
        "torch/csrc/module.cpp": 'extern "C" int answer() { return 42; }\n',
        "torch/include/extension.h": '#if __cplusplus < 202002L\n#error "torch needs C++20"\n#endif\n',
        "torch/utils/__init__.py": "",
        "torch/utils/cpp_extension.py": _CPP_EXTENSION,
        "version.txt": f"{version}\n",
    }
    if related:
        files["related_commits"] = "".join(
            f"{system}|pytorch|{name}|main|{commit}|{url}\n"
            for name, (url, commit) in related.items()
            for system in ("ubuntu", "centos")
        )
    if nnpack_url:
        return files | {".gitmodules": f'[submodule "{NNPACK_PATH}"]\n\tpath = {NNPACK_PATH}\n\turl = {nnpack_url}\n'}
    return files | {f"{NNPACK_PATH}/{name}": text for name, text in NNPACK.items()}
