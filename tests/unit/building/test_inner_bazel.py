"""What the inner Bazel is told of the outer one's caches, and what it can reach."""

import contextlib
import http.client
import socket
import ssl

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.jax.inner_bazel.caches import outer_caches, relay
from rocm_wheels.building.jax.inner_bazel.mirror import LockedShelf, mirror
from rocm_wheels.compiling.remote_cache.pipes import connect, serving
from tests.support.files import write_tree
from tests.support.outer_bazel import saved_environment
from tests.support.servers import self_signed


def caches_for(tmp_path, typed, rc="", *, wrapper=True):
    return outer_caches(Host(tmp_path / "cache", environment=saved_environment(tmp_path, typed, rc, wrapper=wrapper)))


@pytest.mark.parametrize(
    ("typed", "rc", "disk"),
    [
        ([], "", "cache/actions"),
        (["--disk_cache", "my cache"], "build --disk_cache=/other", "my cache"),
        (["--disk_cache="], "common --disk_cache=/other", None),
        ([], "build --disk_cache=~/a # --disk_cache=b\r\ncommon --disk_cache=c\nquery --disk_cache=d", "home/a"),
        (["--config", "mine"], "build:mine \\\n --config=inner\ncommon:inner '--disk_cache=%workspace%/a b", "a b"),
        (["--noworkspace_rc"], "common --disk_cache=/other", "cache/actions"),
        (["--", "--disk_cache=/for-the-program"], "", "cache/actions"),
    ],
)
def test_the_disk_cache_is_the_outer_bazels(tmp_path, typed, rc, disk):
    assert caches_for(tmp_path, ["build", *typed], rc).disk == (disk and tmp_path / disk)


@pytest.mark.parametrize(
    ("typed", "rc", "uploads"),
    [
        ([], "", True),
        (["--config=ci"], "", False),
        (["--config=ci-write"], "", True),
        (["--noremote_upload_local_results"], "", False),
        ([], "common --remote_upload_local_results=no", False),
        ([], "run --noremote_upload_local_results", False),
        ([], "test --noremote_upload_local_results", True),
        ([], "build --enable_platform_specific_config\nbuild:linux --noremote_upload_local_results", False),
        (["--remote_upload_local_results"], "common --config=ci", True),
    ],
)
def test_the_inner_bazel_uploads_only_where_the_outer_one_does(tmp_path, typed, rc, uploads):
    caches = caches_for(tmp_path, ["run", "--remote_cache=http://cache.invalid", *typed], rc)
    assert f"--remote_upload_local_results={str(uploads).lower()}" in caches.flags(read_only=False)
    assert {"--remote_upload_local_results=false", "--disk_cache="} <= set(caches.flags(read_only=True))


def test_under_a_bazel_without_the_wrapper_it_only_reads(tmp_path):
    assert not caches_for(tmp_path, [], "common --remote_cache=http://cache.invalid", wrapper=False).remote.uploads


@pytest.mark.parametrize(
    ("url", "inner", "address", "is_secure"),
    [
        ("https://me:secret@cache.invalid/a/b", "http://cache.invalid:443/a/b", ("cache.invalid", 443), True),
        ("cache.invalid:9092", "grpc://cache.invalid:9092", ("cache.invalid", 9092), True),
        ("grpc://[::1]:9092", "grpc://[::1]:9092", ("::1", 9092), False),
        ("unix:/run/cache", "grpc://localhost:80", "/run/cache", False),
    ],
)
def test_each_form_of_url_is_relayed(tmp_path, url, inner, address, is_secure):
    remote = caches_for(
        tmp_path, ["build", f"--remote_cache={url}", "--remote_header", "x-key=a b"], "build --remote_timeout 600"
    ).remote
    assert "--remote_timeout=600" in remote.flags
    server = remote.server
    assert remote.flags[0] == f"--remote_cache={inner}"
    assert (server.proxy or (server.name, server.port), bool(server.tls)) == (address, is_secure)
    assert "--remote_header=x-key=a b" in remote.flags
    assert ("--remote_header=Authorization=Basic bWU6c2VjcmV0" in remote.flags) == ("secret" in url)


@pytest.mark.parametrize(
    ("rc", "message"),
    [
        ("common --remote_cache=ftp://me:secret@cache.invalid", "cannot use --remote_cache=ftp://cache.invalid"),
        (
            "common --remote_cache=cache.invalid --tls_certificate=absent.pem",
            r"cannot load --tls_certificate=/.*absent",
        ),
        ("import %workspace%/user.bazelrc", "over 32 imports deep"),
        ("common --config=a\ncommon:a --config=a", "over 32 configs deep"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(tmp_path, rc, message):
    with pytest.raises(UserError, match=message):
        caches_for(tmp_path, ["build"], rc)


def test_the_relay_adds_tls_and_checks_the_server(tmp_path):
    certificate, key = self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def shout(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.sendall(secure.recv(99).upper())

    # Longer than a socket's address can be.
    (session := tmp_path / ("long" * 40)).mkdir()
    server = socket.create_server(("127.0.0.1", 0))
    with serving(server, shout):
        for trust, answer in (([f"--tls_certificate={certificate}"], b"PING"), ([], b"")):
            caches = caches_for(
                tmp_path, ["build", f"--remote_cache=https://127.0.0.1:{server.getsockname()[1]}", *trust]
            )
            with relay(session, caches.remote), connect(str(session / "cache.socket")) as client:
                client.settimeout(60)
                client.sendall(b"ping")
                received = b""
                with contextlib.suppress(ConnectionResetError):
                    received = client.recv(99)
                assert received == answer


def test_the_mirror_serves_the_lock_and_the_disk_cache_and_nothing_else(tmp_path):
    blob = "ab" * 32
    write_tree(tmp_path, {"1": "archive", "2": "wheel", "secret": "", f"disk/cas/ab/{blob}": "blob"})
    shelf = LockedShelf(
        {"host.invalid/a%2Bb.tar?v=1": tmp_path / "1"}, {"My_Tool-1+a-py3-none-any.whl": tmp_path / "2"}
    )
    with mirror(tmp_path, shelf, tmp_path / "disk"):

        def ask(path, method="GET"):
            with contextlib.closing(http.client.HTTPConnection("unused")) as connection:
                connection.sock = connect(str(tmp_path / "mirror.socket"))
                connection.request(method, path)
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else response.status

        assert ask("/url/host.invalid/a%2Bb.tar?v=1") == "archive"
        assert 'href="../files/My_Tool-1%2Ba-py3-none-any.whl#sha256=2"' in ask("/pip/my-tool/")
        assert ask("/pip/files/My_Tool-1%2Ba-py3-none-any.whl") == "wheel"
        assert ask(f"/cache/cas/{blob}") == "blob"
        assert ask(f"/cache/cas/{blob}", "PUT") == 501
        for path in (
            "/url/host.invalid/other",
            "/pip/files/../secret",
            "/cache/cas/../../secret",
            f"/cache/ac/{blob}",
            "/",
        ):
            assert ask(path) == 404
    assert list(shelf.misses) == ["host.invalid/other"]
