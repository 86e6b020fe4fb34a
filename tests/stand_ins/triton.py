"""A small Triton, with upstream's build interface in three of its forms, and its downloads."""

import json

from tests.stand_ins.checks import CHECKS

# setup.py lies in python/ up to 3.3. 3.9 adds NVIDIA's sanitizer and AMD's code generator.
VERSIONS = ("3.3.1", "3.5.1", "3.9.0")
LLVM_COMMIT = "1234abcd" * 5
JSON_VERSION = "v3.11.3"
JSON_FILES = {"include/nlohmann/json.hpp": "#define NLOHMANN_JSON_VERSION_MAJOR 3\n"}

_SETUP = """
import importlib.metadata, os, pathlib, re, shlex, subprocess, sys
from setuptools import Distribution, setup

here = pathlib.Path(__file__).resolve().parent
top = here.parent if here.name == "python" else here
sys.path.insert(0, str(top / "python"))
from checks import is_on, need, need_settings, need_shared_settings, save_environment

class Binary(Distribution):
    def has_ext_modules(self):
        return True

need(is_on("TRITON_OFFLINE_BUILD"), "the build would download NVIDIA's tools and googletest")
need(not is_on("TRITON_BUILD_PROTON", "ON"), "Proton needs CUPTI's headers")
for name, pin in re.findall(r"(\\w+)==([\\d.]+)", (here / "pyproject.toml").read_text()):
    need(importlib.metadata.version(name) == pin, f"CMake would refuse this {name}")
need_shared_settings()
need_settings(LLVM_SYSPATH=None, JSON_SYSPATH=None)
os.makedirs(os.environ.get("TRITON_HOME", os.environ["HOME"]) + "/.triton", exist_ok=True)
package = top / "python/triton"
if (top / "third_party/amd/backend/codegen").is_dir():
    need("TRITON_AMD_CODEGEN_PATH" in os.environ, "the build would download AMD's code generator")
arguments = [f"-D{name}={os.environ[name]}" for name in ("LLVM_SYSPATH", "JSON_SYSPATH")]
arguments += shlex.split(os.environ.get("TRITON_APPEND_CMAKE_ARGS", ""))
subprocess.check_call(["cmake", "-GNinja", "-S", top, "-Bbuild/cmake", *arguments])
subprocess.check_call(["cmake", "--build", "build/cmake"])
save_environment(package)

# From 3.8 on, upstream survives a tree that is no repository, but not a machine without git.
if "@VERSION@" >= "3.8":
    subprocess.run(["git", "rev-parse", "--is-inside-work-tree"], capture_output=True)
git, suffix = "@GIT@", os.environ.get("TRITON_WHEEL_VERSION_SUFFIX", "")
setup(
    name=os.environ.get("TRITON_WHEEL_NAME", "triton"),
    version="@VERSION@" + git + (suffix.replace("+", "-") if git else suffix),
    packages=["triton", "triton.backends.amd"],
    package_dir={
        "triton": os.path.relpath(package),
        "triton.backends.amd": os.path.relpath(top / "third_party/amd/backend"),
    },
    package_data={"triton": ["*.json", "_C/*.so"], "triton.backends.amd": ["lib/*.so"]},
    distclass=Binary,
)
"""

_CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(triton NONE)
if(NOT DEFINED CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH OR CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH)
  message(FATAL_ERROR "stand-in: CMake could find the SDK's LLVM")
