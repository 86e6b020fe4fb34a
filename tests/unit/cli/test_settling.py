"""What `build` remembers of a project between runs. A stand-in answers for its back end, which takes Bazel."""

import pytest

from rocm_wheels.cli.declaring.workspace import Asked, BazelWorkspace
from tests.support.files import write_tree, write_wheel


@pytest.fixture
def build(command, index, tmp_path, monkeypatch):
    """Builds a project that asks late for what its file `wants` says, and returns what was printed."""
    index.add_wheel("setuptools", "80")
    wheel = write_wheel(tmp_path, "tiny", {})
    monkeypatch.setattr(BazelWorkspace, "build", lambda *_: (wheel, []))

    def run(for_build, to_run, fails=False):
        write_tree(command.folder / "tiny", {"setup.py": "", "wants": repr((for_build, to_run))})
        monkeypatch.setattr(BazelWorkspace, "ask", lambda *_, **__: Asked(for_build, to_run))
        return command("build", "./tiny", "--gfx=gfx942", fails=fails)

    return run


def test_an_edit_that_corrects_a_requirement_is_seen(build, index):
    index.add_wheel("helper")
    assert "helper>=99" in build(["helper>=99"], [], fails=True)
    assert "dist/tiny-1.0" in build(["helper"], [])


def test_a_requirement_with_no_wheel_is_not_looked_up_again(build, index):
    assert "goes without unbuilt" in build([], ["unbuilt"])
    index.site.requests.clear()
    build([], ["unbuilt"])
    assert index.site.requests == []
