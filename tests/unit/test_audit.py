"""Reading GPU code, on bundles made here. tests/root checks the same on the real compiler's."""

import contextlib
import struct
import zlib
from collections import Counter

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.audit.code_objects import FormatError, bundled_targets
from rocm_wheels.audit.coverage import find_faults
from rocm_wheels.audit.wheel import read_gpu_code
from rocm_wheels.errors import UserError
from tests.support.files import write_wheel

FLAGS = {
    "gfx942": 0x54C,
    "gfx942:xnack+": 0x74C,
    "gfx90a:sramecc-": 0x93F,
    "gfx11-generic": 0x1000054,
    "unknown-0xee": 0xEE,
}


def code_object(target):
    return struct.pack("<4s3xBB9xH28xI12x", b"\x7fELF", 64, 4, 224, FLAGS[target])


def bundle(targets):
    """Every entry is labelled gfx900: the code object itself must be believed."""
    label = b"hipv4-amdgcn-amd-amdhsa--gfx900"
    payloads = [b"", *map(code_object, targets)]
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(payloads))
    offset = len(header) + len(payloads) * (24 + len(label))
    for payload in payloads:
        header += struct.pack("<QQQ", offset, len(payload), len(label)) + label
        offset += len(payload)
    return header + b"".join(payloads)


def compressed(plain, version, method, size=None):
    stream = zstandard.compress(plain) if method else zlib.compress(plain)
    size = size or len(plain)
    sizes = {1: ("<I", size), 2: ("<II", 24 + len(stream), size), 3: ("<QQ", 32 + len(stream), size)}[version]
    return b"CCOB" + struct.pack("<HH", version, method) + struct.pack(*sizes) + bytes(8) + stream


FORMS = st.tuples(st.lists(st.sampled_from(sorted(FLAGS))), st.integers(0, 3), st.integers(0, 1), st.integers(0, 9000))


def section_of(forms):
    parts = [
        (compressed(bundle(targets), version, method) if version else bundle(targets)) + bytes(padding)
        for targets, version, method, padding in forms
    ]
    return b"".join(parts)


@given(st.lists(FORMS, max_size=4))
def test_any_run_of_plain_and_compressed_bundles_is_read_in_order(forms):
    assert list(bundled_targets(section_of(forms))) == [target for form in forms for target in form[0]]


@given(FORMS, st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_bundle_is_refused_or_read_and_never_gains_objects(form, position, byte):
    section = bytearray(section_of([form]))
    section[position % len(section)] = byte
    with contextlib.suppress(FormatError):
        assert len(list(bundled_targets(bytes(section)))) <= len(form[0])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (bundle(["gfx942"])[:-1], "runs past its end"),
        (compressed(bundle(["gfx942"]), 3, 1)[:-4], "should expand"),
        (compressed(bytes(1 << 24), 3, 0, size=100), "should expand to 100 bytes"),
        (compressed(b"", 3, 1, size=1 << 40), "over the limit of 4 GiB"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 1 << 60), "over the limit of 1024"),
        (b"\x7fELF\x09", "EI_CLASS"),
    ],
    ids=["cut", "cut-stream", "bomb", "huge", "entries", "elf"],
)
def test_a_damaged_member_is_named(tmp_path, content, reason):
    with pytest.raises(UserError, match=f"cannot read p/a.so in the-wheel: .*{reason}"):
        read_gpu_code(write_wheel(tmp_path, "p", {"p/a.so": content}), "the-wheel")


def test_stand_alone_code_is_found_by_its_magic(tmp_path):
    wheel = write_wheel(
        tmp_path, "p", {"p/a.bin": code_object("gfx942"), "p/b.co": bundle(["gfx942"] * 2), "p/c.co": "x"}
    )
    found = {member: counts for member, counts in read_gpu_code(wheel, "w").items() if counts}
    assert found == {"p/a.bin": {"gfx942": 1}, "p/b.co": {"gfx942": 2}}


@pytest.mark.parametrize(
    ("members", "patterns", "fault"),
    [
        ({"a.so": ["gfx942"], "b.so": []}, ["*.so"], "b.so lacks code for gfx942"),
        ({"a.so": ["gfx942:xnack+"]}, ["a.so"], "a.so lacks code for gfx942. It has gfx942:xnack+"),
        ({"a.so": ["gfx942"]}, ["a.so", "b*.so"], "Nothing in it matches 'b*.so'"),
        ({"a.so": ["gfx942"]}, [], "a.so holds code for gfx942, and is not in `gpu_libraries`"),
        ({"\x1b[2J.so": []}, ["*"], "\\x1b[2J.so lacks"),
        ({}, [], "holds only 0 files"),
    ],
)
def test_each_library_is_judged_alone(members, patterns, fault):
    code = {member: Counter(targets) for member, targets in members.items()}
    assert fault in find_faults(code, patterns, ["gfx942"])[0]
