"""Which prebuilt wheels of torch suit a stack."""

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.building.checks import check_torch_wheel
from tests.support.files import write_wheel


def torch_wheel(folder, version, hip, rocm=None, requires=()):
    module = f"cuda: Optional[str] = None\nhip: Optional[str] = {hip!r}\n"
    module += f"rocm: Optional[str] = {rocm!r}\n" if rocm else ""
    return write_wheel(folder, "torch", {"torch/version.py": module}, version, requires)


@pytest.mark.parametrize(
    ("version", "hip", "rocm", "its_rocm", "other"),
    [
        ("2.9.1+rocm7.2.0.lw.git7e1940d4", "7.2.26015-fc0010cf6a", None, "7.2", "6.4.3"),
        ("2.8.0+rocm6.4", "6.4.43482-0f2d60242", None, "6.4", "7.2.4"),
        ("2.6.0", "7.2.53211", None, "7.2", "10.0.0"),
        ("2.9.1+rocm10.0.0", "7.15.26333", None, "10.0", "7.2.4"),
        ("2.13.0a0+mine", "7.17.0", "10.2.0", "10.2", "7.2.4"),
    ],
)
def test_only_the_major_version_of_rocm_must_agree(tmp_path, version, hip, rocm, its_rocm, other):
    wheel = torch_wheel(tmp_path, version, hip, rocm)
    check_torch_wheel(wheel, f"{its_rocm.partition('.')[0]}.9.1")
    with pytest.raises(UserError, match=f"is for ROCm {its_rocm}, and this stack has ROCm {other}"):
        check_torch_wheel(wheel, other)


def test_a_torch_for_cuda_is_refused(tmp_path):
    with pytest.raises(UserError, match="was built without ROCm"):
        check_torch_wheel(torch_wheel(tmp_path, "2.9.1+cu130", None), "7.2.4")


def test_therocks_torch_needs_amds_python_packages(tmp_path):
    wheel = torch_wheel(tmp_path, "2.11.0+rocm7.14.0", "7.14.1", requires=["rocm[libraries]==7.14.0"])
    check_torch_wheel(wheel, "7.14.0", has_rocm_package=True)
    with pytest.raises(UserError, match=r"requires rocm\[libraries\]==7.14.0, .* use the `therock` stack"):
        check_torch_wheel(wheel, "7.2.4")


def test_a_cut_off_download_is_named_as_such(tmp_path):
    wheel = torch_wheel(tmp_path, "2.9.1", "7.2.1")
    wheel.write_bytes(wheel.read_bytes()[:100])
    with pytest.raises(UserError, match="is not a sound zip file"):
        check_torch_wheel(wheel, "7.2.4")
