"""AOTriton's parts, built apart from a stand-in on AMD's layout, and then joined."""

import dataclasses
import importlib.metadata
import json
import tarfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.aotriton.prefix import MergeRequest, merge_prefix
from rocm_wheels.building.wheel import build_wheel
from rocm_wheels.compiling.record import passes, read_record
from tests.stand_ins.aotriton import AITER_FILES, FLYDSL_FILES, VERSIONS, aotriton_tree, requirements
from tests.support.files import write_wheel

COMMIT = "12ab" * 10
IN_THE_ROOTFS = ("packaging", "setuptools", "wheel")
THIRD_PARTY = {
    **dict.fromkeys(["triton/setup.py", "triton/python/setup.py"], "raise SystemExit('Triton was built again')"),
    "triton/pyproject.toml": "not TOML",
    **{f"aiter/{name}": text for name, text in AITER_FILES.items()},
    **{f"flydsl/{name}": text for name, text in FLYDSL_FILES.items()},
}
USER = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(user CXX)
        find_package(aotriton REQUIRED)
        add_executable(user user.cc)
        target_link_libraries(user aotriton_v2)
    """,
    "user.cc": """
        #include <aotriton/flash.h>
        #include <stdio.h>
        int main(int count, char** names) { while (--count) printf("%x ", aotriton_machine(*++names)); }
    """,
}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """pip is the real one. The stand-in only asks whether the others are installed."""
    folder = tmp_path_factory.mktemp("wheels")
    pip = importlib.metadata.distribution("pip")
    code = {str(file): file.read_binary() for file in pip.files if file.parts[0] == "pip" and file.suffix != ".pyc"}
    return {name: write_wheel(folder, name, {}) for name in requirements(VERSIONS[-1]) if name not in IN_THE_ROOTFS} | {
        "pip": write_wheel(folder, "pip", code, pip.version),
        "triton": write_wheel(folder, "triton", {"triton/__init__.py": "__version__ = '3.5.1'"}),
        "flydsl": write_wheel(folder, "flydsl", {}, "0.3.1"),
    }


@pytest.fixture
def build(amd_builder, wheels):
    def build(version, part, gfx, *, without=(), cache="off", **options):
        third_party = {name: text for name, text in THIRD_PARTY.items() if name.partition("/")[0] not in without}
        files = aotriton_tree(version) | {f"third_party/{name}": text for name, text in third_party.items()}
        source = amd_builder.prepare(files, recipe="aotriton")
        installed = [wheel for name, wheel in wheels.items() if name not in without]
        options = {"part": part, "commit": COMMIT} | options
        request = BuildRequest("//:aotriton", "aotriton", amd_builder.rootfs, source, gfx, {}, {}, installed, options)
        output = amd_builder.folder / f"{part}-{gfx[0]}.tar"
        build_wheel(dataclasses.replace(request, compile_cache=cache), amd_builder.host, output)
        return output

    return build


def files_in(archive):
    with tarfile.open(archive) as tar:
        return {m.name.removeprefix("./"): tar.extractfile(m).read() for m in tar if not m.isdir()}


@pytest.mark.parametrize(
    ("version", "machines"), [("0.9.2b", {"gfx1101": "46"}), ("0.14.2b", {"gfx1100": "41", "gfx1101": "46"})]
)
def test_the_library_finds_the_kernels_that_were_built_apart(amd_builder, build, tmp_path, version, machines):
    gfx = list(machines)
    library = build(version, "library", gfx, without=["triton", "aiter", "flydsl"])
    images = {processor: build(version, "images", [processor]) for processor in gfx}
    merge_prefix(MergeRequest("//:aotriton", library, images), tmp_path / "prefix", tmp_path / "prefix.tar")
    script = f"""
        export LD_LIBRARY_PATH=/opt/rocm/lib:/opt/rocm/lib/rocm_sysdeps/lib
        cmake -GNinja -Buser -Daotriton_DIR=/build/unpacked/aotriton/lib/cmake/aotriton && ninja -Cuser
        user/user {" ".join(gfx)} gfx942 > out/machines
    """
    built = amd_builder.build(script, USER, archives={"aotriton": tmp_path / "prefix.tar"}, compile_cache="off")
    assert built.read("machines").decode().split() == [*machines.values(), "ffffffff"]


def test_images_are_built_alone_and_without_building_triton(amd_builder, build):
    images = files_in(build("0.10b", "images", ["gfx1151"]))
    assert list(images) == ["lib/aotriton.images/amd-gfx11xx/flash/attn_fwd/FONLY__\uff0abf16@16_128___gfx11xx.aks2"]
    log = amd_builder.workspace().log.read_text()
    assert "library.cc" not in log
    assert "ensurepip" not in log


def test_a_kernel_is_compiled_once_for_its_source_and_its_triton(amd_builder, build, wheels, monkeypatch):
    def result():
        images = files_in(build("0.11.2b", "images", ["gfx942"], cache="ccache"))
        (call,) = passes(read_record(amd_builder.workspace().record))
        return call.target, call.result, images

    def with_new_sdk():
        sdk = dataclasses.replace(amd_builder.rootfs.sdk, device_compiler_files=[])
        with monkeypatch.context() as patch:
            patch.setattr(amd_builder, "rootfs", dataclasses.replace(amd_builder.rootfs, sdk=sdk))
            return result()

    *first, images = result()
    assert first == ["gfx942", "miss"]
    assert with_new_sdk() == ("gfx942", "hit", images)
    runs_the_sdks_linker = {"triton/__init__.py": "__version__ = '3.2.0'  # TRITON_HIP_LLD_PATH"}
    monkeypatch.setitem(wheels, "triton", write_wheel(amd_builder.folder, "triton", runs_the_sdks_linker))
    assert [result()[1], with_new_sdk()[1]] == ["miss", "miss"]


def test_the_options_reach_the_library_and_the_images(build):
    arguments = json.dumps(["-DAOTRITON_ENABLE_FP32_INPUTS=OFF"])
    options = {"name_suffix": "_mine", "python_bindings": "1", "cmake_args": arguments}
    library = files_in(build("0.11.2b", "library", ["gfx90a", "gfx942"], **options))
    assert {"lib/libaotriton_mine_v2.so", "lib/libaotriton_mine_v2.so.0.11.2"} < set(library)
    assert any(name.startswith("lib/pyaotriton.cpython-") for name in library)
    assert not any("aotriton.images" in name for name in library)
    for setting in (f'SHA1 "{COMMIT}"', 'FP32 "OFF"', "rocm_sysdeps"):
        assert setting in library["include/aotriton/config.h"].decode()

    images = files_in(build("0.11.2b", "images", ["gfx942"], commit="", **options))
    assert all(name.startswith("lib/aotriton.images/amd-gfx942/") for name in images)
    signature = json.loads(images["lib/aotriton.images/amd-gfx942/__signature__"])
    assert [signature[key] for key in ("AOTRITON_GIT_SHA1", "TRITON_VERSION", "FP32")] == ["unknown", "3.5.1", "OFF"]


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("aiter", "clones https://github.com/ROCm/aiter.git(?s:.*)third_party/aiter"),
        ("pandas", "pandas(?s:.*)Add what"),
    ],
)
def test_what_configuring_would_download_must_be_declared(build, missing, message):
    with pytest.raises(UserError, match=message):
        build("0.12b", "images", ["gfx942"], without=[missing])
