"""Will this wheel run on my GPU, and with which ROCm, glibc and Python?"""

import json
import os
import struct
import subprocess
import sys

import pytest

from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE
from tests.support.audits import Audit, rocm_wheels
from tests.support.files import REPOSITORY
from tests.support.gpu_files import LINUX, code_object, dll, library, raw_bundle, wheel
from tests.support.pypi import download_wheels

ABI3INFO = {"abi3info==2026.9.25": "d5cbf46f358a4e0cafa171572adb67e5dce14a1b316e3c9f577234dbafcd5214"}
THREE = ["gfx90a", "gfx942", "gfx1100"]
HIP_6, HIP_7 = "libamdhip64.so.6", "libamdhip64.so.7"


def recorded(**record):
    return {f"{{info}}/{PROVENANCE_FILE}": json.dumps({"version": 1, **record})}


def metadata(*fields):
    return {"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", "Name: p", "Version: 1.0", *fields, ""])}


def linking(*needed, **changes):
    return library(["gfx942"], needed=needed, **changes)


def answers(*arguments):
    return {it["target"]: it["runs"] for it in Audit(*arguments).wheels[0]["gpus"]}


def test_the_text_and_the_page_open_with_the_answers(tmp_path):
    binary = library(THREE, needed=[HIP_7], versions={HIP_7: "hip_7.1"}, runpath="/usr/local/lib")
    run = rocm_wheels("audit", wheel(tmp_path, {"a.so": binary}), "--gfx=MI300X,gfx1151", "--html", tmp_path / "page")
    assert run.out.splitlines()[1:8] == [
        "  MI300X (gfx942)  yes",
        "  gfx1151          no, a.so has no code for it",
        "  ROCm             7.1 or a later 7.x",
        "  glibc            2.28 and later",
        "  Python           3.13",
        "  GPU code         code object version 6",
        "  Also for         gfx90a, gfx1100",
    ]
    page = (tmp_path / "page").read_text()
    parts = ["MI300X (gfx942): yes", "gfx1151: no", "7.1 or a later 7.x", '"col">gfx1151', '"col">gfx90a', "fault: run"]
    assert sorted(parts, key=page.index) == parts


def test_a_set_opens_with_one_answer_for_all_its_wheels(tmp_path):
    wheel(tmp_path, {"a.so": library(THREE)})
    narrow = wheel(tmp_path, {"b.so": library(["gfx942"])}, "q")
    wheel(tmp_path, {"pure.py": ""}, "pure")
    assert rocm_wheels("audit", tmp_path, "--gfx=gfx942,gfx1100").out.splitlines()[:3] == [
        "All 3 wheels",
        "  gfx942   yes",
        f"  gfx1100  no, because of {narrow.name}",
    ]


def test_unasked_it_names_the_gpus_that_all_its_libraries_serve(tmp_path):
    members = {"a.so": library(THREE), "b.so": library(THREE[1:]), "libhipblaslt.so": library(["gfx950", *THREE])}
    assert rocm_wheels("audit", wheel(tmp_path, members)).out.splitlines()[1:3] == [
        "  Runs on   gfx942, gfx1100",
        "  Not on    gfx90a: b.so has no code for it",
    ]


def test_further_gpus_count_only_against_the_wheels_own_build(tmp_path):
    members = {"a.so": library(THREE)}
    assert Audit(wheel(tmp_path, members), "--gfx=MI300X").has_faults().notes == []
    Audit(wheel(tmp_path, members | recorded(gfx=THREE, gpu_libraries=["a.so"])), "--gfx=MI300X").has_faults()
    path = wheel(tmp_path, members | recorded(gfx=THREE[1:], gpu_libraries=["a.so"]))
    for flags in ([], ["--gfx=MI300X"], ["--gfx=gfx90a,gfx942,gfx1100"]):
        Audit(path, *flags).has_faults("unrequested-target: a.so holds code for gfx90a,")


