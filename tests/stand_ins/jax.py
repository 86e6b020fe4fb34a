"""Stand-ins for the three generations of JAX: Bazel workspaces that build the wheels from a stand-in of XLA.

Their flags, targets, rc files, loaders and wheels have upstream's names.
"""

from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.sandbox import layout
from tests.support.projects import KERNEL

VERSIONS = {"in-tree": "0.5.0", "rocm-jax": "0.8.0", "current": "0.11.1"}
# The N of each jax_rocmN_plugin that the loaders of those versions know.
_PLUGINS = {"in-tree": ("60",), "rocm-jax": ("7", "60"), "current": ("10", "7", "60")}
BAZEL_VERSION = "7.7.1"
_TARGETS = {
    "in-tree": {
        "jaxlib": "//jaxlib/tools:build_wheel",
        "jax-rocm-plugin": "//jaxlib/tools:build_gpu_kernels_wheel",
        "jax-rocm-pjrt": "//jaxlib/tools:build_gpu_plugin_wheel",
    },
    "rocm-jax": {
        "jax-rocm-plugin": "//jaxlib_ext/tools:build_gpu_kernels_wheel",
        "jax-rocm-pjrt": "//pjrt/tools:build_gpu_plugin_wheel",
    },
    "current": {
        "jaxlib": "//jaxlib/tools:jaxlib_wheel",
        "jax-rocm-plugin": "//jaxlib/tools:jax_rocm_plugin_wheel",
        "jax-rocm-pjrt": "//jaxlib/tools:jax_rocm_pjrt_wheel",
    },
}


@dataclass(frozen=True)
class Archive:
    url: str
    sha256: str


def _version_file(version):
    return f"""_version = "{version}"
_release_version = None
__version__ = _release_version or _version
"""


_SETUP = """
import os
from setuptools import setup

exec(open("jax/version.py").read())
version = _version + ("" if os.getenv("JAX_RELEASE") else ".dev20260101")
requires = [f"jaxlib<={_version},>={_version}", "opt_einsum"]
setup(name="jax", version=version, packages=["jax"], install_requires=requires)
"""

_PLUGIN_SUPPORT = """
import importlib

def import_from_plugin(plugin, module):
    for package in KNOWN:
        try:
            return importlib.import_module(f"{package}.{module}")
        except ImportError:
            pass
"""

_LOADER = """
import importlib
import jax

rocm_plugin_extension = None
for package in KNOWN:
    try:
        rocm_plugin_extension = importlib.import_module(f"{package}.rocm_plugin_extension")
    except ImportError:
        pass
"""

# An extension module whose __doc__ is XLA's version. These are the first fields of PyModuleDef, in every Python.
_MODULE = """
#include "xla/version.h"
#define JOIN(a, b) a##b
#define INIT(name) JOIN(PyInit_, name)
struct Definition { long count = 1; void* base[4] = {}; const char *name, *doc; void* rest[6] = {}; };
extern "C" void* PyModuleDef_Init(Definition*);
extern "C" void* INIT(MODULE)() {
  static Definition definition{1, {}, "module", xla_version()};
  return PyModuleDef_Init(&definition);
}
"""

# Upstream too stages a tree and has setuptools pack it.
_PACK = f"""
import sys
# Upstream has setuptools from its own lock.
sys.path.append("{layout.BUILD_TOOL_PACKAGES}")
"""
_PACK += """
import os, pathlib, re, shutil, subprocess, tempfile
from setuptools import find_namespace_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel

while sys.argv[-1].startswith("--use_local_"):
    subprocess.run(["git", "-C", sys.argv.pop().partition("=")[2], "rev-parse", "HEAD"], check=True)
kind, python, version, *files, output, number = sys.argv[1:]
if version == "from the environment":
    exec(open(next(file for file in files if file.endswith("version.py"))).read())
    version = _version + ("" if os.getenv("JAX_RELEASE") else ".dev20260101")
project = "jaxlib" if kind == "jaxlib" else f"jax_rocm{number}_{kind}"
package = f"jax_plugins.xla_rocm{number}" if kind == "pjrt" else project
output = os.path.abspath(output)
with tempfile.TemporaryDirectory() as stage:
    (folder := pathlib.Path(stage, *package.split("."))).mkdir(parents=True)
    (folder / "__init__.py").touch()
    for file in files:
        if not file.endswith(".whl"):
            shutil.copyfile(file, folder / os.path.basename(file))
    text = (folder / "version.py").read_text()
    (folder / "version.py").write_text(text.replace("_release_version = None", f"_release_version: str = {version!r}"))
    os.chdir(stage)

    class Tagged(bdist_wheel):
        def get_tag(self):
            tag = "cp" + python.replace(".", "")
            return ("py3", "none", "manylinux_2_27_x86_64") if kind == "pjrt" else (tag, tag, "manylinux_2_27_x86_64")

    setup(
        name=project,
        version=version,
        packages=[package],
        package_data={package: ["*.so"]},
        has_ext_modules=lambda: True,
        install_requires=[f"jax-rocm{number}-pjrt=={version}"] if kind == "plugin" else [],
        entry_points={"jax_plugins": [f"xla_rocm{number} = {package}"]} if kind == "pjrt" else {},
        cmdclass={"bdist_wheel": Tagged},
        script_args=["-q", "bdist_wheel", "-d", output],
    )
"""

