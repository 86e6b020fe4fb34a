"""The recipes of PyTorch's family build stand-ins, which fail on a wrong setting and really compile."""

import dataclasses
import json
import zipfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest, real_name
from rocm_wheels.building.wheel import build_wheel
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes import torch as torch_recipe
from rocm_wheels.recipes.torch_preloads import Preloads
from tests.stand_ins import apex, audio, torch, triton, vision
from tests.stand_ins.checks import CHECKS, environment_in
from tests.support.amd_tree import VERSION
from tests.support.bazel import fresh_cache
from tests.support.files import tar_bytes
from tests.support.gpu_files import aks2, code_object
from tests.support.projects import Builder, Built

GFX = ["gfx1100", "gfx942"]
IMAGES = aks2([code_object("gfx942")])
AOTRITON = {
    "include/aotriton/flash.h": "",
    "lib/aotriton.images/amd-gfx942/flash.aks2": IMAGES,
    "lib/libaotriton_v2.so": ("link", "libaotriton_v2.so.0.11.2"),
    "lib/libaotriton_v2.so.0.11.2": "library",
}
# torch's own search, in which OpenBLAS_HOME comes last.
FIND_OPENBLAS = """
if("$ENV{BLAS}" STREQUAL OpenBLAS)
  find_path(HEADERS cblas.h PATHS $ENV{OpenBLAS_HOME}/include/openblas REQUIRED)
  find_library(LIBRARY NAMES $ENV{OpenBLAS_LIB_NAME} openblas PATHS $ENV{OpenBLAS_HOME}/lib REQUIRED)
  file(WRITE ${CMAKE_BINARY_DIR}/out/blas.json "[\\"${HEADERS}\\", \\"${LIBRARY}\\"]")
endif()
"""
TRITON_DOWNLOADS = {"llvm": triton.llvm_files(), "json": triton.JSON_FILES}


def build(builder, recipe, files, *, gfx=GFX, env=None, wheels=(), archives=None, options=None):
    source = builder.prepare(files, recipe=recipe)
    paths = {}
    for role, members in (archives or {}).items():
        paths[role] = builder.folder / f"{triton.llvm_name() if role == 'llvm' else role}.tar.xz"
        paths[role].write_bytes(tar_bytes(members))
    request = BuildRequest(
        f"//:{recipe}", recipe, builder.rootfs, source, gfx, env or {}, {}, list(wheels), compile_cache="ccache"
    )
    output = source.with_suffix(".zip")
    build_wheel(dataclasses.replace(request, archives=paths, options=options or {}), builder.host, output)
    return Built(output, [])


def assert_reached(built, package, settings):
    environment = environment_in(built, package)
    assert {name: environment.get(name) for name in settings} == settings


def requirements(built):
    with zipfile.ZipFile(built.wheel) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        return [line.split(": ")[1] for line in wheel.read(name).decode().splitlines() if line.startswith("Requires-D")]


@pytest.fixture(scope="module")
def shared_builder(tmp_path_factory, amd_rootfs):
    folder = tmp_path_factory.mktemp("family")
    return Builder(folder, amd_rootfs, Host(fresh_cache(folder / "cache"), jobs=2, build_gib=1))


@pytest.fixture(scope="module")
def built_triton(shared_builder):
    return build(shared_builder, "triton", triton.tree(git_sha="89abcdef"), gfx=[], archives=TRITON_DOWNLOADS)


@pytest.fixture(scope="module")
def built_torch(shared_builder, built_triton):
    return build(shared_builder, "torch", torch.tree(), wheels=[built_triton.wheel], archives={"aotriton": AOTRITON})


@pytest.fixture(scope="module")
def scikit_build_core(checkout):
    return checkout.files("@hip_extension_build_deps")


def test_triton_builds_offline_against_its_declared_downloads(built_triton):
    assert triton.LLVM_COMMIT.encode() in built_triton.read("triton/_C/libtriton.so")


@pytest.mark.parametrize(
    ("version", "library"),
    [("3.3.1", "triton/_C/libtriton.so"), ("3.9.0", "triton/backends/amd/lib/libtriton_amd_codegen.so")],
)
def test_other_tritons_build_from_a_folder_of_the_tree(shared_builder, version, library):
    files = {f"third_party/triton/{name}": text for name, text in triton.tree(version).items()}
    options = {"folder": "third_party/triton"}
    built = build(shared_builder, "triton", files, gfx=[], archives=TRITON_DOWNLOADS, options=options)
    assert real_name(built.wheel).startswith(f"triton-{version}-cp3")
    assert triton.LLVM_COMMIT.encode() in built.read(library)


@pytest.mark.parametrize("has_its_own", [True, False])
def test_the_sdks_openblas_comes_before_the_base_systems(shared_builder, monkeypatch, has_its_own):
    if not has_its_own:
        monkeypatch.setattr(torch_common, "_HOST_MATH", "lib/absent")
    files = torch.tree() | {"tools/checks.py": CHECKS + "def need_shared_settings(): pass\n"}
    files["CMakeLists.txt"] = files["CMakeLists.txt"].replace("Torch NONE", "Torch C") + FIND_OPENBLAS
    found = json.loads(build(shared_builder, "torch", files).read("torch/blas.json"))
    if has_its_own:
        assert found == [f"/opt/rocm/lib/host-math/{it}" for it in ("include/openblas", "lib/librocm-openblas.so")]
    else:
        assert found == ["/usr/local/include", "/usr/local/lib/libopenblas.so"]


