"""`rocm-wheels publish` to a real S3 server."""

import json
import os
import random
import shlex
import subprocess
import sys

import pytest

from rocm_wheels.release.publishing.s3 import S3Store
from tests.support.files import REPOSITORY, change_in_place
from tests.support.gpu_files import wheel
from tests.support.installers import install
from tests.support.killer import killer
from tests.support.publishing import (
    PROJECTS,
    anchors,
    check_site,
    large_catalog,
    nightly,
    pins_of,
    publish,
    wheel_set,
)
from tests.support.relay import relay
from tests.support.s3 import OPEN_BUCKET, s3_server

NEW = nightly(0)
WHOLE = dict.fromkeys(PROJECTS, NEW)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        with s3_server(tmp_path_factory.mktemp("s3")) as server:
            for name, value in server.environment.items():
                patch.setenv(name, value)
            yield server


def keys_under(s3, prefix):
    return [it["Key"] for it in s3.client().list_objects_v2(Bucket=s3.bucket, Prefix=prefix).get("Contents", [])]


def printed_command(run):
    return shlex.split(run.out.splitlines()[-1])[2:]


def test_bazel_publishes_with_the_locked_client(s3, checkout, tmp_path):
    """It comes first, since the server holds writes back for 15 seconds after its start."""
    wheel_set(tmp_path, NEW)
    checkout.run("run", "//:publish", "--", "--to", f"s3://{s3.bucket}/bazel", tmp_path, env=s3.environment)
    assert check_site(f"{s3.url}/bazel") == pins_of(NEW)


def test_pip_and_uv_install_from_the_server_and_from_its_website(s3, tmp_path):
    for gfx in ("gfx1100", "gfx942"):
        wheel_set(tmp_path / "in" / gfx, NEW, [gfx])
    publish(site := f"s3://{s3.bucket}/my wheels/v2/", "--per-family", "--dry-run", tmp_path / "in")
    assert not keys_under(s3, "my wheels")
    command = printed_command(publish(site, "--per-family", tmp_path / "in"))
    assert command[:2] == ["--find-links", f"{s3.url}/my%20wheels/v2/gfx942/links.html"]
    on_the_website = [f"--index-url={s3.website}/my%20wheels/v2/gfx1100/", f"torchvision=={NEW}"]
    for installer in ("pip", "uv"):
        for gfx, arguments in {"gfx942": command, "gfx1100": on_the_website}.items():
            assert install(installer, target := tmp_path / installer / gfx, *arguments) == WHOLE
            assert (target / "torch/gfx").read_text() == gfx


def test_a_server_that_keeps_folder_keys_needs_no_website(s3, tmp_path, monkeypatch):
    """The relay stands in for Amazon's S3, where a key that ends in a slash is like any other."""

    def as_on_amazon(request):
        request.headers.pop("authorization", None)
        request.path = request.path + "SLASH" if request.path.endswith("/") else request.path
        if "list-type" in request.path:
            request.rewrite = lambda content: content.replace(b"/SLASH<", b"/<")

    with relay(s3.endpoint, as_on_amazon) as amazon:
        monkeypatch.setenv("AWS_ENDPOINT_URL", amazon.url)
        publish(site := f"s3://{OPEN_BUCKET}/keys", *wheel_set(tmp_path, nightly(1)))
        command = printed_command(publish(site, *wheel_set(tmp_path, NEW)))
        assert command[:2] == ["--extra-index-url", f"{amazon.url}/{OPEN_BUCKET}/keys/simple/"]
        for installer in ("pip", "uv"):
            assert install(installer, tmp_path / installer, *command) == WHOLE

        s3.client().put_object(Bucket=OPEN_BUCKET, Key="theirs/simple/torch/SLASH", Body=b"<p>Ours")
        error = publish(f"s3://{OPEN_BUCKET}/theirs", *wheel_set(tmp_path, NEW), status=1).err
        assert "simple/torch/ is another program's page" in error
        assert not [it for it in amazon.requests if it.method == "PUT" and "theirs/catalog" in it.path]


def test_publishing_to_ten_thousand_wheels_downloads_none(s3, tmp_path, monkeypatch):
    """The old wheels exist only as entries, so it could not even succeed if it wanted one."""
    s3.client().put_object(Bucket=s3.bucket, Key="large/catalog.json", Body=large_catalog(10_000))
    with relay(s3.endpoint) as watched:
        monkeypatch.setenv("AWS_ENDPOINT_URL", watched.url)
        publish(f"s3://{s3.bucket}/large", *wheel_set(tmp_path, NEW))
    assert not [it.path for it in watched.requests if it.method == "GET" and ".whl" in it.path]
    assert len(watched.requests) < 100
    assert len(anchors(f"{s3.url}/large/simple/links.html")) == 10_003
    assert install("uv", tmp_path / "env", f"--index-url={s3.website}/large/simple", f"torchvision=={NEW}") == WHOLE


def test_runs_that_are_killed_after_one_write_each_keep_a_whole_set_and_get_there(s3, tmp_path):
    publish(site := f"s3://{s3.bucket}/killed", *wheel_set(tmp_path, nightly(1)))
    installs, kills = {}, 0
    with killer(site, *wheel_set(tmp_path, NEW)) as is_killed_after:
        while is_killed_after(1):
            kills += 1
            assert kills < 50
            if (offered := frozenset(check_site(f"{s3.url}/killed"))) not in installs:
                arguments = ["--pre", f"--index-url={s3.website}/killed/simple", "torchvision"]
                installs[offered] = install("pip", tmp_path / str(kills), *arguments)
    assert list(installs.values()) == [dict.fromkeys(PROJECTS, nightly(1))] * 3 + [WHOLE]
    assert check_site(f"{s3.url}/killed") == pins_of(nightly(1), NEW)


