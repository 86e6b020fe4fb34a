"""Reads known_packages.bzl, the one table of the packages that build by name. That file describes the fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from rocm_wheels.base.gpu_table import read_literals
from rocm_wheels.base.requirements import project_of


@dataclass(frozen=True)
class KnownPackage:
    name: str
    version: str
    sha256: str
    needs_torch: bool = False
    build_requires: Sequence[str] = ()
    import_requires: Sequence[str] = ()
    unused_requires: Sequence[str] = ()
    patches: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        """The folder of its patches and its requirements.txt, relative to the top of rules_rocm."""
        return f"third_party/packages/{self.name}"

    def wheel_attributes(self) -> dict[str, Any]:
        """Returns the arguments of rocm_wheel in any module, apart from the name, the source and the dependencies."""
        lists = {
            "patches": [f"@rules_rocm//{self.folder}:{patch}" for patch in self.patches],
            "requires": [*self.attributes.get("requires", []), *self.import_requires],
        }
        return {**self.attributes, **{name: values for name, values in lists.items() if values}}

    def requirements(self, declared_for_build: Iterable[str], declared_for_run: Iterable[str]) -> list[str]:
        """Returns what to lock, given what the source distribution declares. torch is left out."""
        replaced = set(map(project_of, self.build_requires))
        for_build = [*(it for it in declared_for_build if project_of(it) not in replaced), *self.build_requires]
        wanted = dict.fromkeys([*for_build, *declared_for_run, *self.import_requires])
        left_out = {"torch", *map(project_of, self.unused_requires)}
        return [it for it in wanted if project_of(it) not in left_out]


def known_packages() -> dict[str, KnownPackage]:
    table = read_literals("known_packages.bzl")["KNOWN_PACKAGES"]
    return {name: KnownPackage(name, **entry) for name, entry in table.items()}


def known_package(name: str) -> KnownPackage | None:
    """Takes a package's name in any spelling that pip takes."""
    return known_packages().get(canonicalize_name(name))
