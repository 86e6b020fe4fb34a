"""Makes the lock of the therock or local stack. docs/reference/locks.md describes the format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client
from rocm_wheels.stacks.lock_file import FORMAT, check_lock, decode_lock, one_line_per_file
from rocm_wheels.stacks.locking.amd_indexes import index_name, newest_torch_branch
from rocm_wheels.stacks.locking.build_wheels import SharedList
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Pages
from rocm_wheels.stacks.locking.pins import REPOSITORIES, Pin
from rocm_wheels.stacks.locking.releases import Catalogue, Wishes, choose_release
from rocm_wheels.stacks.locking.sdk import lock_tarball, lock_wheels
from rocm_wheels.stacks.locking.sources import Setting, lock_sources
from rocm_wheels.stacks.locking.systems import LINUX

WAY_OUT = "Its other parts cannot be kept: restore it from version control, delete it, or pass another --output."
# As torch's ref, this stands for the newest release branch that goes with the SDK.
AUTO = "auto"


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


def make_lock(order: Order, output: Path, shared: SharedList) -> tuple[str, list[str]]:
    """Returns the lock's text, and the URLs that a fetch must be told to find an SDK that was locked anew."""
    system = order.wishes.system
    lock: dict[str, Any] = {"format": FORMAT, "stack": order.stack}
    lock |= {} if system == LINUX else {"system": system.name.lower()}
    keeps_sdk = order.stack == "therock" and not order.sdk_form
    old = _kept_parts(order, output) if output.exists() and (keeps_sdk or "pytorch" not in order.pins) else {}
    kept = old.get("sources", {})
    if order.stack == "local" and not (kept or order.pins):
        raise UserError("the lock would hold no source. Pass --torch-ref or --source, or do without a lock.")
    client = Client()
    downloads = Downloads(client, Host.from_environment(os.environ))
    places, release, pins = [], None, dict(order.pins)
    chooses_torch = "pytorch" in pins and pins["pytorch"].ref == AUTO
    # All that can fail quickly comes before the SDK's gigabytes.
    if order.sdk_form in ("index-url", "find-links"):
        catalogue = Catalogue(Pages(client), order.sdk_url, order.sdk_form == "index-url", order.wishes)
        places, release = catalogue.places, choose_release(catalogue, downloads, order.wishes)
        if chooses_torch:
            pins["pytorch"] = replace(pins["pytorch"], ref=newest_torch_branch(catalogue, release.version))
    elif chooses_torch:
        raise UserError(
            f"--torch-ref {AUTO} asks the SDK's index which torch goes with it, and none is being read. "
            "Pass --index-url or --find-links too, or name a branch, as in --torch-ref release/2.14."
        )
    has_wheels = bool(release) or (keeps_sdk and old["sdk"]["kind"] == "wheels")
    sources = kept | lock_sources(pins, order.skipped, Setting(downloads, system, shared, has_wheels))
    if keeps_sdk:
        lock["sdk"] = old["sdk"]
    elif release:
        lock["sdk"] = lock_wheels(release, downloads, order.wishes)
        if index := index_name(order.sdk_url):
            lock["sdk"], places = {"index": index} | lock["sdk"], []
    elif order.sdk_form:
        lock["sdk"] = lock_tarball(order.sdk_url, downloads, order.wishes)
        places = [order.sdk_url.partition("?")[0].rpartition("/")[0]]
    if order.sdk_form:
        print(f"ROCm {lock['sdk']['version']} with LLVM {lock['sdk']['llvm']}, for {', '.join(lock['sdk']['targets'])}")
    lock["sources"] = {name: sources[name] for name in REPOSITORIES if name in sources}
    return one_line_per_file(lock), places


def _kept_parts(order: Order, path: Path) -> dict[str, Any]:
    """Returns the old lock without the parts that are locked anew, so that a mistake in those does no harm."""
    old = decode_lock(path, WAY_OUT)
    system, way_out = order.wishes.system.name.lower(), WAY_OUT
    match old:
        case {"sources": dict(sources)}:
            renewed = sources if "pytorch" in order.pins else {*order.pins, *order.skipped}
            old["sources"] = {name: source for name, source in sources.items() if name not in renewed}
            if order.sdk_form:
                old.pop("sdk", None)
            if old.get("system", "linux") != system:
                way_out = "Change --system, or pass another --output."
    check_lock(old, path, way_out, order.stack, system)
    return dict(old)
