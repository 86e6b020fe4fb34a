"""The channels' versions, and promoting finished wheels."""

import datetime
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.requests import Stamp
from rocm_wheels.release.finishing.restamp import promote
from rocm_wheels.release.finishing.sbom import SBOM_FILE
from rocm_wheels.release.finishing.stamp import stamped_version
from rocm_wheels.wheel.channels import CHANNELS, channel_of, date_of, promoted
from rocm_wheels.wheel.reader import Wheel
from tests.support.files import write_wheel
from tests.support.finishing import stamped

DAY = datetime.date(2026, 1, 31)
AMD_SUFFIXES = ["rocm6.4.3", "rocm10.1.0", "rocm7.10.0a20251124", "devrocm7.10.0.dev0.efed3c"]

suffixes = st.sampled_from(["", *AMD_SUFFIXES]) | st.from_regex(r"[a-z0-9]{1,8}(\.[a-z0-9]{1,8}){0,2}", fullmatch=True)
built_versions = st.from_regex(r"(1!)?[0-9](\.[0-9]{1,2}){1,2}(a0|rc2)?(\.post1)?(\+git89abcdef)?", fullmatch=True)
dates = st.dates(datetime.date(2000, 1, 1), datetime.date(2999, 12, 31))
commits = st.from_regex(r"[0-9a-f]{7,8}", fullmatch=True)
build_numbers = st.integers(1, 3)


def stamp_for(channel, suffix="rocm7.1", date=DAY, commit="1a2b3c4d", build_number=1):
    return Stamp(suffix, build_number, channel, f"{date:%Y%m%d}", commit)


@given(built_versions, build_numbers, st.lists(st.tuples(suffixes, dates, commits), min_size=2, max_size=6))
def test_versions_sort_by_channel_and_then_by_date_whatever_their_suffixes(built, build_number, builds):
    ranks = {
        stamped_version(Version(built), stamp_for(channel, suffix, date, commit, build_number)): (
            rank,
            DAY if channel == "release" else date,
        )
        for rank, channel in enumerate(CHANNELS)
        for suffix, date, commit in builds
    }
    assert [ranks[version] for version in sorted(ranks)] == sorted(ranks.values())


@given(st.sampled_from(CHANNELS), suffixes, suffixes, dates, commits)
def test_any_build_sorts_above_the_release_before_it(channel, old_suffix, suffix, date, commit):
    old = stamped_version(Version("2.9.0"), Stamp(old_suffix))
    assert old < stamped_version(Version("2.9.1"), stamp_for(channel, suffix, date, commit))
    assert old < stamped_version(Version("2.9.0"), stamp_for(channel, suffix, date, commit, build_number=2))


@given(built_versions, suffixes, dates, commits, build_numbers)
def test_a_version_tells_its_channel_its_date_and_its_promotions(built, suffix, date, commit, build_number):
    versions = [stamped_version(Version(built), stamp_for(it, suffix, date, commit, build_number)) for it in CHANNELS]
    assert [(channel_of(it), date_of(it)) for it in versions] == [("dev", date), ("nightly", date), ("release", None)]
    for start, version in enumerate(versions):
        assert [str(promoted(version, channel)) for channel in CHANNELS[start:]] == list(map(str, versions[start:]))


def test_the_spellings():
    assert [str(stamped_version(Version("2.9.1"), stamp_for(channel))) for channel in CHANNELS] == [
        "2.9.1.dev0+20260131.git1a2b3c4d.rocm7.1",
        "2.9.1.dev20260131+rocm7.1",
        "2.9.1+rocm7.1",
    ]
    later = datetime.date(2026, 2, 1)
    assert str(promoted(Version("1.0.dev0+20260131.git1a2b3c4d"), "nightly", later)) == "1.0.dev20260201"


