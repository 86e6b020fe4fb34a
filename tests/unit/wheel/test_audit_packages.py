"""Whether a wheel installs and loads."""

import json
import zipfile

import pytest

from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE, Expected
from rocm_wheels.wheel.audit.report import audit_wheel
from rocm_wheels.wheel.supplied import is_rocm_library
from tests.support.audits import Audit
from tests.support.gpu_files import LINUX, dll, library, wheel

CODE = {"p/a.py": "x = 1\n"}


@pytest.mark.parametrize("kind", ["runpath", "rpath"])
@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("$ORIGIN:${ORIGIN}/../torch/lib", None),
        ("$ORIGIN:/home/builder/venv/lib", "absolute {} entries: /home/builder/venv/lib."),
        ("$ORIGIN:/opt/rocm/lib", None),
        ("/opt/rocm/lib:/opt/rocm-7.2.0/lib", "absolute {} entries: /opt/rocm-7.2.0/lib."),
        ("/opt/rocm/lib/llvm/lib", "absolute {} entries: /opt/rocm/lib/llvm/lib."),
        ("$ORIGIN:", "empty or relative {} entries: ''."),
        ("lib:$ORIGINAL", "empty or relative {} entries: 'lib', '$ORIGINAL'."),
    ],
)
def test_search_paths_must_start_at_the_library(tmp_path, kind, path, fault):
    """A path that is not relative to $ORIGIN may work only on the build machine (ROCm/TheRock#968)."""
    audit = Audit(wheel(tmp_path, {"p/a.so": library(**{kind: path})}))
    audit.has_faults(*[f"runpath: p/a.so has {fault.format(kind.upper())}"] if fault else [])


def test_every_needed_library_is_accounted_for(tmp_path):
    outside = ["libc.so.6", "libstdc++.so.6", "libpython3.13.so.1.0", "libamdhip64.so.7", "libtorch_hip.so"]
    members = {
        "p-1.0.data/platlib/p/a.so": library(
            needed=[*outside, "libin.so", "libstub.so.1"], runpath="$ORIGIN/../p.libs"
        ),
        "p.libs/libin.so": library(),
    }
    path = wheel(tmp_path, members, requires=["torch"])
    audit = Audit(path).has_faults("missing-library: Nothing here supplies libstub.so.1, needed by p-1.0.data/")
    assert audit.notes == ["no-gpu-code: It has no GPU code."]

    stub = wheel(tmp_path, {"stub/libstub.so.1": library()}, "stub")
    Audit(path, stub).has_faults()
    assert not audit_wheel(path, path.name, Expected(), {stub.name: stub}).faults
    assert not audit_wheel(path, path.name, Expected(external_libraries=["libstub.so.*"])).faults

    cpu_torch = wheel(tmp_path, {"torch/lib/libtorch_cpu.so": library()}, "torch")
    Audit(path, stub, cpu_torch).has_faults("missing-library: Nothing here supplies libtorch_hip.so")


@pytest.mark.parametrize(
    ("binary", "requires", "note"),
    [
        (library(needed=["libin.so"]), [], "unreachable-library: p/a.so needs libin.so"),
        (library(needed=["libc10.so"]), [], "It is torch's, which the wheel does not require"),
        (library(needed=["libx-1a.so"], rpath="$ORIGIN/../my_dep.libs"), ["My.Dep"], "It may come with my-dep"),
    ],
    ids=["preloaded", "torch", "dependency"],
)
def test_a_library_that_may_well_be_found_gets_a_note(tmp_path, binary, requires, note):
    path = wheel(tmp_path, {"p/a.so": binary, "p/libin.so": library()}, requires=requires)
    assert note in Audit(path).has_faults().notes[-1]


def test_windows_imports_are_checked_whatever_their_case(tmp_path):
    needed = [
        "KERNEL32.dll",
        "api-ms-win-crt-heap-l1-1-0.dll",
        "python313.dll",
        "amdhip64_7.dll",
        "IN.dll",
        "libomp140.dll",
    ]
    members = {"p/a.pyd": dll({}, needed), "p/lib/in.dll": dll({})}
    path = wheel(tmp_path, members, tag="cp313-cp313-win_amd64")
    Audit(path).has_faults("missing-library: Nothing here supplies libomp140.dll")