def test_publishers_side_by_side_lose_nothing(s3, tmp_path):
    versions = [nightly(days) for days in range(3)]
    command = [sys.executable, "-m", "rocm_wheels.cli.main", "publish", "--to", f"s3://{s3.bucket}/rivals"]
    sets = [wheel_set(tmp_path / version, version) for version in versions]
    publishers = [subprocess.Popen([*command, *wheels], cwd=REPOSITORY / "drivers") for wheels in sets]
    assert [publisher.wait() for publisher in publishers] == [0, 0, 0]
    assert check_site(f"{s3.url}/rivals") == pins_of(*versions)


def test_a_rival_between_a_read_and_a_write_is_noticed(s3, tmp_path, monkeypatch):
    site, replace = f"s3://{s3.bucket}/between", S3Store.replace
    rivals = {"catalog.json": nightly(1), "simple/torch/index.html": nightly(2)}
    publish(site, *wheel_set(tmp_path, nightly(3)))

    def interrupted(store, key, *arguments):
        if key in rivals:
            with monkeypatch.context() as patch:
                patch.setattr(S3Store, "replace", replace)
                publish(site, *wheel_set(tmp_path, rivals.pop(key)))
        return replace(store, key, *arguments)

    monkeypatch.setattr(S3Store, "replace", interrupted)
    publish(site, *wheel_set(tmp_path, NEW))
    assert check_site(f"{s3.url}/between") == pins_of(*map(nightly, range(4)))


def test_a_write_whose_answer_is_lost_counts_once(s3, tmp_path, monkeypatch):
    def lose_the_first_commit(request):
        if request.method == "PUT" and request.path.endswith("catalog.json"):
            request.loses_answer = not any(it.loses_answer for it in flaky.requests)

    with relay(s3.endpoint, lose_the_first_commit) as flaky:
        monkeypatch.setenv("AWS_ENDPOINT_URL", flaky.url)
        publish(f"s3://{s3.bucket}/flaky", *wheel_set(tmp_path, NEW))
    assert any(it.loses_answer for it in flaky.requests)
    assert check_site(f"{s3.url}/flaky") == pins_of(NEW)
    assert len(json.load(s3.client().get_object(Bucket=s3.bucket, Key="flaky/catalog.json")["Body"])["entries"]) == 3


def test_a_large_wheel_goes_in_parts_is_promoted_and_is_pruned(s3, tmp_path, monkeypatch):
    site, members = f"s3://{s3.bucket}/parts", {"a/weights": random.Random(1).randbytes(9 << 20)}
    old, new = wheel(tmp_path, members, "a", nightly(9)), wheel(tmp_path, {"a.py": ""}, "a", NEW)
    content = old.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(S3Store, "prepare", lambda _: change_in_place(old))
        assert "changed after its audit" in publish(site, old, status=1).err
    assert not [key for key in keys_under(s3, "parts") if key.endswith(".whl")]

    old.write_bytes(content)
    publish(site, old, new)
    publish(site, "--from", site, "--promote=release", f"a=={nightly(9)}", "--prune-nightlies=5", "--grace=0")
    assert check_site(f"{s3.url}/parts", projects=["a"]) == {f"a=={NEW}", "a==2.9+rocm7.1"}
    assert not [key for key in keys_under(s3, "parts") if nightly(9) in key]


@pytest.mark.parametrize(("named", "used"), [("", "eu-west-1"), ("ap-south-1", "ap-south-1")])
def test_the_region_is_the_buckets_own_or_else_the_variables(s3, tmp_path, monkeypatch, named, used):
    """The relay names a bucket's region as Amazon's S3 does."""

    def name_region(request):
        request.answer_headers["x-amz-bucket-region"] = named

    with relay(s3.endpoint, name_region) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        publish(f"s3://{s3.bucket}/{used}", *wheel_set(tmp_path, NEW))
    writes = [request.headers for request in server.requests if request.method == "PUT"]
    assert {headers["authorization"].split("/")[2] for headers in writes} == {used}
    assert not [name for headers in writes for name in headers if "checksum" in name]


@pytest.mark.parametrize("header", ["if-match", "if-none-match"])
def test_a_server_that_ignores_conditions_is_refused(s3, tmp_path, monkeypatch, header):
    def older_server(request):
        for name in ("authorization", header):
            request.headers.pop(name, None)

    with relay(s3.endpoint, older_server) as older:
        monkeypatch.setenv("AWS_ENDPOINT_URL", older.url)
        error = publish(f"s3://{OPEN_BUCKET}/older", *wheel_set(tmp_path, NEW), status=1).err
    assert "ignores If-Match or If-None-Match" in error
    assert "Update it" not in error, "nobody can update a hosted service"
    assert {it.path for it in older.requests if it.method == "PUT"} == {f"/{OPEN_BUCKET}/older/files/probe"}


@pytest.mark.parametrize(
    ("bucket", "settings", "message"),
    [
        ("absent", {}, "Create the bucket"),
        ("wheels", {"AWS_ACCESS_KEY_ID": "reader"}, "Use credentials that allow"),
        ("wheels", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "Set AWS_PROFILE"),
        ("wheels", {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "SignatureDoesNotMatch"),
        ("wheels", {"AWS_PROFILE": "absent"}, "profile (absent) could not be found"),
        ("wheels", {"AWS_ENDPOINT_URL": "no scheme"}, "Invalid endpoint"),
    ],
)
def test_wrong_settings_are_explained(s3, tmp_path, monkeypatch, bucket, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert message in publish(f"s3://{bucket}/refused", *wheel_set(tmp_path, NEW), status=1).err


def test_without_boto3_it_says_what_to_install(s3, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "pip install boto3" in publish(f"s3://{s3.bucket}", status=1).err
