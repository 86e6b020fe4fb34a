"""`rocm-wheels lock --stack therock`: the SDK, from tiny releases on loopback."""

import json

import pytest

from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.gpu_table import processors_by_machine
from rocm_wheels.stacks.locking.gpus import read_gpu_list
from tests.support.files import tar_bytes, write_tree
from tests.support.index import (
    compiler_members,
    index_pages,
    links_page,
    serve_index,
    tiny_release,
    tiny_wheel,
)
from tests.support.servers import serve

FAMILIES = ["gfx94X-dcgpu", "gfx110X-all", "gfx110X-dgpu"]
TARBALL = "therock-dist-linux-gfx110X-all-7.13.0a20260630.tar.gz"


def projects(files):
    return [file["file"].partition("-")[0] for file in files]


@pytest.fixture
def release(tmp_path):
    return tiny_release(tmp_path / "dist")


@pytest.mark.parametrize("options", [{}, {"hashes": False}, {"as_json": True}], ids=["html", "no-hashes", "json"])
def test_a_multi_arch_index_is_locked_whole_and_its_host_is_only_printed(run_lock, release, tmp_path, options):
    others = [tiny_wheel(tmp_path, "rocm-sdk-core", "7.13.0", platform=name) for name in ("win_amd64", "linux_aarch64")]
    with serve_index(release + others, **options) as site:
        lock = run_lock("--index-url", site.url)
    sdk = lock["sdk"]
    assert (lock["format"], lock["stack"], lock["sources"]) == (1, "therock", {})
    assert (sdk["kind"], sdk["version"], sdk["llvm"], sdk["family"]) == ("wheels", "7.13.0", 21, "")
    assert sdk["targets"] == list(sdk["devices"]) == ["gfx1100", "gfx942"]
    assert projects(sdk["compiler"] + sdk["math"]) == ["rocm", "rocm_sdk_core", "rocm_sdk_devel", "rocm_sdk_libraries"]
    assert [file["kind"] for file in sdk["compiler"]] == ["sdk-sdist", "sdk-wheel", "sdk-wheel"]
    assert sdk["compiler"][2]["unpacked_kib"] == 60
    (device,) = sdk["devices"]["gfx942"]
    assert device["sha256"] == sha256_of(tmp_path / "dist" / device["file"])
    for file in [*sdk["compiler"], *sdk["math"]]:
        kept = tmp_path / "cache/downloads" / file["sha256"]
        assert sha256_of(tmp_path / "dist" / file["file"]) == sha256_of(kept) == file["sha256"]
    assert "127.0.0.1" not in json.dumps(lock)
    assert f"common --repo_env=ROCM_WHEELS_INDEX={site.url}\n" in run_lock.printed


def test_a_folder_a_page_and_an_index_that_lists_no_projects_give_the_same_lock(run_lock, release, tmp_path):
    pages = index_pages(release, "/i") | {"/all.html": links_page(f"i/{file.name}" for file in release)}
    del pages["/i/"]
    with serve(pages) as site:
        assert run_lock("--find-links", f"{site.url}/all.html") == (lock := run_lock("--index-url", f"{site.url}/i/"))
        pages["/i/"] = {"error": "listing is off"}
        assert run_lock("--index-url", f"{site.url}/i/") == lock
    (tmp_path / "dist").rename(tmp_path / "my wheels")
    assert run_lock("--find-links", "my wheels") == lock
    assert "is up to date" in run_lock.printed
    assert f"ROCM_WHEELS_INDEX={tmp_path.as_uri()}/my%20wheels\n" in run_lock.printed


def test_locking_again_downloads_only_what_is_not_kept_whole(run_lock, release, tmp_path):
    with serve_index(release) as site:
        lock = run_lock("--index-url", site.url)
        (tmp_path / "cache/downloads" / sha256_of(release[1])).write_text("damaged")
        site.requests.clear()
        assert run_lock("--index-url", site.url) == lock
    assert [path for path in site.requests if "." in path and "device" not in path] == [
        f"/whl-multi-arch/{release[1].name}"
    ]


@pytest.mark.parametrize(
    ("arguments", "targets"),
    [
        (["--gfx=MI300X"], ["gfx942"]),
        (["--gfx=GFX942:sramecc+:xnack-;Radeon RX 7900 XTX"], ["gfx1100", "gfx942"]),
        (["--gfx=gfx94X-dcgpu gfx1100"], ["gfx1100", "gfx942"]),
        (["--gfx=ALL"], ["gfx1100", "gfx942"]),
        (["--gfx=gfx942, All"], ["gfx1100", "gfx942"]),
        (["--extras=device-gfx1100"], ["gfx1100"]),
        (["--extras=libraries,devel,device-all"], ["gfx1100", "gfx942"]),
    ],
)
def test_gfx_chooses_the_device_packages(run_lock, release, arguments, targets):
    sdk = run_lock("--find-links=dist", *arguments)["sdk"]
    assert sdk["targets"] == list(sdk["devices"]) == targets


