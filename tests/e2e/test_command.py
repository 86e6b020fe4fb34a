"""`rocm-wheels build`, `init` and `add`, installed from a built package, with no Bazel file of the user's."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from rocm_wheels.base.files import remove_tree
from tests.support.bazel import bazel_in, copy_repository, fresh_cache
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import members_of
from tests.support.git import GitHost, Submodule
from tests.support.package_index import package_index, pyproject
from tests.support.projects import KERNEL
from tests.support.thorough import thorough

# Only running this tells what it requires, and no search of its files finds the library.
SETUP = """
import os, setuptools
from setuptools.command.build_ext import build_ext

class WithHipcc(build_ext):
    def build_extension(self, extension):
        import generator
        os.makedirs(os.path.dirname(output := self.get_ext_fullpath(extension.name)), exist_ok=True)
        self.spawn(["hipcc", "-nogpuinc", "-fPIC", "-c", "vendor/kernel.hip", "-o", "kernel.o"])
        self.spawn(["c++", "-shared", "kernel.o", "-L/opt/rocm/lib", "-lamdhip64", "-l" + "rocrand", "-o", output])

setuptools.setup(
    name="dynamic", packages=["dynamic"], setup_requires=["generator", "setuptools_scm"], install_requires=["helper"],
    use_scm_version=True, include_package_data=True,
    ext_modules=[setuptools.Extension("dynamic.gpu", [])], cmdclass={"build_ext": WithHipcc},
)
"""
MESON = """
project('mesonic', 'cpp')
py = import('python').find_installation(pure: false)
objects = []
if get_option('hip')
  hipcc = [find_program('hipcc'), '-nogpuinc', '-fPIC', '-c', '@INPUT@', '-o', '@OUTPUT@']
  dependency('yaml-0.1')
  objects += custom_target(input: 'kernel.hip', output: 'kernel.o', command: hipcc)
endif
py.extension_module('mesonic', 'module.cpp', objects, link_args: ['-lamdhip64'], install: true)
"""
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "mesonic"};
PyMODINIT_FUNC PyInit_mesonic() { return PyModule_Create(&module); }
"""


