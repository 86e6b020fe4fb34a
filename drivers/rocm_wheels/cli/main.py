"""The rocm-wheels command."""

import argparse
import io
import os
import sys

from rocm_wheels.base.errors import report_failures
from rocm_wheels.cli.commands import (
    add,
    audit,
    build,
    cache_env,
    clean,
    detect,
    diff,
    doctor,
    init,
    lock,
    progress,
    publish,
    reproduce,
)

COMMANDS = {
    "add": add,
    "audit": audit,
    "build": build,
    "cache-env": cache_env,
    "clean": clean,
    "detect": detect,
    "diff": diff,
    "doctor": doctor,
    "init": init,
    "lock": lock,
    "progress": progress,
    "publish": publish,
    "reproduce": reproduce,
}


def main() -> int:
    # On Windows, redirected output is in a code page, which may lack letters of a path or of a wheel's member.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="rocm-wheels", description="Tools for building ROCm wheels.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments, other_words = parser.parse_known_args()
    if "other_words" in arguments:
        arguments.other_words = other_words
    elif other_words:
        parser.error(f"unrecognized arguments: {' '.join(other_words)}")
    # `bazel run` starts a program in its runfiles, but the user's paths are relative to where they ran it.
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY") or ".")
    return report_failures(lambda: arguments.run(arguments))


if __name__ == "__main__":
    sys.exit(main())
