"""Runs one of AOTriton's kernel compiles as any other compile is run: within the job limit, cached and recorded.

Those compiles are calls of Python, and recipes/aotriton_offline.py hands them over.
"""

import os

from rocm_wheels.compiling.launcher.arguments import find_output
from rocm_wheels.compiling.launcher.entries import Entry, Store, fill, search
from rocm_wheels.compiling.launcher.facts import Present
from rocm_wheels.compiling.launcher.key import digest_of
from rocm_wheels.compiling.launcher.process import Outcome, Stopwatch, job_slot, record, run
from rocm_wheels.compiling.launcher.settings import IN_KERNEL, Settings
from rocm_wheels.compiling.launcher.stores import store_of

_READ_BY_TRITON = ("AMDGCN_", "DISABLE_", "LLVM_", "MLIR_", "TRITON_", "USE_IR_")


def compile_kernel(settings: Settings, inputs: str, linker: str, argv: list[str]) -> int:
    """`inputs` is a digest of the kernels' sources and of Triton. `linker` is `sdk` if Triton runs the SDK's lld."""
    stem = os.path.splitext(find_output(argv))[0]
    variables = {name: value for name, value in os.environ.items() if name.startswith(_READ_BY_TRITON)}
    sdk = [settings["host_fingerprint"], settings["device_fingerprint"]] if linker == "sdk" else []
    key = digest_of("kernel", inputs, sdk, argv, variables, os.getcwd())
    store = None if settings["caches"]["hip"] == "off" else store_of(settings, "hip")
    outcome = _serve_or_compile(settings, store, key, argv, stem)
    target = argv[argv.index("--target") + 1] if "--target" in argv[:-1] else ""
    record(settings, "hip", os.path.basename(stem), outcome, target=target)
    return outcome.status


def _serve_or_compile(settings: Settings, store: Store | None, key: str, argv: list[str], stem: str) -> Outcome:
    stopwatch = Stopwatch()
    entry, vacancy = search(store, key, Present()) if store else (None, "")
    if entry:
        with open(f"{stem}.hsaco", "wb") as code, open(f"{stem}.json", "wb") as details:
            code.write(entry.content)
            details.write(os.fsencode(entry.details["json"]))
        return stopwatch.outcome(0, "hit")
    with job_slot(settings):
        outcome = run(settings, argv, {IN_KERNEL: "1"})
    if outcome.status or not store:
        return outcome
    try:
        with open(f"{stem}.hsaco", "rb") as code, open(f"{stem}.json", "rb") as details:
            entry = Entry({}, {"json": os.fsdecode(details.read())}, code.read())
    except FileNotFoundError:
        entry = None
    # AOTriton leaves an empty file for a kernel whose compiler crashed, which another try may not repeat.
    if not entry or not entry.content:
        return outcome._replace(uncached="it writes no object")
    fill(store, vacancy, entry)
    return outcome._replace(result="miss")
