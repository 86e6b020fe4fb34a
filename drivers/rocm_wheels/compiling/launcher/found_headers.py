"""Precompiles a lead (see leads.py) and compiles with it, if that saves time and leaves the file's tokens the same."""

import functools
import os
import re

from rocm_wheels.compiling.launcher.arguments import DEVICE_ONLY, find_source, header_flags, without_dependencies
from rocm_wheels.compiling.launcher.device_variables import first_device_variable
from rocm_wheels.compiling.launcher.digests import digest
from rocm_wheels.compiling.launcher.facts import is_in_rootfs
from rocm_wheels.compiling.launcher.header_store import (
    HEADER,
    MESSAGES,
    in_use,
    is_mishap,
    precompile_once,
    read_if_there,
    saved_text,
)
from rocm_wheels.compiling.launcher.initialisers import precompile_without_initialisers
from rocm_wheels.compiling.launcher.key import Command, Reading, digest_of, preprocessing_flags, scan
from rocm_wheels.compiling.launcher.leads import Lead
from rocm_wheels.compiling.launcher.observer import Observation, UncacheableError, observe
from rocm_wheels.compiling.launcher.plain_flags import keyed_flags
from rocm_wheels.compiling.launcher.precompiled import INSTANTIATE, precompile_command
from rocm_wheels.compiling.launcher.preprocessed import summarise
from rocm_wheels.compiling.launcher.settings import Settings, is_gcc
from rocm_wheels.compiling.launcher.survival import survives_precompiling

# A part of each key that has a lead. Raise it when a lead that was used is no longer, or gives another object.
LEADS_VERSION = 2

# Costs, as shares of the time that parsing the same text takes.
_PRECOMPILING, _LOADING, _CHECKING = 1.35, 0.1, 0.15
# What a smaller saving, in bytes of preprocessed text, gains is lost in starting the further compilers.
_LEAST_SAVING = 50_000
# Most of a project's macros start alike, so the headers are searched once for each start of this length.
_COMMON_START = 6

_ENTRY = re.compile(rb'\n# 1 "([^<\n][^\n]*)" 1')
_RETURN = re.compile(rb'\n# (\d+) "([^\n]*)" 2')
_WORD = re.compile(rb"[\w\x80-\xff]+")
_MACRO_FLAG = re.compile(r"-D(\w+)(?:=(.*))?")


def choose_lead(leads: list[Lead], reading: Reading, command: Command, settings: Settings) -> Lead | None:
    """Returns the lead that saves each of its users the most, counting their share of precompiling it."""
    # GCC takes a precompiled header only before any other.
    comes_second = is_gcc(settings, command.compiler) and "-include" in command.arguments
    if not leads or not reading.is_plain or comes_second:
        return None
    limit = first_device_variable(reading.output) if command.hip else len(reading.output)

    def saving(lead: Lead) -> float:
        end, share = _end_of(lead, reading.output), 1 - _LOADING - _PRECOMPILING / lead.users
        return end * share - len(reading.output) * _CHECKING if end <= limit else 0

    return best if saving(best := max(leads, key=saving)) > _LEAST_SAVING else None


