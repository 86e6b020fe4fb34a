"""Works out the command line for JAX's build/build.py, which differs between the generations of JAX's tree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.stacks.jax_sdks import rocm_number
from rocm_wheels.stacks.jax_trees import CURRENT, PLUGIN_FOLDER, ROCM_JAX, ROCM_RC, JaxTree
from rocm_wheels.stacks.source_versions import text_reader

# What build.py calls each wheel.
_WHEELS = {"jaxlib": "jaxlib", "plugin": "jax-rocm-plugin", "pjrt": "jax-rocm-pjrt"}
# Where `bazel build` leaves the wheels. We look here too, since build.py copies out only the wheels that it was asked
# for, and in some versions not the plugin.
BAZEL_DIST = f"{layout.SOURCE}/bazel-bin/jaxlib/tools/dist"

_OWN_RC = "rocm.bazelrc"
_OVERRIDES_RC = "overrides.bazelrc"
# The variables to pass with --action_env, since Bazel hides the environment from its actions.
_FOR_ACTIONS = ("HIP_CLANG_LAUNCHER", "HIP_CLANG_PATH", "LD_LIBRARY_PATH", "PATH", "PYTHONPYCACHEPREFIX")


@dataclass(frozen=True)
class JaxProject:
    """A path of type `str` is as the sandbox sees it."""

    sdk: Sdk
    gfx: Sequence[str]
    python: str
    tree: JaxTree
    # The source tree, as seen from outside the sandbox.
    source: Path
    commit: str
    # Keys of _WHEELS.
    wheels: Sequence[str]
    # The folders that replace the inner Bazel's repositories, by their names.
    overrides: Mapping[str, str]
    bazel: str
    clang: str
    # The sandbox's variables.
    environment: Mapping[str, str]
    # If `clang` is not the SDK's: folders above the headers of the SDK's clang, which still compiles the HIP files.
    hip_header_folders: Sequence[str] = ()


def project_name(wheel: str, sdk: Sdk, tree: JaxTree) -> str:
    return f"jax_rocm{rocm_number(sdk, tree)}_{wheel}" if wheel in ("plugin", "pjrt") else wheel


def build_python(sdk: Sdk) -> Plan:
    """`jax` itself is plain Python, and needs no Bazel."""
    command = [sdk.python, "-P", "-m", "build", "--wheel", "--no-isolation", f"--outdir={layout.DIST}"]
    return Plan([command], {"JAX_RELEASE": "1", "PYTHONPATH": layout.BUILD_TOOL_PACKAGES})


def build(project: JaxProject) -> Plan:
    sdk, generation = project.sdk, project.tree.generation
    workspace = PLUGIN_FOLDER if generation == ROCM_JAX else "."
    command = ["env", "-C", f"{layout.SOURCE}/{workspace}", sdk.python, "build/build.py", "build"]
    read = text_reader(project.source / workspace)
    wheels = [_WHEELS[wheel] for wheel in project.wheels]
    # build.py calls Bazel once for each wheel. Passing the other wheels as extra targets of a single call lets Bazel
    # link and pack them in parallel.
    targets = _targets(read("build/build.py"), wheels[:-1]) if generation == CURRENT else []
    command += [
        f"--wheels={','.join(wheels[len(targets) :])}",
        f"--python_version={project.python.replace('t', '-ft')}",
        f"--bazel_path={project.bazel}",
        f"--output_path={layout.DIST}",
        f"--clang_path={project.clang}",
        f"--rocm_path={sdk.rocm_path}",
        f"--rocm_version={rocm_number(sdk, project.tree)}",
        f"--rocm_amdgpu_targets={','.join(project.gfx)}",
    ]
    # Older crosstools ask for the gold linker, which the build environment lacks.
    options, files = ["--linkopt=-fuse-ld=lld", "--host_linkopt=-fuse-ld=lld"], {}
    if generation == CURRENT or (read(ROCM_RC) and not re.search(r"^\w+:rocm\s", read(".bazelrc"), re.M)):
        files[_OWN_RC] = _without_own_clang(read(ROCM_RC))
        command.append(f"--bazel_startup_options=--bazelrc={layout.WORK}/{_OWN_RC}")
        options += ["--config=rocm_release_wheel"] if generation == CURRENT else []
        # In a tree without this config, the `rocm` config already uses the clang that we name.
        options += ["--config=rocm_clang_local"] if ":rocm_clang_local" in files[_OWN_RC] else []
    if generation == CURRENT:
        options += [f"--//jaxlib/tools:jaxlib_git_hash={project.commit}"] if project.commit else []
    else:
        command.append("--use_clang=true")
    if project.overrides:
        # If rocm-jax's build.py saw these flags, its packaging would ask git about our copies, which have no .git.
        files[_OVERRIDES_RC] = "".join(f"build {flag}\n" for flag in _overrides(project, read("MODULE.bazel")))
        command.append(f"--bazel_startup_options=--bazelrc={layout.WORK}/{_OVERRIDES_RC}")
    if project.hip_header_folders:
        # XLA lets a compile include only what lies below the host clang's search list. This adds to the list that XLA
        # is told, and no compile sees the variable.
        options.append(f"--repo_env=CPLUS_INCLUDE_PATH={':'.join(project.hip_header_folders)}")
    # build.py puts these after its own options, so they win over the target lists and the clang of upstream's rc files.
    options += _variables(project) + targets
    return Plan([command + [f"--bazel_options={option}" for option in options]], {"JAX_RELEASE": "1"}, files)


def _targets(script: str, wheels: Sequence[str]) -> list[str]:
    """Returns the wheels' Bazel targets from the table in build.py, or [] if any is missing from it."""
    table = dict(re.findall(r"""["']([\w-]+)["']: ["'](//jaxlib/tools:\w+)["']""", script))
    return [table[wheel] for wheel in wheels] if table.keys() >= set(wheels) else []


def _without_own_clang(rc: str) -> str:
    """Makes the release config use our clang. Upstream's would download a clang of its own."""
    return re.sub(r"^(\w+:rocm_release_wheel\s.*--config=rocm_clang_)hermetic\w*", r"\1local", rc, flags=re.M)


def _variables(project: JaxProject) -> list[str]:
    # Set these for both repositories and actions, since which of the two XLA's rules read differs between generations.
    # Without ROCM_PATH, they download a ROCm.
    for_both = {
        "CLANG_COMPILER_PATH": project.clang,
        "ROCM_PATH": project.sdk.rocm_path,
        "TF_ROCM_AMDGPU_TARGETS": ",".join(project.gfx),
    }
    for_actions = {name: project.environment[name] for name in _FOR_ACTIONS if name in project.environment}
    for_actions |= {"HIP_DEVICE_LIB_PATH": project.sdk.device_libs, "SOURCE_DATE_EPOCH": str(layout.FIXED_TIME)}
    return [
        *(f"--repo_env={name}={value}" for name, value in (for_both | {"ML_WHEEL_TYPE": "release"}).items()),
        *(f"--action_env={name}={value}" for name, value in (for_both | for_actions).items()),
    ]


def _overrides(project: JaxProject, modules: str) -> list[str]:
    """Adds --override_module too where XLA is a Bazel module, since --override_repository is then ignored."""
    options = []
    for name, folder in project.overrides.items():
        options.append(f"--override_repository={name}={folder}")
        if re.search(rf"""^bazel_dep\(\s*name\s*=\s*["']{name}["']""", modules, re.M):
            options.append(f"--override_module={name}={folder}")
    return options
