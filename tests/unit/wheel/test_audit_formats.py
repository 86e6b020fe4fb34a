"""Reading GPU code in each format, whole and damaged."""

import contextlib
import os
import struct
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.wheel import regions
from rocm_wheels.wheel.audit import streams, zips
from rocm_wheels.wheel.audit.bundles import read_bundles
from rocm_wheels.wheel.audit.code_objects import kernel_digests
from rocm_wheels.wheel.audit.members import belies_its_name, open_member, read_content
from rocm_wheels.wheel.audit.tally import plain_name
from rocm_wheels.wheel.regions import Budget, FormatError, Region
from tests.support.audits import Audit, rocm_wheels
from tests.support.gpu_files import (
    FLAGS,
    aks2,
    bundle,
    code_object,
    compressed,
    dll,
    elf,
    kpack,
    library,
    raw_bundle,
    samples,
    wheel,
    zipped,
)

OBJECT = code_object("gfx942", ["a", "b"])
BUNDLE = bundle(["gfx942", "gfx1100"])
ENTRY = {("lib/a.so#0", "gfx942"): OBJECT}
SAMPLES = samples()
IMAGE = "p/aotriton.images/a.dll"


def objects_in(content):
    groups = read_content(IMAGE, Region.of_bytes(content, Budget(0))).groups
    return [(it.target, [name for name, _ in kernel_digests(it)]) for group in groups for it in group.objects]


KERNELS = st.lists(st.text("abc_é", min_size=1, max_size=4), unique=True, max_size=4)
TARGETS = st.dictionaries(st.sampled_from(sorted(FLAGS)), KERNELS, max_size=4)
FORMS = st.tuples(TARGETS, st.integers(0, 3), st.integers(0, 1), st.integers(0, 9000))


@given(st.lists(FORMS, min_size=1, max_size=4), st.sampled_from([bytes, library, lambda it: dll({".hip_fat": it})]))
def test_any_run_of_plain_and_compressed_bundles_is_read_in_order(forms, container):
    section = b"".join(
        (compressed(bundle(targets), version, method) if version else bundle(targets)) + bytes(padding)
        for targets, version, method, padding in forms
    )
    assert objects_in(container(section)) == [item for form in forms for item in form[0].items()]


@pytest.mark.parametrize("sample", SAMPLES)
@given(st.lists(st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=8)), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_read_and_never_gains_code(sample, edits):
    content = bytearray(SAMPLES[sample])
    for position, replacement in edits:
        start = position % len(content)
        content[start : start + len(replacement)] = replacement
    with contextlib.suppress(FormatError):
        assert len(objects_in(bytes(content))) <= len(objects_in(SAMPLES[sample]))


RUNS = {name: SAMPLES[name] * 2 for name in ("bundle", "zstd", "zlib")} | {"zlib 3": compressed(BUNDLE, 3, 0) * 2}


def assert_no_code_is_lost_in_silence(run):
    with contextlib.suppress(FormatError):
        groups = list(read_bundles(Region.of_bytes(run, Budget(0))))
        assert sum(len(it.objects) for it in groups) == 4 or any(it.wrong_labels for it in groups)


