"""The import check on Linux, where the dynamic loader also links each of the wheels' libraries."""

import fnmatch
import re
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run
from rocm_wheels.release.finishing.build_rootfs import BuildRootfs
from rocm_wheels.release.finishing.policy import LOADER
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.release.finishing.scratch import scratch_folder
from rocm_wheels.release.importing.clean_rootfs import clean_rootfs
from rocm_wheels.release.importing.kept_install import kept_work_folder, update_install
from rocm_wheels.release.importing.needs import Installable, Needs
from rocm_wheels.release.importing.symbols import defined_nowhere, libraries_in
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.bytecode import seed_bytecode

TIMEOUT_SECONDS = 900

# AMD's pip package. If the SDK came as wheels, it meets this requirement.
_ROCM = "rocm"
_LINES_SHOWN = 20
_SCRIPT = f"{layout.INPUTS}/script.py"
_IMPORT = "import sys\nfor name in sys.argv[1:]: __import__(name)"
# Makes the dynamic loader list each file's libraries, as ldd does, without running any of their code.
_TRACE = f'for file; do echo "$file"; LD_TRACE_LOADED_OBJECTS=1 {{}} /lib64/{LOADER} "$file" || echo "status $?"; done'
_WITH_SYMBOLS = "LD_WARN=1 LD_BIND_NOW=1"
_UNDEFINED = re.compile(r"undefined symbol: ([^\s,]+)(?:, version \S+)?\t\((.*)\)")
_UNRESOLVED = re.compile(r"\t(\S+) => not found")


def try_imports(
    request: ImportRequest,
    host: Host,
    output: Path,
    tested: Sequence[Installable],
    needs: Needs,
    modules: Sequence[str],
) -> list[str]:
    """Returns a line for each thing that passed."""
    external = {name for wheel in needs.wheels for name in wheel.libraries.external}
    rootfs = BuildRootfs(request.rootfs, host, request.label)
    sdk = rootfs.sdk if _ROCM in needs.unmet else replace(rootfs.sdk, site_packages="")
    needs = replace(needs, unmet=[name for name in needs.unmet if not (name == _ROCM and sdk.site_packages)])
    site = f"{layout.VENV}/lib/python{request.python}/site-packages"
    # This check runs after every edit, so independent parts run in parallel.
    with (
        scratch_folder(host, output) as scratch,
        kept_work_folder(host, output, rootfs.sandbox.rootfs) as work,
        ThreadPoolExecutor(1) as beside,
    ):
        (empty := scratch / "empty").mkdir()
        full = rootfs.sandbox.plus(writable={layout.WORK: work})
        if not full.on_host(layout.BYTECODE).exists():
            seed_bytecode(full, sdk, rootfs.store.packages)
        installed = beside.submit(update_install, full, sdk, needs.wheels, site, scratch)
        bare, folders = clean_rootfs(rootfs, external, empty)
        installed.result()
        bare = bare.plus(writable={layout.WORK: work})
        with_rocm = bare.plus(environment={"LD_LIBRARY_PATH": ":".join(folders)} if folders else {})
        linked = [f"{site}/{path}" for wheel in tested for path in wheel.libraries.linked]

        # A wheel that requires AMD's package must find ROCm by itself, so it gets no LD_LIBRARY_PATH.
        promised = any(it.name == _ROCM for wheel in tested for it in wheel.metadata.requirements_for(request.python))
        sandbox = bare if promised and sdk.site_packages else with_rocm
        faults = _link_faults(with_rocm, linked, external)
        if not faults:
            plugins = [f"{site}/{pattern}" for pattern in request.foreign_plugins]
            files = [file for file in linked if not any(fnmatch.fnmatchcase(file, pattern) for pattern in plugins)]
            symbols = beside.submit(_symbol_faults, with_rocm, files, _definers(rootfs, with_rocm, site, folders))
            if modules:
                faults = _python_faults(sandbox, f"import {', '.join(modules)}", ["-c", _IMPORT, *modules])
            faults = symbols.result() or faults
        if request.script and not faults:
            faults = _python_faults(sandbox.plus(read_only={_SCRIPT: request.script}), request.script.name, [_SCRIPT])
    names = ", ".join(wheel.name for wheel in tested)
    if faults:
        lines = [printable(line.replace(f"{site}/", "")) for line in [*faults, *_hints(needs)]]
        raise UserError("\n  ".join([f"{request.label}: the import check of {names} failed.", *lines]))
    ran = [f"ran: {request.script.name}"] if request.script else []
    return [f"linked: {len(linked)} files", *(f"imported: {module}" for module in modules), *ran]


