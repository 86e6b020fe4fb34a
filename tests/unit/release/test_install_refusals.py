"""What an `.install` target refuses, leaving the environment as it was."""

import shlex
import zipfile

import pytest

from rocm_wheels.release.installing.journal import WORK_FOLDER
from tests.support.files import write_tree, write_wheel
from tests.support.installing import METADATA, PYTHON

CPYTHON = "cp" + PYTHON.replace(".", "")
WITHOUT_RECORD = {
    "setup.py develop": {"jax.egg-link": "{checkout}\n.", "easy-install.pth": "{checkout}\n"},
    "setup.py install": {
        "jax-0.1-py3.egg-info/PKG-INFO": METADATA,
        "jax-0.1-py3.egg-info/top_level.txt": "jax_plugins\n",
        "jax_plugins/another_makers.py": "",
    },
    "egg": {"jax-0.1-py3.egg/EGG-INFO/PKG-INFO": METADATA, "easy-install.pth": "./jax-0.1-py3.egg\n"},
}


@pytest.mark.parametrize("kind", WITHOUT_RECORD)
def test_what_has_no_record_is_left_to_pip(place, kind):
    checkout = write_tree(place.folder / "jax", {"jax.egg-info/PKG-INFO": METADATA})
    write_tree(place.site, {name: text.format(checkout=checkout) for name, text in WITHOUT_RECORD[kind].items()})
    place.offer(("jax", {"jax/new.py": ""}))
    command = shlex.split(place.refusal().partition("Remove it first: ")[2])
    assert command == [f"{place.prefix}/bin/python", "-m", "pip", "uninstall", "jax"]


def rewrite(wheel, edits):
    """Changes members and leaves RECORD alone. None deletes one."""
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | edits
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def retag(tag):
    return lambda wheel: wheel.rename(str(wheel).replace("py3-none-any", tag))


def holding(members):
    return lambda wheel: write_wheel(wheel.parent, "jaxlib", members, "2")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (retag("cp39-cp39-linux_x86_64"), f"has Python {PYTHON}. Build with --//config:python={PYTHON}"),
        (retag(f"{CPYTHON}-{CPYTHON}t-linux_x86_64"), f"another ABI: ENV has Python {PYTHON} as {CPYTHON}."),
        (retag(f"{CPYTHON}-{CPYTHON}-manylinux_2_99_x86_64"), "Build with a lower --//config:manylinux"),
        (retag("py3-none-win_amd64"), "another platform: ENV takes nothing newer than manylinux_2_"),
        (lambda wheel: rewrite(wheel, {"jaxlib-2.dist-info/METADATA": "Requires-Python: <3"}), "needs Python <3"),
        (lambda wheel: wheel.write_bytes(wheel.read_bytes()[:-30]), "not a sound wheel: File is not a zip"),
        (lambda wheel: rewrite(wheel, {"jaxlib/same.py": "2"}), "same.py does not have the hash"),
        (lambda wheel: rewrite(wheel, {"jaxlib/same.py": None}), "RECORD disagree on jaxlib/same.py"),
        (holding({"../outside.py": ""}), "../outside.py would lie outside"),
        (holding({"jaxlib-2.database/a": ""}), "is in no known folder"),
        (holding({"jaxlib-2.dist-info/entry_points.txt": "[console_scripts]\na = b"}), "entry points are malformed"),
        (
            holding({"jax/__init__.py": "other"}),
            "jax 2 and jaxlib 2 hold different files jax/__init__.py",
        ),
        (holding({"mine": ""}), "site-packages/mine is in the way"),
        (holding({"mine/notes/a": ""}), "mine/notes is in the way"),
        (holding({"linked/a.py": ""}), "site-packages/linked is a link"),
        (lambda wheel: write_wheel(wheel.parent, "jaxlib", {}, "3"), "are one project"),
        (lambda wheel: [file.unlink() for file in list(wheel.parent.iterdir())], "holds no wheel"),
    ],
)
def test_a_wheel_that_cannot_be_installed_changes_nothing(place, spoil, message):
    record = {"jaxlib-1.dist-info/RECORD": "jaxlib/same.py,,\n"}
    write_tree(place.site, {"jaxlib/same.py": "1", "mine/notes": "", **record})
    (place.site / "linked").symlink_to(write_tree(place.folder / "checkout", {"a.py": "mine"}))
    spoil(place.offer(("jax", {"jax/__init__.py": ""}, "2"), ("jaxlib", {"jaxlib/same.py": "1"}, "2")))
    assert message.replace("ENV", str(place.prefix)) in place.refusal()


def test_a_python_that_cannot_be_built_for_is_not_suggested(place):
    retag("cp39-cp39-linux_x86_64")(place.offer(("jax", {}), pythons=["3.8", "3.9"]))
    assert f"has Python {PYTHON}, and --//config:python takes only 3.8, 3.9. Give another --venv" in place.refusal()


def test_a_damaged_environment_is_refused(place):
    place.offer(("jax", {}))
    write_tree(place.site, {"jax-0.1.dist-info/METADATA": METADATA})
    assert "has no RECORD of the files of jax 0.1" in place.refusal()
    (place.prefix / "bin/python").unlink()
    assert "bin/python: No such file or directory. Repair" in place.refusal()
    write_tree(place.prefix, {"bin/python": "#!/bin/sh\necho no libpython >&2"})
    assert "does not work: no libpython" in place.refusal()
    for journal in ('{"format": 2}', "{"):
        write_tree(place.prefix, {f"{WORK_FOLDER}/journal.json": journal})
        assert "this version cannot read" in place.refusal()
