"""Runs one compile through ccache, with a key that covers all that decides its result."""

import hashlib
import json
import os
from typing import NamedTuple

from rocm_wheels.launcher.arguments import with_previous
from rocm_wheels.launcher.process import Outcome, run
from rocm_wheels.launcher.settings import Settings, is_gcc

_BITCODE_OPTIONS = ("--hip-device-lib-path=", "--rocm-device-lib-path=", "--hip-device-lib=")
# clang reads these, and ccache does not know that.
_DRIVER_VARIABLES = ("COMPRESSED_BUNDLE_FORMAT_VERSION", "HIP_PATH", "ROCM_PATH")


class Detour(NamedTuple):
    """A script through which the compiler runs, and a digest of what it adds to the compile."""

    script: str
    digest: str


def compile_with_cache(
    settings: Settings, compiler: str, arguments: list[str], *, hip: bool, detour: Detour | None
) -> Outcome:
    if not settings["ccache"]:
        return run(settings, [*([detour.script] if detour else []), compiler, *arguments])
    counters = os.memfd_create("ccache-counters", 0)
    environment = {
        "CCACHE_COMPILERCHECK": f"string:{_compiler_identity(settings, compiler, arguments, hip=hip)}",
        "CCACHE_STATSLOG": f"/proc/self/fd/{counters}",
    }
    if detour:
        environment["CCACHE_COMPILERCHECK"] += detour.digest
        environment["CCACHE_PREFIX"] = detour.script
    if settings["survey"]:
        # ccache hashes this only when it skips the preprocessor, and clang reads it only for Objective-C.
        environment["OBJC_INCLUDE_PATH"] = f"/{settings['survey']}"
    else:
        environment["CCACHE_NODIRECT"] = "1"
    outcome = run(settings, [settings["ccache"], compiler, *_shielded(arguments)], environment)
    with open(counters, encoding="utf-8", errors="replace") as file:
        names = set(file.read().splitlines())
    if names & {"direct_cache_hit", "preprocessed_cache_hit"}:
        return outcome._replace(result="hit")
    return outcome._replace(result="miss") if "cache_miss" in names else outcome


def _shielded(arguments: list[str]) -> list[str]:
    """Makes ccache pass on the options that are meant for one pass or for LLVM, which it drops or misreads."""
    shielded = []
    for before, argument in with_previous(arguments):
        is_forwarded = any(word.startswith("-Xarch_") or word == "-mllvm" for word in (before, argument))
        shielded += ["--ccache-skip", argument] if is_forwarded else [argument]
    return shielded


def _compiler_identity(settings: Settings, compiler: str, arguments: list[str], *, hip: bool) -> str:
    """Returns what ccache hashes in place of the compiler."""
    own = settings["gcc_fingerprint"] if is_gcc(settings, compiler) else settings["host_fingerprint"]
    parts = [own, os.environ.get("CCC_OVERRIDE_OPTIONS", "")]
    if hip:
        # ccache leaves some arguments out of its key, and does not know what they mean for HIP.
        parts += [settings["device_fingerprint"], *arguments]
        parts += [os.environ.get(name, "") for name in _DRIVER_VARIABLES]
        parts += [hash_file(path) for path in _own_bitcode(settings, arguments)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _own_bitcode(settings: Settings, arguments: list[str]) -> list[str]:
    """Returns the bitcode files that a project brings itself, which ccache does not see."""
    places = [argument.split("=", 1)[1] for argument in arguments if argument.startswith(_BITCODE_OPTIONS)]
    places += [argument for argument in arguments if argument.endswith(".bc")]
    places += os.environ.get("HIP_DEVICE_LIB_PATH", "").split(":")
    files = []
    for place in places:
        if os.path.isdir(place) and os.path.normpath(place) != settings["device_libs"]:
            files += [os.path.join(place, name) for name in sorted(os.listdir(place))]
        else:
            files.append(place)
    return [path for path in files if path.endswith(".bc") and os.path.isfile(path)]


def hash_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()
