"""Stamping a built wheel, and checking a set of wheels."""

import base64
import csv
import hashlib
import subprocess
import sys
import zipfile

import pytest
from packaging.version import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.amd_rocm import amds_other_soname, version_range
from rocm_wheels.release.finishing.dlls import imports_rocm
from rocm_wheels.release.finishing.requests import Stamp
from rocm_wheels.release.finishing.sets import conflicts
from rocm_wheels.release.finishing.stamp import stamped_version
from rocm_wheels.wheel.draft import Draft
from rocm_wheels.wheel.reader import Wheel
from tests.support.files import write_wheel
from tests.support.finishing import stamped
from tests.support.gpu_files import dll


@pytest.mark.parametrize(
    ("built", "stamp", "expected"),
    [
        ("2.6.0", Stamp("rocm6.4.3"), "2.6.0+rocm6.4.3"),
        ("2.13.0a0", Stamp("rocm7", 2), "2.13.0a0.post2+rocm7"),
        ("2.13.0.dev1", Stamp("", 2), "2.13.0.post2.dev1"),
        (
            "1!3.4.0.post1+git1234abcd",
            Stamp("devrocm7.0.0.dev0.abc"),
            "1!3.4.0.post1+git1234abcd.devrocm7.0.0.dev0.abc",
        ),
    ],
)
def test_versions(built, stamp, expected):
    assert str(stamped_version(Version(built), stamp)) == expected


@pytest.mark.parametrize("own_suffix", ["", "+git1234abcd"])
def test_pip_resolves_a_set_whose_member_extended_its_own_version(tmp_path, own_suffix):
    built = write_wheel(tmp_path, "triton_rocm", {"triton/__init__.py": ""}, f"3.4.0{own_suffix}")
    triton = stamped(tmp_path, built, Stamp("rocm7.1", 2))
    torch = write_wheel(tmp_path, "torch", {"torch/__init__.py": ""}, requires=['Triton.ROCm==3.4.0; os_name != "nt"'])
    torch = stamped(tmp_path, torch, Stamp("rocm7.1", 2), {triton: built})
    assert conflicts({wheel.name: wheel for wheel in (torch, triton)}, "3.13") == []
    links = [f"--find-links={wheel.parent}" for wheel in (torch, triton)]
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-index", f"--target={tmp_path}/site"]
    subprocess.run([*pip, *links, torch], check=True)
    assert sorted(info.name for info in tmp_path.glob("site/*.dist-info")) == [
        "torch-1.0.post2+rocm7.1.dist-info",
        f"triton_rocm-3.4.0.post2{own_suffix + '.' if own_suffix else '+'}rocm7.1.dist-info",
    ]


def test_only_the_version_changes_and_the_record_follows(tmp_path):
    members = {
        "a/version.py": "__version__: str = \"1.0\"\ngit_version = '1.0'\n",
        "a/b/version.py": "__version__ = '9'\n",
        'a/＊, "odd".aks2': bytes(range(256)) * 9000,  # noqa: RUF001
        "a-1.0.data/scripts/run": "#!python\n",
    }
    with zipfile.ZipFile(stamped(tmp_path, write_wheel(tmp_path, "a", members), Stamp("lab"))) as wheel:
        content = {name: wheel.read(name) for name in wheel.namelist()}
    assert content["a/version.py"] == b"__version__: str = \"1.0+lab\"\ngit_version = '1.0'\n"
    assert content["a/b/version.py"] == b"__version__ = '9'\n"
    assert content["a-1.0+lab.data/scripts/run"] == b"#!python\n"
    assert b"\nVersion: 1.0+lab\n" in content["a-1.0+lab.dist-info/METADATA"]
    rows = list(csv.reader(content["a-1.0+lab.dist-info/RECORD"].decode().splitlines()))
    assert [row[0] for row in rows] == list(content)
    for name, digest, size in rows[:-1]:
        assert base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=") == hashlib.sha256(content[name]).digest()
        assert int(size) == len(content[name])


def test_an_unmet_pin_shows_both_versions(tmp_path):
    requires = ["torch==2.9.0", "numpy>=1", 'torch>=3; extra == "later"']
    wheels = [write_wheel(tmp_path, "vision", {}, requires=requires), write_wheel(tmp_path, "torch", {}, "2.9.1+rocm7")]
    assert conflicts({wheel.name: wheel for wheel in wheels}, "3.13") == [
        "vision-1.0-py3-none-any.whl requires torch==2.9.0, and torch is 2.9.1+rocm7."
    ]


