"""Which server the compile cache is shared through, and what a build gets from its socket."""

import contextlib
import hashlib
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.compiling.remote_cache import client, redis, relay
from rocm_wheels.compiling.remote_cache.compiles import URL_VARIABLE, WRITE_VARIABLE, choose_sharing, shared_compiles
from rocm_wheels.compiling.remote_cache.pipes import connect, join, listen, serving
from rocm_wheels.compiling.remote_cache.relay import MOST_STRIKES, Counts
from tests.support.files import write_tree
from tests.support.outer_bazel import saved_environment
from tests.support.servers import nginx_cache, self_signed

BAZELS = "--remote_cache=http://bazel.invalid/a"
OWN = {URL_VARIABLE: " HTTPS://own.invalid/b\n"}
ENTRY = bytes(range(256)) * 1000


@pytest.fixture(autouse=True)
def never_slow(monkeypatch):
    monkeypatch.setattr(relay, "SLOW_SECONDS", 3600)


@pytest.fixture
def nginx(tmp_path):
    with nginx_cache(tmp_path / "nginx") as server:
        yield server


def writing_to(url):
    return {URL_VARIABLE: url, WRITE_VARIABLE: "1"}


class Build:
    """Speaks to the socket as a compile cache does."""

    def __init__(self, shared):
        self.counts = shared.counts
        self.socket = str(shared.folder / "socket")

    def ask(self, *words):
        with connect(self.socket, 120) as connection, connection.makefile("rb") as stream:
            connection.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words))
            line = stream.readline().strip()
            if line.startswith(b"$"):
                return None if line == b"$-1" else stream.read(int(line[1:]))
            return line


@contextlib.contextmanager
def build_with(tmp_path, environment, **options):
    host = Host(tmp_path, environment={"HOME": str(tmp_path)} | environment)
    with shared_compiles(host, "ccache", tmp_path / "relay", label="//:tiny", **options) as shared:
        yield Build(shared)


@contextlib.contextmanager
def answering(reply):
    """Yields the URL of a server that calls `reply` with each connection, and the requests that it got."""
    requests = []

    def handle(connection):
        requests.append(connection.recv(1 << 16))
        reply(connection)

    listener = socket.create_server(("127.0.0.1", 0))
    with serving(listener, handle):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests


@pytest.mark.parametrize(
    ("typed", "variables", "url", "writes"),
    [
        ([BAZELS, "--config=ci"], {}, "http://bazel.invalid:80/a", False),
        ([BAZELS, "--config=ci"], {WRITE_VARIABLE: "1"}, "http://bazel.invalid:80/a", False),
        ([BAZELS, "--config=ci-write"], {}, "http://bazel.invalid:80/a", True),
        ([BAZELS, "--config=ci-write"], {WRITE_VARIABLE: "No"}, "http://bazel.invalid:80/a", False),
        ([BAZELS], {"BAZELRC": "absent,ci.rc"}, "http://bazel.invalid:80/a", False),
        ([BAZELS, "--config=ci"], OWN, "https://own.invalid:443/b", False),
        (["--remote_cache=grpc://bazel.invalid", "--config=ci-write"], OWN, "https://own.invalid:443/b", True),
        (["--remote_cache=grpc://bazel.invalid"], {}, None, None),
        ([BAZELS], {URL_VARIABLE: "Off"}, None, None),
        ([], {}, None, None),
    ],
)
def test_the_server_and_the_right_to_write_follow_bazel(tmp_path, typed, variables, url, writes):
    write_tree(tmp_path, {"ci.rc": "common --config=ci"})
    sharing = choose_sharing(saved_environment(tmp_path, ["build", *typed]) | variables)
    assert (sharing and sharing.server.url(), sharing and sharing.writes) == (url, writes)


@pytest.mark.parametrize(
    ("typed", "variables", "cache", "is_told"),
    [
        (["--remote_cache=grpc://bazel.invalid"], {}, "ccache", True),
        (["--remote_cache=bazel.invalid:443"], {}, "sccache", True),
        (["--remote_cache=grpc://bazel.invalid"], {URL_VARIABLE: "off"}, "ccache", False),
        (["--remote_cache=grpc://bazel.invalid"], {}, "off", False),
        ([], {}, "ccache", False),
    ],
)
def test_a_build_is_told_that_grpc_shares_no_compiles(tmp_path, capsys, typed, variables, cache, is_told):
    host = Host(tmp_path, environment=saved_environment(tmp_path, ["build", *typed]) | variables)
    with shared_compiles(host, cache, tmp_path / "relay", label="//:tiny") as shared:
        assert not shared.folder
    assert ("no single compiles" in capsys.readouterr().err) == is_told


