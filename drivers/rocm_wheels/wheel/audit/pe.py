"""Reads the sections and imports of a Windows binary."""

import struct

from rocm_wheels.wheel.audit.binaries import MAX_NEEDS, Binary, Linkage
from rocm_wheels.wheel.regions import FormatError, Region, as_name

MAGIC = b"MZ"
_SIGNATURE = b"PE\0\0"
_SIGNATURE_POINTER = 0x3C
_ARCHITECTURES = {0x14C: "win32", 0x8664: "amd64", 0xAA64: "arm64"}
_MAX_NAME_LENGTH = 260
# After the signature: the machine, the number of sections and the size of the optional header.
_HEADER = struct.Struct("<4xHH12xH2x")
# The name, the size and address in memory, and the size and offset in the file.
_SECTION = struct.Struct("<8sIIII16x")
# Where the optional header has its number of directories, by its own magic number.
_DIRECTORIES = {b"\x0b\x01": 92, b"\x0b\x02": 108}
# That number, and the address of the second directory: the imports.
_IMPORTS = struct.Struct("<I8xI")
# The addresses of the list of a library's symbols, and of its name.
_IMPORT = struct.Struct("<I8xI4x")
# The address of a symbol's hint and name, unless the highest bit is set.
_SYMBOL = struct.Struct("<Q")
_STABLE_PYTHON = "python3.dll"


def read_pe(data: Region) -> Binary | None:
    """Returns None for another file that starts with the same two letters."""
    start = int.from_bytes(data.peek(_SIGNATURE_POINTER, 4), "little")
    if data.peek(start, len(_SIGNATURE)) != _SIGNATURE:
        return None
    machine, count, optional_size = data.unpack(_HEADER, start, "the PE header")
    optional = data.part(start + _HEADER.size, optional_size, "the PE header")
    sections, loaded = [], []
    table = data.rows(_SECTION, start + _HEADER.size + optional_size, count, "the PE section table")
    for name, size, address, stored_size, offset in table:
        if stored_size:
            # What is stored is padded to the file's alignment.
            content = data.part(offset, stored_size, "a PE section").part(0, min(size, stored_size), "a PE section")
            sections.append((as_name(name.rstrip(b"\0")), content))
            loaded.append((address, content))
    needed, from_python = _imports(optional, loaded)
    return Binary(Linkage("PE", _ARCHITECTURES.get(machine, ""), needed=needed, python_imports=from_python), sections)


def _imports(optional: Region, loaded: list[tuple[int, Region]]) -> tuple[list[str], list[str]]:
    """Returns the libraries that it needs, and the symbols that it takes from Python's stable ABI."""

    def at(address: int) -> Region:
        optional.budget.spend(64 * len(loaded))
        for start, section in loaded:
            if start <= address < start + section.size:
                return section.rest(address - start, "the import table")
        raise FormatError("the import table points outside the file")

    offset = _DIRECTORIES.get(optional.peek(0, 2))
    if offset is None:
        raise FormatError("the PE header has an unknown magic number")
    directories, address = optional.unpack(_IMPORTS, offset, "the PE header")
    if directories < 2 or not address:
        return [], []
    table = at(address)
    names: list[str] = []
    from_python: list[str] = []
    while (entry := table.unpack(_IMPORT, len(names) * _IMPORT.size, "the import table"))[1]:
        symbols, name = entry
        if len(names) == MAX_NEEDS:
            raise FormatError(f"its imports are over the limit of {MAX_NEEDS}")
        names.append(at(name).string(0, "an import's name")[:_MAX_NAME_LENGTH])
        if symbols and names[-1].lower() == _STABLE_PYTHON and optional.peek(0, 2) == b"\x0b\x02":
            for index in range(MAX_NEEDS - len(from_python)):
                if not (symbol := at(symbols).unpack(_SYMBOL, index * _SYMBOL.size, "the import table")[0]):
                    break
                if not symbol >> 63:
                    from_python.append(at(symbol).string(2, "an import's name")[:_MAX_NAME_LENGTH])
    return names, from_python
