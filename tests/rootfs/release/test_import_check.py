"""What the import check lets pass, and what it does not."""

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.finish import finish_and_report
from rocm_wheels.release.finishing.requests import FinishRequest, ImportRequest
from rocm_wheels.release.importing import linux
from rocm_wheels.release.importing.step import check_and_report
from tests.support.finishing import loading, members_of

# It fails if the rootfs holds anything for builds, or a library that is not ROCm's, Python's or manylinux's.
IS_CLEAN = """
import ctypes, importlib.util, os, re, ssl, sqlite3

files = [f"{top}/{name}" for start in ("/usr", "/opt") for top, _, names in os.walk(start) for name in names]
tools = r"/(clang[-+\\d]*|hipcc|g?cc(-\\d+)?|ld|ld.lld|lld|cmake|make|libc.so|libjansson.*|libgomp.*)$"
assert len(files) > 500
files = [file for file in files if not file.startswith("/opt/python/")]
found = [file for file in files if re.search(tools, file) or file.endswith((".h", ".a", "config.cmake"))]
assert found == ["/usr/include/gawkapi.h"], found[:9]
assert not any(map(importlib.util.find_spec, ["setuptools", "packaging", "rocm_sdk"]))
for library in "libamdhip64.so.7", "libstdc++.so.6", "libz.so.1":
    ctypes.CDLL(library)
"""


def failure_of(finisher, *wheels, **options):
    with pytest.raises(UserError, match=r"^//:tiny: the import check of .*\.whl failed\.\n") as failure:
        finisher.check(*wheels, **options)
    return str(failure.value)


@pytest.mark.parametrize("stack", ["finisher", "amd_finisher"])
def test_the_root_holds_rocms_run_time_and_nothing_for_builds(request, stack):
    finisher = request.getfixturevalue(stack)
    report = finisher.check(finisher.finish(finisher.built("a", {"a.py": ""})), script=IS_CLEAN)
    assert report == "installed: a-1.0-py3-none-any.whl\nlinked: 0 files\nimported: a\nran: script.py\n"


def test_a_missing_generated_file_fails(finisher):
    wheel = finisher.finish(finisher.built("a", {"a/__init__.py": "import a._generated"}))
    assert "No module named 'a._generated'" in failure_of(finisher, wheel)


def test_a_wheel_that_requires_amds_package_must_find_rocm_by_itself(amd_finisher):
    """Like torch, the package ignores a missing _rocm_init.py and then cannot load ROCm (ROCm/TheRock#6965)."""
    library = amd_finisher.compile("library ext.so 'int answer() {}' -L/opt/rocm/lib -lamdhip64")["ext.so"]
    init = f"try: from . import _rocm_init\nexcept ImportError: pass\n{loading('ext.so')}"
    members = {"a/__init__.py": init, "a/ext.so": library}
    preloads = {"a/_rocm_init.py": "import rocm_sdk; rocm_sdk.preload_libraries('amd_comgr', 'amdhip64')"}
    whole, lacking = (
        amd_finisher.finish(amd_finisher.built("a", it, requires=["rocm[libraries]"]))
        for it in (members | preloads, members)
    )
    assert "imported: a" in amd_finisher.check(whole)
    assert "libamdhip64.so.7: cannot open shared object file" in failure_of(amd_finisher, lacking)


def test_an_undeclared_dependency_fails_until_it_is_required(finisher):
    helper = finisher.built("helper", {"helper.py": ""})
    built = finisher.built("a", {"a.py": "import helper"}, requires=["absent"])
    message = failure_of(finisher, finisher.finish(built), helper)
    assert "No module named 'helper'" in message
    assert "so they were left out: helper. See `requires`." in message
    assert "are not in `deps` or `import_deps`: absent." in message

    wheel = finisher.finish(built, requires=["Helper >= 1", "absent"])
    assert members_of(wheel)["a-1.0.dist-info/METADATA"].endswith(b"Dist: absent\nRequires-Dist: Helper>=1\n")
    assert "installed: helper-1.0" in finisher.check(wheel, helper)


def test_an_unbundled_library_fails_though_the_builds_root_has_it(finisher):
    library = finisher.compile("library ext.so 'int answer() {}' -l:libjansson.so.4")["ext.so"]
    unfinished = finisher.built("a", {"a/__init__.py": loading("ext.so"), "a/ext.so": library})
    assert "libjansson.so.4: cannot open shared object file" in failure_of(finisher, unfinished)


def test_a_library_that_no_import_loads_is_linked_all_the_same(finisher):
    files = finisher.compile("library libcore.so ''; library ext.so '' -L. -lcore")
    base = finisher.built("base", {"base/libcore.so": files["libcore.so"]})
    wheel = finisher.finish(finisher.built("a", {"a/__init__.py": "", "a/ext.so": files["ext.so"]}), base)
    assert "\n  a/ext.so needs libcore.so, which is not there.\n" in failure_of(finisher, wheel, base)


def test_a_symbol_that_nothing_defines_fails_though_no_import_loads_its_library(finisher):
    files = finisher.compile("""
        library libcore.so 'int _Z4corei() {}'
        library ext.so 'int _Z4corel(); int answer() { return _Z4corel(); }' -L. -lcore""")
    wheel = finisher.finish(finisher.built("a", {f"a/{name}": content for name, content in files.items()}))
    message = failure_of(finisher, wheel, modules=[])
    assert "\n  a/ext.so needs the symbol _Z4corel, which nothing defines.\n" in message
    assert "linked: 2 files" in finisher.check(wheel, modules=[], foreign_plugins=["a/ext.*"])


