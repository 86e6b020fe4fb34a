"""`rocm-wheels lock`, against a small signed archive on loopback."""

import hashlib
import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rocm_wheels.stacks.debian.manifest import read_manifest
from tests.support.files import REPOSITORY
from tests.support.servers import serve

MANIFEST = """
architecture = "amd64"
suites = ["stable", "sid"]
skip = ["debconf"]
[layers.compiler]
packages = { stable = ["python3"], sid = ["libamdhip64-dev"] }
newest = ["libc6"]
[layers.math]
needs = "compiler"
packages.sid = ["rocblas"]
[sources]
pytorch = "stable"
"""
SUITES = {
    "stable": [
        ("python3", "3.13.5-1", "Depends: libc6 (= 2.41), zlib, awk, debconf"),
        ("libc6", "2.41", ""),
        ("zlib", "1.3", ""),
        ("gawk", "5", "Provides: awk"),
        ("clang-21", "0.1", ""),
    ],
    "experimental": [("libc6", "2.44", ""), ("rccl", "7.2", "Depends: smi, rocblas"), ("smi", "7.2", "")],
    "sid": [
        ("smi", "6.4", ""),
        ("libamdhip64-dev", "6.4.3-5", "Depends: absent | clang-21, libc6 (>= 2.43), zlib (>= 1.2)"),
        ("clang-21", "1:21.1.8-9", ""),
        ("clang-21", "1:21.1.8-14", ""),
        ("libc6", "2.43", ""),
        ("zlib", "1.4", ""),
        ("rocblas", "6.4.4", "Depends: libamdhip64-dev"),
        ("picky", "1", "Depends: zlib (>= 1.4)"),
    ],
}
SOURCES = f"""Package: pytorch
Version: 2.6.0-7
Directory: pool/p
Checksums-Sha256:
 {"1" * 64} 1 p.dsc
 {"2" * 64} 1 p.debian.tar.xz
 {"3" * 64} 1 p.orig.tar.xz
"""


@pytest.fixture(scope="module")
def archive():
    """Returns the archive's files, its key, and a stranger's key."""
    with tempfile.TemporaryDirectory() as home:

        def gpg(*arguments, text=None):
            return subprocess.check_output(["gpg", "--homedir", home, "--batch", "--quiet", *arguments], input=text)

        try:
            for name in ("archive", "stranger"):
                gpg("--passphrase", "", "--quick-generate-key", name, "ed25519", "sign", "never")
            files = {}
            for suite, packages in SUITES.items():
                stanzas = [
                    f"Package: {name}\nVersion: {version}\nFilename: pool/{name}.deb\nSHA256: 0\n{more}".strip()
                    for name, version, more in packages
                ]
                release = f"Codename: {suite}\nDate: Fri, 30 Oct 2026 08:08:01 UTC\nSHA256:\n"
                for path, text in {"binary-amd64/Packages": "\n\n".join(stanzas), "source/Sources": SOURCES}.items():
                    content = files[f"/dists/{suite}/main/{path}.xz"] = lzma.compress(text.encode())
                    release += f" {hashlib.sha256(content).hexdigest()} {len(content)} main/{path}.xz\n"
                files[f"/dists/{suite}/InRelease"] = gpg("-u", "archive", "--clearsign", text=release.encode())
            return files, gpg("--export", "archive"), gpg("--export", "stranger")
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=False)


class AtAnyMoment(dict):
    """As the snapshot archive, serves the same files under every time stamp."""

    def get(self, path):
        return super().get(f"/{path.split('/', 3)[3]}" if path.startswith("/snapshot/20") else path)


@pytest.fixture
def lock(archive, tmp_path):
    files, key, _ = archive
    with serve(AtAnyMoment(files)) as site:

        def run(manifest=MANIFEST, key=key, mirror=site.url):
            (tmp_path / "stack.toml").write_bytes(manifest if isinstance(manifest, bytes) else manifest.encode())
            (tmp_path / "keys.gpg").write_bytes(key)
            command = [sys.executable, REPOSITORY / "drivers/launch.py", "rocm_wheels.cli.main", "lock"]
            mirrors = {"ROCM_WHEELS_DEBIAN_MIRROR": mirror, "ROCM_WHEELS_DEBIAN_SNAPSHOT": f"{site.url}/snapshot"}
            result = subprocess.run(
                [*command, "--manifest=stack.toml", "--keyring=keys.gpg"],
                cwd=tmp_path,
                env=os.environ | mirrors,
                capture_output=True,
                text=True,
                check=False,
            )
            assert "Traceback" not in result.stderr
            assert bool(result.returncode) == bool(result.stderr)
            return result.stderr or (tmp_path / "lock.json").read_text()

        run.site = site
        yield run