_WHEEL_RULES = """
load("@local_config_rocm//rocm:build_defs.bzl", "ROCM")

def _built_impl(ctx):
    kind, version, python = ctx.attr.kind, "VERSION" + ROCM.suffix, "cp" + ROCM.python.replace(".", "")
    project = "jaxlib" if kind == "jaxlib" else "jax_rocm{}_{}".format(ROCM.number, kind)
    tags = "py3-none" if kind == "pjrt" else python + "-" + python
    wheel = ctx.actions.declare_file("dist/{}-{}-{}-manylinux_2_27_x86_64.whl".format(project, version, tags))
    ctx.actions.run(
        executable = "python3",
        arguments = [ctx.file._pack.path, kind, ROCM.python, version] +
                    [file.path for file in ctx.files.srcs] + [wheel.dirname, ROCM.number],
        inputs = ctx.files.srcs + [ctx.file._pack],
        outputs = [wheel],
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([wheel]))]

def _run_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    words = ["python3", ctx.file._pack.short_path, ctx.attr.kind, ROCM.python, "'from the environment'"]
    words += [file.short_path for file in ctx.files.srcs]
    ctx.actions.write(script, '#!/bin/sh\\nexec {} "$@"'.format(" ".join(words)))
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(ctx.files.srcs + [ctx.file._pack]))]

_ATTRS = {
    "kind": attr.string(),
    "srcs": attr.label_list(allow_files = True),
    "_pack": attr.label(default = "//jaxlib:pack.py", allow_single_file = True),
}
built_wheel = rule(implementation = _built_impl, attrs = _ATTRS)
run_wheel = rule(implementation = _run_impl, attrs = _ATTRS, executable = True)
"""

_JAXLIB_BUILD = """
load("@xla//xla:compile.bzl", "shared_library")

package(default_visibility = ["//visibility:public"])
exports_files(["pack.py"])

[
    shared_library(name = name + ".so", srcs = ["module.cc"] + srcs, copts = ["-DMODULE=" + name], deps = [dep])
    for name, srcs, dep in [
        ("_jax", [], "@xla//xla:compiler"),
        ("_linalg", ["kernel.cu.cc"], "@xla//xla:version"),
        ("_prng", ["kernel.cu.cc"], "@xla//xla:version"),
        ("rocm_plugin_extension", [], "@xla//xla:version"),
    ]
]
shared_library(name = "xla_rocm_plugin.so", deps = ["@xla//xla:compiler", "@xla//xla:gpu"])
filegroup(name = "jaxlib", srcs = ["plugin_support.py", ":_jax.so", "//jax:version.py"])
filegroup(name = "plugin", srcs = [":_linalg.so", ":_prng.so", ":rocm_plugin_extension.so", "//jax:version.py"])
filegroup(name = "pjrt", srcs = [":xla_rocm_plugin.so", "//jax_plugins/rocm:__init__.py", "//jax:version.py"])
"""

