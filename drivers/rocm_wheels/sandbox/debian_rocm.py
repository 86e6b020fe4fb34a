"""Shows Debian's ROCm at /opt/rocm, laid out as AMD's is.

The files stay under /usr as well, where Debian's libraries look for each other and for their kernels.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.amd_archives import ROCM
from rocm_wheels.sandbox.trees import link_tree, put_link, put_link_to, put_text

_MULTIARCH = "/x86_64-linux-gnu"
_LINKS = {
    "amdgcn": "lib/llvm/lib/clang/{llvm}/amdgcn",
    "bin/amdclang": "../lib/llvm/bin/clang",
    "bin/amdclang++": "../lib/llvm/bin/clang++",
    "lib/llvm": "../../../usr/lib/llvm-{llvm}",
    # Debian's hipcc looks here.
    "lib/llvm-{llvm}": "llvm",
    "llvm": "lib/llvm",
}
# The two ways in which a CMake package goes up to its prefix. In AMD's shallower layout, each goes one level too far.
_STEP_UP = re.compile(r'^get_filename_component\((\w+_PREFIX) "\$\{\1\}" PATH\)\n', re.M)
_CLIMB = re.compile(r'(?<=\})/\.\.(?=(/\.\.){3,}/")')
_VERSION_PART = re.compile(r"^#define ROCM_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", re.M)


def show_in_amd_layout(rootfs: Path, packages: Sequence[Path]) -> None:
    """`packages` are the folders in which ROCm's own packages lie unpacked."""
    for usr in (package / "usr" for package in packages):
        # Use hard links, since a compiler recognises system headers by their folder after resolving symbolic links.
        for name in ("bin", "include", "libexec", "share"):
            if (usr / name).is_dir():
                link_tree(usr / name, rootfs / ROCM / name, rootfs)
        for entry in usr.glob(f"lib{_MULTIARCH}/*"):
            if entry.name not in ("cmake", "pkgconfig"):
                put_link_to(
                    rootfs, f"{ROCM}/lib/{entry.name}", rootfs / layout.SYSTEM_LIBRARIES.lstrip("/") / entry.name
                )
        for folder, moved in ((usr / f"lib{_MULTIARCH}/cmake", _one_folder_up), (usr / "share/cmake", str)):
            for file in filter(Path.is_file, folder.rglob("*")):
                put_text(
                    rootfs, f"{ROCM}/lib/cmake/{file.relative_to(folder)}", moved(file.read_text(encoding="utf-8"))
                )
    for llvm in rootfs.glob("usr/lib/llvm-*/bin/clang"):
        for name, target in _LINKS.items():
            major = llvm.parts[-3].removeprefix("llvm-")
            put_link(rootfs, f"{ROCM}/{name.format(llvm=major)}", target.format(llvm=major))
        for name in ("clang", "clang++"):
            put_link(rootfs, f"{llvm.parent.relative_to(rootfs)}/amd{name}", name)
    header = "include/rocm-core/rocm_version.h"
    if (rootfs / "usr" / header).is_file():
        link_tree((rootfs / "usr" / header).parent, (rootfs / ROCM / header).parent, rootfs)
        version = ".".join(_VERSION_PART.findall((rootfs / "usr" / header).read_text(encoding="utf-8")))
        put_text(rootfs, f"{ROCM}/.info/version", f"{version}\n")


def _one_folder_up(cmake: str) -> str:
    """Rewrites a file of lib/x86_64-linux-gnu/cmake for lib/cmake."""
    return _CLIMB.sub("", _STEP_UP.sub("", cmake, count=1)).replace(f"/lib{_MULTIARCH}", "/lib")
