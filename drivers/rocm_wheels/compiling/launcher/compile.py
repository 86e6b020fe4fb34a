"""Compiles one file: as a whole, or as a host pass and a pass for each GPU target, each cached alone."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rocm_wheels.compiling.launcher.arguments import find_output, find_source, is_cxx, is_hip, object_of
from rocm_wheels.compiling.launcher.cached import Cache, CachedCompile, Hit, is_file_or_absent
from rocm_wheels.compiling.launcher.digests import save_digests
from rocm_wheels.compiling.launcher.facts import Present
from rocm_wheels.compiling.launcher.found_headers import compile_if_led
from rocm_wheels.compiling.launcher.header_rules import choose_rule
from rocm_wheels.compiling.launcher.join import join_passes
from rocm_wheels.compiling.launcher.joined import JoinedCompile, are_joined_objects_cached
from rocm_wheels.compiling.launcher.key import Command
from rocm_wheels.compiling.launcher.leads import Lead, shared_leads
from rocm_wheels.compiling.launcher.precompiled import compile_uncached
from rocm_wheels.compiling.launcher.process import (
    SCRATCH,
    Outcome,
    Stopwatch,
    job_slot,
    new_scratch_folder,
    print_messages,
    record,
    remove_scratch_folder,
    turn_at,
)
from rocm_wheels.compiling.launcher.settings import SHORTCUTS, HeaderRule, Settings, is_gcc
from rocm_wheels.compiling.launcher.split import Split, Unsplit, split_compile
from rocm_wheels.compiling.launcher.stores import Ccache, store_of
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
    # What could be precompiled. The pass carries this, since a shard lacks the source's neighbours.
    leads: Sequence[Lead] = ()


def plan_passes(settings: Settings, tool: str, arguments: list[str]) -> list[Pass]:
    """Returns the passes of a compile. `arguments` must name a source, and have response files expanded.

    The outputs of split passes are provisional: whoever runs a pass gives it a scratch folder of its own.
    """
    return _plan(settings, tool, arguments, SCRATCH)[0]


def compile_file(settings: Settings, tool: str, arguments: list[str]) -> int:
    passes, split = _plan(settings, tool, arguments, new_scratch_folder())
    if not split:
        return run_pass(settings, passes[0])
    with _folder_of_passes(split):
        if status := _run_side_by_side(settings, passes):
            return status
        outcome = _join(settings, arguments, split, passes, _hits_for_outputs(settings, passes))
    if outcome is None:
        whole = with_unit_id(settings, arguments)
        return run_pass(settings, Pass(tool, whole, "hip", passes[0].object, unsplit="the passes could not be joined"))
    record(settings, "join", os.path.abspath(find_source(arguments)), outcome)
    return outcome.status


def serve_file(settings: Settings, tool: str, arguments: list[str], present: Present) -> bool:
    """Does what `compile_file` would, if every pass has a shortcut to a hit."""
    stopwatch = Stopwatch()
    passes, split = _plan(settings, tool, arguments, new_scratch_folder())
    if settings["caches"][passes[0].kind] != "ccache":
        return False
    if not (_serve_split(settings, arguments, split, passes, present) if split else _serve(settings, passes, present)):
        return False
    whole = stopwatch.outcome(0, "hit")
    share, source = whole._replace(cpu_seconds=whole.cpu_seconds / len(passes)), os.path.abspath(find_source(arguments))
    for one in passes:
        record(settings, one.kind, source, share, target=one.target, unsplit=one.unsplit)
    return True


def _serve_split(settings: Settings, arguments: list[str], split: Split, passes: list[Pass], present: Present) -> bool:
    if not is_file_or_absent(object_of(arguments)):
        return False
    if _joined(settings, arguments, split, passes).serve(present):
        return True
    with _folder_of_passes(split):
        hits = _serve(settings, passes, present)
        joined = _join(settings, arguments, split, passes, hits) if hits else None
    return joined is not None and not joined.status


def _serve(settings: Settings, passes: list[Pass], present: Present) -> list[Hit]:
    """Writes each pass's output from the cache. Returns none of the hits unless it could write all."""
    hits = _hits(settings, passes, present)
    return hits if all(_cached(settings, one).serve(hit) for one, hit in zip(passes, hits, strict=False)) else []


@contextlib.contextmanager
def _folder_of_passes(split: Split) -> Iterator[None]:
    os.makedirs(folder := os.path.dirname(find_output(split.host)))
    try:
        yield
    finally:
        remove_scratch_folder(folder)


def _hits(settings: Settings, passes: list[Pass], present: Present) -> list[Hit]:
    """Returns none unless every pass has one."""
    hits = []
    for one in passes:
        if not (hit := _cached(settings, one).take_shortcut(present)):
            return []
        hits.append(hit)
    return hits


