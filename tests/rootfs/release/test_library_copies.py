"""A finished wheel holds one copy of a library, and every name of it still loads and links."""

import pytest

from tests.support.audits import Audit
from tests.support.finishing import members_of
from tests.support.gpu_files import bundle

NAMES = ("libk.so", "libk.so.1", "libk.so.1.2.3")
MARK = b"only in the real library"
CODE = f'char mark[] = "{MARK.decode()}"; int count = 40; int next(void) {{ return ++count; }}'
SCRIPT = f"""
library libk.so.1 '{CODE}'
objcopy --add-section .hip_fatbin=bundle libk.so.1 gpu
library libuser.so 'int next(void); int use(void) {{ return next(); }}' libk.so.1
library rival.so 'int next(void) {{ return 0; }}'
library locating '{CODE} int dladdr(); void f(void) {{ dladdr(); }}' -Wl,-soname,libk.so.1 -ldl
echo 'V {{ global: *; }};' >map; library versioned '{CODE}' -Wl,-soname,libk.so.1,--version-script=map
"""
# One counter shows that all the names lead to one instance.
LOADING = f"""
import ctypes, pathlib
here = pathlib.Path(__file__).parent
libraries = [ctypes.CDLL(str(folder / name)) for folder in (here.parent / "lib", here) for name in {NAMES}]
assert [it.next() for it in libraries] == [41, 42, 43, 44, 45, 46]
assert ctypes.CDLL(str(here.parent / "lib/libuser.so")).use() == ctypes.c_int.in_dll(libraries[0], "count").value == 47
"""


@pytest.fixture(scope="module")
def files(module_finisher):
    return module_finisher.compile(SCRIPT, {"bundle": bundle(["gfx942"])})


def copies(content):
    return {f"{folder}/{name}": content for folder in ("a", "lib") for name in NAMES}


def whole_copies(wheel):
    return sorted(name for name, content in members_of(wheel).items() if MARK in content)


def test_six_copies_become_one_that_every_name_loads_and_links(module_finisher, files):
    members = copies(files["gpu"]) | {"a/__init__.py": LOADING, "lib/libuser.so": files["libuser.so"]}
    wheel = module_finisher.finish(module_finisher.built("a", members), gfx=["gfx942"], gpu_libraries=["*/libk.so"])
    assert whole_copies(wheel) == ["a/libk.so.1"]
    assert Audit(wheel).has_faults().notes == []
    assert "imported: a" in module_finisher.check(wheel)

    script = """
        echo 'extern int count; int next(void); int main(void) { count = 1; return next() != 2 || count != 2; }' >main.c
        for linker in bfd lld; do for library in -lk lib/libk.so.1.2.3; do
          $CC -B$LLVM -fuse-ld=$linker -no-pie -fno-pie main.c -La $library -Wl,-rpath,$PWD/lib -o program
          ./program; echo $linker >>ran
        done; done
    """
    script = f"LLVM={module_finisher.rootfs.sdk.llvm_bin}\n{script}"
    assert module_finisher.compile(script, members_of(wheel))["ran"] == b"bfd\nbfd\nlld\nlld\n"


@pytest.mark.parametrize(
    ("library", "beside", "kept"),
    [
        ("locating", [], ["a/libk.so.1", "lib/libk.so.1"]),
        ("libk.so.1", ["rival.so"], ["a/libk.so.1", "lib/libk.so.1"]),
        ("versioned", [], sorted(copies(b""))),
    ],
)
def test_copies_stay_where_one_would_load_otherwise(module_finisher, files, library, beside, kept):
    members = copies(files[library]) | {name: files[name] for name in beside}
    wheel = module_finisher.finish(module_finisher.built("a", members))
    assert whole_copies(wheel) == kept
    assert sum(note.startswith("duplicate-library: a/libk.so") for note in Audit(wheel).notes) == 1
