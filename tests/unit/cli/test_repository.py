"""What `init` and `add` write. The back end is not asked here, since that takes Bazel."""

import ast
import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.base.files import sha256_of
from rocm_wheels.cli.declaring.folders import ignored_by_git
from rocm_wheels.cli.declaring.repository import Changes
from rocm_wheels.cli.declaring.settling import Settler
from rocm_wheels.cli.declaring.starlark import literal
from rocm_wheels.stacks.locking.conda import Package
from tests.support.files import write_tree, write_wheel
from tests.support.git import commit_all
from tests.support.package_index import package_index, pyproject
from tests.support.servers import serve

REQUIREMENTS = ["helper", "unbuilt", "inhouse", "a @ git+ssh://127.0.0.1/a", "torch; sys_platform == 'darwin'"]


@pytest.fixture
def repository(command, index, monkeypatch):
    monkeypatch.setattr(Settler, "ask_back_end", lambda self: None)
    index.add_wheel("setuptools", "80")
    return write_tree(command.folder, {"MODULE.bazel": 'bazel_dep(name = "rules_rocm")\n'})


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def target_in(file):
    """Returns the arguments of the file's rocm_wheel."""
    (call,) = (
        it
        for it in ast.walk(ast.parse(file.read_text()))
        if ast.unparse(it).startswith("rocm_wheel(") and isinstance(it, ast.Call)
    )
    return {it.arg: eval(ast.unparse(it.value), {"glob": lambda include, exclude: include}) for it in call.keywords}


def test_init_only_adds_to_a_users_files_and_can_be_repeated(command):
    own = {
        "MODULE.bazel": b'\xef\xbb\xbfmodule(name = "mine")\r\n',
        ".bazelrc": b"build --jobs=2",
        ".bazelversion": b"9.1.0\n",
        "bazelw": b"#!/bin/sh\n",
        "config/BUILD": b'filegroup(name = "python")\n',
    }
    write_tree(command.folder, own)
    printed = command("init")
    after = contents(command.folder)
    assert all(after[name].startswith(content) for name, content in own.items())
    assert (after["bazelw"], after[".bazelversion"]) == (own["bazelw"], own[".bazelversion"])
    assert after[".bazelrc"].splitlines()[1].startswith(b"import ")
    assert after["MODULE.bazel"].count(b"\n") == after["MODULE.bazel"].count(b"\r\n")
    assert b'"gfx"' in after["config/BUILD"]
    assert after["config/BUILD"].count(b'"python"') == 1
    assert "has its own python" in printed

    assert "Everything is in place" in command("init")
    shutil.rmtree(command.folder / "third_party/rules_rocm")
    command("init")
    assert contents(command.folder) == after


def test_a_change_that_fails_half_way_leaves_nothing(tmp_path):
    before = contents(write_tree(tmp_path, {"MODULE.bazel": "mine\n"}))
    changes = Changes(tmp_path)
    changes.create_text(tmp_path / "a/b/BUILD", "")
    changes.append(tmp_path / "MODULE.bazel", "more\n")
    changes.append(write_tree(tmp_path, {"gone": ""}) / "gone", "more\n")
    (tmp_path / "gone").unlink()
    with pytest.raises(FileNotFoundError):
        changes.apply()
    assert contents(tmp_path) == before
    assert not (tmp_path / "a").exists()


def test_add_needs_init_first(command):
    assert "Run `rocm-wheels init` there first" in command("add", "tiny", fails=True)


def test_add_declares_a_requirement_once_in_files_that_buildifier_accepts(command, repository, index):
    index.add_wheel("helper")
    index.add_sdist("unbuilt", "1.0")
    index.add_sdist("tiny", "1.0", {"pyproject.toml": pyproject(project=f"dependencies = {REQUIREMENTS}")})
    printed = command("add", "tiny", "--env", 'A=say "hi" $(x)', "-C", "b=1", "--with=rocblas,rocfft")
    assert "./bazelw build //packages/tiny:tiny" in printed
    assert "goes without unbuilt, inhouse, a" in printed
    assert target_in(repository / "packages/tiny/BUILD.bazel") == {
        "name": "tiny",
        "archive": "@tiny_source",
        "build_deps": ["@tiny_build"],
        "config_settings": {"b": "1"},
        "env": {"A": 'say "hi" $(x)'},
        "layers": ["rocblas", "rocfft"],
        "deps": ["@tiny_run"],
    }
    written = contents(repository)
    assert written["packages/tiny/requirements.txt"].startswith(b"helper==1.0 \\\n    --hash=sha256:")
    assert not [name for name, content in written.items() if b"127.0.0.1" in content]
    subprocess.run(["buildifier", "-mode=diff", "-r", repository], check=True)

    assert "//packages/tiny:tiny is declared already" in command("add", "tiny", fails=True)
    assert contents(repository) == written


def test_requirements_that_the_build_rules_out_are_kept_from_it(command, repository, index):
    for version in ("1", "2"):
        index.add_wheel("shared", version)
    for name, for_build in {"free": "shared", "bound": "shared>=2"}.items():
        text = pyproject(name, build=[for_build], project='dependencies = ["shared<2"]')
        command("add", write_tree(repository / name, {"pyproject.toml": text, "requirements.txt": "mine"}))
    assert (repository / "free/wheel-locks/build-requirements.txt").read_text().startswith("shared==1 ")
    assert "deps" in target_in(repository / "free/BUILD.bazel")
    assert target_in(repository / "bound/BUILD.bazel")["import_deps"] == ["@bound_run"]
    assert (repository / "free/requirements.txt").read_text() == "mine"


