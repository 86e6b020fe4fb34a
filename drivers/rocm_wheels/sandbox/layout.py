"""The fixed paths inside the sandbox.

These paths appear in compile commands and objects. They are the same on every machine, and changing one invalidates
every cached compile.
"""

from pathlib import Path

WORK = "/build"
SOURCE = f"{WORK}/src"
DIST = f"{WORK}/dist"
VENV = f"{WORK}/venv"
PYTHON = f"{VENV}/bin/python"
PREFIX = f"{WORK}/prefix"
UNPACKED = f"{WORK}/unpacked"
BYTECODE = f"{WORK}/pycache"
# The journal of building/placeholders/guard.py.
OPENINGS = f"{WORK}/openings"
INPUTS = "/inputs"
TOOLS = "/tools"
CACHE = "/cache"

# The glibc and the C++ library that wheels are built for; see baseline.py.
BASELINE = "/opt/baseline"
# The Python that a wheel is built for, and the build tools, which come after a build's own packages on sys.path.
WHEEL_PYTHON = "/opt/python"
BUILD_TOOLS = "/opt/build-tools"
BUILD_TOOL_PACKAGES = f"{BUILD_TOOLS}/site-packages"
# Libraries that were built for the baseline: conda-forge's, and those that our own Bazel targets build.
LOCAL = "/usr/local"
# In a prefix such as LOCAL, this holds a folder for each package.
LICENCES = "share/licenses"
SYSTEM_LIBRARIES = "/usr/lib/x86_64-linux-gnu"

SYSTEM_FOLDERS = ("usr", "etc")
MERGED_INTO_USR = ("bin", "lib", "lib64", "sbin")

# 1980-01-01, the earliest time that a zip file can hold.
FIXED_TIME = 315532800

USER_ID = "1000"
HOST_NAME = "localhost"
SYSTEM_FILES = {
    "etc/passwd": f"builder:x:{USER_ID}:{USER_ID}::{WORK}/home:/bin/bash\n",
    "etc/group": f"builder:x:{USER_ID}:\n",
    "etc/hosts": f"127.0.0.1 {HOST_NAME}\n",
}

BASE_ENVIRONMENT = {
    "HOME": f"{WORK}/home",
    "LC_ALL": "C.UTF-8",
    "PATH": f"{VENV}/bin:/usr/bin",
    "TZ": "UTC",
    # The system's folders are read-only and hold no bytecode, and source trees must stay free of it.
    "PYTHONPYCACHEPREFIX": BYTECODE,
}


def on_host(work: Path, inside: str) -> Path:
    """Returns where a path under WORK lies, given the folder that is mounted there."""
    return work / Path(inside).relative_to(WORK)
