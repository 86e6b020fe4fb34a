"""Works out a build's progress from the files that it writes."""

import re
from pathlib import Path

from rocm_wheels.base.records import read_code
from rocm_wheels.building.workspace import FAILED, FINISHED, Workspace
from rocm_wheels.compiling.record import compiles, read_record
from rocm_wheels.compiling.report import duration

# Where CMake, scikit-build-core and PyTorch's extension builder put their ninja files.
_NINJA_FILES = ("cmake/build.ninja", "src/build/build.ninja", "src/build/*/build.ninja")
_OBJECT = re.compile(r"^build \S+\.o[ :]", re.M)
_KERNEL = re.compile(r"^build \S+\.hsaco[ :]", re.M)


def planned_compiles(work: Path) -> int | None:
    """Returns the number of object files in the build's ninja files, or None if there are none yet."""
    text = "\n".join(read_code(file) for pattern in _NINJA_FILES for file in work.glob(pattern))
    # The step that compiles AOTriton's kernels leaves its objects to another step.
    return len(_KERNEL.findall(text)) or len(_OBJECT.findall(text)) or None


def describe_progress(workspace: Workspace, now: float) -> str:
    status = workspace.status()
    done = compiles(read_record(workspace.record))
    hits = f"{sum(call.result == 'hit' for call in done)} cache hits"
    if not workspace.is_running():
        outcome = status.phase if status.phase in (FINISHED, FAILED) else "was stopped"
        return f"{status.label} {outcome} after {len(done)} compiles, {hits}. Its files: {workspace.folder}"
    elapsed = f"{duration(now - status.started)} so far"
    planned = planned_compiles(workspace.work)
    if planned is None:
        return f"{status.label}: {status.phase}, " + (f"{len(done)} compiles, {hits}, " if done else "") + elapsed
    # No time is estimated, since the files that come last can cost ten times what the first did.
    outlook = ", linking" if len(done) >= planned else ""
    return f"{status.label}: {len(done)}/{max(planned, len(done))} compiles, {hits}, {elapsed}{outlook}"
