"""A marked login for every kind of server is used, and is then found nowhere."""

import base64
import hashlib
import json
import re
import uuid

from rocm_wheels.base.files import remove_tree
from tests.support.bazel import EXAMPLE, GFX942, bazel_in, copy_repository, fresh_cache
from tests.support.files import deb_bytes, write_tree, write_wheel
from tests.support.finishing import members_of
from tests.support.git import GitHost, serve_git
from tests.support.index import serve_index, tiny_release
from tests.support.projects import KERNEL, LIBRARY, SCRIPT_BACKEND
from tests.support.s3 import SECRET, s3_server
from tests.support.servers import nginx_cache, serve

LOGIN = "me:marked%2Fword"
AUTHORIZATION = f"Basic {base64.b64encode(b'me:marked/word').decode()}"
MARKS = re.compile(f"marked(%2F|/)word|{AUTHORIZATION.split()[1].rstrip('=')}|{SECRET}".encode())
BUILD = """
load("//rules_rocm:defs.bzl", "rocm_wheel")
rocm_wheel(
    name = "wheel", srcs = glob(["*"]), gpu_libraries = ["gpu.so"], imports = [],
    build_deps = ["@helper"], layers = ["tiny"],
)
"""


def with_login(url):
    return url.replace("://", f"://{LOGIN}@")


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def add_layer(lock_file, layer):
    lock = json.loads(lock_file.read_text())
    lock["layers"]["tiny"] = layer
    lock_file.write_text(json.dumps(lock))


def files_in(*folders):
    """Leaves out links, and files that are too large to be a log, a lock or a record of Bazel's."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return [path for path in paths if path.is_file() and not path.is_symlink() and path.stat().st_size < 8 << 20]


def test_every_server_gets_its_login_and_nothing_else_holds_it(tmp_path):
    # No cache has these files, so each server must be asked.
    fresh = uuid.uuid4().hex
    deb, conda = deb_bytes({"usr/fresh": fresh}), fresh.encode()
    helper = write_wheel(tmp_path, "helper", {"helper.py": f"# {fresh}"})
    release = tiny_release(tmp_path / "sdk", f"7.13.0.dev0+{fresh}")
    git_host = GitHost(tmp_path / "git")
    git_host.commit("ROCm/apex", {"version.txt": "1.0", "fresh": fresh})

    workspace = copy_repository(tmp_path / "rules")
    remove_tree(workspace / "tests")
    package = {"name": "tiny", "version": "1", "path": "pool/tiny", "unpacked_kib": 1}
    debian_layer = {"needs": "compiler", "links": {}, "packages": [package | {"suite": "sid", "sha256": sha256(deb)}]}
    add_layer(workspace / "third_party/debian/lock.json", debian_layer)
    add_layer(workspace / "third_party/conda/lock.json", [package | {"kind": "conda-library", "sha256": sha256(conda)}])
    project = {"BUILD": BUILD, "build.sh": f"python -m helper; env; {LIBRARY}", "kernel.hip": KERNEL}
    project["requirements.txt"] = f"helper==1.0 --hash=sha256:{sha256(helper.read_bytes())}"
    write_tree(workspace / "private", SCRIPT_BACKEND | project)
    with (workspace / "MODULE.bazel").open("a") as module:
        module.write('examples.python_packages(name = "helper", requirements = "//private:requirements.txt")\n')
        module.write('use_repo(examples, "helper")\n')
    write_tree(tmp_path, {"logins": "me:{PLAIN}marked/word\n"})

    with (
        bazel_in(workspace, fresh_cache(tmp_path / "cache")) as bazel,
        serve({"/pool/tiny": deb}) as mirror,
        serve({"/pool/tiny": conda}) as channel,
        serve_index([helper]) as pip_index,
        serve_index(release) as sdk_index,
        serve_git(git_host, AUTHORIZATION) as git_url,
        nginx_cache(tmp_path / "nginx", "auth_basic cache; auth_basic_user_file ../logins;") as cache,
        s3_server(tmp_path / "s3") as s3,
    ):
        bazel.run("fetch", EXAMPLE, "//:publish", GFX942)
        settings = s3.environment | {
            "PIP_INDEX_URL": with_login(pip_index.url),
            "ROCM_WHEELS_CONDA_CHANNEL": with_login(channel.url),
            "ROCM_WHEELS_DEBIAN_MIRROR": with_login(mirror.url),
            "ROCM_WHEELS_GIT_HOST": with_login(git_url),
            "ROCM_WHEELS_INDEX": with_login(sdk_index.url),
        }

        def run(*arguments):
            result = bazel.run(*arguments, env=settings)
            assert not MARKS.search((result.stdout + result.stderr).encode())
            return result.stderr

        def holders(*folders):
            return [file for file in files_in(*folders) if MARKS.search(file.read_bytes())]

        lock = ("--stack=therock", f"--index-url={with_login(sdk_index.url)}", "--source=apex=main")
        run("run", f"--run_under=env ROCM_WHEELS_CACHE={tmp_path}/kept", "//:lock", "--", *lock)
        sdk_index.logins.clear()
        for repository in ("conda_tiny", "therock_layer_compiler", "therock_apex"):
            run("fetch", f"--repo=@@+rocm+rocm_{repository}")
        run("build", "//private:wheel", GFX942)
        (wheel,) = bazel.wheels("private/wheel")
        run("run", "//:publish", "--", "--to", f"s3://{s3.bucket}/private", wheel)
        for site in (mirror, channel, pip_index, sdk_index):
            assert set(site.logins) == {AUTHORIZATION}
        # Bazel's own log has its environment, so no other user may read that.
        output_base = bazel.info("output_base")
        assert [file for file in holders(output_base) if not file.name.startswith("java.log")] == []
        assert output_base.stat().st_mode & 0o077 == 0

        write_tree(workspace / "private", {"kernel.hip": f"{KERNEL}int edited;"})
        log = run("build", "//private:wheel", GFX942, "--config=ci-write", f"--remote_cache={with_login(cache.url)}")
        assert "uploads 2, failures 0" in log
        assert holders(workspace, bazel.cache, tmp_path / "kept", cache.data, bazel.info("execution_root")) == []
        client = s3.client()
        keys = [it["Key"] for it in client.list_objects_v2(Bucket=s3.bucket)["Contents"]]
        published = [client.get_object(Bucket=s3.bucket, Key=key)["Body"].read() for key in keys]
        assert not any(map(MARKS.search, [*published, *members_of(wheel).values()]))
