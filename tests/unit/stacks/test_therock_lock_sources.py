"""Locking and exporting sources, with a folder as the git host."""

import hashlib
import json
import tarfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.sandbox.archives import unpack_together
from rocm_wheels.stacks.locking.export import export_source
from rocm_wheels.stacks.locking.git import for_the_lock, repository_name
from tests.stand_ins.torch import aotriton_cmake
from tests.support.files import write_tree
from tests.support.git import GitHost, Submodule
from tests.support.index import tiny_release
from tests.support.package_index import package_index, pyproject

LLVM = "llvm-0123abcd-ubuntu-x64.tar.gz"
TRITON = {
    "python/triton/__init__.py": "__version__ = '3.5.0'\n",
    "cmake/llvm-hash.txt": "0123abcd" + "0" * 32 + "\n",
    "cmake/json-version.txt": "v3.11.3\n",
}
OLD_TRITON = {
    "cmake/llvm-hash.txt": "4567cdef" + "0" * 32,
    "python/setup.py": 'url = "https://github.com/nlohmann/json/releases/download/v3.11.2/include.zip"',
}
AOTRITON_CMAKE = "".join(
    f"set(AOTRITON_VERSION_{part}_INT {number})\n" for part, number in {"MAJOR": 0, "MINOR": 11, "PATCH": 2}.items()
)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def lock_sources(run_lock, *arguments):
    return run_lock(*arguments, stack="local")["sources"]


@pytest.fixture
def family(run_lock, tmp_path):
    """Returns each project's commit."""
    commit = run_lock.host.commit
    write_tree(tmp_path, {f"llvm/{LLVM}": "llvm", "llvm/llvm-4567cdef-ubuntu-x64.tar.gz": "old llvm"})
    write_tree(tmp_path, {"json/v3.11.3/include.zip": "json", "json/v3.11.2/include.zip": "old json"})
    old_triton = Submodule("https://github.com/ROCm/triton.git", commit("ROCm/triton", OLD_TRITON))
    pins = {
        "vision": commit("pytorch/vision", {"version.txt": "0.24.0\n"}),
        "audio": commit("ROCm/audio", {"version.txt": "2.9.0a0\n"}),
        "apex": commit("ROCm/apex", {"version.txt": "1.9.0\n"}),
        "triton": commit("ROCm/triton", TRITON),
        "aotriton": commit("ROCm/aotriton", {"CMakeLists.txt": AOTRITON_CMAKE, "third_party/triton": old_triton}),
    }
    rows = [("torchvision", "pytorch/vision"), ("torchaudio", "ROCm/audio"), ("apex", "ROCm/apex")]
    torch = {
        "version.txt": "2.9.1\n",
        "related_commits": "".join(
            f"{system}|pytorch|{name}|release|{pins[name.removeprefix('torch')]}|https://github.com/{repository}\n"
            for system in ("ubuntu", "centos")
            for name, repository in rows
        ),
        ".ci/docker/ci_commit_pins/triton.txt": pins["triton"] + "\n",
        "cmake/External/aotriton.cmake": f"""
            set(__AOTRITON_VER "0.11.2b")
            set(__AOTRITON_CI_COMMIT "$ENV{{PYTORCH_AOTRITON_COMMIT}}")
            set(__AOTRITON_CI_COMMIT "{pins["aotriton"]}")""",
    }
    return {"pytorch": commit("ROCm/pytorch", torch, "release/2.9")} | pins


def test_torchs_tree_pins_the_family_and_tritons_its_downloads(run_lock, family, tmp_path):
    run_lock.host.commit("pytorch/vision", {"version.txt": "0.25.0\n"})
    lock = run_lock("--torch-ref=release/2.9", stack="local")
    sources = lock["sources"]
    assert list(lock) == ["format", "stack", "sources"]
    assert {name: source["commit"] for name, source in sources.items()} == family
    assert [source["version"] for source in sources.values()] == [
        "2.9.1",
        "0.24.0",
        "2.9.0a0",
        "1.9.0",
        "3.5.0",
        "0.11.2",
    ]
    assert (sources["pytorch"]["ref"], sources["audio"]["repository"]) == ("release/2.9", "ROCm/audio")
    assert sources["triton"]["downloads"] == {
        "llvm": {"file": LLVM, "kind": "llvm", "path": LLVM, "sha256": sha256("llvm")},
        "json": {"file": "include.zip", "kind": "json", "path": "v3.11.3/include.zip", "sha256": sha256("json")},
    }
    assert [file["sha256"] for file in sources["aotriton"]["downloads"].values()] == [
        sha256("old llvm"),
        sha256("old json"),
    ]
    assert "://" not in json.dumps(lock)
    (tmp_path / "llvm" / LLVM).unlink()
    assert f"{LLVM} in ROCM_WHEELS_LLVM_BASE" in run_lock("--source=triton=main", stack="local", fails=True)