# rules_python's way: download pip, and have it fetch each package, in isolation unless it is told otherwise.
_PYPI = """
def _impl(ctx):
    ctx.download_and_extract("PIP_URL", "pip", type = "zip")
    isolated = [] if ctx.os.environ.get("RULES_PYTHON_PIP_ISOLATED") == "0" else ["--isolated"]
    python = ["--python-version", ctx.os.environ["HERMETIC_PYTHON_VERSION"], "--only-binary=:all:"]
    python += ["--index-url", "https://upstream.invalid/simple"]
    requirements = ctx.path(Label("//build:requirements_lock.txt"))
    result = ctx.execute(
        ["python3", "-m", "pip"] + isolated + ["download", "--no-deps", "-r", requirements] + python,
        environment = {"PYTHONPATH": "pip"},
    )
    if result.return_code:
        fail(result.stderr)
    ctx.file("BUILD", 'filegroup(name = "pypi", srcs = glob(["*.whl"]), visibility = ["//visibility:public"])')

pypi = repository_rule(implementation = _impl, environ = ["HERMETIC_PYTHON_VERSION"])
"""

# A server that lives for seconds gains nothing from Java's optimising compiler.
QUICK_START = "startup --host_jvm_args=-XX:TieredStopAtLevel=1 --host_jvm_args=-XX:+UseSerialGC\n"
_RC = f"""{QUICK_START}
common --announce_rc
build --spawn_strategy=local -c opt --host_platform=//:host --platforms=//:host
try-import %workspace%/.jax_configure.bazelrc
"""
_ROCM_RC = """
common --noenable_bzlmod
build:rocm --repo_env TF_NEED_ROCM=1
build:rocm --action_env TF_ROCM_AMDGPU_TARGETS="gfx906,gfx908"
build:rocm --action_env=CLANG_COMPILER_PATH="/usr/lib/llvm-18/bin/clang"
"""
_CURRENT_ROCM_RC = """
common:rocm --repo_env=TF_NEED_ROCM=1
common:rocm --repo_env=TF_ROCM_AMDGPU_TARGETS="gfx900,gfx906,gfx908"
common:rocm_clang_local --config=rocm --repo_env USE_HERMETIC_CC_TOOLCHAIN=0
common:rocm_clang_local --action_env=CLANG_COMPILER_PATH="/usr/lib/llvm-18/bin/clang"
common:rocm_clang_hermetic --config=rocm --repo_env USE_HERMETIC_CC_TOOLCHAIN=1
build:rocm_release_wheel --config=rocm_clang_hermetic
build:rocm_release_wheel --@local_config_rocm//rocm:rocm_path_type=link_only
"""
_GIT_HASH = 'load("@xla//xla:rules.bzl", "flag")\nflag(name = "jaxlib_git_hash", build_setting_default = "")\n'


def _workspace(**archives):
    lines = ['load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")']
    for name, archive in archives.items():
        # Upstream names a mirror first, which may lack the file.
        urls = [archive.url.replace("https://", "https://mirror.invalid/"), archive.url]
        lines.append(f'http_archive(name = "{name}", urls = {urls}, sha256 = "{archive.sha256}")')
    lines += ['load("@xla//third_party/gpus:rocm_configure.bzl", "rocm_configure")']
    return "\n".join([*lines, 'rocm_configure(name = "local_config_rocm")', ""])


def _module(xla):
    return f"""module(name = "jax")
bazel_dep(name = "xla")
archive_override(module_name = "xla", urls = ["{xla.url}"])
use_repo(use_extension("@xla//third_party/gpus:rocm_configure.bzl", "rocm_configure_ext"), "local_config_rocm")
"""


def _known(plugins):
    return repr([f"jax_rocm{number}_plugin" for number in plugins])


def _wheels(rule, names, repository="", extra=()):
    lines = [f'load("{repository}//jaxlib:wheel.bzl", "{rule}")']
    for kind, name in names.items():
        lines.append(f'{rule}(name = "{name}", kind = "{kind}", srcs = {[f"{repository}//jaxlib:{kind}", *extra]})')
    return "\n".join(lines) + "\n"


def _top(generation, bazel):
    script = Path(__file__).with_name("jax_build_script.py").read_text()
    return {
        ".bazelversion": f"{bazel}\n",
        ".gitignore": "/dist/\n.jax_configure.bazelrc\n",
        "BUILD.bazel": 'platform(name = "host")\n',
        "build/BUILD.bazel": "",
        "build/build.py": script.replace(
            'GENERATION = ""\nTARGETS = {}', f"GENERATION = {generation!r}\nTARGETS = {_TARGETS[generation]}"
        ),
    }


