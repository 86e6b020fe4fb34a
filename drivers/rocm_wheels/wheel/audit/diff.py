"""Says why two wheels differ, down to the member, the target and the kernel."""

import difflib
import hashlib
import itertools
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.code_objects import kernel_digests
from rocm_wheels.wheel.audit.findings import counted, listed
from rocm_wheels.wheel.audit.members import open_member
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.audit.wheel import for_each_member
from rocm_wheels.wheel.audit.zips import Archive, Progress, open_archive
from rocm_wheels.wheel.regions import Region, as_name

# These folders' names hold the version, which should not hide what else differs in them.
_VERSIONED_FOLDER = re.compile(r"^[^/]+(\.dist-info/|\.data/)")
_MAX_TEXT_BYTES = 1 << 20
_MAX_LINES_COMPARED = 2000
_MAX_LINES_SHOWN = 10
_MAX_KERNELS_SHOWN = 10
_MAX_LINE_LENGTH = 240


@dataclass
class TargetChange:
    target: str
    # "added", "removed" or "changed". A target changes too if only what lies around its kernels does.
    change: str
    added: list[str]
    removed: list[str]
    changed: list[str]


@dataclass
class MemberChange:
    member: str
    change: str
    details: list[str] = field(default_factory=list)
    targets: list[TargetChange] = field(default_factory=list)


@dataclass
class Difference:
    is_identical: bool
    # How the zip files differ apart from their members' content.
    container: list[str]
    members: list[MemberChange]


@dataclass
class _Inside:
    """What a member is made of, as digests."""

    linkage: Linkage | None = None
    sections: dict[str, bytes] = field(default_factory=dict)
    code_objects: dict[str, list[bytes]] = field(default_factory=dict)
    kernels: dict[str, dict[str, list[bytes]]] = field(default_factory=dict)


def explain(first: Path, second: Path) -> list[str]:
    """Returns lines for a terminal, and none for equal files. Raises UnreadableError."""
    return as_lines(compare(first, second))


def compare(first: Path, second: Path, progress: Progress | None = None) -> Difference:
    with open_archive(first, str(first)) as a, open_archive(second, str(second)) as b:
        a.check_layout()
        b.check_layout()
        old, new = _hashed_members(a, progress), _hashed_members(b, progress)
        changes = []
        for key in sorted(old.keys() | new.keys()):
            if key not in new:
                changes.append(MemberChange(old[key][0].filename, "removed"))
            elif key not in old:
                changes.append(MemberChange(new[key][0].filename, "added"))
            elif old[key][1] != new[key][1]:
                changes.append(_changed_member(a, old[key][0], b, new[key][0]))
        is_identical = not changes and _digest(a.data) == _digest(b.data)
        container = list(_container_changes({k: v[0] for k, v in old.items()}, {k: v[0] for k, v in new.items()}))
        if not (is_identical or changes or container):
            container.append("the zip files' own records differ, such as their folder entries or comments")
        return Difference(is_identical, container, changes)


def _digest(data: Region) -> bytes:
    return _digest_of(data.chunks())


