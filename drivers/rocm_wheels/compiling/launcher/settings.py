"""What the driver tells the launcher."""

from typing import TypedDict

# In place of a compiler's name: the compiler is the next argument.
ANY_COMPILER = "--any-compiler"
# In place of a compiler's name: the next argument is a file with a list of RecordedPass.
REPLAY = "--replay"
# In place of a compiler's name: the arguments of kernels.compile_kernel follow. The variable is set in that compile.
KERNEL, IN_KERNEL = "--kernel", "ROCM_WHEELS_IN_KERNEL"
SCCACHE = "/usr/bin/sccache"
# Preloaded into a build that has placeholders; see building/placeholders/copies.py.
COPY_WATCHER = "/build/copy-watcher.so"
# The ccache namespace for shortcuts (see cached.py) and joined objects, which keeps them apart from compile results.
SHORTCUTS = "shortcuts"


class HeaderRule(TypedDict):
    """Names the headers to precompile for some of a project's files."""

    # A regular expression, searched for in the object's path.
    objects: str
    includes: list[str]
    # A file that defines any other macro above its includes could change what they mean.
    harmless_macros: list[str]


class Settings(TypedDict):
    # The real compilers, by the names of their wrappers.
    compilers: dict[str, str]
    # "ccache", "sccache" or "off", for each kind of compile: "host" and "hip".
    caches: dict[str, str]
    # Whether a HIP compile is split into a pass for the host and one for each GPU target.
    split: bool
    # Whether a later build runs in the same tree, and so needs true lists of headers.
    keeps_tree: bool
    # The environments that ccache and sccache run in, and the folder of the fake compiler that stores.py gives them.
    ccache_environment: dict[str, str]
    sccache_environment: dict[str, str]
    stand_in: str
    # A faster malloc to preload into the compiler, or empty.
    allocator: str
    host_fingerprint: str
    device_fingerprint: str
    gcc_fingerprint: str
    # The version of the wheel's Python, such as 3.13, or empty.
    python_version: str
    jobs: int
    slots: str
    record: str
    # The folder in which compiles are noted in place of being run, or empty; see recording.py.
    recording: str
    # A recipe's headers to precompile. Without any, `finds_headers` says whether the launcher looks for some itself.
    header_rules: list[HeaderRule]
    finds_headers: bool
    # A file that is newer than this time was written by the build.
    started: float
    header_folder: str
    # The folder in which the build's Python packages, such as torch, are installed.
    venv: str


def is_gcc(settings: Settings, compiler: str) -> bool:
    return compiler in (settings["compilers"].get("gcc"), settings["compilers"].get("g++"))
