"""Reads the build settings that people type as free text."""

_LOCAL_VERSION_MARKS = ".-_"
_MAX_SUFFIX_LENGTH = 100
_MAX_SHARDS = 1024
_DAYS_IN_MONTH = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
_COMMIT_DIGITS = 8

_GPU_LIST = "--//config:gfx alone decides the GPU list"
_JOBS = "ROCM_WHEELS_JOBS decides the job count"

# The variables that a project's `env` may not set, each with the reason.
_RESERVED_VARIABLES = {
    "AMDGPU_TARGETS": _GPU_LIST,
    "CMAKE_BUILD_PARALLEL_LEVEL": _JOBS,
    "GPU_ARCHS": _GPU_LIST,
    "GPU_TARGETS": _GPU_LIST,
    "HCC_AMDGPU_TARGET": _GPU_LIST,
    "MAX_JOBS": _JOBS,
    "PYTORCH_ROCM_ARCH": _GPU_LIST,
    "ROCM_TARGET_LST": _GPU_LIST,
}

def flag_name(name):
    """Returns a setting of //config as its user writes it, which depends on the module that they are in."""
    return "--{}//config:{}".format("@rules_rocm" if Label("//config").repo_name else "", name)

def variables_error(names, where):
    """Checks the names of a build's variables.

    Args:
      names: as the user gave them.
      where: the attribute or flag that they came from.

    Returns:
      A message, or None.
    """
    for name in names:
        if name in _RESERVED_VARIABLES:
            return "{} sets {}, but {}. Remove it.".format(where, name, _RESERVED_VARIABLES[name])
        if not name or "=" in name or " " in name:
            return "\"{}\" in {} is not a variable's name. Give a name and its value.".format(name, where)
    return None

def shards_error(count, compile_cache):
    """Checks the number of compile shards.

    Args:
      count: of each kind.
      compile_cache: the value of that setting.

    Returns:
      A message, or None.
    """
    if count < 0 or count > _MAX_SHARDS:
        return "{} is not a number of shards. Give 1 to {}, or 0 for none.".format(count, _MAX_SHARDS)
    if count and compile_cache != "ccache":
        return "shards hand their results over through ccache, and {} is {}. Set that to ccache, or add {}=0.".format(flag_name("compile_cache"), compile_cache, flag_name("shards"))
    return None

def parse_python(text, locked):
    """Reads a Python version.

    Args:
      text: such as "3.11", "311", "cp311", "python3.11" or "3.14t"; empty for the default.
      locked: the versions, the default first.

    Returns:
      (version, error).
    """
    digits = text.strip().lower()
    for prefix in ("cpython", "python", "cp", "py"):
        digits = digits.removeprefix(prefix)
    digits = ".".join(digits.removesuffix("t").strip(" -").split(".")[:2]) + ("t" if digits.endswith("t") else "")
    if not text.strip():
        return locked[0], None
    for version in locked:
        if digits in (version, version.replace(".", "")):
            return version, None
    return None, "\"{}\" is not a Python that rules_rocm locks. Give one of {}.".format(text, ", ".join(sorted(locked)))

def parse_manylinux(text, oldest):
    """Reads a manylinux tag.

    Args:
      text: such as "2_28", "2.28" or "manylinux_2_28_x86_64".
      oldest: the lowest N of manylinux_2_N that can be built for.

    Returns:
      (N, error).
    """
    version = text.strip().lower().removeprefix("manylinux").removesuffix("_x86_64").lstrip("_-").replace(".", "_")
    minor = version.removeprefix("2_")
    if minor == version or len(minor) != 2 or not minor.isdigit() or int(minor, 10) < oldest:
        return None, "\"{}\" is not a manylinux version from 2_{} on. Give one such as 2_{} or 2_34.".format(text, oldest, oldest)
    return int(minor, 10), None

def parse_version_suffix(text, rocm_version):
    """Reads a version suffix.

    Args:
      text: "auto", "none", or a local version with or without its plus sign.
      rocm_version: the SDK's version, from which "auto" is made as AMD makes it.

    Returns:
      (the local version as PEP 440 normalises it, error).
    """
    local = text.strip().lower()
    if local in ("none", ""):
        return "", None
    if local == "auto":
        # "devrocm" sorts below "rocm", so that pip never prefers a development build.
        local = ("devrocm" if "dev" in rocm_version else "rocm") + rocm_version.lower().replace("+", ".")
    local = local.removeprefix("+")
    for mark in _LOCAL_VERSION_MARKS.elems():
        local = local.replace(mark, ".")
    is_plain = all([part and not part.strip("abcdefghijklmnopqrstuvwxyz0123456789") for part in local.split(".")])
    if not is_plain or len(local) > _MAX_SUFFIX_LENGTH:
        return None, (
            "\"{}\" is not a local version. Give auto, none, or at most {} letters and digits with single dots between, as in +mylab.1."
        ).format(text, _MAX_SUFFIX_LENGTH)
    return local, None

def parse_date(text):
    """Reads a stamp's date.

    Args:
      text: such as "20260131" or "2026-01-31".

    Returns:
      (YYYYMMDD, error).
    """
    text = text.strip()
    digits = text[:4] + text[5:7] + text[8:] if text[4:8:3] in ("--", "//", "..") else text
    if len(digits) == len("YYYYMMDD") and digits.isdigit():
        year, month, day = int(digits[:4], 10), int(digits[4:6], 10), int(digits[6:], 10)
        has_leap_day = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        if year >= 2000 and month in range(1, 13) and day in range(1, _DAYS_IN_MONTH[month - 1] + 1 + int(has_leap_day)):
            return digits, None
    return None, "\"{}\" is not a date from the year 2000 on. Give one such as 20260131 or 2026-01-31.".format(text)

def parse_commit(text):
    """Reads a stamp's commit.

    Args:
      text: a commit's ID, whole or shortened.

    Returns:
      (its first digits, error).
    """
    digits = text.strip().lower()
    if len(digits) not in range(7, 65) or digits.strip("0123456789abcdef"):
        return None, "\"{}\" is not a commit's ID. Give 7 to 64 hexadecimal digits, as `git rev-parse HEAD` prints.".format(text)
    return digits[:_COMMIT_DIGITS], None
