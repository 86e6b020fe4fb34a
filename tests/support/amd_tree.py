"""Lays Debian's real compiler and HIP runtime out as AMD's SDK is laid out.

Tiny libraries stand for the math libraries, and for comgr, which only a GPU needs.
"""

import io
import json
import os
import re
import shutil
import struct
import subprocess

from elftools.elf.elffile import ELFFile

from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.files import write_tree

VERSION = "7.13.0a20260630"
LLVM = 22
TARGETS = ("gfx942", "gfx1100")
NONCE = "_linux_x86_64"
DIST_INFO = "share/therock/dist_info.json"
MATH = ("hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver", "hipsparse", "MIOpen", "rccl")

_RESOURCES = f"lib/clang/{LLVM}"
_PROGRAMS = ("clang-offload-bundler", "lld", "llvm-ar", "llvm-objcopy", "llvm-objdump")
_SYSDEPS = "lib/rocm_sysdeps"
_LINKS = {
    "amdgcn": "lib/llvm/amdgcn",
    "llvm": "lib/llvm",
    "bin/amdclang": "../lib/llvm/bin/amdclang",
    "bin/amdclang++": "../lib/llvm/bin/amdclang++",
    "lib/llvm/bin/amdclang": "clang",
    "lib/llvm/bin/amdclang++": "clang",
    "lib/llvm/bin/clang": f"clang-{LLVM}",
    "lib/llvm/bin/clang++": "clang",
    "lib/llvm/bin/ld.lld": "lld",
    "lib/llvm/bin/llvm-ranlib": "llvm-ar",
    f"{_SYSDEPS}/lib/liblzma.so": "librocm_sysdeps_liblzma.so.5",
    # Where Debian's hipcc and clang look when no variable tells them.
    f"lib/llvm-{LLVM}": "llvm",
    f"lib/llvm/{_RESOURCES}/amdgcn": "../../../amdgcn",
}
_DT_SONAME, _DT_RUNPATH, _DT_RELACOUNT = 14, 29, 0x6FFFFFF9
_STB_WEAK = 2


def dist_info(targets):
    return json.dumps({"dist_amdgpu_targets": ";".join(targets)})


def device_files(target):
    return [f".kpack/blas_lib_{target}.kpack", f"lib/rocblas/library/TensileLibrary_lazy_{target}.dat"]


def make_tree(compiler_rootfs, tree):
    usr = compiler_rootfs / "usr"
    _copy_compiler(usr, tree)
    _copy_runtime(usr, tree)
    _make_small_libraries(compiler_rootfs, tree)
    write_tree(tree, _texts())
    for name, target in _LINKS.items():
        (tree / name).symlink_to(target)
    for path in tree.rglob("*"):
        os.utime(path, (layout.FIXED_TIME, layout.FIXED_TIME), follow_symlinks=False)


def _copy(source, destination, *, runpath="", soname="", weak=""):
    content = bytearray(source.read_bytes())
    if weak:
        _weaken(content, weak)
    if runpath:
        _set_dynamic(content, _DT_RELACOUNT, _DT_RUNPATH, runpath)
    if soname:
        _set_dynamic(content, _DT_SONAME, _DT_SONAME, soname)
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(content)
    destination.chmod(source.stat().st_mode)


def _weaken(content, name):
    symbols = ELFFile(io.BytesIO(content)).get_section_by_name(".dynsym")
    for number, symbol in enumerate(symbols.iter_symbols()):
        if symbol.name == name:
            info = symbols["sh_offset"] + number * symbols["sh_entsize"] + 4
            content[info] = _STB_WEAK << 4 | content[info] & 0xF


def _set_dynamic(content, old_tag, new_tag, text):
    """Does patchelf's work in place: the text replaces the names of weak symbols that nothing defines."""
    elf = ELFFile(io.BytesIO(content))
    strings, dynamic = (elf.get_section_by_name(name) for name in (".dynstr", ".dynamic"))
    spare = re.search(rb"_ITM_deregisterTMCloneTable(\0_ITM_registerTMCloneTable)?", strings.data())
    assert len(text) <= len(spare[0])
    start = strings["sh_offset"] + spare.start()
    content[start : start + len(text) + 1] = text.encode() + b"\0"
    tags = [tag for tag, _ in struct.iter_unpack("<qQ", dynamic.data())]
    struct.pack_into("<qQ", content, dynamic["sh_offset"] + 16 * tags.index(old_tag), new_tag, spare.start())


def _copy_compiler(usr, tree):
    source, llvm = usr / f"lib/llvm-{LLVM}", tree / "lib/llvm"
    for name in (f"clang-{LLVM}", *_PROGRAMS):
        _copy(source / "bin" / name, llvm / "bin" / name, runpath="$ORIGIN/../lib")
    for name in (f"libLLVM.so.{LLVM}.1", f"libclang-cpp.so.{LLVM}.1", "libomp.so", "libxml2.so.16"):
        _copy(usr / "lib/x86_64-linux-gnu" / name, llvm / "lib" / name)
    builtins = f"{_RESOURCES}/lib/linux/libclang_rt.builtins-x86_64.a"
    _copy(source / builtins, llvm / builtins)
    shutil.copytree(source / _RESOURCES / "include", llvm / _RESOURCES / "include")
    shutil.copytree(source / _RESOURCES / "amdgcn", llvm / "amdgcn")
    for name in ("bin/hipcc", "bin/hipconfig", "bin/rocm_agent_enumerator", "share/hip/version"):
        _copy(usr / name, tree / name)


