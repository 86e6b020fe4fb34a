"""Settings of this machine. None of them may change a wheel, so none is part of a cache key."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB

DEFAULT_COMPILE_CACHE_GIB = 20
# Where a step works when it runs on a remote worker, relative to the execution root.
IN_ACTION_FOLDER = "bazel-out/rocm-wheels-work"

# The first of these variables that is set decides the cache folder: its value, followed by the path given here.
_CACHE_PLACES = {
    "ROCM_WHEELS_CACHE": "",
    "XDG_CACHE_HOME": "rules_rocm",
    "LOCALAPPDATA": "rules_rocm",
    "HOME": ".cache/rules_rocm",
}


@dataclass(frozen=True)
class Host:
    cache: Path
    # None leaves the choice to the machine's cores and memory.
    jobs: int | None = None
    compile_cache_gib: int = DEFAULT_COMPILE_CACHE_GIB
    # The user's PATH, which Bazel withholds from actions. None stands for this process's own.
    search_path: str | None = None
    # The user's environment variables, as far as they are known. They name the remote caches, and may hold logins.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    # Where the steps' trees go, if not in `cache`.
    work: Path | None = None
    # The free space that one build's own files need. None leaves that to each recipe's estimate.
    build_gib: int | None = None

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Host":
        return cls(
            cache=_cache_folder(environment),
            environment=environment,
            search_path=environment.get("PATH") or None,
            jobs=_count(environment, "ROCM_WHEELS_JOBS"),
            compile_cache_gib=_count(environment, "ROCM_WHEELS_COMPILE_CACHE_GIB") or DEFAULT_COMPILE_CACHE_GIB,
            build_gib=_count(environment, "ROCM_WHEELS_BUILD_GIB"),
        )

    @classmethod
    def beside(cls, anchor: Path) -> "Host":
        """Reads the environment that Bazel saved next to `anchor`; see repositories/host.bzl."""
        saved = anchor.resolve().with_name("environment.json")
        if not saved.exists():
            return cls.on_worker(os.environ, Path(IN_ACTION_FOLDER).absolute())
        return cls.from_environment(json.loads(saved.read_text(encoding="utf-8")))

    @classmethod
    def on_worker(cls, environment: Mapping[str, str], own: Path) -> "Host":
        """Returns the settings on a remote worker, where the saved environment is missing because it is no input.

        Steps work in `own`, a folder inside the action, which the worker removes even if the action fails.
        """
        if not any(map(environment.get, _CACHE_PLACES)):
            print(
                "warning: this worker has no ROCM_WHEELS_CACHE, so each action unpacks the toolchain anew. Set it "
                "in the worker's environment, or with --action_env, to a folder that outlasts actions.",
                file=sys.stderr,
            )
            environment = {**environment, "ROCM_WHEELS_CACHE": str(own)}
        return replace(cls.from_environment(environment), work=own)

    @property
    def builds(self) -> Path:
        return (self.work or self.cache) / "builds"

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(p for p in (self.cache, *self.cache.parents) if p.exists())).free

    def require_disk(self, needed: int, purpose: str, variable: str = "ROCM_WHEELS_CACHE") -> None:
        if (free := self.free_bytes()) < needed:
            raise UserError(
                f"{purpose} needs {needed / GIB:.1f} GiB in {self.cache}, which has "
                f"{free / GIB:.1f} GiB free. Free some space, or set {variable} to a larger disk."
            )


def usable_cores() -> int:
    """Windows has no sched_getaffinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cache_folder(environment: Mapping[str, str]) -> Path:
    for name, suffix in _CACHE_PLACES.items():
        if value := environment.get(name):
            if not Path(value).is_absolute():
                raise UserError(f"{name} is {value!r}. Give it an absolute path.")
            return Path(value, suffix)
    raise UserError("HOME is not set, so there is no cache folder. Set ROCM_WHEELS_CACHE.")


def _count(environment: Mapping[str, str], name: str) -> int | None:
    value = environment.get(name, "").strip()
    if not value:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,4}", value):
        raise UserError(f"{name} is {value!r}. Give it a whole number from 1 to 99999, or unset it.")
    return int(value)
