"""The rules as a stranger uses them."""

import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
import tomllib
import venv
import zipfile
from xml.etree import ElementTree

import pytest

from rocm_wheels.building.workspace import Workspace
from tests.support.bazel import bazel_in, copy_repository, fresh_cache
from tests.support.files import REPOSITORY, tar_bytes, write_tree, write_wheel
from tests.support.git import commit_all
from tests.support.gpus import CPU, rocm_files, rocminfo_script
from tests.support.index import tiny_release
from tests.support.installers import install
from tests.support.projects import KERNEL, LIBRARY, SCRIPT_BACKEND
from tests.support.servers import serve
from tests.support.thorough import thorough
from tools.registry_entry import add_entry

GFX = "--@rules_rocm//config:gfx=gfx90a gfx1100"
LOAD = 'load("@rules_rocm//rules_rocm:defs.bzl", "rocm_release", "rocm_wheel")\n'


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    rules = copy_repository(folder / "rules_rocm")
    with bazel_in(rules / "examples/outside_module", fresh_cache(folder / "cache"), rules / "bazelw") as bazel:
        yield bazel


def declare(outside, package, script, attributes):
    rule = f'rocm_wheel(name = "wheel", srcs = glob(["*"], exclude = ["BUILD"]), {attributes})'
    files = {**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": script, "BUILD": LOAD + rule}
    write_tree(outside.workspace / package, files)


def use_rocm(outside, *tags, repositories):
    name = f"rocm_{repositories[0]}"
    lines = [
        f'{name} = use_extension("@rules_rocm//rules_rocm:extensions.bzl", "rocm")',
        *(f"{name}.{tag}" for tag in tags),
    ]
    with (outside.workspace / "MODULE.bazel").open("a") as module:
        print(*lines, f"use_repo({name}, {', '.join(map(repr, repositories))})", sep="\n", file=module)


def test_the_example_module_builds_with_no_rc_lines(outside):
    assert "--@rules_rocm//config:gfx: no GPU is named" in outside.run("build", "//:wheel", fails=True).stderr
    outside.run("build", "//:wheel", GFX)
    assert [wheel.name for wheel in outside.wheels("wheel")] == ["saxpy-1.0.0-cp313-cp313-manylinux_2_5_x86_64.whl"]
    script = "import saxpy; print(len(saxpy.saxpy.argtypes))"
    assert outside.run("run", "//:wheel.python", GFX, "--", "-c", script).stdout == "4\n"


def test_python_runs_as_a_tests_data_and_as_a_tool_and_sees_only_what_is_declared(outside):
    rules = """
def _impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, "#!/bin/sh\\n./%s caller/check.py" % ctx.executable.python.short_path, True)
    runfiles = ctx.runfiles(ctx.files.data).merge(ctx.attr.python.default_runfiles)
    return DefaultInfo(executable = script, runfiles = runfiles)

caller_test = rule(_impl, test = True, attrs = {
    "data": attr.label_list(allow_files = True), "python": attr.label(executable = True, cfg = "target"),
})
"""
    build = """
load(":rules.bzl", "caller_test")
caller_test(name = "test", data = ["check.py"], python = "//:wheel.python", tags = ["no-sandbox"])
genrule(name = "step", outs = ["out"], tools = ["//:wheel.python"], tags = ["no-sandbox"],
        cmd = "$(execpath //:wheel.python) -c 'import saxpy; print(saxpy.__name__)' >$@")
"""
    check = "import importlib.metadata, saxpy\nprint('found', [it.name for it in importlib.metadata.distributions()])"
    write_tree(outside.workspace / "caller", {"rules.bzl": rules, "BUILD": build, "check.py": check})
    shown = "--nocheck_visibility", "--test_output=all"
    assert "found ['saxpy']" in outside.run("test", "//caller:test", GFX, *shown).stdout
    assert "found ['saxpy']" in outside.run("run", "//caller:test", GFX, *shown).stdout
    outside.run("build", "//caller:step", GFX, *shown)
    assert (outside.workspace / "bazel-bin/caller/out").read_text() == "saxpy\n"


PYTESTS = """
import os, pathlib, pytest, saxpy

def test_the_wheel_is_installed(answer):
    assert saxpy.__file__.startswith("/build/venv/") and len(saxpy.saxpy.argtypes) == answer

def test_it_has_its_data_and_variables():
    assert pathlib.Path("tested/data.txt").read_text() == os.environ["WANTED"]
    pathlib.Path(os.environ["TEST_UNDECLARED_OUTPUTS_DIR"], "kept.txt").touch()

def test_it_has_the_gpu():
    assert os.path.exists("/dev/dri/renderD128") and os.environ["HIP_VISIBLE_DEVICES"] == "1"

def test_it_has_its_own_packages():
    import helper, packaging
    assert packaging.OURS
"""


def test_pytest_runs_against_the_installed_wheel_and_reports_to_bazel(outside):
    build = """load("@rules_rocm//rules_rocm:defs.bzl", "rocm_wheel_test")
[
    rocm_wheel_test(
        name = name, wheel = "//:wheel", srcs = glob(["*.py"]), data = ["data.txt", "saxpy"], deps = deps,
        env = {"WANTED": "data"},
    )
    for name, deps in {"plain": [], "with_deps": glob(["*.whl"])}.items()
]"""
    conftest = "import pytest\nanswer = pytest.fixture(lambda: 4, name='answer')"
    files = {"BUILD": build, "test_it.py": PYTESTS, "conftest.py": conftest, "data.txt": "data"}
    folder = write_tree(outside.workspace / "tested", files | {"saxpy/__init__.py": "assert not 'the source tree'"})
    write_wheel(folder, "helper", {"helper.py": ""})
    # pytest's own lock has this project too.
    write_wheel(folder, "packaging", {"packaging/__init__.py": "OURS = True"})
    logs = outside.workspace / "bazel-testlogs/tested"

    def results(target, devices, *flags, fails=False):
        # This machine may have GPUs of its own. A folder stands in for one.
        machine = f"--run_under={shutil.which('bwrap')} --dev-bind / / --dev /dev {devices}"
        outside.run("test", f"//tested:{target}", GFX, "--nocheck_visibility", machine, *flags, fails=fails)
        cases = ElementTree.parse(logs / target / "test.xml").iter("testcase")
        return {case.get("name").split("_")[-1]: [it.tag for it in case] for case in cases}

    passed = {"installed": [], "variables": []}
    assert results("plain", "", fails=True) == passed | {"gpu": ["failure"], "packages": ["failure"]}
    assert "GPU devices: none on this machine" in (logs / "plain/test.log").read_text()
    assert (logs / "plain/test.outputs/kept.txt").exists()
    flags = "--test_env=HIP_VISIBLE_DEVICES=1", "--test_filter=gpu or packages"
    assert results("with_deps", "--dir /dev/dri/renderD128", *flags) == {"gpu": [], "packages": []}


def test_another_module_can_declare_pytorchs_packages_and_read_the_providers(outside):
    rules = """
load("@rules_rocm//rules_rocm:defs.bzl", "GpuTargetsInfo", "RocmWheelInfo")

def _impl(ctx):
    wheels = [file.basename for file in ctx.attr.wheel[RocmWheelInfo].finished.to_list()]
    print("found", ctx.attr.gpus[GpuTargetsInfo].targets, wheels)

reader = rule(_impl, attrs = {"gpus": attr.label(default = "@rules_rocm//config:targets"), "wheel": attr.label()})
"""
    build = """
load("@rules_rocm//rules_rocm:defs.bzl", "rocm_jax", "rocm_torch", "rocm_torch_package", "rocm_torch_set")
load(":rules.bzl", "reader")
reader(name = "reader", wheel = "//:wheel")
rocm_jax(name = "jax", plugin_libraries = ["a"], pjrt_libraries = ["b"])
rocm_torch(name = "torch", build_deps = [], deps = [])
rocm_torch_package(name = "vision", source = "vision", gpu_libraries = [], deps = [":torch"])
rocm_torch_set(name = "set", torch = ":torch", packages = {"vision": ":vision"})
"""
    write_tree(outside.workspace / "own", {"rules.bzl": rules, "BUILD": build})
    log = outside.run("build", "--nobuild", "--nocheck_visibility", "//own:reader", GFX).stderr
    assert 'found ["gfx1100", "gfx90a"] ["wheel"]' in log
    # Analysing torch would download its libraries, so only the labels are checked.
    labels = outside.run("query", "deps(//own:*, 1)", "--noimplicit_deps", "--output=label").stdout
    assert "rocm_source_vision//:info" in labels
    write_tree(outside.workspace / "own", {"BUILD": build.replace('source = "vision"', 'source = "visoin"')})
    assert 'there is no companion package "visoin"' in outside.run("query", "//own:set", fails=True).stderr
    write_tree(outside.workspace / "own", {"BUILD": ""})


@thorough
def test_a_module_elsewhere_takes_the_rules_from_git_a_release_archive_and_a_registry(outside, tmp_path):
    rules = copy_repository(tmp_path / "rules")
    commit = commit_all(rules)
    subprocess.run(["git", "tag", "v1.2"], cwd=rules, check=True)
    by_archive = subprocess.check_output([rules / "tools/archive", "my dist"], cwd=tmp_path, text=True)
    by_git = f'''bazel_dep(name = "rules_rocm")
git_override(module_name = "rules_rocm", remote = "{rules.as_uri()}", commit = "{commit}")'''
    module = shutil.copytree(rules / "examples/outside_module", tmp_path / "saxpy")

    def build(bazel):
        assert "HIP compiles: 1 " in bazel.run("build", "//:release").stderr
        (wheel,) = bazel.wheels("release/gfx90a")
        assert wheel.name == "saxpy-1.0.0+rocm7.2.4-cp313-cp313-manylinux_2_5_x86_64.whl"
        with zipfile.ZipFile(wheel) as archive:
            assert b"amdgcn-amd-amdhsa--gfx90a" in archive.read("saxpy/_kernels.cpython-313-x86_64-linux-gnu.so")
        return wheel.read_bytes()

    with bazel_in(write_tree(module, {"MODULE.bazel": by_git}), outside.cache, outside.bazelw) as bazel:
        matrix = json.loads(bazel.run("run", "//:release.matrix").stdout)
        assert [build["folder"] for build in matrix["builds"]] == ["bazel-bin/release/gfx90a"]
        fetched = bazel.info("output_base").glob("external/rules_rocm++rocm+*")
        assert [path.name for path in fetched] == ["rules_rocm++rocm+rocm_toolchains"]
        from_git = build(bazel)

        shutil.rmtree(rules)
        with serve({"/rules_rocm-v1.2.tar.gz": tmp_path / "my dist/rules_rocm-v1.2.tar.gz"}) as site:
            write_tree(module, {"MODULE.bazel": by_archive.replace('"URL/', f'"{site.url}/')})
            bazel.run("clean")
            assert build(bazel) == from_git

            add_entry(*site.files.values(), f"{site.url}/rules_rocm-v1.2.tar.gz", registry := tmp_path / "registry")
            # The command and the module have one version.
            version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
            write_tree(module, {"MODULE.bazel": f'bazel_dep(name = "rules_rocm", version = "{version}")'})
            assert json.loads(bazel.run("run", "//:release.matrix", f"--registry={registry.as_uri()}").stdout) == matrix


def declare_siblings(outside, *, attributes_of_c="", pythons=None):
    """`a` pins the other two. Each adds a commit to its own version if its tree has a .git, and only `b` has."""
    setup = """import pathlib, setuptools
name, head = pathlib.Path("name").read_text(), pathlib.Path(".git/HEAD")
setuptools.setup(name=name, version="1.0" + (f"+git{head.read_text()}" if head.exists() else ""),
    install_requires=["b==1.0", "c==1.0"] if name == "a" else [], py_modules=[name])"""
    rule = 'rocm_wheel(name = "{0}", srcs = glob(["{0}/*"]), gpu_libraries = [], imports = [], {1})\n'
    attributes = {"a": 'deps = ["b", "c"]', "b": 'extra_files = {"HEAD": ".git/HEAD"}', "c": attributes_of_c}
    declarations = LOAD + "".join(rule.format(*item) for item in attributes.items())
    declarations += f'rocm_release(name = "set", wheels = ["a"], families = ["gfx90a"], pythons = {pythons})'
    files = {"BUILD": declarations, "HEAD": "89abcdef"}
    for name in attributes:
        files |= {f"{name}/setup.py": setup, f"{name}/name": name, f"{name}/{name}.py": "IMPORTED = True"}
    write_tree(outside.workspace / "siblings", files)


def test_siblings_pin_the_versions_that_were_built_or_the_release_fails_with_both(outside, tmp_path):
    """One sibling adds a git suffix to its own version, as Triton did in ROCm/triton#957."""
    settings = ["channel=nightly", "date=2026-01-31", "version_suffix=+devrocm7.10.0.dev0-efed3c", "import_check=false"]
    build = ["build", "//siblings:set", *(f"--@rules_rocm//config:{it}" for it in settings)]
    declare_siblings(outside)
    outside.run(*build)
    plain, own = (f"1.0.dev20260131+{local}devrocm7.10.0.dev0.efed3c" for local in ("", "git89abcdef."))
    folder = outside.workspace / "bazel-bin/siblings/set/gfx90a"
    assert install("pip", tmp_path, "--no-index", f"--find-links={folder}", "a") == {"a": plain, "b": own, "c": plain}
    metadata = (tmp_path / f"a-{plain}.dist-info/METADATA").read_text()
    assert f"Requires-Dist: b=={own}\nRequires-Dist: c=={plain}\n" in metadata

    declare_siblings(outside, attributes_of_c='requires = ["b==1.0"]')
    assert f"c-{plain}-py3-none-any.whl requires b==1.0, and b is {own}" in outside.run(*build, fails=True).stderr
    assert not outside.wheels("siblings/set/gfx90a")


def test_a_source_that_is_chosen_by_python_is_not_shared(outside):
    choice = 'extra_files = select({":old": {"HEAD": "old"}, "//conditions:default": {}})'
    condition = 'config_setting(name = "old", flag_values = {"@rules_rocm//config:python": "3.11"})'
    declare_siblings(outside, attributes_of_c=choice, pythons=["3.11", "3.13"])
    with (outside.workspace / "siblings/BUILD").open("a") as build:
        print("", condition, sep="\n", file=build)
    copies = outside.copies("//siblings:set")
    assert [copies[f"{name}.source.tar"] for name in "abc"] == [1, 1, 2]


def test_a_wheel_that_fails_its_audit_is_not_left_and_fails_its_dependants(outside):
    """The build succeeds without compiling any GPU code, which only the audit notices."""
    attributes = 'gpu_libraries = ["gpu.so"], imports = [], visibility = ["//visibility:public"]'
    declare(outside, "gated", LIBRARY, attributes)
    declare(outside, "user", "touch out/user.py", 'gpu_libraries = [], deps = ["//gated:wheel"]')
    outside.run("build", "//gated:wheel", GFX)
    assert outside.wheels("gated/wheel")

    declare(outside, "gated", "echo 'int x;' | cc -shared -x c - -o out/gpu.so", attributes)
    for target in ("//gated:wheel", "//gated:wheel", "//user:wheel"):
        log = outside.run("build", target, GFX, fails=True).stderr
        assert "//gated:wheel: tiny-1.0-py3-none-manylinux_2_5_x86_64.whl failed its audit" in log
        assert "gpu.so lacks code for gfx1100, gfx90a" in log
        assert not outside.wheels("gated/wheel")


def test_a_build_ends_when_bazels_server_is_killed(outside):
    declare(outside, "endless", "touch /build/begun; sleep 3600", "gpu_libraries = []")
    server = int(outside.run("info", "server_pid").stdout)
    with subprocess.Popen(outside.command("build", "//endless:wheel"), cwd=outside.workspace) as client:
        while not (begun := list(outside.cache.glob("builds/endless-*/work/begun"))):
            assert client.poll() is None
            time.sleep(0.1)
        os.kill(server, signal.SIGKILL)
    workspace, deadline = Workspace(begun[0].parents[1]), time.monotonic() + 60
    while workspace.is_running():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_wheel_that_cannot_be_imported_fails_the_build_and_mending_its_declaration_compiles_nothing(outside):
    write_wheel(write_tree(outside.workspace / "needy", {"BUILD": ""}), "helper", {"helper.py": ""})
    attributes = 'gpu_libraries = [], import_deps = ["helper-1.0-py3-none-any.whl"]'
    declare(outside, "needy", script := "echo import helper > out/needy.py", attributes)
    log = outside.run("build", "//needy:wheel", fails=True).stderr
    assert "//needy:wheel: the import check of tiny-1.0-py3-none-any.whl failed" in log
    assert "No module named 'helper'" in log
    assert not list((outside.workspace / "bazel-bin/needy").rglob("*.whl"))
    declare(outside, "needy", script, f'{attributes}, requires = ["helper"]')
    assert "compiles:" not in outside.run("build", "//needy:wheel").stderr
    declare(outside, "needy", script, f'{attributes}, imports = ["needy.py/a"]')
    assert "List modules as `import` names them" in outside.run("build", "//needy:wheel", fails=True).stderr


def test_a_project_gets_its_declared_download_patch_and_wheel_with_the_server_stopped(outside):
    write_tree(
        outside.workspace, {"uses/p/fix.diff": "--- a/vendor/data\n+++ b/vendor/data\n@@ -1 +1 @@\n-old\n+new\n"}
    )
    declare(
        outside,
        "uses",
        """python -c 'import saxpy; print("DATA =", repr(open("vendor/data").read()))' >out/uses.py""",
        """gpu_libraries = [], deps = ["//:wheel"], patches = ["p/fix.diff"],
        extra_files = {"@data//file": "vendor/data"}""",
    )
    with (outside.workspace / "BUILD.bazel").open("r+") as build:
        text = build.read()
        build.seek(0)
        build.write(text.replace('name = "wheel",', 'name = "wheel", visibility = ["//uses:__pkg__"],'))
    with serve({"/data": b"old\n"}) as site:
        with (outside.workspace / "MODULE.bazel").open("a") as module:
            module.write('http_file = use_repo_rule("@bazel_tools//tools/build_defs/repo:http.bzl", "http_file")\n')
            sha256 = hashlib.sha256(b"old\n").hexdigest()
            module.write(f'http_file(name = "data", url = "{site.url}/data", sha256 = "{sha256}")\n')
        outside.run("fetch", "//uses:wheel", GFX)
    result = outside.run("run", "//uses:wheel.python", GFX, "--", "-c", "import saxpy, uses; print(uses.DATA, end='')")
    assert result.stdout == "new\n"


def test_a_project_is_built_from_its_sdist_on_pips_index(outside, tmp_path):
    project = {**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": LIBRARY}
    sdist = tar_bytes({f"tiny-1.0/{name}": text for name, text in project.items()})
    sha256 = hashlib.sha256(sdist).hexdigest()
    use_rocm(outside, f'sdist(name = "tiny", requirement = "tiny==1.0", sha256 = "{sha256}")', repositories=["tiny"])
    rule = 'rocm_wheel(name = "wheel", archive = "@tiny", gpu_libraries = ["gpu.so"], imports = [])'
    write_tree(outside.workspace, {"from_sdist/BUILD": LOAD + rule})
    links = b'<a href="/tiny-1.0-py3-none-any.whl">a wheel</a> <a href="/tiny-1.0.tar.xz">the sdist</a>'
    with serve({"/simple/tiny/": links, "/tiny-1.0.tar.xz": sdist}) as site:
        write_tree(tmp_path, {"pip.conf": f"[global]\nindex-url = {site.url}/simple\nextra-index-url =\n"})
        environment = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": ""}
        outside.run("build", "//from_sdist:wheel", GFX, env=environment)
    assert [wheel.name for wheel in outside.wheels("from_sdist/wheel")] == [
        "tiny-1.0-py3-none-manylinux_2_5_x86_64.whl"
    ]


def test_an_sdist_with_a_wrong_hash_is_refused_with_the_right_one(outside, tmp_path):
    sdist = tar_bytes({"odd-1.0/setup.py": ""})
    use_rocm(outside, f'sdist(name = "odd", requirement = "odd==1.0", sha256 = "{"0" * 64}")', repositories=["odd"])
    sha256 = hashlib.sha256(sdist).hexdigest()
    link = f'<a href="/odd-1.0.tar.xz#sha256={sha256}">the sdist</a>'.encode()
    with serve({"/simple/odd/": link, "/odd-1.0.tar.xz": sdist}) as site:
        write_tree(tmp_path, {"pip.conf": f"[global]\nindex-url = {site.url}/simple\nextra-index-url =\n"})
        environment = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": ""}
        assert sha256 in outside.run("fetch", "--repo=@odd", env=environment, fails=True).stderr


@pytest.mark.parametrize(("module", "rules"), [("checkout", ""), ("outside", "@rules_rocm")])
def test_bazel_takes_what_detect_prints_as_flags_and_as_an_rc_file(request, tmp_path, module, rules):
    bazel = request.getfixturevalue(module)
    agents = [CPU, ("gfx1100", "GPU", "gfx1100", "gfx11-generic"), ("gfx90a", "GPU", "gfx90a:sramecc+:xnack-")]
    rocm = write_tree(tmp_path / 'Zoë\'s "ROCm" #7', rocm_files() | {"bin/rocminfo": rocminfo_script(*agents)})
    # This machine may have GPUs of its own.
    detect = ["run", "--run_under=bwrap --dev-bind / / --tmpfs /sys", f"{rules}//:detect", "--", "--rocm-path"]
    detect.append(os.path.relpath(rocm, bazel.workspace))
    flags = shlex.split(bazel.run(*detect).stdout)
    write_tree(tmp_path, {"detected.bazelrc": bazel.run(*detect, "--rc").stdout})

    def targets(*flags):
        bazel.run("build", f"{rules}//config:targets", *flags)
        listing = "bazel-bin/external/rules_rocm+" if rules else "bazel-bin"
        return (bazel.workspace / listing / "config/targets.txt").read_text().split()

    assert targets(*flags) == ["gfx1100", "gfx90a"]
    rc = bazel.workspace / ".bazelrc"
    before = rc.read_text() if rc.exists() else ""
    try:
        rc.write_text(f"{before}import {tmp_path}/detected.bazelrc\n")
        # Only the detected ROCm has an LLVM this old, and the command line wins over the file.
        newer = f"--{rules}//config:gfx=gfx1250"
        assert "this stack has LLVM 20" in bazel.run("build", f"{rules}//config:targets", newer, fails=True).stderr
        assert targets(f"--{rules}//config:gfx=gfx942") == ["gfx942"]
        assert targets() == ["gfx1100", "gfx90a"]
    finally:
        rc.write_text(before)


def test_a_wheel_is_installed_on_the_host(outside):
    declare(outside, "installs", "echo 'print(6 * 7)' >out/tiny.py", "gpu_libraries = [], imports = []")
    venv.create(folder := outside.workspace / "my env", symlinks=True)
    assert outside.run("run", "//installs:wheel.install", "--", "--venv", "my env").stdout == "Installed tiny 1.0\n"
    assert subprocess.check_output([folder / "bin/python", "-c", "import tiny"]) == b"42\n"


def test_the_root_module_names_its_own_locks_and_requirements(outside, tmp_path):
    stack = "--@rules_rocm//config:stack="
    assert "rocm.therock(lock = ...)" in outside.run("build", "//:wheel", GFX, f"{stack}therock", fails=True).stderr
    tiny_release(tmp_path, targets=["gfx1100"])
    options = ["--stack=therock", f"--find-links={tmp_path}", "--output=therock.json"]
    outside.run("run", f"--run_under=env ROCM_WHEELS_CACHE={tmp_path}/kept", "@rules_rocm//:lock", "--", *options)
    write_tree(outside.workspace, {"local.json": '{"format": 9}', "build.txt": "unlocked\n"})
    use_rocm(
        outside,
        'therock(lock = "//:therock.json")',
        'local(lock = "//:local.json")',
        'family_requirements(build = "//:build.txt")',
        repositories=["rocm_packages_build"],
    )
    for arguments, message in [
        (["//:wheel", f"{stack}therock"], "stack lacks gfx90a. It serves gfx1100."),
        (["//:wheel", f"{stack}local"], "local.json: the lock's format is 9"),
        (["@rocm_packages_build"], "build.txt: unlocked"),
    ]:
        assert message in outside.run("build", GFX, *arguments, fails=True).stderr
