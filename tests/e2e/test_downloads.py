"""What is downloaded, when and from where."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rocm_wheels.sandbox.store import read_layer
from tests.support.bazel import EXAMPLE, bazel_in, copy_repository, fresh_cache
from tests.support.files import deb_bytes, write_tree, write_wheel
from tests.support.servers import serve

DEB = deb_bytes({"usr/a": "a"})
PACKAGE = {"name": "a", "version": "1", "suite": "sid", "path": "pool/a.deb", "unpacked_kib": 1}
LATER, EARLIER = "/snapshot/20260102T000000Z/pool/a.deb", "/snapshot/20260101T000000Z/pool/a.deb"
LOGIN_IN_URL = "me:marked%2F%40word"
AUTHORIZATION = f"Basic {base64.b64encode(b'me:marked/@word').decode()}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A checkout whose lock has a tiny layer, and that has fetched nothing."""
    folder = tmp_path_factory.mktemp("downloads")
    workspace = copy_repository(folder / "rules_rocm")
    lock_file = workspace / "third_party/debian/lock.json"
    lock = json.loads(lock_file.read_text())
    lock["snapshots"]["stand-in"] = ["20260102T000000Z", "20260101T000000Z"]
    package = PACKAGE | {"suite": "stand-in", "sha256": hashlib.sha256(DEB).hexdigest()}
    lock["layers"]["tiny"] = {"needs": "compiler", "links": {}, "packages": [package]}
    lock_file.write_text(json.dumps(lock))
    with bazel_in(workspace, fresh_cache(folder / "cache")) as bazel:
        bazel.run("version")
        yield bazel


def fetch(bazel, site, cache, *arguments, mirror=True, fails=False):
    mirrors = {
        "ROCM_WHEELS_DEBIAN_MIRROR": f"{site.url}/mirror" if mirror else "",
        "ROCM_WHEELS_DEBIAN_SNAPSHOT": f"{site.url}/snapshot",
    }
    flags = [f"--repository_cache={cache}", "--repo_contents_cache=", "--experimental_repository_downloader_retries=0"]
    return bazel.run(*arguments, *flags, env=mirrors, fails=fails).stderr


def without_downloaded_files(bazel, scratch):
    """Returns flags that hide earlier downloads, and keep the repositories that were made from them."""
    return [f"--repository_cache={scratch}/empty", f"--repo_contents_cache={bazel.info('repository_cache')}/contents"]


def fetch_layer(bazel, site, cache, **options):
    return fetch(bazel, site, cache, "fetch", "--force", "--repo=@@+rocm+rocm_debian_layer_tiny", **options)


@pytest.mark.parametrize("target", ["//wheels:torch", "//wheels:torch.python", "//wheels:pytorch.python", EXAMPLE])
def test_a_wrong_or_missing_gpu_list_fails_before_any_download(server, tmp_path, target):
    with serve({}) as site:
        for flags, message in [([], "no GPU is named"), (["--//config:gfx=gfx1201X"], "gfx1201 or gfx120X?")]:
            assert message in fetch(server, site, tmp_path, "build", target, *flags, fails=True)
    assert site.requests == []


def test_the_target_list_downloads_nothing(server, tmp_path):
    with serve({}) as site:
        fetch(server, site, tmp_path, "build", "//config:targets", "--//config:gfx=gfx950, MI300X")
    assert site.requests == []
    assert (server.workspace / "bazel-bin/config/targets.txt").read_text() == "gfx942\ngfx950\n"


@pytest.mark.parametrize(
    ("mirror", "asked"),
    [(True, ["/mirror/pool/a.deb"]), (True, ["/mirror/pool/a.deb", LATER, EARLIER]), (False, [LATER])],
    ids=["mirror", "dropped", "no-mirror"],
)
def test_the_snapshot_archive_backs_the_mirror_and_the_repository_cache_backs_both(server, tmp_path, mirror, asked):
    with serve({asked[-1]: DEB}) as site:
        fetch_layer(server, site, tmp_path, mirror=mirror)
        assert site.requests == asked
        fetch_layer(server, site, tmp_path, mirror=mirror)
        assert site.requests == asked


