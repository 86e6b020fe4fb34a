"""Works out the cache flags of the user's own ("outer") Bazel, which does not pass them to its actions.

tools/overrides.sh passes on those of the command line, and the rc files are read here as Bazel reads them.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError

# Holds the folder that Bazel was started in, and then one word of its command line on each line.
VARIABLE = "ROCM_WHEELS_BAZEL_FLAGS"

_SYSTEM_RC = Path("/etc/bazel.bazelrc")
# From the least specific, as Bazel applies them.
_SECTIONS = ("always", "common", "build")
_HEIRS_OF_BUILD = ("run", "test")
_TAKE_VALUES = {
    "bazelrc",
    "config",
    "disk_cache",
    "remote_cache",
    "remote_cache_header",
    "remote_header",
    "remote_instance_name",
    "remote_proxy",
    "remote_timeout",
    "tls_certificate",
    "tls_client_certificate",
    "tls_client_key",
}
_MAX_NESTING = 32


@dataclass(frozen=True)
class OuterFlags:
    # Each flag's values, in the order that they took effect. `--noNAME` is the value "false".
    values: Mapping[str, Sequence[str]]
    folder: Path
    home: Path
    # False if Bazel was started without our wrapper, which is what passes the command line on.
    knows_command_line: bool

    def last(self, name: str) -> str | None:
        return self.values[name][-1] if name in self.values else None

    def is_on(self, name: str, default: bool = True) -> bool:
        value = self.last(name)
        return default if value is None else value.lower() in ("1", "true", "yes", "t", "y")

    def path(self, name: str) -> Path | None:
        value = self.last(name)
        return self.place(value) if value else None

    def place(self, value: str) -> Path:
        return self.home / value[2:] if value.startswith("~/") else self.folder / value


def read_outer_flags(environment: Mapping[str, str], workspace: Path) -> OuterFlags:
    folder, *typed = environment.get(VARIABLE, "").split("\n")
    home = Path(environment.get("HOME") or "/")
    startup = OuterFlags(_collect(_flags(typed)), Path(folder or workspace), home, bool(folder))
    defaults = {"system_rc": _SYSTEM_RC, "workspace_rc": workspace / ".bazelrc", "home_rc": home / ".bazelrc"}
    files = [file for flag, file in defaults.items() if startup.is_on(flag)]
    files += [startup.place(named) for named in environment.get("BAZELRC", "").split(",") if named]
    for named in startup.values.get("bazelrc", []):
        if named == "/dev/null":
            break
        files.append(startup.place(named))
    sections: dict[str, list[str]] = {}
    for file in [] if startup.is_on("ignore_all_rc_files", False) else files:
        for section, *words in _lines(file, workspace, 0):
            sections.setdefault(section, []).extend(words)
    commands = [*_SECTIONS, *(word for word in typed if word in _HEIRS_OF_BUILD)]
    by_config: dict[str, list[str]] = {}
    for command in commands:
        for section, words in sections.items():
            if section.partition(":")[0] == command:
                by_config.setdefault(section.partition(":")[2], []).extend(words)
    values = _collect(_expanded([*by_config.get("", []), *typed], by_config, 0))
    return OuterFlags(values, startup.folder, home, startup.knows_command_line)


def _lines(file: Path, workspace: Path, depth: int) -> Iterator[list[str]]:
    if depth > _MAX_NESTING:
        raise UserError(f"{file} lies over {_MAX_NESTING} imports deep. Import it more directly.")
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape") if file.is_file() else ""
    for line in re.sub(r"\\\r?\n", "", text).splitlines():
        match words := _split(line):
            case ["import" | "try-import", path]:
                yield from _lines(workspace / path.replace("%workspace%", str(workspace)), workspace, depth + 1)
            case [_, _, *_]:
                yield [word.replace("%workspace%", str(workspace)) for word in words]


def _split(line: str) -> list[str]:
    # Bazel lets the end of the line close a quote.
    for closing in ("", '"', "'"):
        try:
            return shlex.split(line + closing, comments=True)
        except ValueError:
            continue
    return []


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for word in rest:
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--"):
            continue
        if equals:
            yield name, value
        elif name in _TAKE_VALUES:
            yield name, next(rest, "")
        else:
            yield name.removeprefix("no"), str(not name.startswith("no")).lower()


def _expanded(words: Sequence[str], configs: Mapping[str, Sequence[str]], depth: int) -> Iterator[tuple[str, str]]:
    for name, value in _flags(words):
        if (name, value) == ("enable_platform_specific_config", "true"):
            yield from _expanded(["--config=linux"], configs, depth + 1)
        elif name != "config":
            yield name, value
        elif depth > _MAX_NESTING:
            raise UserError(f"--config={value} lies over {_MAX_NESTING} configs deep. Name it more directly.")
        else:
            yield from _expanded(configs.get(value, []) if value else [], configs, depth + 1)


def _collect(flags: Iterator[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in flags:
        values.setdefault(name, []).append(value)
    return values
