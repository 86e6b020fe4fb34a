"""The rocm-wheels command."""

import argparse
import os
from pathlib import Path

from absl import app
from absl.flags import argparse_flags

from rocm_wheels.commands import doctor, lock, progress
from rocm_wheels.errors import report_failures


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(
        prog="rocm-wheels", description="Tools for building ROCm wheels.", inherited_absl_flags=None
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {"doctor": doctor, "lock": lock, "progress": progress}.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, inherited_absl_flags=None)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    # absl wants its own flags parsed, though this command shows none of them.
    app.FLAGS.mark_as_parsed()
    return parser.parse_args(argv[1:])


def _run(arguments: argparse.Namespace) -> int:
    # `bazel run` starts a program far from the folder that the user's paths are relative to.
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY") or Path.cwd())
    return report_failures(lambda: arguments.run(arguments))


def main() -> None:
    app.run(_run, flags_parser=_parse)


if __name__ == "__main__":
    main()
