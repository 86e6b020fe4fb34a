"""Finds why glibc's loader would refuse an ELF file as a library, from its headers alone."""

from collections.abc import Iterator

from rocm_wheels.wheel import elf

_PF_X = 1
_DT_FLAGS_1, _DF_1_NOOPEN, _DF_1_PIE = 0x6FFFFFFB, 0x40, 0x8000000
_PAGE = 4096
# The ABI versions that glibc accepts, for each OS ABI: System V (0) and GNU (3).
_ABI_VERSIONS = {0: range(1), 3: range(4)}
_RELINK = "Link it again, and see that no later tool changes it"
_NO_STACK = "Link it with -z noexecstack, once no nested function or assembly needs such a stack"


def refusals(image: elf.Image) -> Iterator[str]:
    """Yields each reason as text to follow the file's name, without a final full stop."""
    header, segments, dynamic = image.header, image.segments, image.values
    identity_version, abi, abi_version, *padding = header.identity[6:]
    if header.type == elf.ET_EXEC or dynamic.get(_DT_FLAGS_1, 0) & _DF_1_PIE:
        yield "is a program, which glibc does not load as a library. Link it with -shared"
        return
    if header.type != elf.ET_DYN:
        yield f"has the ELF type {header.type}, and is no shared library. Link it with -shared"
        return
    if abi_version not in _ABI_VERSIONS.get(abi, ()):
        yield f"is for the system ABI {abi}, version {abi_version}, which glibc refuses. Link it for Linux"
    if (identity_version, header.version, header.segment_size) != (1, 1, elf.SEGMENT.size) or any(padding):
        yield f"has an ELF header that glibc refuses. {_RELINK}"
    loaded = [segment for segment in segments if segment.type == elf.PT_LOAD]
    if not loaded or not dynamic:
        yield f"has no {'dynamic section' if loaded else 'segment to load'}. {_RELINK}"
        return
    if any((segment.address - segment.offset) % _PAGE for segment in loaded):
        yield f"has a segment that is not aligned to a page, as when strip follows patchelf. {_RELINK}"
    if dynamic.get(_DT_FLAGS_1, 0) & _DF_1_NOOPEN:
        yield "forbids dlopen, with which Python loads every library. Link it without -z nodlopen"
    stacks = [segment.flags for segment in segments if segment.type == elf.PT_GNU_STACK]
    if stacks and stacks[-1] & _PF_X:
        yield f"asks for an executable stack, which glibc refuses from 2.41 on. {_NO_STACK}"
    elif not stacks and header.machine == elf.EM_X86_64:
        yield f"has no GNU_STACK segment, and so asks for an executable stack, which glibc 2.41 refuses. {_NO_STACK}"
