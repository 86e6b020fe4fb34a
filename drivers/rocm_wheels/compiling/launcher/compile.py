"""Compiles one file: as a whole, or as a host pass and a pass for each GPU target, each cached alone."""

import os
import sys
from typing import NamedTuple

from rocm_wheels.compiling.launcher.arguments import find_output, find_source, is_hip, object_of
from rocm_wheels.compiling.launcher.cached import Cache, CachedCompile
from rocm_wheels.compiling.launcher.digests import save_digests
from rocm_wheels.compiling.launcher.header_rules import choose_rule
from rocm_wheels.compiling.launcher.join import join_passes
from rocm_wheels.compiling.launcher.key import Command
from rocm_wheels.compiling.launcher.precompiled import compile_uncached
from rocm_wheels.compiling.launcher.process import (
    SCRATCH,
    Outcome,
    Stopwatch,
    job_slot,
    new_scratch_folder,
    record,
    remove_scratch_folder,
    turn_at,
)
from rocm_wheels.compiling.launcher.settings import SHORTCUTS, HeaderRule, Settings, is_gcc
from rocm_wheels.compiling.launcher.split import Split, Unsplit, split_compile
from rocm_wheels.compiling.launcher.stores import Ccache, Sccache
from rocm_wheels.compiling.launcher.unit_id import place_of, with_unit_id


class Pass(NamedTuple):
    """One cached run of the compiler, in the current folder."""

    tool: str
    arguments: list[str]
    # "hip" or "host", by the file's language.
    kind: str
    # The object file that the build asked for. A pass of a split compile writes to a scratch file instead.
    object: str
    # The GPU target, if this is a device pass.
    target: str = ""
    # Why a HIP file is compiled as a whole.
    unsplit: str = ""


def plan_passes(settings: Settings, tool: str, arguments: list[str]) -> list[Pass]:
    """Returns the passes of a compile. `arguments` must name a source, and have response files expanded.

    The outputs of split passes are provisional: whoever runs a pass gives it a scratch folder of its own.
    """
    return _plan(settings, tool, arguments, SCRATCH)[0]


def compile_file(settings: Settings, tool: str, arguments: list[str]) -> int:
    folder = new_scratch_folder()
    passes, split = _plan(settings, tool, arguments, folder)
    if not split:
        return run_pass(settings, passes[0])
    os.makedirs(folder)
    try:
        if status := _run_side_by_side(settings, passes):
            return status
        outcome = join_passes(settings, split, object_of(arguments))
    finally:
        remove_scratch_folder(folder)
    if outcome is None:
        whole = with_unit_id(settings, arguments)
        return run_pass(settings, Pass(tool, whole, "hip", passes[0].object, unsplit="the passes could not be joined"))
    record(settings, "join", os.path.abspath(find_source(arguments)), outcome)
    return outcome.status


def run_pass(settings: Settings, one: Pass) -> int:
    """Do not call this from several threads: the lock that `turn_at` takes belongs to the whole process."""
    command = Command(settings["compilers"][one.tool], one.arguments, one.kind == "hip", one.object)
    source = find_source(one.arguments)
    may_precompile = not one.unsplit and not is_gcc(settings, command.compiler)
    rule = choose_rule(settings["header_rules"], one.object, source) if may_precompile else None
    # A build for another GPU list or Python may be running the same pass. Wait for it, and get a cache hit.
    with turn_at(settings, f"{place_of(settings, source, one.object)} {one.target}"):
        outcome = _compile(settings, settings["caches"][one.kind], command, rule)
    save_digests()
    record(settings, one.kind, os.path.abspath(source), outcome, target=one.target, unsplit=one.unsplit)
    return outcome.status


def _compile(settings: Settings, program: str, command: Command, rule: HeaderRule | None) -> Outcome:
    if program == "off":
        with job_slot(settings):
            stopwatch = Stopwatch()
            return stopwatch.outcome(compile_uncached(settings, command, rule))
    if program == "ccache":
        cache = Cache(Ccache(settings), Ccache(settings, SHORTCUTS))
    else:
        cache = Cache(Sccache(settings), None)
    cached = CachedCompile(settings, cache, command, rule)
    if hit := cached.take_shortcut():
        return hit
    with job_slot(settings):
        return cached.run()


def _plan(settings: Settings, tool: str, arguments: list[str], folder: str) -> tuple[list[Pass], Split | None]:
    compiler, output = settings["compilers"][tool], find_output(arguments)
    if is_gcc(settings, compiler) or not is_hip(arguments, find_source(arguments)):
        return [Pass(tool, arguments, "host", output)], None
    arguments = with_unit_id(settings, arguments)
    turned_off = Unsplit("--//config:split_compiles is off")
    split = split_compile(compiler, arguments, folder) if settings["split"] else turned_off
    if isinstance(split, Unsplit):
        return [Pass(tool, arguments, "hip", output, unsplit=split.reason)], None
    devices = [Pass(tool, device, "hip", output, target) for target, device in split.devices.items()]
    return [*devices, Pass(tool, split.host, "hip", output)], split


def _run_side_by_side(settings: Settings, passes: list[Pass]) -> int:
    """Prints the passes' messages in clang's order, and like clang none after the first failure."""
    children = []
    for one in passes:
        messages = os.memfd_create("messages")
        if not (child := os.fork()):
            os.dup2(messages, 2)
            _exit_with(settings, one)
        children.append((child, messages))
    statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child, _ in children]
    for status, (_, messages) in zip(statuses, children, strict=True):
        with open(messages, "rb") as file:
            file.seek(0)
            sys.stderr.buffer.write(file.read())
        if status:
            return status if status > 0 else 128 - status
    return 0


def _exit_with(settings: Settings, one: Pass) -> None:
    """Runs a pass in a forked child and exits, so that the child never runs its parent's clean-up code."""
    status = 1
    try:
        status = run_pass(settings, one)
    except OSError as error:
        print(f"{one.tool}: error: {error}", file=sys.stderr, flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)
