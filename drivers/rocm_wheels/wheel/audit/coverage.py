"""Compares the GPU code in a wheel with what was asked for."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from rocm_wheels.base.aotriton_table import packs_of
from rocm_wheels.wheel.audit.code_objects import SPIRV
from rocm_wheels.wheel.audit.findings import Code, Expected, Finding, counted, listed
from rocm_wheels.wheel.audit.members import LIBRARY_NAME, Kind
from rocm_wheels.wheel.audit.splits import absent_binaries, split_owners
from rocm_wheels.wheel.audit.targets import in_order, modes_choosing, modes_of, modes_of_all, processor_of
from rocm_wheels.wheel.audit.wheel import Library, ScannedWheel
from rocm_wheels.wheel.supplied import is_partial_by_design, is_rocm_library

# These belong to a ROCm build, and neither hold GPU code nor link to ROCm.
_HOST_ONLY_PROJECTS = re.compile(r"jaxlib|(pytorch-)?triton(-rocm|-windows)?")
_ROCM_DATA = re.compile(r"(?:^|/)(rocblas|hipblaslt|hipsparselt|miopen)/")
_DIGITS = re.compile(r"\d+")
_TORCH_WITHOUT_HIP = re.compile(rb"^hip\b[^=\n]*= *None", re.M)
_FELL_BACK = "It has no GPU code at all: does the project's build look for a GPU, and fall back to the CPU?"
_AT_RUN_TIME = "It compiles its kernels at run time with hiprtc"
_ADVICE_FOR_THE_BUILDER = "make the project's build take its list from $GPU_TARGETS"
_ADVICE_FOR_THE_USER = "use a wheel that was built for your GPU"
_MAX_TARGETS_SHOWN = 64


def check_coverage(
    wheel: ScannedWheel,
    libraries: Sequence[Library],
    expected: Expected,
    companions: Sequence[ScannedWheel],
    others: Sequence[ScannedWheel],
) -> Iterator[Finding]:
    """`libraries` are the wheel's own, joined with their kpack archives. `others` are the wheels installed with it."""
    if _TORCH_WITHOUT_HIP.search(wheel.torch_version_file):
        yield Finding(Code.NO_GPU_CODE, "This torch was built without ROCm: its version.py has `hip = None`.")
    for library in libraries:
        for phrase, count in sorted(library.tally.wrong_labels.items()):
            times = f" ({count} times)" if count > 1 else ""
            message = f"In {library.name}, {phrase}{times}. The runtime chooses by the label."
            yield Finding(Code.WRONG_LABEL, message, library.name)
        if library.marker and not library.tally.targets:
            message = (
                f"{library.name} keeps its GPU code in {listed(library.marker.search_paths)}, "
                "and no wheel here has it. Audit it together with its device wheels."
            )
            yield Finding(Code.MISSING_KPACK, message, library.name)
    rows = [library for library in libraries if library.tally.targets]
    parts = _parts_of_a_split(wheel, companions)
    rows = [row for row in rows if row not in parts]
    if parts and not rows and not wheel.linkages:
        # A device wheel holds only GPU code that was split from a host wheel, whose report checks the whole.
        return
    images = [row for row in rows if row.kind == Kind.IMAGES]
    rows = [row for row in rows if row.kind != Kind.IMAGES]
    is_alone = not any(other.libraries for other in others)
    if expected.gpu_libraries is not None:
        yield from _check_declared(wheel, rows, expected)
    elif libraries:
        yield from _check_undeclared(rows, expected, _advice_on_targets(wheel, expected))
    else:
        yield _no_code(wheel, expected, is_alone)
    for row in rows:
        yield from _targets_without_kernels(row, rows, expected, is_alone)
    for row in absent_binaries(wheel, companions):
        is_fault = not _rocm_part(row) and not _matches(row.members, expected.partial_gpu_libraries)
        yield from _missing_kernels(row, expected.gfx, is_fault)
    yield from _check_images(wheel, rows, expected, companions)
    if images and all(row.kind == Kind.IMAGES for it in [wheel, *others] for row in it.libraries):
        # Lacking attention is normally allowed if other code supports the GPU, but these wheels hold only images.
        unserved = [target for target in expected.gfx if not packs_of(processor_of(target))]
        yield from _missing_targets(images[0], unserved, True, _ADVICE_FOR_THE_USER)


