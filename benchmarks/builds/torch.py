"""The warm cases, on all of torch. They use the real compile cache, and fill it first if it lacks torch."""

import hashlib
import shutil
import sys
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.builds.measure import Cost, median
from benchmarks.builds.ours import Ours, ours_in
from benchmarks.builds.plain import Plain, plain_tree
from benchmarks.builds.results import FRESH_CLONE, HIP_EDIT, PYTHON_EDIT, WARM_TORCH, Case, Row
from rocm_wheels.base.files import remove_tree, sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json
from rocm_wheels.base.requests import BuildRequest, PrepareRequest
from rocm_wheels.sandbox.archives import unpack_together
from tests.support.servers import webdav_cache

TORCH = "//wheels:torch"
GFX = ["gfx942"]
_ROUNDS = 3
# CMake's checks never hit.
_WARM_HIT_RATE = 0.9


@dataclass(frozen=True)
class _Edit:
    case: Case
    flags: Sequence[str]
    in_checkout: str
    # The baseline edits what hipify wrote, and is spared running it.
    in_prepared_tree: str
    line: str
    in_wheel: str


_PYTHON_FILE = "torch/nn/modules/linear.py"
_PYTHON_EDIT = _Edit(PYTHON_EDIT, [], _PYTHON_FILE, _PYTHON_FILE, '_MARK = "{}"\n', _PYTHON_FILE)
_HIP_EDIT = _Edit(
    HIP_EDIT,
    ["--//config:develop"],
    "aten/src/ATen/native/cuda/UnarySignKernels.cu",
    "aten/src/ATen/native/hip/UnarySignKernels.hip",
    '__attribute__((used, retain)) static const char kMark[] = "{}";\n',
    "torch/lib/libtorch_hip.so",
)


def measure_warm(folder: Path, host: Host, flags: Sequence[str], *, edits_hip: bool) -> Iterator[Row]:
    with ours_in(folder / "rules_rocm", host.cache, TORCH, flags) as ours:
        fresh = _measure_fresh_clone(ours, folder)
        remove_tree(kept := kept_torch(host))
        kept.mkdir()
        shutil.copyfile(ours.wheel(), kept / ours.wheel().name)

        request = ours.request(GFX)
        ours.forget_build()
        new_tree = ours.build(GFX)
        if misses := ours.misses():
            sys.exit(f"error: {len(misses)} passes were not cached, such as {misses[0].source}.")
        with plain_tree(request, host, _warm_ccache(request, host)) as plain:
            warm = plain.build()
            if (rate := plain.hit_rate()) < _WARM_HIT_RATE:
                sys.exit(
                    f"error: only {rate:.0%} of the baseline's compiles hit. Delete {host.cache}/benchmarks/ccache."
                )
            yield Row(FRESH_CLONE, fresh, warm)
            yield Row(WARM_TORCH, new_tree, warm)

            checkout = _check_out(ours, folder / "pytorch")
            for edit in (_PYTHON_EDIT, _HIP_EDIT) if edits_hip else (_PYTHON_EDIT,):
                yield _measure_edit(edit, ours, checkout, plain)
            remove_tree(ours.latest_workspace().folder)


def _measure_fresh_clone(ours: Ours, folder: Path) -> Cost:
    with webdav_cache(folder / "server") as url:
        remote = (f"--remote_cache={url}", "--repo_env=ROCM_WHEELS_SHARED_CACHE=off")
        ours.build(GFX, *remote, "--config=ci-write")
        with ours_in(folder / "clone", folder / "unused", TORCH, ours.flags) as clone:
            ours.bazel.run("shutdown")
            fresh = clone.build(GFX, *remote, "--config=ci")
            if clone.bazel.cache.exists() or sha256_of(clone.wheel()) != sha256_of(ours.wheel()):
                sys.exit("error: the fresh clone did not take its wheel from the remote cache.")
    return fresh


def kept_torch(host: Host) -> Path:
    """Returns the folder in which this case leaves its wheel, for the case of an extension."""
    return host.cache / "benchmarks/torch-wheel"


def _warm_ccache(request: BuildRequest, host: Host) -> Path:
    ccache = host.cache / "benchmarks/ccache"
    inputs = repr([request.env, *map(sha256_of, (request.source, *request.rootfs.layers))])
    if not (seeded := ccache / hashlib.sha256(inputs.encode()).hexdigest()).exists():
        remove_tree(ccache)
        with plain_tree(request, host, ccache, seeding=True) as plain:
            plain.build()
        seeded.touch()
    return ccache


def _check_out(ours: Ours, folder: Path) -> Path:
    folder.mkdir()
    request = read_json(PrepareRequest, Path(f"{ours.stem}.prepare_request.json"))
    unpack_together(map(ours.path, request.archives), folder)
    return folder


def _measure_edit(edit: _Edit, ours: Ours, checkout: Path, plain: Plain) -> Row:
    flags = [f"--override_repository=pytorch={checkout}", *edit.flags]
    files = {file: file.read_text() for file in (checkout / edit.in_checkout, plain.source / edit.in_prepared_tree)}
    rounds: list[tuple[Cost, Cost]] = []
    # The first round, which is not counted, makes our tree and settles the baseline's.
    for _ in range(1 + _ROUNDS):
        # Both compile caches outlast a run, so an edit must never recur.
        mark = f"edit {time.time_ns()}."
        for file, text in files.items():
            file.write_text(text + edit.line.format(mark))
        rounds.append((ours.build(GFX, *flags), plain.build()))
        for path in (ours.wheel(), plain.wheel()):
            with zipfile.ZipFile(path) as wheel:
                if mark.encode() not in wheel.read(edit.in_wheel):
                    sys.exit(f"error: {edit.in_wheel} of {path} lacks the edit.")
    return Row(edit.case, *(median(side[1:]) for side in zip(*rounds, strict=True)))
