"""Builds the launcher's two parts in C that every hit needs: launcher/client.c and launcher/statuses.c."""

import hashlib
import json
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.compiling.launcher.server import SOCKET
from rocm_wheels.compiling.launcher.statuses import LIBRARY
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.seals import kept_intact
from rocm_wheels.sandbox.store import Store

CLIENT = f"{layout.TOOLS}/client"
# The script that the client runs for a call that the server does not answer.
LAUNCHER = f"{layout.TOOLS}/launcher"

_FLAGS = {
    "launcher/client.c": [f"-DSOCKET={json.dumps(SOCKET)}", f"-DLAUNCHER={json.dumps(LAUNCHER)}", "-o", CLIENT],
    "launcher/statuses.c": ["-shared", "-fPIC", "-o", LIBRARY],
}


def built_native_parts(sandbox: Sandbox, sdk: Sdk, host: Host, fingerprint: str) -> Path:
    """Returns a folder with both files, which is made once for each compiler. `fingerprint` is that compiler's."""
    sources = {name: (Path(__file__).parent / name).read_bytes() for name in _FLAGS}
    digest = hashlib.sha256(repr((sources, _FLAGS, fingerprint)).encode()).hexdigest()
    with kept_intact(folder := Store(host.cache).packages / f"{digest}-launcher") as partial:
        if partial:
            for name, source in sources.items():
                _compile(sandbox.plus(writable={layout.TOOLS: partial}), sdk, name, source)
    return folder


def _compile(sandbox: Sandbox, sdk: Sdk, name: str, source: bytes) -> None:
    command = [f"{sdk.llvm_bin}/clang", "-O1", "-fuse-ld=lld", "-x", "c", "-", *_FLAGS[name]]
    if (built := run(sandbox.command(command, "/"), stdin=source)).status:
        raise UserError(f"the SDK's clang cannot compile {name}: {built.errors.strip()}\nRefresh the stack's lock.")
