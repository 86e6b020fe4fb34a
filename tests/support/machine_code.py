"""Tells whether two builds gave the same GPU code, whatever their files' symbols are called."""

import hashlib
import io
from collections import Counter, defaultdict

from elftools.elf.elffile import ELFFile

from rocm_wheels.wheel.audit.code_objects import kernel_digests
from rocm_wheels.wheel.audit.members import open_member
from rocm_wheels.wheel.audit.zips import open_archive

# Stands for all of a code object's instructions, which include the functions that its kernels call.
WHOLE_TEXT = ".text"


def machine_code(archive_path):
    """Returns, for each GPU target in a zip file, how often it holds each (kernel, digest)."""
    found = defaultdict(Counter)
    with open_archive(archive_path, str(archive_path)) as archive:
        for member in archive.members:
            with open_member(member, archive.chunks(member), archive.data.budget) as content:
                for code in (code for group in content.groups for code in group.objects):
                    text = ELFFile(io.BytesIO(b"".join(code.data.chunks()))).get_section_by_name(WHOLE_TEXT)
                    found[code.target][WHOLE_TEXT, hashlib.sha256(text.data() if text else b"").digest()] += 1
                    found[code.target].update(kernel_digests(code))
    return dict(found)


def kernel_count(code):
    return sum(count for (name, _), count in code.items() if name != WHOLE_TEXT)
