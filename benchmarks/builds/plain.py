"""The baseline: upstream's own build command, in our root and on our prepared source, with ccache before clang."""

import contextlib
import dataclasses
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.measure import Cost, measure
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.linux.build_site import LinuxBuildSite
from rocm_wheels.building.linux.site import carry_out
from rocm_wheels.building.wheel import lay_out_inputs
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.files import write_tree

_CCACHE = "/baseline"
_COMPILERS = {"cc": "clang", "c++": "clang++", "clang": "clang", "clang++": "clang++"}
# ccache is on only in here. One that a project puts in front would key on this script, which each tree writes anew.
# ccache takes `-mllvm -openmp-opt-disable` for an -o, so the option is joined to its value.
_WRAPPER = """#!/bin/bash
export CCACHE_DIR={ccache} CCACHE_MAXSIZE=0
unset CCACHE_DISABLE
for word; do
  if [[ $before == -mllvm ]]; then words[-1]=-mllvm=$word; else words+=("$word"); fi
  before=$word
done
{seeding}
exec /usr/bin/ccache {compiler} "${{words[@]}}"
"""
# Our launcher makes the object, and ccache stores it as if its own compile had. Its preprocessor lists the headers.
_SEEDING = """
if [[ " $* " == *" -c "* && ! "$PWD $*" =~ /CMakeScratch|/CMakeTmp|/CompilerId|/CMakeFiles/(Check|Find) ]]; then
  {ours} "$@" || exit
  export DEPENDENCY_FLAGS=$(grep -oE -- ' -MD -MT [^ ]+ -MF [^ ]+' <<<"$*")
  export CCACHE_PREFIX=/bin/true CCACHE_PREFIX_CPP={tools}/with-dependency-flags
fi
"""
_WITH_DEPENDENCY_FLAGS = '#!/bin/sh\nexec "$@" $DEPENDENCY_FLAGS\n'


def bare_ccache(llvm_bin: str, tool: str, arguments: Sequence[str]) -> list[str]:
    """Returns the command that a wrapper of `with_plain_ccache` runs."""
    words = "\0".join(arguments).replace("-mllvm\0", "-mllvm=").split("\0")
    return ["/usr/bin/ccache", f"{llvm_bin}/{_COMPILERS[tool]}", *words]


def with_plain_ccache(sandbox: Sandbox, llvm_bin: str, ccache: Path, *, seeding: bool = False) -> Sandbox:
    """Replaces the sandbox's wrappers. They keep their paths, which reach a header that torch generates."""
    tools = sandbox.on_host(layout.TOOLS)
    for name, compiler in _COMPILERS.items():
        (tools / "bin" / name).rename(tools / f"our-{name}")
        seed = _SEEDING.format(ours=f"{layout.TOOLS}/our-{name}", tools=layout.TOOLS) * seeding
        script = _WRAPPER.format(ccache=_CCACHE, compiler=f"{llvm_bin}/{compiler}", seeding=seed)
        write_tree(tools, {f"bin/{name}": script, "with-dependency-flags": _WITH_DEPENDENCY_FLAGS})
    ccache.mkdir(parents=True, exist_ok=True)
    environment = {**sandbox.environment, "CCACHE_DIR": _CCACHE}
    return dataclasses.replace(sandbox, environment=environment).plus(writable={_CCACHE: ccache})


def ccache_counts(sandbox: Sandbox) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, _ccache(sandbox, "--print-stats").splitlines())}


def _ccache(sandbox: Sandbox, option: str) -> str:
    return subprocess.check_output(sandbox.command(["/usr/bin/ccache", option], layout.WORK), text=True)


class Plain:
    """A tree in which the script can run again and again."""

    def __init__(self, request: BuildRequest, host: Host, workspace: Workspace, ccache: Path, seeding: bool) -> None:
        self.source = workspace.source
        self._workspace = workspace
        self._dist = layout.on_host(workspace.work, layout.DIST)
        lay_out_inputs(request, build := LinuxBuildSite(request, host, workspace))
        sandbox = build.sandbox_for(plan := build.plan())
        script = "#!/bin/sh -e\n" + "".join(f"{shlex.join(command)}\n" for command in plan.commands)
        write_tree(workspace.work, {"plain.sh": script})
        self._plan = dataclasses.replace(plan, commands=[[f"{layout.WORK}/plain.sh"]])
        self._sandbox = with_plain_ccache(sandbox, request.rootfs.sdk.llvm_bin, ccache, seeding=seeding)

    def build(self) -> Cost:
        remove_tree(self._dist)
        _ccache(self._sandbox, "--zero-stats")
        cost = measure(lambda: carry_out(self._plan, self._sandbox, self._workspace), with_servers=False)
        print(f"That was the baseline.\n{_ccache(self._sandbox, '--show-stats')}", file=sys.stderr)
        return cost

    def hit_rate(self) -> float:
        """Of the latest build."""
        counts = ccache_counts(self._sandbox)
        hits = counts["direct_cache_hit"]
        return hits / max(1, hits + counts["preprocessed_cache_hit"] + counts["cache_miss"])

    def wheel(self) -> Path:
        (wheel,) = self._dist.glob("*.whl")
        return wheel


@contextlib.contextmanager
def plain_tree(request: BuildRequest, host: Host, ccache: Path, *, seeding: bool = False) -> Iterator[Plain]:
    """With `seeding`, a build fills `ccache` from the host's compile cache, which saves hours and is never timed."""
    with open_workspace(host.builds, f"{request.label} baseline", ccache) as workspace:
        yield Plain(request, host, workspace, ccache, seeding)
