"""What an edit to a checkout costs, with placeholders and in a kept tree, and that it never gives a wrong wheel."""

import difflib
import json
import zipfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.building.linux import build_site as building
from rocm_wheels.building.linux.site import carry_out
from rocm_wheels.building.placeholders.guard import refuse_misuse
from rocm_wheels.building.placeholders.requests import RestoreRequest
from rocm_wheels.building.placeholders.restoring import restore_python_files
from rocm_wheels.compiling.launcher.settings import HeaderRule
from rocm_wheels.wheel import zips
from tests.stand_ins import torch
from tests.support.edits import Steps
from tests.support.files import write_tree
from tests.support.finishing import members_of
from tests.support.projects import KERNEL, SCRIPT_BACKEND, Shell

TORCH_COPIES = ["torch/*", "!torch/__init__.py"]
TORCH_LIBRARIES = ["torch/lib/libtorch_hip.so"]
CUDA_FILE = "aten/src/ATen/native/cuda/kernel.cu"
NINJA_PROJECT = SCRIPT_BACKEND | {
    "backend.py": SCRIPT_BACKEND["backend.py"].replace('os.mkdir("out")', 'os.makedirs("out", exist_ok=True)'),
    "build.sh": "test -e build || cmake -GNinja -Bbuild $CMAKE_ARGS\nninja -C build\ncp build/*.so *.txt out",
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.21)
project(tiny CXX)
set(CMAKE_MODULE_PATH /opt/rocm/lib/cmake/hip)
find_package(HIP MODULE REQUIRED)
file(GLOB host *.cpp)
set_source_files_properties(kernel.hip PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(tiny ${host} kernel.hip SHARED HIPCC_OPTIONS -nogpuinc -fPIC)
""",
    "host.cpp": '#include "value.h"\nint host() { return V; }\n',
    "kernel.hip": f'#include "value.h"\n{KERNEL}',
    "notes.txt": "",
    "other.cpp": "int other;\n",
    "value.h": "#define V 1\n",
}


@pytest.fixture
def steps(builder):
    def make(name, files=None, **options):
        checkout = write_tree(builder.folder / "checkout", files or {})
        return Steps(builder.folder / name, checkout, builder.rootfs, builder.host, **options)

    return make


@pytest.mark.usefixtures("locked_patchelf")
def test_a_python_edit_compresses_one_file_and_gives_the_wheel_of_an_ordinary_build(steps, monkeypatch):
    files = torch.tree() | {"torch/utils/edited.py": "old = 1\n", "torch/unshipped/a.py": ""}
    edited = steps("edited", files, recipe="torch", patterns=TORCH_COPIES).build().repair()
    with zipfile.ZipFile(edited.built) as built:
        assert {member.compress_type for member in built.infolist()} == {zipfile.ZIP_STORED}
        assert b"placeholder" in built.read("torch/utils/edited.py")
    before = edited.substitution()

    write_tree(edited.checkout, {"torch/utils/edited.py": "new = 'é'\r\n"})
    compressed = []
    with monkeypatch.context() as patch:
        deflate = zips._deflate
        patch.setattr(zips, "_deflate", lambda chunk, *rest: compressed.append(chunk) or deflate(chunk, *rest))
        assert edited.substitution() == before
        wheel = edited.finish(TORCH_LIBRARIES)
    members = members_of(wheel)
    assert [name for name in members if members[name] in compressed and ".dist-info/" not in name] == [
        "torch/utils/edited.py"
    ]
    assert wheel.read_bytes() == steps("afresh", recipe="torch").build().finish(TORCH_LIBRARIES).read_bytes()

    restore_python_files(RestoreRequest(edited.built, edited.originals), filled := edited.folder / "filled.zip")
    assert members_of(filled)["torch/utils/cpp_extension.py"].decode() == files["torch/utils/cpp_extension.py"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("python 'é b/a.py'; cp -r 'é b' out", "the build ran é b/a.py, of which it has only a placeholder"),
        ("python 'é b/a.py' || true; cp -r 'é b' out", "read or changed é b/a.py"),
        ("grep -c def 'é b/a.py' >out/count || true", "read or changed é b/a.py"),
        ("sed -i s/@VERSION@/1/ 'é b/a.py'; cp -r 'é b' out", "read or changed é b/a.py"),
        ("cp -r 'é b' out; echo more >>'out/é b/a.py'", "read or changed é b/a.py"),
        ("grep -c def 'é b/a.py' >out/count || mv 'é b/a.py' out", "read or changed é b/a.py"),
        (
            "cp -r 'é b' out; env -i sed s/^/#/ 'out/é b/a.py' >out/b.py",
            "made b.py from a file, of which it has only a",
        ),
        ("cp -r 'é b' out; grep -c def 'out/é b/a.py' >out/count || true", "read or changed é b/a.py"),
        (
            "cp -r 'é b' /tmp/c; wc -c </tmp/c/a.py >out/size; cp -r /tmp/c out; rm -r /tmp/c",
            "read or changed é b/a.py",
        ),
        ("cp -r 'é b' c; mv c out; python -c 'open(\"out/c/a.py\").read()'", "read or changed é b/a.py"),
        ("ln 'é b/a.py' out; sha256sum out/a.py >out/sum", "read or changed é b/a.py"),
        ("grep __version__ 'é b/a.py'", "only a placeholder of é b/a.py. Does it read one"),
    ],
)
def test_a_build_that_does_more_than_copy_a_placeholder_fails(steps, script, message):
    files = SCRIPT_BACKEND | {"build.sh": script, "é b/a.py": "__version__ = '@VERSION@'\n", "é b/sound.py": ""}
    project = steps("steps", files, patterns=["é b/*"])
    with pytest.raises(UserError, match=f"(?s){message}.*--//config:placeholders=false"):
        project.build()
    assert not project.built.exists()


def test_a_placeholder_may_be_passed_on_through_many_copies(steps):
    script = "cp a.py one; cp one two; rm one; cp two three; rm two; mv three four; cat four >out/a.py; cp four out"
    project = steps("steps", SCRIPT_BACKEND | {"build.sh": script, "a.py": "real\n"}, patterns=["a.py"]).build()
    restore_python_files(RestoreRequest(project.built, project.originals), filled := project.folder / "filled.zip")
    assert [members_of(filled)[name] for name in ("a.py", "four")] == [b"real\n"] * 2


def test_the_guard_refuses_a_wheel_that_it_cannot_read(tmp_path):
    write_tree(tmp_path, {"a.whl": "no zip file"})
    with pytest.raises(UserError, match="the build left a damaged wheel"):
        refuse_misuse("the build", ["a.py"], tmp_path / "openings", tmp_path / "a.whl")


def test_each_copy_is_filled_and_a_patched_file_is_never_held_back(steps, tmp_path):
    patch = write_tree(tmp_path, {"fix.patch": "--- a/p/b.py\t2020\n+++ b/p/b.py\t2021\n@@ -1 +1 @@\n-old\n+new\n"})
    script = "cp p/*.py out; cp p/a.py out/again.txt"
    files = SCRIPT_BACKEND | {"build.sh": script, "p/a.py": "a\n", "p/b.py": "old\n"}
    project = steps("steps", files, patterns=["p/*"], patches=[patch / "fix.patch"]).build()
    # The last file of held members is only a short cut.
    (last,) = project.host.cache.glob("held/*/*.zip")
    last.write_bytes(last.read_bytes()[:94] + b"\xff" * 4 + last.read_bytes()[98:])
    project.substitution()
    restore_python_files(RestoreRequest(project.built, project.originals), filled := tmp_path / "filled.zip")
    assert [members_of(filled)[name] for name in ("a.py", "again.txt", "b.py")] == [b"a\n", b"a\n", b"new\n"]


def test_a_kept_tree_redoes_what_each_edit_touches(steps, capsys):
    project = steps("kept", NINJA_PROJECT)
    # The tree's dependency files then come from the compile cache.
    project.build()
    assert project.develop() == {"host.cpp": "hit", "kernel.hip": "hit", "other.cpp": "hit"}

    write_tree(project.checkout, {"value.h": "#define V 2\n"})
    assert project.develop() == {"host.cpp": "miss", "kernel.hip": "miss"}
    write_tree(project.checkout, {"other.cpp": "broken\n"})
    with pytest.raises(UserError, match=r"other\.cpp:1:"):
        project.develop()
    write_tree(project.checkout, {"other.cpp": "int mended;\n", "added.cpp": "int added;\n"})
    assert project.develop() == {"added.cpp": "miss", "other.cpp": "miss"}
    assert "new tree" not in capsys.readouterr().err
    assert members_of(project.built) == members_of(steps("afresh").build().built)

    (project.checkout / "notes.txt").unlink()
    assert set(project.develop().values()) == {"hit"}
    assert "notes.txt" not in members_of(project.built)
    assert "starting a new tree, since notes.txt is gone" in capsys.readouterr().err


def test_an_edit_to_a_header_reaches_an_extension_of_setuptools(steps):
    files = {
        "setup.py": 'from setuptools import *\nsetup(name="a", ext_modules=[Extension("a", ["a.c", "b.c"])])\n',
        "a.c": '#include "a.h"\nconst char text[] = TEXT;\n',
        "a.h": '#define TEXT "as it was"\n',
        "b.c": "int b;\n",
    }
    project = steps("kept", files)
    project.develop()
    write_tree(project.checkout, {"a.h": '#define TEXT "as edited"\n'})
    assert project.develop() == {"a.c": "miss", "b.c": "hit"}
    (extension,) = (content for name, content in members_of(project.built).items() if name.endswith(".so"))
    assert b"as edited" in extension


def test_a_kept_tree_serves_only_its_own_settings(steps):
    project = steps("kept", NINJA_PROJECT | {"build.sh": 'echo "$NOTE" >>out/notes'})
    for note, notes in [("a", b"a\n"), ("a", b"a\na\n"), ("b", b"b\n")]:
        project.develop(env={"NOTE": note})
        assert members_of(project.built)["notes"] == notes


def test_a_kept_tree_remembers_what_a_failed_build_read(steps):
    script = "test -e made || { wc -l a.py >made; exit 1; }; cp a.py made out"
    project = steps("kept", NINJA_PROJECT | {"build.sh": script, "a.py": ""}, patterns=["a.py"])
    for _ in range(2):
        with pytest.raises(UserError, match=r"placeholder of a\.py"):
            project.develop()
    assert not project.built.exists()


def test_an_old_copy_in_a_kept_tree_does_not_hide_a_reading(steps):
    project = steps("kept", NINJA_PROJECT | {"build.sh": "cp -pu a.py out", "a.py": ""}, patterns=["a.py"])
    project.develop()
    write_tree(project.checkout, {"build.sh": "cp -pu a.py out; wc -c a.py >out/size"})
    with pytest.raises(UserError, match=r"read or changed a\.py"):
        project.develop()


@pytest.mark.parametrize(
    ("ending", "file", "is_kept"),
    [(UserError, "Makefile", True), (KeyboardInterrupt, "build.ninja", True), (KeyboardInterrupt, "Makefile", False)],
)
def test_half_a_copy_from_an_unfinished_build_reaches_no_wheel(steps, monkeypatch, capsys, ending, file, is_kept):
    script = "mkdir -p build/lib.linux; cp -pu a.py data build/lib.linux; test -e cut || cp build/lib.linux/* out"
    files = {"build.sh": script, "a.py": "", "data": "whole", file: ""}
    project = steps("kept", NINJA_PROJECT | files, patterns=["a.py"])

    def cut_short(plan, sandbox, workspace):
        (workspace.source / "cut").touch()
        carry_out(plan, sandbox, workspace)
        (workspace.source / "cut").unlink()
        (workspace.source / "build/lib.linux/data").write_text("wh")
        raise ending

    with monkeypatch.context() as patch, pytest.raises(ending):
        patch.setattr(building, "carry_out", cut_short)
        project.develop()
    project.develop()
    assert members_of(project.built)["data"] == b"whole"
    assert ("new tree" not in capsys.readouterr().err) == is_kept


def test_a_link_that_now_leads_to_an_old_file_is_followed(steps):
    project = steps("kept", NINJA_PROJECT | {"build.sh": "cp -u link out", "one": "1", "two": "2"})
    for target, content in [("one", b"1"), ("two", b"2")]:
        (link := project.checkout / "link").unlink(missing_ok=True)
        link.symlink_to(target)
        project.develop()
        assert members_of(project.built)["link"] == content


def test_hipify_runs_on_the_edited_file_alone(steps):
    project = steps("kept", torch.tree(), recipe="torch", patterns=TORCH_COPIES)
    project.develop()
    before = members_of(project.built)
    write_tree(project.checkout, {CUDA_FILE: torch.tree()[CUDA_FILE].replace("+ V", "+ 7")})
    assert project.develop() == {"kernel.hip": "miss", "module.cpp": "hit"}
    prepared = json.loads((project.kept().folder / "source.json").read_text())
    assert list(prepared) == [CUDA_FILE, torch.MSLK_HEADER, "tools/amd_build/build_amd.py"]
    afresh = steps("afresh", recipe="torch", patterns=TORCH_COPIES).build()
    assert members_of(project.built) == members_of(afresh.built) != before

    # A change to hipify itself concerns every file.
    hipify = torch.tree()["tools/amd_build/build_amd.py"].replace(".read_text()", '.read_text().replace("+ 7", "+ V")')
    write_tree(project.checkout, {"tools/amd_build/build_amd.py": hipify})
    project.develop()
    assert members_of(project.built) == before


def test_a_patched_hipify_runs_on_the_edited_file_alone_too(steps, tmp_path):
    def diff(name, old, new):
        return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{name}", f"b/{name}"))

    hipify = torch.tree()[name := "tools/amd_build/build_amd.py"]
    patched = hipify.replace(".read_text()", '.read_text().replace("+ 7", "+ 8")')
    texts = {
        "1.patch": diff("notes.txt", "a\n", "b\n"),
        "2.patch": diff("apart.txt", "a\n", "b\n"),
        "3.patch": diff("notes.txt", "b\n", "c\n") + diff(name, hipify, patched),
    }
    patches = sorted(write_tree(tmp_path / "patches", texts).iterdir())
    project = steps("kept", torch.tree() | {"notes.txt": "a\n", "apart.txt": "a\n"}, recipe="torch", patches=patches)
    project.develop()
    write_tree(project.checkout, {CUDA_FILE: torch.tree()[CUDA_FILE].replace("+ V", "+ 7")})
    project.develop()
    kept = project.kept()
    assert list(json.loads((kept.folder / "source.json").read_text())) == [
        CUDA_FILE,
        "notes.txt",
        torch.MSLK_HEADER,
        name,
    ]
    assert "+ 8" in next(kept.source.rglob("kernel.hip")).read_text()
    assert [(kept.source / it).read_text() for it in ("notes.txt", "apart.txt")] == ["c\n", "b\n"]


@pytest.mark.parametrize("command", ["c++ -x c++ -c host.cpp", "hipcc -nogpuinc -c kernel.hip"])
def test_dependency_files_name_the_real_headers_on_misses_and_hits_with_precompiled_ones(builder, command):
    shell = Shell(builder)
    # These compile only with the precompiled header.
    sources = dict.fromkeys(("host.cpp", "kernel.hip"), "int value = V;\n")
    write_tree(shell.work, sources | {"value.h": '#pragma once\n#include "deep.h"\n', "deep.h": "#define V 1\n"})
    rule = HeaderRule(objects=r"kernel\.o$", includes=["value.h"], harmless_macros=[])
    for result in ("miss", "hit"):
        script = f"rm -rf precompiled; {command} -I/build -MD -MF kernel.d -o kernel.o"
        assert shell.results(script, header_rules=[rule]) == [result]
        target, *files = (shell.work / "kernel.d").read_text().split()
        assert target == "kernel.o:"
        assert {"value.h", "deep.h"} <= {file.rpartition("/")[2] for file in files}
        assert not any(file.endswith(".pch") for file in files)
        # ninja compiles a file again in every build if one of these is missing.
        assert all((shell.work / it.removeprefix("/build/")).exists() for it in files if it.startswith("/build/"))
        (shell.work / "kernel.d").unlink()
