"""//wheels:jax on stand-ins that a real inner Bazel compiles."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest

from tests.stand_ins.jax import jax_tree, rocm_jax_tree
from tests.stand_ins.xla import UNPINNED, version_source, xla_tree
from tests.support.bazel import EXAMPLE, GFX942, bazel_in, copy_repository, fresh_cache
from tests.support.cluster import cluster_in
from tests.support.files import REPOSITORY, write_tree, write_wheel
from tests.support.git import commit_all
from tests.support.jax import REFS, installed_rocm, local_stack, point_at, published_jax
from tests.support.servers import wait_until, webdav_cache
from tests.support.thorough import thorough

JAX = "//wheels:jax"
DEVELOP = "--//config:develop"
DEBIAN = "--//config:stack=debian"
FROM_GIT = """
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "jax", remote = "https://upstream.invalid/jax.git", branch = "main")
"""
PROBE = """
import importlib.metadata, jax
(loader,) = importlib.metadata.entry_points(group="jax_plugins")
print(loader.name, jax._jax.__doc__, loader.load().rocm_plugin_extension.__doc__, sep=",")
"""


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    with published_jax(tmp_path_factory.mktemp("upstream")) as published:
        yield published


@pytest.fixture(scope="module")
def rocm(tmp_path_factory, amd_sdk):
    return installed_rocm(amd_sdk, tmp_path_factory.mktemp("sdk") / "rocm")


@pytest.fixture(scope="module")
def bazel(tmp_path_factory, upstream, rocm):
    folder = tmp_path_factory.mktemp("jax")
    workspace = copy_repository(folder / "rules_rocm")
    with bazel_in(workspace, fresh_cache(folder / "cache")) as bazel:
        for verb, target in (("run", f"{JAX}.lock"), ("build", JAX)):
            log = bazel.run(verb, target, GFX942, fails=True).stderr
            assert f"`./bazelw run //wheels:jax.lock --//config:stack=local -- --ref {REFS['current']}`" in log
        assert not list((bazel.info("output_base") / "external").glob("*_layer_*"))
        # The example's packages and py-rattler come from the real index.
        bazel.run("fetch", "--repo=@rocm_rattler")
        bazel.run("fetch", EXAMPLE, GFX942, *local_stack(rocm))
        point_at(upstream, workspace, rocm)
        with (workspace / "user.bazelrc").open("a") as rc:
            rc.write(f"common --disk_cache={folder}/actions\n")
        log = bazel.run("build", JAX, GFX942, fails=True).stderr
        assert "there is no lock of JAX at third_party/jax/lock.json" in log
        bazel.run(*documented("run", xla_checkout(folder / "xla")), env=upstream.settings)
        try:
            yield bazel
        finally:
            bazel.run("run", f"{JAX}.stop")


@pytest.fixture
def xla(tmp_path):
    return xla_checkout(tmp_path / "my xla")


def xla_checkout(folder):
    """It pins another LLVM than JAX's XLA does, so it builds only if the lock has its downloads."""
    commit_all(write_tree(folder, xla_tree("edit 1", llvm="moved")))
    return folder


def documented(verb, xla):
    """Returns the arguments of the guide's first such command."""
    line = re.search(rf"^\./bazelw ({verb} .*)", (REPOSITORY / "docs/guides/jax.md").read_text(), re.M)[1]
    return [word.replace("$HOME/xla", str(xla)) for word in shlex.split(line)]


def lock(bazel, upstream, *options, flags=(), fails=False):
    return bazel.run("run", f"{JAX}.lock", *flags, "--", *options, env=upstream.settings, fails=fails)


@contextlib.contextmanager
def restored(*files):
    texts = [file.read_text() for file in files]
    try:
        yield
    finally:
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)


@contextlib.contextmanager
def as_release(rocm, version):
    header = "include/rocm-core/rocm_version.h"
    with restored(rocm / ".info/version", rocm / header):
        write_tree(rocm, {".info/version": version, header: f"#define ROCM_VERSION_MAJOR {version.split('.')[0]}\n"})
        yield


