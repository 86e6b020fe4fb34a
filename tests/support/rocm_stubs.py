"""Writes stubs of ROCm's libraries, so that a wheel can be imported on a machine that cannot load the real ones.

Each stub exports the real library's symbols, under AMD's soname and symbol versions. HIP's functions report that there
is no device, and those of the other libraries fail. It needs a C compiler, which $CC may name, and pyelftools:

    PYTHONPATH=drivers python tests/support/rocm_stubs.py ROOT/usr/lib/x86_64-linux-gnu stubs
    LD_LIBRARY_PATH=$PWD/stubs venv/bin/python -c 'import torch'
"""

import argparse
import graphlib
import os
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.release.finishing.amd_rocm import UNVERSIONED_LIBRARIES, amds_other_soname
from rocm_wheels.release.finishing.elf_tables import VERSION_NUMBER, open_tables
from rocm_wheels.release.finishing.linking import read_linking
from rocm_wheels.wheel.supplied import is_rocm_library

NO_DEVICE = 100
_HIP = "libamdhip64.so"
# No library of ROCm takes this status for success.
_FAILURE = 1
_GLOBAL, _OBJECT, _THREAD_LOCAL, _ABSOLUTE_SECTION, _NOT_THE_DEFAULT = 1, 1, 6, 0xFFF1, 0x8000
_TEXT_ENDINGS = ("ErrorName", "ErrorString", "StatusToString", "status_to_string")
_PROLOGUE = """\
.section .note.GNU-stack, "", @progbits
.section .rodata
.Ltext: .string "no ROCm-capable device is detected"
.data
.Lhandle: .quad 0
"""
_BODIES = {
    "__hipRegisterFatBinary": "lea .Lhandle(%rip), %rax",
    "hipGetDeviceCount": f"movl $0, (%rdi); mov ${NO_DEVICE}, %eax",
}


@dataclass(frozen=True)
class _Export:
    name: str
    version: str
    kind: int
    size: int


def write_sources(real: Path, folder: Path) -> list[str]:
    """Returns the shell commands that build the stubs in `folder`, with the compiler $CC."""
    commands = []
    libraries = dict(sorted(_libraries_in(real).items()))
    # torch reaches rocBLAS only through hipBLAS, so each stub needs what the real library does.
    needs = {name: [it for it in read_linking(file).needed if it in libraries] for name, file in libraries.items()}
    for name in graphlib.TopologicalSorter(needs).static_order():
        exports, soname = list(_exports_of(libraries[name])), _amds_soname(name)
        status = NO_DEVICE if soname.startswith(_HIP) else _FAILURE
        (folder / f"{soname}.s").write_text(_PROLOGUE + "".join(_definition(it, status) for it in exports))
        command = f"$CC -shared -nostdlib {soname}.s -o {soname} -Wl,-soname,{soname},-rpath,'$ORIGIN',--no-as-needed"
        command += "".join(f" {_amds_soname(it)}" for it in needs[name])
        if soname not in UNVERSIONED_LIBRARIES and (script := _version_script(exports)):
            (folder / f"{soname}.map").write_text(script)
            command += f" -Wl,--version-script,{soname}.map"
        commands.append(command)
    return commands


def _amds_soname(soname: str) -> str:
    return amds_other_soname(soname, "7") or soname


def _libraries_in(folder: Path) -> dict[str, Path]:
    """The system has libdrm, and a stub of OpenMP would break what runs on the CPU."""
    names = (it for it in folder.iterdir() if is_rocm_library(it.name) and not it.name.startswith(("libdrm", "libomp")))
    return {linking.soname: file for file in names if file.is_file() and (linking := read_linking(file))}


def _exports_of(library: Path) -> Iterator[_Export]:
    """Weak C++ symbols are left out. They are inline code, and a stub would replace the wheel's own copy of it."""
    with open_tables(library, library.name) as tables:
        versions = tables.version_names()
        for (name, kind, _, section, _, size), entry in zip(tables.symbols(), tables.symbol_versions(), strict=True):
            is_inline = kind >> 4 != _GLOBAL and name.startswith("_Z")
            if kind >> 4 and section not in (0, _ABSOLUTE_SECTION) and not is_inline and not entry & _NOT_THE_DEFAULT:
                yield _Export(name, versions.get(entry & VERSION_NUMBER, ""), kind & 0xF, size)


def _definition(export: _Export, status: int) -> str:
    name = f'"{export.name}"'
    if export.kind in (_OBJECT, _THREAD_LOCAL):
        section = ".bss" if export.kind == _OBJECT else '.section .tbss, "awT", @nobits'
        size = f".size {name}, {export.size}\n{name}: .zero {export.size or 1}"
        return f"{section}\n.balign 16\n.globl {name}\n.type {name}, @object\n{size}\n"
    body = "lea .Ltext(%rip), %rax" if export.name.endswith(_TEXT_ENDINGS) else f"mov ${status}, %eax"
    return f".text\n.globl {name}\n.type {name}, @function\n{name}: {_BODIES.get(export.name, body)}; ret\n"


def _version_script(exports: list[_Export]) -> str:
    by_version = defaultdict(list)
    for export in exports:
        by_version[export.version].append(f'"{export.name}";')
    return "".join(f"{version} {{ {' '.join(names)} }};\n" for version, names in sorted(by_version.items()) if version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real", type=Path, help="a folder with ROCm's libraries")
    parser.add_argument("stubs", type=Path, help="the folder to write")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.real.is_dir() or not (commands := write_sources(arguments.real, Path(scratch))):
            parser.error(f"{arguments.real} holds no library of ROCm. Name the folder that has {_HIP}.")
        arguments.stubs.mkdir(parents=True, exist_ok=True)
        script = [*commands, f"rm -f *.s *.map; cp * {shlex.quote(str(arguments.stubs.resolve()))}"]
        subprocess.run(["sh", "-ec", "\n".join(script)], cwd=scratch, env={"CC": "cc", **os.environ}, check=True)
    print(f"Wrote {len(commands)} stubs to {arguments.stubs}.")


if __name__ == "__main__":
    main()
