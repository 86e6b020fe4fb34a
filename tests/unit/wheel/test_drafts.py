"""Reading a built wheel, and writing it anew."""

import io
import json
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.dependencies import read_dependency
from rocm_wheels.wheel import zips
from rocm_wheels.wheel.draft import Draft
from rocm_wheels.wheel.reader import refusing_damage
from tests.support.files import write_wheel


def written(content, jobs, compress=True):
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w") as archive,
        zips.ZipWriter(archive, jobs=jobs, compress=compress) as writer,
    ):
        for name in ("a", "b"):
            writer.add(name, io.BytesIO(content), len(content), executable=False)
    return file.getvalue()


def rewritten(wheel, folder):
    folder.mkdir(exist_ok=True)
    with refusing_damage(wheel.name), zipfile.ZipFile(wheel) as built:
        return Draft(built, wheel.name, folder).write(folder, jobs=1, compress=True)


@given(st.lists(st.sampled_from([b"a", b"kernel", bytes(64), bytes(range(64))])), st.integers(2, 5), st.booleans())
def test_any_number_of_jobs_writes_the_same_readable_stream(parts, jobs, compress):
    content = b"".join(parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zips, "_CHUNK_BYTES", 64)
        file = written(content, jobs, compress)
        assert file == written(content, 1, compress)
    assert [zipfile.ZipFile(io.BytesIO(file)).read(name) for name in "ab"] == [content, content]


def test_members_past_the_32_bit_limit_are_added_and_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    content = random.Random(0).randbytes(3000)
    assert zipfile.ZipFile(io.BytesIO(written(content, 2))).read("b") == content
    with zipfile.ZipFile(rewritten(write_wheel(tmp_path, "a", {"a": content}), tmp_path / "new")) as wheel:
        assert wheel.testzip() is None
        assert wheel.read("a") == content


def test_an_unchanged_member_is_not_compressed_again(tmp_path):
    built = write_wheel(tmp_path, "a", {})
    with zipfile.ZipFile(built, "a", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        archive.writestr("loose", bytes(9000))
    with zipfile.ZipFile(rewritten(built, tmp_path / "new")) as wheel:
        assert wheel.getinfo("loose").compress_size > 9000
        assert wheel.namelist()[-1] == "a-1.0.dist-info/RECORD"


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda members: [*members, members[0]], "holds a.py twice"),
        (lambda members: members[1:], "lacks a.py"),
        (
            lambda members: [it for it in members if not it[0].endswith(("WHEEL", "RECORD"))],
            "lacks a-1.0.dist-info/WHEEL",
        ),
    ],
)
def test_a_wheel_that_is_not_whole_is_refused(tmp_path, edit, message):
    with zipfile.ZipFile(built := write_wheel(tmp_path, "a", {"a.py": ""})) as archive:
        members = [(name, archive.read(name)) for name in archive.namelist()]
    with zipfile.ZipFile(built, "w") as archive:
        for member in edit(members):
            archive.writestr(*member)
    with pytest.raises(UserError, match=message):
        rewritten(built, tmp_path / "new")


@pytest.mark.parametrize("damage", [lambda it: it[:-30], lambda it: it[:40] + bytes(20) + it[60:]])
def test_a_damaged_wheel_is_refused(tmp_path, damage):
    built = write_wheel(tmp_path, "a", {"a.py": random.Random(0).randbytes(99)})
    built.write_bytes(damage(built.read_bytes()))
    with pytest.raises(UserError, match=r"a-1.0-py3-none-any.whl is not a sound zip file"):
        rewritten(built, tmp_path / "new")


@pytest.mark.parametrize("record", ['{"version": 2}', "[]", "{", '{"version": 1}'])
def test_a_dependency_with_an_unknown_record_is_refused(tmp_path, record):
    with pytest.raises(UserError, match="is not of version 1"):
        read_dependency(write_wheel(tmp_path, "a", {"a-1.0.dist-info/rocm_provenance.json": record}))


def test_a_record_from_before_packages_had_kinds_still_opens(tmp_path):
    package = {"name": "libomp5", "version": "1:21.1.8-1", "architecture": "amd64", "source": "llvm-toolchain-21"}
    library = {"soname": "libomp.so.5", "member": "a.libs/libomp-1a2b3c4d.so.5", "path": "/usr/lib/libomp.so.5"}
    libraries = {"bundled": [library | {"sha256": "1a2b3c4d", "package": package}], "from_rocm": ["libamdhip64.so.6"]}
    record = json.dumps({"version": 1, "libraries": libraries})
    summary = read_dependency(write_wheel(tmp_path, "a", {"a-1.0.dist-info/rocm_provenance.json": record}))
    assert summary.libraries == {"libomp.so.5": "a.libs/libomp-1a2b3c4d.so.5"}
