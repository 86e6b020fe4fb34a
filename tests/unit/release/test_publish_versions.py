"""The pins that published wheels must meet, and which version an installer then takes."""

import shlex

import pytest

from tests.support.gpu_files import LINUX, wheel
from tests.support.installers import install
from tests.support.publishing import (
    CP311,
    RELEASE,
    offered,
    pins_of,
    plain,
    publish,
    refusal,
    wheel_set,
)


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
