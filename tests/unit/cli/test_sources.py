"""What SPEC can name."""

import subprocess
import tarfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.cli.declaring.indexes import places
from rocm_wheels.cli.declaring.project import read_project
from rocm_wheels.cli.declaring.sources import fetch_source
from rocm_wheels.stacks.locking.pip_indexes import PipPlaces
from tests.support.files import write_tree
from tests.support.git import GitHost, Submodule, commit_all
from tests.support.package_index import package_index, pyproject


def members(source, host):
    with tarfile.open(source.archive(host)) as tar:
        return {it.name.partition("/")[2] for it in tar if it.isfile()}


def test_a_name_takes_the_newest_final_release_that_is_not_yanked(index, host):
    for version, attributes in {"1.9": "", "1.10": "", "1.11": "data-yanked", "2.0rc1": ""}.items():
        index.add_sdist("tiny", version, attributes=attributes)
    chosen = {spec: fetch_source(spec, host).requirement for spec in ("Tiny", "tiny<1.10", "tiny==1.11", "tiny>=2.0a1")}
    assert list(chosen.values()) == ["Tiny==1.10", "tiny==1.9", "tiny==1.11", "tiny==2.0rc1"]


def test_an_older_sdist_is_never_built_in_place_of_the_release_that_was_asked_for(index, host):
    index.add_sdist("tiny", "1.0")
    index.add_wheel("tiny", "2.0")
    with pytest.raises(UserError, match=r"tiny 2\.0 has only wheels.* or name the older tiny==1\.0"):
        fetch_source("tiny", host)


def test_a_pin_needs_no_index_the_second_time_and_a_bare_name_follows_it(index, host):
    index.add_sdist("tiny", "1.0")
    assert fetch_source("tiny", host) == (pinned := fetch_source("tiny==1.0", host))
    index.add_sdist("tiny", "2.0")
    index.site.requests.clear()
    assert fetch_source("tiny==1.0", host) == pinned
    assert index.site.requests == []
    assert fetch_source("tiny", host).requirement == "tiny==2.0"


def test_a_known_package_is_refused_if_the_index_has_other_bytes(index, host):
    index.add_sdist("lightgbm", "4.7.0")
    index.add_sdist("lightgbm", "99")
    with pytest.raises(UserError, match=r"lightgbm 4\.7\.0 is known to have f8e20f"):
        fetch_source("LightGBM", host)


def test_a_git_url_brings_its_submodules_follows_its_branch_and_outlives_its_server(tmp_path, host, capsys):
    git = GitHost(tmp_path / "git")
    library = git.commit("lab/library", {"library.h": ""})
    first = git.commit("lab/tiny.git", {"setup.py": "", "vendor": Submodule("../library", library)}, "fix/a")
    url = f"git+{git.url}/lab/tiny.git"
    assert members(fetch_source(f"{url}@fix/a", host), host) == {".gitmodules", "setup.py", "vendor/library.h"}
    second = git.commit("lab/tiny.git", {"setup.py": ""}, "fix/a")
    assert fetch_source(f"{url}@fix/a", host).commit == second
    assert fetch_source(f"tiny @ {url}@{first}", host).commit == first

    git.folder.rename(tmp_path / "gone")
    assert fetch_source(f"{url}@fix/a", host).commit == second
    assert "Using what the last run found" in capsys.readouterr().err
    with pytest.raises(UserError, match="cannot fetch other of"):
        fetch_source(f"{url}@other", host)


def test_a_folder_goes_without_environments_and_the_output_of_builds(tmp_path, host):
    kept = {"setup.py", "build/generate.py", "dist/notes.txt", "lib/a.py"}
    litter = ["env/pyvenv.cfg", "env/a.py", "out/CMakeCache.txt", "build/lib.linux/a.py", "src/a.egg-info/PKG-INFO"]
    folder = write_tree(tmp_path / "my project", dict.fromkeys(kept, ""))
    clean = fetch_source(str(folder), host)
    write_tree(folder, dict.fromkeys([*litter, "dist/a.whl"], ""))
    assert fetch_source(str(folder), host, left_out=[folder / "dist/a.whl"]) == clean
    assert members(clean, host) == kept
    assert read_project(clean, host).name == "my-project"


