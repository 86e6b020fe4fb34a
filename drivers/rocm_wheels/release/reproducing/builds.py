"""Builds a target in an output base and a cache folder that no other build has used."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.remote_cache import outer_flags
from rocm_wheels.compiling.remote_cache.compiles import URL_VARIABLE
from rocm_wheels.release.reproducing.bazel import Bazel, run_aloud

_EXECUTION_ROOT = "execroot/_main"
_DEPENDENCIES = "dependencies"
# Both builds share these parts of the cache folder: files that are stored under their hash, and the job slots.
_ALWAYS_SHARED = ("downloads", "packages", "roots", "slots")
_COMPILE_CACHES = ("ccache", "sccache")
# These come after the user's flags, and so override them.
_NO_CACHES = ("--disk_cache=", "--remote_cache=", "--remote_executor=")


@dataclass(frozen=True)
class Conditions:
    # Relative to the scratch folder.
    folder: str
    umask: int
    locale: str
    time_zone: str
    jobs: int
    processors: Sequence[int]
    cached: bool

    def describe(self) -> str:
        return (
            f"{'your' if self.cached else 'no'} compile cache, jobs {self.jobs}, processors {len(self.processors)}, "
            f"umask {self.umask:03o}, LC_ALL={self.locale}, TZ={self.time_zone}"
        )


def two_conditions(host: Host, *, first_cached: bool, second_cached: bool) -> tuple[Conditions, Conditions]:
    jobs = host.jobs or measure_machine().jobs
    # Use one job fewer, since one more could run out of memory.
    other_jobs = jobs - 1 or 2
    processors = sorted(os.sched_getaffinity(0))
    # The two zones are 26 hours apart, so their dates always differ.
    return (
        Conditions("first", 0o022, "C.UTF-8", "WEST+12", jobs, processors, first_cached),
        Conditions(
            "second/at-greater-depth", 0o077, "C", "EAST-14", other_jobs, processors[-other_jobs:], second_cached
        ),
    )


def collect_dependencies(bazel: Bazel, steps: Sequence[str], scratch: Path) -> None:
    """Brings steps up to date in the user's own output base, with all its caches, and copies their outputs."""
    if not run_aloud([*bazel.build_command(steps), "--remote_download_outputs=toplevel"]):
        raise UserError("the dependencies do not build, so nothing was compared.")
    built = bazel.output_base() / _EXECUTION_ROOT
    for name in bazel.files(" + ".join(f'"{step}"' for step in steps)):
        (copy := scratch / _DEPENDENCIES / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(built / name, copy)


def build_apart(bazel: Bazel, target: str, conditions: Conditions, host: Host, scratch: Path) -> Path:
    """Builds the target and returns the execution root. To turn the compile cache off, `bazel.flags` must say so."""
    folder = scratch / conditions.folder
    cache, output_base = folder / "cache", folder / "bazel"
    cache.mkdir(parents=True)
    for name in (*_ALWAYS_SHARED, *(_COMPILE_CACHES if conditions.cached else ())):
        (host.cache / name).mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(host.cache / name)
    # Bazel puts a umask of its own in place of the user's, so each genrule's shell sets this one again.
    (start_up := folder / "umask.sh").write_text(f"umask {conditions.umask:03o}\n", encoding="utf-8")
    environment = {"LC_ALL": conditions.locale, "TZ": conditions.time_zone}
    flags = [
        *bazel.flags,
        *_NO_CACHES,
        "--experimental_convenience_symlinks=ignore",
        # Nothing needs the dependencies' own wheels to be finished.
        "--norun_validations",
        f"--repo_env=ROCM_WHEELS_CACHE={cache}",
        f"--repo_env={URL_VARIABLE}=off",
        f"--repo_env=ROCM_WHEELS_JOBS={conditions.jobs}",
        *(f"--action_env={name}={value}" for name, value in environment.items()),
        f"--action_env=BASH_ENV={start_up}",
        f"--action_env=ROCM_WHEELS_REUSE={scratch / _DEPENDENCIES}",
    ]
    # With --batch, no server is left running, and the actions inherit this process's settings.
    command = Bazel([*bazel.program, "--batch", f"--output_base={output_base}"], flags).build_command([target])
    print("+", shlex.join(command), file=sys.stderr, flush=True)
    # Without our wrapper to pass these flags on, JAX's own Bazel would use the caches that the rc files name.
    environment[outer_flags.VARIABLE] = "\n".join([os.getcwd(), *_NO_CACHES])
    with _only_on(conditions.processors):
        if not run_aloud(command, environment, conditions.umask):
            raise UserError(f"{target} does not build ({conditions.describe()}), so nothing was compared.")
    return output_base / _EXECUTION_ROOT


@contextlib.contextmanager
def _only_on(processors: Sequence[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, processors)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
