"""Builds one of the C and C++ libraries that Debian's PyTorch links, as a tree for /usr/local."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = 1

_BUILD_TREE = f"{layout.WORK}/cmake"
_STAGED = f"{layout.WORK}/staged"
_SHARED_OPTIONS = {
    "BUILD_SHARED_LIBS": "ON",
    "CMAKE_BUILD_TYPE": "Release",
    # PyTorch is compiled with this flag, and the libraries that it calls must mangle names in the same way.
    "CMAKE_CXX_FLAGS": "-fclang-abi-compat=17",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_INSTALL_PREFIX": layout.LOCAL,
    # Tools in the build environment load Debian's libfmt.so.10 and libprotobuf.so.32, so ours need other sonames.
    "CMAKE_PLATFORM_NO_VERSIONED_SONAME": "ON",
    # Otherwise a missing symbol shows only when torch is imported, hours later.
    "CMAKE_SHARED_LINKER_FLAGS": "-Wl,-z,defs",
    "CMAKE_SKIP_RPATH": "ON",
}


@dataclass(frozen=True)
class _Library:
    licence: str
    cmake_options: Mapping[str, str] = field(default_factory=dict)
    target: str = "all"
    # The parts to install. With none named, everything is.
    components: Sequence[str] = ()


_LIBRARIES = {
    "cpp-httplib": _Library(
        "LICENSE",
        {f"HTTPLIB_USE_{name}_IF_AVAILABLE": "OFF" for name in ("BROTLI", "OPENSSL", "ZLIB")},
    ),
    "cpuinfo": _Library(
        "LICENSE",
        {f"CPUINFO_BUILD_{name}": "OFF" for name in ("BENCHMARKS", "MOCK_TESTS", "TOOLS", "UNIT_TESTS")}
        | {"CPUINFO_LOG_LEVEL": "error"},
    ),
    "fmtlib": _Library("LICENSE.rst", {"FMT_DOC": "OFF", "FMT_TEST": "OFF"}),
    "gloo": _Library("LICENSE"),
    "onnx": _Library("LICENSE", {"ONNX_ML": "ON", "ONNX_USE_PROTOBUF_SHARED_LIBS": "ON"}),
    # Only the library is built; protoc is Debian's, of the same version. No CMake package file is installed, so CMake's
    # FindProtobuf module finds the two.
    "protobuf": _Library(
        "LICENSE",
        {f"protobuf_{name}": "OFF" for name in ("BUILD_PROTOC_BINARIES", "BUILD_TESTS", "WITH_ZLIB")},
        target="libprotobuf",
        components=("libprotobuf", "protobuf-headers"),
    ),
    "tensorpipe": _Library("LICENSE.txt"),
}


def prepare(sdk: Sdk, source: Path) -> Plan:
    return Plan(commands=[])


def build(project: Project) -> Plan:
    name = project.options["name"]
    if name not in _LIBRARIES:
        raise UserError(f"there is no recipe for the library {name!r}. {did_you_mean(name, _LIBRARIES)}")
    library = _LIBRARIES[name]
    options = [f"-D{option}={value}" for option, value in {**_SHARED_OPTIONS, **library.cmake_options}.items()]
    install = ["env", f"DESTDIR={_STAGED}", "cmake", "--install", _BUILD_TREE]
    commands = [
        ["cmake", "-GNinja", "-S", layout.SOURCE, "-B", _BUILD_TREE, *options],
        ["cmake", "--build", _BUILD_TREE, "--target", library.target],
        *([[*install, "--component", component] for component in library.components] or [install]),
        ["mv", _STAGED + layout.LOCAL, layout.PREFIX],
        ["install", "-D", "-m644", "-t", f"{layout.PREFIX}/share/licenses/{name}", library.licence],
    ]
    return Plan(commands, installs_prefix=True, expects_hip=False)
