"""Unpacking and joining AMD's SDK, on archives of a few bytes."""

import hashlib
import json

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox import amd_archives
from rocm_wheels.sandbox.store import Archive, Layer, Store, read_layer
from tests.support.files import tar_bytes, write_wheel

DEVEL = "_rocm_sdk_devel"
SDIST = {"rocm-7.1/PKG-INFO": "Name: rocm\n", "rocm-7.1/src/rocm_sdk/_dist_info.py": "", "rocm-7.1/setup.py": ""}


class Sdk:
    def __init__(self, folder):
        self.folder = folder
        self.archives = []

    def add(self, kind, content):
        sha256 = hashlib.sha256(content).hexdigest()
        (file := self.folder / f"part-{len(self.archives)}").write_bytes(content)
        self.archives.append(Archive(file, sha256, 1, kind))
        return self

    def wheel(self, name, members):
        return self.add("sdk-wheel", write_wheel(self.folder, name, members).read_bytes())

    def devel(self, members):
        tree = {f"{DEVEL}/{name}": member for name, member in {"__init__.py": "", **members}.items()}
        return self.wheel("rocm_sdk_devel", {"rocm_sdk_devel/_devel.tar.xz": tar_bytes(tree)})

    def device(self, manifest):
        return self.wheel("rocm_sdk_device_gfx942", {"_libs/a.kpack": "a", "_libs/.devel_links/gfx942.json": manifest})

    def rootfs(self):
        return Store(self.folder / "cache").rootfs([Layer(self.archives, {}, {})])


@pytest.fixture
def sdk(tmp_path):
    return Sdk(tmp_path)


def links(relpath, target):
    return json.dumps({"links": [{"relpath": relpath, "target": target}]})


def test_links_become_what_amds_expansion_makes(sdk):
    sdk.wheel("rocm_sdk_core", {"rocm_sdk_core-1.0.data/purelib/_core/clang": "clang"})
    members = {
        "bin/amdclang": ("link", "../lib/llvm/amdclang"),
        "lib/llvm/amdclang": ("link", "../../../_core/clang"),
        "llvm": ("link", "lib/llvm"),
        "lib/libhipblas.so": ("link", "libhipblas.so.3"),
        "lib/libhipblas.so.3": ("link", "../../_libs/libhipblas.so.3"),
    }
    rootfs = sdk.devel(members).rootfs()
    rocm = rootfs / "opt/rocm"
    assert str(rocm.readlink()) == f"rocm-sdk/{DEVEL}"
    assert [(rocm / name).is_symlink() for name in members] == [True, False, True, False, False]
    assert (rocm / "bin/amdclang").samefile(rootfs / "opt/rocm-sdk/_core/clang")
    assert [path.name for path in (rocm / "lib").iterdir()] == ["llvm"]
    assert not list(rootfs.rglob("_devel.tar*"))

    larger = sdk.wheel("rocm_sdk_libraries", {"_libs/libhipblas.so.3": "blas"}).rootfs()
    assert (larger / "opt/rocm/lib/libhipblas.so").read_text() == "blas"


def test_device_files_are_linked_and_recorded_in_the_root_alone(sdk):
    rootfs = sdk.devel({}).device(links(".kpack/a.kpack", "../../_libs/a.kpack")).rootfs()
    assert (rootfs / "opt/rocm/.kpack/a.kpack").samefile(rootfs / "opt/rocm-sdk/_libs/a.kpack")
    record = "opt/rocm-sdk/rocm_sdk_device_gfx942-1.0.dist-info/RECORD"
    assert f"{DEVEL}/.kpack/a.kpack,,\n" in (rootfs / record).read_text()
    assert DEVEL not in (Store(sdk.folder / "cache").unpacked(sdk.archives[1]) / record).read_text()


def test_of_the_sdist_only_the_package_and_its_metadata_are_installed(sdk):
    site = sdk.devel({}).add("sdk-sdist", tar_bytes(SDIST)).rootfs() / "opt/rocm-sdk"
    names = ["rocm-7.1.dist-info/METADATA", "rocm_sdk/_dist_info.py", "rocm-7.1.dist-info/RECORD"]
    assert (site / names[2]).read_text().split() == [f"{name},," for name in names]
    assert not list(site.rglob("setup.py"))


@pytest.mark.parametrize("kind", ["tarball", "wheels"])
def test_no_link_leads_out_of_the_sdk(sdk, tmp_path, kind):
    (secret := tmp_path / "secret").write_text("")
    members = {"lib/a": "a", "lib/absolute": ("link", str(secret)), "lib/up": ("link", "../" * 40 + str(secret))}
    members |= {"lib/loop": ("link", "loop"), "lib/through": ("link", "up")}
    rootfs = (sdk.devel(members) if kind == "wheels" else sdk.add("sdk-tarball", tar_bytes(members))).rootfs()
    assert [path.name for path in (rootfs / "opt/rocm/lib").iterdir()] == ["a"]
    assert secret.stat().st_nlink == 1


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("sdk-wheel", b"<html>", "not a zip file"),
        ("sdk-tarball", b"<html>", "could not be opened"),
        ("sdk-tarball", tar_bytes({"lib/a": str(list(range(9999)))})[:-99], "ended before"),
        ("sdk-tarball", tar_bytes({"rocm/lib/a": ""}), "no folder lib at its top"),
        ("sdk-tarball", tar_bytes({"../../../../a": ""}), "lies outside the SDK"),
        ("sdk-tarball", tar_bytes({"lib": ("link", "../../../.."), "lib/a": ""}), "File exists"),
        ("sdk-sdist", tar_bytes({"other-1/PKG-INFO": ""}), "not AMD's `rocm` package"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_archive_is_named(sdk, tmp_path, kind, content, cause):
    with pytest.raises(UserError, match=f"cannot unpack part-0: .*{cause}.*rocm-wheels lock"):
        sdk.add(kind, content).rootfs()
    assert not list(tmp_path.rglob("a"))


@pytest.mark.parametrize(
    "manifest",
    ["{", "[]", links("a", 1), links("a", "../_libs/gone"), links("../../../../a", "opt/rocm-sdk/_libs/a.kpack")],
)
def test_a_bad_list_of_device_links_is_named(sdk, manifest):
    with pytest.raises(UserError, match=r"_libs/\.devel_links/gfx942\.json"):
        sdk.devel({}).device(manifest).rootfs()


def test_wheels_need_the_devel_wheel(sdk):
    with pytest.raises(UserError, match="need one rocm-sdk-devel"):
        sdk.add("sdk-sdist", tar_bytes(SDIST)).rootfs()


def test_the_limit_of_files_holds_inside_the_devel_tar(sdk, monkeypatch):
    monkeypatch.setattr(amd_archives, "MAX_FILES", 5)
    with pytest.raises(UserError, match="over the limit of 5 files"):
        sdk.devel(dict.fromkeys("abcdef", "")).rootfs()


def test_an_unknown_kind_is_named(tmp_path):
    archive = {"file": "a", "sha256": "", "unpacked_kib": 1, "kind": "sdk-whel"}
    (tmp_path / "layer.json").write_text(json.dumps({"archives": [archive], "files": {}, "links": {}}))
    with pytest.raises(UserError, match="Did you mean 'sdk-wheel'"):
        read_layer(tmp_path / "layer.json")
