"""Which GPUs a wheel serves."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.gpu_lists import read_targets
from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE, Expected
from rocm_wheels.wheel.audit.report import audit_wheel
from tests.support.audits import Audit, rocm_wheels
from tests.support.gpu_files import aks2, code_object, dll, kpack, library, marker, raw_bundle, wheel, zipped

BOTH = ["gfx942", "gfx1100"]
LABEL = "hipv4-amdgcn-amd-amdhsa--"
IMAGES = "p/lib/aotriton.images"


def recorded(**record):
    return {f"{{info}}/{PROVENANCE_FILE}": json.dumps({"version": 1, **record})}


@pytest.mark.parametrize(
    ("has", "gfx", "faults"),
    [
        (["gfx942"], "MI300X", []),
        (["gfx942"], "gfx942:xnack+", []),
        (["gfx942:xnack+"], "gfx942", ["missing-target: p/a.so lacks code for gfx942. It has gfx942:xnack+"]),
        (["gfx90a:xnack+", "gfx90a:xnack-"], "gfx90a", []),
        (["gfx90a:xnack+", "gfx90a:xnack-"], "gfx90a:xnack-", []),
        (["gfx11-generic"], "gfx110X gfx1151", []),
        (["gfx11-generic"], "gfx1100,gfx1200", ["missing-target: p/a.so lacks code for gfx1200."]),
        (["gfx1100"], "gfx11-generic", ["missing-target: p/a.so lacks code for gfx11-generic."]),
        (["gfx942", "gfx950"], "gfx9-4-generic", []),
        (["gfx9-4-generic"], "gfx90a,gfx950:xnack-", ["missing-target: p/a.so lacks code for gfx90a."]),
        (["gfx942", "unknown-0xee"], "gfx942", []),
    ],
)
def test_coverage_is_judged_by_full_target_id(tmp_path, has, gfx, faults):
    Audit(wheel(tmp_path, {"p/a.so": library(has)}), "--gfx", gfx).has_faults(*faults)


@pytest.mark.parametrize("flags", [[], ["--gfx=gfx942;gfx1100"]])
def test_one_library_cannot_stand_in_for_another(tmp_path, flags):
    path = wheel(tmp_path, {"p/a.so": library(BOTH), "p/b.so": library(["gfx942"]), "p/host.so": library()})
    Audit(path, *flags).has_faults("missing-target: p/b.so lacks code for gfx1100.")


def test_builds_for_several_rocm_versions_may_differ_unless_targets_are_asked_for(tmp_path):
    path = wheel(tmp_path, {"p/lib_rocm64.so": library(["gfx942"]), "p/lib_rocm714.so": library(BOTH)})
    Audit(path).has_faults()
    Audit(path, "--gfx=gfx942,gfx1100").has_faults("missing-target: p/lib_rocm64.so")


@pytest.mark.parametrize(
    ("bundles", "lacks"),
    [
        ([{"gfx942": ["a", "b"], "gfx1100": ["a"]}], ["1 of its 2 kernels for gfx1100, such as b."]),
        ([{"gfx942": ["a"], "gfx1100": []}], ["1 of its 1 kernel for gfx1100, such as a."]),
        ([BOTH, ["gfx942"]], ["1 of its 2 kernels for gfx1100, such as k."]),
        ([BOTH, {"gfx1100": []}], ["1 code object for gfx942."]),
        ([{"gfx942": ["a"], "gfx1100": ["b"]}], ["1 of its 2 kernels for gfx942", "1 of its 2 kernels for gfx1100"]),
        ([BOTH, ["gfx9-4-generic", "gfx11-generic"]], []),
        ([{"gfx942": ["_Z4sortILi64EEvv"], "gfx1100": ["_Z4sortILi32EEvv"]}], []),
        (
            [{"gfx942": ["_Z4sortIfEvv", "_Z4sortIdEvv"], "gfx1100": ["_Z4sortIfEvv"]}],
            ["1 of its 2 kernels for gfx1100, such as sort."],
        ),
    ],
)
def test_a_target_that_is_there_in_name_must_have_every_kernel(tmp_path, bundles, lacks):
    audit = Audit(wheel(tmp_path, {"p/a.so": library(*bundles)}), "--gfx=gfx942,gfx1100")
    audit.has_faults(*(f"missing-kernels: p/a.so lacks {it}" for it in lacks))


PROCESSORS = st.sampled_from(["gfx942", "gfx950", "gfx1100"])


@given(st.lists(st.dictionaries(PROCESSORS, st.sets(st.sampled_from("abc")), min_size=1), min_size=1, max_size=3))
def test_a_library_is_sound_just_when_every_file_gives_every_target_the_same_kernels(tmp_path_factory, bundles):
    targets = set().union(*bundles)
    is_even = all(it.keys() == targets and len(set(map(frozenset, it.values()))) == 1 for it in bundles)
    path = wheel(tmp_path_factory.getbasetemp() / "even", {"p/a.so": library(*bundles)})
    audit = Audit(path)
    assert bool(audit.faults) != is_even
    assert audit.kernels == {"p/a.so": {gfx: sum(len(it.get(gfx, ())) for it in bundles) for gfx in targets}}


def test_the_code_object_is_believed_over_its_label(tmp_path):
    entries = {f"{LABEL}gfx950": code_object("gfx942"), f"{LABEL}gfx1100": b""}
    Audit(wheel(tmp_path, {"p/a.so": library(raw_bundle(entries))}), "--gfx=gfx942,gfx950").has_faults(
        "wrong-label: In p/a.so, an entry labelled gfx1100 holds no code object.",
        "wrong-label: In p/a.so, an entry labelled gfx950 holds code for gfx942.",
        "missing-target: p/a.so lacks code for gfx950.",
    )


def test_what_serves_some_targets_by_design_gets_notes(tmp_path):
    members = {
        "p/a.so": library(BOTH),
        "p/lib/libhipblaslt.so": library(["gfx942", "gfx950"]),
        "p/lib/hipblaslt/library/a.hsaco": code_object("gfx90a"),
        "p/spirv.so": library(raw_bundle({"hip-spirv64-amd-amdhsa--amdgcnspirv": b"\3\2#\7"})),
    }
    audit = Audit(wheel(tmp_path, members), "--gfx=gfx942,gfx1100").has_faults()
    assert [note.split()[1] for note in audit.notes] == sorted(members)[1:]


@pytest.mark.parametrize(
    ("member", "content"),
    [
        ("p/lib/librocblas.so.5", library(["gfx942"])),
        ("p/lib/rocblas/library/a.hsaco", code_object("gfx942")),
        ("p/librocm_ops.so", library(["gfx942"])),
    ],
    ids=["rocblas", "its kernels", "own"],
)
def test_a_library_that_is_not_partial_by_design_must_serve_the_request(tmp_path, member, content):
    path = wheel(tmp_path, {"p/a.so": library(BOTH), member: content})
    Audit(path, "--gfx=gfx942,gfx1100").has_faults(f"missing-target: {member} lacks code for gfx1100.")
    assert bool(Audit(path).faults) == ("rocblas" not in member)


@pytest.mark.parametrize("bundles", [[{"gfx942": "ab", "gfx1100": ""}], [BOTH, ["gfx942"]]])
def test_kernels_are_compared_with_targets_that_were_not_asked_about(tmp_path, bundles):
    path = wheel(tmp_path, {"p/a.so": library(*bundles)})
    Audit(path, "--gfx=gfx1100").has_faults("missing-kernels: p/a.so lacks")
    Audit(path, "--gfx=gfx942", "--allow=unrequested-target").has_faults()


@pytest.mark.parametrize("flags", [[], ["--gfx=gfx1100,gfx1151"]])
def test_a_specific_entry_hides_the_generic_one(tmp_path, flags):
    path = wheel(tmp_path, {"p/a.so": library({"gfx11-generic": "ab", "gfx1100": ""})})
    Audit(path, *flags).has_faults("missing-kernels: p/a.so lacks 2 of its 2 kernels for gfx1100, such")


@pytest.mark.parametrize(("wide", "narrow"), [("gfx11-generic", "gfx1100"), ("gfx942", "gfx942:xnack+")])
def test_a_library_must_serve_all_of_anothers_target(tmp_path, wide, narrow):
    path = wheel(tmp_path, {"p/a.so": library([wide]), "p/b.so": library([narrow])})
    Audit(path).has_faults(f"missing-target: p/b.so lacks code for {wide}.")


def test_a_library_with_no_kernel_passes_only_beside_one_that_has_some(tmp_path):
    members = {"p/a.so": library({"gfx942": []})}
    finding = "missing-kernels: p/a.so has code objects for gfx942, and no kernel in them."
    Audit(wheel(tmp_path, members), "--gfx=gfx942").has_faults(finding)
    members["p/b.so"] = library(["gfx942"])
    assert Audit(wheel(tmp_path, members), "--gfx=gfx942").has_faults().notes == [finding]


@pytest.mark.parametrize("flags", [[], ["--gfx=gfx942,gfx1100"]])
def test_loose_files_and_archives_need_kernels_for_each_target(tmp_path, flags):
    full, empty, other = code_object("gfx942", "abc"), code_object("gfx1100", ""), code_object("gfx1100", "a")
    Audit(wheel(tmp_path, {"p/a.co": full, "p/b.co": other}), *flags).has_faults()
    Audit(wheel(tmp_path, {"p/a.co": full, "p/b.co": empty}), *flags).has_faults("missing-kernels: p/* has code")
    first, second = {("lib/a#0", "gfx942"): full}, {("lib/a#0", "gfx1100"): other}
    for members in ({"a.kpack": kpack(first | second)}, {"a.kpack": kpack(first), "b.kpack": kpack(second)}):
        Audit(wheel(tmp_path, members), *flags).has_faults(
            "missing-kernels: lib/a lacks 2 of its 3 kernels for gfx1100"
        )


@pytest.mark.parametrize(("label", "target"), [("gfx942:xnack+", "gfx942"), ("gfx942", "gfx942:xnack+")])
def test_a_label_must_have_the_features_of_a_code_object_that_states_them(tmp_path, label, target):
    code = code_object(target)
    Audit(wheel(tmp_path, {"a.so": library(raw_bundle({LABEL + label: code}))})).has_faults("wrong-label")
    version_3 = code[:8] + b"\1" + code[9:]
    Audit(wheel(tmp_path, {"a.so": library(raw_bundle({LABEL + label: version_3}))})).has_faults()


def test_images_are_held_to_the_request_by_whole_packs(tmp_path):
    def images(*targets):
        return {f"{IMAGES}/amd-{it}/a.aks2": aks2([code_object(it)]) for it in targets}

    Audit(wheel(tmp_path, images("gfx942")), "--gfx=gfx1030").has_faults("missing-target")
    code, record = {"p/a.so": library(["gfx1100"])}, recorded(gfx=["gfx1100"], gpu_libraries=["p/a.so"])
    Audit(wheel(tmp_path, code | record | images("gfx1100", "gfx1151"))).has_faults()
    Audit(wheel(tmp_path, code | record | images("gfx1100", "gfx942"))).has_faults("unrequested-target")
    Audit(wheel(tmp_path, code | images("gfx1100", "gfx942")), "--gfx=gfx1100").has_faults()
    (note,) = Audit(wheel(tmp_path, code | images("gfx942"))).has_faults().notes
    assert note.startswith("missing-images: It has no AOTriton images for gfx1100,")


def test_only_the_parts_of_a_split_wheel_are_left_to_its_report(tmp_path):
    wheel(tmp_path, {"a.so": library(sections={".rocm_kpack_ref": marker("a", "a.kpack")})})
    parts = {"a.kpack": kpack({("a#0", "gfx942"): code_object("gfx942")}), "rocblas/a.co": code_object("gfx950")}
    wheel(tmp_path, parts, "device")
    Audit(tmp_path, "--gfx=gfx942").has_faults()
    for members in ({"q.co": code_object("gfx950")}, {"q.kpack": kpack({("q#0", "gfx950"): code_object("gfx950")})}):
        wheel(tmp_path, members, "q")
        Audit(tmp_path, "--gfx=gfx942").has_faults("missing-target: q.")


def test_each_source_is_shown_with_its_project(tmp_path):
    record = recorded(sources=[{"name": "xla", "description": "a checkout outside git"}])
    assert Audit(wheel(tmp_path, {"p.py": ""} | record)).wheels[0]["provenance"] == [
        "source of xla: a checkout outside git"
    ]


def test_loose_files_must_cover_the_request_when_they_are_all_there_is(tmp_path):
    path = wheel(tmp_path, {"p/a.co": code_object("gfx942"), "p/b.co": code_object("gfx950")})
    Audit(path, "--gfx=gfx942,gfx950").has_faults()
    Audit(path, "--gfx=gfx942,gfx950,gfx1100").has_faults("missing-target: p/* lacks code for gfx1100.")


def test_a_wheel_that_fell_back_to_the_cpu_fails_alone_and_in_a_set(tmp_path):
    cpu = wheel(tmp_path, {"vision/_C.so": library()}, "vision")
    Audit(cpu).has_faults()
    Audit(cpu, "--gfx=gfx942").has_faults("no-gpu-code: It lacks code for gfx942. It has no GPU code at all")
    Audit(wheel(tmp_path / "named", {"a.so": library()}, version="1+rocm7")).has_faults("no-gpu-code: Its name says")

    wheel(tmp_path, {"p/a.so": library(["gfx942"])})
    wheel(tmp_path, {"triton/a.so": library()}, "triton")
    wheel(tmp_path, {"audio/a.so": library(needed=["libamdhip64.so.7"])}, "audio")
    pure = wheel(tmp_path, {"pure.py": ""}, "pure")
    Audit(pure, "--gfx=gfx942").has_faults("no-gpu-code")
    audit = Audit(*tmp_path.glob("*.whl"), "--gfx=gfx942")
    assert [it["name"] for it in audit.wheels if it["verdict"] != "sound"] == [cpu.name]


@pytest.mark.parametrize(("hip", "faults"), [("None", ["no-gpu-code: This torch was built without"]), ("'7.1'", [])])
def test_a_torch_without_rocm_is_found_with_no_target_named(tmp_path, hip, faults):
    """Such a wheel reached a ROCm index in ROCm/TheRock#3628."""
    Audit(wheel(tmp_path, {"torch/version.py": f"hip: Optional[str] = {hip}\n"}, "torch")).has_faults(*faults)