def jax_tree(generation, xla, *, version=None, plugins=None, pip=None, bzlmod=False, bazel=BAZEL_VERSION):
    """Returns JAX itself, as `in-tree` or `current`.

    `plugins` are the ROCm numbers that its loaders know. `pip` is the URL of pip's wheel and a requirements file.
    The releases of `current` have a MODULE.bazel but use WORKSPACE. With `bzlmod`, it is as JAX's main branch.
    """
    version = version or VERSIONS[generation]
    known = _known(plugins or _PLUGINS[generation])
    tree = _top(generation, bazel) | {
        "setup.py": _SETUP,
        "jax/BUILD": 'exports_files(["version.py"])\n',
        "jax/__init__.py": "import opt_einsum\nfrom jax.version import __version__\nfrom jaxlib import _jax\n",
        "jax/version.py": _version_file(version),
        "jax_plugins/rocm/BUILD": 'exports_files(["__init__.py"])\n',
        "jax_plugins/rocm/__init__.py": _LOADER.replace("KNOWN", known),
        "jaxlib/BUILD": _JAXLIB_BUILD,
        "jaxlib/kernel.cu.cc": KERNEL,
        "jaxlib/module.cc": _MODULE,
        "jaxlib/pack.py": _PACK,
        "jaxlib/plugin_support.py": _PLUGIN_SUPPORT.replace("KNOWN", known),
        "jaxlib/wheel.bzl": _WHEEL_RULES.replace("VERSION", version),
    }
    if generation == "in-tree":
        names = {"jaxlib": "build_wheel", "plugin": "build_gpu_kernels_wheel", "pjrt": "build_gpu_plugin_wheel"}
        return tree | {
            ".bazelrc": _ROCM_RC + _RC,
            "WORKSPACE": _workspace(xla=xla),
            "jaxlib/tools/BUILD.bazel": _wheels("run_wheel", names),
        }
    names = {"jaxlib": "jaxlib_wheel", "plugin": "jax_rocm_plugin_wheel", "pjrt": "jax_rocm_pjrt_wheel"}
    tree |= {
        ".bazelrc": f"common {'--enable_bzlmod --noenable_workspace' if bzlmod else '--noenable_bzlmod'}\n{_RC}",
        "WORKSPACE": _workspace(xla=xla),
        "MODULE.bazel": _module(xla),
        "build/rocm/rocm.bazelrc": _CURRENT_ROCM_RC,
        "jaxlib/tools/BUILD.bazel": _wheels("built_wheel", names, extra=["@pypi"] * bool(pip)).replace(
            "\n", f"\n{_GIT_HASH}", 1
        ),
    }
    if pip:
        tree["MODULE.bazel"] += 'use_repo_rule("//build:pypi.bzl", "pypi")(name = "pypi")\n'
        tree["WORKSPACE"] += 'load("//build:pypi.bzl", "pypi")\npypi(name = "pypi")\n'
        tree |= {"build/pypi.bzl": _PYPI.replace("PIP_URL", pip[0]), "build/requirements_lock.txt": pip[1]}
    return tree


def rocm_jax_tree(xla, jax, *, bazel=BAZEL_VERSION):
    """Returns ROCm/rocm-jax, which pins both of the others."""
    plugin = _top("rocm-jax", bazel) | {
        ".bazelrc": _ROCM_RC + _RC,
        "WORKSPACE": _workspace(xla=xla, jax=jax),
        "jaxlib_ext/tools/BUILD.bazel": _wheels("run_wheel", {"plugin": "build_gpu_kernels_wheel"}, "@jax"),
        "pjrt/tools/BUILD.bazel": _wheels(
            "run_wheel", {"pjrt": "build_gpu_plugin_wheel"}, "@jax", ["//pjrt/python:__init__.py"]
        ),
        "pjrt/python/BUILD": 'exports_files(["__init__.py"])\n',
        "pjrt/python/__init__.py": _LOADER.replace("KNOWN", _known(_PLUGINS["rocm-jax"])),
        "pjrt/python/version.py": _version_file(VERSIONS["rocm-jax"]),
    }
    return {f"jax_rocm_plugin/{name}": text for name, text in plugin.items()}