def _hits_for_outputs(settings: Settings, passes: list[Pass]) -> list[Hit]:
    """Returns the entries of passes that have just run. If a file has changed since, the cache may give others."""
    hits = _hits(settings, passes, Present()) if settings["caches"]["hip"] == "ccache" else []
    for one, hit in zip(passes, hits, strict=False):
        with open(find_output(one.arguments), "rb") as file:
            if file.read() != hit.result.content:
                return []
    return hits


def _join(
    settings: Settings, arguments: list[str], split: Split, passes: list[Pass], hits: list[Hit]
) -> Outcome | None:
    outcome = join_passes(settings, split, output := object_of(arguments))
    if hits and outcome and not outcome.status and os.path.isfile(output) and are_joined_objects_cached():
        _joined(settings, arguments, split, passes).keep(hits, Present())
    return outcome


def _joined(settings: Settings, arguments: list[str], split: Split, passes: list[Pass]) -> JoinedCompile:
    return JoinedCompile(settings, arguments, split, [_cached(settings, one) for one in passes])


def run_pass(settings: Settings, one: Pass) -> int:
    """Do not call this from several threads: the lock that `turn_at` takes belongs to the whole process."""
    source = find_source(one.arguments)
    # A build for another GPU list or Python may be running the same pass. Wait for it, and get a cache hit.
    with turn_at(settings, f"{place_of(settings, source, one.object)} {one.target}"):
        outcome = _compile(settings, one)
    save_digests()
    record(settings, one.kind, os.path.abspath(source), outcome, target=one.target, unsplit=one.unsplit)
    return outcome.status


def _compile(settings: Settings, one: Pass) -> Outcome:
    if settings["caches"][one.kind] == "off":
        with job_slot(settings):
            return _compile_without_cache(settings, one)
    stopwatch, cached = Stopwatch(), _cached(settings, one)
    if (hit := cached.take_shortcut(Present())) and cached.serve(hit):
        return stopwatch.outcome(0, "hit")
    with job_slot(settings):
        return cached.run()


def _compile_without_cache(settings: Settings, one: Pass) -> Outcome:
    stopwatch, command = Stopwatch(), _command(settings, one)
    if one.leads and (seen := compile_if_led(settings, command, _leads(one))):
        print_messages(seen.stdout, seen.stderr)
        return stopwatch.outcome(seen.outcome.status)._replace(precompiled=True)
    return stopwatch.outcome(compile_uncached(settings, command, _rule(settings, one)))


def _cached(settings: Settings, one: Pass) -> CachedCompile:
    results = store_of(settings, one.kind)
    cache = Cache(results, Ccache(settings, SHORTCUTS) if isinstance(results, Ccache) else None)
    return CachedCompile(settings, cache, _command(settings, one), _rule(settings, one), _leads(one))


def _command(settings: Settings, one: Pass) -> Command:
    return Command(settings["compilers"][one.tool], one.arguments, one.kind == "hip", one.object)


def _rule(settings: Settings, one: Pass) -> HeaderRule | None:
    if not settings["header_rules"] or one.unsplit or is_gcc(settings, settings["compilers"][one.tool]):
        return None
    return choose_rule(settings["header_rules"], one.object, find_source(one.arguments))


def _leads(one: Pass) -> list[Lead]:
    """A recorded pass has them as plain lists."""
    return [Lead(*lead) for lead in one.leads]


def _plan(settings: Settings, tool: str, arguments: list[str], folder: str) -> tuple[list[Pass], Split | None]:
    compiler, output, source = settings["compilers"][tool], find_output(arguments), find_source(arguments)
    hip = not is_gcc(settings, compiler) and is_hip(arguments, source)
    # C's headers are too small to gain.
    may_find = settings["finds_headers"] and not settings["header_rules"] and (hip or is_cxx(arguments, source))
    leads = shared_leads(source, arguments, settings["started"]) if may_find and "-c" in arguments else []
    if not hip:
        return [Pass(tool, arguments, "host", output, leads=[lead for lead in leads if lead.directives])], None
    arguments = with_unit_id(settings, arguments)
    turned_off = Unsplit("--//config:split_compiles is off")
    split = split_compile(compiler, arguments, folder) if settings["split"] else turned_off
    if isinstance(split, Unsplit):
        return [Pass(tool, arguments, "hip", output, unsplit=split.reason)], None
    devices = [Pass(tool, device, "hip", output, target, leads=leads) for target, device in split.devices.items()]
    return [*devices, Pass(tool, split.host, "hip", output, leads=leads)], split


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
