"""Knows since when glibc and the C++ runtime have each symbol, from the root's own copies of them."""

import functools
from collections.abc import Iterable, Sequence

from rocm_wheels.finishing.build_root import SYSTEM_LIBRARY_FOLDERS, BuildRoot
from rocm_wheels.finishing.policy import LOADER, oldest_with_version
from rocm_wheels.finishing.symbols import Import, read_symbols

_LIBRARIES = (
    *(LOADER, "libc.so.6", "libdl.so.2", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libresolv.so.2"),
    *("librt.so.1", "libutil.so.1", "libgcc_s.so.1", "libstdc++.so.6"),
)
_BASELINE_FOLDERS: Sequence[str] = ()
# No wheel is held to an older policy.
_BASELINE_MINOR = 28


class SystemRuntime:
    def __init__(self, root: BuildRoot) -> None:
        self._root = root

    def oldest_with(self, version: str) -> int:
        """Of a version that no policy has, it is known only that the root has it."""
        return oldest_with_version(version) or self.glibc_minor

    def first_definition(self, symbol: str) -> Import | None:
        """Returns what it comes to if a file asks for this symbol with no version."""
        first = self._current.get(symbol)
        if first and self.oldest_with(first.version) > _BASELINE_MINOR and symbol in self._baseline:
            return None
        return first

    def newer_than_baseline(self, symbols: Iterable[str]) -> set[str]:
        found = filter(None, map(self.first_definition, self._current.keys() & symbols))
        return {it.symbol for it in found if self.oldest_with(it.version) > _BASELINE_MINOR}

    @functools.cached_property
    def glibc_minor(self) -> int:
        return self._root.glibc_minor()

    @functools.cached_property
    def _current(self) -> dict[str, Import]:
        newest_first = sorted(self._exports(SYSTEM_LIBRARY_FOLDERS), key=lambda it: -self.oldest_with(it.version))
        return {it.symbol: it for it in newest_first}

    @functools.cached_property
    def _baseline(self) -> set[str]:
        return {it.symbol for it in self._exports(_BASELINE_FOLDERS)}

    def _exports(self, folders: Sequence[str]) -> Iterable[Import]:
        for library in _LIBRARIES:
            if path := self._root.find(library, folders):
                for symbol, versions in read_symbols(self._root.sandbox.on_host(path), path).exports.items():
                    yield from (Import(symbol, version, library) for version in versions)