def test_only_a_fault_that_stops_it_makes_the_answer_no(tmp_path):
    code = {"a.so": linking(HIP_7)}
    assert answers(wheel(tmp_path, code | {"libcuda_ops.so": library(needed=["libcudart.so.12"])})) == {"gfx942": True}
    broken = wheel(tmp_path, {"a.so": linking("libb.so"), "libb.so": library(needed=["libabsent.so"])})
    assert answers(broken) == answers(broken, "--allow=missing-library") == {"gfx942": False}
    uneven = wheel(tmp_path, {"a.so": library({"gfx942": "ab", "gfx1100": "a"})})
    assert answers(uneven) == {"gfx942": True, "gfx1100": False}
    assert answers(wheel(tmp_path, {"a.so": library()}), "--gfx=gfx942") == {"gfx942": False}


@pytest.mark.parametrize(
    ("members", "version", "rocm"),
    [
        ({"a.so": linking(HIP_6)}, "1.0", ">=6.0,<7"),
        ({"a.so": linking(HIP_6)}, "1.0+rocm6.4", ">=6.4,<7"),
        ({"a.so": linking(HIP_6)}, "1.0+rocm7.1", ">=6.0,<7"),
        ({"a.so": linking(HIP_7)}, "1.0+rocm10.1", ">=10.1,<11"),
        ({"a.so": linking(HIP_7)} | metadata("Requires-External: ROCm (>=7.2,<8)"), "1.0", ">=7.2,<8"),
        ({"a.so": linking(HIP_7)} | metadata("Requires-Dist: rocm[libraries]==7.13.0"), "1.0", "==7.13.0"),
        ({"a_rocm64.so": linking("libhipblas.so.2"), "a_rocm71.so": linking("libhipblas.so.3")}, "1.0", ">=6.0,<8"),
        ({"a.so": linking(HIP_7), HIP_7: library()}, "1.0", "bundled"),
        ({"a.py": ""}, "1.0", None),
    ],
)
def test_the_rocm_that_a_wheel_needs(tmp_path, members, version, rocm):
    assert Audit(wheel(tmp_path, members, version=version)).has_faults().wheels[0]["rocm"] == rocm


def test_a_mix_of_rocm_majors_is_a_fault(tmp_path):
    for members in ({"a.so": linking(HIP_6), "b.so": linking(HIP_7)}, {"a.so": linking(HIP_7, "librocblas.so.4")}):
        Audit(wheel(tmp_path / "one", members)).has_faults("mixed-rocm: It mixes ROCm's versions: a.so needs lib")
    seven, six = wheel(tmp_path, {"a.so": linking(HIP_7)}), wheel(tmp_path, {"b.so": linking(HIP_6)}, "q")
    Audit(seven, six).has_faults("mixed-rocm: It needs ROCm 7, and q needs ROCm 6.", "mixed-rocm: It needs ROCm 6")
    # An installer can choose the build that fits, and never takes one for another Python.
    Audit(seven, six, wheel(tmp_path, {"b.so": linking(HIP_7)}, "q", "2.0")).has_faults()
    Audit(seven, wheel(tmp_path, {"b.so": linking(HIP_6)}, "q", tag=LINUX.replace("313", "312"))).has_faults()


def test_every_code_object_version_is_shown(tmp_path):
    code = code_object("gfx942")
    older = library(raw_bundle({"hipv4-amdgcn-amd-amdhsa--gfx942": code[:8] + b"\3" + code[9:]}))
    assert "code object version 5 and 6" in rocm_wheels("audit", wheel(tmp_path, {"a.so": older, "b.co": code})).out


def test_glibc_is_the_newer_of_the_tag_and_the_symbols(tmp_path):
    members = {"a.so": library(needed=["libc.so.6"], versions={"libc.so.6": "GLIBC_2.34"})}
    for platform, glibc in {"linux": "2.34", "manylinux2014": "2.34", "manylinux_2_39": "2.39"}.items():
        assert Audit(wheel(tmp_path, members, tag=f"py3-none-{platform}_x86_64")).wheels[0]["glibc"] == glibc


@pytest.mark.parametrize(
    "members",
    [
        {"a.so": library(needed=["libhiprtc.so.7"], sections={".rodata": b"hiprtcCompileProgram\0"})},
        {"a.so": library(needed=[HIP_7], sections={".rodata": b"hiprtcCompileProgram\0"})},
        {
            "a.so": library(needed=["libfind_rocm-0.so"], sections={".rodata": b"hiprtcCompileProgram\0"}),
            "libfind_rocm-0.so": library(needed=["libhiprtc.so.7"]),
        },
        {"p/hiprtc.py": ""},
    ],
)
def test_a_wheel_that_compiles_at_run_time_is_recognised(tmp_path, members):
    run = rocm_wheels("audit", wheel(tmp_path, members), "--gfx=gfx942")
    assert (run.status, "fall back" in run.out) == (0, False)
    assert "yes, if ROCm supports this GPU: it compiles its kernels at run time" in run.out


