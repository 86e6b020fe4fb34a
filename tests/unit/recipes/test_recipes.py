"""The plans for PyTorch's family. tests/rootfs/recipes/test_torch_packages.py carries some of them out."""

import dataclasses

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import apex, audio, debian_torch, pep517, torch, triton, vision
from rocm_wheels.recipes.plan import Project, Unpacked, Wheel
from rocm_wheels.recipes.torch_preloads import read_preloads
from tests.stand_ins import torch as torch_stand_in
from tests.stand_ins import triton as triton_stand_in
from tests.support.files import write_tree

DEBIAN = Sdk("7.1.1", "/usr", "/usr/lib/llvm-21/bin", "/usr/bitcode", "/usr/bin/python3", "", [], [])
TARBALL = dataclasses.replace(DEBIAN, rocm_path="/opt/rocm", gcc={"cc": "gcc", "c++": "g++"})
WHEELS = dataclasses.replace(TARBALL, site_packages="/opt/rocm-sdk")

TABLE = "rocm_sdk/_dist_info.py"
SITE = {
    TABLE: """
raise SystemExit("this file must only be read")
LibraryEntry("miopen", "libraries", "libMIOpen.so*", "MIOpen*.dll")
LibraryEntry("amdhip64", "core", "libamdhip64.so*", "amdhip64*.dll")
LibraryEntry("hsa-runtime64", "core", "libhsa-runtime64.so*", "")
LibraryEntry("rocm-openblas", "core", "librocm-openblas.so*", "", posix_relpath="lib/host-math/lib")
LibraryEntry("rccl", "libraries", "librccl.so*", "")
LibraryEntry("rocprofiler-sdk", "profiler", "librocprofiler-sdk.so*", "")
__version__ = "DEFAULT"
__version__ = "7.13.0.dev0+1a2b"
""",
    "_rocm_sdk_core/lib/libamdhip64.so.7": "",
    "_rocm_sdk_core/lib/libhsa-runtime64.so.1": "",
    "_rocm_sdk_core/lib/libhiprtc.so.7": "",
    "_rocm_sdk_core/lib/host-math/lib/librocm-openblas.so.0": "",
    "_rocm_sdk_libraries_gfx94X_dcgpu/lib/libMIOpen.so.1": "",
    "_rocm_sdk_profiler/lib/librocprofiler-sdk.so.1": "",
    "_rocm_sdk_devel/lib/librccl.so": "",
}
DOWNLOADS = {
    "llvm": Unpacked(f"{triton_stand_in.llvm_name()}.tar.gz", "/unpacked/llvm"),
    "json": Unpacked("include.zip", "/unpacked/json"),
}


@pytest.fixture
def project(tmp_path):
    def make(files, sdk=WHEELS, **changes):
        source = write_tree(tmp_path / "source", files)
        (tmp_path / "rocm").symlink_to(write_tree(tmp_path / "site", SITE) / "_rocm_sdk_devel")
        return Project(sdk, ["gfx942", "gfx1100"], {}, {}, source, tmp_path / "rocm", **changes)

    return make


@pytest.mark.parametrize(
    ("backend", "own", "folders"),
    [("mesonpy", {}, ["/build/meson"]), ("mesonpy", {"builddir": "b"}, ["b"]), ("other", {}, []), ('"', {}, [])],
)
def test_meson_builds_in_a_fixed_folder(project, backend, own, folders):
    declared = project({"pyproject.toml": f'[build-system]\nbuild-backend = "{backend}"\n'})
    (command,) = pep517.build(dataclasses.replace(declared, config_settings=own)).commands
    assert [word.rpartition("=")[2] for word in command if word.startswith("--config-setting=build")] == folders


def test_preloads_are_those_wanted_and_known_and_installed_with_the_libraries(tmp_path):
    assert read_preloads(write_tree(tmp_path, SITE)).names == ["amdhip64", "miopen", "rocm-openblas"]


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("LibraryEntry(", "cannot read"),
        ("__version__ = '7.0'", "no installed amdhip64"),
        ("LibraryEntry('amdhip64', 'core', 'libamdhip64.so*', '')", "no __version__"),
    ],
)
def test_an_sdk_with_an_unusable_table_is_refused(tmp_path, table, fault):
    with pytest.raises(UserError, match=f"{fault}.*Lock another version"):
        read_preloads(write_tree(tmp_path, SITE | {TABLE: table}))


@pytest.mark.parametrize("name", ["triton", "pytorch-triton-rocm", "triton-rocm"])
def test_torch_pins_the_installed_versions(project, name):
    wheels = {name: Wheel("3.5.1+git1234abcd", ""), "pyaotriton": Wheel("1", ""), "numpy": Wheel("2", "")}
    plan = torch.build(project(torch_stand_in.tree(), wheels=wheels))
    pins = plan.environment["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"]
    assert pins == f"rocm[libraries]==7.13.0.dev0+1a2b|{name}==3.5.1+git1234abcd"
    assert "check_version='7.13.0.dev0+1a2b'" in plan.files["src/torch/_rocm_init.py"]


