"""Checks for what pip or uv would refuse while it unpacks a wheel and writes its scripts."""

import configparser
import posixpath
import re
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.reader import DistInfo

_SCHEMES = ("data", "headers", "platlib", "purelib", "scripts")
_DATA_MEMBER = re.compile(r"[^/]+\.data/(.*)", re.S)
_CONTROL_CHARACTER = re.compile(r"[\0-\x1f\x7f-\x9f]")
_MAX_NAME_BYTES = 255
_CALLABLE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*\s*(\[[^\[\]]+\])?")
_INTERPRETER = re.compile(r"(python[w3]?|python3\.\d+t?|pythonw3\.\d+t|graalpy|pypy[23]?)(\.py|\.exe)?", re.I)
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


def check_installing(info: DistInfo) -> Iterator[Finding]:
    problems: dict[str, list[str]] = {}
    for problem, member in _unplaceable(info):
        problems.setdefault(problem, []).append(member)
    for problem, members in problems.items():
        yield Finding(Code.MEMBER_NAME, f"{problem}: {listed(members)}. Move or rename each.", members[0])
    for message in _entry_point_faults(info.entry_points):
        yield Finding(Code.METADATA, f"Its entry_points.txt {message}. Correct the project's scripts.")
    if not _is_readable(wanted := info.requires_python):
        yield Finding(Code.METADATA, f"It has the Requires-Python {wanted!r:.200}, which uv cannot read. Correct it.")
    for name in info.not_utf8:
        yield Finding(Code.METADATA, f"Its {name} is not UTF-8, so installers cannot read it. Write it as UTF-8.")


def _is_readable(specifiers: str) -> bool:
    """uv forgives stray quotes, commas and wildcards, as old wheels have them."""
    mended = re.sub(r"(?<=\d)\s*(?=[<>=~]|!=)", ",", re.sub(r"\.?\*|['\"]", "", specifiers[:1024]))
    try:
        SpecifierSet(mended)
    except InvalidSpecifier:
        return False
    return True


def _unplaceable(info: DistInfo) -> Iterator[tuple[str, str]]:
    folders = {member.rpartition("/")[0] for member in info.members}
    for deepest in list(folders):
        folder = deepest
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            folders.add(folder)
    for member in info.members:
        if member in folders:
            yield "These are both a file and a folder", member
        if _CONTROL_CHARACTER.search(member):
            yield "uv installs no name with a control character", member
        if len(encoded := member.encode()) > _MAX_NAME_BYTES and max(map(len, encoded.split(b"/"))) > _MAX_NAME_BYTES:
            yield f"File systems take no name of over {_MAX_NAME_BYTES} bytes", member
        if data := _DATA_MEMBER.fullmatch(member):
            scheme, _, path = data[1].partition("/")
            if scheme not in _SCHEMES or not path:
                yield f"In a .data folder, installers take only the folders {', '.join(_SCHEMES)}", member
            elif scheme == "scripts" and "/" in path:
                yield "uv takes no folder among a wheel's scripts", member
            elif posixpath.dirname(data[1]) in ("scripts", "data/bin") and _is_interpreter(member):
                yield "uv lets no script replace Python itself", member


def _is_interpreter(path: str) -> bool:
    return bool(_INTERPRETER.fullmatch(posixpath.basename(path)))


def _entry_point_faults(text: str) -> Iterator[str]:
    parser = configparser.RawConfigParser(delimiters="=", strict=False)
    # Names keep their case.
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        # Imitate installers, which ignore entries before the first group and take an indented line as a new entry.
        parser.read_string("\n".join(["[none]", *(line.strip() for line in text.splitlines())]))
    except configparser.Error:
        yield "has a line that is neither [group] nor name = value"
        return
    for group in filter(parser.has_section, _SCRIPT_GROUPS):
        for name, value in parser.items(group):
            if not _CALLABLE.fullmatch(value):
                yield f"gives the script {name!r:.200} as {value!r:.200}, and installers need module:function"
            if posixpath.normpath(name).partition("/")[0] in ("", ".", ".."):
                yield f"has the script {name!r:.200}, which would lie outside the scripts' folder"
            elif _INTERPRETER.fullmatch(name):
                yield f"has the script {name!r}, and uv lets none replace Python itself"