@pytest.mark.parametrize(
    ("version", "channel", "message"),
    [
        ("1.0.dev20260131", "dev", "promotion only goes on to release"),
        ("1.0.dev20261301", "release", "has no channel's stamp"),
        ("7.10.0.dev0+efed3c", "nightly", "has no channel's stamp"),
        ("1.0", "nigthly", "Did you mean 'nightly'"),
    ],
)
def test_refused_promotions(version, channel, message):
    with pytest.raises(UserError, match=message):
        promoted(Version(version), channel)


def test_a_development_version_has_no_nightly():
    with pytest.raises(UserError, match=r"1\.2\.dev3\+rocm7\.1 is a development version already"):
        stamped_version(Version("1.2.dev3"), stamp_for("nightly"))


def finished_set(folder, stamp):
    """Triton extends its own version, and torch asks for it by the plain one."""
    folder.mkdir()
    built = write_wheel(folder, "triton", {"triton/__init__.py": ""}, "3.4.0+git89abcdef")
    members = {"torch/version.py": "__version__ = '2.9.1'\n", "torch-2.9.1.data/scripts/run": "#!python\n"}
    torch = write_wheel(folder, "torch", members, "2.9.1", ["triton==3.4.0", 'rocm==7.0.dev20260131; extra == "sdk"'])
    triton = stamped(folder, built, stamp)
    return [triton, stamped(folder, torch, stamp, {triton: built})]


def test_pip_takes_the_latest_channel_with_its_own_sibling(tmp_path):
    links = []
    for channel in CHANNELS:
        wheels = finished_set(tmp_path / channel, stamp_for(channel, "devrocm7.10.0.dev0.efed3c"))
        links += [f"--find-links={wheel.parent}" for wheel in wheels]
        pip = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-index", "--pre", *links]
        subprocess.run([*pip, f"--target={tmp_path}/{channel}/site", "torch"], check=True)
        installed = {info.stem for info in tmp_path.glob(f"{channel}/site/*.dist-info")}
        assert installed == {wheel.name.removesuffix("-py3-none-any.whl") for wheel in wheels}


def test_a_promoted_set_is_the_one_that_the_channel_builds(tmp_path):
    built = {channel: finished_set(tmp_path / channel, stamp_for(channel)) for channel in CHANNELS}
    wheels = built["dev"]
    for channel in ("nightly", "release"):
        wheels = promote(wheels, tmp_path / f"promoted to {channel}", channel)
        assert {it.name: it.read_bytes() for it in wheels} == {it.name: it.read_bytes() for it in built[channel]}
        assert sorted(wheels) == sorted(wheels[0].parent.iterdir())


def test_promotion_keeps_loose_requirements_and_unstamped_wheels(tmp_path):
    jax = write_wheel(tmp_path, "jax", {}, "0.8.0")
    a, b = (write_wheel(tmp_path, name, {}, "1.0.dev20260131", ["a>=0.1", "jax==0.8.0"]) for name in "ab")
    copy, _, b = promote([jax, a, b], tmp_path / "out", "release")
    assert copy.read_bytes() == jax.read_bytes()
    with zipfile.ZipFile(b) as archive:
        assert list(map(str, Wheel(archive, b.name).requirements)) == ["a>=0.1", "jax==0.8.0"]


def test_two_versions_of_a_project_and_a_damaged_wheel_are_refused(tmp_path):
    wheels = [write_wheel(tmp_path, "a", {}, version) for version in ("1.0.dev20260130", "1.0.dev20260131")]
    with pytest.raises(UserError, match="Promote one set at a time"):
        promote(wheels, tmp_path / "out", "release")
    wheels[0].write_bytes(b"not a zip file")
    write_wheel(tmp_path, "a", {f"a-1.0.dev20260131.dist-info/{SBOM_FILE}": "[]"}, "1.0.dev20260131")
    for wheel, message in zip(wheels, ["is not a sound zip file", "is not as it was written"], strict=True):
        with pytest.raises(UserError, match=message):
            promote([wheel], tmp_path / "out", "release")
    assert not list((tmp_path / "out").iterdir())
