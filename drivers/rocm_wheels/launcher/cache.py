"""Runs one compile through ccache, with a key that covers all that decides its result."""

import hashlib
import json
import os

from rocm_wheels.launcher.arguments import with_previous
from rocm_wheels.launcher.process import Outcome, run
from rocm_wheels.launcher.settings import Settings

_BITCODE_OPTIONS = ("--hip-device-lib-path=", "--rocm-device-lib-path=", "--hip-device-lib=")
# clang reads these, and ccache does not know that.
_DRIVER_VARIABLES = ("COMPRESSED_BUNDLE_FORMAT_VERSION", "HIP_PATH", "ROCM_PATH")


def compile_with_cache(
    settings: Settings, compiler: str, arguments: list[str], *, hip: bool, quiet: bool = False, prefix: str = ""
) -> Outcome:
    """`prefix` is a script through which the compiler runs."""
    if not settings["ccache"]:
        return run(settings, [*([prefix] if prefix else []), compiler, *arguments], quiet=quiet)
    counters = os.memfd_create("ccache-counters", 0)
    environment = {
        "CCACHE_COMPILERCHECK": f"string:{_compiler_identity(settings, arguments, hip=hip)}",
        "CCACHE_STATSLOG": f"/proc/self/fd/{counters}",
    }
    # Trusting the dependency file saves preprocessing. With -MMD it lacks the system's headers,
    # and for HIP it lacks those that only the device pass includes.
    if "-MD" in arguments and not hip:
        environment["CCACHE_DEPEND"] = "1"
    if prefix:
        environment |= {"CCACHE_PREFIX": prefix, "CCACHE_EXTRAFILES": prefix}
    outcome = run(settings, [settings["ccache"], compiler, *_shielded(arguments)], environment, quiet=quiet)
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


def _compiler_identity(settings: Settings, arguments: list[str], *, hip: bool) -> str:
    """Returns what ccache hashes in place of the compiler."""
    parts = [settings["host_fingerprint"], os.environ.get("CCC_OVERRIDE_OPTIONS", "")]
    if hip:
        # A HIP object's symbols hold a hash of every argument, even those that ccache leaves out.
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
