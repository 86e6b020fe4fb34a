"""An install that fails, is killed or meets another leaves the old environment or the whole new one."""

import errno
import multiprocessing
import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from rocm_wheels.base.errors import EXIT_FAILED, EXIT_INTERRUPTED, report_failures
from rocm_wheels.cli import install_wheels
from rocm_wheels.release.installing import install
from rocm_wheels.release.installing.environment import describe
from rocm_wheels.release.installing.journal import transaction
from tests.support.installing import snapshot

NO_SUCH_STEP = 99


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
