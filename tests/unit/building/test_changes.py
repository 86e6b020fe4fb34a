"""Preparing a tree again after an edit. tests/rootfs/building/test_edits.py does so with a real sandbox."""

import json
import tarfile

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PrepareRequest, RootfsRequest
from rocm_wheels.building import changes
from tests.support.amd_sdk import sdk_record


def test_a_failure_to_prepare_the_edited_files_alone_is_shown(tmp_path, monkeypatch, capsys):
    def prepare_source(request, host, archive):
        if "other.cu" not in request.manifest.read_text():
            raise UserError("hipify needs other.cu")
        tarfile.open(archive, "w").close()

    monkeypatch.setattr(changes, "prepare_source", prepare_source)
    given = {"edited.cu": "f1", "other.cu": "f2"}
    (manifest := tmp_path / "manifest.json").write_text(json.dumps(given | {"edited.cu": "f3"}))
    request = PrepareRequest("//:torch", "torch", RootfsRequest(sdk_record(), [], "none"), [], {}, "", [], [], manifest)
    before = changes.Prepared(changes.preparation_of(request), given, given)
    assert changes.prepare_changes(request, Host(tmp_path), before, tmp_path / "source.tar").files == {}
    assert "the edited files alone failed: hipify needs other.cu" in capsys.readouterr().err