@pytest.mark.parametrize(
    ("members", "expected", "fault"),
    [
        ({"a.so": [["gfx942"]], "b.so": []}, {"gpu_libraries": ["*.so"]}, "b.so lacks code for gfx942. It has no GPU"),
        ({"a.so": [["gfx942"]]}, {"gpu_libraries": ["a.so", "b*.so"]}, "Nothing in it matches 'b*.so'"),
        ({"a.so": [["gfx942"]]}, {"gpu_libraries": []}, "a.so holds code for gfx942, and is not in `gpu_libraries`"),
        ({"\x1b[2J.so": []}, {"gpu_libraries": ["*.so"]}, "\\x1b[2J.so lacks"),
        ({"a.so": [["gfx942"]]}, {"gpu_libraries": ["a.so"], "image_processors": ["gfx942"]}, "It has no AOTriton"),
    ],
)
def test_a_build_declares_where_its_gpu_code_is(tmp_path, members, expected, fault):
    path = wheel(tmp_path, {name: library(*bundles) for name, bundles in members.items()})
    faults = audit_wheel(path, path.name, Expected(["gfx942"], **expected)).faults
    (found,) = (it for it in faults if "control character" not in it)
    assert found.startswith(fault)


@pytest.mark.parametrize(
    ("main", "other", "faults"),
    [
        ([BOTH, ["gfx942"]], [["gfx942"]], []),
        ([["gfx942"]], [], ["missing-target: lib/main.so lacks code for gfx1100"]),
        ([BOTH], [["gfx950"]], ["unrequested-target: lib/other.so holds code for gfx950"]),
    ],
)
def test_the_record_of_a_build_is_applied_and_lets_partial_libraries_be_uneven(tmp_path, main, other, faults):
    record = recorded(gfx=BOTH, gpu_libraries=["lib/main.so"], partial_gpu_libraries=["lib/*"])
    Audit(wheel(tmp_path, {"lib/main.so": library(*main), "lib/other.so": library(*other)} | record)).has_faults(
        *faults
    )


