"""What the drivers are told of the Bazel that runs them, with no Bazel."""

import os
import subprocess

from rocm_wheels.compiling.remote_cache.outer_flags import VARIABLE
from tests.support.files import REPOSITORY, write_tree


def saved_environment(workspace, typed, rc="", *, wrapper=True):
    """The command line passes through the real wrapper, and the workspace has this repository's rc file."""
    files = {
        ".bazelrc": (REPOSITORY / ".bazelrc").read_text(),
        "user.bazelrc": rc,
        "bazel": f'#!/bin/sh\nprintf %s "${VARIABLE}"',
    }
    write_tree(workspace, files)
    environment = {"PATH": os.environ["PATH"], "HOME": str(workspace / "home"), "BAZEL_REAL": str(workspace / "bazel")}
    if wrapper:
        command = [REPOSITORY / "tools/bazel", "--nosystem_rc", *typed]
        environment[VARIABLE] = subprocess.check_output(command, cwd=workspace, env=environment, text=True)
    return environment | {"workspace": str(workspace)}