def test_the_lock_mixes_suites_as_the_manifest_says_and_names_no_host(lock):
    text = lock()
    assert "127.0.0.1" not in text
    locked = json.loads(text)
    versions = {name: {p["name"]: p["version"] for p in layer["packages"]} for name, layer in locked["layers"].items()}
    assert versions == {
        "compiler": {
            "clang-21": "1:21.1.8-14",
            "gawk": "5",
            "libamdhip64-dev": "6.4.3-5",
            "libc6": "2.43",
            "python3": "3.13.5-1",
            "zlib": "1.3",
        },
        "math": {"rocblas": "6.4.4"},
    }
    assert (locked["format"], locked["versions"]) == (1, {"rocm": "6.4.3", "llvm": "21", "python": "3.13"})
    assert locked["snapshots"]["sid"] == ["20261031T080801Z", "20261030T080801Z"]
    assert [file["path"] for file in locked["sources"]["pytorch"]] == ["pool/p/p.orig.tar.xz", "pool/p/p.debian.tar.xz"]


def test_a_partial_suite_takes_the_rest_from_the_suite_that_it_extends(lock):
    manifest = MANIFEST.replace('"sid"]', '"sid", "experimental"]\nextends.experimental = "sid"')
    manifest = manifest.replace('packages.sid = ["rocblas"]', 'packages.experimental = ["rccl"]')
    layers = json.loads(lock(manifest))["layers"]
    held = {it["name"]: (it["suite"], it["version"]) for layer in layers.values() for it in layer["packages"]}
    assert [held[name] for name in ("rccl", "smi", "rocblas", "libc6")] == [
        ("experimental", "7.2"),
        ("experimental", "7.2"),
        ("sid", "6.4.4"),
        ("sid", "2.43"),
    ]
    assert "rccl needs rocblas, but experimental has none" in lock(manifest.replace('extends.experimental = "sid"', ""))


def test_with_no_mirror_the_snapshot_archive_gives_the_same_lock(lock):
    from_snapshot = lock(mirror="")
    assert all(path.startswith("/snapshot/") for path in lock.site.requests)
    assert json.loads(from_snapshot) == json.loads(lock())


def test_a_manifest_is_read_with_a_byte_order_mark_and_refused_in_another_encoding(lock):
    assert json.loads(lock(MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"))) == json.loads(lock())
    assert "stack.toml is not UTF-8 text: it has the byte 0xff at offset 0" in lock(MANIFEST.encode("utf-16"))


def test_only_signed_indexes_count_and_a_failure_keeps_the_old_lock(lock, archive, tmp_path):
    old = lock()
    assert "no good signature" in lock(key=archive[2])
    files = lock.site.files
    files["/dists/sid/main/binary-amd64/Packages.xz"] = lzma.compress(b"Package: other")
    assert "but Debian signed" in lock()
    files["/dists/sid/InRelease"] = files["/dists/sid/InRelease"].replace(b"08:08:01", b"08:08:02")
    assert "no good signature" in lock()
    files["/dists/sid/InRelease"] = files["/dists/stable/InRelease"]
    assert "describes stable, not sid" in lock()
    assert (tmp_path / "lock.json").read_text() == old


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"rocblas"', '"rocblass"', "sid has no package 'rocblass'. Did you mean 'rocblas'?"),
        ('"rocblas"', '"picky"', "picky needs zlib (>= 1.4), but the layer holds zlib 1.3 from stable"),
        ('["rocblas"]', '"rocblas"', "layers: math: packages: sid must be a list, not 'rocblas'"),
        ("newest", "newst", "'newst' is not a known key. Did you mean 'newest'?"),
        ('needs = "compiler"', 'needs = "math"', "not declared above it"),
        ("packages.sid", "packages.side", "'side' is not in `suites`"),
        ('"amd64"', '"amd64', "is not valid TOML"),
        ('architecture = "amd64"', "", "the key 'architecture' is missing"),
    ],
)
def test_a_mistake_in_the_manifest_is_named(lock, old, new, message):
    assert message in lock(MANIFEST.replace(old, new))


@pytest.mark.parametrize("stack", ["debian", "drivers"])
def test_the_committed_lock_holds_what_its_manifest_asks_for(stack):
    folder = Path(REPOSITORY, "third_party", stack)
    locked = json.loads((folder / "lock.json").read_text())["layers"]
    for name, layer in read_manifest(folder / "stack.toml").layers.items():
        held = {package["name"] for package in locked[name]["packages"]}
        below = layer.needs
        while below:
            held |= {package["name"] for package in locked[below]["packages"]}
            below = locked[below]["needs"]
        assert {package for names in layer.packages.values() for package in names} <= held
        assert (locked[name]["needs"], locked[name]["links"]) == (layer.needs, layer.links)
