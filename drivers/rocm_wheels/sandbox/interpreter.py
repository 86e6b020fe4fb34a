"""Runs the user's Python commands in the sandbox, with the built wheels installed."""

import hashlib
import os
import posixpath
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from rocm_wheels.base.cache_folder import keep_latest, use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import created_once, sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PythonRequest
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.blas_kernels import choose_blas
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.sandbox.venv import lend_required_tools, make_venv
from rocm_wheels.wheel.metadata import wheels_in

# The compute driver, the render nodes, and their stand-in under WSL.
GPU_DEVICES = (Path("/dev/kfd"), Path("/dev/dri"), Path("/dev/dxg"))
_PASSED_THROUGH = ("AMD_", "CUDA_VISIBLE_DEVICES", "HIP_", "HSA_", "MIOPEN_", "OMP_", "PYTORCH_", "ROCR_", "TERM")
# Raise this when the same wheels are installed in another way.
_INSTALL_VERSION = "2"
# bubblewrap takes 9,000 arguments, and each file needs three.
MAX_RUNFILES = 2500
_ROOT_OWNED = (*layout.SYSTEM_FOLDERS, *layout.MERGED_INTO_USR, "dev", "opt", "proc", "sys", layout.WORK.lstrip("/"))


def run_python(request: PythonRequest, host: Host, arguments: Sequence[str]) -> NoReturn:
    sandbox = install_wheels(request, host, wheels_in(request.wheels))
    # The home folder is kept apart from the install, so that what a script saves there survives an edit.
    (home := host.cache / "homes" / _target_id(request)).mkdir(parents=True, exist_ok=True)
    sandbox = sandbox.plus(writable={layout.BASE_ENVIRONMENT["HOME"]: home})
    command = python_command(sandbox, arguments, os.environ, GPU_DEVICES)
    # Only Python should get Ctrl-C. It would otherwise kill bubblewrap, and Python with it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.execv(command[0], command)


def _target_id(request: PythonRequest) -> str:
    return hashlib.sha256(f"{os.environ.get('BUILD_WORKSPACE_DIRECTORY')} {request.label}".encode()).hexdigest()[:8]


def install_wheels(request: PythonRequest, host: Host, wheels: Sequence[Path]) -> Sandbox:
    """Returns a sandbox whose Python has these wheels. The install is kept for the next run."""
    if host.cache.exists() and not os.access(host.cache, os.W_OK):
        raise UserError(
            f"{request.label} cannot write to the cache folder {host.cache}. If a test or a build step runs it, "
            'give that target tags = ["no-sandbox"].'
        )
    sandbox = open_rootfs(request.rootfs, host, label=request.label, work_gib=1)
    parts = [_INSTALL_VERSION, sandbox.rootfs.name, request.rootfs.sdk.python, *map(sha256_of, wheels)]
    identity = hashlib.sha256(" ".join(parts).encode())
    # Each edit gives a new install, over half a gigabyte for torch, so a target keeps only its last two.
    target = _target_id(request)
    use(installed := host.cache / "environments" / f"{target}-{identity.hexdigest()[:32]}")
    keep_latest(installed, prefix=target, others=1)
    with created_once(installed) as partial:
        if partial:
            installing = sandbox.plus(writable={layout.WORK: partial})
            make_venv(installing, request.rootfs.sdk, wheels)
            lend_required_tools(installing)
            layout.on_host(partial, layout.BASE_ENVIRONMENT["HOME"]).mkdir()
    blas = choose_blas(sandbox, request.rootfs.sdk, request.gfx)
    for warning in blas.warnings:
        print(f"warning: {warning}", file=sys.stderr, flush=True)
    settings = {**_compilers(request.rootfs.sdk), **blas.environment}
    # AMD's OpenMP lies in its compiler's folder. Builds leave that off the path, as it may hide GCC's libgomp.so.1.
    if path := sandbox.environment.get("LD_LIBRARY_PATH"):
        settings["LD_LIBRARY_PATH"] = f"{path}:{posixpath.dirname(request.rootfs.sdk.llvm_bin)}/lib"
    return sandbox.plus(writable={layout.WORK: installed}, environment=settings)


def passed_through(environment: Mapping[str, str], *further_prefixes: str) -> dict[str, str]:
    return {name: it for name, it in environment.items() if name.startswith((*_PASSED_THROUGH, *further_prefixes))}


def with_gpus(sandbox: Sandbox, devices: Sequence[Path]) -> Sandbox:
    # The HIP runtime finds GPUs in /sys, and PyTorch the processor's layout.
    sandbox = sandbox.plus(read_only={"/sys": Path("/sys")})
    return replace(sandbox, devices=[device for device in devices if device.exists()])


def _compilers(sdk: Sdk) -> dict[str, str]:
    """Sets CC and CXX: Triton and torch.compile compile as they run, and the sandbox's PATH has no gcc or clang."""
    programs = sdk.gcc or {"cc": f"{sdk.llvm_bin}/clang", "c++": f"{sdk.llvm_bin}/clang++"}
    return {"CC": programs["cc"], "CXX": programs["c++"]}


def python_command(
    sandbox: Sandbox, arguments: Sequence[str], environment: Mapping[str, str], devices: Sequence[Path]
) -> list[str]:
    """Mounts the user's folder at its own path, or at /workspace if that would hide a folder of the sandbox."""
    folder = Path(environment.get("BUILD_WORKING_DIRECTORY") or Path.cwd()).resolve()
    hides_root = len(folder.parts) == 1 or folder.parts[1] in _ROOT_OWNED
    inside = "/workspace" if hides_root else str(folder)
    is_runfiles = any(part.endswith(".runfiles") for part in folder.parts)
    sandbox = sandbox.plus(
        environment=passed_through(environment),
        writable={} if is_runfiles else {inside: folder},
        read_only=_runfiles(folder, inside) if is_runfiles else {},
    )
    return with_gpus(sandbox, devices).command(["env", "--default-signal=INT", layout.PYTHON, *arguments], inside)


def _runfiles(folder: Path, inside: str) -> dict[str, Path]:
    """Returns a mount for each runfile, since runfiles are links to places that the sandbox cannot see."""
    links = [path for path in folder.rglob("*") if (path.is_symlink() and path.exists()) or path.is_file()]
    if len(links) > MAX_RUNFILES:
        raise UserError(
            f"the current folder, {folder}, has {len(links)} runfiles, and the limit is {MAX_RUNFILES}. "
            "Name whole folders in `data`, in place of their files."
        )
    return {f"{inside}/{path.relative_to(folder)}": path for path in links}