def test_other_targets_than_the_recorded_ones_can_be_asked_about(tmp_path):
    path = wheel(tmp_path, {"a.so": library(BOTH)} | recorded(gfx=BOTH, gpu_libraries=["a.so"]))
    audit = Audit(path, "--gfx=gfx942,gfx950").has_faults("missing-target")
    assert audit.faults[0].endswith("use a wheel that was built for your GPU.")
    host_only = wheel(tmp_path, {"a.so": library()} | recorded(gfx=BOTH, gpu_libraries=[]))
    Audit(host_only).has_faults()
    Audit(host_only, "--gfx=gfx942").has_faults("no-gpu-code")


@pytest.mark.parametrize(("declared", "status"), [([], 0), (["a.so"], 1), (None, 1)])
def test_a_set_may_hold_a_wheel_that_declared_no_gpu_code(tmp_path, declared, status):
    """The release workflow audits each family's folder in this way."""
    wheel(tmp_path, {"b.so": library(["gfx942"])}, "kernels")
    wheel(tmp_path, {"a.so": library()} | recorded(gfx=["gfx942"], gpu_libraries=declared), "helper", "1+rocm7.1")
    assert rocm_wheels("audit", "--gfx=gfx942", tmp_path).status == status


@pytest.mark.parametrize("pack", [lambda it: it, lambda it: zipped({"functional": it})], ids=["aks2", "zip"])
def test_a_family_folder_counts_for_the_members_whose_images_it_holds(tmp_path, pack):
    images = {f"{IMAGES}/amd-gfx11xx/flash/{i}": pack(aks2([code_object("gfx1100"), b""])) for i in "ab"}
    path = wheel(tmp_path, {"p/a.so": library(["gfx11-generic", "gfx1030"])} | images)
    audit = Audit(path, "--gfx=gfx1100,gfx1030").has_faults()
    assert audit.kernels[f"{IMAGES}/*"] == {"gfx1100": 2}
    assert audit.notes == ["feature-off: It has no flash attention for gfx1030, which AOTriton does not serve."]
    Audit(path, "--gfx=gfx1151,gfx1030").has_faults("missing-images: It has no AOTriton images for gfx1151,")


