"""Runs a compiler with observer.c preloaded, and returns the paths and variables that the compiler asked for."""

import fcntl
import hashlib
import os
from collections import Counter
from typing import NamedTuple

from rocm_wheels.compiling.launcher.process import Outcome, first_to_reach, run, spawn
from rocm_wheels.compiling.launcher.settings import Settings

# Each note in the observer's log starts with one of these letters, which says how the name was used.
READ, WROTE, FOUND, MISSED, LISTED, RESOLVED = "r", "w", "l", "n", "d", "p"
SOUGHT_PROGRAM, RAN, STARTED, LINKED, LOADED, VARIABLE, UNCLEAR = "X", "x", "S", "L", "o", "e", "?"

_LOG_VARIABLE = "ROCM_WHEELS_OBSERVER"
_SOURCE = os.path.join(os.path.dirname(__file__), "observer.c")
BUILD_FLAGS = ("--no-default-config", "-shared", "-fPIC", "-O1", "-nostdlib", "-fno-builtin", "-w", "-fuse-ld=lld")


class UncacheableError(Exception):
    """A compile cannot be cached. The message is the reason that the build's report shows."""


class Observation(NamedTuple):
    outcome: Outcome
    stdout: bytes
    stderr: bytes
    # How often each note was made: a letter, and then a name.
    notes: Counter[str]

    def names(self, letter: str) -> list[str]:
        return [note[1:] for note in self.notes if note[0] == letter]

    def count(self, letter: str) -> int:
        return sum(times for note, times in self.notes.items() if note[0] == letter)


def observe(settings: Settings, argv: list[str]) -> Observation:
    library = _library(settings)
    with (
        open(os.memfd_create("notes", 0), "rb") as log,
        open(os.memfd_create("stdout"), "rb") as stdout,
        open(os.memfd_create("stderr"), "rb") as stderr,
    ):
        fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)
        streams = {1: stdout.fileno(), 2: stderr.fileno()}
        outcome = run(settings, argv, {_LOG_VARIABLE: str(log.fileno())}, streams=streams, preload=library)
        for file in (log, stdout, stderr):
            file.seek(0)
        notes = Counter(os.fsdecode(log.read()).split("\0")[:-1])
        del notes[LINKED + library]
        return Observation(outcome, stdout.read(), stderr.read(), notes)


def _library(settings: Settings) -> str:
    """Returns the observer's shared library, which is compiled once and shared by all builds on this machine."""
    with open(_SOURCE, "rb") as source:
        version = hashlib.sha256(source.read()).hexdigest()[:16]
    library = f"{settings['slots']}/observer-{version}.so"
    if not os.path.exists(library):
        with first_to_reach(f"{library}.lock"):
            # The linker writes to another name first, so no one sees a part of the file.
            build = [settings["compilers"]["clang"], *BUILD_FLAGS, _SOURCE, "-o", library]
            if not os.path.exists(library) and spawn(build, {"PATH": "/usr/bin"}, {})[0]:
                raise UncacheableError("the toolchain cannot build the launcher's observer")
    return library
