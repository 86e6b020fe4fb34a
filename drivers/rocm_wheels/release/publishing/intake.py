"""Audits the wheels that are to be published, and decides which index each goes to."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.build_record import DEVELOPMENT_MODE
from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.gpu_lists import read_targets
from rocm_wheels.base.gpu_table import processors_by_name
from rocm_wheels.release.publishing.catalog import CATALOG, INDEX_NAME, ONE_INDEX, WHEEL_NAME, Entry, processors_of
from rocm_wheels.release.publishing.pins import exact_pin
from rocm_wheels.wheel.audit.findings import Code, UnreadableError, counted
from rocm_wheels.wheel.audit.packaging_checks import applies
from rocm_wheels.wheel.audit.report import Report, audit_set
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.audit.zips import Progress, open_archive

_RESERVED_NAMES = (CATALOG, "files", "index.html", ONE_INDEX)


@dataclass(frozen=True)
class Incoming:
    entry: Entry
    path: Path
    metadata: bytes


@dataclass(frozen=True)
class Intake:
    # The time that new entries get.
    now: str
    # The codes of the audit's findings that the user has allowed.
    allowed: Collection[str] = ()

    def take(self, indexes: Mapping[Path, str], progress: Progress | None = None) -> list[Incoming]:
        """Audits the wheels, each given with its index. If that is empty, the wheel's GPU code picks one or more."""
        groups: dict[str, list[Path]] = {}
        for path, index in indexes.items():
            groups.setdefault(index, []).append(path)
        wheels = [wheel for index, group in groups.items() for wheel in self._audited(group, index, progress)]
        return _without_repeats(_placed(wheels))

    def _audited(self, paths: Sequence[Path], index: str, progress: Progress | None) -> list[Incoming]:
        # Hash before the audit, so that the upload notices any change to a file from here on.
        hashes = [sha256_of(path) if path.is_file() else "" for path in paths]
        reports = audit_set(paths, allowed=self.allowed, progress=progress)
        if errors := [report.error for report in reports if report.error]:
            raise UnreadableError(" ".join(errors))
        by_path = dict(zip(paths, reports, strict=True))
        if faults := [f"{path}: {it}" for path, report in by_path.items() for it in self._faults(report, index)]:
            head = f"the audit found {counted(len(faults), 'fault')}. Mend the wheels, or pass --allow CODE."
            raise UserError("\n  ".join([head, *map(printable, faults)]))
        return [self._read(*known, index) for known in zip(paths, hashes, reports, strict=True)]

    def _faults(self, report: Report, index: str) -> Iterator[str]:
        yield from (f"{finding.code}: {finding.message}" for finding in report.findings if finding.is_fault)
        served = processors_of(tuple(_targets_of(report)))
        if served and (lacking := _gpus_of(index) - served) and Code.MISSING_TARGET not in self.allowed:
            yield f"{Code.MISSING_TARGET}: It lies in the folder of {index}, and lacks {', '.join(in_order(lacking))}."

    def _read(self, path: Path, sha256: str, report: Report, index: str) -> Incoming:
        if any(line.startswith(f"{DEVELOPMENT_MODE} is on") for line in report.provenance):
            raise UserError(f"{printable(str(path))} was built with --//config:develop. Build it again without that.")
        with open_archive(path, path.name) as archive:
            info = archive.dist_info()
            if info.name_error or not WHEEL_NAME.fullmatch(path.name) or "METADATA" not in info.files:
                raise UserError(f"{printable(str(path))} has no name or no METADATA that an index can serve. Mend it.")
            metadata = archive.read(info.files["METADATA"])
        pins: dict[bool, set[str]] = {True: set(), False: set()}
        for requirement in info.requirements:
            if (pin := exact_pin(requirement)) and not pin.startswith(f"{info.project}=="):
                pins[applies(requirement, info)].add(pin)
        entry = Entry(
            index,
            path.name,
            sha256,
            report.size,
            hashlib.sha256(metadata).hexdigest(),
            self.now,
            requires_python=" ".join(info.requires_python.split()),
            targets=_targets_of(report),
            pins=sorted(pins[True]),
            extra_pins=sorted(pins[False] - pins[True]),
            rocm=report.fit.rocm,
            glibc=report.fit.glibc,
        )
        return Incoming(entry, path, metadata)


def family_of(wheel: Path, is_in_a_subfolder: bool) -> str:
    """A wheel's folder names its family if it has a GPU's name, or lies below the folder that was given."""
    name = Path(os.path.abspath(wheel)).parent.name
    if not is_in_a_subfolder:
        return name if _gpus_of(name) else ""
    if not INDEX_NAME.fullmatch(name) or name.lower() in _RESERVED_NAMES:
        raise UserError(
            f"{printable(str(wheel.parent))} cannot name a family. Use letters, digits, - and _, "
            f"and none of: {', '.join(_RESERVED_NAMES)}."
        )
    return name


def _targets_of(report: Report) -> list[str]:
    """Prefers the targets that the build was asked for, since bundled libraries may have code for more."""
    return in_order(report.requested or report.targets)


def _gpus_of(family: str) -> frozenset[str]:
    """Returns nothing for a name that is no family's."""
    try:
        return processors_of(tuple(read_targets(family))) if INDEX_NAME.fullmatch(family) else frozenset()
    except UserError:
        return frozenset()


def _families_served(processors: frozenset[str]) -> list[str]:
    """Returns index names for these GPUs: AMD's name for each complete family, and the target's for the rest."""
    names, left = [], set(processors)
    families = {name: set(members) for name, members in processors_by_name().items() if "X-" in name}
    for name, members in sorted(families.items(), key=lambda it: (-len(it[1]), it[0])):
        if len(members) > 1 and members <= left:
            names.append(name)
            left -= members
    return [*names, *filter(INDEX_NAME.fullmatch, in_order(left))]


def _placed(wheels: Sequence[Incoming]) -> Iterator[Incoming]:
    """A wheel outside any family's folder goes where its GPU code says, or to all families if it has none."""
    families = [[it.entry.index] if it.entry.index else _families_served(it.entry.processors) for it in wheels]
    every_family = sorted({name for names in families for name in names})
    for wheel, names in zip(wheels, families, strict=True):
        if not every_family:
            raise UserError(
                f"{wheel.path} has no GPU code to tell its family. Put it in a folder named after one, such as gfx942."
            )
        for name in names or every_family:
            yield dataclasses.replace(wheel, entry=dataclasses.replace(wheel.entry, index=name))


def _without_repeats(wheels: Iterable[Incoming]) -> list[Incoming]:
    kept: dict[str, Incoming] = {}
    for wheel in wheels:
        if (first := kept.setdefault(wheel.entry.id, wheel)).entry.sha256 != wheel.entry.sha256:
            raise UserError(
                f"{first.path} and {wheel.path} have one name and other bytes, and the index {wheel.entry.index} can "
                "hold only one. If they are for different GPUs, use --per-family, with a folder for each family."
            )
    return list(kept.values())
