"""Makes a static library of the symbols that new C++ headers need and the baseline's old libstdc++.so lacks.

The new libstdc++.a cannot be used as it is. An object that is linked for one new function also defines old ones, with
their data, so a wheel would get its own locales, streams or terminate handler. So each symbol that the old library
exports is made undefined here, and the linker drops all that the new symbols do not reach.
"""

import hashlib
import io
import shlex
import struct
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree, sha256_of
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.baseline import OLD_CXX_LIBRARY, SUPPLEMENT, SUPPLEMENT_ARCHIVE, gcc_folder
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.seals import kept_intact

# An Elf64_Sym: name, binding and type, visibility, section, value and size.
_SYMBOL = struct.Struct("<IBBHQQ")
_LOCAL, _GLOBAL = 0, 1
_VISIBLE, _HIDDEN = 0, 2
# It is another name for the function that constructs the standard streams.
_CONSTRUCTS_STREAMS = "_ZSt21ios_base_library_initv"
# The objects that define these hold state that no old library has: the default memory resource, and the time zones.
# Their symbols stay visible, so that libraries which are linked to each other share one copy.
_WITH_NEW_STATE = {"_ZNSt3pmr20get_default_resourceEv", "_ZNSt6chrono13get_tzdb_listEv"}


def with_cxx_supplement(sandbox: Sandbox, store: Path, ingredients: Collection[str]) -> Sandbox:
    """`ingredients` are the hashes of the packages that decide the result."""
    if not (gcc := gcc_folder(sandbox.rootfs)):
        return sandbox
    identity = hashlib.sha256(" ".join([*sorted(ingredients), sha256_of(Path(__file__))]).encode())
    folder = store / f"{identity.hexdigest()}-supplement"
    with kept_intact(folder) as partial:
        if partial:
            _make(sandbox.plus(writable={layout.WORK: partial}), gcc, partial)
    return sandbox.plus(read_only={SUPPLEMENT: folder})


def revealed(content: bytes, names: Collection[str]) -> bytes:
    """Returns an object of the supplement from which a shared library can export these symbols."""
    changed = bytearray(content)
    for place, name, _ in _symbols(content, ".symtab"):
        if name in names:
            start, info, _, section, value, size = _SYMBOL.unpack_from(content, place)
            _SYMBOL.pack_into(changed, place, start, info, _VISIBLE, section, value, size)
    return bytes(changed)


def _make(sandbox: Sandbox, gcc: Path, work: Path) -> None:
    old = _defined(sandbox.on_host(OLD_CXX_LIBRARY).read_bytes(), ".dynsym")
    new = _defined((gcc / "libstdc++.so.6").read_bytes(), ".dynsym") - old - {_CONSTRUCTS_STREAMS}
    for name in ("whole", "cut"):
        (work / name).mkdir()
    _run(sandbox, [["ar", "x", "--output=whole", f"/{gcc.relative_to(sandbox.rootfs)}/libstdc++.a"]])
    offers = {}
    for member in (work / "whole").iterdir():
        member.write_bytes(content := _without(member.read_bytes(), old, new))
        offers[member.name] = _defined(content, ".symtab")

    # Repeat until nothing is added, since the kept part of one object may call private functions of another.
    kept: dict[str, set[str]] = {}
    wanted = new
    while grown := {name: found for name, it in offers.items() if (found := it & wanted) != kept.get(name, set())}:
        kept |= grown
        _run(sandbox, [_cut(name, symbols) for name, symbols in grown.items()])
        wanted = wanted.union(*(_undefined((work / "cut" / name).read_bytes()) for name in grown))
    _run(sandbox, [["ar", "rcsD", SUPPLEMENT_ARCHIVE, *(f"cut/{name}" for name in sorted(kept))]])
    for name in ("whole", "cut"):
        remove_tree(work / name)


def _cut(member: str, symbols: Collection[str]) -> list[str]:
    roots = (f"--undefined={symbol}" for symbol in sorted(symbols))
    return [
        "ld.bfd",
        "--relocatable",
        "--gc-sections",
        "--strip-debug",
        *roots,
        f"whole/{member}",
        "-o",
        f"cut/{member}",
    ]


def _run(sandbox: Sandbox, commands: list[list[str]]) -> None:
    script = "\n".join(map(shlex.join, commands))
    command = sandbox.command(["sh", "-e"], layout.WORK)
    result = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"cannot prepare the baseline's C++ library: {result.stderr.strip()}")


def _symbols(content: bytes, table_name: str) -> Iterator[tuple[int, str, bool]]:
    """Yields the place, the name and whether it is defined, for each symbol that is not local."""
    elf = ELFFile(io.BytesIO(content))
    if not (table := elf.get_section_by_name(table_name)):
        return
    names = elf.get_section(table["sh_link"]).data()
    # pyelftools's own reader of symbols would take a minute.
    for number, (start, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(table.data())):
        if info >> 4 != _LOCAL:
            yield (
                table["sh_offset"] + number * _SYMBOL.size,
                names[start : names.index(0, start)].decode(),
                section != 0,
            )


def _defined(content: bytes, table_name: str) -> set[str]:
    return {name for _, name, is_defined in _symbols(content, table_name) if is_defined}


def _undefined(content: bytes) -> set[str]:
    return {name for _, name, is_defined in _symbols(content, ".symtab") if not is_defined}


def _without(content: bytes, old: Collection[str], new: Collection[str]) -> bytes:
    """Makes an object's `old` symbols undefined, and hides the rest so they cannot override a newer libstdc++."""
    changed = bytearray(content)
    may_hide = _WITH_NEW_STATE.isdisjoint(_defined(content, ".symtab"))
    for place, name, is_defined in _symbols(content, ".symtab"):
        start, info, _, section, value, size = _SYMBOL.unpack_from(content, place)
        if is_defined and name in old:
            _SYMBOL.pack_into(changed, place, start, _GLOBAL << 4, 0, 0, 0, 0)
        elif is_defined and may_hide and (name in new or info >> 4 == _GLOBAL):
            _SYMBOL.pack_into(changed, place, start, info, _HIDDEN, section, value, size)
    return bytes(changed)
