"""How JAX's lock command gets past a failing server, and what the user is told when JAX's Bazel fails."""

import hashlib
from http.server import BaseHTTPRequestHandler

import pytest

from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client
from rocm_wheels.building.jax import recording
from rocm_wheels.building.jax.failure import explain_failure
from rocm_wheels.building.jax.inner_bazel.mirror import MIRROR, LockedShelf
from rocm_wheels.building.jax.unfinished import UnfinishedLock
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Pages
from tests.support.servers import on_loopback

ADDRESS = "upstream.invalid/llvm.tar.gz"


@pytest.fixture
def answers(monkeypatch):
    """The mirror's next answers, each a status or the file's content. Each request takes one."""
    ahead = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = ahead.pop(0)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write(b"" if isinstance(answer, int) else answer)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(recording, "_PAUSES_SECONDS", (0, 0))
    with on_loopback(Handler) as url:
        monkeypatch.setenv("ROCM_WHEELS_JAX_MIRROR", url)
        yield ahead


def new_run(folder):
    host, client = Host(folder / "cache"), Client()
    unfinished = UnfinishedLock(host, folder)
    return recording.RecordingShelf(Downloads(client, host), Pages(client), folder, folder, {}, {}, unfinished)


def explained(folder, log, shelf):
    with open_workspace(folder / "builds", "//wheels:jax", folder) as workspace:
        workspace.log.write_text(log)
        workspace.record.touch()
        return explain_failure(workspace, 1, shelf, {})


def test_a_failing_server_is_asked_again(tmp_path, answers):
    answers += [502, 503, b"llvm"]
    (shelf := new_run(tmp_path)).download(ADDRESS)
    assert (shelf.downloads, shelf.misses) == ({ADDRESS: hashlib.sha256(b"llvm").hexdigest()}, {})


@pytest.mark.parametrize("statuses", [[404], [502, 502, 502]])
def test_a_missing_file_or_a_third_failure_is_final_and_is_reported(tmp_path, answers, statuses):
    answers += [*statuses, b"never asked for"]
    shelf = new_run(tmp_path)
    assert shelf.download(ADDRESS) is None
    message = explained(tmp_path, f"ERROR: Error downloading [{MIRROR}/url/{ADDRESS}]: GET returned 404", shelf)
    assert f"HTTP Error {statuses[0]}" in message
    assert "Run the command again" in message
    assert answers == [b"never asked for"]


def test_the_next_run_takes_the_downloads_of_one_that_did_not_finish(tmp_path, answers):
    answers += [b"first", b"second"]
    new_run(tmp_path).download(ADDRESS)
    (shelf := new_run(tmp_path)).unfinished.forget_rejected(f"Error downloading [{ADDRESS}.sig]: GET returned 404")
    assert shelf.download(ADDRESS).read_bytes() == b"first"
    assert list(shelf.downloads) == [ADDRESS]
    shelf.unfinished.finish()
    assert new_run(tmp_path).download(ADDRESS).read_bytes() == b"second"


def test_a_download_that_bazel_rejected_or_that_was_removed_is_fetched_anew(tmp_path, answers):
    answers += [b"a proxy's page", b"llvm", b"a newer llvm"]
    (shelf := new_run(tmp_path)).download(ADDRESS)
    shelf.unfinished.forget_rejected(f"Error downloading [{MIRROR}/url/{ADDRESS}] to /a: Checksum was 1 but wanted 2")
    file = new_run(tmp_path).download(ADDRESS)
    assert file.read_bytes() == b"llvm"
    file.unlink()
    assert new_run(tmp_path).download(ADDRESS).read_bytes() == b"a newer llvm"


def test_a_long_error_of_bazel_keeps_its_start_and_its_reason(tmp_path):
    urls = ", ".join([f"{MIRROR}/url/{ADDRESS}"] * 40)
    log = f"Error in download_and_extract: Error downloading [{urls}] to /a: Checksum was 1 but wanted 2\n"
    line = explained(tmp_path, log, LockedShelf({}, {})).splitlines()[1]
    assert line.startswith("    Error in download_and_extract: ")
    assert line.endswith("Checksum was 1 but wanted 2")
    assert len(line) < 500


def test_the_command_of_a_failed_action_does_not_crowd_out_its_output(tmp_path):
    variables = "".join(f"    NAME_{number}=value \\\n" for number in range(20))
    command = f"  (cd / && \\\n  exec env - \\\n{variables}  pack)\n# Configuration: 1\n# Execution platform: a\n"
    message = explained(tmp_path, f"ERROR: Packing failed: (Exit 1)\n{command}no patchelf\n", LockedShelf({}, {}))
    assert message.splitlines()[1:3] == ["    ERROR: Packing failed: (Exit 1)", "    no patchelf"]