def check_build_list(libraries: Sequence[Library], built: Expected) -> Iterator[Finding]:
    """Reports code for targets that the wheel's own build did not ask for. The user's --gfx does not count here."""
    for row in libraries if built.gfx else ():
        is_partial = _matches(row.members, built.partial_gpu_libraries)
        is_declared = not _rocm_part(row) if built.gpu_libraries is None else _matches(row.members, built.gpu_libraries)
        if row.kind == Kind.IMAGES:
            yield from _unrequested_images(row, built.gfx, not is_partial)
        elif is_partial or is_declared:
            way_out = "Remove the project's own --offload-arch, or add the target to --//config:gfx."
            yield from _unrequested_targets(row, built.gfx, way_out, True)


def own_targets(libraries: Sequence[Library]) -> list[str]:
    """Returns the targets of the wheel's own code, leaving out bundled ROCm libraries, which may have more."""
    own = [row for row in libraries if not _rocm_part(row) and row.kind != Kind.IMAGES]
    return in_order({target for row in own or libraries for target in row.tally.targets} - {SPIRV})


def has_own_kernels(libraries: Sequence[Library]) -> bool:
    """Copies of ROCm's libraries do not count, nor do the empty code objects that host files can get."""
    own = [row for row in libraries if not _rocm_part(row)]
    return bool(_with_kernels(own)) or any(SPIRV in row.tally.targets for row in own)


def _rocm_part(row: Library) -> str:
    """Returns the name of ROCm's library or folder of kernels, if the row is one."""
    name = posixpath.basename(row.name)
    return name if is_rocm_library(name) else folder[1] if (folder := _ROCM_DATA.search(row.name)) else ""


def _uses_aotriton(wheel: ScannedWheel) -> bool:
    return any(row.kind == Kind.IMAGES for row in wheel.libraries) or any("aotriton" in it for it in wheel.linkages)


def _parts_of_a_split(wheel: ScannedWheel, companions: Sequence[ScannedWheel]) -> set[Library]:
    """Returns the rows that were taken out of a host wheel of the set."""
    owners = split_owners(companions)
    parts = {row for row in wheel.libraries if owners & row.packed.keys()}
    if wheel.linkages:
        return parts
    has_attention = any(_uses_aotriton(other) and split_owners([other]) for other in companions)
    return parts | {
        row
        for row in wheel.libraries
        if (has_attention if row.kind == Kind.IMAGES else parts and _ROCM_DATA.search(row.name))
    }


def _matches(members: Iterable[str], patterns: Iterable[str]) -> bool:
    return any(fnmatch.filter(members, pattern) for pattern in patterns)


def _targets(targets: Iterable[str]) -> str:
    return listed(targets, _MAX_TARGETS_SHOWN)


def _unserved(wanted: Iterable[str], found: Iterable[str]) -> list[str]:
    modes = modes_of_all(found)
    return [target for target in wanted if not modes_of(target) <= modes]


def _advice_on_targets(wheel: ScannedWheel, expected: Expected) -> str:
    is_as_built = set(wheel.provenance.expected.gfx) == set(expected.gfx)
    return _ADVICE_FOR_THE_BUILDER if is_as_built else _ADVICE_FOR_THE_USER


def _check_declared(wheel: ScannedWheel, rows: Sequence[Library], expected: Expected) -> Iterator[Finding]:
    """Checks a wheel whose build declared, in `gpu_libraries`, which members hold GPU code."""
    too_few = _advice_on_targets(wheel, expected) if wheel.provenance.expected.gfx else _ADVICE_FOR_THE_BUILDER
    wanted = _targets(expected.gfx)
    with_code = {member for library in wheel.libraries for member in library.members}
    for pattern in expected.gpu_libraries or ():
        matches = fnmatch.filter(wheel.info.members, pattern)
        if not matches:
            yield Finding(
                Code.MISSING_MEMBER,
                f"Nothing in it matches {pattern!r} of `gpu_libraries`, which should hold code for {wanted}. "
                f"Its libraries: {listed(filter(LIBRARY_NAME.search, wheel.info.members)) or 'none'}.",
            )
        for member in matches:
            if member not in with_code and expected.gfx:
                why = f"{_AT_RUN_TIME}: if that is all, take it out of `gpu_libraries`."
                message = f"{member} lacks code for {wanted}. {why if wheel.uses_hiprtc else _FELL_BACK}"
                yield Finding(Code.NO_GPU_CODE, message, member)
    for row in rows:
        is_declared = _matches(row.members, expected.gpu_libraries or ())
        is_partial = _matches(row.members, expected.partial_gpu_libraries)
        if not is_declared and not is_partial:
            has = _targets(in_order(row.tally.targets))
            message = f"{row.name} holds code for {has}, and is not in `gpu_libraries`. Add it."
            yield Finding(
                Code.UNDECLARED_CODE, message, row.name, is_fatal=bool(_unserved(expected.gfx, row.tally.targets))
            )
            continue
        yield from _missing_targets(row, expected.gfx, is_declared, too_few)
        if expected.gfx:
            yield from _missing_kernels(row, expected.gfx, not is_partial)