def test_a_worker_and_a_bazel_without_the_wrapper_write_only_if_told_to(tmp_path):
    for environment in (OWN, saved_environment(tmp_path, [], f"common {BAZELS}", wrapper=False)):
        assert not choose_sharing(environment).writes
        assert choose_sharing(environment | {WRITE_VARIABLE: "1"}).writes


def test_bazels_login_goes_to_no_other_server(tmp_path):
    environment = saved_environment(tmp_path, ["build", BAZELS, "--remote_header=x-key=secret"])
    assert choose_sharing(environment).server.headers == ["x-key=secret"]
    assert choose_sharing(environment | OWN).server.headers == []


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({URL_VARIABLE: "me:secret@cache.invalid"}, "is 'cache.invalid'. Give it a URL that starts with http://"),
        ({URL_VARIABLE: "grpc://me:secret@cache.invalid"}, "is 'grpc://cache.invalid'. Give it a URL"),
        ({URL_VARIABLE: "http://me:secret/x@cache.invalid"}, "Percent-encode"),
        ({URL_VARIABLE: "http://me:secret@cache.invalid:99999"}, "cannot use .*=http://cache.invalid:99999"),
        ({URL_VARIABLE: "http:///cache"}, "names no server"),
        (OWN | {WRITE_VARIABLE: "perhaps"}, "is 'perhaps'. Give it 1 or 0"),
        (OWN | {"SSL_CERT_FILE": "/absent.pem"}, "cannot load SSL_CERT_FILE=/absent.pem"),
    ],
)
def test_a_wrong_setting_is_named_without_its_password(variables, message):
    with pytest.raises(UserError, match=message) as caught:
        choose_sharing(variables)
    assert "secret" not in str(caught.value)


def test_entries_lie_where_bazels_do_and_bazels_own_are_out_of_reach(tmp_path, nginx):
    action = "ab" * 32
    write_tree(nginx.data, {f"my cache/ac/{action}": "Bazel's"})
    keys = [word.encode() for word in (action, f"ac/{action}", f"../ac/{action}")]
    with build_with(tmp_path, writing_to(f"{nginx.url}/my cache/")) as build:
        for key in keys:
            assert (build.ask(b"GET", key), build.ask(b"EXISTS", key)) == (None, b":0")
            assert build.ask(b"SET", key, ENTRY) == b"+OK"
            assert (build.ask(b"GET", key), build.ask(b"EXISTS", key)) == (ENTRY, b":1")
            assert build.ask(b"DEL", key) == b"-ERR unknown command"
    assert build.counts == Counts(hits=3, uploads=3)
    stored = {str(file.relative_to(nginx.data / "my cache")): content for file, content in nginx.stored().items()}
    assert stored.pop(f"ac/{action}") == b"Bazel's"
    sha256 = hashlib.sha256(ENTRY).hexdigest()
    assert stored.pop(f"cas/{sha256}") == ENTRY
    assert len(stored) == len(keys)
    for path, result in stored.items():
        # ActionResult(output_files=[OutputFile(path=NAME, digest=Digest(hash=sha256, size_bytes=256000))])
        assert result == b"\x12\x8a\x01\n@%b\x12F\n@%b\x10\x80\xd0\x0f" % (path[3:].encode(), sha256.encode())


def test_fields_that_a_server_adds_are_passed_over_and_an_evicted_entry_is_a_miss(tmp_path, nginx):
    with build_with(tmp_path, writing_to(nginx.url)) as build:
        build.ask(b"SET", b"key", ENTRY)
        result, blob = nginx.stored()
        # execution_metadata, which bazel-remote fills in.
        result.write_bytes(b"J\x08\n\x06worker" + result.read_bytes())
        assert build.ask(b"GET", b"key") == ENTRY
        blob.unlink()
        assert build.ask(b"GET", b"key") is None
    assert build.counts.failures == 0