def test_a_project_at_the_top_takes_its_own_files_and_not_those_of_init(command, repository):
    (repository / "MODULE.bazel").unlink()
    write_tree(repository, {"pyproject.toml": pyproject(), "src/a.py": "", ".venv/pyvenv.cfg": ""})
    command("init")
    assert "./bazelw build //:tiny" in command("add", ".")
    assert target_in(repository / "BUILD.bazel")["srcs"] == [".gitignore", "pyproject.toml", "src/**"]


def test_a_project_at_the_top_keeps_its_files_in_the_config_folder_of_init(command, repository):
    write_tree(repository, {"pyproject.toml": pyproject(), "config/defaults.toml": ""})
    command("init")
    command("add", ".")
    assert '+ ["//config:project_files"]' in (repository / "BUILD.bazel").read_text()
    assert '["defaults.toml"]' in (repository / "config/BUILD.bazel").read_text()


def test_a_clone_has_all_that_was_written_and_nothing_that_git_ignores_is_declared(command, repository, index):
    ignored = "wheels/\nbuild/\nlib/\n.env\n*.log\n"
    project = {"tiny/pyproject.toml": pyproject(), "tiny/src/a.py": "", "tiny/.env": "", "tiny/src/run.log": ""}
    commit_all(write_tree(repository, {"MODULE.bazel": "", ".gitignore": ignored, **project}))
    index.add_sdist("other", "1.0", {"pyproject.toml": pyproject("other")})
    for arguments in (["init"], ["add", "./tiny"], ["add", "other"]):
        assert "warning" not in command(*arguments)
    assert ignored_by_git(repository) == ["tiny/.env", "tiny/src/run.log"]
    declared = (repository / "tiny/BUILD.bazel").read_text()
    assert ".env" not in declared
    assert '"src/run.log"' in declared.partition("exclude")[2]


def test_a_folder_that_bazel_could_not_take_whole_is_refused(command, repository, tmp_path):
    write_tree(repository / "tiny", {"pyproject.toml": pyproject(), "vendor/BUILD": "", "vendor/a.h": ""})
    assert "vendor/BUILD makes its folder a Bazel package" in command("add", "./tiny", fails=True)
    outside = write_tree(tmp_path / "outside", {"pyproject.toml": pyproject()})
    assert "lies outside the repository" in command("add", outside, fails=True)


def test_torch_and_its_companions_come_from_its_index_and_never_from_pips(command, repository, index, tmp_path):
    for name in ("torch", "triton", "rocm"):
        index.add_wheel(name, "99")
    index.add_wheel("uses-torch", requires=["torch", "rocm"])
    write_tree(repository / "tiny", {"pyproject.toml": pyproject(project='dependencies = ["uses-torch"]')})
    with package_index(tmp_path / "torch") as theirs:
        theirs.add_wheel("torch", "2.9.0+rocm7.2", ["triton"], {"torch/version.py": "hip = '7.2.0'"})
        theirs.add_wheel("triton", "3.5+rocm7.2")
        command("add", "./tiny", "--torch-index", theirs.url)
    locks = contents(repository / "tiny/wheel-locks")
    assert locks["torch-requirements.txt"].startswith(f"--extra-index-url {theirs.url}\ntorch==2.9.0+rocm7.2 ".encode())
    assert b"triton==3.5+rocm7.2" in locks["requirements.txt"]
    assert b"==99" not in b"".join(locks.values())
    target = target_in(repository / "tiny/BUILD.bazel")
    assert (target["deps"], target["requires"]) == (["@tiny_run", "@tiny_torch"], ["torch"])


def test_a_page_of_links_without_hashes_serves_as_torchs_index(command, repository, tmp_path):
    """AMD's repo.radeon.com publishes its wheels in this way."""
    write_tree(repository / "tiny", {"setup.py": "import torch"})
    torch = write_wheel(tmp_path, "torch", {"torch/version.py": "hip = '7.2.0'"}, "2.9.0+rocm7.2", ["triton"])
    tritons = [write_wheel(tmp_path, "triton", {}, "3.5", tag=f"{it}-{it}-linux_x86_64") for it in ("cp312", "cp313")]
    files = {f"/{wheel.name}": wheel for wheel in (torch, *tritons)}
    with serve({**files, "/": "".join(f'<a href="{it}">{it[1:]}</a>' for it in files).encode()}) as site:
        command("add", "./tiny", "--torch-index", f"{site.url}/")
    lock = (repository / "tiny/wheel-locks/requirements.txt").read_text()
    assert lock.startswith(f"--find-links {site.url}/\ntriton==3.5 \\\n    --hash=sha256:{sha256_of(tritons[1])}\n")


@given(st.text())
def test_any_text_stays_text_in_starlark(text):
    assert ast.literal_eval(literal({text: [text, text]})) == {text: [text, text]}
    assert "\\u" not in literal(text.replace("\\", ""))


def test_system_libraries_of_several_projects_share_one_lock(command, repository, monkeypatch):
    def solve(specs, **_):
        names = [spec.split()[0] for spec in specs]
        return [Package(f"linux-64/{name}-1-0.conda", name, "1", "0" * 64, 1, ()) for name in names]

    monkeypatch.setattr("rocm_wheels.stacks.locking.libraries.solve", solve)
    for name, library in {"a": "fftw >=1,<2", "b": "gsl, openssl"}.items():
        command("add", write_tree(repository / name, {"pyproject.toml": pyproject(name)}), "--with", library)
    lock = json.loads((repository / "third_party/libraries/lock.json").read_text())
    assert lock["requested"] == {"fftw": "fftw >=1,<2", "gsl": "gsl"}
    assert target_in(repository / "b/BUILD.bazel")["layers"] == ["gsl", "openssl"]
    assert (repository / "MODULE.bazel").read_text().count('(lock = "//third_party/libraries:lock.json")') == 1
    assert (repository / "third_party/libraries/BUILD.bazel").exists()
