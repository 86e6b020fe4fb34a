"""Unpacks AMD's wheels, once, into a short folder."""

import os
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import created_once
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.sandbox.amd_archives import unpack_without_links
from rocm_wheels.sandbox.store import check_hash, read_layer
from rocm_wheels.sandbox.windows.places import short_name
from rocm_wheels.sandbox.windows.trees import copy_links


def unpacked_sdk(request: RootfsRequest, root: Path, label: str) -> Path:
    """Returns the SDK's top folder. Its parent is the site-packages that holds all of AMD's packages."""
    archives = [archive for path in request.layers for archive in read_layer(path).archives]
    site = root / "sdk" / short_name(*(archive.key for archive in archives))
    with created_once(site) as partial:
        if partial:
            require_room(root, sum(archive.unpacked_kib << 10 for archive in archives), label)
            links: dict[Path, str] = {}
            for archive in archives:
                check_hash(archive)
                links |= unpack_without_links(archive.kind, archive.file, partial)
            # Programs find the SDK from their own path, so AMD too makes these hard links.
            copy_links(partial, links, os.link)
    match list(site.glob("_rocm_sdk_devel*/lib/llvm/bin/clang-cl.exe")):
        case [compiler]:
            return compiler.parents[3]
    raise UserError(
        "the SDK's wheels have no lib/llvm/bin/clang-cl.exe in one devel tree. "
        "Lock AMD's SDK for Windows, with `rocm-wheels lock --stack therock --system windows`."
    )


def require_room(root: Path, needed: int, purpose: str) -> None:
    Host(root).require_disk(needed, purpose, variable="ROCM_WHEELS_WORK")
