"""Finds, in a long log, the lines that say why a build failed."""

import itertools
import re
import shlex
from collections.abc import Sequence

from rocm_wheels.base.errors import printable, without_colours
from rocm_wheels.base.host import IN_ACTION_FOLDER
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import read_record
from rocm_wheels.stacks.rocm_libraries import layers_advice, missing_libraries

_EXCERPT_LINES = 12
_ENDING_LINES = 5
_MAX_LINE_LENGTH = 300
# Exit statuses of a killed compiler: a shell reports SIGKILL as 137, and ccache reports any signal as 255.
_BY_SIGKILL = 137
_KILLED = {_BY_SIGKILL, 255}

# Patterns for the line that states the error, the most informative first.
_ERRORS = (
    re.compile(r"^\S.*:\d+(:\d+)?: (fatal )?error: |^(\S*[/-])?(ld|ld\.\w+|lld): (?!warning)|undefined reference to "),
    re.compile(r"^\S*clang\S*: (fatal )?error: "),
    # How clang-cl and MSVC's compiler, and their linkers, put it.
    re.compile(r"^\S.*\(\d+(,\d+)?\) ?: (fatal )?error\b|^lld-link: error: | : (fatal )?error LNK\d+: "),
    re.compile(r"^CMake Error"),
)
_AFTERMATH = re.compile(r"^(\[\d+/\d+\] |ninja: build stopped|\d+ (warning|error)s? .*generated|-- )")
# `python -m build` suggests options that our users cannot pass.
_TIP_OF_BUILD = "TIP pass --"
_OUT_OF_MEMORY = re.compile(r"unable to execute command: Killed|LLVM ERROR: out of memory|Cannot allocate memory")
_HINTS = (
    (
        re.compile(
            r"Could(n't| not) (resolve host|connect to server)|Network is unreachable|Connection refused"
            r"|Temporary failure in name resolution|Name or service not known|remote helper 'https?' aborted",
            re.I,
        ),
        "The build tried to use the network, and it has none. Fetch the file with Bazel's http_file and a "
        "sha256, and name it in `extra_files`; a Python package goes in `build_deps`.",
    ),
    (
        re.compile(r"(Missing|Unmet) dependencies|Backend '.*' is not available"),
        "Add what the build needs to the requirements of a `python_packages` repository, and that to `build_deps`.",
    ),
    (re.compile(r"No space left on device"), "The disk is full. Run `rocm-wheels clean`, or move ROCM_WHEELS_CACHE."),
)
# How clang, GCC, CMake and the linkers report a missing header, package or library.
_MISSING = re.compile(
    r"'(\S+)' file not found|fatal error: (\S+): No such file"
    r'|provided by\s+"(\S+)"|Could NOT find (\S+)|(?:cannot find|unable to find library) -l([^\s:]+)'
)


def first_error(lines: Sequence[str]) -> list[str]:
    # Configure checks fail as a matter of course, so what precedes ninja's first failure is noise.
    failed = next((number for number, line in enumerate(lines) if line.startswith("FAILED: ")), None)
    # ninja's next line repeats the command.
    lines = lines if failed is None else [lines[failed], *lines[failed + 2 :]]
    start = next((number for pattern in _ERRORS for number, line in enumerate(lines) if pattern.search(line)), None)
    if start is None and failed is None:
        return list(lines[-_EXCERPT_LINES:])
    first, *following = lines[start or 0 :][:_EXCERPT_LINES]
    excerpt = [first, *itertools.takewhile(lambda line: not _AFTERMATH.match(line), following)]
    # Without ninja's FAILED line, the match may be a harmless configure check, so show the log's end too.
    ending = [] if failed is not None else lines[(start or 0) + len(excerpt) :][-_ENDING_LINES:]
    # The message of a compiler crash names no file, so show ninja's FAILED line, which does.
    if failed is not None and start and _ERRORS[1].search(first):
        excerpt.insert(0, lines[0])
    return [*excerpt, "[...]", *ending] if ending else excerpt


def telling_lines(log: str) -> list[str]:
    return [line for line in log.splitlines() if line.strip() and not line.startswith(_TIP_OF_BUILD)]


def _missing_hints(log: str, excerpt: Sequence[str]) -> list[str]:
    if names := missing_libraries(log):
        return [f"The build could not find {', '.join(names)}. Libraries come as layers, so {layers_advice(names)}."]
    # Search only the error's excerpt, since configure checks report many missing files that are optional.
    if not (found := _MISSING.search("\n".join(excerpt))):
        return []
    name = printable("".join(found.groups("")))
    return [
        f"The build does not see this machine's files. If {name} is the project's own, add it to `srcs` or "
        "`extra_files`. If it belongs to a system library, that needs a layer; see "
        "docs/guides/own-project.md#system-libraries."
    ]


def explain_failure(workspace: Workspace, exit_status: int) -> str:
    status = workspace.status()
    log = without_colours(workspace.log.read_text(encoding="utf-8", errors="replace"))
    excerpt = first_error(telling_lines(log))
    hints = [hint for pattern, hint in _HINTS if pattern.search(log)] + _missing_hints(log, excerpt)
    compiler_was_killed = any(call.status in _KILLED for call in read_record(workspace.record))
    if compiler_was_killed or exit_status == _BY_SIGKILL or _OUT_OF_MEMORY.search(log):
        hints.append(
            "A process was killed, most likely for lack of memory. Lower ROCM_WHEELS_JOBS, which was "
            f"{status.jobs}; the compiles that are done stay cached."
        )
    return "\n".join(
        [
            f"{status.label} failed while {status.phase}:",
            *(f"    {printable(line[:_MAX_LINE_LENGTH])}" for line in excerpt),
            *hints,
            where_to_look(workspace),
        ]
    )


def where_to_look(workspace: Workspace) -> str:
    if IN_ACTION_FOLDER in workspace.folder.as_posix():
        return "A remote worker keeps no log and no tree. For those, build again without --remote_executor."
    return f"Full log: {workspace.log}\nShell in the build environment: {shlex.quote(str(workspace.shell))}"
