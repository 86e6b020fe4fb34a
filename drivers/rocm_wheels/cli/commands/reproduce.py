"""Builds a target twice, under different conditions, and checks that the bytes are the same."""

import argparse
import contextlib
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.release.reproducing.bazel import Bazel, find_bazel
from rocm_wheels.release.reproducing.builds import build_apart, collect_dependencies, two_conditions
from rocm_wheels.release.reproducing.graph import check_gives_a_product, named_rules, read_graph, steps_of_dependencies
from rocm_wheels.release.reproducing.outputs import compare, files_in, files_of_build

EXIT_DIFFERENT = 1
EXIT_NOT_CHECKED = 2

_CACHE_SETTING = "//config:compile_cache"
_DEVELOP_SETTING = "//config:develop"
_IMPORT_CHECK_SETTING = "//config:import_check"
_CACHE_OFF = re.compile(rf"--(@[^/]*)?{_CACHE_SETTING}=off")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TARGET [options] [Bazel's flags]"
    parser.epilog = (
        f"The first build has the compile cache off, and the second uses it. With --{_CACHE_SETTING}=off, neither "
        "does. The exit status is 0 for the same bytes, 1 for a difference, and 2 if nothing could be compared."
    )
    # Otherwise argparse could take one of Bazel's flags for an abbreviation of an option below.
    parser.allow_abbrev = False
    parser.set_defaults(other_words=[])
    parser.add_argument("--warm", action="store_true", help="let both builds use the compile cache")
    parser.add_argument(
        "--against", type=_path, metavar="PATH", help="build once, and compare with this wheel or folder"
    )
    parser.add_argument("--rebuild-deps", action="store_true", help="test the wheels that the target depends on too")
    parser.add_argument("--scratch", type=_path, metavar="DIR", help="where to build (default: in the cache folder)")
    parser.add_argument("--keep", action="store_true", help="keep the builds even if they are the same")
    parser.add_argument("--bazel", metavar="COMMAND", help="Bazel, with any start-up options (default: bazelw)")


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def run(arguments: argparse.Namespace) -> int:
    try:
        return 0 if _reproduce(arguments) else EXIT_DIFFERENT
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_NOT_CHECKED


def split_words(words: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the target and Bazel's flags. A word without dashes may also be a flag's value, as in `-c opt`."""
    words = [word for word in words if word != "--"]
    bare = [word for word in words if not word.startswith("-")]
    labels = [word for word in bare if word.startswith(("//", "@", ":"))] or bare[:1]
    if len(labels) != 1:
        raise UserError(
            f"give one target, such as //examples/hip_extension; found {printable(', '.join(labels)) or 'none'}. "
            "Write a flag that takes a label as --flag=LABEL."
        )
    if '"' in labels[0]:
        raise UserError(f"{printable(labels[0])} is not a target. Give one such as //examples/hip_extension.")
    words.remove(labels[0])
    return labels[0], words


def _reproduce(arguments: argparse.Namespace) -> bool:
    require_linux("reproduce", "On Windows, two builds are not promised to give the same bytes.")
    target, flags = split_words(arguments.other_words)
    # Apply compile_cache=off only to the steps under test. Building the dependencies with it could take hours.
    cache_off = any(map(_CACHE_OFF.fullmatch, flags))
    if cache_off and arguments.warm:
        raise UserError(f"--warm needs the compile cache, and --{_CACHE_SETTING}=off is given. Leave one out.")
    if arguments.against and not arguments.against.exists():
        raise UserError(f"--against: there is no {arguments.against}. Give a wheel, or the folder of a built target.")
    bazel = Bazel(_program(arguments.bazel), [flag for flag in flags if not _CACHE_OFF.fullmatch(flag)])

    quoted = f'"{target}"'
    # The flags' names depend on what the user's module calls these rules.
    settings = read_graph(bazel, f'filter("//config:", deps({quoted}))')
    turn_off = [f"--{name}=off" for name in settings if name.endswith(_CACHE_SETTING)]
    # Turn the development mode off: its wheels are not the ones that ship, and it leaves a server running.
    as_shipped = [f"--{name}=false" for name in settings if name.endswith(_DEVELOP_SETTING)]
    # Skip the import checks, which do not affect the wheels' bytes.
    unchecked = [f"--{name}=false" for name in settings if name.endswith(_IMPORT_CHECK_SETTING)]
    bazel = replace(bazel, flags=[*bazel.flags, *as_shipped, *unchecked])
    outputs = [name for name in bazel.files(quoted) if name.startswith("bazel-out/")]
    if not outputs:
        raise UserError(f"{printable(target)} builds no file, so there is nothing to compare. Give a wheel's target.")
    graph, rules = read_graph(bazel, f"deps({quoted})"), named_rules(bazel, quoted)
    if not any(name.endswith(".whl") for name in outputs):
        check_gives_a_product(graph, rules, target)
    if arguments.against and len(outputs) > 1:
        raise UserError(f"{printable(target)} has {len(outputs)} outputs. --against needs a target with one.")
    reused = [] if arguments.rebuild_deps else steps_of_dependencies(graph, rules)
    host = _host(bazel, quoted)
    second_cached = arguments.warm or not (cache_off or arguments.against)
    both = two_conditions(host, first_cached=arguments.warm, second_cached=second_cached)

    with _scratch_folder(arguments.scratch or host.cache / "reproduce") as scratch:
        if reused:
            _say(f"Not under test, and taken from your own build: {', '.join(reused)}")
            collect_dependencies(bazel, reused, scratch)
        results = [files_in(arguments.against)] if arguments.against else []
        for conditions in both[len(results) :]:
            _say(f"Building {target}: {conditions.describe()}")
            builder = replace(bazel, flags=[*bazel.flags, *([] if conditions.cached else turn_off)])
            results.append(files_of_build(build_apart(builder, target, conditions, host, scratch), outputs))
        same, lines = compare(*results)
        print(*lines, f"{printable(target)}: {'the same' if same else 'different'} bytes", sep="\n", flush=True)
        if same and not arguments.keep:
            remove_tree(scratch)
    return same


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a new folder. It is kept unless it ends up empty, since a failed build's log lies there."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=parent)).resolve()
    try:
        yield folder
    except KeyboardInterrupt:
        remove_tree(folder)
        raise
    finally:
        if any(folder.glob("*")):
            _say(f"The builds are kept in {folder}. Delete that folder when you are done.")
        else:
            remove_tree(folder)


def _program(given: str | None) -> list[str]:
    if given is None:
        return [find_bazel(Path.cwd())]
    try:
        program, *options = shlex.split(given)
    except ValueError as error:
        raise UserError(f"--bazel is {given!r}, which is no command. Give a program, quoted as for a shell.") from error
    return [os.path.expanduser(program), *options]


def _host(bazel: Bazel, quoted: str) -> Host:
    """Returns the machine's settings as the target's steps see them, since an rc file may have set them."""
    anchors = bazel.files(f'filter("rocm_host//:anchor$", deps({quoted}))')
    return Host.beside(bazel.output_base() / anchors[0]) if anchors else Host.from_environment(os.environ)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
