"""`rocm-wheels audit` away from the checkout, with nothing but its declared dependencies."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.bazel import copy_repository
from tests.support.files import REPOSITORY, write_tree
from tests.support.gpu_files import bundle, code_object, compressed, kpack, library, wheel

PIP = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir"]
MEMBERS = {
    "p/a.so": library(compressed(bundle(["gfx942"]))),
    "p/a.kpack": kpack({("b", "gfx942"): code_object("gfx942")}),
}


def closure(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)
            yield from closure(importlib.metadata.requires(requirement.name) or [])


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    """The package's dependencies, as tools/requirements.txt locks them."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    names = set(closure(project["project"]["dependencies"] + project["build-system"]["requires"]))
    entries = re.split(r"\n(?=\w)", (REPOSITORY / "tools/requirements.txt").read_text())
    (folder / "locked.txt").write_text("\n".join(it for it in entries if it.partition("==")[0] in names))
    subprocess.run([*PIP, "download", "--require-hashes", "--requirement=locked.txt"], cwd=folder, check=True)
    return folder


def built_package(source, folder):
    """As an index would serve it: a wheel that was built from the source distribution."""
    script = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, folder], cwd=source, check=True, capture_output=True)
    options = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*PIP, "wheel", *options, *folder.glob("*.tar.gz")], cwd=folder, check=True)
    return next(folder.glob("*.whl"))


def git_url(source, _):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message=All"]):
        subprocess.run([*git, *command], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("publish", [built_package, git_url])
def test_the_installed_command_audits_a_wheel(tmp_path, wheelhouse, publish):
    source = copy_repository(tmp_path / "source")
    venv.create(tmp_path / "venv", symlinks=True)
    install = ["install", "--no-compile", "--no-index", f"--find-links={wheelhouse}", publish(source, tmp_path)]
    subprocess.run([*PIP, f"--python={tmp_path}/venv", *install], check=True)
    shutil.rmtree(source)

    work = wheel(tmp_path / "work", MEMBERS).parent
    command = [tmp_path / "venv/bin/rocm-wheels", "audit", ".", "--json", "--html=page.html", "--gfx"]
    for gfx, status in (("MI300X", 0), ("gfx942,gfx1100", 1)):
        result = subprocess.run([*command, gfx], cwd=work, env={}, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (status, "")
        assert json.loads(result.stdout)["wheels"][0]["libraries"][1]["targets"]["gfx942"]["kernels"] == 1
    assert "lacks code for gfx1100" in (work / "page.html").read_text()


def test_bazel_runs_the_audit_and_the_diff_on_the_locked_python(checkout, tmp_path):
    good = wheel(tmp_path / "good", MEMBERS)
    write_tree(checkout.workspace, {f"my dist/{good.name}": good.read_bytes()})
    assert checkout.run("run", "//:audit", "--", "my dist", "--gfx=gfx942").stdout.endswith("  sound\n")
    other = wheel(tmp_path / "other", MEMBERS | {"p/a.so": library({"gfx942": ["k", "more"]})})
    assert "    added: more\n" in checkout.run("run", "//:diff", "--", "my dist", other, fails=True).stdout
    shutil.rmtree(checkout.workspace / "my dist")
