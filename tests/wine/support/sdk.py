"""A stand-in for AMD's SDK for Windows, packed as AMD packs it. Its HIP runtime only counts what is registered."""

from pathlib import Path

from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.records import to_json
from rocm_wheels.sandbox.store import Archive, Layer
from tests.support.files import tar_bytes, write_tree, write_wheel
from tests.support.windows_machine import DIST_INFO, VERSION
from tests.wine.support.visual_studio import CLANG_CL, LLD_LINK, LLVM_LIB, ZIG_PROGRAM

_HIP_RUNTIME = """
static long kernels;
int __hipRegisterFunction() { return ++kernels; }
int registered_kernels() { return kernels; }
int __hipRegisterFatBinary() { return 1; }
int __hipUnregisterFatBinary() { return 0; }
int __hipRegisterVar() { return 0; }
int __hipPopCallConfiguration() { return 0; }
int hipLaunchKernel() { return 1; }
"""
_ROCM_SDK = """
import ctypes, pathlib

def initialize_process(*, preload_shortnames, check_version):
    for name in preload_shortnames:
        ctypes.CDLL(str(next(pathlib.Path(__file__).parents[1].glob(f"_rocm_sdk_*/bin/{name}*.dll"))))
"""
_PACKAGE = {"rocm_sdk/__init__.py": _ROCM_SDK, "rocm_sdk/_dist_info.py": DIST_INFO}


def write_sdk(wine, studio, folder):
    """Writes the SDK's files, and their layer.json, into a folder that Linux sees."""
    hipcc = f"import sys; sys.argv[1:1] = [{ZIG_PROGRAM!r}]\n" + Path(__file__).with_name("hipcc.py").read_text()
    studio.write_python_program(r"C:\Stand-ins\hipcc.exe", hipcc)
    programs = {
        "bin/hipcc.exe": wine.path(r"C:\Stand-ins\hipcc.exe").read_bytes(),
        "lib/llvm/bin/clang-cl.exe": studio.program(CLANG_CL),
        "lib/llvm/bin/lld-link.exe": studio.program(LLD_LINK),
        "lib/llvm/bin/llvm-lib.exe": studio.program(LLVM_LIB),
    }
    core = programs | {"bin/amdhip64_7.dll": studio.library("amdhip64_7", "amdhip64", _HIP_RUNTIME)}
    links = {f"_rocm_sdk_devel/{it}": ("link", "../" * it.count("/") + f"../_rocm_sdk_core/{it}") for it in core}
    parts = {
        "core": {f"_rocm_sdk_core/{name}": content for name, content in core.items()},
        "devel": {"rocm_sdk_devel/_devel.tar.xz": tar_bytes(links | {"_rocm_sdk_devel/__init__.py": ""})},
        "libraries": {"_rocm_sdk_libraries/bin/hipblas.dll": studio.library("hipblas", "hipblas", "int hipblas;")},
    }
    sources = {"PKG-INFO": ""} | {f"src/{name}": text for name, text in _PACKAGE.items()}
    sdist = f"rocm-{VERSION}.tar.gz"
    write_tree(folder, {sdist: tar_bytes({f"rocm-{VERSION}/{name}": text for name, text in sources.items()})})
    kinds = {write_wheel(folder, f"rocm_sdk_{name}", it, VERSION).name: "sdk-wheel" for name, it in parts.items()}
    kinds[sdist] = "sdk-sdist"
    archives = [Archive(Path(name), sha256_of(folder / name), 1, kind) for name, kind in kinds.items()]
    write_tree(folder, {"layer.json": to_json(Layer(archives, {}, {}))})
    # A user's pip would make this wheel from the sdist.
    write_wheel(folder, "rocm", _PACKAGE, VERSION, requires=["rocm-sdk-core", "rocm-sdk-libraries"])
