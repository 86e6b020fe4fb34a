"""Times JAX's development loop against build.py and pip run by hand, on the tests' stand-in.

usage: tools/test benchmark jax_loop [--rounds N]
"""

import argparse
import contextlib
import dataclasses
import functools
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json
from rocm_wheels.building.jax.inner_bazel.install import install_base, install_bazel
from rocm_wheels.building.jax.requests import JaxRequest
from rocm_wheels.sandbox.rootfs import open_rootfs
from tests.stand_ins.jax import QUICK_START, jax_tree
from tests.stand_ins.xla import unit_dependencies, xla_tree
from tests.support.amd_sdk import AmdSdk, compiler_layers
from tests.support.bazel import GFX942, bazel_in, copy_repository, fresh_cache
from tests.support.files import write_tree
from tests.support.git import commit_all
from tests.support.jax import installed_rocm, point_at, published_jax

UNITS = 200
FILES = 50_000
# The header that is edited is the one whose number of dependants is nearest to this.
DEPENDANTS = 20
LIBRARY = "jax_plugins/xla_rocm7/xla_rocm_plugin.so"


def dependants(unit: int) -> int:
    reached = {unit}
    for other, uses in unit_dependencies(UNITS).items():
        reached |= {other} if reached.intersection(uses) else set()
    return len(reached)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextlib.contextmanager
