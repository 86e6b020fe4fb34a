"""bazelw, Bazelisk, and the lists of each driver's code."""

import hashlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import grimp
import pytest

from tests.support.bazel import EXAMPLE, GFX942, copy_repository
from tests.support.files import REPOSITORY, write_tree
from tests.support.registry import module_registry
from tests.support.servers import serve

BAZELISK = "@bazel/bazelisk@1.28.1"
BAZELISK_SHA256 = "77f7c13dbf204458e671ef05775089e9be95cfe894ec167bc8dadc72994c6734"
SHELL_TOOLS = ("bash", "cat", "cut", "dirname", "readlink", "sha256sum")


def bazelw_with(folder, programs):
    """Runs bazelw on a machine that has only a shell and these programs."""
    write_tree(folder, programs)
    for name in SHELL_TOOLS:
        (folder / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(folder), "HOME": str(folder / "home")}
    command = [REPOSITORY / "bazelw", "build", "a b"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def stub(name, version):
    return f'#!/bin/sh\nif [ "$1" = --version ]; then echo bazel {version}; else printf "%s|" {name} "$@"; fi'


@pytest.mark.parametrize("names", [["bazelisk", "bazel"], ["bazel"]])
def test_bazelw_takes_bazel_from_the_path(tmp_path, names):
    assert bazelw_with(tmp_path, {name: stub(name, "9.1.0") for name in names}).stdout == f"{names[0]}|build|a b|"


def test_bazelw_passes_over_an_old_bazel_and_says_how_to_get_one(tmp_path):
    result = bazelw_with(tmp_path, {"bazel": stub("bazel", "4.2.3")})
    assert (result.returncode, result.stdout) == (1, "")
    assert "no Python 3.10 or later, and no micromamba" in result.stderr
    assert "Bazelisk" in result.stderr
    assert not (tmp_path / "home").exists()


def test_the_pinned_bazel_asks_the_registry_for_a_users_own_rules_python(tmp_path):
    write_tree(tmp_path, {"MODULE.bazel": 'bazel_dep(\n    name = "rules_python",\n    version = "1.2.3",\n)\n'})
    with serve({}) as registry:
        startup = [REPOSITORY / "bazelw", "--batch", f"--output_base={tmp_path}/base"]
        command = [*startup, "mod", "graph", f"--registry={registry.url}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "/modules/rules_python/1.2.3/MODULE.bazel" in registry.requests, result.stderr


@pytest.fixture(scope="module")
def bazelisk(tmp_path_factory):
    """Returns its command and environment. It is given the pinned Bazel, as no test may reach Bazel's download site."""
    if not shutil.which("npm"):
        pytest.skip("Bazelisk comes from npm")
    folder = tmp_path_factory.mktemp("bazelisk")
    subprocess.run(["npm", "pack", "--silent", f"--cache={folder}/npm", BAZELISK], cwd=folder, check=True)
    (package,) = folder.glob("*.tgz")
    assert hashlib.sha256(package.read_bytes()).hexdigest() == BAZELISK_SHA256
    with tarfile.open(package) as tar:
        tar.extract("package/bazelisk-linux_amd64", folder, filter="data")
    (program := folder / "package/bazelisk-linux_amd64").chmod(0o755)
    trace = subprocess.run(
        ["bash", "-x", REPOSITORY / "bazelw", "--version"], capture_output=True, text=True, check=False
    )
    binary, *startup, _ = shlex.split(trace.stderr.rpartition("+ exec ")[2].splitlines()[0])
    return [program, *startup], os.environ | {"USE_BAZEL_VERSION": binary, "BAZELISK_HOME": str(folder / "home")}


def test_the_example_builds_under_plain_bazelisk(checkout, bazelisk):
    command, environment = bazelisk
    checkout.run("clean")
    arguments = checkout.command("build", EXAMPLE, GFX942)[1:]
    subprocess.run([*command, *arguments], cwd=checkout.workspace, env=environment, check=True)
    assert checkout.wheels("examples/hip_extension/hip_extension")


def test_under_bazelisk_a_new_server_does_not_ask_the_registry_again(bazelisk, tmp_path):
    command, environment = bazelisk
    (overrides,) = (word for word in command[1:] if word.startswith("--bazelrc="))
    (install_base,) = (word.partition("=")[2] for word in command[1:] if word.startswith("--install_base="))
    workspace = copy_repository(tmp_path / "rules")
    askers = [Path(install_base, "embedded_tools/MODULE.bazel"), workspace / "MODULE.bazel"]
    with module_registry(Path(overrides.partition("=")[2]), askers) as registry:
        command = [*(word for word in command if word != overrides), "--batch", f"--output_base={tmp_path}/base"]
        command += ["build", "//config:targets", GFX942, f"--registry={registry.url}"]
        subprocess.run(command, cwd=workspace, env=environment, check=True)
        assert "/modules/bazel_skylib/1.8.2/MODULE.bazel" in registry.requests
        registry.requests.clear()
        subprocess.run(command, cwd=workspace, env=environment, check=True)
        assert registry.requests == []


def test_each_module_declares_all_the_code_that_it_imports_and_no_build_step_declares_the_audit(checkout):
    """Steps run outside Bazel's sandbox, where a missing input would go unnoticed and leave results stale."""
    checkout.run("fetch", "--repo=@rocm_code")
    declared = runpy.run_path(checkout.info("output_base") / "external/+rocm+rocm_code/code.bzl")["CODE"]
    graph = grimp.build_graph("rocm_wheels", cache_dir=None)
    for module, files in declared.items():
        imported = {name.replace(".", "/") for name in graph.find_upstream_modules(f"rocm_wheels.{module}")}
        assert imported <= {file.removesuffix(".py").removesuffix("/__init__") for file in files}, module
    data = {path for path in (REPOSITORY / "drivers").glob("rocm_wheels/**/*.*") if path.suffix not in (".py", ".pyc")}
    assert data <= {REPOSITORY / "drivers" / file for files in declared.values() for file in files}

    steps = [name for name in declared if name.startswith(("building.", "recipes."))]
    assert "rocm_wheels/compiling/launcher/observer.c" in declared["building.linux.build_site"]
    assert not {file for name in steps for file in declared[name] if re.search("/(audit|publishing|release)/", file)}
