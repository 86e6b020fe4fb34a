"""Gathering sets of wheels in one folder."""

import json
import subprocess
import sys

from tests.support.files import REPOSITORY, write_wheel


def gather(tmp_path, sets):
    request = {"label": "//:set", "sets": [{"folders": list(map(str, it)), "python": "3.13"} for it in sets]}
    (tmp_path / "request.json").write_text(json.dumps(request))
    flags = [f"--request={tmp_path}/request.json", f"--output={tmp_path}/out"]
    command = [sys.executable, "-m", "rocm_wheels.cli.step", "--step=release.finishing.gather.gather_wheels", *flags]
    return subprocess.run(command, cwd=REPOSITORY / "drivers", capture_output=True, text=True, check=False)


def two_builds(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        yield write_wheel(tmp_path / name, "pure", {"pure.py": f"# {name}"})


def test_a_wheel_for_several_pythons_is_taken_from_the_first(tmp_path):
    first, second = two_builds(tmp_path)
    assert gather(tmp_path, [[first.parent], [second.parent]]).returncode == 0
    assert [wheel.read_bytes() for wheel in (tmp_path / "out").iterdir()] == [first.read_bytes()]


def test_one_set_may_not_hold_a_project_twice(tmp_path):
    result = gather(tmp_path, [[wheel.parent for wheel in two_builds(tmp_path)]])
    assert "are both the project pure. Keep one." in result.stderr
    assert not (tmp_path / "out").exists()