def test_rocms_libraries_are_told_from_lookalikes():
    rocms = ["libMIOpen.so.1", "librocm_sysdeps_drm.so.2", "librocprofiler-sdk.so.1", "libomp.so", "hiprtc0701.dll"]
    others = ["librocksdb.so.9", "libomp.so.5", "libhippo.so", "libtorch_hip.so", "librocm_ops.so"]
    assert list(filter(is_rocm_library, rocms + others)) == rocms


@pytest.mark.parametrize(
    ("platform", "versions", "fault"),
    [
        ("manylinux_2_28_x86_64", {"libc.so.6": "GLIBC_2.28", "libstdc++.so.6": "GLIBCXX_3.4.24"}, None),
        ("manylinux_2_28_x86_64", {"libc.so.6": "GLIBC_2.4", "libm.so.6": "GLIBC_2.29"}, "needs GLIBC_2.29"),
        ("manylinux_2_28_x86_64", {"libstdc++.so.6": "GLIBCXX_3.4.26"}, "allows GLIBCXX_3.4.24 at most"),
        ("manylinux_2_35_x86_64", {"libc.so.6": "GLIBC_ABI_DT_RELR"}, "needs GLIBC_2.36"),
        ("manylinux2014_x86_64.manylinux_2_17_x86_64", {"libc.so.6": "GLIBC_2.18"}, "allows GLIBC_2.17 at most"),
        ("manylinux_2_43_x86_64", {"libm.so.6": "GLIBC_2.43", "libstdc++.so.6": "GLIBCXX_3.4.35"}, None),
        ("manylinux_2_28_x86_64", {"libstdc++-1a2b.so.6": "GLIBCXX_3.4.33"}, None),
        ("musllinux_1_2_x86_64", {"libc.so.6": "GLIBC_2.2.5"}, "allows no GLIBC version"),
        ("linux_x86_64", {"libc.so.6": "GLIBC_2.43"}, None),
        ("linux_aarch64", {}, "p/a.so is for x86_64"),
        ("any", {}, "it holds Linux binaries"),
    ],
)
def test_the_platform_tag_must_allow_the_symbols(tmp_path, platform, versions, fault):
    audit = Audit(wheel(tmp_path, {"p/a.so": library(versions=versions)}, tag=f"py3-none-{platform}"))
    audit.has_faults(*["platform-tag"] * bool(fault))
    assert not fault or fault in audit.faults[0]


ARM = library(machine=183)
CP312, CP313 = (f"cpython-{it}-x86_64-linux-gnu.so" for it in (312, 313))


@pytest.mark.parametrize(
    ("tag", "members", "fault"),
    [
        (LINUX, {"a.so": library(), "gpu.so": library(["gfx942"], machine=183)}, "gpu.so is for aarch64 on Linux"),
        (LINUX, {"a.so": library(), "b.abi3.so": ARM}, "b.abi3.so is for aarch64"),
        (LINUX, {"a.so": library(), "helper_arm.so": ARM, "launcher.exe": dll({})}, None),
        (LINUX, {f"a.{CP313}": library(), f"b.{CP312}": library()}, f"b.{CP312} is for cp312"),
        (LINUX, {f"a.{CP313}": library(), f"a.{CP312}": library()}, None),
        ("cp313-cp313t-linux_x86_64", {f"a.{CP313}": library()}, "Its tag says cp313t"),
        (LINUX, {"a.pyd": dll({})}, "a.pyd is for amd64 on Windows"),
        ("cp313-cp313-win_amd64", {"a.so": library()}, "a.so is for x86_64 on Linux"),
        ("py3-none-any", {"a.pyd": dll({})}, "a.pyd is for amd64 on Windows"),
        ("py3-none-any", {"launcher.exe": dll({}), "managed.dll": dll({})}, None),
    ],
)
def test_one_binary_that_suits_the_tag_excuses_no_other(tmp_path, tag, members, fault):
    audit = Audit(wheel(tmp_path, members, tag=tag)).has_faults(*["platform-tag"] * bool(fault))
    assert not fault or fault in audit.faults[0]


def test_an_extension_for_another_python_or_with_no_content_is_a_fault(tmp_path):
    members = {"p/a.cpython-312-x86_64-linux-gnu.so": library(), "p/b.so": b"", "p/script.so": "INPUT(libb.so.1)"}
    Audit(wheel(tmp_path, members)).has_faults("not-a-library: p/b.so", "platform-tag: Its tag says cp313, and p/a.")


