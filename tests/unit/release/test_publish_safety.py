"""Publishing under kills and rivals."""

import itertools
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.publishing.folder import FolderStore
from rocm_wheels.release.publishing.s3 import S3Store
from tests.support.files import REPOSITORY
from tests.support.gpu_files import wheel
from tests.support.installers import install
from tests.support.killer import killer
from tests.support.publishing import PROJECTS, check_site, files_in, nightly, pins_of, publish, wheel_set

OLD, NEW = nightly(9), nightly(0)
PRUNE = ["--prune-nightlies=5", "--grace=0"]


def killed_at_each_step(site, *arguments):
    """Yields after each kill. Every run starts from what the site holds now."""
    start = shutil.copytree(site, site.with_name("start"))
    with killer(site, *arguments) as is_killed_after:
        for writes in itertools.count():
            shutil.rmtree(site)
            shutil.copytree(start, site)
            if not is_killed_after(writes):
                return
            yield


def test_after_a_kill_at_any_step_pip_installs_a_whole_set_and_a_second_run_completes(tmp_path):
    publish(site := tmp_path / "site", *wheel_set(tmp_path / "old", OLD))
    arguments = [*wheel_set(tmp_path / "new", NEW), *PRUNE]
    installs = {}
    steps = 0
    for steps, _ in enumerate(killed_at_each_step(site, *arguments), 1):
        check_site(site.as_uri())
        # Its answer follows from these files, and many steps change only others.
        read_by_pip = [*site.glob("simple/*/index.html"), *site.glob("files/*/*")]
        if (state := frozenset((it, it.read_bytes()) for it in read_by_pip)) not in installs:
            target = tmp_path / f"env-{steps}"
            installs[state] = install("pip", target, "--pre", f"--index-url={site.as_uri()}/simple", "torchvision")
        assert installs[state] in (dict.fromkeys(PROJECTS, OLD), dict.fromkeys(PROJECTS, NEW))

        publish(site, *arguments)
        assert check_site(site.as_uri()) == pins_of(NEW)
        assert not [name for name, content in files_in(site).items() if OLD in name or name == ".partial"]
        assert OLD not in (site / "index.html").read_text()
    assert {installed["torch"] for installed in installs.values()} == {OLD, NEW}
    assert steps > 35


def test_a_rival_at_any_step_loses_nothing_and_undoes_nothing(tmp_path, monkeypatch):
    """The rival's whole run falls between the moment when a file is read and the moment when it is replaced."""
    publish(start := tmp_path / "start", *wheel_set(tmp_path / "old", OLD))
    ours, theirs = wheel_set(tmp_path / "ours", NEW), wheel_set(tmp_path / "theirs", nightly(1))
    replace = FolderStore.replace

    def interrupted(store, *arguments):
        if next(writes) == step:
            publish(site, *theirs, *PRUNE)
            assert pins_of(nightly(1)) <= check_site(site.as_uri())
            rivals.append(step)
        is_written = replace(store, *arguments)
        if rivals[-1:] == [step]:
            assert pins_of(nightly(1)) <= check_site(site.as_uri())
        return is_written

    monkeypatch.setattr(FolderStore, "replace", interrupted)
    rivals = []
    for step in itertools.count():
        site, writes = shutil.copytree(start, tmp_path / f"site-{step}"), itertools.count()
        publish(site, *ours)
        if rivals[-1:] != [step]:
            break
        assert check_site(site.as_uri()) == pins_of(NEW, nightly(1))
    assert len(rivals) > 15


def test_of_two_rivals_with_other_bytes_for_a_name_the_later_adds_nothing(tmp_path, monkeypatch):
    site, replace = tmp_path / "site", FolderStore.replace

    def interrupted(store, *arguments):
        monkeypatch.undo()
        publish(site, *wheel_set(tmp_path / "theirs", NEW, ["gfx1100"]))
        return replace(store, *arguments)

    monkeypatch.setattr(FolderStore, "replace", interrupted)
    assert "is taken by other bytes" in publish(site, *wheel_set(tmp_path / "ours", NEW), status=1).err
    assert check_site(site.as_uri()) == pins_of(NEW)


def test_publishers_side_by_side_lose_nothing(tmp_path):
    versions = [nightly(days) for days in range(3)]
    command = [sys.executable, "-m", "rocm_wheels.cli.main", "publish", "--to", tmp_path / "site"]
    sets = [wheel_set(tmp_path / version, version) for version in versions]
    publishers = [subprocess.Popen([*command, *wheels], cwd=REPOSITORY / "drivers") for wheels in sets]
    assert [publisher.wait() for publisher in publishers] == [0, 0, 0]
    assert check_site((tmp_path / "site").as_uri()) == pins_of(*versions)


def test_a_conflict_with_a_rivals_probe_is_not_taken_for_a_server_without_folder_keys(monkeypatch):
    """Such a publisher would leave its wheels off the pages that pip reads on Amazon's S3."""

    def put_object(**request):
        is_conflict = request["Key"].endswith("/") and next(conflicts, False)
        if is_conflict or request["Key"] in sizes:
            code, status = ("ConditionalRequestConflict", 409) if is_conflict else ("PreconditionFailed", 412)
            raise ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "PutObject")
        sizes[request["Key"]] = len(request["Body"])

    client = SimpleNamespace(
        meta=SimpleNamespace(endpoint_url="http://127.0.0.1", region_name="any"),
        head_bucket=lambda **_: {},
        put_object=put_object,
        list_objects_v2=lambda **_: {"Contents": [{"Key": key, "Size": size} for key, size in sizes.items()]},
    )
    monkeypatch.setattr("boto3.Session", lambda **_: SimpleNamespace(client=lambda *_, **__: client))
    store, sizes, conflicts = S3Store("bucket", ""), {}, itertools.repeat(True)
    with pytest.raises(UserError, match="cannot write s3://bucket/files/folder-probe/"):
        store.prepare()
    conflicts = itertools.repeat(True, 2)
    store.prepare()
    assert store.has_folder_keys


@pytest.mark.parametrize("pins", [{"a": "b", "b": "a", "c": "a"}, {"a": "b", "b": "c", "c": "d", "d": ""}])
def test_circles_and_chains_of_pins_come_and_go_whole(tmp_path, monkeypatch, pins):
    def wheels(version):
        requires = {name: [f"{other}=={version}"] if other else [] for name, other in pins.items()}
        return [wheel(tmp_path, {f"{name}.py": ""}, name, version, requires=requires[name]) for name in pins]

    def watched(store, *arguments):
        is_written = replace(store, *arguments)
        seen.append(check_site(site.as_uri(), projects=pins))
        return is_written

    site, replace, seen = tmp_path / "site", FolderStore.replace, []
    monkeypatch.setattr(FolderStore, "replace", watched)
    publish(site, *wheels(OLD))
    publish(site, *wheels(NEW), *PRUNE)
    assert seen[-1] == {f"{name}=={NEW}" for name in pins}
    assert b"data-yanked" not in b"".join(files_in(site).values())
