"""Bundled libraries, search paths and platform tags."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import PythonRequest
from tests.support.amd_tree import LLVM
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import dynamic_of, loading, members_of, record_in

# It needs libbrotlicommon in its turn, and neither is manylinux's.
BROTLI = "library ext.so 'int BrotliDecoderVersion(); int answer() { return BrotliDecoderVersion() > 0; }'"
BROTLI += " -l:libbrotlidec.so.1"
LIBLLVM = f"libLLVM.so.{LLVM}.1"
PYTHON = "-L/opt/python/lib -lpython3.13"
# As a prebuilt library does, these link against the rootfs's own glibc, which is newer than the baseline.
NEW_LIBC, NEW_LIBM = (f"-nostdlib /usr/lib/x86_64-linux-gnu/{name}.so.6" for name in ("libc", "libm"))


def package(name, library):
    return {f"{name}/__init__.py": loading("ext.so"), f"{name}/ext.so": library}


def bundled(wheel):
    names = (name for name in members_of(wheel) if ".libs/" in name and "libfind_rocm" not in name)
    return sorted(re.sub(r"-[0-9a-f]{8}\.so.*", "", name) for name in names)


def test_system_libraries_are_bundled_with_their_licences_and_rocm_is_not(finisher):
    library = finisher.compile(f"{BROTLI} -lamdhip64 -l:libz.so.1 -lomp {PYTHON}")["ext.so"]
    wheel = finisher.finish(finisher.built("a", package("a", library)))
    assert bundled(wheel) == ["a.libs/libbrotlicommon", "a.libs/libbrotlidec", "a.libs/libomp"]
    members = members_of(wheel)
    dynamic = dynamic_of(members["a/ext.so"])
    names = {re.sub(r"-[0-9a-f]{8}\.so.*", "-HASH", name) for name in dynamic["needed"]}
    assert names - {"libc.so.6"} == {"libfind_rocm-HASH", "libbrotlidec-HASH", "libomp-HASH", "libz.so.1"}
    assert (dynamic["rpath"], dynamic["runpath"]) == (["$ORIGIN/../a.libs"], [])
    assert b"Brotli" in members["a-1.0.dist-info/licenses/bundled/libbrotli1.copyright"]
    assert any(b"LLVM" in it for name, it in members.items() if "/licenses/bundled/llvm-openmp/" in name)
    assert record_in(wheel, "rocm_provenance.json")["libraries"]["from_rocm"] == ["libamdhip64.so.7"]
    assert "linked: 4 files" in finisher.check(wheel, script="import a; assert a.answer() == 1")


def test_a_licence_that_a_package_only_points_to_is_bundled_too(finisher):
    """libitm's package has only a link to another's copyright file, which points to the GPL."""
    library = finisher.compile("library ext.so '' -l:libitm.so.1")["ext.so"]
    members = members_of(finisher.finish(finisher.built("a", {"a/ext.so": library})))
    assert b"GCC" in members["a-1.0.dist-info/licenses/bundled/libitm1.copyright"]
    assert b"GENERAL PUBLIC LICENSE" in members["a-1.0.dist-info/licenses/bundled/GPL-3"]


def test_what_rocms_runtime_links_is_loaded_once_and_bundled_only_without_rocm(finisher):
    numa = "'int numa_max_node(); int answer() { return numa_max_node(); }' -l:libnuma.so.1"
    files = finisher.compile(f"library ext.so {numa} -lamdhip64; library plain.so {numa}")
    wheel = finisher.finish(finisher.built("a", package("a", files["ext.so"])))
    assert bundled(wheel) == []
    copies = "{line.split()[-1] for line in open('/proc/self/maps') if 'libnuma' in line}"
    finisher.check(wheel, script=f"import a; assert a.answer() >= 0 and len({copies}) == 1")
    plain = finisher.finish(finisher.built("b", package("b", files["plain.so"])))
    assert bundled(plain) == ["b.libs/libnuma"]


def test_on_amds_sdk_only_what_is_not_on_rocms_library_path_is_bundled(amd_finisher):
    folders = "-L/opt/rocm/lib -L/opt/rocm/lib/rocm_sysdeps/lib -L/opt/rocm/lib/host-math/lib -Wl,-rpath,/opt/rocm/lib"
    library = amd_finisher.compile(f"{BROTLI} {folders} -lamdhip64 -llzma -lrocm-openblas")["ext.so"]
    wheel = amd_finisher.finish(amd_finisher.built("a", package("a", library)))
    assert bundled(wheel) == ["a.libs/libbrotlicommon", "a.libs/libbrotlidec"]
    from_rocm = ["libamdhip64.so.7", "librocm-openblas.so.0", "librocm_sysdeps_liblzma.so.5"]
    assert record_in(wheel, "rocm_provenance.json")["libraries"]["from_rocm"] == from_rocm
    assert "imported: a" in amd_finisher.check(wheel)


@pytest.mark.parametrize("rpath", ["", "-Wl,-rpath,/opt/rocm/lib/llvm/lib", "-Wl,-rpath,/opt/rocm/llvm/bin/../lib"])
def test_what_lies_anywhere_in_amds_sdk_is_not_bundled(amd_finisher, rpath):
    library = amd_finisher.compile(f"library ext.so '' -L/opt/rocm/llvm/lib -l:{LIBLLVM} {rpath}")["ext.so"]
    wheel = amd_finisher.finish(amd_finisher.built("a", {"a/ext.so": library}))
    assert bundled(wheel) == []
    assert record_in(wheel, "rocm_provenance.json")["libraries"]["from_rocm"] == [LIBLLVM]
    assert "linked: 1 files" in amd_finisher.check(wheel, modules=[])


def test_a_python_target_finds_the_libraries_of_amds_compiler(amd_finisher, tmp_path):
    code = "int omp_get_max_threads(); int answer() { return omp_get_max_threads(); }"
    library = amd_finisher.compile(f"library ext.so '{code}' /opt/rocm/llvm/lib/libomp.so")["ext.so"]
    wheel = amd_finisher.finish(amd_finisher.built("a", package("a", library)))
    assert bundled(wheel) == []
    request = PythonRequest(label="//:a", rootfs=amd_finisher.rootfs, wheels=[wheel])
    write_tree(tmp_path, {"request.json": to_json(request)})
    command = [
        sys.executable,
        "-m",
        "rocm_wheels.cli.step",
        "--step=sandbox.interpreter.run_python",
        "--request=request.json",
        "--",
        "-c",
    ]
    settings = {"PYTHONPATH": f"{REPOSITORY}/drivers", "ROCM_WHEELS_CACHE": str(amd_finisher.host.cache)}
    environment = os.environ | settings | {"OMP_NUM_THREADS": "5"}
    assert subprocess.check_output([*command, "import a; print(a.answer())"], cwd=tmp_path, env=environment) == b"5\n"


def test_only_relative_search_paths_stay_and_they_beat_a_decoy(finisher, tmp_path):
    """Build paths must not ship (ROCm/TheRock#968), and LD_LIBRARY_PATH must not win (ROCm/TheRock#1011)."""
    files = finisher.compile("""
        library libstub.so 'int stub() { return 2; }'; mv libstub.so decoy
        library libstub.so 'int stub() { return 1; }'
        library ext.so 'int stub(); int answer() { return stub(); }' -L. -lstub \
          '-Wl,--enable-new-dtags,-rpath,/build::$ORIGIN/plugins:lib:$ORIGINAL:${ORIGIN}/../rocm'
        library alone.so '' -Wl,-rpath,/build/venv/lib""")
    assert dynamic_of(files["ext.so"])["runpath"]
    members = package("a", files["ext.so"]) | {"a/lib/libstub.so": files["libstub.so"], "a/alone.so": files["alone.so"]}
    finished = members_of(finisher.finish(finisher.built("a", members)))
    dynamic = dynamic_of(finished["a/ext.so"])
    assert (dynamic["rpath"], dynamic["runpath"]) == (["$ORIGIN/plugins:${ORIGIN}/../rocm:$ORIGIN/lib"], [])
    assert [dynamic_of(finished["a/alone.so"])[kind] for kind in ("rpath", "runpath")] == [[], []]
    assert finished["a/lib/libstub.so"] == files["libstub.so"]

    site = write_tree(tmp_path / "elsewhere", finished | {"decoys/libstub.so": files["decoy"]})
    environment = os.environ | {"LD_LIBRARY_PATH": str(site / "decoys")}
    command = [sys.executable, "-c", "import a; print(a.answer())"]
    assert subprocess.check_output(command, cwd=site, env=environment) == b"1\n"


def test_a_library_that_a_dependency_has_is_shared_and_loaded_once(finisher):
    files = finisher.compile(f"library libcore.so ''; {BROTLI} -L. -lcore")
    base = finisher.built("base", package("base", files["ext.so"]) | {"base/lib/libcore.so": files["libcore.so"]})
    base = finisher.finish(base)
    built = finisher.built("user", package("user", files["ext.so"]), requires=["base"])
    user = finisher.finish(built, base)
    assert bundled(user) == []
    assert dynamic_of(members_of(user)["user/ext.so"])["rpath"] == ["$ORIGIN/../base.libs:$ORIGIN/../base/lib"]
    assert set(record_in(user, "rocm_provenance.json")["libraries"]["from_dependencies"].values()) == {"base"}
    assert members_of(user)["user-1.0.dist-info/METADATA"].endswith(b"Requires-Dist: base==1.0\n")
    once = "import base; assert len({m.split()[-1] for m in open('/proc/self/maps') if 'brotlidec' in m}) == 1"
    finisher.check(user, base, script=f"import user; {once}")

    # The same holds for a finished wheel that comes as a plain file.
    prebuilt = write_tree(finisher.folder / "prebuilt", {base.name: base.read_bytes()}) / base.name
    assert finisher.finish(built, prebuilt).read_bytes() == user.read_bytes()


def test_a_dependency_is_not_pinned_for_a_library_with_no_hash_or_an_external_one(finisher):
    files = finisher.compile(f"library libcore.so ''; {BROTLI} -L. -lcore")
    base = finisher.finish(finisher.built("base", {f"base/{name}": content for name, content in files.items()}))
    built = finisher.built("user", {"user/ext.so": files["ext.so"]}, requires=["base"])
    user = finisher.finish(built, base, external_libraries=["libbrotli*"])
    assert members_of(user)["user-1.0.dist-info/METADATA"].endswith(b"Requires-Dist: base\n")


@pytest.mark.parametrize("soname", ["libpython3.13.so.1.0", "libpython3.14t.so.1.0"])
def test_libpython_stays_needed_only_if_it_is_declared_external(finisher, soname):
    library = finisher.compile(f"library {soname} ''; library ext.so '' ./{soname}")["ext.so"]
    for external in ([], ["libpython*"]):
        wheel = finisher.finish(finisher.built("a", {"a/ext.so": library}), external_libraries=external)
        assert (soname in dynamic_of(members_of(wheel)["a/ext.so"])["needed"]) == bool(external)


def test_files_of_debug_symbols_are_left_as_they_are(finisher):
    files = finisher.compile(f"""{BROTLI} -g -Wl,-rpath,/build; echo 'int main() {{}}' | $CC -g -xc - -o tool
        for file in ext.so tool; do {finisher.rootfs.sdk.llvm_bin}/llvm-objcopy --only-keep-debug $file $file.llvm.debug
          objcopy --only-keep-debug $file $file.debug; done""")
    symbols = {f"a/{name}": content for name, content in files.items() if name.endswith(".debug")}
    wheel = finisher.finish(finisher.built("a", package("a", files["ext.so"]) | symbols))
    assert len(symbols) == 4
    assert symbols.items() <= members_of(wheel).items()
    assert "linked: 3 files" in finisher.check(wheel)


def test_a_library_that_nothing_supplies_is_refused_unless_it_is_declared_external(finisher):
    library = finisher.compile(f"library libstub.so.1 ''; {BROTLI} ./libstub.so.1 -Wl,-rpath,/build")["ext.so"]
    built = finisher.built("a", package("a", library))
    with pytest.raises(UserError, match=r"//:tiny: a/ext.so needs libstub.so.1, which is not in the wheel, its dep"):
        finisher.finish(built)
    assert not list(finisher.folder.glob("*/finished/*"))

    wheel = finisher.finish(built, external_libraries=["libstub.so*", "libbrotli*"])
    assert bundled(wheel) == []
    finisher.check(wheel, modules=[], script="import ctypes; ctypes.CDLL('libbrotlidec.so.1')")


@pytest.mark.parametrize(
    ("code", "flags", "tag"),
    [
        ("int answer() { return 1; }", "", "manylinux_2_5_x86_64"),
        ("int getrandom(); int answer() { return getrandom(); }", "", "manylinux_2_26_x86_64"),
        ("int arc4random(); int answer() { return arc4random(); }", NEW_LIBC, "manylinux_2_36_x86_64"),
        # Old systems' zlib has this, though it was not yet public.
        ("int uncompress2(); int answer() { return uncompress2(); }", "-lz", "manylinux_2_34_x86_64"),
    ],
)
def test_auditwheel_itself_finds_the_same_tag(finisher, code, flags, tag):
    library = finisher.compile(f"library ext.so '{code}' {flags}")["ext.so"]
    wheel = finisher.finish(finisher.built("a", package("a", library)))
    assert wheel.name == f"a-1.0-py3-none-{tag}.whl"
    assert members_of(wheel)["a-1.0.dist-info/WHEEL"].endswith(f"Purelib: false\nTag: py3-none-{tag}\n".encode())
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert f'consistent with the following platform tag: "{tag}"' in " ".join(shown.split())


def test_a_glibc_that_auditwheel_has_not_heard_of_still_gives_its_tag(finisher):
    library = finisher.compile(f"library ext.so 'float atan2f(); void* answer() {{ return atan2f; }}' {NEW_LIBM}")[
        "ext.so"
    ]
    assert b"GLIBC_2.43" in library
    wheel = finisher.finish(finisher.built("a", package("a", library)))
    assert wheel.name == "a-1.0-py3-none-manylinux_2_43_x86_64.whl"
    finisher.check(wheel)


def test_a_wheel_with_no_host_code_stays_pure(finisher):
    wheel = finisher.finish(finisher.built("a", {"a.py": ""}))
    assert wheel.name == "a-1.0-py3-none-any.whl"


def test_a_program_among_the_scripts_finds_its_libraries(finisher):
    code = "int BrotliDecoderVersion(); int main(int count) { return BrotliDecoderVersion() ? count : 0; }"
    program = finisher.compile(f"echo '{code}' | $CC -w -xc - -o tool -l:libbrotlidec.so.1")["tool"]
    wheel = finisher.finish(finisher.built("a", {"a.py": "", "a-1.0.data/scripts/tool": program}))
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("a.scripts/tool").external_attr >> 16 == 0o100755
    finisher.check(wheel, script="import subprocess; assert subprocess.call(['tool', 'x', 'y']) == 3")

    with pytest.raises(UserError, match=r"a-1.0.data/data/bin/tool needs a.libs/libbrotlidec.* unrelated folders"):
        finisher.finish(finisher.built("a", {"a.py": "", "a-1.0.data/data/bin/tool": program}))


def test_a_library_among_the_data_is_reached_from_a_script_and_can_be_declared_external(finisher):
    files = finisher.compile("""
        library libf.so 'int f() { return 7; }'
        library ext.so 'int f(); int answer() { return f(); }' -L. -lf '-Wl,-rpath,$ORIGIN/../../..'
        echo 'int f(); int main() { return f(); }' > tool.c
        $CC tool.c -o tool -L. -lf '-Wl,-rpath,$ORIGIN/../lib'
        $CC tool.c -o torn -Wl,--no-as-needed -l:libbrotlidec.so.1 -L. -lf""")
    members = {"a.py": "", "a-1.0.data/scripts/tool": files["tool"], "a-1.0.data/data/lib/libf.so": files["libf.so"]}
    # These wheels mark no member as a program, so the loader starts them.
    run = "assert subprocess.call(['/lib64/ld-linux-x86-64.so.2', sys.prefix + '/bin/{}']) == 7"
    runs = f"import subprocess, sys; {run.format('tool')}"
    finisher.check(finisher.finish(finisher.built("a", members)), script=runs)

    built = finisher.built("a", members | {"b/ext.so": files["ext.so"], "a-1.0.data/scripts/torn": files["torn"]})
    for external, refused in [("libf.so", "scripts/torn needs a.libs/libbrotli"), ("libbrotli*", "b/ext.so needs a-1")]:
        with pytest.raises(UserError, match=f"{refused}.* name the library in `external_libraries`"):
            finisher.finish(built, external_libraries=[external])
    wheel = finisher.finish(built, external_libraries=["libf.so", "libbrotli*"])
    assert dynamic_of(members_of(wheel)["b/ext.so"])["rpath"] == ["$ORIGIN/../../.."]
    finisher.check(wheel, script=f"{runs}; {run.format('torn')}")


@pytest.mark.parametrize(
    ("patchelf", "message"),
    [("exit 0", "patchelf spoilt a/ext.so"), ("echo no room >&2; exit 1", "patchelf cannot change a/ext.so: no room")],
)
def test_patchelf_is_not_trusted(finisher, tmp_path, monkeypatch, patchelf, message):
    built = finisher.built("a", package("a", finisher.compile(BROTLI)["ext.so"]))
    monkeypatch.setenv("PATH", str(write_tree(tmp_path / "bin", {"patchelf": f"#!/bin/sh\n{patchelf}\n"})), prepend=":")
    with pytest.raises(UserError, match=message):
        finisher.finish(built)
