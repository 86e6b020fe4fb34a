"""The versions of the three channels. A version alone tells its channel and its date.

dev      2.9.1.dev0+20261225.git1a2b3c4d.rocm7.1
nightly  2.9.1.dev20261225+rocm7.1
release  2.9.1+rocm7.1

The order comes from the public part, so it holds whatever the suffix is.
"""

import datetime
import re

from packaging.version import Version

from rocm_wheels.base.errors import UserError, did_you_mean

CHANNELS = ("dev", "nightly", "release")

# The date comes first so that dev builds sort by age, which commit hashes do not.
_DEV_LOCAL = re.compile(r"(\d{8})\.git[0-9a-f]+(?:\.(.+))?")


def in_channel(release: Version, channel: str, date: str = "", commit: str = "") -> Version:
    """Returns a release's version in a channel. `date` is YYYYMMDD."""
    if channel == "release":
        return release
    if release.is_devrelease:
        raise UserError(
            f"{release} is a development version already, so a {channel} build of it would sort out of order. "
            "Give the project a version without .dev, or use the release channel."
        )
    if channel == "nightly":
        return _version(f"{release.public}.dev{date}", release.local)
    return _version(f"{release.public}.dev0", date, f"git{commit}", release.local)


def channel_of(version: Version) -> str:
    """A development version that was made elsewhere counts as dev, and has no date."""
    if not version.is_devrelease:
        return "release"
    return "nightly" if version.dev and date_of(version) else "dev"


def date_of(version: Version) -> datetime.date | None:
    dev_local = _DEV_LOCAL.fullmatch(version.local or "") if version.dev == 0 else None
    digits = dev_local[1] if dev_local else str(version.dev)
    try:
        return datetime.date.fromisoformat(digits) if len(digits) == len("YYYYMMDD") else None
    except ValueError:
        return None


def promoted(version: Version, channel: str, date: datetime.date | None = None) -> Version:
    """Returns what the same build is called in a later channel. A release stays as it is."""
    if channel not in CHANNELS:
        raise UserError(f"{channel!r} is not a channel. {did_you_mean(channel, CHANNELS)}")
    current, built = channel_of(version), date_of(version)
    if current in (channel, "release"):
        return version
    if channel == "dev":
        raise UserError(f"{version} is a nightly, and promotion only goes on to release. Build it anew for dev.")
    if not built:
        raise UserError(f"{version} has no channel's stamp, so its release is not known. Build it anew for {channel}.")
    local = _DEV_LOCAL.sub(r"\2", version.local or "") if current == "dev" else version.local
    return in_channel(_version(version.public.rpartition(".dev")[0], local), channel, f"{date or built:%Y%m%d}")


def _version(public: str, *local: str | None) -> Version:
    return Version("+".join(filter(None, [public, ".".join(filter(None, local))])))
