"""`rocm-wheels publish` to a folder."""

import json
import os
import shlex
import zipfile

import pytest

from rocm_wheels.release.publishing.folder import FolderStore
from tests.support import like_windows
from tests.support.files import REPOSITORY, change_in_place, write_tree
from tests.support.gpu_files import LINUX, bundle, library, wheel
from tests.support.installers import install
from tests.support.publishing import (
    PROJECTS,
    anchors,
    check_site,
    fetch,
    files_in,
    nightly,
    pins_of,
    publish,
    wheel_set,
)
from tests.support.servers import nginx_cache

RELEASE = "2.9+rocm7.1"
DEV = "2.9.dev0+20260131.git1a2b3c4d.rocm7.1"
CP311 = LINUX.replace("313", "311")
GFX110X = ("gfx1100", "gfx1101", "gfx1102", "gfx1103")


@pytest.fixture
def site(tmp_path):
    return tmp_path / "my site"


def plain(folder, name, version=RELEASE, *requires, tag=LINUX):
    return wheel(folder, {f"{name}.py": ""}, name, version, tag, requires)


def refusal(site, *arguments, status=1):
    """Returns the message, and asserts that nothing was written."""
    before = files_in(site)
    error = publish(site, *arguments, status=status).err
    assert files_in(site) == before
    return error


def offered(site, index="simple"):
    return check_site(site.as_uri(), index)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_command_installs_the_familys_wheels_for_this_python(tmp_path, site, installer):
    for family, gfx in {"gfx94X-dcgpu": ["gfx942"], "gfx1100": ["gfx1100"]}.items():
        for tag in (CP311, LINUX):
            wheel_set(tmp_path / "release" / family, nightly(0), gfx, tag)
    run = publish(site, "--per-family", tmp_path / "release")
    assert len(list(site.glob("files/*/triton*.whl"))) == 2
    (command,) = [line for line in run.out.splitlines() if "pip install" in line and "/gfx1100/" in line]
    assert install(installer, tmp_path / "env", *shlex.split(command)[2:]) == dict.fromkeys(PROJECTS, nightly(0))
    assert (tmp_path / "env/torch/gfx").read_text() == "gfx1100"
    assert LINUX in next(tmp_path.glob("env/torch-*/WHEEL")).read_text()
    assert offered(site, "gfx94X-dcgpu") == pins_of(nightly(0))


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


def test_pinned_siblings_must_be_there_for_the_same_python(tmp_path, site):
    torch, vision, triton = wheel_set(tmp_path, RELEASE)
    assert f"pins triton=={RELEASE}, and that index would have no such wheel" in refusal(site, torch)
    publish(site, plain(tmp_path, "triton", tag=CP311))
    assert "pins triton" in refusal(site, torch)
    assert "pins triton==3.0," in refusal(site, plain(tmp_path, "a", "1", "triton==3.0"))
    assert "pins b==1.dev20260131," in refusal(site, plain(tmp_path, "a", "1", "b==1.dev20260131"))
    for path in (triton, torch, vision):
        publish(site, path)
    assert offered(site) == pins_of(RELEASE)


def test_pins_that_other_indexes_meet(tmp_path, site):
    elsewhere = [
        "numpy==2.1",
        "rocm[libraries]==7.10.dev0+abc",
        "b==1+x; sys_platform == 'win32'",
        "c==1+x; extra == 'c'",
    ]
    publish(site, plain(tmp_path, "a", "1", *elsewhere))
    publish(site, "--external", "numpy, Their_Torch", plain(tmp_path, "a", "2", "their-torch==2.9+rocm6.4"))


def test_families_come_from_folders_or_else_from_the_code(tmp_path, site):
    wheel_set(tmp_path / "dist", RELEASE, ["gfx942", "gfx1100"])
    publish(site, "--per-family", tmp_path / "dist")
    assert offered(site, "gfx942") == offered(site, "gfx1100") == pins_of(RELEASE)
    provenance = json.dumps({"version": 1, "gfx": ["gfx942", *GFX110X], "gpu_libraries": []})
    publish(site, "--per-family", wheel(tmp_path / "more", {"a.py": "", "{info}/rocm_provenance.json": provenance}))
    assert sorted(it.parent.name for it in site.glob("*/p")) == ["gfx110X-all", "gfx942"]

    assert "has no GPU code to tell its family" in refusal(site, "--per-family", plain(tmp_path, "a"))
    misplaced = wheel(tmp_path / "gfx110X-dgpu", {"a.so": library(bundle(["gfx1100"]))})
    assert "the folder of gfx110X-dgpu, and lacks gfx1101, gfx1102." in refusal(site, "--per-family", misplaced)
    assert "is spelt gfx110X-all" in refusal(site, "--per-family", plain(tmp_path / "gfx110x-all", "a"))


