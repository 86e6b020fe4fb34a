"""Which modules the import check tries, and which wheels it installs."""

import zipfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.importing.needs import Installable, declared_needs
from tests.support.files import write_wheel


@pytest.mark.parametrize(
    ("members", "modules"),
    [
        (["my_kit/__init__.py", "my_kit/a.py", "tests/__init__.py"], ["my_kit"]),
        (["kit/__init__.py", "one.py", "_private.py", "lib/libkit.so", "bin/a-b.py"], ["kit", "one"]),
        (["plugins/rocm/__init__.py", "plugins/rocm/a.py"], ["plugins.rocm"]),
        (["my_kit-1.0.data/platlib/ops.cpython-313-x86_64-linux-gnu.so", "my_kit-1.0.data/scripts/a.py"], ["ops"]),
        (["_native.abi3.so"], ["_native"]),
        (["gpu.so"], []),
    ],
)
def test_default_modules(tmp_path, members, modules):
    assert Installable.read(write_wheel(tmp_path, "My.Kit", dict.fromkeys(members, ""))).default_modules() == modules


def test_the_metadata_may_name_the_modules(tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "a-1-py3-none-any.whl", "w") as archive:
        archive.writestr("a-1.dist-info/METADATA", "Version: 1\nImport-Name: b.c\nImport-Name: _d; private\n")
        archive.writestr("a.py", "")
    assert Installable.read(wheel).default_modules() == ["b.c"]


def test_requirements_are_followed_through_extras_markers_and_cycles(tmp_path):
    requirements = {
        "top": ["Mid[fast]>=2", 'old; python_version < "3.12"', 'docs; extra == "docs"', "absent"],
        "mid": ["top", 'turbo; extra == "fast"', 'slow; extra == "slow"'],
        **dict.fromkeys(("docs", "old", "slow", "turbo"), ()),
    }
    top, *offered = (write_wheel(tmp_path, name, {}, requires=it) for name, it in requirements.items())
    offered.append(write_wheel(tmp_path, "mid", {}, "3"))
    needs = declared_needs([Installable.read(top)], offered, "3.13")
    assert [wheel.project for wheel in needs.wheels] == ["top", "mid", "turbo"]
    assert (needs.unmet, needs.undeclared) == (["absent"], ["docs", "old", "slow"])
    assert needs.mismatches == ["top requires mid>=2, and was tried with 1.0."]
    assert "old" not in declared_needs([Installable.read(top)], offered, "3.11").undeclared


def test_a_marker_that_cannot_be_evaluated_is_refused(tmp_path):
    wheel = Installable.read(write_wheel(tmp_path, "a", {}, requires=['b; os_name ~= "posix"']))
    with pytest.raises(UserError, match="has a marker that means nothing"):
        declared_needs([wheel], [], "3.13")


@pytest.mark.parametrize(("system", "needed"), [("Linux", "triton"), ("Windows", "colorama")])
def test_a_marker_is_judged_for_the_system_that_the_step_runs_on(tmp_path, monkeypatch, system, needed):
    monkeypatch.setattr("platform.system", lambda: system)
    requires = ['colorama; sys_platform == "win32"', 'triton; platform_system == "Linux"']
    top = Installable.read(write_wheel(tmp_path, "top", {}, requires=requires))
    assert [it.name for it in top.metadata.requirements_for("3.12")] == [needed]