def test_a_feature_that_the_build_turned_off_is_in_every_report(tmp_path):
    features = [
        {"name": "flash attention", "target": "gfx1030", "enabled": False, "reason": "AOTriton has no kernels"},
        {"name": "flash attention", "target": "gfx942", "enabled": True, "reason": ""},
    ]
    record = recorded(
        gfx=["gfx1030", "gfx942"], gpu_libraries=["p/a.so"], image_processors=["gfx942"], features=features
    )
    members = {"p/a.so": library(["gfx1030", "gfx942"])} | record
    path = wheel(tmp_path, members | {f"{IMAGES}/amd-gfx942/a.aks2": aks2([code_object("gfx942")])})
    sentence = "flash attention is off for gfx1030: AOTriton has no kernels."
    assert Audit(path).has_faults().notes == [f"feature-off: {sentence}"]
    text = rocm_wheels("audit", path, "--html", tmp_path / "page.html").out
    for report in (text, (tmp_path / "page.html").read_text()):
        assert sentence in report
        assert "flash attention is on for gfx942" in report
    Audit(wheel(tmp_path, members)).has_faults("missing-images: It has no AOTriton images for gfx942,")


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 1, "gfx": "gfx942"}', '{"version": 1, "features": [1]}'])
def test_a_damaged_record_is_a_fault(tmp_path, text):
    path = wheel(tmp_path, {"p.py": "", f"{{info}}/{PROVENANCE_FILE}": text})
    Audit(path).has_faults(f"metadata: p-1.0.dist-info/{PROVENANCE_FILE} is damaged")


