"""On AMD's multi-arch index, installing torch brings the kernels of ROCm's libraries."""

import zipfile

import pytest

from rocm_wheels.release.finishing.devices import require_device_packages
from rocm_wheels.wheel.draft import Draft
from tests.support.amd_sdk import sdk_record
from tests.support.files import write_wheel
from tests.support.installers import install


def finished(folder, name, gfx, **sdk):
    (output := folder / "finished").mkdir()
    with zipfile.ZipFile(wheel := write_wheel(folder, name, {}, requires=["rocm[libraries]==1.0"])) as built:
        draft = Draft(built, wheel.name, output)
        require_device_packages(draft.metadata, sdk_record(**sdk), gfx)
        return draft.write(output, jobs=1, compress=False), draft.metadata.content().decode()


def test_an_installer_takes_the_device_packages_of_the_gpus_that_torch_was_built_for(tmp_path):
    (index := tmp_path / "index").mkdir()
    devices = {f"device-{it}": f"rocm_sdk_device_{it}" for it in ("gfx90a", "gfx942", "gfx1200", "gfx1201")}
    # write_wheel takes only requirements, so each brings the line that declares its extra.
    lines = [f'{project}; extra == "{extra}"\nProvides-Extra: {extra}' for extra, project in devices.items()]
    write_wheel(index, "rocm", {}, requires=lines)
    for project in devices.values():
        write_wheel(index, project, {})
    wheel, metadata = finished(tmp_path, "torch", ["gfx12-generic", "gfx942:xnack+", "gfx942:xnack-"], wheels=True)
    assert "Provides-Extra: device-gfx942\nProvides-Extra: device-all\n" in metadata
    links = [f"--find-links={folder}" for folder in (index, wheel.parent)]
    installed = install("pip", tmp_path / "site", *links, "torch[device-gfx942]")
    assert set(installed) == {"torch", "rocm", *devices.values()} - {"rocm_sdk_device_gfx90a"}


@pytest.mark.parametrize(
    ("name", "sdk"), [("torch", {}), ("torch", {"wheels": True, "family": "gfx94X-dcgpu"}), ("own", {"wheels": True})]
)
def test_other_sdks_and_projects_get_none(tmp_path, name, sdk):
    assert "device" not in finished(tmp_path, name, ["gfx942"], **sdk)[1]