def test_only_the_requirements_whose_markers_hold_count(tmp_path):
    requires = ['torch<2.5; python_version < "3.12"', 'torch<1; os_name == "nt"', 'torch<9; "extra" != os_name']
    torch, vision = write_wheel(tmp_path, "torch", {}, "2.6"), write_wheel(tmp_path, "vision", {}, requires=requires)
    wheels = {wheel.name: wheel for wheel in (torch, vision)}
    assert conflicts(wheels, "3.13") == []
    assert conflicts(wheels, "3.11") == [f"{vision.name} requires {requires[0]}, and torch is 2.6."]
    assert stamped(tmp_path, vision, None, {torch: torch}).name == vision.name


@pytest.mark.parametrize("stamp", [None, Stamp()])
@pytest.mark.parametrize("requires", [[], ["Torch>=2"], ['torch<2; python_version < "3.9"'], ['torch; extra == "x"']])
def test_a_supplier_is_pinned_whatever_the_wheel_required(tmp_path, stamp, requires):
    torch = write_wheel(tmp_path, "torch", {}, "2.6+rocm7")
    wheel = stamped(tmp_path, write_wheel(tmp_path, "a", {}, requires=requires), stamp, suppliers=[torch])
    with zipfile.ZipFile(wheel) as archive:
        (requirement,) = Wheel(archive, wheel.name).read_metadata().requirements_for("3.13")
    assert str(requirement).lower() == "torch==2.6+rocm7"


def test_stamping_does_not_hide_a_pin_that_the_sibling_fails(tmp_path):
    torch = stamped(tmp_path, built := write_wheel(tmp_path, "torch", {}, "2.9.1"), Stamp("rocm.07", 3))
    audio = write_wheel(tmp_path, "audio", {}, requires=["torch==2.6.0"])
    with pytest.raises(UserError, match=r"requires torch==2\.6\.0, and torch is 2\.9\.1\. "):
        stamped(tmp_path, audio, Stamp("rocm.07", 3), {torch: built})


def test_an_empty_stamp_still_pins_and_no_stamp_does_not(tmp_path):
    torch = write_wheel(tmp_path, "torch", {}, "2.9.1")
    for name, stamp, line in [("a", Stamp(), b"Requires-Dist: torch==2.9.1\n"), ("b", None, b"Requires-Dist: torch\n")]:
        wheel = stamped(tmp_path, write_wheel(tmp_path, name, {}, requires=["torch"]), stamp, {torch: torch})
        assert zipfile.Path(wheel, f"{name}-1.0.dist-info/METADATA").read_bytes().endswith(line)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a-1.0+git1+rocm7-py3-none-any.whl", "is not a name that pip accepts"),
        ("a-1.0+git1-py3-none-any.whl", r"has the version '1.0' in its METADATA, and 1.0\+git1 in its name"),
    ],
)
def test_a_name_and_metadata_that_disagree_are_refused(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        stamped(tmp_path, write_wheel(tmp_path, "a", {}), Stamp("lab"), name=name)


@pytest.mark.parametrize(
    ("rocm", "versions"), [("6.4.3", ">=6.4,<7"), ("7.13.0a20260630", ">=7.13,<8"), ("10.0.0.dev0+1a2b", ">=10.0,<11")]
)
def test_a_wheel_needs_its_rocm_or_a_later_one_of_that_major_version(rocm, versions):
    assert version_range(rocm) == versions


def test_only_rocm_7_is_held_to_amds_sonames_of_rocm_7():
    assert amds_other_soname("libamdhip64.so.6", "6.4.3") is None
    assert amds_other_soname("libamdhip64.so.6", "7.2.4") == "libamdhip64.so.7"


def test_what_a_project_says_of_an_external_requirement_stays(tmp_path):
    with zipfile.ZipFile(wheel := write_wheel(tmp_path, "a", {})) as archive:
        metadata = Wheel(archive, wheel.name).read_metadata()
    metadata.require_external("rocm", "==7.1")
    metadata.require_external("ROCm", ">=7.2,<8")
    assert metadata.content().endswith(b"Version: 1.0\nRequires-External: rocm (==7.1)\n")


@pytest.mark.parametrize(("needed", "expected"), [("amdhip64_7.dll", True), ("KERNEL32.dll", False)])
def test_a_windows_wheel_is_known_to_link_rocm_by_its_imports(tmp_path, needed, expected):
    members = {"a/cut.dll": dll({}, [needed])[:200], "a/ext.pyd": dll({}, [needed])}
    with zipfile.ZipFile(wheel := write_wheel(tmp_path, "a", members, tag="py3-none-win_amd64")) as archive:
        assert imports_rocm(Draft(archive, wheel.name, None)) == expected