def _run(sandbox: Sandbox, argv: Sequence[str]) -> tuple[int | None, list[str]]:
    """Returns the exit status, or None if time ran out, and the lines of output."""
    command = sandbox.command(argv, layout.BASE_ENVIRONMENT["HOME"])
    try:
        result = run(command, timeout=TIMEOUT_SECONDS, merge_errors=True)
    except subprocess.TimeoutExpired as expired:
        return None, (expired.stdout or b"").decode(errors="replace").splitlines()
    return result.status, result.output.splitlines()


def _link_faults(sandbox: Sandbox, files: Sequence[str], external: set[str]) -> list[str]:
    status, lines = _run(sandbox, ["sh", "-c", _TRACE.format(""), "sh", *files])
    faults, file, known = [], "", set(files)
    for line in lines:
        if line in known:
            file = line
        elif unresolved := _UNRESOLVED.fullmatch(line):
            # A library that is declared external may be missing here, since the user's system supplies it.
            faults += [] if unresolved[1] in external else [f"{file} needs {unresolved[1]}, which is not there."]
        elif not line.startswith("\t") and "no version information available" not in line:
            faults.append(f"{file} cannot be linked: {line}")
    faults += [] if status == 0 else ["The dynamic loader did not finish."]
    return list(dict.fromkeys(faults))[:_LINES_SHOWN]


def _definers(rootfs: BuildRootfs, sandbox: Sandbox, site: str, sdk_folders: Sequence[str]) -> Iterator[Path]:
    """Yields the files that may already be loaded and so supply a library's symbols, the likeliest first."""
    yield sandbox.on_host(rootfs.resolve(rootfs.sdk.python))
    yield from libraries_in(map(sandbox.on_host, [site, *sdk_folders, "/usr/lib"]))


def _symbol_faults(sandbox: Sandbox, files: Sequence[str], definers: Iterable[Path]) -> list[str]:
    """Reports only the symbols that no file defines, since a library may use files that it does not link to."""
    status, lines = _run(sandbox, ["sh", "-c", _TRACE.format(_WITH_SYMBOLS), "sh", *files])
    if status != 0:
        return ["The dynamic loader did not finish."]
    wanted: dict[str, set[str]] = {file: set() for file in files}
    file, incomplete = "", set()
    for line in lines:
        if line in wanted:
            file = line
        elif _UNRESOLVED.fullmatch(line):
            # An external library that is absent may define anything.
            incomplete.add(file)
        elif (undefined := _UNDEFINED.fullmatch(line)) and undefined[2] == file:
            wanted[file].add(undefined[1])
    wanted = {file: names for file, names in wanted.items() if file not in incomplete}
    missing = defined_nowhere(set().union(*wanted.values()), definers)
    faults = [
        f"{file} needs the symbol {name}, which nothing defines."
        for file, names in wanted.items()
        for name in sorted(names & missing)
    ]
    way_out = "Link what defines it. If a program elsewhere loads the library and does, name it in `foreign_plugins`."
    return [*faults[:_LINES_SHOWN], way_out] if faults else []


def _python_faults(sandbox: Sandbox, subject: str, arguments: Sequence[str]) -> list[str]:
    options = ["-I", "-X", "faulthandler", "-X", f"pycache_prefix={layout.BYTECODE}"]
    status, lines = _run(sandbox, [layout.PYTHON, *options, *arguments])
    if status is None:
        ending = f"did not finish in {TIMEOUT_SECONDS} s"
    elif status - 128 in signal.valid_signals():
        ending = f"was ended by a signal ({signal.strsignal(status - 128)})"
    else:
        ending = f"ended with the status {status}"
    return [] if status == 0 else [f"`{subject}` {ending}:", *(f"  {line}" for line in lines[-_LINES_SHOWN:])]


def _hints(needs: Needs) -> list[str]:
    hints = [
        "The check has only Python, ROCm's run-time libraries, manylinux's libraries and what the metadata requires.",
        *needs.mismatches,
    ]
    if needs.undeclared:
        hints.append(f"Nothing requires these, so they were left out: {', '.join(needs.undeclared)}. See `requires`.")
    if needs.unmet:
        hints.append(f"These are required, and are not in `deps` or `import_deps`: {', '.join(needs.unmet)}.")
    return [*hints, "If a module cannot be imported without a GPU, name others in `imports`."]
