"""What `rocm-wheels build` refuses before it starts Bazel."""

import shlex
import socket
import subprocess
import sys

import pytest

from rocm_wheels.cli.commands import detect
from tests.support.files import REPOSITORY, write_tree
from tests.support.gpus import CPU, rocminfo_script
from tests.support.package_index import package_index, pyproject

PROJECTS = {
    "conflict/pyproject.toml": pyproject(build=["new", "old"]),
    "extension/setup.py": "import torch",
    "future/pyproject.toml": pyproject(project='requires-python = ">=3.13"'),
    "source_only/pyproject.toml": pyproject(build=["unbuilt"]),
    "torch_user/pyproject.toml": pyproject(build=[], project='dependencies = ["Torch>=2"]'),
    "broken-1.0.tar.gz": "not an archive",
    "file": "",
}


def torch_files(hip):
    return {"torch/version.py": f"hip = {hip!r}\n"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("flash_atn", "have no package 'flash-atn'. Did you mean 'flash-attn'?"),
        ("conflict", "To build the folder, write ./conflict."),
        ("new", "new 1.0 has only wheels, and no source distribution (sdist) to build. Give its repository"),
        ("unbuilt==2", "no release of unbuilt matches unbuilt==2. The newest are 1.0."),
        ("'two words'", "'two words' is not a project"),
        ("a b", "'b' is one word too many"),
        (".", "has no pyproject.toml or setup.py"),
        ("broken-1.0.tar.gz", "cannot unpack broken-1.0.tar.gz"),
        ("./conflict", "shared<2"),
        ("./source_only", "Only wheels are locked"),
        ("./future", "tiny requires Python >=3.13, and not 3.12. Pass another --python."),
        ("./future --python 3.9", '--python: "3.9" is not a Python that rules_rocm locks'),
        ("./extension", "extension needs torch, and none is named. Pass --torch"),
        ("./torch_user", "tiny needs torch, and none is named"),
        ("./extension --torch torch", "pip's indexes have no ROCm build of torch for Python 3.12"),
        ("./extension --torch-index https://me:secret@127.0.0.1/", "Put the login in ~/.netrc"),
        ("a --env GPU_TARGETS=gfx90a", "--env sets GPU_TARGETS, but --gfx alone decides"),
        ("a --//config:gfx=gfx90a", "cannot be passed on to Bazel. Use --gfx."),
        ("a -C debug", "-C: 'debug' has no name or no value"),
        ("a --gfx 9070XTX", "is not a known GPU"),
        ("a -o file/dist", "cannot write the wheel to file/dist"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(command, index, arguments, message):
    before = sorted(write_tree(command.folder, PROJECTS).rglob("*"))
    for name, requirement in {"new": "shared>=2", "old": "shared<2"}.items():
        index.add_wheel(name, requires=[requirement])
    for version in ("1", "2"):
        index.add_wheel("shared", version)
    index.add_wheel("torch", members=torch_files(None))
    index.add_sdist("unbuilt", "1.0")
    printed = command("build", "--gfx=gfx942", "--python=3.12", *shlex.split(arguments), fails=True)
    assert message in printed
    assert printed.count("error:") == 1
    assert "secret" not in printed
    assert sorted(command.folder.rglob("*")) == before


@pytest.mark.parametrize("spec", ["tiny", "./conflict"])
def test_an_unreachable_index_is_named_without_its_login(command, index, monkeypatch, spec):
    write_tree(command.folder, PROJECTS)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}/simple")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        printed = command("build", spec, "--gfx=gfx942", fails=True)
    assert "http://127.0.0.1:" in printed
    assert "Check the network and `pip config list`." in printed
    assert "secret" not in printed


def test_a_torch_for_another_rocm_major_is_refused_before_anything_is_locked(command, index, tmp_path):
    write_tree(command.folder, PROJECTS)
    with package_index(tmp_path / "torch") as theirs:
        theirs.add_wheel("torch", "2.8.0+rocm6.4", members=torch_files("6.4.4"), tag="cp312-cp312-linux_x86_64")
        theirs.add_wheel("torch", "2.9.0+rocm7.2", members=torch_files("7.2.0"), tag="cp313-cp313-linux_x86_64")
        arguments = ["build", "./extension", "--gfx=gfx942", "--python=3.12", f"--torch-index={theirs.url}"]
        assert "is for ROCm 6.4, and this stack has ROCm 7" in command(*arguments, fails=True)
        assert "Its newest are 2.8.0+rocm6.4." in command(*arguments, "--torch=2.9.0", fails=True)
    assert index.site.requests == []


def test_without_a_gpu_list_it_names_this_machines(command, tmp_path, monkeypatch):
    monkeypatch.setattr(detect, "ROOT", tmp_path)
    assert "this machine has none" in command("build", "tiny", fails=True)
    write_tree(tmp_path, {"bin/rocminfo": rocminfo_script(CPU, ("gfx1201", "GPU"))})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    assert "For this machine's, add: --gfx gfx1201" in command("build", "tiny", fails=True)


def test_a_python_without_tar_filters_is_named_and_still_runs_the_other_commands(tmp_path):
    code = "import sys, tarfile; del tarfile.data_filter; from rocm_wheels.cli.main import main; sys.exit(main())"
    environment = {"PYTHONPATH": str(REPOSITORY / "drivers"), "ROCM_WHEELS_CACHE": str(tmp_path)}
    init, progress = (
        subprocess.run(
            [sys.executable, "-c", code, *words], cwd=tmp_path, env=environment, capture_output=True, check=False
        )
        for words in (["init"], ["progress", "--once"])
    )
    assert b"needs Python 3.11.4 or later" in init.stderr
    assert progress.stdout == b"No build is running.\n"
