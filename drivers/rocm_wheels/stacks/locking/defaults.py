"""Fills in what the options of `lock --stack therock` leave open."""

from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.lock_file import decode_lock
from rocm_wheels.stacks.locking.amd_indexes import INDEXES, NIGHTLY, STABLE
from rocm_wheels.stacks.locking.lock import AUTO, WAY_OUT, Order
from rocm_wheels.stacks.locking.pins import Pin, default_repository


def with_defaults(order: Order, output: Path, *, anew: str, sdk_option: str) -> Order:
    """Returns the order with AMD's index and a torch in it, where neither it nor the old lock has its own.

    Args:
      order: what the options say.
      output: the old lock, if it exists.
      anew: the name of AMD's index if nothing of the old lock is to be kept, else empty.
      sdk_option: an option that chooses among SDKs, if one was given.
    """
    old = decode_lock(output, WAY_OUT) if output.exists() and not anew and not order.sdk_form else {}
    if not isinstance(old, dict):
        return order
    index = "" if order.sdk_form else anew or _index_for(old.get("sdk"), sdk_option, output)
    if index:
        print(f"Taking the SDK from AMD's {index} index, {INDEXES[index]}", flush=True)
        order = replace(order, sdk_form="index-url", sdk_url=INDEXES[index])
    if (anew or (index and not old.get("sources"))) and "pytorch" not in {*order.pins, *order.skipped}:
        ref = NIGHTLY if (anew or index) == NIGHTLY else AUTO
        torch = Pin(default_repository("pytorch", ref, order.wishes.system), ref)
        order = replace(order, pins={"pytorch": torch, **order.pins})
    return order


def _index_for(old_sdk: object, sdk_option: str, output: Path) -> str:
    match old_sdk:
        case None:
            return STABLE
        case _ if not sdk_option:
            return ""
        case {"index": str(index)} if index in INDEXES:
            return index
    raise UserError(
        f"--{sdk_option} chooses an SDK, and the one in {output} did not come from AMD's index. "
        "Say where from, with --index-url, --find-links or --tarball."
    )