@pytest.mark.parametrize("stack", ["finisher", "amd_finisher"])
def test_symbols_may_come_from_files_that_a_library_does_not_name(request, stack):
    finisher = request.getfixturevalue(stack)
    files = finisher.compile("""
        uses() { echo "$(printf 'int %s();' "$@") int answer() { $(printf '%s();' "$@") }"; }
        library sibling.so 'int of_sibling() {}'; library base.so 'int of_base() {}'
        library ext.so "$(uses Py_Initialize of_sibling of_base hipInit zlibVersion)"
        library libabsent.so 'int of_absent() {}'; library user.so "$(uses of_absent)" -L. -labsent""")
    base = finisher.built("base", {"base/base.so": files["base.so"]})
    members = {f"a/{name}": files[name] for name in ("ext.so", "sibling.so", "user.so")}
    wheel = finisher.finish(finisher.built("a", members, requires=["base"]), external_libraries=["libabsent.so"])
    assert "linked: 3 files" in finisher.check(wheel, base, modules=[])
    assert failure_of(finisher, wheel, modules=[]).count("which nothing defines") == 1


def test_a_crash_and_a_hang_are_told_apart(finisher, monkeypatch):
    members = {
        "crash.py": "import os; print('\\x1b[2J', flush=True); os.abort()",
        "hang.py": "import signal; signal.pause()",
    }
    wheel = finisher.finish(finisher.built("a", members))
    message = failure_of(finisher, wheel, modules=["crash"])
    assert "`import crash` was ended by a signal (Aborted)" in message
    assert "\x1b" not in message
    monkeypatch.setattr(linux, "TIMEOUT_SECONDS", 0.5)
    assert "did not finish" in failure_of(finisher, wheel, modules=["hang"])


def test_a_check_of_nothing_is_no_pass(finisher):
    wheel = finisher.finish(finisher.built("a", {"a/data.txt": ""}))
    with pytest.raises(UserError, match=r"holds no Python module to import\. .* or give imports = \[\]"):
        finisher.check(wheel)


# Fails unless the install is what a fresh one would be. It also spoils the install, as a careless package might.
IS_FRESH = """
import importlib.metadata, importlib.util, os, pathlib, a.edited, a.same, a.spoilt

assert (a.edited.VALUE, a.spoilt.VALUE) == ({value}, 0)
assert bool(importlib.util.find_spec("a.dropped")) == bool(importlib.util.find_spec("helper")) == ({value} == 1)
assert not os.listdir(os.environ["HOME"]) and not importlib.util.find_spec("a.left")
package = pathlib.Path(a.__file__).parent
listed = sorted(str(file) for file in importlib.metadata.files("a") if file.parts[0] == "a")
assert listed == sorted(str(file.relative_to(package.parent)) for file in package.rglob("*.py")), listed
(package / "left.py").touch(), (pathlib.Path.home() / "left").touch()
status = (package / "spoilt.py").stat()
(package / "spoilt.py").write_text("VALUE = 9")
os.utime(package / "spoilt.py", ns=(status.st_atime_ns, status.st_mtime_ns))
"""


def test_a_second_check_installs_only_the_edit_and_sees_nothing_of_the_first(finisher):
    helper = finisher.built("helper", {"helper/part.py": ""})
    members = {"a/__init__.py": "", "a/same.py": "", "a/spoilt.py": "VALUE = 0"}
    installed = []
    for value, more, requires in ((1, {"a/dropped/part.py": ""}, ["helper"]), (2, {}, [])):
        built = finisher.built("a", members | more | {"a/edited.py": f"VALUE = {value}"}, requires=requires)
        finisher.check(
            finisher.finish(built), helper, script=IS_FRESH.format(value=value), output=finisher.folder / "a"
        )
        (same,) = finisher.host.cache.glob("environments/*/work/venv/lib/*/site-packages/a/same.py")
        installed.append(same.stat().st_ctime_ns)
    assert installed[0] == installed[1]


def test_a_pth_file_does_not_run_while_a_second_check_installs(finisher):
    hook = "import os; open('/build/starts', 'a').write('x')"
    built = finisher.built("a", {"a.py": "", "a.pth": hook})
    starts = []
    for _ in range(2):
        finisher.check(finisher.finish(built), output=finisher.folder / "hooked")
        (file,) = finisher.host.cache.glob("environments/*/work/starts")
        starts.append(file.read_text())
    assert starts[0] == starts[1]


@pytest.mark.parametrize("code", ["", "import absent"])
def test_a_wheel_that_fails_the_audit_beside_its_check_is_not_released(finisher, code):
    def release(name, gpu_libraries, code):
        wheel, audit, report, passed = (finisher.folder / f"{name}.{it}" for it in ("zip", "json", "txt", "passed"))
        built = finisher.built("a", {"a.py": code})
        request = FinishRequest(
            "//:tiny", built, finisher.rootfs, "debian", [], gpu_libraries, "3.13", awaits_import_check=True
        )
        finish_and_report(request, finisher.host, wheel, audit, wheel.with_suffix(".summary"))
        check = ImportRequest(
            "//:tiny", finisher.rootfs, "3.13", [wheel], passed=passed, audit=audit, audit_report=report
        )
        check_and_report(check, finisher.host, wheel.with_suffix(".imports"))

    with pytest.raises(UserError, match=r"^//:tiny: a-1.0-py3-none-any.whl holds no GPU code"):
        release("faulty", None, code)
    assert not (finisher.folder / "faulty.passed").exists()
    if not code:
        release("sound", [], code)
        assert "a-1.0-py3-none-any.whl" in (finisher.folder / "sound.txt").read_text()
        assert list((finisher.folder / "sound.passed").glob("*.whl"))
