"""Reads the GPU target and the kernels' names from an AMD code object, the ELF file that holds GPU code."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rocm_wheels.base.gpu_table import every_processor
from rocm_wheels.wheel import elf
from rocm_wheels.wheel.regions import MAX_TABLE_BYTES, FormatError, Region, as_name

SPIRV = "amdgcnspirv"
_PROCESSORS = {processor["machine"]: name for name, processor in every_processor().items()}
_EM_AMDGPU = struct.pack("<H", 224)
_FIRST_ABI_WITH_TARGET_IDS = 2
_FIRST_VERSION = 2
_SIGNS = {2: "-", 3: "+"}
_STT_OBJECT, _STT_FUNC = 1, 2
# Before version 3, a kernel has a type of its own and no descriptor.
_STT_HSA_KERNEL = 10
_DESCRIPTOR = b".kd"


@dataclass(frozen=True)
class CodeObject:
    target: str
    kernels: Sequence[str]
    # Valid only until the reader of its container yields the next group, since it may be a temporary file.
    data: Region
    # Where its last table or section ends.
    length: int = 0
    # Before version 4, the header cannot say whether a feature is off or left open.
    states_features: bool = True
    # The version of the code object format. SPIR-V has none.
    version: int = 0


@dataclass(frozen=True)
class Group:
    """The code objects that one source file gave."""

    objects: Sequence[CodeObject]
    # A phrase for each entry whose label does not match the code in it.
    wrong_labels: Sequence[str] = ()
    # In a kpack archive, the binary that they were taken from.
    owner: str = ""


def is_code_object(start: bytes) -> bool:
    return start.startswith(elf.MAGIC) and start[18:20] == _EM_AMDGPU


def read_code_object(data: Region) -> CodeObject | None:
    """Returns None for other content."""
    header = elf.read_header(data) if is_code_object(data.peek(0, 20)) else None
    if not header:
        return None
    machine = header.flags & 0xFF
    target = _PROCESSORS.get(machine, f"unknown-{machine:#x}")
    abi_version = header.identity[8]
    states_features = abi_version >= _FIRST_ABI_WITH_TARGET_IDS
    for feature, shift in (("sramecc", 10), ("xnack", 8)):
        if states_features and (sign := _SIGNS.get(header.flags >> shift & 3)):
            target += f":{feature}{sign}"
    sections = elf.read_sections(data, header)
    symbols = _symbols(data, sections, (_STT_OBJECT, _STT_HSA_KERNEL))
    kernels = [
        as_name(name.removesuffix(_DESCRIPTOR))
        for name, kind, *_ in symbols
        if kind == _STT_HSA_KERNEL or name.endswith(_DESCRIPTOR)
    ]
    ends = [section.offset + section.size for section in sections if section.has_bytes]
    length = max([header.sections_offset + len(sections) * elf.SECTION.size, *ends])
    return CodeObject(target, kernels, data, length, states_features, _FIRST_VERSION + abi_version)


def wrong_labels(label: str, code: CodeObject | None) -> list[str]:
    """Reports a label that does not match its code. The runtime picks an entry by its label alone."""
    if not code:
        return [f"an entry labelled {label[:80]} holds no code object"]
    stated, found = label.split(":"), code.target.split(":")
    agrees = stated[0] == found[0] and (not code.states_features or sorted(stated) == sorted(found))
    if agrees or code.target.startswith("unknown"):
        return []
    return [f"an entry labelled {label[:80]} holds code for {code.target}"]


def kernel_digests(code: CodeObject) -> Iterator[tuple[str, bytes]]:
    """Yields each kernel with a digest of its instructions and its descriptor."""
    sections = elf.read_sections(code.data, elf.read_header(code.data)) if code.kernels else []
    digests = {name: hashlib.sha256() for name in code.kernels}
    for name, _, index, address, size in sorted(
        _symbols(code.data, sections, (_STT_OBJECT, _STT_FUNC, _STT_HSA_KERNEL))
    ):
        digest = digests.get(as_name(name.removesuffix(_DESCRIPTOR)))
        if digest and index < len(sections):
            content = sections[index].content(code.data).read(address - sections[index].address, size, "a kernel")
            # Skip the descriptor's offset to its instructions, which changes whenever another kernel does.
            digest.update(content[:16] + content[24:] if name.endswith(_DESCRIPTOR) else content)
    return ((name, digest.digest()) for name, digest in digests.items())


def _symbols(
    data: Region, sections: list[elf.Section], kinds: tuple[int, ...]
) -> Iterator[tuple[bytes, int, int, int, int]]:
    """Yields the name, type, section, address and size of the defined symbols of some types."""
    names, rows = elf.symbol_table(data, sections, elf.SHT_DYNSYM, elf.SHT_SYMTAB)
    # Symbols may share their names' bytes, so limit the total, or a crafted file could fill the memory.
    left = min(8 * len(names), MAX_TABLE_BYTES)
    for start, info, _, index, address, size in rows:
        if index and info & 0xF in kinds:
            end = names.find(b"\0", start)
            left -= end - start
            if end < 0 or left < 0:
                raise FormatError("a code object's symbol names are damaged")
            yield names[start:end], info & 0xF, index, address, size
