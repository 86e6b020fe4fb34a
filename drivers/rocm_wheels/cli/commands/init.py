"""Makes the current folder a Bazel repository that uses these rules. It replaces no file."""

import argparse
import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.declaration import module_head
from rocm_wheels.cli.declaring.packing import pack_rules
from rocm_wheels.cli.declaring.repository import Changes, build_file, text_of, uses_the_rules
from rocm_wheels.cli.declaring.rules import Rules, find_rules
from rocm_wheels.cli.declaring.starlark import literal
from rocm_wheels.cli.linux_only import require_linux

RULES_FOLDER = "third_party/rules_rocm"

_BAZELW = f"""\
#!/usr/bin/env bash
# Runs Bazel, and installs it first if this machine has none.
exec "$(dirname "$(readlink -f "${{BASH_SOURCE[0]}}")")/{RULES_FOLDER}/bazelw" "$@"
"""
# Those that the rules' messages tell a user to run.
_COMMANDS = ["clean", "detect", "doctor", "progress"]
_RC = f"import %workspace%/{RULES_FOLDER}/.bazelrc"
_ALIASES = """\
# With these, //{package}:NAME stands for @rules_rocm//{package}:NAME, as in the manual.
[
    alias(
        name = name,
        actual = "@rules_rocm//{package}:" + name,
        tags = ["manual"],
    )
    for name in {names}
]
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"To upgrade the rules, delete {RULES_FOLDER} and run this again."


def run(arguments: argparse.Namespace) -> None:
    require_linux("init")
    top, rules = Path.cwd(), find_rules(Host.from_environment(os.environ))
    if (top / "rules_rocm/defs.bzl").exists():
        raise UserError(f"{top} is rules_rocm itself. Run this in the repository that is to use it.")
    changes = Changes(top)
    if not (top / RULES_FOLDER).exists():
        changes.create(top / RULES_FOLDER, lambda folder: _copy_rules(rules, folder))
    if not (top / "bazelw").exists():
        changes.create(top / "bazelw", _write_bazelw)
    elif RULES_FOLDER not in text_of(top / "bazelw"):
        print(f"Keeping your own bazelw. The one that goes with these rules is {RULES_FOLDER}/bazelw.")
    if not (top / ".bazelversion").exists():
        changes.copy(top / ".bazelversion", rules.folder / ".bazelversion")
    if not uses_the_rules(top):
        changes.append(top / "MODULE.bazel", module_head(RULES_FOLDER))
    _add_aliases(
        changes, "config", re.findall(r'_flag\(\n    name = "(\w+)"', text_of(rules.folder / "config/BUILD.bazel"))
    )
    _add_aliases(changes, "", _COMMANDS)
    changes.append_missing(top / ".bazelrc", [_RC])
    changes.append_missing(top / ".bazelignore", [RULES_FOLDER])
    changes.append_missing(top / ".gitignore", ["/bazel-*", "/user.bazelrc", f"!/{RULES_FOLDER}/**"])
    print(*changes.apply() or ["Everything is in place already."], sep="\n")
    print("Next, declare a project with `rocm-wheels add SPEC`.")


def _copy_rules(rules: Rules, folder: Path) -> None:
    # A folder that an interrupted run had left would pass for a whole one.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        pack_rules(rules.folder, archive := Path(scratch, "rules.tar"))
        with tarfile.open(archive) as tar:
            tar.extractall(unpacked := Path(scratch, "rules"), filter="data")
        shutil.move(unpacked, folder)


def _write_bazelw(file: Path) -> None:
    file.write_text(_BAZELW, encoding="utf-8")
    file.chmod(0o755)


def _add_aliases(changes: Changes, package: str, names: list[str]) -> None:
    file = build_file(changes.top / package)
    if f'"@rules_rocm//{package}:"' in (present := text_of(file)):
        return
    if own := [name for name in names if re.search(rf"""\bname\s*=\s*["']{name}["']""", present)]:
        print(f"{file} has its own {', '.join(own)}. For those of the rules, write @rules_rocm//{package}:NAME.")
    changes.append(file, _ALIASES.format(package=package, names=literal(sorted({*names} - {*own}), "    ")))
