"""Sets up the compilers that a build sees: wrappers that send every call through the launcher."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels import launcher
from rocm_wheels.errors import UserError
from rocm_wheels.files import sha256_of
from rocm_wheels.host import Host
from rocm_wheels.launcher.settings import HeaderRule, Settings
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sdk import Sdk

BIN = f"{layout.TOOLS}/bin"
_CCACHE_DIR = f"{layout.CACHE}/ccache"
_SLOTS = f"{layout.CACHE}/slots"
_RECORD = f"{layout.CACHE}/compiles.jsonl"
_WRAPPERS = {"clang": "clang", "cc": "clang", "clang++": "clang++", "c++": "clang++"}


def fingerprint(root: Path, patterns: Sequence[str]) -> str:
    """Hashes the content of toolchain files, so neither their times nor the root's place matter."""
    digest = hashlib.sha256()
    for pattern in patterns:
        files = sorted(path for path in root.glob(pattern.lstrip("/")) if not path.is_symlink())
        if not files:
            raise UserError(f"the toolchain has no file {pattern}. Refresh the stack's lock.")
        for path in files:
            digest.update(f"{path.name} {sha256_of(path)}\n".encode())
    return digest.hexdigest()


def with_compilers(
    sandbox: Sandbox,
    *,
    tools: Path,
    sdk: Sdk,
    host: Host,
    jobs: int,
    cached: bool,
    survey: str,
    record: Path,
    header_rules: Sequence[HeaderRule],
) -> Sandbox:
    """Writes the wrappers into `tools`, and returns a sandbox that uses them."""
    settings = Settings(
        llvm_bin=sdk.llvm_bin,
        ccache="/usr/bin/ccache" if cached else "",
        allocator=sdk.allocator,
        host_fingerprint=fingerprint(sandbox.root, sdk.host_compiler_files),
        device_fingerprint=fingerprint(sandbox.root, [*sdk.device_compiler_files, f"{sdk.device_libs}/*.bc"]),
        device_libs=sdk.device_libs,
        survey=survey,
        jobs=jobs,
        slots=_SLOTS,
        record=_RECORD,
        header_rules=list(header_rules),
        header_folder=f"{layout.WORK}/precompiled",
    )
    (tools / "bin").mkdir(parents=True)
    (tools / "launcher.json").write_text(json.dumps(settings), encoding="utf-8")
    (package := tools / "rocm_wheels/launcher").mkdir(parents=True)
    for module in Path(launcher.__file__).parent.glob("*.py"):
        shutil.copyfile(module, package / module.name)
    (tools / "__main__.py").write_text("from rocm_wheels.launcher.main import main\nmain()\n", encoding="utf-8")
    python = f"{sdk.python} -I -S -X pycache_prefix={layout.BASE_ENVIRONMENT['PYTHONPYCACHEPREFIX']}"
    for name, tool in _WRAPPERS.items():
        command = f"{python} {layout.TOOLS} {layout.TOOLS}/launcher.json {tool}"
        (tools / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        (tools / "bin" / name).chmod(0o755)

    folders = {_SLOTS: host.cache / "slots"} | ({_CCACHE_DIR: host.cache / "ccache"} if cached else {})
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    record.touch()
    return sandbox.plus(
        environment=_environment(sdk, host, jobs), writable=folders | {_RECORD: record}, read_only={layout.TOOLS: tools}
    )


def _environment(sdk: Sdk, host: Host, jobs: int) -> dict[str, str]:
    return {
        "PATH": f"{BIN}:{layout.BASE_ENVIRONMENT['PATH']}:{sdk.llvm_bin}",
        "CC": f"{BIN}/clang",
        "CXX": f"{BIN}/clang++",
        "HIPCXX": f"{BIN}/clang++",
        # hipcc finds clang here. FindHIP ignores this and takes CXX's folder, which is the same.
        "HIP_CLANG_PATH": BIN,
        "MAX_JOBS": str(jobs),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
        # Many projects put ccache in front of the compiler if they find it, and it would take the
        # wrapper for the compiler. The launcher turns it on again for its own calls.
        "CCACHE_DISABLE": "1",
        "CCACHE_DIR": _CCACHE_DIR,
        "CCACHE_MAXSIZE": f"{host.compile_cache_gib}GiB",
        "CCACHE_TEMPDIR": "/tmp/ccache",
        # Making another root adds hard links, which changes the ctime of headers in use.
        "CCACHE_SLOPPINESS": "include_file_ctime",
    }
