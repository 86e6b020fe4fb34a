"""Sets up the compilers that a build sees: wrappers that send every call through the launcher."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels import launcher
from rocm_wheels.compiling.toolchain import fingerprint, knows_launcher, resolve
from rocm_wheels.host import Host
from rocm_wheels.launcher.settings import ANY_COMPILER, HeaderRule, Settings
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sdk import Sdk

BIN = f"{layout.TOOLS}/bin"
_CCACHE_DIR = f"{layout.CACHE}/ccache"
_SLOTS = f"{layout.CACHE}/slots"
_RECORD = f"{layout.CACHE}/compiles.jsonl"
_LAUNCHER = f"{BIN}/launch"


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
    compilers = _compilers(sandbox, sdk)
    settings = Settings(
        compilers=compilers,
        ccache="/usr/bin/ccache" if cached else "",
        allocator=sdk.allocator,
        host_fingerprint=fingerprint(sandbox, sdk.host_compiler_files),
        device_fingerprint=fingerprint(sandbox, [*sdk.device_compiler_files, f"{sdk.device_libs}/*.bc"]),
        gcc_fingerprint=fingerprint(sandbox, sdk.gcc_files) if sdk.gcc else "",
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
    wrappers = {name: name for name in compilers} | {Path(_LAUNCHER).name: ANY_COMPILER}
    wrappers |= {"cc": "gcc", "c++": "g++"} if sdk.gcc else {"cc": "clang", "c++": "clang++"}
    for name, tool in wrappers.items():
        command = f"{python} {layout.TOOLS} {layout.TOOLS}/launcher.json {tool}"
        (tools / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        (tools / "bin" / name).chmod(0o755)

    folders = {_SLOTS: host.cache / "slots"} | ({_CCACHE_DIR: host.cache / "ccache"} if cached else {})
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    record.touch()
    environment = _compiler_environment(sandbox, sdk) | _environment(host, jobs)
    return sandbox.plus(environment=environment, writable=folders | {_RECORD: record}, read_only={layout.TOOLS: tools})


def _compilers(sandbox: Sandbox, sdk: Sdk) -> dict[str, str]:
    compilers = {name: f"{sdk.llvm_bin}/{name}" for name in ("clang", "clang++")}
    for name in ("amdclang", "amdclang++"):
        if resolve(sandbox, f"{sdk.llvm_bin}/{name}").is_file():
            compilers[name] = f"{sdk.llvm_bin}/{name}"
    return compilers | ({"gcc": sdk.gcc["cc"], "g++": sdk.gcc["c++"]} if sdk.gcc else {})


def _compiler_environment(sandbox: Sandbox, sdk: Sdk) -> dict[str, str]:
    path = [BIN, f"{layout.VENV}/bin", f"{sdk.rocm_path}/bin", *layout.BASE_ENVIRONMENT["PATH"].split(":")]
    environment = {
        "PATH": ":".join(dict.fromkeys([*path, sdk.llvm_bin])),
        "CC": f"{BIN}/gcc" if sdk.gcc else f"{BIN}/clang",
        "CXX": f"{BIN}/g++" if sdk.gcc else f"{BIN}/clang++",
        "HIPCXX": f"{BIN}/clang++",
        # hipcc and recent PyTorch find clang here. FindHIP takes CXX's folder if CXX is a clang.
        "HIP_CLANG_PATH": BIN,
    }
    if knows_launcher(resolve(sandbox, f"{sdk.rocm_path}/bin/hipcc")):
        environment |= {"HIP_CLANG_PATH": sdk.llvm_bin, "HIP_CLANG_LAUNCHER": _LAUNCHER}
    if sdk.gcc or "HIP_CLANG_LAUNCHER" in environment:
        # Projects that are written for AMD's layout often name its clang by the full path.
        environment |= {f"CMAKE_{language}_COMPILER_LAUNCHER": _LAUNCHER for language in ("C", "CXX", "HIP")}
    return environment


def _environment(host: Host, jobs: int) -> dict[str, str]:
    return {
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