@pytest.mark.parametrize("scheme", ["none", "zstd-per-kernel"])
@pytest.mark.parametrize("is_windows", [False, True])
def test_a_split_library_is_judged_with_its_device_wheels(tmp_path, scheme, is_windows):
    tag = "cp313-cp313-" + ("win_amd64" if is_windows else "linux_x86_64")

    def device(gfx, *files, folder="p/.kpack"):
        entries = {(f"lib/a#{index}", gfx): code_object(gfx, kernels) for index, kernels in enumerate(files)}
        return wheel(tmp_path, {f"{folder}/p_{gfx}.kpack": kpack(entries, scheme)}, f"device_{gfx}", tag=tag)

    reference = marker("lib/a", "../.kpack/p_@GFXARCH@.kpack")
    stale = b"left over"
    elf = library(stale, sections={".rocm_kpack_ref": reference})
    host = wheel(tmp_path, {"p/lib/a": dll({".hip_fat": stale, ".kpackrf": reference}) if is_windows else elf}, tag=tag)
    Audit(host).has_faults("missing-kpack: p/lib/a keeps its GPU code in ../.kpack/p_@GFXARCH@.kpack")

    Audit(device("gfx942", "ab", "c"), "--gfx=gfx942").has_faults()
    Audit(tmp_path, "--gfx=gfx942,gfx1100").has_faults("missing-target: p/lib/a lacks code for gfx1100.")
    device("gfx1100", "ab", "c", folder="p/elsewhere")
    Audit(tmp_path, "--gfx=gfx942,gfx1100").has_faults("missing-target: p/lib/a lacks code for gfx1100.")
    device("gfx1100", "ab")
    Audit(tmp_path).has_faults("missing-kernels: p/lib/a lacks 1 of its 3 kernels for gfx1100, such as c.")
    device("gfx1100", "ab", "c")
    assert Audit(tmp_path, "--gfx=gfx942,gfx1100").has_faults().kernels["p/lib/a"] == {"gfx942": 3, "gfx1100": 3}


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("GFX950, gfx942;; gfx942", ["gfx942", "gfx950"]),
        ("['Radeon RX 7900 XTX' MI300X]", ["gfx1100", "gfx942"]),
        ("gfx120X-all gfx90a:xnack-:sramecc+", ["gfx1200", "gfx1201", "gfx90a:sramecc+:xnack-"]),
        ("gfx1170 gfx11-generic", ["gfx11-generic", "gfx1170"]),
    ],
)
def test_targets_are_taken_as_people_write_them(text, targets):
    assert read_targets(text) == targets


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ,", "names no GPU"),
        ("gfx1201X", "Did you mean 'gfx120X'"),
        ("gfx90a:xnack", "xnack\\+, xnack-"),
        ("gfx90a:xnack+:xnack-", "each feature once"),
        ("gfx1100:xnack+", "Write just gfx1100"),
    ],
)
def test_a_wrong_target_is_refused_with_the_way_out(text, reason):
    with pytest.raises(UserError, match=reason):
        read_targets(text)
