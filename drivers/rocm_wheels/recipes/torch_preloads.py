"""Writes torch/_rocm_init.py, through which `import torch` finds an SDK that came as wheels."""

import ast
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError

# The libraries to preload, in order. Only those that the SDK has are used, since a missing one fails the import.
_WANTED = (
    "amd_comgr",
    "amd_smi",
    "amdhip64",
    "rocprofiler-sdk",
    "rocprofiler-sdk-roctx",
    "roctracer64",
    "roctx64",
    "hiprtc",
    "hipblas",
    "hipfft",
    "hipfile",
    "hiprand",
    "hipsparse",
    "hipsparselt",
    "hipsolver",
    "rccl",
    "hipblaslt",
    "miopen",
    "hipdnn",
    "rocm_sysdeps_liblzma",
    "rocm-openblas",
    "rocm_smi64",
)
_WANTED_ON_WINDOWS = (
    "amd_comgr",
    "amdhip64",
    "hiprtc",
    "hipblas",
    "hipfft",
    "hiprand",
    "hipsparse",
    "hipsparselt",
    "hipsolver",
    "hipblaslt",
    "miopen",
    "hipdnn",
    "rocm-openblas",
)
_RUNTIME = "amdhip64"
# What rocm[libraries] installs. A library of another package may be missing where torch runs.
_PACKAGES = ("core", "libraries")
_ENTRY_PARAMETERS = ("shortname", "package_name", "so_pattern", "dll_pattern", "posix_relpath")
_TABLE = "rocm_sdk/_dist_info.py"
_WAY_OUT = "Lock another version of the SDK, or its tarball."


@dataclass(frozen=True)
class Preloads:
    # The version of the `rocm` package.
    version: str
    names: list[str]

    def module(self) -> str:
        return (
            "def initialize():\n"
            "    import rocm_sdk\n\n"
            f"    rocm_sdk.initialize_process(preload_shortnames={self.names!r}, check_version={self.version!r})\n"
        )


def read_preloads(site: Path, *, windows: bool = False) -> Preloads:
    """Parses the SDK's table of libraries instead of importing it, since SDK code must not run outside the sandbox."""
    try:
        table = ast.parse((site / _TABLE).read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"cannot read the SDK's {_TABLE}: {error}. {_WAY_OUT}") from error
    present = {entry.get("shortname") for entry in _library_entries(table) if _is_installed(entry, site, windows)}
    if _RUNTIME not in present:
        raise UserError(f"the SDK's {_TABLE} names no installed {_RUNTIME}, so torch could not load. {_WAY_OUT}")
    return Preloads(_version(table), [name for name in (_WANTED_ON_WINDOWS if windows else _WANTED) if name in present])


def _library_entries(table: ast.Module) -> list[dict[str, str]]:
    entries = []
    for node in ast.walk(table):
        match node:
            case ast.Call(func=ast.Name(id="LibraryEntry")):
                arguments = dict(zip(_ENTRY_PARAMETERS, node.args, strict=False))
                arguments |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
                entries.append({name: str(it.value) for name, it in arguments.items() if isinstance(it, ast.Constant)})
    return entries


def _is_installed(entry: dict[str, str], site: Path, windows: bool) -> bool:
    package, pattern = entry.get("package_name"), entry.get("dll_pattern" if windows else "so_pattern")
    folder = entry.get("windows_relpath", "bin") if windows else entry.get("posix_relpath", "lib")
    if package not in _PACKAGES or not pattern:
        return False
    # A package's folder may end in a GPU family and a nonce.
    return any(site.glob(f"_rocm_sdk_{package}*/{folder}/{pattern}"))


def _version(table: ast.Module) -> str:
    # AMD's packaging appends the real value to a template that holds a placeholder.
    for statement in reversed(table.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id="__version__")], value=ast.Constant(value=str(version))):
                return version
    raise UserError(f"the SDK's {_TABLE} sets no __version__. {_WAY_OUT}")
