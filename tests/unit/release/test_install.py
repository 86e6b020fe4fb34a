"""The driver of the `.install` targets, on real environments. Real pip judges what it leaves."""

import json
import os
import py_compile
import shlex
import subprocess
import sys

from rocm_wheels.base.errors import EXIT_FAILED
from rocm_wheels.release.installing.environment import find_prefix
from tests.support.files import write_tree
from tests.support.installing import METADATA, snapshot


def plugins(major, version):
    """JAX's wheels, which share the namespace package jax_plugins with other makers'."""
    plugin, pjrt = f"jax_rocm{major}_plugin", f"jax_rocm{major}_pjrt"
    return [
        ("jax", {"jax/__init__.py": f"V = '{version}'\n"}, version, [f"jaxlib=={version}"]),
        ("jaxlib", {"jaxlib/__init__.py": ""}, version),
        (plugin, {f"{plugin}/__init__.py": ""}, version, [f"{pjrt}=={version}"]),
        (pjrt, {f"jax_plugins/xla_rocm{major}/__init__.py": ""}, version),
    ]


def compile_in(site, name):
    source = site / name
    py_compile.compile(source, source.parent / f"__pycache__/{source.stem}.{sys.implementation.cache_tag}.pyc")


def test_what_pip_installed_is_replaced_and_pip_can_check_and_remove_the_result(place):
    """Plugins for other ROCm major versions have other project names, and must be removed too."""
    cuda = ("jax_cuda12_pjrt", {"jax_plugins/xla_cuda12/__init__.py": ""})
    place.offer(*plugins(60, "0.4"), *plugins(7, "0.4")[2:], cuda)
    empty = snapshot(place.prefix)
    place.pip("install", "--no-index", "--no-compile", *place.wheels.iterdir())
    compile_in(place.site, "jax_plugins/xla_rocm7/__init__.py")
    tool = {
        "tool.py": "import sys\ndef main(): print(sys.prefix)\n",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
        "tool-1.0.data/scripts/plain": "#!python\nimport tool; tool.main()\n",
        "tool-1.0.data/data/share/tool/é, b.txt": "",
        "tool-1.0.data/headers/tool.h": "",
    }
    assert place.install(*plugins(10, "0.11"), ("tool", tool)) == [
        *(f"Removed jax-rocm{major}-{kind} 0.4" for major in (60, 7) for kind in ("pjrt", "plugin")),
        "Installed jax 0.11 in place of 0.4",
        "Installed jax-rocm10-pjrt 0.11",
        "Installed jax-rocm10-plugin 0.11",
        "Installed jaxlib 0.11 in place of 0.4",
        "Installed tool 1.0",
    ]
    assert sorted(os.listdir(place.site / "jax_plugins")) == ["xla_cuda12", "xla_rocm10"]
    for script in ("tool", "plain"):
        assert subprocess.check_output([place.prefix / "bin" / script], text=True) == f"{place.prefix}\n"
    listed = {item["name"]: item["version"] for item in json.loads(place.pip("list", "--format=json"))}
    assert listed == {"jax_cuda12_pjrt": "1.0", "tool": "1.0"} | {wheel[0]: "0.11" for wheel in plugins(10, "")}
    assert place.pip("check") == "No broken requirements found."
    place.pip("uninstall", "--yes", *listed)
    assert [name for name in snapshot(place.prefix).keys() - empty if (place.prefix / name).is_file()] == []


def test_keep_old_keeps_only_what_has_another_name(place):
    place.install(*plugins(7, "0.8"))
    assert "Kept jax-rocm7-pjrt 0.8" in place.install(*plugins(10, "0.11"), flags=["--keep-old"])
    kept = ["jax_rocm7_pjrt-0.8", "jax_rocm7_plugin-0.8"]
    assert place.projects() == sorted(kept + [f"{wheel[0]}-0.11" for wheel in plugins(10, "")])


def test_a_file_of_a_project_that_stays_is_neither_removed_nor_overwritten(place):
    shared = {"shared/__init__.py": ""}
    place.install(("pytorch_triton_rocm", {"triton/__init__.py": "old", **shared}), ("other", shared))
    place.offer(("triton", {"triton/__init__.py": "new"}), replaces=["pytorch-triton*"])
    assert "triton/__init__.py, which belongs to pytorch-triton-rocm 1.0" in place.refusal("--keep-old")
    place.install()
    assert place.projects() == ["other-1.0", "triton-1.0"]
    assert (place.site / "triton/__init__.py").read_text() == "new"
    assert (place.site / "shared/__init__.py").exists()


def test_only_files_that_differ_are_written(place):
    files = {f"pkg/{name}.py": "V = 1\n" for name in ("same", "edited", "damaged", "deleted", "dropped")}
    place.install(("pkg", files))
    for name in files:
        compile_in(place.site, name)

    def inodes():
        return {path.name: path.stat().st_ino for path in place.site.rglob("*")}

    before = inodes()
    assert place.install() == ["Already installed: pkg 1.0"]
    assert inodes() == before

    damaged = place.site / "pkg/damaged.py"
    status = damaged.stat()
    damaged.write_text("V = 3\n")
    os.utime(damaged, ns=(status.st_atime_ns, status.st_mtime_ns))
    (place.site / "pkg/deleted.py").unlink()
    assert place.install() == ["Installed pkg 1.0"]
    assert damaged.read_text() == (place.site / "pkg/deleted.py").read_text() == "V = 1\n"

    del files["pkg/dropped.py"]
    place.install(("pkg", files | {"pkg/edited.py": "V = 2\n"}))
    assert place.python("-c", "import pkg.edited; print(pkg.edited.V)") == "2"
    assert [path.name.partition(".")[0] for path in place.site.rglob("*.pyc")] == ["same"]
    assert inodes()["same.py"] == before["same.py"]
    assert "dropped.py" not in inodes()


