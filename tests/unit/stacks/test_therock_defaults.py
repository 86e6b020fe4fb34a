"""`rocm-wheels lock --stack therock` with no place named. Servers on loopback stand for AMD's two indexes."""

import json

import pytest

from rocm_wheels.stacks.lock_file import check_lock
from rocm_wheels.stacks.locking.amd_indexes import INDEXES
from rocm_wheels.stacks.locking.locate import locate
from tests.support.files import REPOSITORY, write_tree
from tests.support.index import serve_index, tiny_release, tiny_wheel

# Later versions of torch are for another SDK, for another system, or no release.
TORCHES = ["2.9.1+rocm10.1.0", "2.13.1+rocm10.1.0", "2.12.0+rocm10.0.0", "2.14.0+rocm10.2.0", "2.15.0a0+rocm10.1.0"]


@pytest.fixture
def amd(run_lock, tmp_path, monkeypatch):
    """Yields the stable index."""
    stable = [file for it in ("7.14.0", "10.0.0", "10.1.0") for file in tiny_release(tmp_path / "stable", it)]
    stable += [tiny_wheel(tmp_path, "torch", version) for version in TORCHES]
    stable.append(tiny_wheel(tmp_path, "torch", "2.14.0+rocm10.1.0", platform="win_amd64"))
    nightly = [file for it in ("10.1.0", "10.2.0a20260901") for file in tiny_release(tmp_path / "nightly", it)]
    with serve_index(stable) as site, serve_index(nightly) as other:
        monkeypatch.setitem(INDEXES, "stable", f"{site.url}/")
        monkeypatch.setitem(INDEXES, "nightly", f"{other.url}/")
        monkeypatch.delenv("ROCM_WHEELS_INDEX", raising=False)
        for release in ("2.12", "2.13"):
            run_lock.host.commit("ROCm/pytorch", {"version.txt": f"{release}.1"}, f"release/{release}")
        yield site


def chosen(lock):
    return lock["sdk"].get("index"), lock["sdk"]["version"], lock["sources"]["pytorch"]["ref"]


def test_no_option_takes_the_stable_sdk_and_its_newest_torch_and_a_fetch_needs_no_variable(run_lock, amd, monkeypatch):
    lock = run_lock()
    assert chosen(lock) == ("stable", "10.1.0", "release/2.13")
    for words in (f"stable index, {amd.url}", "ROCm 10.1.0 is 2.13.1+rocm10.1.0", "(release/2.13)"):
        assert words in run_lock.printed
    assert "ROCM_WHEELS_INDEX" not in run_lock.printed
    assert "127.0.0.1" not in json.dumps(lock)

    def urls(file):
        return [source["url"] for source in locate([file], REPOSITORY)[0]["sources"]]

    (file,) = lock["sdk"]["math"]
    assert urls(file | {"index": "stable"}) == [f"{amd.url}/{file['file']}"]
    assert urls(file) == []
    monkeypatch.setenv("ROCM_WHEELS_INDEX", mirror := f"{amd.url}/mirror")
    assert urls(file | {"index": "stable"}) == [f"{mirror}/{file['file']}"]


def test_nightlies_take_one_word_and_later_options_keep_to_the_locks_index(run_lock, amd):
    for repository in ("pytorch/pytorch", "pytorch/vision", "pytorch/audio"):
        run_lock.host.commit(repository, {"version.txt": "2.15.0a0"}, "nightly")
    lock = run_lock("--nightly", "--skip-source=apex")
    assert chosen(lock) == ("nightly", "10.2.0a20260901", "nightly")
    assert list(lock["sources"]) == ["pytorch", "vision", "audio"]
    assert chosen(run_lock("--rocm-version=10.1.0")) == ("nightly", "10.1.0", "nightly")
    assert chosen(run_lock("--torch-ref=release/2.12")) == ("nightly", "10.1.0", "release/2.12")
    assert chosen(run_lock()) == ("stable", "10.1.0", "release/2.13")


def test_the_torch_follows_the_sdk_that_was_asked_for(run_lock, amd):
    error = run_lock("--rocm-version=7.14", fails=True)
    assert "no release of torch for ROCm 7.14.0" in error
    assert "--rocm-version one of 10.2.0, 10.1.0, 10.0.0" in error
    assert chosen(run_lock("--rocm-version=10.0")) == ("stable", "10.0.0", "release/2.12")
    assert "none is being read" in run_lock("--torch-ref=auto", fails=True)


def test_a_mirrors_sdk_is_not_replaced_by_amds(run_lock, amd, monkeypatch):
    monkeypatch.setitem(INDEXES, "stable", f"{amd.url}/absent")
    assert chosen(run_lock(f"--index-url={amd.url}", "--torch-ref=auto")) == (None, "10.1.0", "release/2.13")
    assert "did not come from AMD's index" in run_lock("--gfx=gfx942", fails=True)


def test_a_device_package_is_not_downloaded_if_the_index_gives_its_hash(run_lock, amd, tmp_path):
    path = next(path for path in amd.files if "device_gfx942-10.1.0" in path)
    amd.files[path] = (b"", 1 << 20)
    (file,) = run_lock()["sdk"]["devices"]["gfx942"]
    assert file["sha256"] in amd.files["/whl-multi-arch/rocm-sdk-device-gfx942/"].decode()
    assert file["unpacked_kib"] == 3072
    assert not list(tmp_path.glob(f"cache/downloads/{file['sha256']}"))


def test_a_torch_that_cannot_find_the_sdks_wheels_is_refused(run_lock, amd):
    run_lock.host.commit("ROCm/pytorch", {"version.txt": "2.7.1", "torch/__init__.py": "import os"}, "release/2.7")
    assert "release/2.7 never imports _rocm_init" in run_lock("--torch-ref=release/2.7", fails=True)


def test_a_lock_of_the_first_release_opens_and_is_kept(run_lock, tmp_path):
    file = REPOSITORY / "tests/data/therock-lock-format-1.json"
    check_lock(old := json.loads(file.read_text()), file, "", "therock")
    write_tree(tmp_path, {"third_party/therock/lock.json": file.read_text()})
    del old["sources"]["apex"]
    assert run_lock("--skip-source=apex") == old
