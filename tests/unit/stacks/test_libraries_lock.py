"""Locks libraries with the real solver, from a channel in a folder."""

import hashlib
import json

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking import conda
from rocm_wheels.stacks.locking.libraries import lock_libraries
from tests.support.files import write_tree

PACKAGES = {
    "fftw-3.3": ["zstd >=1", "libgcc", "__glibc >=2.17"],
    "fftw-3.2": ["libgfortran5"],
    "fftw-4.0": ["__glibc >=2.34"],
    "hdf5-1.0": ["zstd", "python-tools"],
    "hip-runtime-amd-6.0": [],
    "libgcc-16": [],
    "libgfortran5-16": ["libgcc"],
    "magma-2.0": ["hip-runtime-amd"],
    "modern-1.0": ["zstd >=2"],
    "openssl-3.0": [],
    "python-3.13": ["openssl"],
    "python-tools-1.0": ["python"],
    "zstd-1.0": [],
}


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """Returns a function that locks from a channel with PACKAGES and `newer`, and returns each layer's packages."""

    def run(*names, newer=()):
        records = {}
        for package, depends in (PACKAGES | dict.fromkeys(newer, ())).items():
            name, _, version = package.rpartition("-")
            record = {"name": name, "version": version, "build": "h_0", "build_number": 0, "depends": depends}
            sha256 = hashlib.sha256(package.encode()).hexdigest()
            records[f"{package}-h_0.conda"] = record | {"subdir": "linux-64", "sha256": sha256}
        indexes = {"linux-64/repodata.json": json.dumps({"packages.conda": records}), "noarch/repodata.json": "{}"}
        channel = write_tree(tmp_path / "channel", indexes)
        monkeypatch.setattr(conda, "channel", channel.as_uri)
        assert lock_libraries(names, run.file, tmp_path / "cache") == [name.split()[0].lower() for name in names]
        layers = json.loads(run.file.read_text())["layers"] if run.file.exists() else {}
        return {name: [f"{it['name']}-{it['version']}" for it in layer] for name, layer in layers.items()}

    run.file = tmp_path / "locks/libraries.json"
    return run


def test_a_layer_holds_what_its_library_needs_within_the_baseline(lock):
    assert lock("FFTW", "hdf5", "hipblas", "boost") == {
        "fftw": ["fftw-3.3", "zstd-1.0"],
        "hdf5": ["hdf5-1.0", "python-tools-1.0", "zstd-1.0"],
    }
    assert "channel" not in lock.file.read_text()


def test_what_is_shipped_or_locked_asks_no_server(lock, monkeypatch):
    lock("fftw 3.3.*")
    monkeypatch.setattr(conda, "channel", lambda: pytest.fail("the channel was asked"))
    for name in ("fftw", "fftw 3.3.*"):
        assert lock_libraries([name], lock.file) == ["fftw"]
    assert lock_libraries(["rocrand", "openssl"], unused := lock.file.with_name("unused")) == ["rocrand", "openssl"]
    assert not unused.exists()


def test_a_further_library_keeps_the_locked_versions_and_a_new_version_replaces_its_own(lock):
    lock("fftw")
    assert lock("hdf5", newer=["zstd-2.0"])["hdf5"][-1] == "zstd-1.0"
    before = lock.file.read_bytes()
    with pytest.raises(UserError, match=r"must also suit what .*libraries\.json holds\. Delete the file"):
        lock("modern", newer=["zstd-2.0"])
    assert lock.file.read_bytes() == before
    layers = lock("fftw 3.2.*", "openssl 3.0.*")
    assert (layers["fftw"], layers["openssl"]) == (["fftw-3.2", "libgcc-16", "libgfortran5-16"], ["openssl-3.0"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hipblass", "(?s)conda-forge cannot supply hipblass.*Did you mean hipblas?"),
        ("fftw 4.*", "must run on glibc 2.28"),
        ("fftw >=", "conda-forge cannot supply fftw >="),
        ("other::fftw", "'other::fftw' is not a library"),
        ("", "'' is not a library"),
        ("rocblas 5", "rocblas comes with the stack's ROCm"),
        ("boost 1.86", "give 'libboost-devel 1.86'"),
        ("zlib", "zlib needs no layer"),
        ("python-tools", "is a Python package"),
        ("magma", "would bring a second ROCm"),
    ],
)
def test_what_cannot_be_a_layer_is_refused_and_writes_nothing(lock, name, message):
    with pytest.raises(UserError, match=message):
        lock(name)
    assert not lock.file.parent.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "is not valid JSON"), ('{"format": 1, "layers": {}}', "requested is missing. Delete the file")],
)
def test_a_damaged_lock_is_left_alone(lock, text, message):
    write_tree(lock.file.parent, {lock.file.name: text})
    with pytest.raises(UserError, match=message):
        lock("fftw")
    assert lock.file.read_text() == text
