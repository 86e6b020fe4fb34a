"""Where the tests install and publish wheels."""

import pytest

from tests.support.installing import Place


@pytest.fixture
def place(tmp_path, monkeypatch):
    # Without bytecode, which tools/test keeps in a folder of its own, starting Python is most of each test.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Place(tmp_path.resolve())


@pytest.fixture
def site(tmp_path):
    return tmp_path / "my site"
