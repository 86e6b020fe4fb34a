"""Lists the "plain" flags and variables: those with which the preprocessed text alone determines the object.

Other flags may put the command line, a macro or a token's column into the object, or make the compiler's driver search
the project's files. A compile that has one is still cached, but under a stricter key.
"""

import re

from rocm_wheels.compiling.launcher.arguments import DEPENDENCY_OPTIONS, DEPENDENCY_SWITCHES, with_previous
from rocm_wheels.compiling.launcher.facts import is_in_rootfs

_SHOWN_BY_PREPROCESSING = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter")
_TAKE_A_PLAIN_VALUE = ("-x", "-mllvm", "-include", "-imacros", "-target", "--param")
_FEATURES = """
    PIC pic PIE pie aligned-new aligned-allocation asm asynchronous-unwind-tables bracket-depth builtin cf-protection
    char8_t clang-abi-compat color-diagnostics common constexpr-.* coroutines cuda-flush-denormals-to-zero
    cxx-exceptions data-sections debug-prefix-map declspec denormal-fp-math diagnostics-.* error-limit exceptions
    fast-math file-prefix-map finite-math-only fp-contract fp-model function-sections gnu-unique
    gpu-approx-transcendentals gpu-default-stream gpu-flush-denormals-to-zero hip-.* inline.* lax-vector-conversions
    macro-backtrace-limit macro-prefix-map math-errno max-errors merge-all-constants message-length ms-extensions
    omit-frame-pointer openmp openmp-simd permissive plt random-seed rtti semantic-interposition signed-char
    sized-deallocation slp-vectorize stack-clash-protection stack-protector.* strict-aliasing strict-overflow
    template-.* tls-model trapping-math tree-vectorize unroll-loops unsafe-math-optimizations unsigned-char
    unwind-tables use-ld vectorize visibility.* wrapv
"""
# This is a string and not a compiled pattern, since a cache hit never needs it and should start quickly.
_PLAIN = rf"""(?x)-(
        c | w | pipe | pthread | pedantic.* | Qunused-arguments | g0 | O.* | m.* | x.+ | W(?![pa],).* | [lL].+
      | -?std(lib)?=.* | no(stdinc|gpu).* | no-canonical-prefixes | cuid=.* | parallel-jobs=.* | Xarch_.* | Xclang
      | fno-.* | f({"|".join(_FEATURES.split())})(=.*)?
      | -(driver-mode|target|param|rtlib|unwindlib|gpu-max-threads-per-block|hip-version)=.* | -hip-link
      | -(no-)?(offload-(arch|compress|new-driver|jobs)|gpu-bundle-output|cuda-(host|device)-only).*
    )"""
# These are plain while they name a part of the toolchain.
_PLACE = re.compile(r"--(sysroot|gcc-toolchain|gcc-install-dir|(hip|rocm)(-device-lib)?-path)=(?P<folder>.*)")
_PLACE_VARIABLES = {"HIP_DEVICE_LIB_PATH", "HIP_PATH", "ROCM_PATH"}
# Debug information of these levels holds columns and the files' hashes, but neither macros nor the command line.
_DEBUG = re.compile(r"-g(|1|2|gdb[12]?|dwarf(-\d)?|line-tables-only|z(=.*)?)")

# The whole effect of these variables shows in the preprocessed text.
SHOWN_VARIABLES = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "SOURCE_DATE_EPOCH"}
_PLAIN_VARIABLES = {"HOME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "LIBRARY_PATH", "TERM", "TZ"}


def keyed_flags(arguments: list[str], source: str) -> list[str] | None:
    """Returns the arguments that must be in the key beside the preprocessed text, or None if one is not plain."""
    kept = []
    may_be_joined = (*_SHOWN_BY_PREPROCESSING, *DEPENDENCY_OPTIONS)
    skipped = ("-o", *may_be_joined)
    for before, argument in with_previous(arguments):
        if before in _TAKE_A_PLAIN_VALUE:
            kept.append(argument)
        elif before.startswith("-X") and argument.startswith(_SHOWN_BY_PREPROCESSING):
            kept.append("")
        elif before in skipped or argument in ("-o", *DEPENDENCY_SWITCHES) or argument.startswith(may_be_joined):
            continue
        elif argument in (source, *_TAKE_A_PLAIN_VALUE) or _is_plain(argument):
            kept.append(argument)
        else:
            return None
    return kept


def _is_plain(flag: str) -> bool:
    if place := _PLACE.fullmatch(flag):
        return _is_toolchain(place["folder"])
    return bool(re.fullmatch(_PLAIN, flag) or _DEBUG.fullmatch(flag))


def is_plain_variable(name: str, value: str) -> bool:
    return name in _PLAIN_VARIABLES or (name in _PLACE_VARIABLES and _is_toolchain(value))


def _is_toolchain(folders: str) -> bool:
    return all(is_in_rootfs(f"{folder}/") for folder in folders.split(":"))


def has_debug_information(arguments: list[str]) -> bool:
    return any(map(_DEBUG.fullmatch, arguments))
