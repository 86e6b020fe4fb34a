"""`rocm-wheels publish` to a folder."""

import json
import os

import pytest

from rocm_wheels.release.publishing.folder import FolderStore
from tests.support import like_windows
from tests.support.files import REPOSITORY, change_in_place, write_tree
from tests.support.gpu_files import wheel
from tests.support.installers import install
from tests.support.publishing import (
    DEV,
    PROJECTS,
    RELEASE,
    anchors,
    fetch,
    files_in,
    nightly,
    offered,
    pins_of,
    plain,
    publish,
    refusal,
    wheel_set,
)
from tests.support.servers import nginx_cache


def test_installers_resolve_from_the_json_and_the_metadata_files(tmp_path):
    """nginx is set up as the manual says. The newer wheel is not missed, since its metadata rules it out."""
    directives = (REPOSITORY / "docs/guides/releasing.md").read_text().partition("```nginx")[2].partition("```")[0]
    wheel_set(tmp_path / "in", RELEASE)
    newer = plain(tmp_path / "in", "torchvision", "3.0", "absent>=1")
    with nginx_cache(tmp_path / "nginx", f"root data; {directives}") as nginx:
        publish(nginx.data, tmp_path / "in")
        for file in [*nginx.data.rglob("*.html"), *nginx.data.rglob(newer.name)]:
            file.unlink()
        for installer in ("pip", "uv"):
            installed = install(installer, tmp_path / installer, f"--index-url={nginx.url}/simple/", "torchvision")
            assert installed == dict.fromkeys(PROJECTS, RELEASE)


def test_a_wheels_text_stays_text_on_the_pages(tmp_path, site):
    requirement = '>=3.11,<4"><script>'
    metadata = f"Metadata-Version: 2.1\nName: My.Ext\nVersion: 1!2+a\nRequires-Python: {requirement}\n"
    path = wheel(tmp_path, {"m.py": "", "{info}/METADATA": metadata}, "My_Ext", "1!2+a")
    assert "'my-ext==1!2+a'" in publish(site, path, "--allow=metadata").out
    (link,) = anchors(f"{site.as_uri()}/simple/my-ext/")
    assert link["data-requires-python"] == requirement
    assert "/My_Ext-1%212%2Ba-" in link["href"]
    page = json.loads(fetch(f"{site.as_uri()}/simple/my-ext/index.json"))
    assert (page["name"], page["versions"], page["files"][0]["size"]) == ("my-ext", ["1!2+a"], path.stat().st_size)


def test_a_wheels_own_names_for_gpus_cannot_break_the_landing_page(tmp_path, site):
    provenance = json.dumps({"version": 1, "gfx": ["\ud800", '"><b>'], "gpu_libraries": []})
    publish(site, wheel(tmp_path, {"a.py": "", "{info}/rocm_provenance.json": provenance}))
    assert "<dd>&quot;&gt;&lt;b&gt;, ?</div>" in (site / "index.html").read_text()


def test_a_dry_run_and_a_second_run_write_nothing(tmp_path, site):
    wheels = wheel_set(tmp_path, RELEASE)
    assert f"would add simple/{wheels[0].name}\n" in publish(site, "--dry-run", *wheels).out
    assert not site.exists()
    publish(site, *wheels)
    before = files_in(site)
    # This folder holds the site too.
    assert "0 wheels added (0 B uploaded), 3 there already" in publish(site, tmp_path).out
    assert files_in(site) == before


def test_lost_pages_and_files_come_back(tmp_path, site):
    wheels = wheel_set(tmp_path / "in", RELEASE)
    publish(site, *wheels)
    for page in site.rglob("index.*"):
        page.unlink()
    publish(site)
    assert offered(site) == pins_of(RELEASE)
    change_in_place(stored := next(site.rglob(wheels[0].name)))
    assert "has been damaged. Delete it" in refusal(site, *wheels)
    stored.unlink()
    publish(site, *wheels)
    assert offered(site) == pins_of(RELEASE)


def test_a_fault_stops_all_and_can_be_allowed(tmp_path, site):
    wheel_set(tmp_path / "in", RELEASE)
    bad = wheel(tmp_path / "in", {"a.py": "1"}, tampered={"a.py": "2"})
    assert f"{bad}: record: " in refusal(site, tmp_path / "in")
    assert "record: " in refusal(site, "--promote=release", bad)
    publish(site, "--allow=record", tmp_path / "in")
    bad.write_bytes(b"PK")
    assert "cannot read" in refusal(site, bad, status=2)


def test_a_name_never_gets_other_bytes(tmp_path, site):
    first = wheel_set(tmp_path / "a", RELEASE)
    other = wheel_set(tmp_path / "b", RELEASE, ["gfx1100"])
    assert "have one name and other bytes" in refusal(site, *first, *other)
    publish(site, *first)
    assert f"simple/{other[0].name} is taken by other bytes" in refusal(site, *other)
    assert "is taken by other bytes" in refusal(site, plain(tmp_path, "Triton", "2.9.0+rocm7.1"))