@pytest.mark.parametrize(
    ("tampered", "fault"),
    [
        ({"p/a.py": "x = 2\n"}, "RECORD has another hash for: p/a.py."),
        ({"p/new.py": ""}, "RECORD does not list: p/new.py."),
        ({"p/b.py": None}, "RECORD lists files that the wheel lacks: p/b.py."),
        ({"{info}/RECORD": None}, "It has no .dist-info/RECORD"),
    ],
)
def test_members_must_be_what_record_says(tmp_path, tampered, fault):
    Audit(wheel(tmp_path, CODE | {"p/b.py": ""}, tampered=tampered)).has_faults(f"record: {fault}")


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("\n", "\r\n\r\n", []),
        (",6\n", ",7\n", ["record: RECORD has another size for: p/a.py."]),
        ('a.py",sha256', 'a.py",md5', ["record: RECORD has no SHA-256 or stronger hash for: p/a.py."]),
    ],
)
def test_record_is_read_as_the_wheel_format_defines_it(tmp_path, old, new, faults):
    with zipfile.ZipFile(wheel(tmp_path, CODE)) as archive:
        record = archive.read("p-1.0.dist-info/RECORD").decode()
    Audit(wheel(tmp_path, CODE, tampered={"{info}/RECORD": record.replace(old, new)})).has_faults(*faults)


def test_names_that_lead_elsewhere_or_occur_twice_are_faults(tmp_path):
    path = wheel(tmp_path, CODE | {"../up.py": "", "/abs.py": "", "p/..fine": ""})
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("p/a.py", CODE["p/a.py"])
    Audit(path).has_faults(
        "member-name: These names may lead out of site-packages: ../up.py, /abs.py.",
        "member-name: It holds more than one of: p/a.py.",
    )


def test_a_generated_file_that_was_left_out_is_missed_though_record_is_right(tmp_path):
    """torch shipped without its generated _rocm_init.py in ROCm/TheRock#6965."""
    torch = {"torch/__init__.py": ""}
    Audit(wheel(tmp_path, torch, "torch")).has_faults()
    Audit(wheel(tmp_path, torch | {"torch/_rocm_init.py": ""}, "torch", requires=["rocm[libraries]"])).has_faults()
    path = wheel(tmp_path, torch, "torch", requires=["rocm[libraries]"])
    Audit(path).has_faults("missing-member: It lacks torch/_rocm_init.py")

    record = {f"{{info}}/{PROVENANCE_FILE}": json.dumps({"version": 1, "required_members": ["p/made*.py"]})}
    Audit(wheel(tmp_path, CODE | record | {"p/made.py": ""})).has_faults()
    Audit(wheel(tmp_path, CODE | record)).has_faults("missing-member: It lacks p/made*.py")


def test_a_wheel_of_metadata_alone_is_a_fault(tmp_path):
    Audit(wheel(tmp_path, {})).has_faults("empty-wheel: It should hold a package, and holds only 3 files of metadata.")


@pytest.mark.parametrize(
    ("member", "text", "fault"),
    [
        ("METADATA", "Name: P\nVersion: 1.0.0\n\nVersion: 2 is in the description", None),
        ("METADATA", "Name: p\nVersion: 1.0+git1a", "the version '1.0+git1a' in its METADATA, and 1.0 in its file"),
        ("METADATA", "Name: p\nVersion: 1.0+rocm7+git1a", "'1.0+rocm7+git1a' in its METADATA, which PEP 440 does not"),
        ("METADATA", "Name: q\nVersion: 1.0", "the project 'q' in its METADATA, and p in its file name"),
        ("METADATA", "Name: p\nVersion: 1.0\nRequires-Dist: b==1+a+b", "requires 'b==1+a+b', which pip cannot read"),
        ("WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any", "the tags py3-none-any in its WHEEL, and cp313-"),
        pytest.param("METADATA", f"Name: p\nVersion: 1\nRequires-Dist: b=={'9' * 5000}", "pip cannot read", id="long"),
        ("WHEEL", "Wheel-Version: 1.0\nTag: nonsense", "the tags nonsense in its WHEEL"),
    ],
)
def test_the_file_name_and_the_metadata_must_agree_and_be_valid(tmp_path, member, text, fault):
    audit = Audit(wheel(tmp_path, CODE | {f"{{info}}/{member}": text})).has_faults(*["metadata"] * bool(fault))
    assert not fault or fault in audit.faults[0]