def compiles(log):
    """Returns, for each step that ran JAX's Bazel or came from a cache, how many compiles that started."""
    steps = re.findall(r"^//wheels:(\w+): HIP compiles: (\d+).*C\+\+ compiles: (\d+)", log, re.M)
    return {step: int(hip) + int(host) for step, hip, host in steps}


def built(bazel):
    return {wheel.name.partition("-")[0]: wheel for wheel in bazel.wheels("wheels/jax")}


def member(wheel, pattern):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if re.search(pattern, name))
        return archive.read(name)


def provenance(wheel):
    return json.loads(member(wheel, "provenance.json$"))


def processes_in(workspace):
    """Returns those whose sandbox has the workspace mounted."""
    found = []
    for mounts in Path("/proc").glob("[0-9]*/mountinfo"):
        with contextlib.suppress(OSError):
            found += [mounts.parent.name] if workspace.name in mounts.read_text() else []
    return found


def stored(folder):
    return {path for path in folder.rglob("*") if path.is_file() and "tmp" not in path.relative_to(folder).parts}


def test_the_set_is_built_for_the_flags_targets_alone_from_the_lock_alone(bazel, upstream):
    """GPU targets in the environment are ignored, and the plugin pins the PJRT wheel that was built with it."""
    shutil.rmtree(bazel.cache / "downloads")
    bazel.run("fetch", JAX, GFX942)
    upstream.site.requests.clear()
    others = {"TF_ROCM_AMDGPU_TARGETS": "gfx1100", "ROCM_PATH": "/absent"}
    bazel.run("build", JAX, GFX942, env=others)
    assert upstream.site.requests == []

    wheels = built(bazel)
    assert [wheel.name.partition("-manylinux")[0] for wheel in wheels.values()] == [
        "jax-0.11.1-py3-none-any.whl",
        "jax_rocm7_pjrt-0.11.1+rocm7.13.0-py3-none",
        "jax_rocm7_plugin-0.11.1+rocm7.13.0-cp313-cp313",
        "jaxlib-0.11.1-cp313-cp313",
    ]
    assert max(int(minor) for wheel in wheels.values() for minor in re.findall(r"linux_2_(\d+)", wheel.name)) <= 28
    with zipfile.ZipFile(wheels["jax_rocm7_pjrt"]) as pjrt:
        libraries = [pjrt.read(name) for name in pjrt.namelist() if name.endswith(".so")]
    assert any(re.search(rb"\$ORIGIN[^\0]*:/opt/rocm/lib", library) for library in libraries)
    assert b"Requires-Dist: jax-rocm7-pjrt==0.11.1+rocm7.13.0\n" in member(wheels["jax_rocm7_plugin"], "METADATA")
    for name in ("jax_rocm7_pjrt", "jax_rocm7_plugin"):
        assert b"_release_version: str = '0.11.1+rocm7.13.0'" in member(wheels[name], "version.py")
        audit = (bazel.workspace / f"bazel-bin/wheels/{name.replace('rocm7_', '')}.audit.txt").read_text()
        assert set(re.findall(r"gfx\w+", audit)) == {"gfx942"}
    assert bazel.run("run", f"{JAX}.python", GFX942, "--", "-c", PROBE).stdout == "xla_rocm7,pinned xla,pinned xla\n"

    text = (bazel.workspace / "third_party/jax/lock.json").read_text()
    assert re.findall(r"/llvm-(\w+)\.tar", text) == ["moved", "pinned"]
    assert "127.0.0.1" not in text
    assert "://" not in text


