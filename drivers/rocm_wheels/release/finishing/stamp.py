"""Gives a built wheel its final version, so that a new channel, date, suffix or build number recompiles nothing."""

import re
from collections.abc import Sequence

from packaging.version import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.requests import Stamp
from rocm_wheels.release.finishing.sets import unmet_pins
from rocm_wheels.release.finishing.summary import Summary
from rocm_wheels.wheel.channels import in_channel
from rocm_wheels.wheel.draft import Draft
from rocm_wheels.wheel.metadata import name_and_version

# Triton's own __version__ is left alone: upstream keeps it plain too, and its users split it at dots.
_VERSION_FILE = re.compile(r"(jax_plugins/)?[^/]+/(version|git_version_info_installed)\.py")
_VERSION_LINE = re.compile(rb"""^((?:__version__|_release_version|version)\b[^=\n]*= *)(['"])[^'"\n]*\2""", re.M)


def stamped_version(built: Version, stamp: Stamp) -> Version:
    """Returns the final version. A local part that the build added, such as +git1a2b, stays in front of ours."""
    pre = "".join(map(str, built.pre or ()))
    post = stamp.build_number if stamp.build_number > 1 else built.post
    text = built.base_version + pre + ("" if post is None else f".post{post}")
    text += "" if built.dev is None else f".dev{built.dev}"
    local = ".".join(filter(None, [built.local, stamp.local]))
    return in_channel(Version(f"{text}+{local}" if local else text), stamp.channel, stamp.date, stamp.commit)


def settle_versions(
    draft: Draft, stamp: Stamp | None, siblings: Sequence[Summary], suppliers: Sequence[Summary], python: str
) -> None:
    """Sets the wheel's final version and its exact pins.

    Every wheel pins its `suppliers`. A stamped wheel pins its `siblings` too. An unstamped one keeps its own
    requirements, which must accept the siblings' versions.
    """
    both = [*suppliers, *siblings]
    finished = dict(name_and_version(wheel.name) for wheel in both)
    if stamp is None:
        if faults := unmet_pins(draft.metadata, finished, python):
            raise UserError(" ".join([*faults, "Change that requirement, or the version."]))
        if suppliers:
            draft.metadata.pin(draft.metadata.version, dict(name_and_version(it.name) for it in suppliers), python)
        return
    # Check the project's own pins before replacing them. They refer to the versions before stamping.
    if faults := unmet_pins(draft.metadata, dict(name_and_version(wheel.built_name) for wheel in both), python):
        raise UserError(" ".join([*faults, "Use sources that go together."]))
    version = stamped_version(draft.metadata.version, stamp)
    draft.metadata.pin(version, finished, python)
    rename(draft, version)


def rename(draft: Draft, version: Version) -> None:
    """Sets the version in the wheel's name and metadata, and in the version.py files that its package reads."""
    draft.set_version(version)
    for name in filter(_VERSION_FILE.fullmatch, draft.members):
        draft.members[name].content = _VERSION_LINE.sub(rb"\g<1>\g<2>%b\g<2>" % str(version).encode(), draft.read(name))
