"""A stand-in for XLA: a Bazel workspace and module, whose libraries and HIP kernel really compile.

As upstream's rocm_configure does, it finds ROCm, clang and the GPU list in variables, and downloads what is not named.
It needs ROCm's profiler, pins an LLVM of its own, and allows the system headers of the host's clang alone.
"""

import random

from tests.support.projects import KERNEL

UNPINNED = "https://upstream.invalid/never-published"
LLVM_URL = "https://upstream.invalid/llvm-{}.tar.gz"

_CONFIGURE = """
def _impl(ctx):
    variable = lambda name: ctx.os.environ.get(name, "")
    uses_rocm = variable("TF_NEED_ROCM") == "1"
    if uses_rocm and not variable("ROCM_PATH"):
        ctx.download("UNPINNED/rocm.tar.gz", "rocm")
    if variable("USE_HERMETIC_CC_TOOLCHAIN") == "1":
        ctx.download("UNPINNED/llvm.tar.xz", "llvm")
    ctx.download("LLVM_URL", "llvm-project")
    if uses_rocm and not ctx.path(variable("ROCM_PATH") + "/lib/libroctracer64.so").exists:
        fail("Cannot find rocm library roctracer64")
    search_list = ctx.execute([variable("CLANG_COMPILER_PATH"), "-E", "-xc++", "-", "-v"]).stderr
    header = ctx.read(variable("ROCM_PATH") + "/include/rocm-core/rocm_version.h") if uses_rocm else ""
    major = header.partition("ROCM_VERSION_MAJOR")[2].strip().partition("\\n")[0].strip()
    ctx.file("rocm/BUILD", "\\n".join([
        'load("{}", "flag")'.format(Label("//xla:rules.bzl")),
        'flag(name = "rocm_path_type", build_setting_default = "")',
    ]))
    ctx.file("rocm/build_defs.bzl", "ROCM = {}".format(struct(
        clang = variable("CLANG_COMPILER_PATH"),
        includes = search_list.partition("#include <...>")[2].partition("End of search")[0].split("\\n")[1:-1],
        number = major,
        path = variable("ROCM_PATH") if uses_rocm else "",
        python = variable("HERMETIC_PYTHON_VERSION"),
        suffix = "" if variable("ML_WHEEL_TYPE") == "release" else ".dev0+selfbuilt",
        targets = variable("TF_ROCM_AMDGPU_TARGETS").split(","),
    )))

rocm_configure = repository_rule(
    implementation = _impl,
    environ = [
        "CLANG_COMPILER_PATH", "HERMETIC_PYTHON_VERSION", "ML_WHEEL_TYPE", "ROCM_PATH", "TF_NEED_ROCM",
        "TF_ROCM_AMDGPU_TARGETS", "USE_HERMETIC_CC_TOOLCHAIN",
    ],
)

rocm_configure_ext = module_extension(implementation = lambda _: rocm_configure(name = "local_config_rocm"))
""".replace("UNPINNED", UNPINNED)

_RULES = "flag = rule(implementation = lambda _: [], build_setting = config.string(flag = True))\n"

_COMPILE = """
load("@local_config_rocm//rocm:build_defs.bzl", "ROCM")

Library = provider(fields = ["headers", "objects", "roots"])

# Bazel's C++ rules check each compile's list of headers in this way.
_CHECKED = '''"$@" -include stddef.h -MD -MF "$0.d" || exit
if grep -o ' /[^ ]*' "$0.d" | grep -vF {}; then echo "ERROR: absolute path inclusion(s) found"; exit 1; fi'''

def _compile(ctx):
    below = [dep[Library] for dep in ctx.attr.deps]
    headers = depset(ctx.files.hdrs, transitive = [it.headers for it in below])
    roots = depset([ctx.label.workspace_root or "."], transitive = [it.roots for it in below])
    objects = []
    for source in ctx.files.srcs:
        is_hip = source.basename.endswith(".cu.cc")
        if is_hip and not ROCM.path:
            continue
        output = ctx.actions.declare_file("_objs/{}/{}.o".format(ctx.label.name, source.basename))
        gpu = ["-x", "hip", "-nogpuinc"] + ["--offload-arch=" + target for target in ROCM.targets]
        check = _CHECKED.format(" ".join(["-e '{}/'".format(folder) for folder in ROCM.includes]))
        hipcc = ["-c", check, output.path, ROCM.path + "/bin/hipcc"] + gpu
        ctx.actions.run(
            executable = "/bin/sh" if is_hip else ROCM.clang,
            arguments = (hipcc if is_hip else []) + ["-I" + root for root in roots.to_list()] + ctx.attr.copts +
                        ["-std=c++17", "-O2", "-fPIC", "-c", source.path, "-o", output.path],
            inputs = depset([source], transitive = [headers]),
            outputs = [output],
            use_default_shell_env = True,
            mnemonic = "CppCompile",
        )
        objects.append(output)
    objects = depset(objects, transitive = [it.objects for it in below])
    return Library(headers = headers, roots = roots, objects = objects)

def _link(ctx):
    objects = _compile(ctx).objects
    output = ctx.actions.declare_file(ctx.label.name)
    hip = ["-L{}/lib".format(ROCM.path), "-Wl,-rpath,{}/lib".format(ROCM.path), "-Wl,--as-needed", "-lamdhip64"]
    ctx.actions.run(
        executable = ROCM.clang,
        arguments = ["-shared", "-o", output.path] + [it.path for it in objects.to_list()] +
                    (hip if ROCM.path else []) + ["-lstdc++"],
        inputs = objects,
        outputs = [output],
        use_default_shell_env = True,
        mnemonic = "CppLink",
    )
    return [DefaultInfo(files = depset([output]))]

_ATTRS = {
    "copts": attr.string_list(),
    "deps": attr.label_list(),
    "hdrs": attr.label_list(allow_files = True),
    "srcs": attr.label_list(allow_files = True),
}
library = rule(implementation = lambda ctx: [_compile(ctx)], attrs = _ATTRS)
shared_library = rule(implementation = _link, attrs = _ATTRS)
"""