def _check_undeclared(rows: Sequence[Library], expected: Expected, too_few: str) -> Iterator[Finding]:
    """Checks a wheel that does not declare its `gpu_libraries`.

    Folders of tuned kernels, and some of ROCm's own libraries, support only some targets by design.
    """
    own = {row for row in rows if not _rocm_part(row)}
    strict = {row for row in own if row.kind == Kind.LIBRARY}
    anywhere = {target for row in rows for target in row.tally.targets}
    # In one of ROCm's folders, a target is supported if any of the files has code for it.
    of_rocm: dict[str, set[str]] = {}
    for row in rows:
        if (part := _rocm_part(row)) and not is_partial_by_design(part):
            of_rocm.setdefault(part, set()).update(row.tally.targets)
    # Libraries whose names differ only in digits are alternatives, as for several ROCm versions.
    holders: dict[str, set[str]] = {}
    for row in strict:
        for target in row.tally.targets.keys() - {SPIRV}:
            holders.setdefault(target, set()).add(_DIGITS.sub("", row.name))
    for row in rows:
        is_strict = row in strict
        if expected.gfx:
            missing = _unserved(expected.gfx, row.tally.targets)
            is_fault = is_strict or (not strict and bool(_unserved(missing, anywhere)))
            if (part := _rocm_part(row)) in of_rocm:
                is_fault = bool(_unserved(missing, of_rocm[part]))
            yield from _missing_targets(row, expected.gfx, is_fault, too_few)
        elif is_strict:
            itself = {_DIGITS.sub("", row.name)}
            others = [it for it in in_order(holders) if holders[it] != itself]
            yield from _missing_targets(row, others, True, "the wheel's other libraries have more")
        yield from _missing_kernels(row, expected.gfx, is_strict)


def _missing_targets(row: Library, wanted: Sequence[str], is_fault: bool, advice: str) -> Iterator[Finding]:
    if missing := _unserved(wanted, row.tally.targets):
        if SPIRV in row.tally.targets:
            is_fault, advice = False, "the runtime may compile that SPIR-V, which the audit cannot check"
        elif not is_fault:
            advice = "what needs it will not run there"
        message = (
            f"{row.name} lacks code for {_targets(missing)}. It has {_targets(in_order(row.tally.targets))}: {advice}."
        )
        yield Finding(Code.MISSING_TARGET, message, row.name, is_fault, missing)


def _unrequested_targets(row: Library, wanted: Sequence[str], way_out: str, is_fault: bool) -> Iterator[Finding]:
    modes = modes_of_all(wanted)
    if extra := [target for target in in_order(row.tally.targets) if target != SPIRV and not modes_of(target) & modes]:
        message = f"{row.name} holds code for {_targets(extra)}, which was not requested. {way_out}"
        yield Finding(Code.UNREQUESTED_TARGET, message, row.name, is_fault, extra, is_fatal=False)


def _missing_kernels(row: Library, wanted: Sequence[str], is_fault: bool) -> Iterator[Finding]:
    """Finds the targets for which the library has code, but not all the kernels that its other targets have."""
    wanted = wanted or in_order(row.tally.targets.keys() - {SPIRV})
    shares = list(row.tally.shares.items())
    absent = _unserved(wanted, row.tally.targets)
    # Targets that lack the same things share a finding.
    short: dict[tuple[int, ...], list[str]] = {}
    for target in wanted:
        gpus = modes_choosing([target], wanted)
        lacking = tuple(index for index, (modes, _) in enumerate(shares) if not gpus <= modes)
        if lacking and target not in absent:
            short.setdefault(lacking, []).append(target)
    total = sum(share.kernels for _, share in shares)
    for lacking, targets in short.items():
        lacked = [shares[index][1] for index in lacking]
        if kernels := sum(share.kernels for share in lacked):
            examples = listed(list(dict.fromkeys(name for share in lacked for name in share.examples))[:3])
            what = f"{kernels:,} of its {counted(total, 'kernel')} for {_targets(targets)}, such as {examples}"
        else:
            what = f"{counted(sum(share.code_objects for share in lacked), 'code object')} for {_targets(targets)}"
        advice = " Compile every HIP file and kernel for the whole list of targets." if is_fault else ""
        yield Finding(Code.MISSING_KERNELS, f"{row.name} lacks {what}.{advice}", row.name, is_fault, targets)