def test_a_file_name_with_two_plus_signs_is_a_fault(tmp_path):
    """Appending a second local suffix gives an invalid version (ROCm/pytorch#2500)."""
    path = wheel(tmp_path, CODE)
    renamed = path.rename(tmp_path / "p-1.0+rocm7+git1a-py3-none-any.whl")
    Audit(renamed).has_faults(f"metadata: {renamed.name} is not a name that pip accepts")


@pytest.mark.parametrize(
    ("pin", "versions", "is_met"),
    [
        ("Tri_ton==3.3+rocm7", ["3.3+rocm7.git1a"], False),
        ("tri-ton==3.3", ["3.3.dev1"], False),
        ("tri-ton==3.3", ["3.3+rocm7"], True),
        ("tri-ton>=3", ["3.4.dev1"], True),
        ("tri-ton==3.3", ["3.2", "3.3"], True),
        ("tri-ton==1; extra == 'old'", ["3.3"], True),
        ("tri-ton==1; python_version < '3.13' or sys_platform == 'win32'", ["3.3"], True),
        ("tri-ton==1; platform_machine == 'x86_64' and python_version == '3.13'", ["3.3"], False),
    ],
)
def test_a_set_must_satisfy_its_own_pins(tmp_path, pin, versions, is_met):
    wheel(tmp_path, CODE, requires=[pin])
    for version in versions:
        wheel(tmp_path, {"triton.py": ""}, "tri_ton", version)
    audit = Audit(tmp_path).has_faults(*[f"pin: It requires {pin.partition(';')[0]}"] * (not is_met))
    assert is_met or audit.faults[0].endswith(f" is {versions[0]}.")


def test_pins_on_one_project_must_agree_in_some_choice_of_wheels(tmp_path):
    for version in ("1.0", "2.0"):
        wheel(tmp_path, CODE, "b", version)
    wheel(tmp_path, CODE, "a", requires=["b==1.0"])
    wheel(tmp_path, CODE, "c", "2.0", requires=["b==2.0"])
    Audit(tmp_path).has_faults("pin: It requires b==1.0, and no version here suits all of a, c.", "pin")
    wheel(tmp_path, CODE, "c", "1.0", requires=["b==1.0"])
    Audit(tmp_path).has_faults()


@pytest.mark.parametrize(
    ("tag", "fits"),
    [
        ("cp313-cp313-linux_x86_64", True),
        ("cp39-abi3-manylinux2014_x86_64", True),
        ("py3-none-manylinux_2_17_x86_64", True),
        ("cp314-abi3-linux_x86_64", False),
        ("cp312-cp312-linux_x86_64", False),
        ("cp313-cp313t-linux_x86_64", False),
        ("cp313-cp313-win_amd64", False),
        ("py3-none-manylinux_2_28_aarch64", False),
        ("py3-none-musllinux_1_2_x86_64", False),
    ],
)
def test_only_a_wheel_for_the_same_python_and_system_meets_a_pin_or_supplies_a_library(tmp_path, tag, fits):
    wheel(tmp_path, {"a.so": library(needed=["libb.so"])}, "a", requires=["b==1.0"])
    supplier = {"libb.so": "INPUT(libb.so.1)"}
    wheel(tmp_path, supplier, "b", tag=tag)
    Audit(tmp_path).has_faults(*[] if fits else ["missing-library", "pin: It requires b==1.0, which is here only for"])
    wheel(tmp_path, supplier, "b")
    Audit(tmp_path).has_faults()


def test_a_pin_that_no_public_index_can_meet_is_noted(tmp_path):
    wheel(tmp_path, CODE, requires=["triton==3.3+rocm7", "numpy==2"])
    wheel(tmp_path, {"triton.py": ""}, "pytorch_triton_rocm", "3.3+rocm7")
    (note,) = [note for note in Audit(tmp_path).has_faults().notes if note.startswith("pin")]
    assert "triton==3.3+rocm7, which is not among these wheels" in note