def compile_with_lead(settings: Settings, command: Command, lead: Lead, reading: Reading) -> Observation | None:
    """Returns None if the file must be compiled without. It leaves the dependency file as preprocessing wrote it."""
    source = find_source(command.arguments)
    flags = header_flags(without_dependencies(command.arguments), source)
    files = _entered(reading.output[: _end_of(lead, reading.output)])
    texts = [os.fsencode(lead.directives), *map(read_if_there, files)]
    flags, later_macros = _without_unused_macros(flags, texts)
    lead_file, macros = (saved_text(settings, text) for text in (lead.directives, f"// Macros\n{later_macros}"))

    # This is what the compiler will see: the precompiled header, then the remaining macros, and then the whole file.
    trial = [*flags, "-include", lead_file, "-include", macros, "-x", "hip" if command.hip else "c++", source]
    seen = observe(settings, [command.compiler, *trial, *preprocessing_flags(settings, command.compiler)])
    if is_mishap(seen):
        return seen._replace(stdout=b"")
    if seen.outcome.status or summarise(seen.stdout).digest != reading.digest:
        return None
    before, _, after = seen.stdout.partition(b"\n")[2].partition(b'\n# 1 "%b" 1' % os.fsencode(macros))
    texts.append(os.fsencode(" ".join(flags)))
    if not survives_precompiling(before, texts, map(read_if_there, [source, *_entered(after)])):
        return None

    # clang refuses a precompiled header once the time of one of its files has changed.
    times = [os.stat(path).st_ctime_ns for path in _entered(before) if os.path.exists(path)]
    name = digest_of(command.compiler, command.hip, keyed_flags(flags, source), os.getcwd(), digest(before), times)
    folder = f"{settings['header_folder']}/{name}"
    header, precompiled = f"{folder}/{HEADER}", f"{folder}/{HEADER}.gch"
    precompile = precompile_command(command, flags, header, precompiled)
    # A template could mean something else at the end of the headers than at the end of the file. Installed headers are
    # written to work whatever follows them, but a project's own need not be.
    is_installed = all(
        is_in_rootfs(path) or path.startswith(f"{settings['venv']}/") for path in _entered(before) if path != lead_file
    )
    gcc = is_gcc(settings, command.compiler)
    precompile += [INSTANTIATE] if is_installed and not gcc else []
    make = functools.partial(observe, settings, precompile)
    if not gcc and DEVICE_ONLY not in flags:
        make = functools.partial(precompile_without_initialisers, settings, precompile, before, precompiled)
    with in_use(folder):
        if mishap := precompile_once(settings, make, lead, folder):
            return mishap
        if not os.path.exists(precompiled):
            return None
        using = ["-include", header] if gcc else ["-include-pch", precompiled]
        seen = observe(settings, [command.compiler, *without_dependencies(command.arguments), *using])
        seen = seen._replace(stderr=read_if_there(f"{folder}/{MESSAGES}") + seen.stderr)
    return seen if not seen.outcome.status or is_mishap(seen) else None


def compile_if_led(settings: Settings, command: Command, leads: list[Lead]) -> Observation | None:
    """Makes the object that a cached compile would, for a build without a cache. Returns None if no lead is used."""
    try:
        _, reading = scan(settings, command, source=find_source(command.arguments))
    except UncacheableError:
        return None
    lead = choose_lead(leads, reading, command, settings)
    return compile_with_lead(settings, command, lead, reading) if lead else None


def _end_of(lead: Lead, output: bytes) -> int:
    """Returns the position in the preprocessor's output at which the lead's last header ends."""
    position, ending = len(output), b'%b" 2' % os.fsencode(os.path.basename(lead.file))
    while (position := output.rfind(ending, 0, position)) > 0:
        marker = _RETURN.match(output, output.rfind(b"\n", 0, position))
        if marker and os.path.abspath(os.fsdecode(marker[2])) == lead.file and int(marker[1]) <= lead.line + 1:
            return marker.start()
    return 0


def _entered(output: bytes) -> list[str]:
    return [os.fsdecode(path) for path in dict.fromkeys(_ENTRY.findall(output))]


def _without_unused_macros(flags: list[str], texts: list[bytes]) -> tuple[list[str], str]:
    """Takes out each -D that the headers never name, such as a library's own name, so that more files can share them.

    Also returns those macros as directives.
    """
    words_from = functools.cache(functools.partial(_words_from, b"\0".join(texts)))
    line = "\0".join(flags)

    def is_unused(name: str) -> bool:
        return line.count(name) == 1 and name.encode() not in words_from(name[:_COMMON_START].encode())

    kept, directives = [], ""
    for before, flag in zip(["", *flags], flags, strict=False):
        macro = _MACRO_FLAG.fullmatch(flag)
        if macro and not before.startswith("-X") and is_unused(macro[1]):
            directives += f"#define {macro[1]} {1 if macro[2] is None else macro[2]}\n"
        else:
            kept.append(flag)
    return kept, directives


def _words_from(text: bytes, start: bytes) -> bytes:
    """Returns each word that contains `start`, from there to its end."""
    words, position = set(), text.find(start)
    while position >= 0 and (word := _WORD.match(text, position)):
        words.add(word[0])
        position = text.find(start, word.end())
    return b" ".join(words)