def test_each_part_of_a_lock_changes_alone(run_lock, family, tmp_path):
    tiny_release(tmp_path / "dist")
    sdk = run_lock("--find-links=dist")["sdk"]
    lock = run_lock("--torch-ref=release/2.9", "--skip-source=triton,aotriton")
    assert (lock["sdk"], list(lock["sources"])) == (sdk, ["pytorch", "vision", "audio", "apex"])
    tiny_release(tmp_path / "dist", "7.14.0")
    newer = run_lock("--find-links=dist")
    assert (newer["sdk"]["version"], newer["sources"]) == ("7.14.0", lock["sources"])
    fork = run_lock.host.commit("me/vision", {"version.txt": "0.30.0"})
    sources = run_lock("--source=torchvision=me/vision@main", "--skip-source=apex")["sources"]
    assert sources.pop("vision")["commit"] == fork
    assert sources == {name: lock["sources"][name] for name in ("pytorch", "audio")}


def test_nightly_follows_branches_and_other_trees_their_pin_files(run_lock):
    commit = run_lock.host.commit
    pinned = commit("pytorch/vision", {"version.txt": "0.27.0"})
    commit("pytorch/pytorch", {"version.txt": "2.13.0a0", ".github/ci_commit_pins/vision.txt": pinned}, "nightly")
    commit("pytorch/vision", {"version.txt": "0.28.0a0"}, "nightly")
    commit("pytorch/audio", {"version.txt": "2.11.0a0"}, "nightly")
    commit("ROCm/apex", {"version.txt": "1.11.0"}, "master")
    sources = lock_sources(run_lock, "--torch-ref=nightly")
    assert [source["version"] for source in sources.values()] == ["2.13.0a0", "0.28.0a0", "2.11.0a0", "1.11.0"]
    run_lock.host.git("pytorch/pytorch", "tag", "v2.13.0", "nightly")
    sources = lock_sources(
        run_lock, "--torch-ref=v2.13.0", "--torch-repository=pytorch/pytorch", "--source=apex=master"
    )
    assert (list(sources), sources["vision"]["commit"]) == (["pytorch", "vision", "apex"], pinned)
    assert "Leaving out audio: torch's tree has no pin for it" in run_lock.printed


