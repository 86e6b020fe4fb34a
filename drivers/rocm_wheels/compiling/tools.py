"""Sets up the compilers that a build sees: wrappers that send every call through the launcher."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.host import Host
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.compiling.launcher.settings import ANY_COMPILER, KERNEL, REPLAY, SCCACHE, HeaderRule, Settings
from rocm_wheels.compiling.launcher.stores import STAND_IN_SCRIPT, STAND_IN_SOURCES
from rocm_wheels.compiling.native import CLIENT, LAUNCHER, built_native_parts
from rocm_wheels.compiling.toolchain import fingerprint, knows_launcher, resolve
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

BIN = f"{layout.TOOLS}/bin"
_SLOTS = f"{layout.CACHE}/slots"
_RECORD = f"{layout.CACHE}/compiles.jsonl"
_LAUNCHER = f"{BIN}/launch"
_LAUNCHER_MAIN = Path(__file__).parent / "launcher/main.py"
_STAND_IN = "stand-in"
# The launcher runs on the base system's Python, whichever Python the wheel is for.
_PYTHON = "/usr/bin/python3"
# For each choice of compile cache, the program that each kind of compile goes through.
_CACHES = {
    "ccache": {"host": "ccache", "hip": "ccache"},
    "sccache": {"host": "sccache", "hip": "sccache"},
    "sccache-host": {"host": "sccache", "hip": "off"},
    "off": {"host": "off", "hip": "off"},
}


def with_compilers(
    sandbox: Sandbox,
    *,
    tools: Path,
    sdk: Sdk,
    host: Host,
    jobs: int,
    cache: str,
    record: Path,
    header_rules: Sequence[HeaderRule],
    finds_headers: bool = False,
    split: bool = True,
    keeps_tree: bool = False,
    recording: str = "",
) -> Sandbox:
    """Writes the wrappers into `tools`, and returns a sandbox that uses them."""
    if cache not in _CACHES:
        raise UserError(f"there is no compile cache {cache!r}. {did_you_mean(cache, _CACHES)}")
    program = _CACHES[cache]["host"]
    if program == "sccache" and not sandbox.on_host(SCCACHE).is_file():
        raise UserError(
            f"the compile cache is {cache}, and the build environment has no {SCCACHE}. Refresh the stack's lock."
        )
    compilers = _compilers(sandbox, sdk)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.touch()
    settings = Settings(
        compilers=compilers,
        caches=_CACHES[cache],
        split=split,
        keeps_tree=keeps_tree,
        ccache_environment=_ccache_environment(host),
        sccache_environment=_sccache_environment(host),
        stand_in=f"{layout.TOOLS}/{_STAND_IN}",
        allocator=sdk.allocator,
        host_fingerprint=fingerprint(sandbox, sdk.host_compiler_files),
        device_fingerprint=fingerprint(sandbox, [*sdk.device_compiler_files, f"{sdk.device_libs}/*.bc"]),
        gcc_fingerprint=fingerprint(sandbox, sdk.gcc_files) if sdk.gcc else "",
        python_version=_python_version(sdk),
        jobs=jobs,
        slots=_SLOTS,
        record=_RECORD,
        recording=recording,
        header_rules=list(header_rules),
        finds_headers=finds_headers,
        # On NFS, files get their times from another clock than ours. The sources may be from this very tick.
        started=record.stat().st_ctime + 0.001,
        header_folder=f"{layout.WORK}/precompiled",
        venv=layout.VENV,
    )
    environment = _compiler_environment(sandbox, sdk) | _environment(host, jobs)
    _write_launcher(tools, settings)
    wrappers = {f"bin/{name}": name for name in compilers}
    wrappers |= {"bin/launch": ANY_COMPILER, "kernel": KERNEL, "replay": REPLAY}
    wrappers |= {"bin/cc": "gcc", "bin/c++": "g++"} if sdk.gcc else {"bin/cc": "clang", "bin/c++": "clang++"}
    # A project that finds ccache or sccache makes it CMake's launcher in place of ours, so scripts of those names lead
    # back to ours.
    hidden = ["ccache"] if "CMAKE_HIP_COMPILER_LAUNCHER" in environment else []
    if program == "sccache":
        environment |= settings["sccache_environment"]
        hidden.append("sccache")
    python = f"{_PYTHON} -I -S -X pycache_prefix={layout.BYTECODE}"
    _write_script(tools / Path(LAUNCHER).name, f'exec {python} {layout.TOOLS} {layout.TOOLS}/launcher.json "$@"')
    shutil.copytree(built_native_parts(sandbox, sdk, host, settings["host_fingerprint"]), tools, dirs_exist_ok=True)
    for name, tool in wrappers.items():
        # The body runs only if a shell is told to read the script.
        _write_script(tools / name, f'exec {CLIENT} {tool} "$0" "$@"', interpreter=f"{CLIENT} {tool}")
    for name in hidden:
        script = f'case $1 in "" | -*) exec /usr/bin/{name} "$@" ;; esac\nexec {_LAUNCHER} "$@"'
        _write_script(tools / "bin" / name, script)

    folders = {f"{layout.CACHE}/{name}": host.cache / name for name in ("slots", program) if name != "off"}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return sandbox.plus(environment=environment, writable=folders | {_RECORD: record}, read_only={layout.TOOLS: tools})


def _write_launcher(tools: Path, settings: Settings) -> None:
    (package := tools / "rocm_wheels/compiling/launcher").mkdir(parents=True)
    for file in _LAUNCHER_MAIN.parent.iterdir():
        if file.suffix in (".py", ".c"):
            shutil.copyfile(file, package / file.name)
    _write_script(tools / _STAND_IN / "gcc", STAND_IN_SCRIPT)
    for name in STAND_IN_SOURCES:
        (tools / _STAND_IN / name).write_text("entry\n", encoding="utf-8")
    (tools / "__main__.py").write_text(
        "from rocm_wheels.compiling.launcher.main import main\nmain()\n", encoding="utf-8"
    )
    (tools / "launcher.json").write_text(json.dumps(settings), encoding="utf-8")


def _write_script(path: Path, text: str, *, interpreter: str = "/bin/sh") -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n", encoding="utf-8")
    path.chmod(0o755)


def _compilers(sandbox: Sandbox, sdk: Sdk) -> dict[str, str]:
    compilers = {name: f"{sdk.llvm_bin}/{name}" for name in ("clang", "clang++")}
    for name in ("amdclang", "amdclang++"):
        if resolve(sandbox, f"{sdk.llvm_bin}/{name}").is_file():
            compilers[name] = f"{sdk.llvm_bin}/{name}"
    return compilers | ({"gcc": sdk.gcc["cc"], "g++": sdk.gcc["c++"]} if sdk.gcc else {})


def _python_version(sdk: Sdk) -> str:
    named = re.search(r"3\.\d+", sdk.python)
    return named[0] if named else ""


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
        # Many projects put ccache in front of the compiler if they find it, and ccache would take our wrapper for the
        # real compiler. The launcher runs ccache in its own environment, without this variable.
        "CCACHE_DISABLE": "1",
        **_ccache_environment(host),
    }


def _ccache_environment(host: Host) -> dict[str, str]:
    return {
        "CCACHE_DIR": f"{layout.CACHE}/ccache",
        "CCACHE_MAXSIZE": f"{host.compile_cache_gib}GiB",
        "CCACHE_TEMPDIR": "/tmp/ccache",
    }


def _sccache_environment(host: Host) -> dict[str, str]:
    return {
        # Each sandbox has its own /tmp, and its server ends with it.
        "SCCACHE_SERVER_UDS": "/tmp/sccache.socket",
        "SCCACHE_IDLE_TIMEOUT": "0",
        "SCCACHE_DIR": f"{layout.CACHE}/sccache",
        "SCCACHE_CACHE_SIZE": f"{host.compile_cache_gib}G",
        # Read no configuration file, since one could name a remote store.
        "SCCACHE_CONF": "/dev/null",
        "SCCACHE_CLIENT_SIDE": "1",
        # Direct mode needs a list of headers, which the launcher's fake compiler does not give.
        "SCCACHE_DIRECT": "false",
        "HOME": layout.BASE_ENVIRONMENT["HOME"],
    }
