"""Which layers a project needs, by its source and by its failures."""

import pytest

from rocm_wheels.stacks import rocm_libraries
from rocm_wheels.stacks.rocm_libraries import layers_advice, libraries_used_by, missing_libraries
from tests.support.files import write_tree

NO_PACKAGE = """CMake {} at CMakeLists.txt:2 (find_package):
  By not providing "Findrccl.cmake" in CMAKE_MODULE_PATH this project has
  asked CMake to find a package configuration file provided by "rccl", but
  CMake did not find one.

  Could not find a package configuration file provided by "rccl" with any of
  the following names:

-- Looking for hipblas
"""
NO_DEPENDENCY = """CMake Error at /usr/share/cmake/CMakeFindDependencyMacro.cmake:76 (find_package):
  Could not find a package configuration file provided by "hipblas-common", for /opt/rocm/include/rocblas
Call Stack (most recent call first):
  hipblas-config.cmake:9 (find_dependency)
"""
NO_TARGET = """CMake Error at CMakeLists.txt:4 (target_link_libraries):
  Target "a" links to:

    roc::hipsparse

  but the target was not found.  Possible reasons include:
"""
NO_VARIABLES = """CMake Error: The following variables are used in this project, but they are set to NOTFOUND.
Please set them or make sure they are set and tested correctly in the CMake files:
HIPFFT_LIBRARY
    linked by target "a" in directory /build/src
MIOPEN_LIBRARY
    linked by target "a" in directory /build/src
"""


@pytest.mark.parametrize(
    ("name", "text", "layers"),
    [
        ("a.hip", '#include <rocrand/rocrand.h>\n # include "thrust/sort.h"', ["rocrand", "rocthrust"]),
        ("src/a.cuh", "#include <hiprand_kernel.h>\n#include <rocm_smi/rocm_smi.h>", ["hiprand", "rocm-smi"]),
        ("a.h", "#include <roctracer/roctx.h>\n#include <hipblas-common/a.h>", ["hipblas-common", "roctx"]),
        ("a.cpp", '#include "rocblas_wrapper.h"\n// #include <rccl/rccl.h>\n#include <roctracer/roctracer.h>', []),
        ("a.cpp", "#include <hip/hip_runtime.h>\n#include <boost/any.hpp>\n#include <own/miopen.h>", []),
        ("CMakeLists.txt", "FIND_PACKAGE( MIOpen REQUIRED)\n# find_package(rccl)\nfind_package(hip)", ["miopen"]),
        ("cmake/a.cmake", "target_link_libraries(a roc::hipblaslt hip::hipcub hip::host)", ["hipblaslt", "hipcub"]),
        ("meson.build", "dependency('rocfft')\ncc.find_library('hipfft')", ["hipfft", "rocfft"]),
        ("Makefile", "LIBS = -lrocblas -lroctx64 -lm --no-lrccl", ["rocblas", "roctx"]),
        ("setup.py", 'Extension("rccl", libraries=[\n"amdhip64", "hipsolver"])', ["hipsolver"]),
        ("tests/a.hip", "#include <rccl/rccl.h>", []),
        ("README.md", "#include <rccl/rccl.h>", []),
    ],
)
def test_a_source_tree_names_its_libraries(tmp_path, name, text, layers):
    assert libraries_used_by(write_tree(tmp_path, {name: b"\xff\n" + text.encode()})) == layers


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 4), ("MAX_BYTES", 30)])
def test_the_search_follows_no_link_and_gives_up_on_the_deepest_files(tmp_path, monkeypatch, limit, value):
    files = {
        "in/z.h": "#include <rccl/rccl.h>",
        "in/a/b/c.h": "#include <miopen/a.h>",
        "out/a.h": "#include <rocfft.h>",
    }
    tree = write_tree(tmp_path, files) / "in"
    (tree / "link").symlink_to(tmp_path)
    assert libraries_used_by(tree) == ["miopen", "rccl"]
    monkeypatch.setattr(rocm_libraries, limit, value)
    assert libraries_used_by(tree) == ["rccl"]


@pytest.mark.parametrize(
    ("log", "layers"),
    [
        ("a.hip:1:10: \x1b[0;1;31mfatal error: \x1b[0m'hipcub/hipcub.hpp' file not found", ["hipcub"]),
        ("a.c:1:10: fatal error: hipblas.h: No such file or directory", ["hipblas"]),
        ("ld: cannot find -lrocrand: No such\nld.lld: error: unable to find library -lMIOpen", ["miopen", "rocrand"]),
        ('meson.build:3:0: ERROR: Dependency "rocblas" not found, tried pkgconfig', ["rocblas"]),
        ("OSError: libhipblaslt.so.1: cannot open shared object file", ["hipblaslt"]),
        (NO_PACKAGE.format("Error"), ["rccl"]),
        ("".join(f"    {line}\n" for line in NO_PACKAGE.format("Error").splitlines()), ["rccl"]),
        (NO_PACKAGE.format("Warning") + "-- Could NOT find rocblas (missing: rocblas_DIR)", []),
        (NO_DEPENDENCY, ["hipblas-common"]),
        ("CMake Error at a.cmake:2 (message):\n  Could NOT find OpenSSL, try to set the path\n", ["openssl"]),
        ("fatal error: 'boost/any.hpp' file not found\nld: cannot find -lcrypto", ["boost", "openssl"]),
        ("fatal error: 'crypto/sha.h' file not found\nld: cannot find -lboost_filesystem", ["boost"]),
        (NO_TARGET, ["hipsparse"]),
        (NO_VARIABLES, ["hipfft", "miopen"]),
        ("CMake Error at a.cmake:1 (message):\n  rocBLAS is too old\n", []),
        ("a.c:1:10: fatal error: 'rocket.h' file not found\nld: cannot find -lrocksdb", []),
        (f"so {layers_advice(['rccl', 'hipblas'])}.", ["hipblas", "rccl"]),
    ],
)
def test_a_failed_build_names_what_it_lacked(log, layers):
    assert missing_libraries(log) == layers
