"""What the driver tells the launcher."""

from typing import TypedDict


class HeaderRule(TypedDict):
    """Names the headers to precompile for some of a project's files."""

    # A regular expression, searched for in the object's path.
    objects: str
    includes: list[str]
    # A file that defines any other macro above its includes could change what they mean.
    harmless_macros: list[str]


class Settings(TypedDict):
    llvm_bin: str
    # Empty when the cache is off.
    ccache: str
    # A faster malloc to preload into the compiler, or empty.
    allocator: str
    host_fingerprint: str
    device_fingerprint: str
    device_libs: str
    # See compiling/survey.py.
    survey: str
    jobs: int
    slots: str
    record: str
    header_rules: list[HeaderRule]
    header_folder: str