def test_a_releases_own_names_for_families_are_kept(tmp_path, site):
    wheel_set(tmp_path / "in/rdna", DEV, ["gfx1100", "gfx1151"])
    publish(site, "--per-family", tmp_path / "in")
    publish(site, "--from", site, "--promote=release", f"torchvision=={DEV}")
    assert offered(site, "rdna") == pins_of(DEV, RELEASE)
    for name in ("Files", "my wheels"):
        plain(tmp_path / name / name, "a")
        assert f"{name} cannot name a family" in refusal(site, "--per-family", tmp_path / name)


def test_links_to_one_file_reach_each_family(tmp_path, site):
    triton = plain(tmp_path, "triton")
    for family in ("gfx942", "gfx1100"):
        (tmp_path / "in" / family).mkdir(parents=True)
        (tmp_path / "in" / family / triton.name).symlink_to(triton)
    publish(site, "--per-family", tmp_path / "in")
    assert offered(site, "gfx942") == offered(site, "gfx1100") == {f"triton=={RELEASE}"}


@pytest.mark.parametrize(
    ("first", "second", "pin"),
    [
        ("2.9+rocm7.1", "2.9+rocm10.0", None),
        ("2.9+red", "2.9+blue", "a==2.9+blue"),
        ("2.9+red", "2.9", "a @ file:"),
        ("2.9.dev0+20260131.gitff", "2.9.dev0+20260131.git1a", "a==2.9.dev0+20260131.git1a"),
        ("2.9+rocm7.9", "2.9+rocm7.10", None),
        ("2.9+rocm7.1", "2.9+rocm6.4", None),
        ("2.9+rocm7.1", "2.10+rocm10.0", None),
        ("2.9.dev0+20260131.gitff.rocm7.1", "2.9.dev0+20260201.git1a.rocm10.0", None),
    ],
)
def test_labels_that_sort_against_their_age_are_warned_of(tmp_path, site, first, second, pin):
    assert not publish(site, plain(tmp_path, "a", first)).err
    for options in (["--dry-run"], []):
        warnings = publish(site, *options, plain(tmp_path, "a", second)).err
        assert (warnings.partition("ask for ")[2].partition("/")[0].strip() or None) == pin


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_plain_install_gets_the_newest_rocm_and_an_exact_pin_gets_any(tmp_path, site, installer):
    for label in ("rocm7.15", "rocm10.1", "rocm9.0", "devrocm11.0.dev0"):
        publish(site, plain(tmp_path, "a", f"2.9+{label}"))
    publish(site, plain(tmp_path, "b", "1+rocm7.15"), plain(tmp_path, "b", "1+rocm10.1", tag=CP311))
    index = f"--index-url={site.as_uri()}/simple"
    assert install(installer, tmp_path / "any", index, "a", "b") == {"a": "2.9+rocm10.1", "b": "1+rocm7.15"}
    assert install(installer, tmp_path / "pinned", index, "a==2.9+rocm7.15") == {"a": "2.9+rocm7.15"}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_command_never_takes_a_strangers_wheel_of_the_same_version(tmp_path, site, installer):
    """The stranger's has a build tag, so pip prefers it."""
    theirs = wheel(tmp_path / "theirs", {"rng.py": "theirs"}, "rng", "0.1.0", LINUX)
    publish(pypi := tmp_path / "pypi", theirs.rename(theirs.with_name(f"rng-0.1.0-1-{LINUX}.whl")))
    command = publish(site, wheel(tmp_path, {"rng.py": "ours"}, "rng", "0.1.0", LINUX)).out.splitlines()[-1]
    install(installer, tmp_path / "env", f"--index-url={pypi.as_uri()}/simple", *shlex.split(command)[2:])
    assert (tmp_path / "env/rng.py").read_text() == "ours"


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


def test_pruning_spares_the_latest_build_of_each_release_line(tmp_path, site):
    versions = [nightly(days).replace("2.9", line) for line, days in [("2.0.0", 300), ("1.9.0", 200), ("1.9.0", 100)]]
    publish(site, *(plain(tmp_path, "a", version) for version in versions))
    publish(site, "--prune-nightlies=30")
    assert check_site(site.as_uri(), projects=["a"]) == {f"a=={versions[0]}", f"a=={versions[2]}"}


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