def by_hand(bazel: Any, mirror: str, jax: Path, xla: Path, work: Path) -> Iterator[Callable[[], None]]:
    """Yields a call of build.py in a shell that stays open: the same root and Bazel, and the SDK's bare clang."""
    request = read_json(JaxRequest, bazel.workspace / "bazel-bin/wheels/jax_develop.request.json")
    base, host = bazel.info("output_base"), Host(bazel.cache)
    rootfs = dataclasses.replace(
        request.rootfs, layers=[base / it for it in request.rootfs.layers], isolation="host-bubblewrap"
    )
    prefix = install_bazel([base / package for package in request.pinned.bazel], host)
    startup = f"--server_javabase=/bazel/lib/jvm --install_base=/bazel/{install_base(prefix).relative_to(prefix)}"
    real = "exec /bazel/bin/bazel-real"
    script = f'#!/bin/sh\n[ "$1" != --version ] || {real} --version\n{real} {startup} "$@"'
    write_tree(work, {"bazel": script, "mirror.cfg": f"rewrite (.*) {mirror}/$1\n", "home/.keep": ""})
    sandbox = open_rootfs(rootfs, host, label="the baseline", work_gib=1).plus(
        writable={"/build": work, "/jax": jax, "/xla": xla},
        read_only={"/bazel": prefix},
        environment={"HIP_DEVICE_LIB_PATH": rootfs.sdk.device_libs},
    )
    command = sandbox.command(["/bin/bash"], "/jax")
    command.insert(command.index("--unshare-all") + 1, "--share-net")
    options = [
        "--config=rocm_clang_local",
        "--override_module=xla=/xla",
        "--repo_env=TF_ROCM_AMDGPU_TARGETS=gfx942",
        f"--action_env=CLANG_COMPILER_PATH={rootfs.sdk.llvm_bin}/clang",
        "--action_env=HIP_DEVICE_LIB_PATH",
        "--action_env=LD_LIBRARY_PATH",
        "--action_env=PYTHONPYCACHEPREFIX",
        "--experimental_downloader_config=/build/mirror.cfg",
    ]
    build = [
        *("python3", "build/build.py", "build", "--wheels=jaxlib,jax-rocm-plugin,jax-rocm-pjrt"),
        *(
            f"--rocm_path={rootfs.sdk.rocm_path}",
            "--bazel_path=/build/bazel",
            "--output_path=/build/dist",
            "--bazel_startup_options=--bazelrc=build/rocm/rocm.bazelrc",
        ),
        *(f"--bazel_options={option}" for option in options),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as shell:

        def run() -> None:
            assert shell.stdin
            assert shell.stdout
            print(f"{shlex.join(build)} </dev/null >/build/log 2>&1; echo $?", file=shell.stdin)
            if shell.stdout.readline() != "0\n":
                sys.exit((work / "log").read_text())

        yield run


def compare(
    ours: Callable[[], object],
    theirs: Callable[[], object],
    edit: Callable[[int], None],
    rounds: int,
    check: Callable[[int], None],
) -> str:
    times: dict[Callable[[], object], list[float]] = {ours: [], theirs: []}
    # The first rounds warm both Java servers up.
    for number in range(-2, rounds):
        edit(number)
        for side in (ours, theirs) if number % 2 else (theirs, ours):
            times[side].append(seconds(side))
        check(number)
    mine, baseline = (statistics.median(times[side][2:]) for side in (ours, theirs))
    return f"{mine:.1f} s | {baseline:.1f} s | {mine / baseline:.2f}"


def measure(folder: Path, rounds: int) -> None:
    sources = xla_tree(units=UNITS, real_work=True)
    xla = write_tree(folder / "xla", sources)
    commit_all(xla)
    workspace = copy_repository(folder / "rules_rocm")
    with published_jax(folder / "upstream") as upstream, bazel_in(workspace, fresh_cache(folder / "cache")) as bazel:
        point_at(upstream, workspace, installed_rocm(AmdSdk(compiler_layers(bazel)), folder / "rocm"))
        tree = jax_tree("current", upstream.xla, bzlmod=True)
        tree[".bazelrc"] = tree[".bazelrc"].replace(QUICK_START, "")
        upstream.git.commit("ROCm/jax", tree, "benchmark")
        bazel.run("run", "//wheels:jax.lock", "--", "--ref=benchmark", env=upstream.settings)
        flags = [GFX942, f"--override_repository=xla={xla}"]
        venvs = [folder / "ours", folder / "theirs"]
        for environment in venvs:
            venv.create(environment, symlinks=True, with_pip=True)

        def ours() -> None:
            bazel.run("run", "//wheels:jax.install", *flags, "--//config:develop", "--", f"--venv={venvs[0]}")

        with contextlib.ExitStack() as stack:
            stack.callback(bazel.run, "run", "//wheels:jax.stop")
            cold = seconds(ours)
            mirror = upstream.settings["ROCM_WHEELS_JAX_MIRROR"]
            build = stack.enter_context(by_hand(bazel, mirror, write_tree(folder / "jax", tree), xla, folder / "work"))

            def theirs() -> None:
                build()
                pip = [
                    str(venvs[1] / "bin/pip"),
                    "--isolated",
                    "install",
                    "-q",
                    "--no-index",
                    "--no-deps",
                    "--force-reinstall",
                ]
                subprocess.run([*pip, "--disable-pip-version-check", *(folder / "work/dist").glob("*.whl")], check=True)

            print("| Case | Ours | By hand | Ratio |\n| --- | --- | --- | --- |")
            baseline = seconds(theirs)
            print(f"| first build | {cold:.0f} s | {baseline:.0f} s | {cold / baseline:.2f} |", flush=True)

            def check(number: int) -> None:
                for environment in venvs:
                    (library,) = environment.glob(f"lib/*/site-packages/{LIBRARY}")
                    if f"edit {number}.".encode() not in library.read_bytes():
                        sys.exit(f"{library} lacks the edit")

            unit = min(range(UNITS), key=lambda unit: abs(dependants(unit) - DEPENDANTS))
            last = f"xla/unit_{UNITS - 1}.cc"
            edits = {
                "edit one source file": (last, 'const char* mark() {{ return "edit {}."; }}\n'),
                f"edit a header that {dependants(unit)} files use": (
                    f"xla/unit_{unit}.h",
                    '__attribute__((used)) static const char kMark[] = "edit {}.";\n',
                ),
            }
            for title, (file, line) in edits.items():

                def edit(number: int, file: str = file, line: str = line) -> None:
                    write_tree(xla, {file: sources[file] + line.format(number)})

                print(f"| {title} | {compare(ours, theirs, edit, rounds, check)} |", flush=True)
                write_tree(xla, {file: sources[file]})

            write_tree(xla, {f"more/{n // 100}/{n}.h": f"// {n}\n" * 100 for n in range(FILES - len(sources))})
            commit_all(xla)
            for title, mode in (("development mode", ["--//config:develop"]), ("ordinary mode", [])):
                times = [
                    seconds(functools.partial(bazel.run, "build", "//wheels:jax", *flags, *mode))
                    for _ in range(rounds + 1)
                ]
                print(
                    f"Nothing changed among {FILES:,} files, {title}: {statistics.median(times[1:]):.1f} s", flush=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="for each edit (default: %(default)s)")
    with tempfile.TemporaryDirectory(prefix="jax-loop-") as folder:
        measure(Path(folder), parser.parse_args().rounds)


if __name__ == "__main__":
    main()