def test_jax_and_the_example_share_one_toolchain(bazel):
    inputs = bazel.run("aquery", f"mnemonic(Genrule, deps({JAX} + {EXAMPLE}))", GFX942).stdout
    (sdk,) = set(re.findall(r"[^\s,\[]+rocm_local[^\s,]*/layer\.json", inputs))
    users = re.findall(rf"^  Target: (//\w+).*\n(?:  .*\n)*?  Inputs: .*{re.escape(sdk)}", inputs, re.M)
    assert set(users) == {"//examples", "//wheels"}


def test_a_checkout_of_xla_is_built_and_dropping_the_flag_builds_nothing(bazel, xla):
    """The wheels must hold the checkout's code, not the pinned XLA's (ROCm/xla#1149)."""
    bazel.run("build", JAX, GFX942)
    pinned = {name: wheel.read_bytes() for name, wheel in built(bazel).items()}
    write_tree(xla, {"xla/version/version.cc": version_source("edit 2"), "xla/version/ignored.cc": "#error"})
    (xla / "bazel-out").symlink_to(xla.parent)
    before = {path: path.lstat().st_ctime_ns for path in (xla, *xla.glob("[!b]*/**/*"))}

    log = bazel.run(*documented("build", xla)).stderr
    assert sum(compiles(log).values()) == 1
    wheels = built(bazel)
    assert b"edit 2" in member(wheels["jax_rocm7_pjrt"], r"\.so$")
    assert b"edit 2" in member(wheels["jaxlib"], r"\.so$")
    (record,) = (it for it in provenance(wheels["jax_rocm7_plugin"])["sources"] if it["name"] == "xla")
    head = subprocess.check_output(["git", "-C", xla, "rev-parse", "HEAD"], text=True).strip()
    assert (record["commit"], record["dirty"]) == (head, True)
    assert len(record["files_sha256"]) == 64
    assert b"file:" not in member(wheels["jax_rocm7_plugin"], "provenance.json$")
    assert (
        f"the checkout my xla, at {head}, with local changes"
        in (bazel.workspace / "bazel-bin/wheels/jax_pjrt.audit.txt").read_text()
    )
    assert {path: path.lstat().st_ctime_ns for path in before} == before

    log = bazel.run("build", JAX, GFX942).stderr
    assert "disk cache hit" in log
    assert not re.search(r"processes: .*\b(local|sandbox)", log)
    assert {name: wheel.read_bytes() for name, wheel in built(bazel).items()} == pinned


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--override_repository=xal={}", "xal"),
        ("--override_repository=xla={}/absent", "is not a folder"),
        ("--override_repository=xla={}/xla", "has no MODULE.bazel or WORKSPACE"),
        ("--override_repository=jax={}", "is not a tree of JAX that rules_rocm knows: it has no build/build.py"),
        ("--override_repository=jax_clang={}", "lacks bin/clang"),
        ("--override_module=xla={}", "Write --override_repository=xla="),
        ("--//config:python=3.14", "holds the downloads for Python 3.13, and not for 3.14"),
        (DEBIAN, "profiler libraries, which the `debian` stack lacks"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_builds(bazel, xla, flag, message):
    assert message in bazel.run("build", "--nobuild", JAX, GFX942, flag.format(xla), fails=True).stderr


def test_a_tree_that_the_sdk_cannot_serve_is_refused_before_anything_builds(bazel, upstream, tmp_path):
    """With a checkout, Bazel's analysis refuses it. With a ref, the lock command does, and keeps the old lock."""
    refusal = "JAX 0.5.0 cannot be built with ROCm 7.13.0"
    way_out = f"`./bazelw run //wheels:jax.lock --//config:stack=local -- --ref {REFS['current']}`"
    jax = write_tree(tmp_path, jax_tree("in-tree", upstream.xla))
    before = (file := bazel.workspace / "third_party/jax/lock.json").read_text()
    upstream.site.requests.clear()
    for log in (
        bazel.run("build", "--nobuild", JAX, GFX942, f"--override_repository=jax={jax}", fails=True).stderr,
        lock(bazel, upstream, f"--ref={REFS['in-tree']}", fails=True).stderr,
    ):
        assert refusal in log
        assert way_out in log
    assert (file.read_text(), upstream.site.requests) == (before, [])


def test_the_development_loop(bazel, upstream, xla, tmp_path):
    environment = tmp_path / "my venv"
    venv.create(environment, symlinks=True)
    old = [write_wheel(tmp_path, name, {f"{name}/old.py": ""}, "0.4") for name in ("jax", "jax_rocm10_plugin")]
    pip = ["pip", "--python", environment / "bin/python", "--isolated"]
    subprocess.run(
        [*pip, "install", "-q", "--no-index", *old, write_wheel(tmp_path, "opt_einsum", {"opt_einsum.py": ""})],
        check=True,
    )
    (site,) = environment.glob("lib/*/site-packages")
    shared = bazel.workspace.parent / "actions"
    bazel.run("build", JAX, GFX942)
    bazel.run("build", f"{JAX}.install", GFX942, "--nobuild")
    cached = stored(shared)
    flags = [GFX942, DEVELOP, f"--override_repository=xla={xla}"]

    def install(**options):
        return bazel.run("run", f"{JAX}.install", *flags, "--", "--venv", environment, **options).stderr

    def installed():
        return (site / "jax_plugins/xla_rocm7/xla_rocm_plugin.so").read_bytes()

    write_tree(xla, {"xla/version/version.cc": version_source("loop 1")})
    assert compiles(install()) == {"jax": 1}
    assert b"loop 1" in installed()
    assert not list(site.glob("**/old.py"))
    subprocess.run([*pip, "check"], check=True)

    (workspace,) = (bazel.cache / "builds").glob("jax-develop-*/")
    write_tree(
        xla,
        {
            "xla/version/added.cc": 'const char* added() { return "a new file"; }',
            "xla/unit_1.h": xla_tree()["xla/unit_1.h"] + "// edited\n",
        },
    )
    # The new file, and the three that depend on the header.
    assert compiles(install()) == {"jax": 4}
    assert b"a new file" in installed()
    assert "Starting local Bazel server" not in (workspace / "build.log").read_text()

    good = installed()
    write_tree(xla, {"xla/version/added.cc": "#error broken\n"})
    assert f"{xla}/xla/version/added.cc:1:2: error: broken" in install(fails=True)
    assert installed() == good

    (xla / "xla/version/added.cc").unlink()
    assert compiles(install()) == {"jax": 0}
    assert b"a new file" not in installed()

    with restored(configure := xla / "third_party/gpus/rocm_configure.bzl"):
        configure.write_text(
            configure.read_text().replace('HERMETIC_CC_TOOLCHAIN") == "1"', 'HERMETIC_CC_TOOLCHAIN") == "0"')
        )
        upstream.site.requests.clear()
        log = install(fails=True)
        assert f"It asked for {UNPINNED.removeprefix('https://')}/llvm.tar.xz: it is not in the lock." in log
        assert "//wheels:jax.lock" in log
        assert upstream.site.requests == []
        assert "Analyzed" not in (workspace / "build.log").read_text()

    with restored(source := xla / "xla/version/version.cc"):
        source.write_text(
            "constexpr long slow(long n) { long x = 0; while (n--) x += n; return x; }\n"
            + "".join(f"static_assert(slow(200000 + {n}));\n" for n in range(9999))
        )
        with subprocess.Popen(
            bazel.command("build", JAX, *flags), cwd=bazel.workspace, stderr=subprocess.DEVNULL
        ) as build:
            try:
                wait_until(lambda: "Analyzed" in (workspace / "build.log").read_text())
            finally:
                build.send_signal(signal.SIGINT)
        assert source.read_text() == (workspace / "work/checkouts/xla/xla/version/version.cc").read_text()
    install()
    assert b"loop 1" in installed()

    assert stored(shared) == cached
    assert processes_in(workspace)
    assert "Stopped JAX's Bazel. Removed" in bazel.run("run", f"{JAX}.stop", "--", "--clean").stdout
    assert not workspace.exists()
    wait_until(lambda: not processes_in(workspace))


@thorough
def test_another_python_takes_the_same_pjrt(bazel, upstream):
    bazel.run("build", JAX, GFX942)
    pjrt = built(bazel)["jax_rocm7_pjrt"].read_bytes()
    python = "--//config:python=3.11"
    with restored(bazel.workspace / "third_party/jax/lock.json"):
        assert "have no jaxlib 0.11.1 for cp311" in lock(bazel, upstream, flags=[python]).stdout
        assert list(compiles(bazel.run("build", JAX, GFX942, python).stderr)) == ["jax_plugin"]
        assert "-cp311-cp311-" in built(bazel)["jax_rocm7_plugin"].name
        assert built(bazel)["jax_rocm7_pjrt"].read_bytes() == pjrt
        log = bazel.run("build", JAX, GFX942, python, "--//config:jaxlib=stock", fails=True).stderr
        assert "has no stock jaxlib 0.11.1 for Python 3.11" in log


def test_a_release_has_one_pjrt_for_each_family(bazel):
    declaration = f"""load("//rules_rocm:defs.bzl", "rocm_release")
rocm_release(name = "matrix", wheels = ["{JAX}"], families = ["gfx942", "gfx1100"], pythons = ["3.11", "3.13"])"""
    write_tree(bazel.workspace / "matrix", {"BUILD": declaration})
    with restored(file := bazel.workspace / "third_party/jax/lock.json"):
        # Nothing is built, so that Python's downloads are not missed.
        file.write_text(json.dumps(json.loads(file.read_text()) | {"pythons": ["3.11", "3.13"]}))
        copies = bazel.copies("//matrix")
    assert [copies[name] for name in ("jax_shared.pjrt.zip", "jax_pjrt", "jax_plugin")] == [2, 2, 4]


@thorough
def test_the_inner_bazel_shares_a_grpc_cache_and_obeys_read_only(bazel, upstream, xla, tmp_path):
    """This uses the oldest generation of JAX, with loaders that know ROCm 7."""
    jax = write_tree(tmp_path / "jax", jax_tree("in-tree", upstream.xla, plugins=("7", "60")))
    with cluster_in(tmp_path / "cluster") as cluster:
        flags = [
            "//wheels:jax_pjrt",
            GFX942,
            f"--override_repository=xla={xla}",
            f"--override_repository=jax={jax}",
            "--disk_cache=",
            f"--remote_cache=grpc://{cluster.address}",
        ]
        assert compiles(bazel.run("build", *flags).stderr) == {"jax_pjrt": 5}
        written = stored(cluster.folder / "storage")
        assert written
        write_tree(xla, {"xla/version/version.cc": version_source("read only")})
        assert compiles(bazel.run("build", *flags, "--config=ci").stderr) == {"jax_pjrt": 1}
        # Beside that file, the development mode compiles the six of the other wheels.
        assert compiles(bazel.run("build", *flags, DEVELOP).stderr) == {"jax": 7}
        assert stored(cluster.folder / "storage") == written
        assert not any(rc.read_text() for rc in (bazel.cache / "builds").glob("*/session/bazelrc"))


def test_the_main_branch_on_rocm_10_takes_xla_as_a_module_or_says_that_it_did_not(bazel, upstream, rocm, xla, tmp_path):
    """ROCm 10 renames the wheels (ROCm/jax#822), and bzlmod can ignore an override (ROCm/xla#1149)."""
    tree = jax_tree("current", upstream.xla, bzlmod=True)
    # As in some of upstream's versions, this build.py copies no plugin and exits with 0.
    tree["build/build.py"] = tree["build/build.py"].replace(".replace('-', '_')", "")
    jax = write_tree(tmp_path / "jax", tree)
    checkouts = [f"--override_repository=jax={jax}", f"--override_repository=xla={xla}"]
    with (
        restored(bazel.workspace / "third_party/jax/lock.json"),
        as_release(rocm, "10.1.0"),
        webdav_cache(tmp_path / "nginx") as url,
    ):
        lock(bazel, upstream, flags=checkouts)
        build = ["build", "//wheels:jax_pjrt", GFX942, *checkouts, "--disk_cache=", f"--remote_cache={url}"]
        bazel.run(*build)
        (pjrt,) = bazel.wheels("wheels/jax_pjrt")
        assert pjrt.name.startswith("jax_rocm10_pjrt-0.11.1+rocm10.1.0-")
        assert b"edit 1" in member(pjrt, r"xla_rocm_plugin\.so$")

        by_variable = tree["MODULE.bazel"].replace('bazel_dep(name = "xla")', 'NAME = "xla"\nbazel_dep(name = NAME)')
        write_tree(jax, {"MODULE.bazel": by_variable})
        log = bazel.run(*build, fails=True).stderr
        assert f"JAX's Bazel ignored --override_repository=xla, so these wheels hold nothing of {xla}" in log
        # The folder of the pinned XLA has the checkout's name, so what they share comes from the HTTP cache.
        assert "remote cache hit" in Path(re.search(r"Full log: (.+)", log)[1]).read_text()
    assert not (jax / ".jax_configure.bazelrc").exists()


@thorough
def test_rocm_jax_takes_stock_wheels_or_checkouts_and_another_clang(bazel, upstream, xla, tmp_path):
    with restored(bazel.workspace / "third_party/jax/lock.json"):
        lock(bazel, upstream, f"--ref={REFS['rocm-jax']}")
        log = bazel.run("build", JAX, GFX942, "--//config:jaxlib=source", fails=True).stderr
        assert "rocm-jax's build.py builds only the two plugins" in log
        members = bazel.run("cquery", f"{JAX}.members", GFX942, "--output=files").stdout
        assert re.search(r"rocm_jax_stock_\d+/.*jax-0\.8\.0-py3-none-any\.whl", members)
        bazel.run("build", "//wheels:jaxlib", GFX942)
        (stock,) = bazel.wheels("wheels/jaxlib")
        assert stock.read_bytes() == upstream.site.files[f"/simple/{stock.name}"].read_bytes()

        tree = jax_tree("in-tree", upstream.xla, version="0.8.0")
        tree["jax/__init__.py"] += "print('my jax')\n"
        tree["jaxlib/module.cc"] = tree["jaxlib/module.cc"].replace("xla_version()", "CLANG")
        # As with any other LLVM, this clang's search list lacks the headers of the SDK's, which HIP compiles use.
        script = '#!/bin/sh\nexec /tools/bin/clang -nobuiltininc -DCLANG=\'"my clang"\' "$@"\n'
        folders = {
            "jax": write_tree(tmp_path / "jax", tree),
            "jax_clang": write_tree(tmp_path / "llvm", {"bin/clang": script, "bin/clang++": script}),
            "xla": xla,
        }
        flags = [f"--override_repository={name}={folder}" for name, folder in folders.items()]
        plugins = rocm_jax_tree(upstream.xla, upstream.xla)
        plugins["jax_rocm_plugin/WORKSPACE"] = FROM_GIT + plugins["jax_rocm_plugin/WORKSPACE"]
        upstream.git.commit("ROCm/rocm-jax", plugins, "rocm-jax-from-git")
        log = lock(bazel, upstream, "--ref=rocm-jax-from-git", flags=flags).stdout
        assert "the lock will serve only with your checkouts" in log
        assert "A git_repository cannot be pinned" in log
        assert (
            bazel.run("run", f"{JAX}.python", GFX942, DEVELOP, *flags, "--", "-c", PROBE).stdout
            == "my jax\nxla_rocm7,stock,my clang\n"
        )
        bazel.run("run", f"{JAX}.stop", "--", "--clean")