def test_a_wheel_that_changes_after_its_audit_is_not_published(tmp_path, site, monkeypatch):
    path = plain(tmp_path, "a")
    monkeypatch.setattr(FolderStore, "prepare", lambda _: change_in_place(path))
    assert "changed after its audit" in publish(site, path, status=1).err
    assert not [*site.rglob("*.whl"), *site.rglob("*.html"), *site.glob(".partial")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2-py3-none-any", "02-py3-none-any"),
        ("py2.py3-none-any", "py3.py2-none-any"),
        ("py3-none-any", "py2.py3-none-any"),
        ("py3-none-manylinux2014_x86_64", "py3-none-manylinux_2_17_x86_64"),
    ],
)
def test_names_that_installers_take_as_equal_are_equal(tmp_path, site, first, second):
    def named(ending, content):
        built = wheel(tmp_path, {"a.py": content}, "a", "1", "-".join(ending.split("-")[-3:]))
        return built.rename(tmp_path / f"a-1-{ending}.whl")

    publish(site, named(first, "1"))
    assert "is taken by other bytes" in refusal(site, named(second, "2"))


def test_a_strict_umask_leaves_a_site_as_readable_as_its_folder(tmp_path, site):
    publish(site, plain(tmp_path, "a"))
    site.chmod(0o755)
    usual = os.umask(0o077)
    try:
        publish(site, plain(tmp_path, "b"))
    finally:
        os.umask(usual)
    changed = [site / "index.html", site / "simple/b", *site.glob("simple/b/*"), *site.glob("files/*/b-*")]
    assert {path.stat().st_mode & 0o777 for path in changed} == {0o644, 0o755}


@pytest.mark.parametrize("page", ["index.html", "simple/a/index.html"])
def test_another_programs_page_is_left_alone(tmp_path, site, page):
    write_tree(site, {page: "<p>Ours"})
    assert f"{page} is another program's page" in refusal(site, plain(tmp_path, "a"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"index":"simple"', '"index":".."'), "is damaged"),
        (lambda text: text.replace('"pins":[]', '"pins":["?"]'), "is damaged"),
        (lambda text: text.replace("a-2.9", "a-x"), "is damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "has the version 3, and this is for 2"),
        (lambda text: text.replace('"glibc":"', '"glibc":"?'), "is damaged"),
        (lambda text: text.replace('"revision": 2', '"revision": 0'), "is missing, or older than"),
    ],
)
def test_a_bad_catalog_changes_nothing(tmp_path, site, edit, message):
    publish(site, plain(tmp_path, "a"))
    (site / "catalog.json").write_text(edit((site / "catalog.json").read_text()))
    assert message in refusal(site, plain(tmp_path, "b"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to="], "--to is empty"),
        (["--to=https://user:secret@127.0.0.1/x"], "got a https: URL"),
        (["--to=file://"], "names no folder of this machine"),
        (["--to=file://[site"], "names no folder of this machine"),
        (["--to=file://my/site"], "names no folder of this machine"),
        (["--to=s3:/bucket"], "names no bucket"),
        (["--to=s3://"], "names no bucket"),
        (["--to=s3://key:secret@bucket/x"], "names no bucket"),
        (["--to=s3://bucket/a/../b"], "no URL can reach the prefix 'a/../b'"),
        ([f"--to={__file__}/below"], "cannot be the folder of an index"),
        (["--to=forgotten-1-py3-none-any.whl"], "cannot be the folder of an index"),
        ([], "no wheel was given"),
        (["--prune-nightlies=3"], "has no catalog.json"),
        (["--from=nowhere", "a==1"], "--from: nowhere has no catalog.json"),
        (["--grace=3"], "--grace is a part of pruning"),
        (["--date=20260131"], "Add --promote nightly"),
        (["--allow=pins"], "Did you mean 'pin'"),
    ],
)
def test_bad_options(site, arguments, message):
    error = refusal(site, *arguments)
    assert (message in error, "secret" in error) == (True, False)


def test_a_folder_may_be_named_by_its_url(tmp_path, site):
    publish(site.as_uri(), *wheel_set(tmp_path, RELEASE))
    assert offered(site) == pins_of(RELEASE)
    assert "does not exist" in refusal(site, tmp_path / "absent", status=2)


def test_it_needs_nothing_that_windows_lacks(tmp_path, site):
    publish(site, *wheel_set(tmp_path / "old", nightly(9)))
    wheel_set(tmp_path / "new", DEV)
    options = ["--promote=nightly", "--date=29990101", "--prune-nightlies=1", "--grace=0"]
    like_windows.run("cli.main", "publish", "--to", site, *options, tmp_path / "new/*.whl")
    assert offered(site) == pins_of("2.9.dev29990101+rocm7.1")