def _digest_of(chunks: Iterator[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _hashed_members(
    archive: Archive, progress: Progress | None
) -> dict[tuple[str, int], tuple[zipfile.ZipInfo, bytes]]:
    """Returns the members in their order, by name and by how many of that name came before."""

    def hashed(member: zipfile.ZipInfo) -> tuple[zipfile.ZipInfo, bytes]:
        with archive.blaming(member):
            return member, _digest_of(archive.chunks(member, progress))

    digests = dict(for_each_member(archive, hashed))
    seen: Counter[str] = Counter()
    members = {}
    for member in archive.members:
        name = _VERSIONED_FOLDER.sub(r"*\1", member.filename)
        members[name, seen[name]] = (member, digests[member])
        seen[name] += 1
    return members


def _container_changes(
    old: Mapping[tuple[str, int], zipfile.ZipInfo], new: Mapping[tuple[str, int], zipfile.ZipInfo]
) -> Iterator[str]:
    common = [key for key in old if key in new]
    if common != [key for key in new if key in old]:
        yield "the members are in another order"
    differing: dict[str, list[str]] = {}
    for key in common:
        before, after = _properties(old[key]), _properties(new[key])
        if old[key].CRC != new[key].CRC:
            del before["compression"]
        for name, value in before.items():
            if value != after[name]:
                differing.setdefault(name, []).append(f"{new[key].filename} ({value} -> {after[name]})")
    for name, examples in differing.items():
        yield f"another {name} for {counted(len(examples), 'member')}, such as {examples[0]}"


def _properties(member: zipfile.ZipInfo) -> dict[str, str]:
    return {
        "folder name": member.filename.partition("/")[0],
        "time": "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*member.date_time),
        "mode": f"{member.external_attr >> 16:o}",
        "compression": f"{'deflated to' if member.compress_type else 'stored in'} {member.compress_size} bytes",
    }


def _changed_member(a: Archive, old: zipfile.ZipInfo, b: Archive, new: zipfile.ZipInfo) -> MemberChange:
    change = MemberChange(new.filename, "changed")
    if old.file_size != new.file_size:
        change.details.append(f"size: {old.file_size:,} -> {new.file_size:,} bytes")
    before, after = _look_inside(a, old), _look_inside(b, new)
    if before or after:
        before, after = before or _Inside(), after or _Inside()
        change.details += _binary_changes(before, after)
        change.targets += _target_changes(before, after)
    elif max(old.file_size, new.file_size) <= _MAX_TEXT_BYTES and not new.filename.endswith(".dist-info/RECORD"):
        change.details += _content_changes(a.read(old), b.read(new))
    return change


def _look_inside(archive: Archive, member: zipfile.ZipInfo) -> _Inside | None:
    with archive.blaming(member), open_member(member, archive.chunks(member), archive.data.budget) as content:
        if not content.kind:
            return None
        inside = _Inside()
        if content.binary:
            inside.linkage = content.binary.linkage
            for name, section in content.binary.sections:
                inside.sections[name] = inside.sections.get(name, b"") + _digest(section)
        for group in content.groups:
            for code in group.objects:
                inside.code_objects.setdefault(code.target, []).append(_digest(code.data))
                kernels = inside.kernels.setdefault(code.target, {})
                for name, digest in kernel_digests(code):
                    kernels.setdefault(sys.intern(name), []).append(digest)
        return inside


def _binary_changes(before: _Inside, after: _Inside) -> Iterator[str]:
    names = {**before.sections, **after.sections}
    if sections := [name for name in names if before.sections.get(name) != after.sections.get(name)]:
        yield f"sections: {listed(sections, 20)}"
    if before.linkage and after.linkage:
        old, new = (
            {"needed": it.needed, "soname": [it.soname], **it.search_paths} for it in (before.linkage, after.linkage)
        )
        for key in {**old, **new}:
            lost = [f"-{entry}" for entry in old.get(key, ()) if entry not in new.get(key, ())]
            gained = [f"+{entry}" for entry in new.get(key, ()) if entry not in old.get(key, ())]
            if old.get(key) != new.get(key):
                yield f"{key}: {listed(lost + gained) or 'in another order'}"


def _target_changes(before: _Inside, after: _Inside) -> Iterator[TargetChange]:
    for target in in_order(before.code_objects.keys() | after.code_objects.keys()):
        if before.code_objects.get(target) != after.code_objects.get(target):
            old, new = before.kernels.get(target, {}), after.kernels.get(target, {})
            yield TargetChange(
                target,
                "added" if target not in before.kernels else "changed" if target in after.kernels else "removed",
                added=sorted(new.keys() - old.keys()),
                removed=sorted(old.keys() - new.keys()),
                changed=sorted(name for name in old.keys() & new.keys() if sorted(old[name]) != sorted(new[name])),
            )


def _first_difference(a: str | bytes, b: str | bytes) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _content_changes(old: bytes, new: bytes) -> list[str]:
    if b"\0" in old or b"\0" in new:
        return [f"first difference at byte {_first_difference(old, new):,}"]
    a, b = as_name(old).split("\n"), as_name(new).split("\n")
    # difflib is quadratic, and the first changes are all that is shown.
    start = next(i for i, (x, y) in enumerate(itertools.zip_longest(a, b)) if x != y) if a != b else 0
    a, b = a[start : start + _MAX_LINES_COMPARED], b[start : start + _MAX_LINES_COMPARED]
    lines = []
    for operation, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, a, b).get_opcodes():
        if operation != "equal":
            removed, added = a[a_start:a_end], b[b_start:b_end]
            lines += [f"line {start + i + 1}: -{it}" for i, it in enumerate(_excerpts(removed, added), a_start)]
            lines += [f"line {start + i + 1}: +{it}" for i, it in enumerate(_excerpts(added, removed), b_start)]
    return lines[:_MAX_LINES_SHOWN] + ["and more"] * (len(lines) > _MAX_LINES_SHOWN)


def _excerpts(lines: list[str], counterparts: list[str]) -> Iterator[str]:
    """A long line is shown from shortly before its first difference."""
    for line, other in itertools.zip_longest(lines, counterparts[: len(lines)], fillvalue=""):
        same = _first_difference(line, other)
        start = same - _MAX_LINE_LENGTH // 4 if same >= _MAX_LINE_LENGTH else 0
        end = start + _MAX_LINE_LENGTH
        yield "..." * bool(start) + line[start:end] + "..." * (len(line) > end)


def as_lines(difference: Difference) -> list[str]:
    lines = []
    if difference.container and not difference.members:
        lines.append("Every member has the same content, and only the zip container differs.")
    lines += [f"zip: {line}" for line in difference.container]
    for member in difference.members:
        lines.append(f"{member.change}: {member.member}")
        lines += [f"  {line}" for line in itertools.chain(member.details, *map(_target_lines, member.targets))]
    return [printable(line) for line in lines]


def _target_lines(change: TargetChange) -> Iterator[str]:
    if change.change != "changed":
        yield f"{change.target}: {change.change}, with {counted(len(change.added + change.removed), 'kernel')}"
        return
    kernels = {"added": change.added, "removed": change.removed, "changed": change.changed}
    summary = ", ".join(f"{counted(len(names), 'kernel')} {what}" for what, names in kernels.items() if names)
    yield f"{change.target}: {summary or 'the same kernels, in code objects that differ elsewhere or in their order'}"
    for what, names in kernels.items():
        yield from (f"  {what}: {listed([name])}" for name in names[:_MAX_KERNELS_SHOWN])
