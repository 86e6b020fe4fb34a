"""Finds the oldest manylinux on which a wheel's files load, and refuses a wheel that needs a newer one than allowed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.finishing.policy import late_symbols, oldest_with_libraries, system_libraries
from rocm_wheels.release.finishing.summary import Bundled
from rocm_wheels.release.finishing.symbols import Import, Symbols
from rocm_wheels.release.finishing.system_runtime import SystemRuntime
from rocm_wheels.wheel.audit.findings import listed

_FILES_SHOWN, _SYMBOLS_SHOWN = 8, 3


@dataclass(frozen=True)
class HostFile:
    member: str
    needed: Sequence[str]
    symbols: Symbols
    bundled: Bundled | None


@dataclass(frozen=True)
class _Need:
    file: HostFile
    what: Import
    minor: int
    # Whether the file asks for the symbol with no version, so that the link did not show the need.
    is_silent: bool = False


def oldest_policy(
    files: Sequence[HostFile],
    runtime: SystemRuntime,
    defined_by_others: Callable[[Collection[str]], Collection[str]],
    limit: int | None,
) -> int:
    """Returns N, of manylinux_2_N. `defined_by_others` picks the symbols that libraries outside the wheel supply."""
    needs = [*(need for file in files for need in _stated_needs(file, runtime)), *_silent_needs(files, runtime)]
    supplied = defined_by_others(runtime.recent_among(it.what.symbol for it in needs if it.is_silent))
    needs = [need for need in needs if not (need.is_silent and need.what.symbol in supplied)]
    if limit and (excess := [need for need in needs if need.minor > limit]):
        raise UserError("\n  ".join(_refusal(excess, limit)))
    libraries = {name for file in files for name in file.needed}
    return max([oldest_with_libraries(libraries), *(need.minor for need in needs)])


def _stated_needs(file: HostFile, runtime: SystemRuntime) -> Iterator[_Need]:
    late = {symbol: (name, minor) for name in file.needed for symbol, minor in late_symbols(name).items()}
    for it in file.symbols.imports:
        if it.library in system_libraries():
            yield _Need(file, it, runtime.oldest_with(it.version))
        if it.symbol in late:
            library, minor = late[it.symbol]
            yield _Need(file, Import(it.symbol, it.version, library), minor or runtime.glibc_minor)


def _silent_needs(files: Sequence[HostFile], runtime: SystemRuntime) -> Iterator[_Need]:
    """Yields the unversioned symbols that only glibc or libstdc++ can supply.

    A shared library links even if nothing defines a symbol, and then loads only on a system that is new enough.
    """
    for file in files:
        for it in file.symbols.imports:
            first = None if it.version else runtime.first_definition(it.symbol)
            if first and not any(it.symbol in other.symbols.exports for other in files):
                yield _Need(file, first, runtime.oldest_with(first.version), is_silent=True)


def _refusal(excess: Sequence[_Need], limit: int) -> Iterator[str]:
    excess = sorted(excess, key=lambda need: (-need.minor, need.file.member, need.what.symbol))
    enough = excess[0].minor
    by_member: dict[str, list[_Need]] = {}
    for need in excess:
        by_member.setdefault(need.file.member, []).append(need)
    yield f"the wheel needs manylinux_2_{enough}, and --//config:manylinux is 2_{limit}."
    for needs in list(by_member.values())[:_FILES_SHOWN]:
        symbols = list(dict.fromkeys(map(_described, needs)))
        yield printable(f"{_subject(needs[0].file)} needs {listed(symbols, _SYMBOLS_SHOWN)}.")
    if len(by_member) > _FILES_SHOWN:
        yield f"So do {len(by_member) - _FILES_SHOWN} more files."
    yield f"To give up older systems, build with --//config:manylinux=2_{enough}."
    if bundled := sorted({f'"{need.file.bundled.soname}"' for need in excess if need.file.bundled}):
        yield (
            f"To keep them, leave what is bundled to the user's system with external_libraries = "
            f"[{printable(', '.join(bundled))}], or build it from source as a part of the wheel."
        )
    if any(not need.file.bundled for need in excess):
        yield "To keep them, do without these symbols, and build from source any prebuilt library that uses them."


def _subject(file: HostFile) -> str:
    if not file.bundled:
        return file.member
    package = file.bundled.package
    return (
        f"{file.bundled.soname}, bundled from {f'{package.name} {package.version}' if package else file.bundled.path},"
    )


def _described(need: _Need) -> str:
    symbol = "@".join(filter(None, [need.what.symbol, need.what.version]))
    return f"{symbol} ({need.what.library}{', linked with no version' if need.is_silent else ''})"
