"""Runs one compile through a cache.

The cache holds two kinds of entry. A "shortcut" maps a command line to its cache key, which saves preprocessing. It is
valid while every file that the preprocessor read or looked for is unchanged. A "result" maps a cache key to an object
file. It is valid while the further files that the compile itself used are unchanged.
"""

import contextlib
import os
import re
from collections import Counter
from typing import NamedTuple, TypeVar

from rocm_wheels.compiling.launcher import facts
from rocm_wheels.compiling.launcher.arguments import dependency_file, find_source, find_sources, object_of
from rocm_wheels.compiling.launcher.entries import Entry, Store, fill, search
from rocm_wheels.compiling.launcher.facts import Facts, Present, is_in_rootfs
from rocm_wheels.compiling.launcher.found_headers import LEADS_VERSION, choose_lead, compile_with_lead
from rocm_wheels.compiling.launcher.inputs import CHANGED, Inputs, check_untouched, identity_of, inputs_of
from rocm_wheels.compiling.launcher.key import Command, Reading, Scan, command_digest, digest_of, scan
from rocm_wheels.compiling.launcher.leads import Lead
from rocm_wheels.compiling.launcher.observer import WROTE, Observation, UncacheableError, observe
from rocm_wheels.compiling.launcher.precompiled import (
    Header,
    add_dependencies,
    compile_uncached,
    plan_header,
    with_header,
    write_listed_header,
)
from rocm_wheels.compiling.launcher.process import Outcome, Stopwatch, print_messages
from rocm_wheels.compiling.launcher.settings import HeaderRule, Settings