@pytest.mark.parametrize("run", RUNS)
@given(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=8))
def test_damage_to_a_run_of_bundles_loses_no_code_in_silence(run, position, replacement):
    content = bytearray(RUNS[run])
    start = position % len(content)
    content[start : start + len(replacement)] = replacement
    assert_no_code_is_lost_in_silence(bytes(content))


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_no_size_or_offset_can_grow_to_hide_the_next_bundle(run):
    for offset in range(min(256, len(run) // 2)):
        (value,) = struct.unpack_from("<I", run, offset)
        for larger in (value + len(run) // 2, len(run)):
            assert_no_code_is_lost_in_silence(patched(run, offset, "<I", larger % (1 << 32)))


SUFFIXES = {
    "elf": "so",
    "split": "so",
    "pe": "dll",
    "aks2": "aks2",
    "zip": "zip",
    "kpack": "kpack",
    "plain-kpack": "kpack",
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_that_is_cut_anywhere_is_refused(sample):
    member = zipfile.ZipInfo(f"p/aotriton.images/a.{SUFFIXES.get(sample, 'co')}")
    for member.file_size in range(len(SAMPLES[sample])):
        chunks = iter([SAMPLES[sample][: member.file_size]])
        with contextlib.suppress(FormatError), open_member(member, chunks, Budget(0)) as content:
            list(content.groups)
            assert belies_its_name(member.filename, content), member.file_size


LFS_POINTER = "version https://git-lfs.github.com/spec/v1\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.aks2", b""),
        ("a.aks2", bytes(99)),
        ("a.hsaco", b""),
        ("a.kpack", b"KP"),
        ("a.co", BUNDLE[:19]),
        ("a.co", LFS_POINTER),
        ("a.so", b"\x7fEL"),
        ("liba.so.1", LFS_POINTER),
        ("_C.cpython-313-x86_64-linux-gnu.so", "text"),
    ],
)
def test_a_name_that_promises_code_must_keep_the_promise(tmp_path, name, content):
    Audit(wheel(tmp_path, {"p/good.so": library(BUNDLE), name: content})).has_faults(f"not-a-library: {name} is named")


def test_texts_and_aotritons_failed_compiles_are_no_damage(tmp_path):
    members = {f"p/{magic}.txt": f"{magic} is a format.\n" for magic in ("KPAK", "CCOB", "AKS2", BUNDLE[:24].decode())}
    members |= {"p/liba.so": "INPUT(liba.so.1)\n", "p/flow.co": "define flow\n", "p/aotriton.images/a.hsaco": ""}
    Audit(wheel(tmp_path, members)).has_faults()


@pytest.fixture(scope="module")
def sound_wheel(tmp_path_factory):
    return wheel(tmp_path_factory.mktemp("sound"), {"p/a.so": SAMPLES["elf"], "p/a.py": "x = 1"})


@given(st.integers(0, 1 << 16), st.integers(1, 255), st.booleans())
def test_a_damaged_wheel_passes_only_if_its_content_is_whole(sound_wheel, position, mask, is_cut):
    content = bytearray(sound_wheel.read_bytes())
    content[position % len(content)] ^= mask
    damaged = sound_wheel.parent / "damaged" / sound_wheel.name
    damaged.parent.mkdir(exist_ok=True)
    damaged.write_bytes(content[: position % len(content)] if is_cut else content)
    run = rocm_wheels("audit", damaged)
    assert (run.status == 2) == run.err.startswith("error: cannot read ")
    if run.status == 0:
        assert not is_cut
        assert "changed: " not in rocm_wheels("diff", sound_wheel, damaged).out


def test_a_magic_number_inside_compressed_data_starts_no_bundle():
    plain = bundle({"gfx942": {"k": b"CCOB\3\0\1\0"}})
    stored = compressed(plain, 1, 0)[:20] + zlib.compress(plain, 0)
    assert stored.count(b"CCOB") == 2
    assert objects_in(stored * 2) == [("gfx942", ["k"])] * 2


@pytest.mark.parametrize("inflate", [streams.fast_zlib, zlib], ids=["fast", "standard"])
def test_members_too_large_for_memory_are_read_from_files_in_threads(tmp_path, monkeypatch, inflate):
    monkeypatch.setattr(regions, "_MAX_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(zips, "fast_zlib", inflate)
    large = bundle({"gfx942": {"a": bytes(3 << 20), "b": os.urandom(300_000)}})
    members = {f"p/{i}.so": library(compressed(large, 1, i % 2), large) for i in range(3)}
    assert Audit(wheel(tmp_path, members)).has_faults().kernels == {name: {"gfx942": 4} for name in members}


def patched(content, offset, layout, *values):
    edited = bytearray(content)
    struct.pack_into(layout, edited, offset, *values)
    return bytes(edited)


def shared_names():
    """Each of 500 symbols has the whole of a long string table for a name."""
    symbols = struct.pack("<IBxHQQ", 0, 0x11, 1, 0, 0) * 500
    return elf({".dynstr": (3, 0, b"a" * 9000 + b"\0"), ".dynsym": (11, 1, symbols)}, 224, FLAGS["gfx942"])


REFUSALS = {
    "an entry runs past its end": library(BUNDLE[:-1]),
    "at offset 1, the magic number is unknown": library(b"\0" + b"garbage " * 9),
    "holds only zeros": library(bytes(99)),
    "belong to nothing": compressed(BUNDLE * 2),
    "should expand to 100 bytes": compressed(bytes(1 << 24), 3, 0, size=100),
    "should expand to 99 bytes": compressed(bytes(1 << 24), 3, 1, size=99),
    "over the limit of 32 GiB": compressed(b"", size=1 << 40),
    "expands past the limit of 4 GiB plus 500 times its size": compressed(b"", size=5 << 30),
    "does not have the hash": patched(compressed(BUNDLE), 24, "<Q", 1),
    "the version 9 or the compression 1 is unknown": patched(compressed(BUNDLE), 4, "<H", 9),
    "over the limit of 1024": patched(BUNDLE, 24, "<Q", 1 << 60),
    "a label has 5000 bytes": patched(BUNDLE, 48, "<Q", 5000),
    "unknown class": b"\x7fELF\x09" + bytes(99),
    "symbol names are damaged": shared_names(),
    "the PE header is missing": b"MZ" + bytes(99),
    "an image is no code object": aks2([b"text"]),
    "does not hold 0 images": patched(aks2([OBJECT]), 8, "<I", 0),
    "in its member a, there is no AKS2 header": zipped({"a": "text"}),
    "the kpack version 2 is unknown": patched(kpack(ENTRY), 4, "<I", 2),
    "compression 'lz4' is unknown": kpack(ENTRY, "lz4"),
    "no valid 'toc'": kpack(ENTRY, toc=[]),
    "refers to entry 7": kpack(ENTRY, toc={"a": {"gfx942": {"ordinal": 7}}}),
    "over the limit of 500000": patched(kpack(ENTRY), 64, "<I", 1 << 31),
    "no valid 'kpack_search_paths'": library(sections={".rocm_kpack_ref": b"\x01"}),
    "over the limit of 256 targets": raw_bundle({f"-gfx{i}": b"" for i in range(300)}),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_refusal_names_the_member_and_the_reason(tmp_path, reason):
    path = wheel(tmp_path, {IMAGE: REFUSALS[reason]})
    run = rocm_wheels("audit", path)
    assert run.status == 2
    assert run.err.startswith(f"error: cannot read {IMAGE} in {path.name}: ")
    assert reason in run.err


@pytest.mark.parametrize(
    ("offset", "layout", "value", "reason"),
    [
        (8, "<H", 1, "it is encrypted"),
        (10, "<H", zipfile.ZIP_BZIP2, "it has the compression method 12"),
        (16, "<I", 0, "it fails its CRC"),
        (20, "<I", 3, "its compressed data is cut short"),
        (24, "<I", 5, "it should expand to 5 bytes"),
        (42, "<I", 0, "it overlaps"),
        (46, "<B", ord("q"), "its header disagrees"),
    ],
)
def test_a_zip_directory_that_lies_is_refused(tmp_path, offset, layout, value, reason):
    path = wheel(tmp_path, {"p/a.py": "x" * 1000})
    content = path.read_bytes()
    path.write_bytes(patched(content, content.rindex(b"p/a.py") - 46 + offset, layout, value))
    run = rocm_wheels("audit", path)
    assert run.status == 2
    assert reason in run.err
    assert "/a.py" in run.err


def test_a_wheel_over_a_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    path = wheel(tmp_path, {"p/a.py": "", "p/zeros": bytes(1 << 22)})
    monkeypatch.setattr(zips.Archive, "chunks", lambda *_: pytest.fail("a member was unpacked"))
    monkeypatch.setattr(regions, "FREE_WORK_BYTES", 0)
    assert f"cannot read p/zeros in {path.name}: the wheel expands past" in rocm_wheels("audit", path).err
    monkeypatch.setattr(zips, "MAX_MEMBERS", 4)
    assert "it has 5 members, over the limit of 4" in rocm_wheels("audit", path).err
    os.truncate(path, 65 << 30)
    assert "over the limit of 64 GiB" in rocm_wheels("audit", path).err
    path.unlink()


def test_files_are_known_by_their_magic_and_like_folders_make_one_row(tmp_path):
    members = {
        "p/hsa/gfx942/a.bin": OBJECT,
        "p/hsa/gfx950/a.co": compressed(bundle(["gfx950"])),
        "p/both.hsaco": BUNDLE,
        "p/text.co": "MZ is no binary",
        "p/data.zip": zipped({"a": "text"}),
        "p/old.so": b"\x7fELF\1\1" + bytes(50),
    }
    assert Audit(wheel(tmp_path, members | {"p/a.so": library()})).has_faults().kernels == {
        "p/both.hsaco": {"gfx942": 1, "gfx1100": 1},
        "p/hsa/gfx*/*": {"gfx942": 2, "gfx950": 1},
    }


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("saxpy", "saxpy"),
        ("_Z6kernelPf", "kernel"),
        ("_ZL5local3Foo", "local"),
        ("_ZN2at6native4fillIfLi4EEEvPT_", "at::native::fill"),
        ("_ZZ4mainE1k", "_ZZ4mainE1k"),
    ],
)
def test_kernels_are_named_without_their_arguments(symbol, name):
    assert plain_name(symbol) == name
