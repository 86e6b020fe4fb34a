"""Works out which names a project needs in `layers`, from its source or from the log of a failed build."""

import itertools
import json
import os
import re
import runpy
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import without_colours

_TABLE = runpy.run_path(str(Path(__file__).with_name("library_table.bzl")))

ROCM_LIBRARIES: Mapping[str, Mapping[str, Sequence[str]]] = _TABLE["ROCM_LIBRARIES"]
SYSTEM_LIBRARIES: Mapping[str, Mapping[str, Sequence[str]]] = _TABLE["SYSTEM_LIBRARIES"]

MAX_ENTRIES = 100_000
MAX_BYTES = 256 << 20
_MAX_FILE_BYTES = 256 << 10

_LAYER_OF = {
    spelling: name
    for name, row in {**ROCM_LIBRARIES, **SYSTEM_LIBRARIES}.items()
    for spelling in (name, *row.get("also_called", ()))
}
# The longest comes first, so that hipblas-common is not taken for hipblas.
_NAME = re.compile(rf"(?:lib)?({'|'.join(sorted(_LAYER_OF, key=len, reverse=True))})(?![a-z0-9])", re.I)

_SOURCE_FILE = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|hip|inc|inl|pyx|pxd)")
_BUILD_FILE = re.compile(r"CMakeLists\.txt|(GNUm|M|m)akefile|meson\.build|.*(setup|build).*\.py|.*\.(cmake|mk)")
# A wheel's build does not compile these, and they often use more libraries than the project does.
_SKIPPED_FOLDER = re.compile(r"\..*|bazel-.*|bench(marks?)?|docs?|examples?|samples?|site-packages|tests?")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([\w./-]+)[>"]', re.M)
_COMMENT = re.compile(r"^[ \t]*#.*", re.M)
_LINKED = re.compile(
    r"""(?:\b(?i:find_package|dependency|find_library)\s*\(\s*['"]?|\b(?:roc|hip)::|(?<![\w-])-l)([\w-]+)"""
)
_SETUPTOOLS_LIBRARIES = re.compile(r"libraries\s*\+?=\s*\[([^\]]{0,1000})\]")

_MISSING_HEADER = re.compile(r"error: '([^\s']+)' file not found|fatal error: (\S+): No such file")
# How the linkers, Meson and the loader report a missing library.
_MISSING_LIBRARY = re.compile(
    r"(?:cannot find|unable to find library) -l([\w-]+)"
    r"""|ERROR: (?:Dependency|C\S* (?:shared or static )?library) ['"]([\w-]+)['"] not found"""
    r"|\b(lib[\w-]+)\.so[.\d]*: cannot open shared object file"
)
# An error's text is the indented lines below its title. CMake's warnings are about packages that are optional.
_CMAKE_ERROR = re.compile(
    r"^( *)CMake Error(?: at \S+ \(\w+\)| in \S+)?:(.*(?:\n(?:\1 .*|[ \t]*$|Please set them.*|\w+ *$)){0,40})", re.M
)
_NOT_FOUND = re.compile(r"not\s+(be\s+)?f(i|ou)nd|NOTFOUND|(unable|failed)\s+to\s+find", re.I)
_ADVICE = re.compile(r"add layers = \[([^\]\n]*)\]")


def libraries_used_by(source_tree: Path) -> list[str]:
    """Returns the ROCm libraries that a tree includes, looks up or links.

    This is an estimate: it cannot tell which of a project's options are on, and it reads only so much of a huge tree.
    """
    found: set[str] = set()
    for name, text in _texts(source_tree):
        if _SOURCE_FILE.fullmatch(name):
            found.update(*map(_of_header, _INCLUDE.findall(text)))
        else:
            code = _COMMENT.sub("", text)
            found |= _named(_LINKED.findall(code))
            found |= _named(re.findall(r"""['"]([\w-]+)['"]""", " ".join(_SETUPTOOLS_LIBRARIES.findall(code))))
    return sorted(found & ROCM_LIBRARIES.keys())


def missing_libraries(build_log_text: str) -> list[str]:
    """Returns the ROCm and system libraries that a build failed for lack of. It reads `layers_advice` too."""
    log = without_colours(build_log_text)
    found = _named(re.findall(r'"([\w-]+)"', " ".join(_ADVICE.findall(log))))
    for header in _MISSING_HEADER.findall(log):
        found |= _of_header("".join(header))
    found |= _starting("".join(names) for names in _MISSING_LIBRARY.findall(log))
    for _, error in _CMAKE_ERROR.findall(log):
        if _NOT_FOUND.search(error):
            # Leave out paths, since the error may come from the CMake package of a library that is there.
            words = (word for word in error.split() if "/" not in word)
            found |= _starting(re.findall(r"\w[\w-]*", " ".join(words)))
    return sorted(found)


def layers_advice(names: Sequence[str]) -> str:
    return f"add layers = {json.dumps(list(names))}"


def _named(words: Iterable[str]) -> set[str]:
    return {_LAYER_OF[word] for word in map(str.lower, words) if word in _LAYER_OF}


def _starting(words: Iterable[str]) -> set[str]:
    """Takes words such as libhipblas, HIPBLAS_LIBRARY and boost_filesystem."""
    return _named(found[1] for found in map(_NAME.match, words) if found)


def _of_header(path: str) -> set[str]:
    """A header lies in its library's folder. Older projects put that folder on the search path, and leave it out."""
    folder, _, rest = path.partition("/")
    if folder.partition(".")[0] in ("crypto", "ssl"):
        # These name OpenSSL only as link flags. Many projects have such headers of their own.
        return set()
    if folder == "roctracer":
        return _named([rest.partition(".")[0]])
    return _named([folder] if rest else [folder.partition(".")[0].removesuffix("_kernel")])


def _texts(tree: Path) -> Iterator[tuple[str, str]]:
    left = MAX_BYTES
    for entry in itertools.islice(_entries(tree), MAX_ENTRIES):
        if entry.is_file(follow_symlinks=False) and any(it.fullmatch(entry.name) for it in (_SOURCE_FILE, _BUILD_FILE)):
            with open(entry.path, "rb") as file:
                content = file.read(min(left, _MAX_FILE_BYTES))
            yield entry.name, content.decode("latin-1")
            if not (left := left - len(content)):
                return


def _entries(tree: Path) -> Iterator[os.DirEntry[str]]:
    """Yields shallow entries first, so that the limits cut off vendored code before the project's own."""
    folders = deque([str(tree)])
    while folders:
        for entry in sorted(os.scandir(folders.popleft()), key=lambda it: it.name):
            yield entry
            if entry.is_dir(follow_symlinks=False) and not _SKIPPED_FOLDER.fullmatch(entry.name):
                folders.append(entry.path)
