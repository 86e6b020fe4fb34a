"""Packs the Bazel module for the Python package. setup.py runs this, so it imports only the standard library."""

import tarfile
from pathlib import Path, PurePosixPath

ARCHIVE = "rules.tar"

_PARTS = (
    ".bazelrc .bazelversion BUILD.bazel CHANGELOG.md LICENSE MODULE.bazel README.md bazelw bazelw.cmd config docs"
    " drivers rules_rocm third_party/conda third_party/debian third_party/drivers third_party/packages"
    " third_party/python tools/conda.sh tools/conda_install.py tools/overrides.sh wheels"
)
_LEFT_OUT = ("__pycache__", "*.egg-info")


def pack_rules(top: Path, archive: Path) -> None:
    def normalised(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if any(map(PurePosixPath(member.name).match, _LEFT_OUT)):
            return None
        # A zip file of the repository, or a copy on Windows, has lost the modes.
        member.mode = 0o755 if member.isdir() or member.name == "bazelw" else 0o644
        member.mtime, member.uid, member.gid, member.uname, member.gname = 0, 0, 0, "", ""
        return member

    with tarfile.open(archive, "w", dereference=True) as tar:
        for part in _PARTS.split():
            tar.add(top / part, part, filter=normalised)