def _with_kernels(rows: Iterable[Library]) -> set[str]:
    return {target for row in rows for target, amount in row.tally.targets.items() if amount.kernels}


def _targets_without_kernels(
    row: Library, rows: Sequence[Library], expected: Expected, is_alone: bool
) -> Iterator[Finding]:
    """Finds what a comparison of kernels cannot: a row with none at all, or loose files with none for a target."""
    filled = _with_kernels([row])
    if filled and row.kind != Kind.FILES:
        return
    wanted = expected.gfx or (in_order(row.tally.targets.keys() - {SPIRV}) if filled else [])
    absent = _unserved(wanted, row.tally.targets)
    if empty := [target for target in _unserved(wanted, filled) if target not in absent]:
        # This is not always a fault: a library may hold only device variables, or empty bundles from host files.
        is_vital = is_alone or _matches(row.members, expected.gpu_libraries or ())
        is_fault = bool(filled or (is_vital and _unserved(empty, _with_kernels(rows))))
        is_partial = bool(_rocm_part(row)) or _matches(row.members, expected.partial_gpu_libraries)
        message = f"{row.name} has code objects for {_targets(empty)}, and no kernel in them."
        yield Finding(Code.MISSING_KERNELS, message, row.name, is_fault and not is_partial, empty)


def _no_code(wheel: ScannedWheel, expected: Expected, is_alone: bool) -> Finding:
    """Reports a wheel with no GPU code. That is allowed in a set, but not if it is audited alone with --gfx."""
    if wheel.uses_hiprtc:
        return Finding(Code.NO_GPU_CODE, f"{_AT_RUN_TIME}, and holds none.", is_fault=False)
    needs_none = wheel.provenance.expected.gpu_libraries == [] or _HOST_ONLY_PROJECTS.fullmatch(wheel.info.project)
    fell_back = bool(wheel.linkages) and not wheel.links_rocm and not needs_none
    if expected.gfx and (is_alone or fell_back):
        return Finding(Code.NO_GPU_CODE, f"It lacks code for {_targets(expected.gfx)}. {_FELL_BACK}")
    if fell_back and "rocm" in wheel.info.file_name.lower():
        return Finding(Code.NO_GPU_CODE, f"Its name says ROCm, and nothing in it links to ROCm. {_FELL_BACK}")
    return Finding(Code.NO_GPU_CODE, "It has no GPU code.", is_fault=False)


def _check_images(
    wheel: ScannedWheel, rows: Sequence[Library], expected: Expected, companions: Sequence[ScannedWheel]
) -> Iterator[Finding]:
    """Checks AOTriton's images by the code in them, since a GPU family's folder may lack some of its members."""
    images = [row for other in companions for row in other.libraries if row.kind == Kind.IMAGES]
    found = {processor_of(target) for row in images for target in row.tally.targets}
    required = list(expected.image_processors)
    is_fault = True
    if expected.gpu_libraries is None and _uses_aotriton(wheel):
        # If no GPU was asked for, this is only a note: the wheel's AOTriton may support fewer than the newest.
        is_fault = bool(expected.gfx or required)
        own = (target for row in rows if not _rocm_part(row) for target in row.tally.targets)
        wanted = in_order(set(map(processor_of, expected.gfx or own)))
        required += filter(packs_of, wanted)
        unserved = [processor for processor in _unserved(wanted, found) if not packs_of(processor)]
        if unserved and expected.gfx:
            message = f"It has no flash attention for {_targets(unserved)}, which AOTriton does not serve."
            yield Finding(Code.FEATURE_OFF, message, is_fault=False)
    if lacking := _unserved(required, found):
        message = f"It has no AOTriton images for {_targets(lacking)}, so flash attention would fail there."
        yield Finding(Code.MISSING_IMAGES, message, is_fault=is_fault, targets=lacking)


def _unrequested_images(row: Library, wanted: Sequence[str], is_fault: bool) -> Iterator[Finding]:
    """AOTriton releases a family's images as one pack, so a requested processor brings the others of its pack."""
    packs = {pack for processor, *_ in modes_of_all(wanted) for pack in packs_of(processor)}
    welcome = [*wanted, *(it for it in row.tally.targets if packs & packs_of(processor_of(it)))]
    return _unrequested_targets(row, welcome, "Leave those images out, or add the target to --//config:gfx.", is_fault)
