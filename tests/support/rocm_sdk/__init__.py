"""Stands in for AMD's package of this name, with its interface."""

import ctypes
import fnmatch
import os
import re
import warnings
from pathlib import Path

from . import _dist_info
from ._dist_info import __version__

_ALL_CDLLS = {}


def find_libraries(*shortnames):
    paths = []
    for name in shortnames:
        if name not in _dist_info.ALL_LIBRARIES:
            raise ModuleNotFoundError(f"Unknown rocm library '{name}'")
        entry = _dist_info.ALL_LIBRARIES[name]
        family = _dist_info.determine_target_family() if entry.package.is_target_specific else None
        package = entry.package.get_py_package(family)
        if package is None:
            raise ModuleNotFoundError(f"'{name}' needs rocm[{entry.package.logical_name}]")
        found = sorted((Path(package.origin).parent / entry.posix_relpath).glob(entry.so_pattern))
        if not found:
            raise FileNotFoundError(f"Could not find rocm library '{name}'")
        paths.append(found[0])
    return paths


def preload_libraries(*shortnames, rtld_global=True):
    for name, path in zip(shortnames, find_libraries(*shortnames), strict=True):
        _ALL_CDLLS[name] = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if rtld_global else ctypes.RTLD_LOCAL)


def initialize_process(
    *, preload_shortnames=None, rtld_global=True, env_override=True, check_version=None, fail_on_version_mismatch=False
):
    further = re.findall(r"[^,;\s]+", os.environ.get("ROCM_SDK_PRELOAD_LIBRARIES", "")) if env_override else []
    preload_libraries(*preload_shortnames or [], *further, rtld_global=rtld_global)
    if check_version and not fnmatch.fnmatchcase(__version__, check_version):
        message = f"compiled against ROCm {check_version}, but {__version__} is installed"
        if fail_on_version_mismatch:
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=2)
