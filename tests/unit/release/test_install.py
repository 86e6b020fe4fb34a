"""The driver of the `.install` targets, on real environments. Real pip judges what it leaves."""

import errno
import json
import multiprocessing
import os
import py_compile
import shlex
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from rocm_wheels.base.errors import EXIT_FAILED, EXIT_INTERRUPTED, report_failures
from rocm_wheels.cli import install_wheels
from rocm_wheels.release.installing import install
from rocm_wheels.release.installing.environment import describe, find_prefix
from rocm_wheels.release.installing.journal import WORK_FOLDER, transaction
from tests.support.files import REPOSITORY, write_tree, write_wheel

PYTHON = "{}.{}".format(*sys.version_info)
CPYTHON = "cp" + PYTHON.replace(".", "")
SITE = f"lib/python{PYTHON}/site-packages"
NO_SUCH_STEP = 99
JAX = ["jax", "jaxlib", "jax-rocm*-plugin", "jax_rocm*_pjrt"]


def snapshot(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


class Place:
    """An environment with no pip, and a folder of wheels for it."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "my env"
        self.site = self.prefix / SITE
        self.wheels = folder / "wheels"
        self.request = folder / "request.json"
        venv.create(self.prefix, symlinks=True)
        self.offer()

    def offer(self, *wheels, replaces=JAX, pythons=(PYTHON,)):
        """Each wheel is the arguments of write_wheel. Returns the last."""
        shutil.rmtree(self.wheels, ignore_errors=True)
        self.wheels.mkdir()
        settings = {"python_flag": "--//config:python", "pythons": pythons, "manylinux_flag": "--//config:manylinux"}
        request = {"wheels": [str(self.wheels)], "replaces": replaces, "settings": settings}
        self.request.write_text(json.dumps(request))
        return [None, *(write_wheel(self.wheels, *wheel) for wheel in wheels)][-1]

    def command(self, *arguments):
        driver = [REPOSITORY / "drivers/launch.py", "rocm_wheels.cli.install_wheels"]
        return [sys.executable, *driver, f"--request={self.request}", *(arguments or ["--venv", self.prefix])]

    def install(self, *wheels, flags=(), env=None):
        if wheels:
            self.offer(*wheels)
        command = self.command("--venv", self.prefix, *flags)
        return subprocess.check_output(command, text=True, env=os.environ | (env or {})).splitlines()

    def refusal(self, *flags):
        before = snapshot(self.folder)
        result = subprocess.run(
            self.command("--venv", self.prefix, *flags), capture_output=True, text=True, check=False
        )
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (EXIT_FAILED, "", 1), result.stderr
        assert snapshot(self.folder) == before
        return result.stderr

    def python(self, *arguments, env=None):
        command = [self.prefix / "bin/python", *arguments]
        return subprocess.check_output(command, text=True, cwd="/", env=os.environ | (env or {})).strip()

    def pip(self, *arguments):
        """The tests' own pip runs in the environment's Python."""
        runner = Path(sys.prefix, SITE, "pip/__pip-runner__.py")
        return self.python(runner, "--isolated", "--disable-pip-version-check", *arguments)

    def projects(self):
        return sorted(path.stem for path in self.site.glob("*.dist-info"))


@pytest.fixture
def place(tmp_path, monkeypatch):
    # Without bytecode, which tools/test keeps in a folder of its own, starting Python is most of each test.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Place(tmp_path.resolve())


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


METADATA = "Metadata-Version: 2.1\nName: jax\nVersion: 0.1\n"
WITHOUT_RECORD = {
    "setup.py develop": {"jax.egg-link": "{checkout}\n.", "easy-install.pth": "{checkout}\n"},
    "setup.py install": {
        "jax-0.1-py3.egg-info/PKG-INFO": METADATA,
        "jax-0.1-py3.egg-info/top_level.txt": "jax_plugins\n",
        "jax_plugins/another_makers.py": "",
    },
    "egg": {"jax-0.1-py3.egg/EGG-INFO/PKG-INFO": METADATA, "easy-install.pth": "./jax-0.1-py3.egg\n"},
}


def test_an_editable_install_goes_and_its_checkout_stays(place):
    checkout = write_tree(place.folder / "jax", {"jax/old.py": ""})
    before = snapshot(checkout)
    record = f"__editable__.jax-0.1.pth,,\n{checkout}/jax/old.py,,\n"
    write_tree(place.site, {"__editable__.jax-0.1.pth": f"{checkout}\n"})
    write_tree(place.site / "jax-0.1.dist-info", {"METADATA": METADATA, "RECORD": record})
    assert place.install(("jax", {"jax/new.py": ""})) == ["Installed jax 1.0 in place of 0.1"]
    assert sorted(os.listdir(place.site)) == ["jax", "jax-1.0.dist-info"]
    assert snapshot(checkout) == before


@pytest.mark.parametrize("kind", WITHOUT_RECORD)
def test_what_has_no_record_is_left_to_pip(place, kind):
    checkout = write_tree(place.folder / "jax", {"jax.egg-info/PKG-INFO": METADATA})
    write_tree(place.site, {name: text.format(checkout=checkout) for name, text in WITHOUT_RECORD[kind].items()})
    place.offer(("jax", {"jax/new.py": ""}))
    command = shlex.split(place.refusal().partition("Remove it first: ")[2])
    assert command == [f"{place.prefix}/bin/python", "-m", "pip", "uninstall", "jax"]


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


def test_a_full_disk_changes_nothing(place):
    place.install(("jax", {"jax/old.py": ""}))
    place.offer(("jax", {"jax/big": bytes(4 << 20)}, "2"))
    small, after = place.folder / "small", place.folder / "after"
    small.mkdir()
    run = shlex.join(map(str, place.command("--venv", small / "env")))
    script = f'cp -a "$0" "$1/env"; {run}; status=$?; cp -a "$1/env" "$2"; exit $status'
    mounts = ["--dev-bind", "/", "/", "--size", str(1 << 20), "--tmpfs", small]
    command = ["bwrap", *mounts, "sh", "-c", script, place.prefix, small, after]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == EXIT_FAILED
    assert "stays as it was: [Errno 28] No space left on device. Free some space" in result.stderr
    assert snapshot(after) == snapshot(place.prefix)


def test_a_second_install_waits_for_the_first(place):
    place.offer(("jax", {}))
    with transaction(place.prefix) as first:
        folder = first.begin()
        second = subprocess.Popen(place.command(), stderr=subprocess.PIPE, text=True)
        assert second.stderr.readline() == f"Waiting for another install into {place.prefix}.\n"
        assert os.path.isdir(folder)
        assert place.projects() == []
    second.communicate()
    assert (second.returncode, place.projects()) == (0, ["jax-1.0"])


def with_fault(step, fault, body):
    """Runs `body` in a child that meets the fault at its STEP-th change to a folder. Returns the exit status."""

    def child():
        steps = []

        def hook(event, _):
            if event in ("os.mkdir", "os.remove", "os.rename", "os.rmdir"):
                steps.append(event)
                if len(steps) == step:
                    fault()

        sys.addaudithook(hook)
        status = report_failures(body)
        sys.exit(status if len(steps) >= step else NO_SUCH_STEP)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def disk_error():
    raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
def upgrade(place, monkeypatch):
    """Returns a function that restores an old environment, whose upgrade takes every kind of step."""
    old = {"jax/edited.py": "1", "jax/to_folder": "", "jax/to_file/a": ""}
    place.install(("jax", old), ("jaxlib", {}))
    (place.site / "jax/to_file").chmod(0o700)
    place.offer(("jax", {"jax/edited.py": "2", "jax/to_folder/a": "", "jax/to_file": ""}))
    original = shutil.copytree(place.prefix, place.folder / "original", symlinks=True)
    # Asking Python again at each of the many runs would take most of their time.
    environment = describe(place.prefix)
    monkeypatch.setattr(install, "describe", lambda _: environment)
    monkeypatch.setattr(sys, "argv", ["install", f"--request={place.request}", f"--venv={place.prefix}"])

    def restore():
        shutil.rmtree(place.prefix)
        return snapshot(shutil.copytree(original, place.prefix, symlinks=True))

    return restore


def recover(prefix):
    with transaction(prefix):
        pass


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (disk_error, EXIT_FAILED),
        (lambda: signal.raise_signal(signal.SIGINT), EXIT_INTERRUPTED),
        (lambda: signal.raise_signal(signal.SIGTERM), EXIT_INTERRUPTED),
        (kill, -signal.SIGKILL),
    ],
    ids=["error", "Ctrl-C", "SIGTERM", "SIGKILL"],
)
def test_a_fault_at_any_step_leaves_the_old_environment_or_the_whole_new_one(place, upgrade, fault, status):
    place.install()
    new = snapshot(place.prefix)
    undone = 0
    for step in range(1, 200):
        old = upgrade()
        if (ended := with_fault(step, fault, install_wheels.main)) == NO_SUCH_STEP:
            break
        assert ended in (0, status)
        if ended == 0 or fault is kill:
            recover(place.prefix)
        assert snapshot(place.prefix) in ([old, new] if fault is kill else [old] if ended else [new]), step
        undone += snapshot(place.prefix) == old
    assert ended == NO_SUCH_STEP
    assert undone > 15


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_next_run_undoes_a_killed_one_even_if_it_is_killed_too(place, upgrade):
    def kill_when_nearly_done():
        old = upgrade()

        def body():
            sys.addaudithook(lambda event, path: event == "os.remove" and str(path[0]).endswith(".json") and kill())
            install_wheels.main()

        assert with_fault(0, None, body) == -signal.SIGKILL
        assert (place.site / "jax/edited.py").read_text() == "2"
        return old

    for step in range(1, 200):
        old = kill_when_nearly_done()
        ended = with_fault(step, kill, lambda: recover(place.prefix))
        recover(place.prefix)
        assert snapshot(place.prefix) == old, step
        if ended == NO_SUCH_STEP:
            break
    assert 15 < step < 199

    kill_when_nearly_done()
    result = subprocess.run(place.command(), capture_output=True, text=True, check=True)
    assert result.stderr == "Undid an earlier install that was cut short.\n"
    assert result.stdout == "Removed jaxlib 1.0\nInstalled jax 1.0\n"
