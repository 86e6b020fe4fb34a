"""Gives a built wheel its final version, so that a new suffix or build number recompiles nothing."""

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from packaging.version import Version

from rocm_wheels.errors import UserError
from rocm_wheels.finishing.metadata import Metadata, name_and_version, wheel_in
from rocm_wheels.finishing.requests import Stamp
from rocm_wheels.finishing.sets import unmet_pins
from rocm_wheels.finishing.zips import copy_with_changes

# Triton's own __version__ is left alone: upstream keeps it plain too, and its users split it at dots.
_VERSION_FILE = re.compile(r"[^/]+/(version|git_version_info_installed)\.py")
_VERSION_LINE = re.compile(rb"""^((?:__version__|version)\b[^=\n]*= *)(['"])[^'"\n]*\2""", re.M)


def stamped_version(built: Version, stamp: Stamp) -> Version:
    """A local part that the build added by itself stays, in front of ours."""
    pre = "".join(map(str, built.pre or ()))
    post = stamp.build_number if stamp.build_number > 1 else built.post
    text = built.base_version + pre + ("" if post is None else f".post{post}")
    text += "" if built.dev is None else f".dev{built.dev}"
    local = ".".join(filter(None, [built.local, stamp.local]))
    return Version(f"{text}+{local}" if local else text)


def _unstamped_version(stamped: Version, stamp: Stamp) -> Version:
    public = stamped.public.replace(f".post{stamp.build_number}", "") if stamp.build_number > 1 else stamped.public
    ours = Version(f"0+{stamp.local}").local if stamp.local else None
    local = (stamped.local or "").removesuffix(ours or "").removesuffix(".")
    return Version(f"{public}+{local}" if local else public)


def stamp_wheel(wheel: Path, name: str, stamp: Stamp, folder: Path) -> str:
    """Writes the stamped wheel into `folder`, and returns its name."""
    pins = dict(name_and_version(wheel_in(sibling).name) for sibling in stamp.siblings)
    with zipfile.ZipFile(wheel) as built:
        metadata = Metadata(built, name)
        # The project's own pins are about to be replaced, and they speak of the versions that were built.
        as_built = {project: _unstamped_version(pin, stamp) for project, pin in pins.items()}
        if faults := unmet_pins(metadata, as_built):
            raise UserError(" ".join([*faults, "Use sources that go together."]))
        version = stamped_version(metadata.version, stamp)
        project, _, tags = name.split("-", 2)
        old = metadata.member.removesuffix(".dist-info/METADATA")

        def renamed(member: str) -> str:
            top, slash, rest = member.partition("/")
            is_versioned = top in (f"{old}.dist-info", f"{old}.data")
            return f"{project}-{version}{top.removeprefix(old)}{slash}{rest}" if is_versioned else member

        changed = {metadata.member: metadata.edited(version, pins)}
        for member in filter(_VERSION_FILE.fullmatch, built.namelist()):
            changed[member] = _VERSION_LINE.sub(rb"\g<1>\g<2>%b\g<2>" % str(version).encode(), built.read(member))
        record = f"{old}.dist-info/RECORD"
        if record in built.namelist():
            changed[record] = _edited_record(built.read(record), changed, renamed)
    stamped = f"{project}-{version}-{tags}"
    copy_with_changes(wheel, folder / stamped, changed, renamed)
    return stamped


def _edited_record(record: bytes, changed: Mapping[str, bytes], renamed: Callable[[str], str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for member, *facts in filter(None, csv.reader(io.StringIO(record.decode(), newline=""))):
        if member in changed:
            digest = base64.urlsafe_b64encode(hashlib.sha256(changed[member]).digest()).rstrip(b"=").decode()
            facts[:] = [f"sha256={digest}", str(len(changed[member]))]
        writer.writerow([renamed(member), *facts])
    return text.getvalue().encode()