def test_hiprtc_excuses_neither_a_declared_library_nor_a_wheel_that_only_bundles_or_links_it(tmp_path):
    calling = library(needed=["libhiprtc.so.7"], sections={".rodata": b"hiprtcCompileProgram\0"})
    members = {"a.so": calling} | recorded(gfx=["gfx942"], gpu_libraries=["a.so"])
    Audit(wheel(tmp_path, members)).has_faults("no-gpu-code: a.so lacks code for gfx942. It compiles its kernels at")
    members = {"a.so": library(), "librocfft.so.0": calling, "only_links.so": library(needed=["libhiprtc.so.7"])}
    Audit(wheel(tmp_path, members), "--gfx=gfx942").has_faults("no-gpu-code")


def extensions(*abis):
    return {f"a.{abi}{'-x86_64-linux-gnu' * abi.startswith('cpython')}.so": library() for abi in abis}


@pytest.mark.parametrize(
    ("tag", "members", "python", "faults"),
    [
        ("cp310-abi3", extensions("abi3"), "3.10 and later", 0),
        ("cp310-abi3", extensions("abi3") | metadata("Requires-Python: >=3.11.2,<3.15"), "3.11 to 3.14", 0),
        ("cp311-abi3", extensions("cpython-313"), "3.13", 1),
        ("cp311-abi3", extensions("cpython-311"), "3.11", 1),
        ("cp311-abi3", extensions("cpython-313", "abi3"), "3.11 and later", 0),
        ("cp314-cp314t", extensions("cpython-314t"), "3.14t", 0),
        ("cp312-none", extensions("cpython-313"), None, 1),
        ("py3-none", extensions("cpython-313"), "3.13", 1),
        ("py3-none", extensions("cpython-313") | metadata("Requires-Python: ==3.13.*"), "3.13", 0),
        ("py3-none", {"a.py": ""}, "any", 0),
    ],
)
def test_the_tags_are_held_to_the_names_of_extensions(tmp_path, tag, members, python, faults):
    audit = Audit(wheel(tmp_path, members, tag=f"{tag}-linux_x86_64"))
    assert audit.has_faults(*["platform-tag: Its tag says"] * faults).wheels[0]["python"] == python


def test_abi3_on_windows_is_held_to_the_dll_and_its_symbols(tmp_path):
    def audit(content):
        return Audit(wheel(tmp_path, {"a.pyd": content}, tag="cp311-abi3-win_amd64"))

    audit(dll({}, ["python313.dll"])).has_faults("platform-tag: Its tag says cp311-abi3, and a.pyd is for cp313.")
    plain = dll({".rdata": struct.pack("<QQ", 0x2010, 0) + b"\0\0PyModule_Add\0"}, ["python3.dll"])
    audit(plain).has_faults()
    entry = struct.pack("<12xI", 0x1029)
    audit(plain.replace(entry, struct.pack("<I", 0x2000) + entry[4:])).has_faults(
        "platform-tag: Its tag says abi3 from"
    )


def test_the_table_of_the_stable_abi_is_abi3infos(tmp_path):
    (package,) = download_wheels(tmp_path, ABI3INFO, "3.13")
    command = [sys.executable, REPOSITORY / "tools/stable_abi.py"]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package)})
    assert written == (REPOSITORY / "drivers/rocm_wheels/wheel/audit/stable_abi.txt").read_bytes()


def test_copies_of_a_library_get_a_note_with_the_waste(tmp_path):
    content = library(["gfx942"], sections={".text": bytes(100_000)})
    members = dict.fromkeys(["libk.so", "libk.so.1", "lib/libk.so.1.2"], content)
    members["libother.so"] = library(["gfx942"], sections={".text": b"1" * 100_000})
    (note,) = Audit(wheel(tmp_path, members)).has_faults().notes
    waste = f"{2 * len(content) / 1000:.1f} kB"
    assert note.startswith(
        f"duplicate-library: lib/libk.so.1.2 is also there as libk.so, libk.so.1. That wastes {waste}"
    )