def test_a_login_for_a_mirror_is_used_and_never_shown(server, tmp_path):
    with serve({"/mirror/pool/a.deb": DEB, "/mirror/dists/sid/InRelease": b"signed"}) as site:
        site.url = site.url.replace("://", f"://{LOGIN_IN_URL}@")
        log = fetch_layer(server, site, tmp_path / "first")
        assert site.logins == [AUTHORIZATION]
        doctor = [sys.executable, server.workspace / "drivers/launch.py", "rocm_wheels.cli.main", "doctor"]
        mirrors = {"ROCM_WHEELS_DEBIAN_MIRROR": f"{site.url}/absent {site.url}/mirror"}
        log += subprocess.run(doctor, env=os.environ | mirrors, capture_output=True, text=True, check=False).stdout
        assert "/mirror answers" in log
        site.files.clear()
        log += fetch_layer(server, site, tmp_path / "second", fails=True)
    assert set(site.logins) == {AUTHORIZATION}
    assert "marked" not in log


def test_a_password_with_a_comma_is_refused_and_never_shown(server, tmp_path):
    with serve({}) as site:
        site.url = site.url.replace("://", "://me:marked,marked@")
        log = fetch_layer(server, site, tmp_path, fails=True)
    assert "Write those as %2C" in log
    assert "marked" not in log


@pytest.mark.parametrize(
    ("flags", "environment"),
    [
        ([], {"ROCM_WHEELS_SHARED_CACHE": f"http://{LOGIN_IN_URL}@127.0.0.1:1"}),
        (["--remote_header=Authorization=marked"], {}),
    ],
)
def test_a_remote_caches_login_is_kept_from_other_users(server, flags, environment):
    (output_base := server.info("output_base")).chmod(0o755)
    server.run("fetch", "--repo=@rocm_host", *flags, env=environment)
    assert "marked" in (output_base / "external/+rocm+rocm_host/environment.json").read_text()
    assert output_base.stat().st_mode & 0o077 == 0


def test_a_changed_or_missing_file_is_named(server, tmp_path):
    with serve(dict.fromkeys(["/mirror/pool/a.deb", LATER, EARLIER], b"changed")) as site:
        log = fetch_layer(server, site, tmp_path, fails=True)
        assert hashlib.sha256(DEB).hexdigest() in log
        assert hashlib.sha256(b"changed").hexdigest() in log
        site.files.clear()
        log = fetch_layer(server, site, tmp_path, fails=True)
        assert "pool/a.deb" in log
        assert "404" in log


def test_conda_forge_is_found_with_no_conda_client(server, tmp_path):
    tools = [file for folder in ("/usr/bin", "/bin") for file in Path(folder).iterdir()]
    (tmp_path / "bin").mkdir()
    for name, file in {file.name: file for file in tools if file.name not in ("conda", "mamba", "micromamba")}.items():
        (tmp_path / "bin" / name).symlink_to(file)
    repository = "+rocm+rocm_conda_lzma"
    # Only the layer's own files must be fetched anew.
    server.run("fetch", "--repo=@rocm_rattler")
    flags = (f"--repo_env=PATH={tmp_path}/bin", *without_downloaded_files(server, tmp_path))
    server.run("fetch", "--force", f"--repo=@@{repository}", *flags)
    assert len(list((server.info("output_base") / "external" / repository).glob("archives/liblzma-*.conda"))) == 2


def test_a_mirror_of_conda_forge_is_asked_for_the_locked_paths(server, tmp_path):
    lock = json.loads((server.workspace / "third_party/conda/lock.json").read_text())
    with serve({}) as site:
        mirror = f"--repo_env=ROCM_WHEELS_CONDA_CHANNEL={site.url}/mirror"
        flags = ("--force", "--repo=@@+rocm+rocm_conda_lzma", mirror, *without_downloaded_files(server, tmp_path))
        log = server.run("fetch", *flags, fails=True).stderr
    assert set(site.requests) == {f"/mirror/{package['path']}" for package in lock["layers"]["lzma"]}
    assert "ROCM_WHEELS_CONDA_CHANNEL=URL_OR_FOLDER" in log