def test_a_generic_target_stands_for_its_processors(run_lock, tmp_path):
    tiny_release(tmp_path / "dist", "7.13.0", ["gfx1200", "gfx1201", "gfx1250"])
    assert list(run_lock("--find-links=dist", "--gfx=gfx12-generic")["sdk"]["devices"]) == ["gfx1200", "gfx1201"]
    assert read_gpu_list("gfx11-generic") == read_gpu_list("gfx110X gfx115X")
    assert read_gpu_list("gfx9-generic:xnack-") == ["gfx900", "gfx906", "gfx90c"]
    assert "generic" not in str(read_gpu_list(",".join(processors_by_machine().values())))


def test_extras_come_from_the_sdists_table_and_metadata(run_lock, release):
    sdk = run_lock("--find-links=dist", "--extras=Profiler, media")["sdk"]
    assert projects(sdk["math"]) == ["rocm_sdk_libraries", "rocm_media", "rocm_profiler"]


@pytest.mark.parametrize(
    ("arguments", "version"),
    [
        ([], "7.10.0"),
        (["--pre"], "7.12.0a20260101"),
        (["--rocm-version=7.9"], "7.9.0"),
        (["--rocm-version=7.9.*"], "7.9.0"),
        (["--rocm-version= >=7, <7.10"], "7.9.0"),
        (["--rocm-version=>7.10"], "7.12.0a20260101"),
        (["--rocm-version=7.11.0"], "7.11.0"),
        (["--rocm-version=7.8.0.dev0+abc"], "7.8.0.dev0+abc"),
        (["--pre", "--gfx=gfx1100"], "7.12.0a20260102"),
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_the_newest_whole_release_that_matches_and_is_not_yanked_wins(run_lock, tmp_path, arguments, version, as_json):
    versions = ["7.8.0.dev0+abc", "7.9.0", "7.10.0", "7.11.0", "7.12.0a20260101", "7.12.0a20260102", "7.12.0a20260103"]
    late = ("rocm_sdk_devel-7.12.0a20260103", "rocm_sdk_device_gfx942-7.12.0a20260102")
    files = [file for each in versions for file in tiny_release(tmp_path, each) if not file.name.startswith(late)]
    with serve_index(files, as_json=as_json, yanked=["rocm_sdk_core-7.11.0-py3-none-linux_x86_64.whl"]) as site:
        gfx = [] if "--gfx=gfx1100" in arguments else ["--gfx=gfx942"]
        sdk = run_lock("--index-url", site.url, *arguments, *gfx)["sdk"]
    assert sdk["version"] == version
    assert all(version in file["file"] for file in sdk["compiler"] + sdk["math"])
    assert ("7.12.0a20260103 lacks rocm-sdk-devel" in run_lock.printed) == version.startswith("7.12")


def test_one_familys_index_needs_no_gfx_and_serves_what_its_compiler_names(run_lock, tmp_path):
    with serve_index(tiny_release(tmp_path, "7.9.0", ["gfx1100", "gfx1101"], ["gfx110X-all"]), "gfx110X-all") as site:
        sdk = run_lock("--index-url", site.url)["sdk"]
        assert "serves gfx1100, gfx1101, and not gfx1103" in run_lock("--index-url", site.url, "--gfx=780M", fails=True)
    assert (sdk["family"], sdk["targets"], sdk["devices"]) == ("gfx110X-all", ["gfx1100", "gfx1101"], {})
    assert projects(sdk["math"]) == ["rocm_sdk_libraries_gfx110x_all"]


def test_gfx_picks_the_smallest_family_of_a_folder(run_lock, tmp_path):
    tiny_release(tmp_path / "dist", "7.9.0", ["gfx942", "gfx1100", "gfx1103"], FAMILIES)
    for gfx, family, targets in [
        ("gfx942", "gfx94X-dcgpu", ["gfx942"]),
        ("gfx1100", "gfx110X-dgpu", ["gfx1100"]),
        ("gfx1103", "gfx110X-all", ["gfx1100", "gfx1103"]),
    ]:
        sdk = run_lock("--find-links=dist", "--gfx", gfx)["sdk"]
        assert (sdk["family"], sdk["targets"]) == (family, targets)
    assert "gfx110X-all, gfx110X-dgpu, gfx94X-dcgpu. Choose one with --gfx" in run_lock("--find-links=dist", fails=True)
    assert "holds gfx1100, gfx942" in run_lock("--find-links=dist", "--gfx=gfx942,gfx1100", fails=True)


def test_gfx_picks_a_familys_index_or_folder_below_the_one_given(run_lock, tmp_path):
    pages = {"/v2/": links_page(f"{family}/" for family in FAMILIES)}
    for family in FAMILIES:
        files = tiny_release(tmp_path / "dist" / family, "7.9.0", ["gfx942", "gfx1100"], [family])
        pages |= index_pages(files, f"/v2/{family}")
    with serve(pages) as site:
        lock = run_lock("--index-url", f"{site.url}/v2", "--gfx=MI300X")
    assert lock["sdk"]["family"] == "gfx94X-dcgpu"
    assert f"ROCM_WHEELS_INDEX={site.url}/v2/gfx94X-dcgpu/\n" in run_lock.printed
    for core in (tmp_path / "dist").glob("*/rocm_sdk_core*"):
        core.rename(tmp_path / "dist" / core.name)
    assert run_lock("--find-links=dist", "--gfx=MI300X") == lock
    assert f"ROCM_WHEELS_INDEX={tmp_path}/dist/gfx94X-dcgpu,{tmp_path}/dist\n" in run_lock.printed


def test_a_tarball_is_locked_from_a_url_or_a_file(run_lock, tmp_path):
    members = compiler_members(["gfx942", "gfx1100:xnack-"], "./") | {"./.info/version": "7.13.0-1\n"}
    write_tree(tmp_path, dict.fromkeys([TARBALL, "mine.tar.gz"], tar_bytes(members)))
    with serve({f"/t/{TARBALL}": tmp_path / TARBALL}) as site:
        sdk = run_lock("--tarball", f"{site.url}/t/{TARBALL}")["sdk"]
    assert f"ROCM_WHEELS_INDEX={site.url}/t\n" in run_lock.printed
    assert (sdk["kind"], sdk["version"], sdk["llvm"], sdk["targets"]) == ("tarball", "7.13.0a20260630", 21, ["gfx1100"])
    assert sdk["compiler"] == [
        {"file": TARBALL, "kind": "sdk-tarball", "sha256": sha256_of(tmp_path / TARBALL), "unpacked_kib": 1}
    ]
    sdk = run_lock("--tarball=mine.tar.gz")["sdk"]
    assert (sdk["version"], sdk["targets"]) == ("7.13.0", ["gfx1100", "gfx942"])
    assert "and not gfx942" in run_lock("--tarball", TARBALL, "--gfx=gfx942", fails=True)
    assert "holds ROCm 7.13.0a20260630" in run_lock("--tarball", TARBALL, "--rocm-version=7.12", fails=True)


def test_a_login_reaches_its_server_and_nothing_else(run_lock, release, tmp_path):
    with serve({f"/{release[1].name}": release[1]}) as elsewhere, serve_index(release) as site:
        site.files["/whl-multi-arch/rocm-sdk-core/"] = links_page([f"{elsewhere.url}/{release[1].name}"])
        url = site.url.replace("//", "//me:s%40cret@")
        texts = [json.dumps(run_lock("--index-url", url)), run_lock.printed]
        assert set(site.logins) == {"Basic bWU6c0BjcmV0"}
        assert elsewhere.logins == [None]
        assert "~/.netrc" in run_lock.printed
        texts.append(run_lock("--index-url", f"{url}/absent?token=cret", fails=True))
        texts.append(run_lock("--tarball", f"{url}/{TARBALL}?token=cret", fails=True))
        write_tree(tmp_path, {"netrc": "machine 127.0.0.1 login me password other"})
        run_lock("--index-url", site.url)
        assert site.logins[-1] == "Basic bWU6b3RoZXI="
    assert not [text for text in texts if "cret" in text]


@pytest.mark.parametrize("password", ["ab/SECRET", "12/SECRET", "SECRET?a", "SECRET#a", "SECRET a", "[SECRET"])
def test_a_login_that_is_not_percent_encoded_is_refused_unseen(run_lock, monkeypatch, tmp_path, password):
    # The user's name is what a parser would take for the host.
    url = f"http://localhost:{password}@localhost/a"
    options = ["--index-url={}", "--find-links={}", "--tarball={}"]
    errors = [run_lock(option.format(url), fails=True) for option in options]
    errors.append(run_lock("--torch-ref=main", f"--torch-repository={url}", stack="local", fails=True))
    errors.append(run_lock(f"--source=apex={url}@main", stack="local", fails=True))
    write_tree(tmp_path, {"stack.toml": ""})
    errors.append(run_lock("--manifest=stack.toml", f"--mirror={url}", stack="debian", fails=True))
    monkeypatch.setenv("ROCM_WHEELS_GIT_HOST", url)
    errors.append(run_lock("--torch-ref=main", stack="local", fails=True))
    assert [error for error in errors if "SECRET" in error or "Percent-encode" not in error] == []


def test_a_bad_download_is_named_and_leaves_the_old_lock_and_no_partial_file(run_lock, release, tmp_path):
    run_lock("--find-links=dist")
    files = tiny_release(tmp_path / "new", "7.14.0")
    wheel = files[3]
    path = f"/whl-multi-arch/{wheel.name}"
    changed = write_tree(tmp_path, {"changed": "changed"}) / "changed"
    with serve_index(files) as site:
        for content, words in [(changed, [sha256_of(wheel), sha256_of(changed)]), (None, ["404"])]:
            site.files[path] = content
            error = run_lock("--index-url", site.url, fails=True)
            assert all(word in error for word in [wheel.name, *words])
    with serve_index(files, hashes=False) as site:
        for content, message in [((b"PK", 100), "ended after 2 of 100 bytes"), (b"<html>", "It is damaged")]:
            site.files[path] = content
            assert message in run_lock("--index-url", site.url, fails=True)
        site.files["/whl-multi-arch/rocm/"] = {"files": [3]}
        assert "not a valid index page" in run_lock("--index-url", site.url, fails=True)
    assert not list(tmp_path.glob("cache/downloads/partial-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "stable-index has no sdist of rocm"),
        ("--manifest=a", "--manifest is not for the therock stack"),
        ("--index-url=", "--index-url is empty"),
        ("--index-url=s3://bucket", "not an http, https or file URL"),
        ("--index-url=dist", "use --find-links"),
        ("--find-links=absent", "absent does not exist"),
        ("--find-links=dist --output=dist", "dist is a folder"),
        ("--find-links=dist --gfx=gfx1201X", "'gfx1201X' is not a known GPU. Did you mean 'gfx120X'?"),
        ("--find-links=dist --gfx=,", "--gfx names no GPU"),
        ("--find-links=dist --gfx=gfx950", "7.13.0 lacks rocm-sdk-device-gfx950"),
        ("--find-links=dist --extras=profile", "no extra 'profile'. Did you mean 'profiler'?"),
        ("--find-links=dist --rocm-version=latest", "--rocm-version is 'latest'"),
        ("--find-links=dist --rocm-version=6", "the newest are 7.14.0a1, 7.13.0"),
        ("--find-links=dist --rocm-version=>7.13 --no-pre", "such as 7.14.0a1. Pass --pre"),
        ("--tarball=dist", "--tarball names 'dist'"),
        ("--tarball=absent.tar.gz", "there is no file at"),
        ("--tarball=dist/rocm-7.13.0.tar.gz", "holds no compiler"),
        ("--tarball=therock-dist-windows-gfx1151-7.13.0.tar.gz", "is for windows"),
        ("--tarball=a.tar.gz --extras=media", "a tarball has no extras"),
    ],
)
def test_a_mistake_is_named(run_lock, release, tmp_path, arguments, message):
    tiny_release(tmp_path / "dist", "7.14.0a1")
    assert message in run_lock(*arguments.split(), fails=True)


def test_the_other_stacks_refuse_the_sdks_options(run_lock):
    for stack in ("debian", "local"):
        assert "pass --stack therock" in run_lock("--find-links=dist", stack=stack, fails=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [("<<<<", "not valid JSON"), ('{"format": 2}', "format is 2"), ('{"format": 1}', "is of the stack null")],
)
def test_an_old_lock_that_cannot_be_kept_is_not_overwritten(run_lock, release, tmp_path, text, message):
    write_tree(tmp_path, {"third_party/therock/lock.json": text})
    assert message in run_lock("--find-links=dist", fails=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"vision":', '"visoin":', 'a key in sources is "visoin". Did you mean vision?'),
        ('"sdk":', '"skd": {}, "sdk":', 'a key in the lock is "skd"'),
        ('"sources":', '"sdk": {"x": 1}, "sources":', 'a key in sdk is "x"'),
        ('"llvm": 21', '"llvm": "21"', 'sdk.llvm is "21", not a whole number'),
        ('"wheels"', '"wheel"', "Did you mean wheels?"),
        ('"sha256": "', '"sha256": "0', "not 64 hexadecimal digits"),
        ('"commit": "', '"commit": "v', 'sources.vision.commit is "v'),
        ('"ref":', '"branch":', 'a key in sources.vision is "branch"'),
        ('"version": "7.13.0"', '"version": "7.14.0"', "is of another version"),
    ],
)
def test_a_mistake_in_a_kept_part_is_named(run_lock, release, tmp_path, old, new, message):
    for repository in ("pytorch/vision", "ROCm/apex"):
        run_lock.host.commit(repository, {"version.txt": "1.0"})
    lock = run_lock("--find-links=dist", "--source=vision=main")
    write_tree(tmp_path, {"third_party/therock/lock.json": json.dumps(lock).replace(old, new)})
    assert message in run_lock("--source=apex=main", fails=True)
    if "visoin" not in message and "skd" not in message:
        assert run_lock("--find-links=dist", "--source=vision=main") == lock
