import json
import sys

import pytest

from rocm_wheels.cli.main import main
from rocm_wheels.stacks.locking.amd_indexes import INDEXES
from tests.support.git import GitHost


@pytest.fixture
def run_lock(tmp_path, monkeypatch, capsys):
    """Runs `rocm-wheels lock` in tmp_path with every host replaced by a folder. Returns the lock, or the error."""
    host = GitHost(tmp_path / "git")
    monkeypatch.chdir(tmp_path)
    for name in ("BUILD_WORKING_DIRECTORY", "BUILD_WORKSPACE_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ROCM_WHEELS_GIT_HOST", host.url)
    for name, path in {"CACHE": "cache", "LLVM_BASE": "llvm", "JSON_BASE": "json"}.items():
        monkeypatch.setenv(f"ROCM_WHEELS_{name}", str(tmp_path / path))
    for name in INDEXES:
        monkeypatch.setitem(INDEXES, name, (tmp_path / f"{name}-index").as_uri())
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))

    def run(*arguments, stack="therock", fails=False):
        file = tmp_path / "third_party" / ("windows" if "--system=windows" in arguments else stack) / "lock.json"
        before = file.exists() and file.read_bytes()
        monkeypatch.setattr(sys, "argv", ["rocm-wheels", "lock", f"--stack={stack}", *map(str, arguments)])
        status = main()
        run.printed, error = capsys.readouterr()
        assert bool(status) == fails, error
        if fails:
            assert (file.exists() and file.read_bytes()) == before
            return error
        return json.loads(file.read_text())

    run.host = host
    return run
