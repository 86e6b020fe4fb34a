"""Makes the `sdk` of a lock, from a release's wheels or from a tarball."""

import re
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking import gpus
from rocm_wheels.stacks.locking.contents import Contents, read_contents
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Link, last_part
from rocm_wheels.stacks.locking.releases import Release, Wishes

_TARBALL_NAME = re.compile(r"therock-dist-(?P<system>[a-z]+)-(?P<family>.+)-(?P<version>\d+\.\d+[^-]*)\.tar\.\w+")
# Only the check of free disk space wants a device package's unpacked size.
_ASSUMED_COMPRESSION = 3


def _entry(downloads: Downloads, link: Link, kind: str) -> tuple[dict[str, object], Contents]:
    path = downloads.get(link)
    contents = read_contents(path, link.name)
    size = -(-contents.unpacked_bytes // 1024)
    return {"file": link.name, "kind": kind, "sha256": path.name, "unpacked_kib": size}, contents


def _device_entry(downloads: Downloads, link: Link) -> dict[str, object]:
    """A build needs few of these and nothing in them matters here, so the index's hash saves the download."""
    if re.fullmatch("[0-9a-f]{64}", link.sha256):
        sha256, size = link.sha256, downloads.size(link)
    else:
        path = downloads.get(link)
        # Reading it shows that the hash is not that of an error page.
        read_contents(path, link.name)
        sha256, size = path.name, path.stat().st_size
    size *= _ASSUMED_COMPRESSION
    return {"file": link.name, "kind": "sdk-wheel", "sha256": sha256, "unpacked_kib": -(-size // 1024)}


def lock_wheels(release: Release, downloads: Downloads, wishes: Wishes) -> dict[str, object]:
    def read(link: Link) -> tuple[dict[str, object], Contents]:
        return _entry(downloads, link, "sdk-wheel" if link.name.endswith(".whl") else "sdk-sdist")

    compiler, contents = zip(*map(read, release.compiler), strict=True)
    name = f"rocm-sdk-core {release.version}"
    llvm = _llvm(max(part.llvm for part in contents), name, wishes)
    stated = [target for part in contents for target in part.targets]
    targets = sorted(release.devices) or _targets(stated, release.family, wishes, name)
    return {
        "kind": "wheels",
        "version": str(release.version),
        "llvm": llvm,
        "family": release.family,
        "targets": targets,
        "compiler": list(compiler),
        "math": [read(link)[0] for link in release.math],
        "devices": {target: [_device_entry(downloads, link)] for target, link in release.devices.items()},
    }


def lock_tarball(url: str, downloads: Downloads, wishes: Wishes) -> dict[str, object]:
    name = last_part(url)
    if not re.fullmatch(r"\w[\w.+-]*\.(tar|tgz|tar\.gz|tar\.xz|tar\.bz2)", name, re.ASCII):
        raise UserError(
            f"--tarball names {name!r}. Give a file such as therock-dist-linux-gfx94X-dcgpu-7.13.0.tar.gz, "
            "whose name has only letters, digits and ._+-"
        )
    named = _TARBALL_NAME.fullmatch(name)
    if named and named["system"] != "linux":
        raise UserError(f"{name} is for {named['system']}. Give the tarball for linux.")
    entry, contents = _entry(downloads, Link(url, name), "sdk-tarball")
    llvm = _llvm(contents.llvm, name, wishes)
    try:
        version = Version(named["version"] if named else contents.version)
    except InvalidVersion:
        raise UserError(
            f"neither the name of {name} nor its .info/version gives a version. Restore AMD's name."
        ) from None
    if not wishes.versions.contains(version, prereleases=wishes.pre is not False):
        raise UserError(f"{name} holds ROCm {version}, which --rocm-version or --no-pre rules out. Leave them out.")
    return {
        "kind": "tarball",
        "version": str(version),
        "llvm": llvm,
        "family": "",
        "targets": _targets(contents.targets, named["family"] if named else "", wishes, name),
        "compiler": [entry],
        "math": [],
        "devices": {},
    }


def _way_out(wishes: Wishes) -> str:
    return f"Use AMD's SDK for {wishes.system.name}."


def _llvm(major: int, name: str, wishes: Wishes) -> int:
    if not major:
        raise UserError(f"{name} has no lib/llvm/lib/clang, so it holds no compiler. {_way_out(wishes)}")
    return major


def _targets(stated: Sequence[str], family: str, wishes: Wishes, name: str) -> list[str]:
    """Returns the family's GPUs that the SDK lists. Its list covers all families, and a family may have grown."""
    members = set(gpus.members(family))
    targets = sorted(members & set(stated) or members or set(stated))
    if not targets:
        raise UserError(f"{name} has no share/therock/dist_info.json that names its GPUs. {_way_out(wishes)}")
    if missing := [processor for processor in wishes.processors if processor not in targets]:
        raise UserError(
            f"{name} serves {', '.join(targets)}, and not {', '.join(missing)}. Change --gfx, or use another SDK."
        )
    return targets