def _copy_runtime(usr, tree):
    libraries = usr / "lib/x86_64-linux-gnu"
    for name in ("amdhip64", "hiprtc", "hiprtc-builtins", "hsa-runtime64"):
        soname = (libraries / f"lib{name}.so").readlink()
        # The base system's libstdc++ has this symbol, but the copy that GCC 13 links against does not.
        _copy(libraries / soname, tree / "lib" / soname, runpath="$ORIGIN", weak="__cxa_call_terminate")
        for alias in (f"lib{name}.so", (libraries / soname).readlink()):
            (tree / "lib" / alias).symlink_to(soname)
    lzma = "librocm_sysdeps_liblzma.so.5"
    _copy(libraries / "liblzma.so.5", tree / _SYSDEPS / "lib" / lzma, soname=lzma)
    for name in ("hip", "hsa"):
        shutil.copytree(usr / "include" / name, tree / "include" / name, ignore=shutil.ignore_patterns("hsa"))
    for package in ("hip", "hip-lang", "hiprtc", "hsa-runtime64"):
        shutil.copytree(usr.parent / "opt/rocm/lib/cmake" / package, tree / "lib/cmake" / package)


def _make_small_libraries(compiler_rootfs, tree):
    """Each defines NAME_version(), which returns 1."""
    hip = f"-Llib -lamdhip64 '-Wl,-rpath,$ORIGIN:$ORIGIN/../../_rocm_sdk_core{NONCE}/lib'"
    libraries = {f"lib/lib{name}.so.1": (name.lower(), hip) for name in MATH}
    libraries |= {f"lib/lib{name}.so.4": (name, "") for name in ("roctracer64", "roctx64")}
    libraries["lib/libamd_comgr.so.3"] = ("amd_comgr", "")
    libraries["lib/host-math/lib/librocm-openblas.so.0"] = ("openblas", "")
    script = [f"library() {{ clang-{LLVM} -shared -fPIC -w -xc - -xnone -o $1 -Wl,-soname,${{1##*/}} ${{@:2}}; }}"]
    for path, (name, flags) in libraries.items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).with_suffix("").symlink_to((tree / path).name)
        script.append(f"echo 'int {name}_version(void) {{ return 1; }}' | library {path} {flags}")
    # libLLVM names these, and a compile calls neither. Debian's libedit needs a newer C library.
    script.append(f"nm -Duj lib/llvm/lib/libLLVM.so.{LLVM}.1 > /tmp/wanted")
    for name, symbols in {"libedit.so.2": "el_|history", "libz3.so.4": "Z3_"}.items():
        define = "sed 's/.*/void &(void) { __builtin_trap(); }/'"
        script.append(f"grep -E '^({symbols})' /tmp/wanted | {define} | library lib/llvm/lib/{name}")
    sandbox = Sandbox(["bwrap"], compiler_rootfs, layout.BASE_ENVIRONMENT, {layout.WORK: tree})
    subprocess.run(sandbox.command(["bash", "-eo", "pipefail", "-c", "\n".join(script)], layout.WORK), check=True)


def _header(name):
    return f'#pragma once\n#ifdef __cplusplus\nextern "C"\n#endif\nint {name}_version(void);\n'


def _cmake_package(target, library):
    prefix = "${CMAKE_CURRENT_LIST_DIR}/../../.."
    return (
        f"if(NOT TARGET {target})\n  add_library({target} SHARED IMPORTED)\n"
        f'  set_target_properties({target} PROPERTIES IMPORTED_LOCATION "{prefix}/lib/lib{library}.so"\n'
        f'    INTERFACE_INCLUDE_DIRECTORIES "{prefix}/include")\nendif()\n'
    )


def _texts():
    release = VERSION.partition("a")[0]
    parts = zip(("MAJOR", "MINOR", "PATCH"), release.split("."), strict=True)
    texts = {
        ".info/version": f"{release}\n",
        DIST_INFO: dist_info(TARGETS),
        "include/rocm-core/rocm_version.h": "".join(f"#define ROCM_VERSION_{part} {n}\n" for part, n in parts),
        "include/roctracer/roctracer.h": _header("roctracer64"),
        "include/roctracer/roctx.h": _header("roctx64"),
        "lib/cmake/amd_comgr/amd_comgr-config.cmake": _cmake_package("amd_comgr", "amd_comgr"),
        "lib/host-math/include/openblas/cblas.h": _header("openblas"),
        "lib/host-math/lib/cmake/OpenBLAS/OpenBLASConfig.cmake": _cmake_package("OpenBLAS::OpenBLAS", "rocm-openblas"),
        # The system has the rest of these headers. The macros tell a test which were found first.
        f"{_SYSDEPS}/include/libdrm/drm.h": "#define ROCM_SYSDEPS_DRM 1\n#include_next <libdrm/drm.h>\n",
        f"{_SYSDEPS}/include/lzma.h": "#define ROCM_SYSDEPS_LZMA 1\n#include_next <lzma.h>\n",
        f"{_SYSDEPS}/lib/pkgconfig/liblzma.pc": (
            "prefix=${pcfiledir}/../..\nName: liblzma\nDescription: liblzma\nVersion: 5.8.1\n"
            "Cflags: -I${prefix}/include\nLibs: -L${prefix}/lib -llzma\n"
        ),
    }
    for library in MATH:
        name = library.lower()
        texts[f"include/{name}/{name}.h"] = _header(name)
        texts[f"lib/cmake/{name}/{name}-config.cmake"] = _cmake_package(f"roc::{name}", library)
    return texts | {name: f"kernels for {target}\n" for target in TARGETS for name in device_files(target)}
