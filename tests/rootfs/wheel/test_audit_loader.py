"""The audit's word on libraries that the real linker made, against that of the rootfs's own glibc and Python."""

import struct

import pytest

from tests.support.audits import Audit
from tests.support.gpu_files import wheel

TAG = "py3-none-linux_x86_64"
SCRIPT = r"""
code='int answer(void) { return 42; }'
library good.so "$code"
library execstack.so "$code" -Wl,-z,execstack
library nodlopen.so "$code" -Wl,-z,nodlopen
tls='__thread char a[SIZE]; char* f(void) { return a; }'
library tls.abi3.so "$tls" -DSIZE=8192 -ftls-model=initial-exec
library small_tls.abi3.so "$tls" -DSIZE=64 -ftls-model=initial-exec
library dynamic_tls.abi3.so "$tls" -DSIZE=8192
echo 'int main(void) { return 0; }' >main.c
$CC -fPIE -pie main.c -o pie.so
$CC -no-pie main.c -o program.so
$CC -c main.c -o object.so
echo 'NEW { global: *; };' >map; library libv.so "$code" -Wl,--version-script=map
library versioned.so 'int answer(void); int f(void) { return answer(); }' libv.so -Wl,-rpath,'$ORIGIN'
echo 'OLD { global: *; };' >map; library libv.so "$code" -Wl,--version-script=map
library newer.abi3.so 'int PyModule_Add(), PyList_New(); int f(void) { return PyModule_Add() + PyList_New(); }'
library private.abi3.so 'int PyFrame_GetBack(); int f(void) { return PyFrame_GetBack(); }'
library weak.abi3.so '__attribute__((weak)) int PyModule_Add(); int f(void) { return PyModule_Add(); }'
library libown.so 'int PyOwn_Thing(void) { return 1; }'
library own.abi3.so 'int PyOwn_Thing(); int f(void) { return PyOwn_Thing(); }' libown.so -Wl,-rpath,'$ORIGIN'
library rtc.so 'int hiprtcCompileProgram(); int f(void) { return hiprtcCompileProgram(); }' -L/opt/rocm/lib -lamdhip64
"""
LOAD = """
for name in *.so; do
  python3 -c 'import ctypes, sys; ctypes.CDLL("./" + sys.argv[1])' $name 2>/dev/null || touch $name.refused
done
"""
FAULTS = {
    "execstack.so": "asks for an executable stack",
    "no_stack_segment.so": "has no GNU_STACK segment",
    "nodlopen.so": "forbids dlopen",
    "tls.abi3.so": "needs 8,192 bytes of static thread-local storage",
    "pie.so": "is a program",
    "program.so": "is a program",
    "object.so": "has the ELF type 1",
    "versioned.so": "needs NEW of libv.so",
    "freebsd.so": "is for the system ABI 9",
    "padding.so": "has an ELF header that glibc refuses",
    "misaligned.so": "has a segment that is not aligned",
    "no_dynamic.so": "has no dynamic section",
}
SOUND = ["good.so", "small_tls.abi3.so", "dynamic_tls.abi3.so", "libv.so"]


def with_segment_changed(content, kind, field, value):
    """`field` is an offset in the header of the last segment of that kind."""
    start, count = struct.unpack_from("<32xQ16xH", content)
    headers = (start + 56 * index for index in range(count))
    offset = [it for it in headers if struct.unpack_from("<I", content, it)[0] == kind][-1] + field
    return content[:offset] + value + content[offset + len(value) :]


@pytest.fixture(scope="module")
def files(module_finisher):
    files = module_finisher.compile(SCRIPT)
    good = files["good.so"]
    return files | {
        "no_stack_segment.so": with_segment_changed(good, 0x6474E551, 0, bytes(4)),
        "no_dynamic.so": with_segment_changed(good, 2, 0, bytes(4)),
        "misaligned.so": with_segment_changed(good, 1, 8, b"\1"),
        "freebsd.so": good[:7] + b"\x09" + good[8:],
        "padding.so": good[:12] + b"\1" + good[13:],
    }


def test_the_audit_refuses_the_libraries_that_glibc_does(files, module_finisher, tmp_path):
    libraries = {name: files[name] for name in [*FAULTS, *SOUND]}
    refused = {name.removesuffix(".refused") for name in module_finisher.compile(LOAD, libraries) if "refused" in name}
    assert refused == FAULTS.keys()
    Audit(wheel(tmp_path, {name: files[name] for name in SOUND}, tag=TAG)).has_faults()
    for name, fault in FAULTS.items():
        path = wheel(tmp_path, {name: files[name], "libv.so": files["libv.so"]}, tag=TAG)
        Audit(path).has_faults(f"unloadable: {name} {fault}")


def test_a_program_under_its_own_name_is_no_library(files, tmp_path):
    members = {"bin/tool": files["pie.so"], "lib/start.o": files["object.so"]}
    Audit(wheel(tmp_path, members, tag=TAG)).has_faults()


def test_an_abi3_tag_is_held_to_the_symbols(files, tmp_path):
    def audit(python, *names):
        return Audit(wheel(tmp_path, {name: files[name] for name in names}, tag=f"{python}-abi3-linux_x86_64"))

    too_new = audit("cp311", "newer.abi3.so").has_faults(
        "platform-tag: Its tag says abi3 from Python 3.11 on, and newer.abi3.so needs 3.13, for PyModule_Add."
    )
    assert too_new.wheels[0]["python"] == "3.13 and later"
    audit("cp313", "newer.abi3.so").has_faults()
    audit("cp313", "private.abi3.so").has_faults("platform-tag: Its tag says abi3, and private.abi3.so needs PyFrame_")
    audit("cp311", "weak.abi3.so", "own.abi3.so", "libown.so").has_faults()


def test_hiprtc_is_known_by_its_function_in_hips_runtime(files, tmp_path):
    (report,) = Audit(wheel(tmp_path, {"rtc.so": files["rtc.so"]}, tag=TAG), "--gfx=gfx942").has_faults().wheels
    assert (report["uses_hiprtc"], report["rocm"]) == (True, ">=7.0,<8")
