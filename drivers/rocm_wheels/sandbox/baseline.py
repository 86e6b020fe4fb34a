"""Makes the compilers and linkers use the baseline: the old glibc and C++ library that wheels are built against.

Its files replace Debian's development files, so no compile needs a flag to find them, and none can miss them. The build
environment's own programs still run on Debian's newer libraries. docs/concepts/portability.md describes the design.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.trees import link_tree, put_link_to, put_text

_TRIPLE = "x86_64-conda-linux-gnu"

SYSROOT = f"{layout.BASELINE}/{_TRIPLE}/sysroot"
# The shared libraries of the oldest system that a wheel is for.
LIBRARY_FOLDERS = (f"{SYSROOT}/lib64", f"{layout.BASELINE}/lib")
OLD_CXX_LIBRARY = f"{layout.BASELINE}/lib/libstdc++.so.6"
# What cxx_supplement.py makes is mounted here.
SUPPLEMENT = f"{layout.BASELINE}/supplement"
SUPPLEMENT_ARCHIVE = "libstdc++_supplement.a"

# From glibc 2.34 on these are part of libc, so projects no longer link them. The old glibc still needs them.
_PARTS_OF_LIBC = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")
_SYSTEM_PATH = re.compile(r"(?<= )(?=(/usr)?/lib64/)")
# ROCm's libraries need a newer glibc than the baseline, so the linker must allow their undefined symbols.
_LINKER = '#!/bin/sh\nexec /usr/bin/x86_64-linux-gnu-ld.bfd --allow-shlib-undefined "$@"\n'


def gcc_folder(rootfs: Path) -> Path | None:
    """Returns the folder with the C++ library's headers and archives, or None if there is no baseline."""
    return next(_in(rootfs, layout.BASELINE).glob(f"lib/gcc/{_TRIPLE}/*"), None)


def install_baseline(rootfs: Path) -> None:
    if gcc := gcc_folder(rootfs):
        _install_glibc(rootfs)
        _install_cxx_library(rootfs, gcc)
        for name in ("ld", "x86_64-linux-gnu-ld"):
            put_text(rootfs, f"usr/bin/{name}", _LINKER, 0o755)


def link_local_libraries(rootfs: Path, system_libraries: Sequence[Path]) -> None:
    """Links the libraries of /usr/local into Debian's folder, where the loader and the linker look first.

    `system_libraries` are the unpacked packages that a user chose. The compiler and CMake may load Debian's builds of
    the same libraries, and must keep doing so. So for those packages, only the linker's names replace Debian's.
    """
    chosen = {it.name for package in system_libraries for it in _in(package, layout.LOCAL).glob("lib/lib*.so.*")}
    for library in _in(rootfs, layout.LOCAL).glob("lib/lib*.so*"):
        name = f"{layout.SYSTEM_LIBRARIES}/{library.name}"
        if library.name not in chosen or not _in(rootfs, name).exists():
            put_link_to(rootfs, name, library)


def _in(rootfs: Path, inside: str) -> Path:
    return rootfs / inside.lstrip("/")


def _install_glibc(rootfs: Path) -> None:
    sysroot = _in(rootfs, SYSROOT)
    link_tree(sysroot / "usr/include", rootfs / "usr/include", rootfs)
    for file in (sysroot / "usr/lib64").iterdir():
        if file.suffix not in (".a", ".o", ".so") or not file.is_file():
            continue
        name = f"{layout.SYSTEM_LIBRARIES}/{file.name}"
        with file.open("rb") as content:
            is_script = content.read(2) == b"/*"
        if is_script:
            put_text(rootfs, name, _SYSTEM_PATH.sub(SYSROOT, file.read_text(encoding="utf-8")) + _further_inputs(file))
        else:
            put_link_to(rootfs, name, file)


def _further_inputs(script: Path) -> str:
    if script.name != "libc.so":
        return ""
    return f"GROUP ( AS_NEEDED ( {' '.join(f'{SYSROOT}/lib64/{name}' for name in _PARTS_OF_LIBC)} ) )\n"


def _install_cxx_library(rootfs: Path, gcc: Path) -> None:
    major = gcc.name.partition(".")[0]
    link_tree(gcc / "include/c++", rootfs / f"usr/include/c++/{major}", rootfs)
    machine = f"usr/include/x86_64-linux-gnu/c++/{major}"
    link_tree(gcc / f"include/c++/{_TRIPLE}", rootfs / machine, rootfs)
    # New headers leave it to the shared library to construct std::cout, and an old one does not.
    setting = "#define _GLIBCXX_USE_INIT_PRIORITY_ATTRIBUTE"
    configuration = (rootfs / machine / "bits/c++config.h").read_text(encoding="utf-8")
    put_text(rootfs, f"{machine}/bits/c++config.h", configuration.replace(f"{setting} 1", f"{setting} 0"))

    own = f"usr/lib/gcc/x86_64-linux-gnu/{major}"
    for archive in gcc.glob("*.a"):
        put_link_to(rootfs, f"{own}/{archive.name}", archive)
    put_text(rootfs, f"{own}/libstdc++.so", f"GROUP ( {OLD_CXX_LIBRARY} {SUPPLEMENT}/{SUPPLEMENT_ARCHIVE} )\n")
    put_text(rootfs, f"{own}/libgcc_s.so", f"GROUP ( {layout.BASELINE}/lib/libgcc_s.so.1 -lgcc )\n")
    _in(rootfs, SUPPLEMENT).mkdir()
