"""The limit on how new a Linux a wheel may need."""

import json
import re

import pytest

from rocm_wheels.base.errors import UserError
from tests.support.bazel import EXAMPLE, GFX942
from tests.support.files import write_tree

# As a prebuilt library does, this links against the rootfs's own glibc, which is newer than the baseline.
NEW_GLIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
GETTID = "'int gettid(); int answer() { return gettid() > 0; }' -nostdlib"
# std::filesystem::current_path()
CURRENT_PATH = "_ZNSt10filesystem12current_pathB5cxx11Ev"


def calling(symbol):
    return f"'int {symbol}(); int answer() {{ return {symbol}(); }}'"


def refusal(finisher, built, *dependencies, **changes):
    with pytest.raises(UserError) as error:
        finisher.finish(built, *dependencies, **{"manylinux": 28} | changes)
    assert not list(finisher.folder.glob(f"*/finished/{built.name.partition('-')[0]}-*"))
    return [line.strip() for line in str(error.value).splitlines()]


def glibc_of(wheel):
    return int(re.search(r"manylinux_2_(\d+)", wheel.name)[1])


def test_the_flag_reaches_the_finish_step(checkout):
    query = ("aquery", f"{EXAMPLE}:hip_extension", GFX942, "--include_file_write_contents", "--output=jsonproto")
    actions = json.loads(checkout.run(*query, "--//config:manylinux=2_31").stdout)["actions"]
    requests = [json.loads(it["fileContents"]) for it in actions if it["mnemonic"] == "FileWrite"]
    assert [it["manylinux"] for it in requests if "gpu_libraries" in it] == [31]


def test_a_newer_symbol_is_refused_with_the_limit_that_would_do(finisher):
    files = finisher.compile(f"library ext.so {calling('arc4random')} -nostdlib {NEW_GLIBC}")
    built = finisher.built("a", {"a/ext.so": files["ext.so"]})
    assert refusal(finisher, built, manylinux=35) == [
        "//:tiny: the wheel needs manylinux_2_36, and --//config:manylinux is 2_35.",
        "a/ext.so needs arc4random@GLIBC_2.36 (libc.so.6).",
        "To give up older systems, build with --//config:manylinux=2_36.",
        "To keep them, do without these symbols, and build from source any prebuilt library that uses them.",
    ]
    assert [glibc_of(finisher.finish(built, manylinux=limit)) for limit in (36, 39)] == [36, 36]


def test_a_bundled_library_is_named_with_its_package(finisher):
    built = finisher.built("a", {"a/ext.so": finisher.compile("library ext.so '' -l:libjansson.so.4")["ext.so"]})
    _, need, higher, external = refusal(finisher, built)
    assert re.match(r"libjansson.so.4, bundled from libjansson4 \S+, needs \w+@GLIBC_2.\d\d \(libc.so.6\)", need)
    assert 'external_libraries = ["libjansson.so.4"], or build it from source' in external
    assert glibc_of(finisher.finish(built, manylinux=28, external_libraries=["libjansson.so.4"])) < 28
    enough = int(re.search(r"manylinux=2_(\d+)", higher)[1])
    assert glibc_of(finisher.finish(built, manylinux=enough)) == enough


@pytest.mark.parametrize(
    ("flags", "need"),
    [
        (GETTID, "gettid@GLIBC_2.30 (libc.so.6, linked with no version)"),
        (calling(CURRENT_PATH), f"{CURRENT_PATH}@GLIBCXX_3.4.26 (libstdc++.so.6, linked with no version)"),
        (f"{calling('uncompress2')} -l:libz.so.1", "uncompress2@ZLIB_1.2.9 (libz.so.1)"),
        (
            f"'static int x; int* p = &x; int getpid(); int f() {{ getpid(); }}' -nostdlib {NEW_GLIBC} "
            "-Wl,-z,pack-relative-relocs",
            "GLIBC_ABI_DT_RELR (libc.so.6)",
        ),
    ],
    ids=["glibc", "libstdc++", "zlib", "loader"],
)
def test_a_need_that_no_symbols_version_shows_is_refused_too(finisher, flags, need):
    built = finisher.built("a", {"a/ext.so": finisher.compile(f"library ext.so {flags}")["ext.so"]})
    assert refusal(finisher, built)[1] == f"a/ext.so needs {need}."


def test_a_symbol_with_no_version_counts_with_its_oldest_one_unless_it_is_weak(finisher):
    files = finisher.compile(f"""
        library gettid.so {GETTID}
        library weak.so '__attribute__((weak)) int gettid(); void* answer() {{ return gettid; }}' -nostdlib
        library thread.so {calling("pthread_create")} -nostdlib
        library private.so {calling("__libc_scratch_buffer_grow")} -nostdlib
        library random.so {calling("getrandom")} -nostdlib""")
    tags = {name: glibc_of(finisher.finish(finisher.built("a", {name: it}))) for name, it in files.items()}
    assert tags == {"gettid.so": 31, "weak.so": 5, "thread.so": 5, "private.so": 5, "random.so": 26}


def test_a_file_with_no_section_headers_is_read_too(finisher):
    script = f"library ext.so {GETTID}; {finisher.rootfs.sdk.llvm_bin}/llvm-objcopy --strip-sections ext.so"
    assert glibc_of(finisher.finish(finisher.built("a", finisher.compile(script)))) == 31


def test_a_symbol_that_the_wheel_or_a_dependency_defines_is_no_need(finisher):
    files = finisher.compile(f"""
        library libcompat.so 'int gettid() {{ return 1; }}' -nostdlib
        library libother.so ''
        library ext.so {GETTID}""")
    assert glibc_of(finisher.finish(finisher.built("whole", files), manylinux=28)) == 5

    built = finisher.built("a", {"a/ext.so": files["ext.so"]})
    for name, library in {"base": "libcompat.so", "other": "libother.so"}.items():
        foreign = finisher.built(name, {f"{name}/{library}": files[library], f"{name}/libtext.so": "INPUT(-lc)"})
        ours = finisher.finish(finisher.built(name, {f"{name}/{library}": files[library]}))
        as_file = write_tree(finisher.folder / name, {ours.name: ours.read_bytes()}) / ours.name
        tags = [glibc_of(finisher.finish(built, dependency)) for dependency in (ours, as_file, foreign)]
        assert tags == [5 if name == "base" else 31] * 3
