"""Points a compile cache at the socket of compiling/remote_cache/compiles.py, if the sandbox has one."""

import os

FOLDER = "/cache/shared"
SOCKET = "socket"
# This file only saves the build needless uploads. The relay is what refuses them.
TAKES_UPLOADS = "takes-uploads"

# In milliseconds, and the most that ccache takes. The relay has limits of its own.
_PATIENCE = "connect-timeout=60000|operation-timeout=60000"


def ccache_sharing() -> dict[str, str]:
    if not os.path.exists(f"{FOLDER}/{SOCKET}"):
        return {}
    stores = f"{os.environ.get('CCACHE_REMOTE_STORAGE', '')} redis+unix:{FOLDER}/{SOCKET}|{_PATIENCE}".strip()
    if not os.path.exists(f"{FOLDER}/{TAKES_UPLOADS}"):
        return {"CCACHE_REMOTE_STORAGE": f"{stores}|read-only=true"}
    # A machine whose own cache is warm would otherwise never fill the server.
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
