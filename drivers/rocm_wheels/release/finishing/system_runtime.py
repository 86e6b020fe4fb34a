"""Finds the oldest manylinux that has each glibc or libstdc++ symbol, from the build environment's libraries."""

import functools
from collections.abc import Iterable, Sequence

from rocm_wheels.release.finishing.build_rootfs import SYSTEM_LIBRARY_FOLDERS, BuildRootfs
from rocm_wheels.release.finishing.policy import LOADER, oldest_with_version
from rocm_wheels.release.finishing.symbols import Import, read_symbols
from rocm_wheels.sandbox import baseline

_LIBRARIES = (
    *(LOADER, "libc.so.6", "libdl.so.2", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libresolv.so.2"),
    *("librt.so.1", "libutil.so.1", "libgcc_s.so.1", "libstdc++.so.6"),
)
# --//config:manylinux cannot be below 2_28, so only a symbol that came later can be too new.
_LOWEST_LIMIT = 28


class SystemRuntime:
    def __init__(self, rootfs: BuildRootfs) -> None:
        self._rootfs = rootfs

    def oldest_with(self, version: str) -> int:
        """Returns the oldest policy with a symbol version. If none has it, assumes the build environment's glibc."""
        return oldest_with_version(version) or self.glibc_minor

    def first_definition(self, symbol: str) -> Import | None:
        """Returns the oldest system definition of a symbol that a file asks for without a version."""
        first = self._current.get(symbol)
        if first and self.oldest_with(first.version) > _LOWEST_LIMIT and (old := self._baseline.get(symbol)):
            # Every supported system has the baseline's symbols, even those whose version no policy lists.
            return old if oldest_with_version(old.version) else None
        return first

    def recent_among(self, symbols: Iterable[str]) -> set[str]:
        """Returns the symbols that only systems newer than manylinux_2_28 have."""
        found = filter(None, map(self.first_definition, self._current.keys() & symbols))
        return {it.symbol for it in found if self.oldest_with(it.version) > _LOWEST_LIMIT}

    @functools.cached_property
    def glibc_minor(self) -> int:
        return self._rootfs.glibc_minor()

    @functools.cached_property
    def _current(self) -> dict[str, Import]:
        return self._first_definitions(SYSTEM_LIBRARY_FOLDERS)

    @functools.cached_property
    def _baseline(self) -> dict[str, Import]:
        return self._first_definitions(baseline.LIBRARY_FOLDERS)

    def _first_definitions(self, folders: Sequence[str]) -> dict[str, Import]:
        newest_first = sorted(self._exports(folders), key=lambda it: -self.oldest_with(it.version))
        return {it.symbol: it for it in newest_first}

    def _exports(self, folders: Sequence[str]) -> Iterable[Import]:
        for library in _LIBRARIES:
            if path := self._rootfs.find(library, folders):
                for symbol, versions in read_symbols(self._rootfs.sandbox.on_host(path), path).exports.items():
                    yield from (Import(symbol, version, library) for version in versions)
