"""Audits wheels and adds them to a static package index, in a folder or on S3. It also promotes and prunes."""

import argparse
import contextlib
import datetime
import os
import re
import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.cli.commands.wheel_input import (
    EXIT_UNREADABLE,
    allowed_codes,
    complain,
    progress_bar,
    wheels_at,
    write,
)
from rocm_wheels.release.publishing.catalog import CATALOG, ONE_INDEX
from rocm_wheels.release.publishing.changes import refuse_earlier_channels
from rocm_wheels.release.publishing.folder import FolderStore
from rocm_wheels.release.publishing.intake import Intake, family_of
from rocm_wheels.release.publishing.places import open_store
from rocm_wheels.release.publishing.promotion import fetch_set, promoted_wheels
from rocm_wheels.release.publishing.publish import Publication, publish
from rocm_wheels.release.publishing.site import Site, timestamp
from rocm_wheels.release.publishing.store import Store
from rocm_wheels.wheel.audit.findings import UnreadableError
from rocm_wheels.wheel.channels import CHANNELS

_GRACE_MINUTES = 60
_MAX_COUNT = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("wheels", nargs="*", metavar="WHEEL_OR_FOLDER", help="with --from, pins; with none, it finishes and mends")
    add("--to", required=True, metavar="FOLDER_OR_S3_URL", help="a folder, or s3://BUCKET/PREFIX")
    add("--per-family", action="store_true", help="keep an index for each GPU family")
    add("--dry-run", action="store_true", help="check everything, and write nothing")
    add("--allow", action="append", default=[], metavar="CODES", help="the audit's findings to accept")
    add("--external", action="append", default=[], metavar="PROJECTS", help="pinned, and served by another index")
    add("--from", dest="source", metavar="FOLDER_OR_S3_URL", help="take the wheels from what was published there")
    add("--promote", type=str.lower, choices=CHANNELS[1:], help="give the wheels the versions of this channel")
    add("--date", type=_date, metavar="YYYYMMDD", help="a promoted nightly's date, if not that of its build")
    add("--prune-nightlies", type=_count, metavar="DAYS", help="unlist the nightlies that are older than this")
    add("--prune-dev", type=_count, metavar="DAYS", help="unlist the dev builds that are older than this")
    add("--grace", type=_count, metavar="MINUTES", help=f"pruning keeps unlisted files this long ({_GRACE_MINUTES})")


def _count(text: str) -> int:
    if not re.fullmatch(r"\s*\d{1,9}\s*", text) or int(text) > _MAX_COUNT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {_MAX_COUNT}")
    return int(text)


def _date(text: str) -> datetime.date:
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"2\d{3}-?\d\d-?\d\d", text.strip()):
            return datetime.date.fromisoformat(text.strip())
    raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 20260131 or 2026-01-31")


def run(arguments: argparse.Namespace) -> int:
    try:
        with tempfile.TemporaryDirectory(prefix="rocm-wheels-") as scratch:
            _publish(arguments, Path(scratch))
    except UnreadableError as error:
        complain(str(error))
        return EXIT_UNREADABLE
    return 0


def _publish(arguments: argparse.Namespace, scratch: Path) -> None:
    today = datetime.datetime.now(datetime.UTC).date()
    ages = {"nightly": arguments.prune_nightlies, "dev": arguments.prune_dev}
    prune_before = {channel: today - datetime.timedelta(days) for channel, days in ages.items() if days is not None}
    _check_options(arguments, prunes=bool(prune_before))
    intake = Intake(timestamp(), allowed_codes(arguments.allow))
    external = set(map(canonicalize_name, re.findall(r"[^\s,;]+", ",".join(arguments.external))))

    store = open_store(arguments.to, "--to")
    indexes = {} if arguments.source is not None else _local_wheels(arguments.wheels, arguments.per_family, store)
    # Read now, so that wrong credentials show before a long audit.
    site = Site(store)
    if not arguments.wheels and not site.exists:
        raise UserError(f"no wheel was given, and {store.name} has no {CATALOG}. Name wheels, or correct --to.")
    if arguments.source is not None:
        indexes = fetch_set(Site(open_store(arguments.source, "--from")), arguments.wheels, scratch / "fetched")
        if arguments.per_family:
            indexes = {path: "" if index == ONE_INDEX else index for path, index in indexes.items()}
    with progress_bar(list(indexes)) as progress:
        wheels = intake.take(indexes, progress)
    if arguments.promote:
        wheels = promoted_wheels(wheels, intake, scratch / "promoted", arguments.promote, arguments.date)
        refuse_earlier_channels([wheel.entry for wheel in wheels], external)

    grace = _GRACE_MINUTES if arguments.grace is None else arguments.grace
    site.refresh()
    publish(
        site,
        Publication(wheels, external, prune_before, grace, arguments.dry_run),
        say=lambda line: write(f"{printable(line)}\n"),
        warn=lambda line: complain(line, "warning"),
    )


def _check_options(arguments: argparse.Namespace, *, prunes: bool) -> None:
    if arguments.date and arguments.promote != "nightly":
        raise UserError("--date dates a promoted nightly. Add --promote nightly, or leave it out.")
    if arguments.grace is not None and not prunes:
        raise UserError("--grace is a part of pruning. Add --prune-nightlies or --prune-dev, or leave it out.")
    if not arguments.wheels and (arguments.promote or arguments.source is not None):
        raise UserError("no wheel was given. Name wheels or folders, or with --from, pins such as torch==VERSION.")


def _local_wheels(arguments: list[str], per_family: bool, store: Store) -> dict[Path, str]:
    """Maps each wheel to the package index that it goes into, in the form that `Intake.take` expects."""
    indexes = {}
    for argument in arguments:
        try:
            found = wheels_at(argument)
        except UserError as error:
            raise UnreadableError(str(error)) from error
        if isinstance(store, FolderStore):
            # The destination may lie inside the folder of wheels, so skip the wheels that are published there.
            found = [it for it in found if it.parent.resolve().parent != store.folder / "files"] or found
        top = Path(os.path.expanduser(argument))
        for wheel in found:
            indexes[wheel] = family_of(wheel, top in wheel.parent.parents) if per_family else ONE_INDEX
    return indexes