def test_python_packages_come_from_pips_index_by_their_hashes(server, tmp_path):
    wheel = write_wheel(tmp_path, "helper", {"helper.py": ""})
    sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
    index = f'<a href="/files/{wheel.name}#sha256={sha256}">{wheel.name}</a>'.encode()
    with serve({"/simple/helper/": index, f"/files/{wheel.name}": wheel.read_bytes()}) as site:
        private = site.url.replace("://", f"://{LOGIN_IN_URL}@")
        write_tree(tmp_path, {"pip.conf": f"[global]\nindex-url = {private}/simple\nextra-index-url =\n"})

        repository = "+rocm+hip_extension_build_deps_python3.13"

        def fetch_packages(requirements, fails):
            write_tree(server.workspace, {"examples/hip_extension/build-requirements.txt": requirements})
            environment = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": ""}
            flags = ("--force", f"--repo=@@{repository}", *without_downloaded_files(server, tmp_path))
            return server.run("fetch", *flags, env=environment, fails=fails).stderr

        server.run("fetch", "--repo=@rocm_pip", "--repo=@rocm_runtime")
        pinned = f"helper==1.0 \\\r\n  --hash=sha256:{sha256}\r\nother==1 ; os_name == 'nt'\r\n"
        fetch_packages(pinned.encode("utf-16"), fails=False)
        fetched = server.info("output_base") / "external" / repository / wheel.name
        assert fetched.read_bytes() == wheel.read_bytes()
        assert dict(zip(site.requests, site.logins, strict=True))[f"/files/{wheel.name}"] == AUTHORIZATION
        for requirements, message in [
            ("helper>=1\n", "needs an exact version and a SHA-256"),
            (f"helper==1.0 --hash=sha256:{'0' * 64}\n", "no wheel of helper==1.0 for Python 3.13"),
            (f"helper==1.0 --hash=sha256:{'0' * 64}\n", f"there has the SHA-256 {sha256}"),
            ("", "the file names no package"),
            ("helper=1.0\n", "Invalid requirement"),
        ]:
            log = fetch_packages(requirements, fails=True)
            assert message in log
            assert not re.search("find_wheels.py|marked", log)


def test_a_released_lock_still_gives_rocm_6_on_the_baseline(server):
    """It changes the checkout's lock, so it comes last."""
    released = (server.workspace / "tests/data/debian-lock-format-1.json").read_bytes()
    write_tree(server.workspace, {"third_party/debian/lock.json": released})
    server.run("build", "//tests/starlark:plain.build_request")
    rootfs = json.loads((server.workspace / "bazel-bin/tests/starlark/plain.build_request.json").read_text())["rootfs"]
    output_base = server.info("output_base")
    layers = [read_layer(output_base / path) for path in rootfs["layers"]]
    packages = {archive.file.name.partition("_")[0] for layer in layers for archive in layer.archives}
    assert rootfs["sdk"]["rocm_version"] == "6.4.3"
    assert {"clang-21", "libamdhip64-6", "sysroot"} <= packages
    assert not {"libc6-dev", "libstdc++-14-dev"} & packages

    server.run("build", "--nobuild", "@rocm_toolchains//:layer.hipcub")
    fetched = {file.name for file in output_base.glob("external/+rocm+rocm_debian_library_*/archives/lib*-dev_6.4*")}
    assert fetched == {"libhipcub-dev_6.4.3-2_all.deb", "librocprim-dev_6.4.3-2_all.deb"}
    # It has no RCCL at all, and only the library of rocFFT.
    log = server.run("build", "-k", *(f"@rocm_toolchains//:layer.{it}" for it in ("rccl", "rocfft")), fails=True).stderr
    assert set(re.findall(r'the `debian` stack has no layer "(\w+)"', log)) == {"rccl", "rocfft"}