def test_two_tritons_are_refused(project):
    wheels = {"triton": Wheel("3.5", ""), "triton-rocm": Wheel("3.4", "")}
    with pytest.raises(UserError, match=r"triton==3\.5, triton-rocm==3\.4"):
        torch.build(project(torch_stand_in.tree(), wheels=wheels))


@pytest.mark.parametrize("sdk", [TARBALL, DEBIAN])
def test_torch_on_an_sdk_without_python_packages_names_none(project, sdk):
    plan = torch.build(project(torch_stand_in.tree("scikit-build-core"), sdk))
    assert "_rocm_init" not in repr(plan)
    assert plan.environment["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"] == ""


def test_torch_names_no_folder_that_the_sdk_lacks(project):
    plan = torch.build(project(torch_stand_in.tree()))
    assert not [value for value in plan.environment.values() if "sysdeps" in value or "roctracer" in value]
    assert {name: value for name, value in plan.environment.items() if "BLAS" in name} == {"BLAS": "OpenBLAS"}


@pytest.mark.parametrize("sdk", [TARBALL, DEBIAN])
@pytest.mark.parametrize(
    ("header", "features"),
    [
        ("roctracer/roctx.h", []),
        ("rccl/rccl.h", ["USE_NCCL", "USE_RCCL"]),
        ("roctracer/roctracer.h", ["USE_KINETO"]),
        ("rocprofiler-sdk/rocprofiler.h", ["USE_KINETO"]),
    ],
)
def test_torchs_features_follow_the_sdks_files_and_not_its_compiler(project, sdk, header, features):
    declared = project(torch_stand_in.tree(), sdk)
    write_tree(declared.sdk_folder / "include", {header: ""})
    environment = torch.build(declared).environment
    assert [name for name in ("USE_KINETO", "USE_NCCL", "USE_RCCL") if environment[name] != "OFF"] == features


def test_debians_torch_has_rccl_if_the_sdk_does(project):
    declared = project({}, DEBIAN)
    assert debian_torch.build(declared).environment["USE_RCCL"] == "OFF"
    write_tree(declared.sdk_folder, {"include/rccl/rccl.h": ""})
    assert debian_torch.build(declared).environment["USE_RCCL"] == "ON"


@pytest.mark.parametrize("recipe", [vision, audio])
def test_extensions_get_libhipcxx_where_the_sdk_keeps_it_apart(project, recipe):
    extension = project({"version.txt": "1.0"})
    assert "CPATH" not in recipe.build(extension).environment
    (extension.sdk_folder / "include/hipccl").mkdir(parents=True)
    assert recipe.build(extension).environment["CPATH"] == "/opt/rocm/include/hipccl"


def test_a_torch_that_cannot_find_sdk_wheels_is_refused(project):
    with pytest.raises(UserError, match=r"torch 2\.6\.0 never imports _rocm_init.*--tarball"):
        torch.build(project(torch_stand_in.tree(version="2.6.0") | {"torch/__init__.py": ""}))


@pytest.mark.parametrize("recipe", [torch, apex])
def test_another_projects_tree_is_refused(tmp_path, recipe):
    with pytest.raises(UserError, match="Give the top folder"):
        recipe.prepare(WHEELS, tmp_path)


def test_triton_sees_no_gpu_list(project):
    assert "gfx" not in repr(triton.build(project(triton_stand_in.tree(), archives=DOWNLOADS)))


@pytest.mark.parametrize("name", DOWNLOADS)
def test_triton_without_a_download_is_refused(project, name):
    archives = {other: it for other, it in DOWNLOADS.items() if other != name}
    with pytest.raises(UserError, match=f"its {name} archive.*rocm-wheels lock"):
        triton.build(project(triton_stand_in.tree(), archives=archives))


@pytest.mark.parametrize("version", triton_stand_in.VERSIONS)
def test_triton_with_another_llvm_is_refused(project, version):
    with pytest.raises(UserError, match=r"needs LLVM ffffffff .* has llvm-1234abcd-.*--source triton=REF"):
        triton.build(project(triton_stand_in.tree(version, llvm_commit="f" * 40), archives=DOWNLOADS))


@pytest.mark.parametrize(
    ("files", "fault"),
    [({"setup.py": ""}, "neither inner/setup.py nor inner/python/setup.py"), ({"inner/setup.py": ""}, "no LLVM")],
)
def test_an_incomplete_triton_is_refused(project, files, fault):
    with pytest.raises(UserError, match=fault):
        triton.build(project(files, archives=DOWNLOADS, options={"folder": "inner"}))