_BUILD = """
load(":compile.bzl", "library")

package(default_visibility = ["//visibility:public"])

library(name = "version", srcs = glob(["version/*.cc"]), hdrs = ["version.h"])
library(name = "gpu", srcs = ["kernel.cu.cc"])
"""

# Standard containers make a file take about a second. Most of upstream's take far longer.
_REAL_WORK = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
int weigh_{n}(const std::vector<std::string>& names) {{
  std::map<std::string, int> counts;
  for (const auto& name : names) ++counts[name + std::to_string({n})];
  std::vector<int> sorted;
  for (const auto& [name, count] : counts) sorted.push_back(count);
  std::sort(sorted.begin(), sorted.end());
  return sorted.empty() ? 0 : sorted.back();
}}
"""


def version_source(marker):
    return f'#include "xla/version.h"\nconst char* xla_version() {{ return "{marker}"; }}\n'


def unit_dependencies(units):
    """Each unit uses up to two earlier ones."""
    seeded = random.Random(0)
    return {unit: sorted(seeded.sample(range(unit), min(unit, 2))) for unit in range(units)}


def xla_tree(marker="pinned xla", units=3, *, real_work=False, llvm="pinned"):
    build = _BUILD
    tree = {
        "WORKSPACE": 'workspace(name = "xla")\n',
        "MODULE.bazel": 'module(name = "xla")\n'
        'use_repo(use_extension("//third_party/gpus:rocm_configure.bzl", "rocm_configure_ext"), "local_config_rocm")\n',
        # A package that the outer Bazel could not load.
        "BUILD.bazel": 'load("@llvm-project//:absent.bzl", "absent")\n',
        ".gitignore": "ignored.*\n",
        "third_party/gpus/BUILD": "",
        "third_party/gpus/rocm_configure.bzl": _CONFIGURE.replace("LLVM_URL", LLVM_URL.format(llvm)),
        "xla/rules.bzl": _RULES,
        "xla/compile.bzl": _COMPILE,
        "xla/version.h": "const char* xla_version();\n",
        "xla/version/version.cc": version_source(marker),
        "xla/kernel.cu.cc": KERNEL,
    }
    for unit, uses in unit_dependencies(units).items():
        includes = "".join(f'#include "xla/unit_{other}.h"\n' for other in uses)
        calls = "".join(f" + unit_{other}()" for other in uses)
        tree[f"xla/unit_{unit}.h"] = f"#pragma once\n{includes}int unit_{unit}();\nconstexpr int kUnit{unit} = 1;\n"
        tree[f"xla/unit_{unit}.cc"] = (
            f'#include "xla/unit_{unit}.h"\nint unit_{unit}() {{ return kUnit{unit}{calls}; }}\n'
        )
        tree[f"xla/unit_{unit}.cc"] += _REAL_WORK.format(n=unit) if real_work else ""
        deps = [f":unit_{other}" for other in uses]
        build += f'library(name = "unit_{unit}", srcs = ["unit_{unit}.cc"], hdrs = ["unit_{unit}.h"], deps = {deps})\n'
    build += f'library(name = "compiler", deps = {[":version", *(f":unit_{unit}" for unit in range(units))]})\n'
    return tree | {"xla/BUILD": build}
