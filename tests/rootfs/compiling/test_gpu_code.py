"""A wheel holds the GPU code that was asked for, or the build fails."""

import dataclasses
import json

import pytest

from rocm_wheels.base.errors import UserError
from tests.support.files import write_wheel
from tests.support.projects import LIBRARY


@pytest.mark.parametrize("flags", ["", "--offload-compress"])
def test_the_audit_reads_each_requested_target_from_a_real_library(builder, flags):
    gfx = ["gfx11-generic", "gfx90a:sramecc+:xnack-", "gfx942", "gfx950:xnack+"]
    built = builder.build(LIBRARY, gfx=gfx, env={"FLAGS": flags})
    assert built.gpu_code() == {"gpu.so": dict.fromkeys(gfx, 1)}
    assert built.faults(["gpu.so"], gfx) == ""


def test_a_build_that_falls_back_to_the_cpu_fails_the_audit(builder, capsys):
    script = f"if test -e /dev/kfd; then {LIBRARY}; else cc -shared cpu.c -o out/gpu.so; fi"
    built = builder.build(script, {"cpu.c": "int x;"})
    assert "gpu.so lacks code for gfx942. It has no GPU code at all" in built.faults(["gpu.so"], ["gfx942"])
    assert "warning: no HIP compile reached the compile cache" in capsys.readouterr().err


def test_a_torch_without_rocm_is_refused_before_anything_compiles(builder, tmp_path):
    torch = write_wheel(tmp_path, "torch", {"torch/version.py": "hip = None\n"})
    with pytest.raises(UserError, match=r"//:tiny: torch-1.0-py3-none-any.whl was built without ROCm"):
        builder.build(LIBRARY, wheels=[torch])
    assert not (builder.host.cache / "ccache").exists()

    torch = write_wheel(tmp_path, "torch", {"torch/version.py": "hip: Optional[str] = '7.0.51831'\n"})
    assert builder.build(LIBRARY, wheels=[torch]).gpu_code() == {"gpu.so": {"gfx942": 1}}


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("touch no-wheel", "none"),
        ("touch $WHEELS/other-1.0-py3-none-any.whl", "other-1.0-py3-none-any.whl, tiny-1.0-py3-none-any.whl"),
    ],
)
def test_success_without_exactly_one_wheel_is_a_failure(builder, script, found):
    with pytest.raises(UserError, match=f"should have left one wheel, and left {found}"):
        builder.build(script)
    assert not builder.output.exists()


def test_a_wheel_of_metadata_alone_fails_even_with_no_gpu_code_declared(builder):
    assert "holds only 3 files of metadata" in builder.build(":", gfx=[]).faults([], [])


def test_a_target_that_the_project_adds_is_reported(builder):
    built = builder.build(LIBRARY, env={"FLAGS": "--offload-arch=gfx942 --offload-arch=gfx908"})
    faults = built.faults(["gpu.so"], ["gfx90a", "gfx942"])
    assert "lacks code for gfx90a" in faults
    assert "holds code for gfx908, which was not requested" in faults


def test_one_file_that_lacks_a_target_is_reported(builder):
    other = "hipcc -nogpuinc -fPIC --offload-arch=gfx942 -Dkernel=k2 -Dhost_value=h2 -c kernel.hip -o other.o"
    built = builder.build(f"{other}; {LIBRARY} other.o", gfx=["gfx942", "gfx950"])
    assert "lacks 1 of its 2 kernels for gfx950, such as k2." in built.faults(["gpu.so"], ["gfx942", "gfx950"])


def test_each_consumer_gets_the_list_in_its_own_syntax_whatever_the_host_says(builder, monkeypatch):
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx1100")
    monkeypatch.setenv("GPU_TARGETS", "gfx1101")
    script = """python -c 'import json, os; print(json.dumps(dict(os.environ)))' >out/env
    rocm_agent_enumerator >out/agents"""
    built = builder.build(script, gfx=["gfx942", "gfx950"])
    seen = json.loads(built.read("env"))
    assert seen["PYTORCH_ROCM_ARCH"] == seen["GPU_TARGETS"] == "gfx942;gfx950"
    assert seen["HCC_AMDGPU_TARGET"] == "gfx942,gfx950"
    assert "-DCMAKE_HIP_ARCHITECTURES=gfx942;gfx950" in seen["CMAKE_ARGS"].split(" ")
    assert set(built.read("agents").split()) - {b"gfx000"} == {b"gfx942", b"gfx950"}


def test_an_sdk_that_lacks_a_target_is_refused_before_compiling(builder, tmp_path):
    layer = tmp_path / "layer.json"
    files = {f"usr/stub/oclc_isa_version_{number}.bc": "" for number in (1100, 1101)}
    layer.write_text(json.dumps({"archives": [], "links": {}, "files": files}))
    sdk = dataclasses.replace(builder.rootfs.sdk, device_libs="/usr/stub")
    rootfs = dataclasses.replace(builder.rootfs, sdk=sdk, layers=[*builder.rootfs.layers, layer])
    with pytest.raises(UserError, match=r"no device libraries for gfx90a\..*It has: gfx1100, gfx1101"):
        builder.build(LIBRARY, rootfs=rootfs, gfx=["gfx90a"])
    assert not (builder.host.cache / "ccache").exists()
