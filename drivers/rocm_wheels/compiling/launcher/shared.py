"""Points a compile cache at the socket of compiling/remote_cache/compiles.py, if the sandbox has one."""

import os

FOLDER = "/cache/shared"
SOCKET = "socket"
# This file exists if uploads are allowed. It only saves needless attempts: the relay is what enforces the rule.
TAKES_UPLOADS = "takes-uploads"

# The longest timeouts that ccache accepts, in milliseconds. The relay has shorter ones of its own.
_PATIENCE = "connect-timeout=60000|operation-timeout=60000"


def ccache_sharing() -> dict[str, str]:
    if not os.path.exists(f"{FOLDER}/{SOCKET}"):
        return {}
    stores = f"{os.environ.get('CCACHE_REMOTE_STORAGE', '')} redis+unix:{FOLDER}/{SOCKET}|{_PATIENCE}".strip()
    if not os.path.exists(f"{FOLDER}/{TAKES_UPLOADS}"):
        return {"CCACHE_REMOTE_STORAGE": f"{stores}|read-only=true"}
    # Upload local hits too. Otherwise a machine with a warm cache would never fill the server.
    return {"CCACHE_REMOTE_STORAGE": stores, "CCACHE_RESHARE": "1"}


def sccache_sharing() -> dict[str, str]:
    if not os.path.exists(f"{FOLDER}/{SOCKET}"):
        return {}
    return {
        "SCCACHE_MULTILEVEL_CHAIN": "disk,redis",
        "SCCACHE_REDIS_ENDPOINT": f"unix://localhost{FOLDER}/{SOCKET}",
        # Otherwise it uploads in the background, and the sandbox ends before the last ones.
        "SCCACHE_MULTILEVEL_WRITE_ERROR_POLICY": "all",
    }
