"""Facts about the files and variables that a compiler used. A cache entry is valid only while its facts hold.

A fact's name is a letter for its kind, followed by a path or a variable's name: "c/a.h" is the content of /a.h.
`Present` computes the current value for such a name.
"""

import os
import stat
from collections.abc import Callable

from rocm_wheels.compiling.launcher.digests import digest, file_digest

Facts = dict[str, str]

CONTENT, KIND, LISTING, REAL_PATH, PROGRAM, VARIABLE, SAME_FILE = "c", "k", "l", "r", "p", "v", "s"
# The whole command, with its folder and variables. The caller supplies its value.
COMMAND = "!"
ABSENT, FILE, FOLDER, SPECIAL = "", "file", "folder", "special"

# The read-only folders of the build environment, which a build cannot change.
_ROOT = ("/usr/", "/opt/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/")
# A program's build ID lies within this many bytes.
_PROGRAM_HEAD = 4096


def is_in_rootfs(path: str) -> bool:
    return path.startswith(_ROOT) and ("/../" not in path or os.path.normpath(path).startswith(_ROOT))


def find_program(name: str) -> str:
    places = [name] if "/" in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    return next((place for place in places if os.access(place, os.X_OK) and os.path.isfile(place)), "")


class Present(dict[str, str]):
    """The value that each fact has now. It is worked out when first asked for."""

    def __missing__(self, name: str) -> str:
        try:
            value = _VALUES[name[0]](name[1:])
        except OSError:
            value = ABSENT
        self[name] = value
        return value

    def holds(self, facts: Facts) -> bool:
        return all(self[name] == value for name, value in facts.items())


def _content(path: str) -> str:
    return file_digest(path) or SPECIAL


def _kind(path: str) -> str:
    # Most of these paths are absent, and this is faster than an exception.
    if not os.access(path, os.F_OK):
        return ABSENT
    mode = os.stat(path).st_mode
    return FOLDER if stat.S_ISDIR(mode) else FILE if stat.S_ISREG(mode) else SPECIAL


def _listing(path: str) -> str:
    return digest(b"/".join(sorted(os.listdir(os.fsencode(path)))))


def _program(name: str) -> str:
    """Identifies a program by its size and first bytes, as hashing a whole compiler on each call is too slow.

    The compiler's own programs are hashed in full once, in the toolchain's fingerprint.
    """
    path = find_program(name)
    if not is_in_rootfs(path):
        return path
    with open(path, "rb") as file:
        return f"{os.fstat(file.fileno()).st_size} {digest(file.read(_PROGRAM_HEAD))}"


def _variable(name: str) -> str:
    return f"={os.environ[name]}" if name in os.environ else ABSENT


def _same_file(pair: str) -> str:
    return str(os.path.samefile(*pair.split("\0")))


_VALUES: dict[str, Callable[[str], str]] = {
    CONTENT: _content,
    KIND: _kind,
    LISTING: _listing,
    REAL_PATH: os.path.realpath,
    PROGRAM: _program,
    VARIABLE: _variable,
    SAME_FILE: _same_file,
}