def test_the_relay_and_not_the_build_decides_what_is_read_and_written(tmp_path, nginx):
    for environment, read_only in (({URL_VARIABLE: nginx.url}, False), (writing_to(nginx.url), True)):
        with build_with(tmp_path, environment, read_only=read_only) as build:
            build.ask(b"SET", b"key", ENTRY)
    assert nginx.stored() == {}
    typed = ["build", f"--remote_cache={nginx.url}", "--noremote_accept_cached"]
    with build_with(tmp_path, saved_environment(tmp_path, typed)) as build:
        build.ask(b"SET", b"key", ENTRY)
        assert (build.ask(b"GET", b"key"), build.counts.uploads) == (None, 1)


def test_an_entry_that_is_too_large_or_cut_short_is_not_stored(tmp_path, nginx, monkeypatch):
    monkeypatch.setattr(redis, "MOST_BYTES", len(ENTRY) - 1)
    with build_with(tmp_path, writing_to(nginx.url)) as build:
        assert build.ask(b"SET", b"key", ENTRY) == b"+OK"
        for sent in (b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9\r\nhalf", b"GET / HTTP/1.1\r\n\r\n"):
            with connect(build.socket, 120) as connection:
                connection.sendall(sent)
                connection.shutdown(socket.SHUT_WR)
                assert connection.recv(99) == b""
    assert nginx.stored() == {}


def test_no_damage_to_what_is_stored_gives_a_wrong_entry(tmp_path, nginx, monkeypatch):
    monkeypatch.setattr(relay, "PAUSE_SECONDS", 0)
    with build_with(tmp_path, writing_to(nginx.url)) as build:
        build.ask(b"SET", b"other", b"another entry")
        others = nginx.stored()
        build.ask(b"SET", b"key", b"the right entry")
        ours = {file: content for file, content in nginx.stored().items() if file not in others}
        for (file, content), of_other_key in zip(ours.items(), others.values(), strict=True):
            flipped = [content[:n] + bytes([byte ^ 1 << n % 8]) + content[n + 1 :] for n, byte in enumerate(content)]
            cut = [content[:n] for n in range(len(content))]
            for damaged in (*flipped, *cut, of_other_key, b"<html>Please log in</html>"):
                file.write_bytes(damaged)
                assert build.ask(b"GET", b"key") in (None, b"the right entry")
            assert build.ask(b"GET", b"key") is None
            build.ask(b"SET", b"key", b"the right entry")
            assert build.ask(b"GET", b"key") == b"the right entry"


def says(text):
    return lambda connection: connection.sendall(text)


def never_ends(head, piece, pause=0.0):
    def reply(connection):
        connection.sendall(head)
        while True:
            connection.sendall(piece)
            time.sleep(pause)

    return reply


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (says(b""), "the connection was closed"),
        (says(b"secret\r\n"), "an answer that is not HTTP"),
        (says(b"HTTP/1.0 503 secret\r\n\r\n"), "status 503"),
        (says(b"HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n"), "status 302"),
        (says(b"HTTP/1.0 200 OK\r\n\r\n<html>secret</html>"), "a damaged entry"),
        (never_ends(b"HTTP/1.0 200 OK\r\nContent-Length: 999999999999\r\n\r\n", ENTRY), "a damaged entry"),
        (lambda connection: connection.recv(1), "no answer in time"),
        (never_ends(b"HTTP/1.0 200 OK\r\nServer: ", b"x", 0.01), "no answer in time"),
        (never_ends(b"HTTP/1.0 200 OK\r\n\r\n", b"x", 0.01), "no answer in time"),
    ],
    ids=["closes", "not-http", "error", "redirect", "html", "huge", "silent", "trickling-head", "trickling-body"],
)
def test_a_server_that_fails_is_soon_left_alone_with_one_warning(tmp_path, monkeypatch, capsys, reply, complaint):
    if "in time" in complaint:
        monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.1)
        monkeypatch.setattr(client, "SLOWEST_BYTES_PER_SECOND", 1 << 40)
    with answering(reply) as (url, requests), build_with(tmp_path, {URL_VARIABLE: url}) as build:
        assert {build.ask(b"GET", b"%d" % number) for number in range(50)} == {None}
    assert len(requests) <= build.counts.failures == MOST_STRIKES
    counts, warning = capsys.readouterr().err.splitlines()
    assert counts == f"//:tiny: shared compile cache {url} (read only): hits 0, uploads 0, failures {MOST_STRIKES}"
    assert f"went without look-ups ({complaint})" in warning


