import sys

import pytest

from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.indexes import places
from rocm_wheels.cli.main import main
from rocm_wheels.stacks.locking.pip_indexes import pip_places
from tests.support.package_index import package_index


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_WHEELS_CACHE", str(tmp_path / "cache"))
    return Host(tmp_path / "cache")


@pytest.fixture
def index(tmp_path, monkeypatch):
    with package_index(tmp_path / "index") as index:
        for name, value in index.environment().items():
            monkeypatch.setenv(name, value)
        yield index
    places.cache_clear()
    pip_places.cache_clear()


@pytest.fixture
def command(host, tmp_path, monkeypatch, capsys):
    """Runs rocm-wheels in an empty folder, and returns all that it printed."""
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["rocm-wheels", *map(str, arguments)])
        status, printed = main(), "".join(capsys.readouterr())
        assert bool(status) == fails, printed
        return printed

    run.folder = folder
    return run
