"""`bazel run //:lock` for the therock stack, and the repository rules that fetch what it locks."""

import itertools
import json
import shutil

import pytest

from rocm_wheels.base.files import sha256_of
from tests.support.bazel import bazel_in, copy_repository
from tests.support.files import write_tree
from tests.support.git import GitHost, Submodule
from tests.support.index import index_pages, links_page, tiny_release
from tests.support.servers import serve

RULES = "//rules_rocm/private/repositories:therock.bzl"
NUMBERS = itertools.count()
TRITON = {
    "python/triton/__init__.py": "__version__ = '3.5.0'",
    "cmake/llvm-hash.txt": "0123abcd" * 5,
    "cmake/json-version.txt": "v3.11.3",
}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A checkout, and a lock that it wrote."""
    folder = tmp_path_factory.mktemp("therock")
    write_tree(folder, {"llvm/llvm-0123abcd-ubuntu-x64.tar.gz": "llvm", "json/v3.11.3/include.zip": "json"})
    host = GitHost(folder / "git")
    host.commit("ROCm/triton", TRITON | {"inner": Submodule("../inner", host.commit("ROCm/inner", {"a": "a"}))})
    with bazel_in(copy_repository(folder / "rules_rocm"), folder / "cache") as bazel:
        bazel.folder, bazel.release = folder, tiny_release(folder / "dist", "7.13.0.dev0+abc")
        bazel.settings = {"GIT_HOST": host.url, "LLVM_BASE": f"{folder}/llvm", "JSON_BASE": f"{folder}/json"}
        arguments = [
            "--stack=therock",
            f"--find-links={folder}/dist",
            "--source=triton=main",
            f"--output={folder}/lock",
        ]
        variables = {f"ROCM_WHEELS_{name}": value for name, value in bazel.settings.items()}
        # bazelw keeps Bazel itself in the cache folder, so only the command may see another.
        flags = [f"--run_under=env ROCM_WHEELS_CACHE={folder}/kept", "--repo_contents_cache="]
        bazel.run("run", *flags, "//:lock", "--", *arguments, env=variables)
        bazel.lock = json.loads((folder / "lock").read_text())
        bazel.output_base = bazel.info("output_base")
        yield bazel


def fetch(bazel, rule, cache, fails=False, again=False, **settings):
    """Fetches a new repository, since --force would fetch the drivers' Python too. Returns the log and its files."""
    source = bazel.lock["sources"]["triton"]
    attribute, value, query = {
        "therock_layer": ("files", bazel.lock["sdk"]["compiler"], "labels(manifest, @{}//:layer)"),
        "git_source": ("source", source, "@{}//:archives"),
        "locked_files": ("files", [source["downloads"]["json"]], "@{}//:files"),
    }[rule]
    if not again:
        bazel.name = f"trial{next(NUMBERS)}"
        with (bazel.workspace / "MODULE.bazel").open("a") as module:
            module.write(
                f'use_repo_rule("{RULES}", "{rule}")(name = "{bazel.name}", {attribute} = {json.dumps(value)!r})\n'
            )
    flags = [f"--repository_cache={cache}", "--repo_contents_cache=", "--experimental_repository_downloader_retries=0"]
    flags += [f"--repo_env=ROCM_WHEELS_{name}={value}" for name, value in (bazel.settings | settings).items()]
    result = bazel.run("cquery", query.format(bazel.name), "--output=files", *flags, fails=fails)
    return result.stderr, [bazel.output_base / line for line in result.stdout.split()]


def test_the_repository_cache_and_the_kept_downloads_come_before_any_index(locked, tmp_path):
    with serve({}) as site:
        fetch(locked, "therock_layer", tmp_path, INDEX=site.url, CACHE=locked.folder / "kept")
        log, (manifest,) = fetch(locked, "therock_layer", tmp_path, INDEX=site.url)
    assert site.requests == []
    assert "Download from" not in log
    archives = json.loads(manifest.read_text())["archives"]
    assert archives == [file | {"file": f"archives/{file['file']}"} for file in locked.lock["sdk"]["compiler"]]
    assert all(sha256_of(manifest.parent / archive["file"]) == archive["sha256"] for archive in archives)


def test_each_file_comes_from_the_first_place_that_has_it_whole(locked, tmp_path):
    sdist, core, devel = locked.release[:3]
    shutil.copy(devel, write_tree(locked.workspace / "my wheels", {core.name: "changed"}))
    kept = write_tree(tmp_path / "kept", {f"downloads/{sha256_of(sdist)}": "changed"})
    pages = index_pages([sdist], "/index", as_json=True) | {"/links/": links_page([f"../{core.name}"])}
    with serve(pages | {f"/{core.name}": core}) as site:
        url = site.url.replace("//", "//me:secret@")
        log, _ = fetch(locked, "therock_layer", tmp_path, INDEX=f"my wheels,{url}/index {url}/links", CACHE=kept)
    assert {f"/index/{sdist.name}", f"/{core.name}"} <= set(site.requests)
    assert not [path for path in site.requests if devel.name in path]
    assert set(site.logins) == {"Basic bWU6c2VjcmV0"}
    assert "secret" not in log


def test_a_changed_or_missing_file_is_named_with_the_way_out(locked, tmp_path):
    sdist, core, _ = locked.release[:3]
    changed = write_tree(tmp_path, {"changed": "changed"}) / "changed"
    assert "ROCM_WHEELS_INDEX is not set" in fetch(locked, "therock_layer", tmp_path, fails=True, INDEX="")[0]
    with serve({f"/{sdist.name}": changed}) as site:
        log, _ = fetch(locked, "therock_layer", tmp_path, fails=True, INDEX=site.url)
    print(log)
    assert f"cannot fetch {sdist.name} with the SHA-256 {sha256_of(sdist)}" in log
    for words in (sha256_of(changed), core.name, f"tried {site.url}/", "404", "--repo_env=ROCM_WHEELS_INDEX="):
        assert words in log


def test_a_download_keeps_its_name(locked, tmp_path):
    with serve({"/v3.11.3/include.zip": b"json"}) as site:
        _, (file,) = fetch(locked, "locked_files", tmp_path, JSON_BASE=site.url)
    assert (file.name, file.read_text()) == ("include.zip", "json")


def test_a_source_is_fetched_from_the_git_host_and_a_change_of_host_fetches_nothing(locked, tmp_path):
    commit = locked.lock["sources"]["triton"]["commit"]
    assert f"cannot fetch {commit}" in fetch(locked, "git_source", tmp_path, fails=True, GIT_HOST=tmp_path)[0]
    _, archives = fetch(locked, "git_source", tmp_path, again=True)
    assert [file.name for file in archives] == [f"triton-{commit}.tar", "submodule-1.tar"]
    assert fetch(locked, "git_source", tmp_path, again=True, GIT_HOST=tmp_path)[1] == archives