def test_torch_holds_its_kernels_and_aotriton(built_torch):
    assert built_torch.faults(["torch/lib/libtorch_hip.so"], GFX) == ""
    assert built_torch.read("torch/lib/libaotriton_v2.so") == b"library"
    assert built_torch.read("torch/lib/aotriton.images/amd-gfx942/flash.aks2") == IMAGES


def test_torch_pins_the_sdk_and_the_version_that_triton_gave_itself(built_torch):
    """Triton appends a git suffix to its version, and the pin must include it (ROCm/triton#957)."""
    assert requirements(built_torch) == [f"rocm[libraries]=={VERSION}", "triton==3.5.1+git89abcdef"]


def test_scikit_build_core_ships_the_preloads_that_git_ignores(shared_builder, scikit_build_core):
    """This backend leaves out what .gitignore lists, which broke `import torch` in ROCm/TheRock#6965."""
    built = build(shared_builder, "torch", torch.tree("scikit-build-core"), wheels=scikit_build_core)
    text = built.read("torch/_rocm_init.py").decode()
    assert "['amd_comgr', 'amdhip64', 'roctracer64'," in text
    assert "'rocm_sysdeps_liblzma', 'rocm-openblas']" in text
    assert "hipsparselt" not in text
    assert requirements(built) == [f"rocm[libraries]=={VERSION}"]
    assert built.faults(["torch/lib/libtorch_hip.so"], GFX) == ""
    assert_reached(built, "torch", {"USE_FLASH_ATTENTION": "OFF", "USE_MEM_EFF_ATTENTION": "OFF"})


def test_a_wheel_without_the_preloads_fails_the_build(shared_builder, scikit_build_core, monkeypatch):
    plan = pep517.build
    monkeypatch.setattr(pep517, "build", lambda *given, **named: plan(*given, **named | {"config_settings": {}}))
    with pytest.raises(UserError, match=r"lacks torch/_rocm_init\.py"):
        build(shared_builder, "torch", torch.tree("scikit-build-core"), wheels=scikit_build_core)


@pytest.mark.parametrize(
    ("names", "fault"), [(["amdhip64", "hipdnn"], "hipdnn"), (["rocm-openblas"], r"libamdhip64\S+ cannot open")]
)
def test_an_unknown_or_missing_preload_fails_the_build(shared_builder, monkeypatch, names, fault):
    monkeypatch.setattr(torch_recipe, "read_preloads", lambda site: Preloads(VERSION, names))
    with pytest.raises(UserError, match=fault):
        build(shared_builder, "torch", torch.tree())


@pytest.mark.parametrize(
    ("env", "files", "fault"),
    [
        ({"PYTORCH_ROCM_ARCH": "gfx1100,gfx942"}, {}, "gives the targets"),
        ({"USE_FLASH_ATTENTION": "ON", "USE_MEM_EFF_ATTENTION": "ON"}, {}, "would download AOTriton"),
        ({}, {"tools/amd_build/build_amd.py": ""}, "build_amd.py has not run"),
    ],
)
def test_the_stand_in_for_torch_notices_a_wrong_build(shared_builder, env, files, fault):
    with pytest.raises(UserError, match=fault):
        build(shared_builder, "torch", torch.tree() | files, env=env)


def test_an_upstream_torch_builds_on_debians_sdk(builder):
    built = build(builder, "torch", torch.tree(), gfx=["gfx942"])
    assert built.faults(["torch/lib/libtorch_hip.so"], ["gfx942"]) == ""
    assert requirements(built) == []
    # This root lacks the layer `math`, and so RCCL.
    assert_reached(built, "torch", {"CXXFLAGS": "-fclang-abi-compat=17", "USE_KINETO": "OFF", "USE_RCCL": "OFF"})


@pytest.mark.parametrize("generation", apex.GENERATIONS)
def test_apex_precompiles_for_the_request_and_not_for_the_machine(shared_builder, built_torch, generation):
    built = build(shared_builder, "apex", apex.tree(generation, visible_gpu="gfx90a"), wheels=[built_torch.wheel])
    assert built.faults(["*amp_C.*.so"], GFX) == ""
    with zipfile.ZipFile(built.wheel) as wheel:
        assert any("apex_C." in name for name in wheel.namelist())


def test_vision_holds_gpu_operators_and_codecs(shared_builder, built_torch):
    built = build(shared_builder, "vision", vision.tree(), wheels=[built_torch.wheel])
    assert built.faults(["torchvision/_C.so"], GFX) == ""
    assert b"libpng16.so" in built.read("torchvision/image.so")


@pytest.mark.parametrize(
    ("env", "fault"),
    [
        ({"TORCHVISION_USE_PNG": "0", "TORCHVISION_USE_JPEG": "0"}, "built without libpng16.so and libjpeg.so"),
        ({"TORCHVISION_USE_ROCJPEG": "1"}, "image.so would not load once installed: libhiprtc-builtins"),
    ],
)
def test_vision_without_its_image_operators_fails_the_build(shared_builder, built_torch, env, fault):
    with pytest.raises(UserError, match=fault):
        build(shared_builder, "vision", vision.tree(), env=env, wheels=[built_torch.wheel])


def test_audio_is_built_with_ffmpeg_openmp_and_rocm(shared_builder, built_torch):
    built = build(shared_builder, "audio", audio.tree(), wheels=[built_torch.wheel])
    assert_reached(built, "torchaudio", dict.fromkeys(("USE_FFMPEG", "USE_OPENMP", "USE_ROCM"), "1"))