def test_git_describes_a_folders_version(tmp_path, host):
    commit = commit_all(folder := write_tree(tmp_path / "tiny", {"setup.py": ""}))
    assert fetch_source(str(folder), host).described == f"0+g{commit[:7]}"
    subprocess.run(["git", "tag", "tiny-v1.2"], cwd=folder, check=True)
    assert fetch_source(str(folder), host).described == "1.2"
    write_tree(folder, {"setup.py": "# edited"})
    assert fetch_source(folder.as_uri(), host).described == f"1.2+0.g{commit[:7]}.dirty"
    later = commit_all(write_tree(folder, {"a.py": ""}))
    assert fetch_source(str(folder), host).described == f"1.2+1.g{later[:7]}"


def test_only_a_tag_gives_a_git_urls_version(tmp_path, host):
    git = GitHost(tmp_path / "git")
    commit = git.commit("tiny", {"setup.py": ""}, "2.0")
    assert fetch_source(f"git+{git.url}/tiny@2.0", host).described == f"0+g{commit[:9]}"
    git.git("tiny", "tag", "v1.3", commit)
    assert fetch_source(f"git+{git.url}/tiny@2.0", host).described == "1.3"


def test_a_subfolder_goes_without_what_git_ignores_unless_all_of_it_is_ignored(tmp_path, host):
    files = {f"{folder}/{name}": "" for folder in ("python", "scratch/a") for name in ("setup.py", ".env")}
    commit_all(top := write_tree(tmp_path / "top", {**files, ".gitignore": ".env\nscratch/"}))
    assert members(fetch_source(f"{top}/python", host), host) == {"setup.py"}
    assert members(fetch_source(f"{top}/scratch/a", host), host) == {"setup.py", ".env"}


def test_a_pin_is_looked_up_again_in_another_index(index, host, tmp_path, monkeypatch):
    index.add_sdist("tiny", "1.0")
    first = fetch_source("tiny==1.0", host)
    with package_index(tmp_path / "other") as other:
        other.add_sdist("tiny", "1.0", {"setup.py": "# patched"})
        monkeypatch.setattr("rocm_wheels.cli.declaring.indexes.pip_places", lambda _: PipPlaces([other.url], []))
        places.cache_clear()
        assert fetch_source("tiny==1.0", host).sha256 != first.sha256


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup()", "setup.cfg": "[options]\nname = no\n[metadata]\nversion = 1\nname = flash_attn"},
        {"setup.py": 'PACKAGE_NAME = "flash_attn"\nsetup(\n    name=PACKAGE_NAME,\n)'},
        {"pyproject.toml": '[tool.poetry]\nname = "flash_attn"'},
    ],
)
def test_the_name_is_the_projects_and_not_its_folders(tmp_path, host, files):
    assert read_project(fetch_source(str(write_tree(tmp_path / "clone", files)), host), host).name == "flash-attn"


def test_a_pyproject_that_windows_saved_reads_as_a_clean_one(tmp_path, host):
    text = pyproject("Tiny.Tool", build=["a>=1"], project='dependencies = ["b"]')
    files = {"pyproject.toml": "\ufeff" + text.replace("\n", "\r\n"), "a.hip": "#include <rocrand/rocrand.h>"}
    project = read_project(fetch_source(str(write_tree(tmp_path / "a", files)), host), host)
    assert (project.name, project.build_requires, project.requires) == ("tiny-tool", ["a>=1"], ["b"])
    assert project.libraries == ["rocrand"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[project", "is not valid TOML"),
        ("[project]\ndynamic = true", "project.dynamic must be a list"),
        ("project = 1", "project must be a table"),
        ('[build-system]\nrequires = "numpy"', "build-system.requires must be a list"),
        ('[build-system]\nrequires = ["--index-url x"]', "is not a requirement"),
        ("[project]".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_a_broken_pyproject_is_named_by_its_own_path(tmp_path, host, text, message):
    folder = write_tree(tmp_path / "a", {"pyproject.toml": text})
    with pytest.raises(UserError, match=f"^{folder}/pyproject.toml.*{message}"):
        read_project(fetch_source(str(folder), host), host)