def test_requirements_are_named_with_a_command_and_left_to_the_user(place):
    place.install(
        ("numpy", {}, "1.0"),
        ("rocm", {}, "7.0", ["rocm-sdk-libraries==7.0; extra == 'libraries'", "rocm-sdk-devel; extra == 'devel'"]),
        ("xformers", {}, "1.0", ["torch==2.5", "jaxlib", "unrelated"]),
        ("jaxlib", {}),
    )
    requires = ["numpy>=2", "sympy; os_name == 'posix'", "old; python_version < '3'", "rocm[libraries]==7.0"]
    python = shlex.quote(str(place.prefix / "bin/python"))
    assert place.install(("torch", {}, "2.9+rocm7.0", [*requires, "optree; extra == 'optree'"]))[2:] == [
        "warning: xformers 1.0 requires torch==2.5, and the environment has 2.9+rocm7.0.",
        "warning: xformers 1.0 requires jaxlib, which is missing.",
        "torch requires numpy>=2, and the environment has 1.0.",
        "torch requires sympy, which is missing.",
        "rocm requires rocm-sdk-libraries==7.0, which is missing.",
        "To add them:",
        f"  uv pip install --python {python} 'numpy>=2' sympy",
        "To add AMD's packages, with the URL of AMD's index:",
        f"  uv pip install --python {python} --index-url URL rocm-sdk-libraries==7.0",
    ]
    assert "numpy-1.0" in place.projects()
    assert place.install(("pip", {}), ("a", {}, "1", ["b"]))[-1] == f"  {python} -m pip install b"


def test_a_copy_that_hides_the_new_one_is_named_and_left_alone(place):
    outside = write_tree(place.folder / "outside", {"jax-0.1.dist-info/METADATA": "Name: jax\nVersion: 0.1\n"})
    lines = place.install(("jax", {}), env={"PYTHONPATH": str(outside)})
    assert lines[-1] == f"warning: Python will import jax 0.1 from {outside}, outside the environment."
    assert (outside / "jax-0.1.dist-info/METADATA").exists()


def test_an_editable_install_goes_and_its_checkout_stays(place):
    checkout = write_tree(place.folder / "jax", {"jax/old.py": ""})
    before = snapshot(checkout)
    record = f"__editable__.jax-0.1.pth,,\n{checkout}/jax/old.py,,\n"
    write_tree(place.site, {"__editable__.jax-0.1.pth": f"{checkout}\n"})
    write_tree(place.site / "jax-0.1.dist-info", {"METADATA": METADATA, "RECORD": record})
    assert place.install(("jax", {"jax/new.py": ""})) == ["Installed jax 1.0 in place of 0.1"]
    assert sorted(os.listdir(place.site)) == ["jax", "jax-1.0.dist-info"]
    assert snapshot(checkout) == before


def test_nothing_is_written_or_removed_through_a_link_inside_the_environment(place):
    checkout = write_tree(place.prefix / "src/jax", {"mine.py": "my work"})
    (place.site / "jax").symlink_to(checkout)
    write_tree(place.site / "jax-0.1.dist-info", {"METADATA": METADATA, "RECORD": "jax/mine.py,,\n"})
    place.offer(("jax", {"jax/mine.py": "theirs"}))
    assert "site-packages/jax is a link" in place.refusal()
    place.install(("jax", {"elsewhere.py": ""}))
    assert (checkout / "mine.py").read_text() == "my work"


def test_a_script_keeps_its_docstring_in_a_path_with_a_space(place):
    script = '#!python\n"""Greets."""\nfrom __future__ import annotations\nimport sys\nprint(__doc__, sys.argv[1:])\n'
    place.install(("tool", {"tool-1.0.data/scripts/greet": script}))
    result = subprocess.run([place.prefix / "bin/greet", "a b"], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("Greets. ['a b']\n", "")


def test_the_environment_is_found_as_people_name_it(place, monkeypatch):
    monkeypatch.setenv("HOME", str(place.folder))
    (place.folder / "link").symlink_to(place.prefix)
    here = {"BUILD_WORKING_DIRECTORY": str(place.wheels), "VIRTUAL_ENV": "/absent"}
    for text in ("~/my env", "../my env/", "../link", "../my env/bin", "~/my env/bin/python", "../link/bin/activate"):
        assert find_prefix(text, here) == place.prefix
    conda = write_tree(place.folder / "conda", {"conda-meta/history": ""})
    assert find_prefix(None, {"VIRTUAL_ENV": str(place.prefix), "CONDA_PREFIX": str(conda)}) == place.prefix
    assert find_prefix(None, {"VIRTUAL_ENV": "", "CONDA_PREFIX": str(conda)}) == conda

    for arguments, variables, message in [
        (["--keep-old"], {"CONDA_PREFIX": str(conda), "CONDA_DEFAULT_ENV": "base"}, "no environment is active"),
        (["--keep-old"], here, "VIRTUAL_ENV is '/absent', which does not exist"),
        (["--venv", "."], here, "--venv is '.', which has no pyvenv.cfg"),
        (["--venv="], {"BUILD_WORKING_DIRECTORY": str(place.prefix)}, "--venv is ''"),
    ]:
        environment = os.environ | {"VIRTUAL_ENV": ""} | variables
        result = subprocess.run(place.command(*arguments), env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == EXIT_FAILED
        assert message in result.stderr