endif()
file(MAKE_DIRECTORY ${CMAKE_SOURCE_DIR}/python/triton/_C)
add_custom_target(TritonNVIDIA ALL
  COMMAND $ENV{CXX} -fPIC -I${LLVM_SYSPATH}/include -I${JSON_SYSPATH}/include -c lib/main.cpp -o lib/main.o
  COMMAND $ENV{CXX} -shared lib/main.o -o python/triton/_C/libtriton.so
  WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
add_subdirectory(third_party/nvidia)
"""

_MAIN = """
#include <llvm/Support/VCSRevision.h>
#include <nlohmann/json.hpp>
static_assert(NLOHMANN_JSON_VERSION_MAJOR == 3);
extern "C" const char* llvm_revision() { return LLVM_REVISION; }
"""

_SANITIZER = """
find_program(TRITON_GSAN_CLANGXX NAMES clang++ PATHS "${LLVM_SYSPATH}/bin" REQUIRED NO_DEFAULT_PATH)
add_custom_target(TritonNVIDIAGSanRuntime ALL COMMAND echo "stand-in: GSan needs the CUDA headers" COMMAND false)
add_dependencies(TritonNVIDIA TritonNVIDIAGSanRuntime)
"""

_CODE_GENERATOR = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.20)
project(codegen NONE)
find_package(LLVM REQUIRED CONFIG)
add_custom_target(triton_amd_codegen ALL
  COMMAND $ENV{CXX} -shared -fPIC -I${LLVM_INCLUDE_DIRS} ${CMAKE_SOURCE_DIR}/codegen.cpp -o libtriton_amd_codegen.so)
install(FILES ${CMAKE_BINARY_DIR}/libtriton_amd_codegen.so DESTINATION lib)
""",
    "codegen.cpp": "#include <llvm/Support/VCSRevision.h>\nconst char* revision() { return LLVM_REVISION; }\n",
}


def tree(version="3.5.1", *, llvm_commit=LLVM_COMMIT, git_sha="", requires="pybind11"):
    """With `git_sha`, the build appends +git<sha> to its version, as upstream does in a detached checkout."""
    release = tuple(map(int, version.split(".")[:2]))
    folder = "python/" if release < (3, 4) else ""
    files = {
        f"{folder}pyproject.toml": f'[build-system]\nrequires = ["setuptools", "cmake<4", "ninja", "{requires}"]\n',
        f"{folder}setup.py": _SETUP.replace("@VERSION@", version).replace("@GIT@", git_sha and f"+git{git_sha[:8]}"),
        "CMakeLists.txt": _CMAKE,
        "cmake/json-version.txt": f"{JSON_VERSION}\n",
        "lib/main.cpp": _MAIN,
        "python/checks.py": CHECKS,
        "python/triton/__init__.py": f"__version__ = '{version}'\n",
        "third_party/amd/backend/__init__.py": "",
    }
    if release < (3, 8):
        files["cmake/llvm-hash.txt"] = f"{llvm_commit}\n"
        files[f"{folder}setup.py"] += 'build_number = "1"\n' * has_build_number(version)
    else:
        files["cmake/llvm-info.json"] = json.dumps({"llvm_hash": llvm_commit, "build_number": 1})
    if release < (3, 9):
        return files | {"third_party/nvidia/CMakeLists.txt": "\n"}
    return files | {
        "third_party/nvidia/CMakeLists.txt": _SANITIZER,
        **{f"third_party/amd/backend/codegen/{name}": text for name, text in _CODE_GENERATOR.items()},
    }


def has_build_number(version):
    """Whether the name of this Triton's LLVM archive ends in -1."""
    return tuple(map(int, version.split("."))) >= (3, 7, 1)


def llvm_name(commit=LLVM_COMMIT):
    """Returns the name of the archive, less .tar.gz, and of its wrapping folder."""
    return f"llvm-{commit[:8]}-ubuntu-x64"


def llvm_files(commit=LLVM_COMMIT):
    return {
        f"{llvm_name(commit)}/include/llvm/Support/VCSRevision.h": f'#define LLVM_REVISION "{commit}"\n',
        f"{llvm_name(commit)}/lib/cmake/llvm/LLVMConfig.cmake": (
            'set(LLVM_INCLUDE_DIRS "${CMAKE_CURRENT_LIST_DIR}/../../../include")\n'
        ),
    }
