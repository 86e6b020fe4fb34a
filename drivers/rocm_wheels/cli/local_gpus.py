"""Finds this machine's AMD GPUs, for `detect`. No build ever asks."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

TOPOLOGY = "sys/class/kfd/kfd/topology/nodes"
ROCMINFO_SECONDS = 20
_MAX_OUTPUT_BYTES = 8 << 20
_AMD = 0x1002
_OVERRIDE = re.compile(r"HSA_OVERRIDE_GFX_VERSION(_[0-9]+)?")
# Matches a GPU's name or one of its ISAs in rocminfo's output. Features such as xnack are left out, since a wheel that
# is built without them runs in every mode.
_NAME = re.compile(r"^[ \t]*Name:[ \t]+(?:amdgcn-amd-amdhsa--)?(gfx[0-9][-0-9a-z]*)", re.M)


@dataclass
class Gpus:
    # One for each GPU, or each partition of one.
    targets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_gpus(root: Path, rocminfo: str | None, variables: Mapping[str, str]) -> Gpus:
    """Asks the kernel first, which needs no ROCm and cannot hang. rocminfo covers WSL and old kernels."""
    found, is_whole = _ask_kernel(root / TOPOLOGY)
    if not is_whole and rocminfo:
        other = _ask_rocminfo(rocminfo, variables)
        return other if other.targets else Gpus(found.targets, found.notes + other.notes)
    return found


def overrides(variables: Mapping[str, str]) -> Gpus:
    """Returns the targets that HSA_OVERRIDE_GFX_VERSION names. The runtime then loads code only for those."""
    found = Gpus()
    for name, value in sorted(variables.items()):
        if not _OVERRIDE.fullmatch(name):
            continue
        if parts := re.fullmatch(r"\s*([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})", value):
            found.targets.append(_target(*map(int, parts.groups())))
            found.notes.append(f"{name}={value} makes ROCm load code for {found.targets[-1]}, so that counts too.")
        else:
            found.notes.append(f"{name} is {value!r}, which ROCm refuses. Give it a value such as 10.3.0, or unset it.")
    return found


def _target(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _ask_kernel(nodes: Path) -> tuple[Gpus, bool]:
    """Returns the GPUs in the kernel's topology, and whether that answer is complete enough to skip rocminfo."""
    found, unnamed, hidden = Gpus(), 0, 0
    for file in sorted(nodes.glob("*/properties")):
        try:
            text = file.read_text(encoding="ascii", errors="surrogateescape")
        except OSError:
            hidden += 1
            continue
        node = {name: int(value) for name, value in re.findall(r"^(\w+) ([0-9]{1,20})$", text, re.M)}
        if not node.get("simd_count") or node.get("vendor_id", _AMD) not in (0, _AMD):
            continue
        # Two decimal digits for each part: 90010 is gfx90a.
        if version := node.get("gfx_target_version"):
            found.targets.append(_target(version // 10000, version // 100 % 100, version % 100))
        else:
            unnamed += 1
    if hidden:
        found.notes.append(f"The kernel hides {hidden} of its GPUs from this container or job.")
    if unnamed:
        found.notes.append(f"The kernel is too old to name {unnamed} of its GPUs.")
    return found, bool(found.targets) and not unnamed


def parse_rocminfo(text: str) -> list[str]:
    """Returns one target for each GPU, preferring its own name to the generic one that it also lists."""
    targets = []
    for agent in re.split(r"^[ \t]*Agent [0-9]+", text, flags=re.M):
        names = [name for name in _NAME.findall(agent) if name != "gfx000"]
        targets += [name for name in names if not name.endswith("-generic")][:1] or names[:1]
    return targets


def _ask_rocminfo(program: str, variables: Mapping[str, str]) -> Gpus:
    # These would rename or hide GPUs.
    plain = {k: v for k, v in variables.items() if not _OVERRIDE.fullmatch(k) and k != "ROCR_VISIBLE_DEVICES"}
    with tempfile.TemporaryFile() as output:
        try:
            status = _run(program, plain, output.fileno())
        except OSError as error:
            return Gpus([], [f"Cannot run {program}: {error.strerror}."])
        output.seek(0)
        text = re.sub(r"\x1b\[[0-9;]*m", "", output.read(_MAX_OUTPUT_BYTES).decode(errors="surrogateescape"))
    found = Gpus(parse_rocminfo(text))
    if status is None:
        found.notes.append(f"{program} did not end in {ROCMINFO_SECONDS} s, so GPUs may be missing.")
    elif status:
        said = " ".join(line.strip() for line in text.strip().splitlines()[-2:])[:300]
        found.notes.append(f"{program} failed, so GPUs may be missing: {said or f'status {status}'}")
    return found


def _run(program: str, variables: Mapping[str, str], output: int) -> int | None:
    """Returns None on a timeout. A process stuck in the GPU driver survives SIGKILL, so the last wait is short."""
    process = subprocess.Popen(
        [program], env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    )
    try:
        return process.wait(ROCMINFO_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)
