"""Reads and changes what an ELF file tells the dynamic loader."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.processes import run
from rocm_wheels.wheel import elf
from rocm_wheels.wheel.regions import FormatError, open_region


@dataclass(frozen=True)
class Linking:
    soname: str
    needed: Sequence[str]
    rpath: Sequence[str]
    runpath: Sequence[str]
    is_program: bool
    # Whether each segment's file offset and address agree modulo its alignment, as the loader requires.
    is_aligned: bool

    @property
    def search_path(self) -> Sequence[str]:
        return self.runpath or self.rpath


@dataclass(frozen=True)
class Change:
    soname: str
    # The new name of each needed library. An empty one removes it.
    needed: Mapping[str, str]
    # At most one of the two, since the loader ignores an RPATH beside a RUNPATH.
    rpath: Sequence[str] = ()
    runpath: Sequence[str] = ()
    # A library to add to DT_NEEDED.
    added: str = ""


def read_linking(path: Path) -> Linking | None:
    """Returns None for what no x86-64 loader takes: GPU code, an object file, debug symbols or a damaged file."""
    with contextlib.suppress(FormatError), open_region(path) as data:
        header = elf.read_header(data) if data.peek(0, len(elf.MAGIC)) == elf.MAGIC else None
        if not header or header.machine != elf.EM_X86_64 or header.type not in (elf.ET_DYN, elf.ET_EXEC):
            return None
        if elf.is_debug_file(data, header, elf.read_sections(data, header)):
            return None
        image = elf.Image(data, header)
        loaded = [segment for segment in image.segments if segment.type == elf.PT_LOAD]
        return Linking(
            soname="".join(image.texts(elf.DT_SONAME)[:1]),
            needed=image.texts(elf.DT_NEEDED),
            rpath=[entry for text in image.texts(elf.DT_RPATH) for entry in text.split(":")],
            runpath=[entry for text in image.texts(elf.DT_RUNPATH) for entry in text.split(":")],
            is_program=any(segment.type == elf.PT_INTERP for segment in image.segments),
            is_aligned=not any((it.address - it.offset) % (it.alignment or 1) for it in loaded),
        )
    return None


def apply_change(path: Path, name: str, old: Linking, change: Change) -> bool:
    """Returns False if the file already is as it should be."""
    options = ["--set-soname", change.soname] if change.soname != old.soname else []
    for before, after in change.needed.items():
        if before != after:
            options += ["--replace-needed", before, after] if after else ["--remove-needed", before]
    options += ["--add-needed", change.added] if change.added else []
    paths = (list(change.rpath), list(change.runpath))
    if (old.rpath, old.runpath) != paths:
        options += ["--force-rpath"] if change.rpath else []
        options += ["--set-rpath", ":".join(change.rpath or change.runpath)] if any(paths) else ["--remove-rpath"]
    if not options:
        return False
    if old.rpath and old.runpath:
        _patchelf(path, name, ["--remove-rpath"])
    # Pass all the options in one call, since patchelf reads and writes the whole file each time.
    _patchelf(path, name, options)

    # Check the result, since patchelf has been known to corrupt a file and still exit with 0.
    new = read_linking(path)
    wanted = (change.soname, {*change.needed.values(), change.added} - {""}, *paths)
    if not new or not new.is_aligned or (new.soname, set(new.needed), new.rpath, new.runpath) != wanted:
        raise UserError(
            f"patchelf spoilt {printable(name)}. Link it with -z max-page-size=4096, or lock another patchelf."
        )
    return True


def _patchelf(path: Path, name: str, options: Sequence[str]) -> None:
    starter = Path(sys.prefix).resolve().parent / "start_program"
    command = [*([str(starter)] if starter.is_file() else []), "patchelf", *options, str(path)]
    if (result := run(command)).status:
        memory = (path.stat().st_size >> 19) + 1
        reason = result.errors.strip() or f"it was ended, perhaps for want of {memory} MiB of memory"
        raise UserError(f"patchelf cannot change {printable(name)}: {printable(reason)}.")
