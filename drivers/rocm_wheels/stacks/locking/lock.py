"""Makes the lock of the therock or local stack. docs/reference/locks.md describes the format."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_user_text
from rocm_wheels.base.web import Client
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Pages
from rocm_wheels.stacks.locking.kept import check_name, check_sdk, check_source
from rocm_wheels.stacks.locking.pins import REPOSITORIES, Pin
from rocm_wheels.stacks.locking.releases import Catalogue, Wishes, choose_release
from rocm_wheels.stacks.locking.sdk import lock_tarball, lock_wheels
from rocm_wheels.stacks.locking.sources import lock_sources
from rocm_wheels.stacks.locking.systems import LINUX
from rocm_wheels.stacks.locking.text import one_line_per_file

FORMAT = 1
_WAY_OUT = "Its other parts cannot be kept: restore it from version control, delete it, or pass another --output."


@dataclass(frozen=True)
class Order:
    """What to lock anew. The rest is kept from the old lock."""

    stack: str
    # "index-url", "find-links" or "tarball", or empty to keep the SDK.
    sdk_form: str
    sdk_url: str
    wishes: Wishes
    pins: Mapping[str, Pin]
    skipped: Sequence[str]


def make_lock(order: Order, output: Path) -> tuple[str, list[str]]:
    """Returns the lock's text, and the URLs at which a fetch will find an SDK that was locked anew."""
    keeps_sdk = order.stack == "therock" and not order.sdk_form
    keeps_sources = "pytorch" not in order.pins
    system = order.wishes.system
    head = {"format": FORMAT, "stack": order.stack} | ({} if system == LINUX else {"system": system.name.lower()})
    old = _old_lock(output, order.stack) if output.exists() and (keeps_sdk or keeps_sources) else {}
    if old and (found := old.get("system")) != head.get("system"):
        raise UserError(f"{output} is a lock for {found or 'linux'!r:.40}. Change --system, or pass another --output.")
    if keeps_sdk and "sdk" not in old:
        raise UserError(f"there is no SDK in {output} yet. Pass --index-url, --find-links or --tarball.")
    renewed = {*order.pins, *order.skipped}
    kept = {name: it for name, it in old.get("sources", {}).items() if keeps_sources and name not in renewed}
    try:
        for key in old:
            check_name(key, [*head, "sources", *(["sdk"] if order.stack == "therock" else [])], "a key of it")
        if keeps_sdk:
            check_sdk(old["sdk"])
        for name, source in kept.items():
            check_source(name, source)
    except UserError as error:
        raise UserError(f"{output}: {error} {_WAY_OUT}") from error
    if order.stack == "local" and not (kept or order.pins):
        raise UserError("the lock would hold no source. Pass --torch-ref or --source, or do without a lock.")
    client = Client()
    downloads = Downloads(client, Host.from_environment(os.environ))
    lock: dict[str, Any] = dict(head)
    places, release = [], None
    # All that can fail quickly comes before the SDK's gigabytes.
    if order.sdk_form in ("index-url", "find-links"):
        catalogue = Catalogue(Pages(client), order.sdk_url, order.sdk_form == "index-url", order.wishes)
        places, release = catalogue.places, choose_release(catalogue, downloads, order.wishes)
    sources = kept | lock_sources(order.pins, order.skipped, downloads, system)
    if keeps_sdk:
        lock["sdk"] = old["sdk"]
    elif release:
        lock["sdk"] = lock_wheels(release, downloads, order.wishes)
    elif order.sdk_form:
        lock["sdk"] = lock_tarball(order.sdk_url, downloads, order.wishes)
        places = [order.sdk_url.partition("?")[0].rpartition("/")[0]]
    if order.sdk_form:
        print(f"ROCm {lock['sdk']['version']} with LLVM {lock['sdk']['llvm']}, for {', '.join(lock['sdk']['targets'])}")
    lock["sources"] = {name: sources[name] for name in REPOSITORIES if name in sources}
    return one_line_per_file(lock), places


def _old_lock(path: Path, stack: str) -> dict[str, Any]:
    try:
        old = json.loads(read_user_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). {_WAY_OUT}") from error
    match old:
        case {"format": found} if found != FORMAT:
            raise UserError(f"{path} has the format {found!r}, and this rules_rocm writes format {FORMAT}. {_WAY_OUT}")
        case {"format": _, "stack": found, "sources": dict()} if found == stack:
            return dict(old)
    raise UserError(f"{path} is not a lock of the {stack} stack. {_WAY_OUT}")