class Command:
    def __init__(self, folder):
        self.cache = fresh_cache(folder / "cache", also_shared=("bazel", "conda"))
        self.site = folder / "site"
        self.environment = os.environ | {"PYTHONPATH": str(self.site), "ROCM_WHEELS_CACHE": str(self.cache)}

    def run(self, *arguments, cwd, fails=False, env=None, under=()):
        command = [*under, self.site / "bin/rocm-wheels", *arguments]
        environment = self.environment | (env or {})
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
        assert bool(result.returncode) == fails, result.stderr
        return result

    def stop_bazel(self):
        for workspace in self.cache.glob("workspaces/*/"):
            shutdown = [REPOSITORY / "bazelw", f"--output_base={workspace}/bazel", "shutdown"]
            subprocess.run(shutdown, cwd=workspace / "module", env=self.environment, check=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command as pip installs it from a wheel that was built from the sdist. The clone is gone."""
    command = Command(folder := tmp_path_factory.mktemp("command"))
    source = copy_repository(folder / "source")
    build = ["uv", "build", "--quiet", "--no-build-isolation", "--no-cache", f"--python={sys.executable}"]
    subprocess.run([*build, f"--out-dir={folder}", source], check=True)
    shutil.rmtree(source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", f"--target={command.site}"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True)
    yield command
    command.stop_bazel()
    remove_tree(command.cache / "workspaces")


def gpu_code_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    return [target for target in ("gfx942", "gfx1201") if f"amdgcn-amd-amdhsa--{target}".encode() in content]


def test_the_package_has_the_data_files_of_its_commands(installed):
    data = [it for it in (REPOSITORY / "drivers").glob("rocm_wheels/**/*.*") if it.suffix not in (".py", ".pyc")]
    assert len(data) > 10
    assert [it for it in data if not (installed.site / it.relative_to(REPOSITORY / "drivers")).is_file()] == []


def test_a_setup_py_from_git_gets_what_it_asks_for_late_and_builds_again_with_no_network(installed, tmp_path):
    git = GitHost(tmp_path / "git")
    vendor = Submodule("../kernels", git.commit("kernels", {"kernel.hip": KERNEL}))
    files = {"setup.py": SETUP, "dynamic/__init__.py": "import helper", "dynamic/tuning.json": "", "vendor": vendor}
    git.git("dynamic", "tag", "v1.5", git.commit("dynamic", files))
    arguments = ["build", f"git+{git.url}/dynamic@main", "--gfx", "RX 9070 XT"]
    with package_index(tmp_path / "index") as index:
        for name in ("generator", "helper"):
            index.add_wheel(name, members={f"{name}.py": ""})
        environment = {
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": " ".join(f"{index.url}/{it}/" for it in ("generator", "helper")),
        }
        first = installed.run(*arguments, cwd=tmp_path, env=environment)
    assert "dynamic needs rocrand. Adding that, and trying again." in first.stderr
    path, gpu, *_ = first.stdout.splitlines()
    assert gpu.split() == ["RX", "9070", "XT", "(gfx1201)", "yes"]
    assert gpu_code_in(tmp_path / path) == ["gfx1201"]
    assert path.startswith("dist/dynamic-1.5-")
    assert "dynamic/tuning.json" in members_of(tmp_path / path)

    (tmp_path / path).unlink()
    installed.stop_bazel()
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--as-pid-1", "--proc", "/proc"]
    again = installed.run(*arguments, cwd=tmp_path, env=environment, under=offline)
    assert (again.stdout, "compiles" in again.stderr) == (first.stdout, False)
    assert (tmp_path / path).is_file()


@thorough
def test_a_meson_project_with_its_gpu_switch_off_is_told_the_way_out_and_then_gets_its_library(installed, tmp_path):
    declared = pyproject("mesonic", build=["meson-python"]).replace("[project]", 'build-backend = "mesonpy"\n[project]')
    switch = "option('hip', type: 'boolean', value: false)"
    files = {"pyproject.toml": declared, "meson.build": MESON, "meson.options": switch}
    write_tree(tmp_path, {**files, "module.cpp": MODULE, "kernel.hip": KERNEL})
    arguments = ["build", ".", "--gfx=gfx1201"]
    error = installed.run(*arguments, cwd=tmp_path, fails=True).stderr
    assert "holds no GPU code" in error
    assert "--env CMAKE_ARGS=-DUSE_HIP=ON" in error
    assert "ERROR" not in error
    assert not (tmp_path / "dist").exists()
    installed.run(*arguments, "-C", "setup-args=-Dhip=true", "--with=yaml", cwd=tmp_path)
    assert gpu_code_in(*tmp_path.glob("dist/*")) == ["gfx1201"]


def test_in_an_empty_repository_init_and_add_lead_to_a_build_and_a_test(installed, tmp_path):
    (top := tmp_path / "team").mkdir()
    installed.run("init", cwd=top)
    project = shutil.copytree(
        REPOSITORY / "examples/outside_module", top / "saxpy", ignore=shutil.ignore_patterns("*[bB]azel*", "BUILD*")
    )
    write_tree(
        project, {"tests/test_saxpy.py": "import saxpy\ndef test_loads(): assert len(saxpy.saxpy.argtypes) == 4"}
    )
    installed.run("add", "./saxpy", cwd=top)
    git = GitHost(tmp_path / "git")
    vendor = Submodule("../data", git.commit("data", {"a.py": ""}))
    git.commit("other", {"pyproject.toml": pyproject("other"), "other": vendor})
    installed.run("add", f"git+{git.url}/other@main", cwd=top)

    write_tree(top, {"user.bazelrc": "common --//config:gfx=MI300X"})
    with bazel_in(top, installed.cache) as bazel:
        bazel.run("build", "//saxpy", "//packages/other:other.prepare", "--config=ci")
        assert gpu_code_in(*bazel.wheels("saxpy/saxpy")) == ["gfx942"]
        assert "./other/a.py" in subprocess.check_output(
            ["tar", "tf", top / "bazel-bin/packages/other/other.source.tar"], text=True
        )
        assert "1 passed" in bazel.run("test", "//saxpy/...", "--test_output=all").stdout
        assert "//saxpy" in bazel.run("cquery", "//:progress + //saxpy").stdout
        overridden = bazel.run("build", "//saxpy", "--//config:gfx=gfx9999", "--no//config:import_check", fails=True)
        assert "gfx9999" in overridden.stderr
