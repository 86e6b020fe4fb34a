"""Extensions of stand-ins that are laid out as PyTorch's and AMD's prebuilt wheels of torch are."""

import pytest

from rocm_wheels.base.errors import UserError
from tests.support.files import write_wheel
from tests.support.finishing import dynamic_of, loading, members_of, record_in
from tests.support.projects import SCRIPT_BACKEND

VERSION = {"torch/version.py": "hip: Optional[str] = '7.1.25424'\n"}
# An extension links torch's library and the HIP runtime that is in the folder $ROCM.
EXTENSION = """
    library libtorch_hip.so 'int hipInit(); int torch() { return hipInit(0); }' -L$ROCM -lamdhip64 $TORCH_FLAGS
    library ext.so 'int torch(), hipInit(); int answer() { return torch() + hipInit(0); }' -L$ROCM -lamdhip64 \\
      ./libtorch_hip.so $FLAGS
"""
# PyTorch's build drops the version from each bundled library's file name and from its users, but not from its soname.
BUNDLING = f"""
    for name in amdhip64.so.7 gomp.so.1; do library lib$name 'int hipInit() {{ return 21; }}'; done
    mv libamdhip64.so.7 libamdhip64.so; mv libgomp.so.1 libgomp.so
    mkdir renamed; (cd renamed; library libamdhip64.so 'int hipInit() {{}}')
    ROCM=. FLAGS=./libgomp.so
    {EXTENSION}
    library libtorch_hip.so 'int hipInit(); int torch() {{ return hipInit(0); }}' -Lrenamed -lamdhip64 \\
      '-Wl,--disable-new-dtags,-rpath,$ORIGIN'
"""
LOADED_RUNTIMES = """
import ext
assert ext.answer() == 42
files = {line.split()[-1].rpartition("site-packages/")[2] for line in open("/proc/self/maps") if "libamdhip64" in line}
assert files == {"torch/lib/libamdhip64.so"}, files
"""


def torch_of(finisher, built, *libraries, members=None, requires=()):
    members = {"torch/__init__.py": "", **VERSION, **(members or {})}
    return finisher.built("torch", members | {f"torch/lib/{name}": built[name] for name in libraries}, requires)


def extension_of(finisher, built, *dependencies, first=""):
    members = {"ext/__init__.py": first + loading("ext.so"), "ext/ext.so": built["ext.so"]}
    return finisher.finish(finisher.built("ext", members, requires=["torch"]), *dependencies)


def metadata_of(wheel):
    return members_of(wheel)["ext-1.0.dist-info/METADATA"].decode()


def test_with_pytorchs_wheel_the_only_rocm_is_the_one_in_torch_even_if_the_extension_loads_first(finisher):
    built = finisher.compile(BUNDLING)
    torch = torch_of(finisher, built, "libtorch_hip.so", "libamdhip64.so", "libgomp.so", requires=["triton-rocm"])
    # Triton has a copy of the runtime too, which is not the one to use.
    triton = finisher.built("triton_rocm", {"triton/backends/amd/lib/libamdhip64.so": built["libamdhip64.so"]})
    wheel = extension_of(finisher, built, triton, torch)

    assert [name for name in members_of(wheel) if ".so" in name] == ["ext/ext.so"]
    assert dynamic_of(members_of(wheel)["ext/ext.so"])["rpath"] == ["$ORIGIN/../torch/lib"]
    suppliers = record_in(wheel, "rocm_provenance.json")["libraries"]["from_dependencies"]
    assert suppliers == dict.fromkeys(["libamdhip64.so", "libgomp.so", "libtorch_hip.so"], "torch")
    assert "Requires-External" not in metadata_of(wheel)
    assert f"installed: {triton.name}" in finisher.check(wheel, torch, triton, script=LOADED_RUNTIMES)


def test_a_file_in_torch_with_another_soname_is_not_taken_for_the_library(finisher):
    built = finisher.compile(f"ROCM=/opt/rocm/lib\n{EXTENSION}\nlibrary libamdhip64.so.6 ''")
    torch = torch_of(
        finisher, built, "libtorch_hip.so", members={"torch/lib/libamdhip64.so": built["libamdhip64.so.6"]}
    )
    libraries = record_in(extension_of(finisher, built, torch), "rocm_provenance.json")["libraries"]
    assert libraries["from_rocm"] == ["libamdhip64.so.7"]


def test_with_amds_lightweight_wheel_rocm_is_the_systems(finisher):
    built = finisher.compile(f"ROCM=/opt/rocm/lib\nlibrary libmagma.so ''\nFLAGS=./libmagma.so\n{EXTENSION}")
    torch = torch_of(finisher, built, "libtorch_hip.so", "libmagma.so")
    wheel = extension_of(finisher, built, torch)
    libraries = record_in(wheel, "rocm_provenance.json")["libraries"]
    assert (libraries["bundled"], libraries["from_rocm"]) == ([], ["libamdhip64.so.7"])
    assert "Requires-External: ROCm (>=7." in metadata_of(wheel)
    assert "imported: ext" in finisher.check(wheel, torch)


def test_with_therocks_wheel_the_sdks_packages_meet_its_requirement(amd_finisher):
    built = amd_finisher.compile(f"ROCM=/opt/rocm/lib\n{EXTENSION}".replace("hipInit", "hipLaunchKernel"))
    preloading = {"torch/__init__.py": "import rocm_sdk; rocm_sdk.preload_libraries('amd_comgr', 'amdhip64')"}
    torch = torch_of(amd_finisher, built, "libtorch_hip.so", members=preloading, requires=["rocm[libraries]"])
    wheel = extension_of(amd_finisher, built, torch, first="import torch\n")
    assert record_in(wheel, "rocm_provenance.json")["libraries"]["bundled"] == []
    assert "imported: ext" in amd_finisher.check(wheel, torch)


@pytest.mark.parametrize(
    ("library", "way_out"),
    [
        ("libhipblas.so.3", r'add layers = \["math"\]'),
        ("libroctracer64.so.4", "of this stack does not have it. Use the `local` or `therock` stack"),
    ],
)
def test_a_torch_that_cannot_load_is_refused_before_the_build_runs(builder, tmp_path, library, way_out):
    torch = write_wheel(tmp_path, "torch", {"torch/__init__.py": f"import ctypes; ctypes.CDLL('{library}')", **VERSION})
    with pytest.raises(UserError, match=f"//:tiny: {torch.name} cannot load {library}. .*{way_out}"):
        builder.build("exit 1", wheels=[torch])


def test_a_build_needs_what_it_names_but_not_the_pins_of_torch(builder, tmp_path):
    torch = write_wheel(tmp_path, "torch", {"torch/__init__.py": "", **VERSION}, requires=["sympy==1.13.1"])
    wheels = [torch, write_wheel(tmp_path, "sympy", {}, "1.14.0")]

    def requiring(names):
        return {"pyproject.toml": SCRIPT_BACKEND["pyproject.toml"].replace("requires = []", f"requires = {names}")}

    assert builder.build("echo built >out/x", requiring(["torch"]), wheels=wheels).read("x") == b"built\n"
    with pytest.raises(UserError, match=r"Unmet dependencies: sympy<1, torch>9\n(?s:.*)`build_deps`"):
        builder.build("true", requiring(["torch>9", "sympy<1"]), wheels=wheels)
