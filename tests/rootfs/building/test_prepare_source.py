"""Unpacking source archives and applying patches to them."""

import difflib
import os
import tarfile

import pytest

from rocm_wheels.base.errors import UserError
from tests.support.files import tar_bytes, write_tree

BEFORE = "".join(f"line {number}\n" for number in range(20))
AFTER = BEFORE.replace("line 2\n", "first fix\n").replace("line 17\n", "second fix\n")
PATCH = "".join(difflib.unified_diff(BEFORE.splitlines(True), AFTER.splitlines(True), "a/code.c", "b/code.c"))


def prepare(builder, code=BEFORE, patch=PATCH, members=None, **changes):
    archive = builder.folder / "project-1.2.tar.xz"
    archive.write_bytes(tar_bytes({"project-1.2/code.c": code, **(members or {})}))
    (builder.folder / "fix.patch").write_bytes(patch.encode())
    return builder.prepare({}, **{"archives": [archive], "patches": [builder.folder / "fix.patch"], **changes})


def contents(source):
    with tarfile.open(source) as tar:
        return {member.name: tar.extractfile(member).read().decode() for member in tar if member.isfile()}


@pytest.mark.parametrize(
    "patch",
    [PATCH, f"Why.\n\n{PATCH}", PATCH.replace("\n", "\r\n"), f"\ufeff{PATCH}", PATCH.rstrip("\n")],
    ids=["plain", "reason", "crlf", "bom", "no-final-newline"],
)
def test_a_patch_applies_as_editors_save_it(builder, patch):
    assert contents(prepare(builder, patch=patch)) == {"./code.c": AFTER}


@pytest.mark.parametrize(
    ("code", "patch", "message"),
    [
        (AFTER, PATCH, "fix.patch is already applied in project-1.2.tar.xz. Remove it from `patches`"),
        (
            BEFORE.replace("line 17", "theirs"),
            PATCH,
            r"(?s)fix.patch conflicts with project-1.2.tar.xz.*Hunk #2 FAILED",
        ),
        (BEFORE, PATCH.replace("code.c", "gone.c"), "fix.patch conflicts with project-1.2.tar.xz"),
        (BEFORE, "just words\n", "fix.patch is not a diff"),
        (BEFORE, "", "fix.patch is empty"),
        (
            BEFORE,
            f"{PATCH}Binary files a/k.bin and b/k.bin differ\n",
            "k.bin differ`, is a change that is not in lines",
        ),
        (BEFORE, f"Only in b: new.c\n{PATCH}", "line 1 of the patch fix.patch, `Only in b: new.c`"),
        (BEFORE, f"{PATCH}+added by hand\n", "added by hand`, lies past the end of its hunk"),
    ],
    ids=["applied", "conflict", "missing-file", "garbage", "empty", "binary", "new-file", "wrong-count"],
)
def test_a_patch_that_does_not_fit_is_explained_and_changes_nothing(builder, code, patch, message):
    with pytest.raises(UserError, match=message):
        prepare(builder, code, patch)
    assert {path.name: path.read_text() for path in builder.workspace().source.iterdir()} == {"code.c": code}
    assert not list(builder.folder.glob("source-*.tar"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rename_after_a_byte_order_mark_is_applied(builder, newline):
    rename = "\ufeffdiff --git a/old.h b/new.h\nsimilarity index 100%\nrename from old.h\nrename to new.h\n"
    patch = f"{rename}diff --git a/code.c b/code.c\n{PATCH}-- \n2.47.3\n".replace("\n", newline)
    source = prepare(builder, patch=patch, members={"project-1.2/old.h": "h"})
    assert contents(source) == {"./code.c": AFTER, "./new.h": "h"}


def test_a_patch_may_build_on_its_own_earlier_part(builder):
    final = AFTER.replace("first fix", "better fix")
    second = difflib.unified_diff(AFTER.splitlines(True), final.splitlines(True), "a/code.c", "b/code.c")
    assert contents(prepare(builder, patch=PATCH + "".join(second))) == {"./code.c": final}


def test_a_series_is_applied_without_the_patches_left_out(builder):
    members = {"project-1.2/p/series": "# ours\nfix.patch\nbad.patch -p1\n", "project-1.2/p/fix.patch": PATCH}
    options = {"members": members, "patches": [], "series": "p/series"}
    assert contents(prepare(builder, **options, skip_series_patches=["bad.patch"]))["./code.c"] == AFTER
    with pytest.raises(UserError, match=r"no patch bda\.patch to leave out\. Did you mean 'bad\.patch'"):
        prepare(builder, **options, skip_series_patches=["bda.patch"])


@pytest.mark.parametrize("members", [{"../escaped": ""}, {"project-1.2/link": ("link", "/etc")}])
def test_an_archive_may_not_reach_outside_its_tree(builder, members):
    with pytest.raises(UserError, match=r"cannot unpack project-1\.2\.tar\.xz: .*(escaped|link)"):
        prepare(builder, members=members)


def test_a_damaged_archive_is_named(builder):
    archive = builder.folder / "cut.tar.xz"
    archive.write_bytes(tar_bytes({"a": os.urandom(9000).hex()})[:5000])
    with pytest.raises(UserError, match=r"cannot unpack cut\.tar\.xz"):
        builder.prepare({}, archives=[archive])


def test_the_same_source_gives_the_same_bytes(builder):
    """Bazel's keys hold neither modes nor the umask."""
    tree = write_tree(builder.folder / "modes", {"b": "1", "a/run": "#!/bin/sh"})
    (tree / "b").chmod(0o755)
    (tree / "a/run").chmod(0o444)
    first = builder.prepare({}, files={"b": tree / "b", "a/run": tree / "a/run"})
    before = os.umask(0o077)
    try:
        second = builder.prepare({"a/run": "#!/bin/sh", "b": "1"})
    finally:
        os.umask(before)
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as tar:
        assert (tar.getmember("./a/run").mode, tar.getmember("./b").mode) == (0o755, 0o644)


def test_a_named_folder_keeps_its_empty_folders_and_what_its_links_lead_to(builder):
    tree = write_tree(builder.folder / "tree", {"data/a": "a", "shared/b": "b"})
    (tree / "data/empty/too").mkdir(parents=True)
    (tree / "data/link").symlink_to("../shared")
    source = builder.prepare({}, files={"data": tree / "data"})
    assert contents(source) == {"./data/a": "a", "./data/link/b": "b"}
    with tarfile.open(source) as tar:
        assert tar.getmember("./data/empty/too").isdir()