def test_a_commit_may_be_short_or_refused_by_the_server_and_a_tag_annotated(run_lock, monkeypatch):
    host = run_lock.host
    first = host.commit("ROCm/apex", {"version.txt": "1.0"})
    host.commit("ROCm/apex", {"version.txt": "2.0"})
    assert lock_sources(run_lock, f"--source=apex={first[:8]}")["apex"]["commit"] == first
    # The first protocol serves only the commits that refs point at.
    host.git("ROCm/apex", "config", "uploadpack.allowFilter", "false")
    for name, value in {"COUNT": "1", "KEY_0": "protocol.version", "VALUE_0": "0"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert lock_sources(run_lock, f"--source=apex={first}")["apex"]["version"] == "1.0"
    host.git("ROCm/apex", "-c", "user.name=T", "-c", "user.email=t@example.test", "tag", "-m", "one", "v1", first)
    assert lock_sources(run_lock, "--source=apex=v1")["apex"]["commit"] == first


def test_a_recent_triton_names_a_build_of_llvm_and_its_hash(run_lock, tmp_path):
    info = {"llvm_hash": "89abcdef" * 5, "build_number": 2, "sha256sum": {"ubuntu-x64": sha256("llvm")}}
    run_lock.host.commit("ROCm/triton", TRITON | {"cmake/llvm-info.json": json.dumps(info)})
    name = "llvm-89abcdef-ubuntu-x64-2.tar.gz"
    write_tree(tmp_path, {f"llvm/{name}": "changed", "json/v3.11.3/include.zip": ""})
    error = run_lock("--source=triton=main", stack="local", fails=True)
    assert sha256("llvm") in error
    assert sha256("changed") in error
    write_tree(tmp_path, {f"llvm/{name}": "llvm"})
    assert lock_sources(run_lock, "--source=triton=main")["triton"]["downloads"]["llvm"]["file"] == name


def test_triton_3_7_1_has_the_number_of_llvms_build_in_its_script(run_lock, tmp_path):
    run_lock.host.commit("ROCm/triton", TRITON | {"setup.py": 'def llvm():\n    build_number = "1"\n'})
    name = "llvm-0123abcd-ubuntu-x64-1.tar.gz"
    write_tree(tmp_path, {f"llvm/{name}": "llvm", "json/v3.11.3/include.zip": ""})
    assert lock_sources(run_lock, "--source=triton=main")["triton"]["downloads"]["llvm"]["file"] == name


def test_a_trees_own_build_requirements_are_locked_where_the_shared_list_fails_them(run_lock, tmp_path, monkeypatch):
    def commit(*requires):
        run_lock.host.commit("ROCm/apex", {"version.txt": "1.0", "pyproject.toml": pyproject(build=requires)})

    with package_index(tmp_path / "index") as index:
        for name, value in index.environment().items():
            monkeypatch.setenv(name, value)
        commit("setuptools>=40", "cmake<4", "torch", "absent; os_name == 'nt'")
        assert "build_wheels" not in lock_sources(run_lock, "--source=apex=main")["apex"]
        assert index.site.requests == []

        index.add_wheel("nanobind", "3.1.0")
        wheels = [index.add_wheel("helper"), index.add_wheel("nanobind", "2.10.2", ["helper"])]
        commit("setuptools>=40", "nanobind==2.10.2; python_version >= '3.14'")
        locked = lock_sources(run_lock, "--source=apex=main")["apex"]["build_wheels"]
        assert [(it["file"], it["sha256"], sorted(it["pythons"])) for it in locked] == [
            (wheel.name, sha256_of(wheel), ["3.14", "3.14t"]) for wheel in wheels
        ]
        assert "apex is built with its own helper 1.0, nanobind 2.10.2." in run_lock.printed

        for requirement, message in [("nanobind==9", "cannot lock nanobind==9 for"), ("-e .", "build-system.requires")]:
            commit(requirement)
            assert message in run_lock("--source=apex=main", stack="local", fails=True)


def test_the_images_that_torch_pins_are_locked_unless_aotriton_is_chosen_by_hand(run_lock):
    files = {"CMakeLists.txt": AOTRITON_CMAKE, "third_party/flydsl-compiler.txt": "flydsl"}
    images = {"gfx90a": "", "gfx942": "ab" * 32, "gfx950": "0" * 64}
    cmake = aotriton_cmake("0.14b", run_lock.host.commit("ROCm/aotriton", files), images)
    run_lock.host.commit("ROCm/pytorch", {"version.txt": "2.15.0a0", "cmake/External/aotriton.cmake": cmake})
    file = "aotriton-0.14b-images-amd-gfx942.tar.gz"
    assert lock_sources(run_lock, "--torch-ref=main")["aotriton"]["images"] == {
        "gfx942": {"file": file, "kind": "aotriton", "path": f"0.14b/{file}", "sha256": "ab" * 32}
    }
    assert "no flash attention" not in run_lock.printed
    assert "images" in lock_sources(run_lock, "--skip-source=apex")["aotriton"]
    assert "images" not in lock_sources(run_lock, "--source=aotriton=main")["aotriton"]


def test_what_aotriton_would_clone_is_locked_as_submodules_without_their_own(run_lock):
    commit = run_lock.host.commit
    aiter = commit("ROCm/aiter", {"large": Submodule("../large", "1" * 40)}, "v0.1.11")
    flydsl = commit("ROCm/FlyDSL", {"kernels/a.py": ""}, "v0.3.1")
    pins = {"third_party/aiter.txt": "v0.1.11\n", "third_party/flydsl-kernel.txt": "# A tag.\nv0.3.1\n"}
    commit("ROCm/aotriton", {"CMakeLists.txt": AOTRITON_CMAKE} | pins)
    assert lock_sources(run_lock, "--source=aotriton=main")["aotriton"]["submodules"] == [
        {"path": "third_party/aiter", "repository": "ROCm/aiter", "commit": aiter},
        {"path": "third_party/flydsl", "repository": "ROCm/FlyDSL", "commit": flydsl},
    ]


@pytest.mark.parametrize(
    ("compiler", "llvm", "obstacle"),
    [("# None.", "", ""), ("flydsl==0.3.1", "# None.\n\n", "FlyDSL wheel"), ("flydsl", "# A pin.\ngit+a@b", "an LLVM")],
)
def test_an_aotriton_that_needs_flydsl_is_marked(run_lock, compiler, llvm, obstacle):
    pins = {"third_party/flydsl-compiler.txt": compiler, "third_party/flydsl-llvm.txt": llvm}
    run_lock.host.commit("ROCm/aotriton", {"CMakeLists.txt": AOTRITON_CMAKE} | pins)
    source = lock_sources(run_lock, "--source=aotriton=main")["aotriton"]
    assert ("obstacle" in source) == ("no flash attention" in run_lock.printed) == bool(obstacle)
    assert obstacle in source.get("obstacle", "")
    assert lock_sources(run_lock, "--skip-source=apex")["aotriton"] == source


def test_submodules_are_locked_and_exported_as_a_checkout_has_them(run_lock, tmp_path, monkeypatch):
    host, elsewhere = run_lock.host, GitHost(tmp_path / "elsewhere")
    leaf = elsewhere.commit("a/leaf", {"leaf.h": "leaf"})
    far = elsewhere.commit("a/far", {"far.h": "far", "leaf": Submodule("../leaf", leaf)})
    near = host.commit("other/near", {"run": "#!/bin/sh\n", "deps/far": Submodule(f"{elsewhere.url}/a/far", far)})
    files = {
        ".gitattributes": "ignored export-ignore\nstamp export-subst\n* text eol=crlf\n",
        "ignored": "kept\n",
        "stamp": "$Format:%H$",
        "naïve name": "",
        "version.txt": "2.9.1",
    }
    links = {"link": ("link", "stamp"), "third party/near": Submodule("../../other/near.git", near)}
    host.commit("ROCm/pytorch", files | links)
    source = lock_sources(run_lock, "--torch-ref=main")["pytorch"]
    assert source["submodules"] == [
        {"path": "third party/near", "repository": "other/near", "commit": near},
        {"path": "third party/near/deps/far", "repository": f"{elsewhere.url}/a/far", "commit": far},
        {"path": "third party/near/deps/far/leaf", "repository": f"{elsewhere.url}/a/leaf", "commit": leaf},
    ]

    def export(name):
        (tmp_path / name).mkdir()
        return [tmp_path / name / file for file in export_source(source, tmp_path / name)]

    archives, tree = export("first"), tmp_path / "tree"
    unpack_together(archives, tree)
    assert {name: (tree / name).read_bytes().decode() for name in files} == files
    assert str((tree / "link").readlink()) == "stamp"
    assert (tree / "third party/near/deps/far/leaf/leaf.h").read_text() == "leaf"
    with tarfile.open(archives[1]) as tar:
        assert tar.getmember("third party/near/run").mode == 0o755
    assert sorted((tmp_path / "first").iterdir()) == sorted(archives)

    host.folder.rename(tmp_path / "mirror")
    with pytest.raises(UserError, match=f"cannot fetch {source['commit']}"):
        export("gone")
    monkeypatch.setenv("ROCM_WHEELS_GIT_HOST", str(tmp_path / "mirror"))
    assert [file.read_bytes() for file in export("second")] == [file.read_bytes() for file in archives]


def test_links_that_lead_out_of_the_source_are_left_out(run_lock, tmp_path):
    inside = {"up": "../../version.txt", "here": ".", "round": "deep/../here", "deep/top": "../../.."}
    outside = {"absolute": "/usr/include", "far": "../../../x", "through": "deep/top/.."}
    links = {name: ("link", target) for name, target in (inside | outside).items()}
    inner = Submodule("../inner", run_lock.host.commit("ROCm/inner", links))
    run_lock.host.commit("ROCm/apex", {"version.txt": "1.0", "out": ("link", "../x"), "third_party/inner": inner})
    source = lock_sources(run_lock, "--source=apex=main")["apex"]
    unpack_together([tmp_path / name for name in export_source(source, tmp_path)], tree := tmp_path / "tree")
    found = {str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_symlink()}
    assert found == {f"third_party/inner/{name}" for name in inside}


@pytest.mark.parametrize(
    ("server", "stored"), [("https://SECRET@github.com/", "me/"), ("git@github.com:", "git@github.com:me/")]
)
def test_a_private_repository_is_read_with_the_login_that_was_typed(run_lock, tmp_path, monkeypatch, server, stored):
    private = GitHost(tmp_path / "private")
    inner = Submodule("../inner", private.commit("me/inner", {"a": ""}))
    private.commit("me/apex", {"version.txt": "1.0", "inner": inner})
    # Only this spelling leads to the repositories, and git may reach no server.
    for name, value in {"COUNT": "1", "KEY_0": f"url.{private.url}/.insteadOf", "VALUE_0": server}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    source = lock_sources(run_lock, f"--source=apex={server}me/apex@main")["apex"]
    assert [it["repository"] for it in (source, *source["submodules"])] == [f"{stored}apex", f"{stored}inner"]
    assert "SECRET" not in json.dumps(source) + run_lock.printed
    assert ("~/.netrc" in run_lock.printed) == ("SECRET" in server)


@pytest.mark.parametrize(
    ("url", "parent", "stored"),
    [
        ("https://github.com/ROCm/pytorch.git/", "", "ROCm/pytorch"),
        ("git@github.com:me/private.git", "", "git@github.com:me/private.git"),
        ("ssh://git@github.com/me/private", "", "ssh://git@github.com/me/private"),
        ("git@github.com:a/public.git", "ROCm/pytorch", "a/public"),
        ("git@github.com:me/other.git", "git@github.com:me/private.git", "git@github.com:me/other.git"),
        ("https://github.com/a/public", "git@github.com:me/private.git", "a/public"),
        ("https://token@github.com/me/private.git", "", "me/private"),
        ("https://token@mirror.test/gh/me/private", "", "me/private"),
        ("github.com/ROCm/pytorch", "", "ROCm/pytorch"),
        ("https://mirror.test/gh/ROCm/pytorch", "", "ROCm/pytorch"),
        ("https://token@other.test/a/b.git", "", "https://other.test/a/b.git"),
        ("ssh://git:secret@other.test/a/b", "", "ssh://git@other.test/a/b"),
        ("../c.git", "git@other.test:a/b.git", "git@other.test:a/c.git"),
        ("./c", "https://other.test/a/b", "https://other.test/a/b/c"),
    ],
)
def test_a_repository_is_stored_without_the_git_host_or_a_login(monkeypatch, url, parent, stored):
    monkeypatch.setenv("ROCM_WHEELS_GIT_HOST", "https://me:secret@mirror.test/gh/")
    assert for_the_lock(repository_name(url, parent)) == stored


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "there is nothing to lock"),
        ("--skip-source=apex", "would hold no source"),
        ("--torch-ref=absent", "cannot fetch absent of file://"),
        ("--torch-ref=abcdef012", "it has no such commit"),
        ("--torch-ref=--all", "'--all' is not a git ref"),
        ("--torch-ref=a:b", "'a:b' is not a git ref"),
        ("--torch-ref=main --torch-repository=--quiet", "'--quiet' is not a repository"),
        ("--torch-ref=main --torch-repository=me/absent", "ROCM_WHEELS_GIT_HOST"),
        ("--torch-repository=a/b", "Pass --torch-ref too"),
        ("--torch-ref=main --source=torch=main", "pytorch is pinned twice"),
        ("--torch-ref=main --skip-source=torch", "both pinned and skipped"),
        ("--source=visoin=main", "Did you mean 'vision'?"),
        ("--source=vision", "Give NAME=REF"),
        ("--source=triton=ROCm/pytorch@main", "gives no valid version"),
        ("--torch-ref=main", "rows for apex that disagree"),
        ("--torch-ref=main --skip-source=apex", "the submodule lost: cannot fetch"),
    ],
)
def test_a_mistake_is_named(run_lock, arguments, message):
    rows = "".join(f"{system}|pytorch|apex|master|{system}|ROCm/apex\n" for system in ("ubuntu", "centos"))
    tree = {"version.txt": "2.9.1", "related_commits": rows, "lost": Submodule("../lost", "1" * 40)}
    run_lock.host.commit("ROCm/pytorch", tree)
    assert message in run_lock(*arguments.split(), stack="local", fails=True)


def test_without_git_the_message_says_so(run_lock, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no git on PATH" in run_lock("--torch-ref=main", stack="local", fails=True)