# Only an object, bitcode or a bundle of them is cached. A precompiled header or a module holds its sources' mtimes.
_RESULT_MAGICS = (b"\x7fELF", b"BC\xc0\xde", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
# clang names a lambda or an unnamed type by its file, line and column, and preprocessing does not keep columns.
_NAMED_BY_COLUMN = re.compile(rb" at ([^\0:]{1,4096}):\d+:\d+\)")
# The dynamic loader reads these before the observer is loaded, so the observer never sees them.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")

_Value = TypeVar("_Value")


class Cache(NamedTuple):
    results: Store
    shortcuts: Store | None


class Hit(NamedTuple):
    result: Entry
    # The content of the dependency file, or empty.
    dependencies: bytes
    # Those of the shortcut that led to the result.
    facts: Facts


class _Keyed(NamedTuple):
    key: str
    own: Scan
    reading: Reading
    # What is precompiled: a recipe's headers, or a lead, or neither.
    header: Header | None
    lead: Lead | None


class CachedCompile:
    def __init__(
        self, settings: Settings, cache: Cache, command: Command, rule: HeaderRule | None, leads: list[Lead]
    ) -> None:
        self._settings, self._cache, self._command, self._rule, self._leads = settings, cache, command, rule, leads
        self._output = object_of(command.arguments)
        self._dependency_file = dependency_file(command.arguments)
        self._shortcut_vacancy = ""

    def shortcut_name(self) -> str:
        headers = (LEADS_VERSION, self._leads) if self._leads else self._rule
        return digest_of("shortcut", command_digest(self._settings, self._command), headers)

    def take_shortcut(self, present: Present) -> Hit | None:
        """Looks for the compile in the cache without starting a compiler."""
        if not self._cache.shortcuts or self._objection():
            return None
        shortcut, self._shortcut_vacancy = search(self._cache.shortcuts, self.shortcut_name(), present)
        if not shortcut:
            return None
        present[facts.COMMAND] = shortcut.details["command"]
        result = search(self._cache.results, shortcut.details["key"], present).entry
        return Hit(result, shortcut.content, shortcut.facts) if result else None

    def write_named_header(self) -> None:
        """A hit's dependency file names it, although no compiler runs."""
        if self._rule:
            write_listed_header(self._settings, self._rule)

    def serve(self, hit: Hit) -> bool:
        self.write_named_header()
        return write_hit(hit, self._output, self._dependency_file)

    def run(self) -> Outcome:
        stopwatch = Stopwatch()
        try:
            if objection := self._objection():
                raise UncacheableError(objection)
            keyed = self._key()
        except UncacheableError as error:
            status = compile_uncached(self._settings, self._command, self._rule)
            return stopwatch.outcome(status, "uncacheable", str(error))
        self._leave_shortcut(keyed)
        result, vacancy = search(self._cache.results, keyed.key, Present({facts.COMMAND: keyed.own.command}))
        if result and self.serve(Hit(result, b"", {})):
            return stopwatch.outcome(0, "hit")

        precompiled = self._compile_with_headers(keyed)
        seen = precompiled or observe(self._settings, [self._command.compiler, *self._command.arguments])
        print_messages(seen.stdout, seen.stderr)
        if seen.outcome.status:
            return stopwatch.outcome(seen.outcome.status, "uncacheable", "it fails")
        try:
            fill(self._cache.results, vacancy, self._result(keyed, seen, stopwatch.started))
        except UncacheableError as error:
            return stopwatch.outcome(0, "uncacheable", str(error))
        except OSError:
            return stopwatch.outcome(0, "uncacheable", CHANGED)
        users = keyed.lead.users if keyed.lead and precompiled else 0
        return stopwatch.outcome(0, "miss")._replace(precompiled=bool(precompiled), lead_users=users)

    def _objection(self) -> str:
        arguments = self._command.arguments
        if len(find_sources(arguments)) != 1 or not {"-c", "-S"}.intersection(arguments):
            return "not one source with -c"
        if self._output.endswith((".pch", ".gch", ".pcm")):
            return "it writes no object"
        if not is_file_or_absent(self._output) or not is_file_or_absent(self._dependency_file):
            return "its output is no file"
        # A pipe can be read only once, and preprocessing would leave nothing for the compile.
        if any(name in argument for argument in arguments for name in ("/dev/stdin", "/dev/fd/")) or "-" in arguments:
            return "it reads a pipe or a device"
        return ""

    def _key(self) -> _Keyed:
        if self._dependency_file:
            with contextlib.suppress(OSError):
                os.unlink(self._dependency_file)
        own, reading = scan(self._settings, self._command, source=find_source(self._command.arguments))
        header = plan_header(self._settings, self._command, self._rule)
        add_dependencies(self._command, header)
        lead = choose_lead(self._leads, reading, self._command, self._settings)
        key = digest_of(own.key, (LEADS_VERSION, lead.directives) if lead else header and header.scan.key)
        return _Keyed(key, own, reading, header, lead)

    def _leave_shortcut(self, keyed: _Keyed) -> None:
        scans = _scans(keyed)
        if not self._cache.shortcuts or any(each.reads_clock for each in scans) or (self._rule and not keyed.header):
            return
        dependencies = b""
        with contextlib.suppress(OSError), open(self._dependency_file, "rb") as file:
            dependencies = file.read()
        known = {name: value for each in scans for name, value in each.inputs.facts.items()}
        present = Present()
        known |= {facts.VARIABLE + name: present[facts.VARIABLE + name] for name in _LOADER_VARIABLES}
        details = {"key": keyed.key, "command": keyed.own.command}
        fill(self._cache.shortcuts, self._shortcut_vacancy, Entry(self._lasting(known), details, dependencies))

    def _compile_with_headers(self, keyed: _Keyed) -> Observation | None:
        if keyed.lead:
            return compile_with_lead(self._settings, self._command, keyed.lead, keyed.reading)
        if not keyed.header:
            return None
        argv = with_header(self._settings, keyed.header, [self._command.compiler, *self._command.arguments])
        if (seen := observe(self._settings, argv)).outcome.status:
            return None
        add_dependencies(self._command, keyed.header)
        return seen._replace(stderr=b"")

    def _result(self, keyed: _Keyed, seen: Observation, since: float) -> Entry:
        if os.path.realpath(self._output) not in map(os.path.realpath, seen.names(WROTE)):
            raise UncacheableError("it writes no object")
        seen = seen._replace(notes=Counter(self._lasting(seen.notes)))
        outputs = list(filter(None, [self._output, self._dependency_file]))
        used = inputs_of(seen, self._command.compiler, outputs, Present())
        with open(self._output, "rb") as file:
            content = file.read()
        if not content.startswith(_RESULT_MAGICS) and ("-S" not in self._command.arguments or b"\0" in content):
            raise UncacheableError("it writes no object")
        self._check_key(keyed, since)
        # A precompiled header saves openings, so their count cannot tell which headers the assembler read.
        is_unclear = (keyed.header or keyed.lead) and any(each.assembler_reads_files for each in _scans(keyed))
        further = _further_facts(used, [] if is_unclear else [each.inputs for each in _scans(keyed)])
        # The assembler finds its files through -I, which the key may leave out. So if the compile read a further file
        # other than the toolchain's bitcode, the result is valid only for this exact command.
        if any(name[0] == facts.CONTENT and not (is_in_rootfs(name[1:]) and name.endswith(".bc")) for name in further):
            further[facts.COMMAND] = keyed.own.command
            further |= {name: value for name, value in used.facts.items() if value == facts.ABSENT}
        for path in set(_NAMED_BY_COLUMN.findall(content)):
            name = facts.CONTENT + os.fsdecode(path)
            further[name] = Present()[name]
        return Entry(further, {"stdout": os.fsdecode(seen.stdout), "stderr": os.fsdecode(seen.stderr)}, content)

    def _check_key(self, keyed: _Keyed, since: float) -> None:
        """Refuses to cache if the inputs changed after preprocessing.

        A build often creates folders meanwhile, so a changed fact counts only if it changes the key too.
        """
        present = Present()
        check_untouched(keyed.own.inputs.facts, since)
        if not all(present.holds(each.inputs.facts) for each in _scans(keyed)) and self._key().key != keyed.key:
            raise UncacheableError(CHANGED)

    def _lasting(self, named: dict[str, _Value]) -> dict[str, _Value]:
        """Leaves out the launcher's precompiled headers, which do not exist in a build that has only hits."""
        folder = self._settings["header_folder"]
        return {name: value for name, value in named.items() if not f"{name[1:]}/".startswith(f"{folder}/")}


def is_file_or_absent(output: str) -> bool:
    return output != "-" and Present()[facts.KIND + output] in (facts.ABSENT, facts.FILE)


def write_hit(hit: Hit, output: str, dependencies: str) -> bool:
    """Returns False if a file cannot be written."""
    if (hit.dependencies and not _write(dependencies, hit.dependencies)) or not _write(output, hit.result.content):
        return False
    print_messages(os.fsencode(hit.result.details["stdout"]), os.fsencode(hit.result.details["stderr"]))
    return True


def _scans(keyed: _Keyed) -> list[Scan]:
    return [keyed.own, keyed.header.scan] if keyed.header else [keyed.own]


def _further_facts(used: Inputs, scanned: list[Inputs]) -> Facts:
    """Returns the facts that the compile used and the preprocessing did not.

    A file counts too if the compile opened it more often, since it was then read by more than an #include.
    """
    openings: Counter[str] = Counter()
    for each in scanned:
        openings.update(each.openings)
    further = {}
    for name, value in used.facts.items():
        if name[0] == facts.CONTENT:
            identity = used.identities[name[1:]]
            is_further = identity not in openings or used.openings[identity] > openings[identity]
        else:
            is_further = all(name not in each.facts for each in scanned)
            if is_further and name[0] == facts.KIND and value == facts.FILE:
                is_further = identity_of(os.stat(name[1:])) not in openings
        if is_further:
            further[name] = value
    return further


def _write(path: str, content: bytes) -> bool:
    """Returns False if the file cannot be written, so that the real compiler runs and reports the error."""
    partial = f"{path}.{os.getpid()}.tmp"
    try:
        with open(partial, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        return False
    return True
