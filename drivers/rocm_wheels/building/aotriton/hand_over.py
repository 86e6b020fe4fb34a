"""The archive in which a Linux build hands AOTriton's images to a Windows build.

As a program, it prints what such an archive holds, for repositories/windows.bzl.

usage: hand_over ARCHIVE
"""

import json
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, report_failures
from rocm_wheels.base.records import MAX_TEXT_BYTES, from_plain, to_json
from rocm_wheels.building.aotriton.prefix import image_files, write_files
from rocm_wheels.building.aotriton.released import as_parts

_FORMAT = 1
_RECORD = "images.json"


@dataclass(frozen=True)
class HandOverRequest:
    label: str
    version: str
    commit: str
    # By processor.
    images: Mapping[str, Path]


@dataclass(frozen=True)
class _Record:
    format: int
    version: str
    commit: str
    processors: Sequence[str]


def hand_over(request: HandOverRequest, archive: Path) -> None:
    record = to_json(_Record(_FORMAT, request.version, request.commit, sorted(request.images)))
    with (
        as_parts(request.label, request.images, archive.parent) as images,
        tempfile.TemporaryDirectory(dir=archive.parent) as folder,
    ):
        files = image_files(request.label, images)
        write_files(request.label, files, Path(folder), archive, first={_RECORD: record.encode()})


def describe(archive: Path) -> dict[str, object]:
    try:
        with tarfile.open(archive, "r:") as tar:
            member = tar.next()
            content = tar.extractfile(member) if member and member.name == _RECORD else None
            plain = json.loads(content.read(MAX_TEXT_BYTES)) if content else None
    except (OSError, RecursionError, ValueError, tarfile.TarError):
        plain = None
    if not isinstance(plain, dict) or plain.get("format") != _FORMAT:
        raise UserError(
            f"{archive} is not an archive of images in format {_FORMAT}. "
            "Name the file that //wheels:aotriton.images leaves on Linux, with this version of rules_rocm."
        )
    record = from_plain(_Record, plain, f"{archive}: {_RECORD}")
    return {"commit": record.commit, "processors": record.processors, "version": record.version}


if __name__ == "__main__":
    sys.exit(report_failures(lambda: print(json.dumps(describe(Path(sys.argv[1]))))))
