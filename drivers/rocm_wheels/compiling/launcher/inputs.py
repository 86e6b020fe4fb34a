"""Turns the observer's log of a compiler run into facts, and marks the run uncacheable if facts cannot describe it."""

import os
import stat
from collections import Counter
from typing import NamedTuple

from rocm_wheels.compiling.launcher import facts, observer
from rocm_wheels.compiling.launcher.facts import Facts, Present, find_program, is_in_rootfs
from rocm_wheels.compiling.launcher.observer import Observation, UncacheableError
from rocm_wheels.compiling.launcher.process import SCRATCH

# A compiler asks for these to learn about itself, and how many threads to start.
_ABOUT_THE_MACHINE = ("/dev/null", "/dev/urandom", "/proc/self/exe", "/proc/cpuinfo", "/proc/meminfo")
_ABOUT_THE_MACHINE_FOLDERS = ("/sys/devices/system/", "/sys/fs/cgroup/")
_OPEN_FILES = "/proc/self/fd"
# These differ between runs and are ignored. The files found through PATH, and the current folder, are keyed apart.
_IDLE_VARIABLES = {"PATH", "PWD", "TMPDIR", "TMP", "TEMP", "TEMPDIR", "MAKEFLAGS"}
CHANGED = "an input changed during the compile"


class Inputs(NamedTuple):
    facts: Facts
    # How often each file was opened, by its device and inode.
    openings: Counter[str]
    # The device and inode of each file whose content is among the facts, by path.
    identities: dict[str, str]


def identity_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def inputs_of(seen: Observation, compiler: str, outputs: list[str], present: Present) -> Inputs:
    """`outputs` are the only files that the run may have left behind."""
    _check_complete(seen, compiler)
    own = _own_files(seen, outputs)
    found = Inputs({}, Counter(), {})
    on_path = set(os.get_exec_path())
    for note, times in seen.notes.items():
        letter, name = note[0], note[1:]
        if letter == observer.VARIABLE:
            names = [] if name in _IDLE_VARIABLES else [facts.VARIABLE + name]
        elif name in own or _is_about_the_machine(letter, name):
            continue
        elif letter == observer.MISSED:
            found.facts[facts.KIND + name] = facts.ABSENT
            continue
        elif letter == observer.SOUGHT_PROGRAM:
            folder, program = os.path.split(name)
            names = [facts.KIND + name, *([facts.PROGRAM + program] if folder in on_path else [])]
        elif letter in (observer.READ, observer.FOUND, observer.LOADED, observer.LINKED):
            names = _note_file(found, letter, name, times)
        else:
            names = [_PLAIN_NOTES[letter] + name] if letter in _PLAIN_NOTES else []
        for each in names:
            found.facts.setdefault(each, present[each])
    check_untouched(found.facts, seen.outcome.started)
    return found


def check_untouched(known: Facts, since: float) -> None:
    """A file is hashed after the compiler read it, so it must not have changed in between."""
    for name in known:
        if name[0] == facts.CONTENT and not is_in_rootfs(path := name[1:]):
            try:
                if max(os.stat(path).st_ctime, os.lstat(path).st_ctime) < since:
                    continue
            except OSError:
                pass
            raise UncacheableError(CHANGED)


_PLAIN_NOTES = {observer.LISTED: facts.LISTING, observer.RESOLVED: facts.REAL_PATH, observer.RAN: facts.PROGRAM}


def _note_file(found: Inputs, letter: str, path: str, times: int) -> list[str]:
    if letter == observer.LINKED and is_in_rootfs(path):
        return []
    try:
        status = os.stat(path)
    except OSError:
        if letter == observer.FOUND and os.path.islink(path):
            return [facts.KIND + path]
        raise UncacheableError(CHANGED) from None
    is_file = stat.S_ISREG(status.st_mode)
    # Hash a project's file even if it was only stat'ed: clang checks a module's headers by size and time alone.
    if stat.S_ISDIR(status.st_mode) or (letter == observer.FOUND and (is_in_rootfs(path) or not is_file)):
        return [facts.KIND + path]
    if not is_file:
        raise UncacheableError("it reads a pipe or a device")
    found.identities[path] = identity_of(status)
    found.openings[found.identities[path]] += 0 if letter == observer.FOUND else times
    return [facts.CONTENT + path]


def _is_about_the_machine(letter: str, path: str) -> bool:
    if path.startswith(_OPEN_FILES):
        return letter != observer.READ
    return path in _ABOUT_THE_MACHINE or path.startswith(_ABOUT_THE_MACHINE_FOLDERS)


def _check_complete(seen: Observation, compiler: str) -> None:
    if seen.count(observer.STARTED) <= seen.count(observer.RAN):
        raise UncacheableError("it runs a program that cannot be observed")
    if seen.names(observer.UNCLEAR) or any("/" not in name for name in seen.names(observer.LOADED)):
        raise UncacheableError("it uses a path that cannot be followed")
    for name in (*seen.names(observer.RAN), *seen.names(observer.STARTED)):
        if not is_in_rootfs(path := find_program(name)) and os.path.dirname(path) != os.path.dirname(compiler):
            raise UncacheableError("it runs a program from outside the toolchain")


def _own_files(seen: Observation, outputs: list[str]) -> set[str]:
    """Returns the paths that are no inputs: temporary files and outputs."""
    written = set(seen.names(observer.WROTE))
    expected = {os.path.realpath(output) for output in outputs}
    for path in written:
        if path != os.devnull and os.path.realpath(path) not in expected and os.path.lexists(path):
            raise UncacheableError("it writes further files")
    scratch = [os.path.dirname(output) for output in outputs if output.startswith(SCRATCH)]
    return {*written, *expected, *outputs, *map(os.path.abspath, outputs), *scratch}