def test_a_server_that_answers_slowly_is_left_alone_and_later_tried_again(tmp_path, nginx, monkeypatch, capsys):
    monkeypatch.setattr(relay, "SLOW_SECONDS", -1)
    with build_with(tmp_path, writing_to(nginx.url)) as build:
        build.ask(b"SET", b"key", b"entry")
        assert [build.ask(b"GET", b"key") for _ in range(9)].count(b"entry") == MOST_STRIKES
        now = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: now() + relay.PAUSE_SECONDS)
        assert [build.ask(b"GET", b"key") for _ in range(2)] == [b"entry", None]
    assert "went without look-ups (slow answers)" in capsys.readouterr().err


def test_a_server_that_refuses_writers_is_still_read(tmp_path, capsys):
    refusal = "set $asked $request_method$remote_user; if ($asked = PUT) { return 403; }"
    with nginx_cache(tmp_path / "nginx", refusal) as nginx:
        with build_with(tmp_path, writing_to(nginx.url.replace("//", "//trusted:secret@"))) as build:
            build.ask(b"SET", b"key", ENTRY)
        with build_with(tmp_path, writing_to(nginx.url)) as build:
            for number in range(50):
                build.ask(b"SET", b"%d" % number, b"entry")
            assert build.ask(b"GET", b"key") == ENTRY
    assert build.counts == Counts(hits=1, failures=MOST_STRIKES)
    assert "went without uploads (status 403)" in capsys.readouterr().err


def test_a_connection_that_the_server_closed_meanwhile_is_no_failure(tmp_path):
    with (
        answering(says(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")) as (url, requests),
        build_with(tmp_path, {URL_VARIABLE: url}) as build,
    ):
        assert [build.ask(b"GET", b"key") for _ in range(3)] == [None] * 3
    assert (len(requests), build.counts.failures) == (3, 0)


def test_https_checks_the_server_and_carries_each_kind_of_login(tmp_path, capsys):
    certificate, key = self_signed(tmp_path)
    write_tree(tmp_path, {"logins": "me:{PLAIN}secret\n", "my netrc": "machine 127.0.0.1 login me password secret"})
    guard = "auth_basic cache; auth_basic_user_file ../logins;"
    with nginx_cache(tmp_path / "nginx", guard, tls=(certificate, key)) as nginx:
        with_login, trust = nginx.url.replace("//", "//me:secret@"), {"SSL_CERT_FILE": str(certificate)}
        typed = ["build", f"--remote_cache={nginx.url}", "--tls_certificate=certificate.pem"]
        for number, (environment, failure) in enumerate(
            [
                (writing_to(with_login) | trust, ""),
                (writing_to(nginx.url) | trust | {"NETRC": str(tmp_path / "my netrc")}, ""),
                (saved_environment(tmp_path, [*typed, "--remote_header=Authorization=Basic bWU6c2VjcmV0"]), ""),
                (saved_environment(tmp_path, [*typed, "--remote_header=a:b=secret"]), "HTTP cannot carry"),
                (writing_to(nginx.url) | trust, "status 401"),
                (writing_to(with_login), "certificate verify failed"),
            ]
        ):
            with build_with(tmp_path, environment) as build:
                build.ask(b"SET", b"%d" % number, ENTRY)
                assert build.ask(b"GET", b"%d" % number) == (None if failure else ENTRY)
            printed = capsys.readouterr().err
            assert failure in printed
            assert "secret" not in printed


def test_bazels_proxy_is_used_and_threads_share_the_relay(tmp_path, nginx):
    address = ("127.0.0.1", int(nginx.url.rpartition(":")[2]))
    typed = ["build", f"--remote_cache={nginx.url}", "--remote_proxy=unix:proxy"]
    passed = []

    def pass_on(near):
        passed.append(near)
        join(near, socket.create_connection(address))

    def round_trip(key):
        build.ask(b"SET", key, key + ENTRY)
        return build.ask(b"GET", key) == key + ENTRY

    with (
        serving(listen(str(tmp_path / "proxy")), pass_on),
        build_with(tmp_path, saved_environment(tmp_path, typed)) as build,
        ThreadPoolExecutor(64) as jobs,
    ):
        assert all(jobs.map(round_trip, (b"%d" % number for number in range(64))))
    assert passed
    assert build.counts == Counts(hits=64, uploads=64)
