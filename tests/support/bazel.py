"""Runs the real Bazel on copies of this repository."""

import collections
import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from rocm_wheels.base.files import remove_tree
from tests.support.files import REPOSITORY

EXAMPLE = "//examples/hip_extension"
GFX942 = "--//config:gfx=gfx942"
NO_IMPORT_CHECK = "--no//config:import_check"


def copy_repository(folder, source=REPOSITORY):
    ignored = shutil.ignore_patterns(".git", "bazel-*", "user.bazelrc", "__pycache__", ".*_cache", ".venv")
    return shutil.copytree(source, folder, ignore=ignored)


def fresh_cache(folder, also_shared=()):
    """Returns a cache folder with no compiles in it, which shares only the unpacked toolchain."""
    folder.mkdir()
    for name in ("packages", "roots", *also_shared):
        shared = Path(os.environ["ROCM_WHEELS_CACHE"], name)
        shared.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(shared)
    return folder


class Bazel:
    def __init__(self, workspace, bazelw, cache):
        self.workspace = workspace
        self.bazelw = bazelw
        self.cache = cache

    def command(self, verb, *arguments):
        return [self.bazelw, verb, "--noshow_progress", f"--repo_env=ROCM_WHEELS_CACHE={self.cache}", *arguments]

    def run(self, *arguments, fails=False, env=None):
        """Returns the finished process."""
        result = subprocess.run(
            self.command(*arguments),
            cwd=self.workspace,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        assert bool(result.returncode) == fails, result.stderr
        return result

    def info(self, key):
        return Path(self.run("info", key).stdout.strip())

    def lock(self, scratch, *options, env=None):
        """Runs `lock` and drops the copies that it keeps, so that Bazel must fetch the files itself."""
        kept = scratch / "kept"
        self.run("run", f"--run_under=env ROCM_WHEELS_CACHE={kept}", "//:lock", "--", *options, env=env)
        remove_tree(kept)

    def files(self, target, *flags):
        """Builds a target, and returns its files."""
        self.run("build", target, *flags)
        paths = self.run("cquery", target, "--output=files", *flags).stdout.splitlines()
        return [self.info("output_base" if path.startswith("external/") else "execution_root") / path for path in paths]

    def copies(self, target, *flags):
        """Counts, by file name, the configurations whose output some action of the target reads. Nothing is built."""
        inputs = re.findall(r"^  Inputs: \[(.*)\]$", self.run("aquery", f"deps({target})", *flags).stdout, re.M)
        paths = {path for line in inputs for path in line.split(", ") if path.startswith("bazel-out/")}
        return collections.Counter(os.path.basename(path) for path in paths)

    def wheels(self, folder):
        return sorted((self.workspace / "bazel-bin" / folder).glob("*.whl"))


@contextlib.contextmanager
def bazel_in(workspace, cache, bazelw=None):
    bazel = Bazel(workspace, bazelw or workspace / "bazelw", cache)
    try:
        yield bazel
    finally:
        output_base = bazel.info("output_base")
        bazel.run("shutdown")
        remove_tree(output_base)
