"""The table of known packages agrees with their folders, and says what to lock."""

import re

import pytest

from rocm_wheels.base.known_packages import KnownPackage, known_package, known_packages
from tests.support.files import REPOSITORY


@pytest.mark.parametrize("package", known_packages().values(), ids=known_packages())
def test_an_entry_agrees_with_its_folder_and_the_guide(package):
    folder = REPOSITORY / package.folder
    assert {file.name for file in folder.iterdir()} == {"BUILD.bazel", "requirements.txt", *package.patches}
    lock = (folder / "requirements.txt").read_text()
    assert lock.startswith(f"# For {package.name} {package.version}."), "run `tools/test lock-packages`"
    locked = set(re.findall(r"^([\w-]+)==", lock, re.M))
    assert locked >= {re.match(r"[\w-]+", it)[0] for it in package.requirements([], [])}
    assert not locked & {"torch", *package.unused_requires}
    assert "://" not in lock
    assert f"| `{package.name}` | {package.version} |" in (REPOSITORY / "docs/guides/packages.md").read_text()


def test_a_package_is_found_by_any_spelling_of_its_name():
    assert known_package("Flash_Attn").name == "flash-attn"
    assert known_package("flash-attention") is None


def test_an_entry_corrects_the_declared_requirements():
    package = KnownPackage(
        "a", "1", "", build_requires=["Cython<3", "psutil"], import_requires=["six"], unused_requires=["cuda_only"]
    )
    wanted = package.requirements(["cython>=3", "torch", "numpy"], ["numpy", "CUDA-only>=1", "torch>=2", "einops"])
    assert wanted == ["numpy", "Cython<3", "psutil", "einops", "six"]


def test_another_module_gets_the_patches_as_labels_and_the_undeclared_imports_as_requirements():
    attributes = known_package("torch-scatter").wheel_attributes()
    assert attributes["patches"] == ["@rules_rocm//third_party/packages/torch-scatter:half-shuffles.patch"]
    assert attributes["requires"] == ["torch"]
    assert attributes["env"] == {"FORCE_CUDA": "1"}
