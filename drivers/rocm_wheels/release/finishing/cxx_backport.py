"""Lets a bundled C++ library from conda-forge load on a system whose libstdc++ is older than it was built for.

A wheel's own code links the functions that the old libstdc++ lacks from the static supplement. A prebuilt library
cannot, so it gets the same functions from a small shared library, and asks for them with no version.
"""

from collections.abc import Collection
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.release.finishing.build_rootfs import BuildRootfs
from rocm_wheels.release.finishing.symbols import read_symbols
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.baseline import OLD_CXX_LIBRARY, SUPPLEMENT, SUPPLEMENT_ARCHIVE, gcc_folder
from rocm_wheels.sandbox.cxx_supplement import revealed

CXX_LIBRARY = "libstdc++.so.6"
BACKPORT = "libcxx_backport.so"

# The supplement lacks the first function, and that of GCC 13 the second too.
_SOURCE = """
#include <exception>
// Including this constructs the standard streams, which new headers leave to libstdc++.
#include <iostream>
#include <cxxabi.h>

namespace std { void ios_base_library_init() {} }

extern "C" void __cxa_call_terminate(void* exception) noexcept {
  if (exception) abi::__cxa_begin_catch(exception);
  std::terminate();
}
"""


def build_backport(symbols: Collection[str], rootfs: BuildRootfs, folder: Path) -> tuple[Path, set[str]]:
    """Returns a library with as many of `symbols` as can be had, and those that it or the old libstdc++ defines."""
    (folder / "objects").mkdir(parents=True)
    _run(rootfs, folder, "ar", "x", "--output=objects", f"{SUPPLEMENT}/{SUPPLEMENT_ARCHIVE}")
    objects = sorted((folder / "objects").iterdir())
    for file in objects:
        file.write_bytes(revealed(file.read_bytes(), symbols))
    _run(rootfs, folder, "ar", "rcsD", "revealed.a", *(f"objects/{file.name}" for file in objects))
    (folder / "backport.cpp").write_text(_SOURCE, encoding="utf-8")
    exports = "".join(f'"{symbol}"; ' for symbol in sorted(symbols))
    (folder / "exports").write_text(f"{{ global: {exports}local: *; }};\n", encoding="utf-8")
    compiler = rootfs.sdk.gcc.get("c++") or f"{rootfs.sdk.llvm_bin}/clang++"
    options = ["--gc-sections", "--strip-all", "--undefined-version", "--version-script=exports", f"-soname={BACKPORT}"]
    options += [f"--undefined={symbol}" for symbol in sorted(symbols)]
    link = [f"-Wl,{option}" for option in options]
    _run(rootfs, folder, compiler, "-O2", "-fPIC", "-shared", "backport.cpp", "revealed.a", *link, "-o", BACKPORT)
    libraries = (folder / BACKPORT, rootfs.sandbox.on_host(OLD_CXX_LIBRARY))
    return folder / BACKPORT, {
        it for file in libraries for it in read_symbols(file, file.name).exports if it in symbols
    }


def cxx_archive(rootfs: BuildRootfs) -> str:
    """Returns the path of the static libstdc++ that the supplement was cut from."""
    top = rootfs.sandbox.rootfs
    return f"/{(gcc_folder(top) or top).relative_to(top)}/libstdc++.a"


def _run(rootfs: BuildRootfs, folder: Path, *argv: str) -> None:
    result = run(rootfs.sandbox.plus(writable={layout.WORK: folder}).command(argv, layout.WORK))
    if result.status:
        raise UserError(f"cannot make {BACKPORT} for the bundled C++ libraries: {result.errors.strip()}")