def test_promotion_from_site_to_site_keeps_the_code(tmp_path, site):
    built = {gfx: wheel_set(tmp_path / "in" / gfx, DEV, [gfx]) for gfx in ("gfx942", "gfx1100")}
    publish(dev := tmp_path / "dev", "--per-family", tmp_path / "in")
    publish(site, "--per-family", "--from", dev, "--promote=nightly", "--date=2026-02-01", f"torchvision=={DEV}")
    for added in (6, 0):
        run = publish(site, "--per-family", "--from", site, "--promote=release", "torchvision==2.9.dev20260201+rocm7.1")
        assert f": {added} wheels added" in run.out
    assert offered(site, "gfx942") == pins_of("2.9.dev20260201+rocm7.1", RELEASE)

    installed = install("uv", tmp_path / "env", f"--index-url={site.as_uri()}/gfx1100", "torchvision")
    assert installed == dict.fromkeys(PROJECTS, RELEASE)
    assert (tmp_path / "env/torch/kernels.so").read_bytes() == zipfile.Path(
        built["gfx1100"][0], "torch/kernels.so"
    ).read_bytes()
    assert RELEASE in (tmp_path / "env/torch/version.py").read_text()

    assert f"Give one of: {DEV}." in refusal(site, "--from", dev, "torch==2.9")
    assert "Did you mean 'torch'" in refusal(site, "--from", dev, "troch==2.9")
    assert "Write NAME==VERSION" in refusal(site, "--from", dev, "torch>=2")
    change_in_place(next(dev.rglob("triton-*.whl")))
    assert "has been damaged" in refusal(site, "--from", dev, f"triton=={DEV}")


def test_each_system_is_promoted_with_its_own_versions(tmp_path, site):
    plain(tmp_path / "in", "tool", DEV, tag="py3-none-any")
    for tag, triton in {LINUX: "3.5", "cp313-cp313-win_amd64": "3.5.post2"}.items():
        plain(tmp_path / "in", "triton", version := DEV.replace("2.9", triton), tag=tag)
        plain(tmp_path / "in", "torch", DEV, f"triton=={version}", f"tool=={DEV}", tag=tag)
    publish(site, tmp_path / "in")
    assert ": 5 wheels added" in publish(site, "--from", site, "--promote=release", f"torch=={DEV}").out
    assert {"triton==3.5+rocm7.1", "triton==3.5.post2+rocm7.1"} < check_site(
        site.as_uri(), projects=[*PROJECTS, "tool"]
    )
    plain(tmp_path / "in", "triton", DEV)
    assert "Promote one set at a time" in refusal(site, "--promote=release", tmp_path / "in")


def test_half_a_set_is_not_promoted(tmp_path, site):
    wheels = wheel_set(tmp_path, DEV)
    publish(site, *wheels)
    assert f"would still pin triton=={DEV}" in refusal(site, "--promote=release", wheels[0])


def test_pruning_spares_releases_the_newest_and_what_is_pinned(tmp_path, site):
    for version in (RELEASE, DEV, nightly(50), nightly(40), nightly(30), nightly(20), nightly(1)):
        wheel_set(tmp_path / "in", version)
    plain(tmp_path / "in", "ext", "1", f"torch=={nightly(40)}")
    plain(tmp_path / "in", "triton", nightly(60), tag=CP311)
    publish(site, tmp_path / "in")
    spared = {f"torch=={nightly(40)}", f"triton=={nightly(40)}", f"triton=={nightly(60)}"}

    assert "would unlist simple/torch-" in dry_run(site, "--prune-nightlies=25")
    publish(site, "--prune-nightlies=25")
    assert offered(site) == pins_of(RELEASE, DEV, nightly(20), nightly(1)) | spared
    publish(site, "--prune-nightlies=0", "--prune-dev=0")
    assert offered(site) == pins_of(RELEASE, DEV, nightly(1)) | spared


def dry_run(site, *arguments):
    before = files_in(site)
    out = publish(site, "--dry-run", *arguments).out
    assert files_in(site) == before
    return out


def test_pruned_files_outlast_their_links_and_their_names_stay_taken(tmp_path, site):
    old = wheel_set(tmp_path / "old", nightly(9))
    publish(site, *old, *wheel_set(tmp_path / "new", nightly(0)))
    links = [link["href"].partition("#")[0] for link in anchors(f"{site.as_uri()}/simple/links.html")]
    assert "3 unlisted wheels will be deleted" in publish(site, "--prune-nightlies=5").out
    assert (offered(site), all(map(fetch, links))) == (pins_of(nightly(0)), True)

    publish(site, *old, "--prune-nightlies=5", "--grace=0")
    assert offered(site) == pins_of(nightly(0), nightly(9))
    publish(site, "--prune-nightlies=5", "--grace=0")
    assert (offered(site), len(list(site.glob("files/*")))) == (pins_of(nightly(0)), 3)
    assert "was pruned and deleted" in refusal(site, *old)
    assert "is taken by other bytes" in refusal(site, *wheel_set(tmp_path / "again", nightly(9), ["gfx950"]))


def test_a_file_stays_while_another_family_lists_it(tmp_path, site):
    for family, days in (("gfx942", 9), ("gfx942", 0), ("gfx1100", 9)):
        wheel_set(tmp_path / "in" / family, nightly(days), [family])
    publish(site, "--per-family", tmp_path / "in")
    publish(site, "--prune-nightlies=5", "--grace=0")
    assert (offered(site, "gfx942"), offered(site, "gfx1100")) == (pins_of(nightly(0)), pins_of(nightly(9)))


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
