"""Writes third_party/packages/NAME/requirements.txt from each known package's entry and source distribution.

usage: tools/test lock-packages [NAME...]
"""

import os
import sys
import sysconfig
import tarfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, did_you_mean, report_failures
from rocm_wheels.base.files import write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.known_packages import KnownPackage, known_packages
from rocm_wheels.base.processes import run
from rocm_wheels.base.web import Client
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Pages
from rocm_wheels.stacks.locking.pip_indexes import pip_places, project_links
from rocm_wheels.wheel.metadata import fields_of, values_of

REPOSITORY = Path(__file__).parents[1]
_OLDEST_PYTHON = "3.10"
# What PEP 517 takes for a project that has no pyproject.toml.
_DEFAULT_BUILD_REQUIREMENTS = ["setuptools"]
# An extension is built beside what //wheels:torch is built with, so it takes the same versions.
_BESIDE_TORCH = REPOSITORY / "third_party/python/build.txt"
_COMPILE = ["uv", "pip", "compile", "-", "--quiet", "--universal", "--generate-hashes", "--only-binary=:all:"]


def declared_requirements(sdist: Path) -> tuple[list[str], list[str]]:
    """Returns those for the build, and those for running. Those of extras are left out."""
    texts = {}
    with tarfile.open(sdist) as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if name in ("PKG-INFO", "pyproject.toml") and (file := archive.extractfile(member)):
                texts[name] = file.read().decode()
    build_system = tomllib.loads(texts.get("pyproject.toml", "")).get("build-system", {})
    for_run = values_of(fields_of(texts["PKG-INFO"]), "Requires-Dist")
    return build_system.get("requires", _DEFAULT_BUILD_REQUIREMENTS), [it for it in for_run if "extra ==" not in it]


def _sdist(package: KnownPackage, client: Client) -> Path:
    pages = Pages(client)
    for index in pip_places(sysconfig.get_path("purelib")).all:
        for link in project_links(pages, index, package.name):
            if link.sha256 == package.sha256:
                return Downloads(client, Host.from_environment(os.environ)).get(link)
    raise UserError(
        f"pip's indexes have no file of {package.name} with the SHA-256 {package.sha256}. "
        "Check its entry in known_packages.bzl, and `pip config list`."
    )


def _lock(package: KnownPackage, client: Client) -> None:
    wanted = package.requirements(*declared_requirements(_sdist(package, client)))
    options = [f"--python-version={_OLDEST_PYTHON}", "--no-header", "--no-annotate"]
    options += [f"--constraints={_BESIDE_TORCH}"] if package.needs_torch else []
    result = run([*_COMPILE, *options], stdin="\n".join(wanted).encode())
    if result.status:
        raise UserError(f"cannot lock {', '.join(wanted)} for {package.name}: {result.errors.strip()}")
    heading = f"# For {package.name} {package.version}. `tools/test lock-packages` writes this file.\n"
    write_atomically(REPOSITORY / package.folder / "requirements.txt", heading + result.output)


def main(names: Sequence[str]) -> None:
    packages = known_packages()
    for name in names:
        if name not in packages:
            raise UserError(f"known_packages.bzl has no entry {name!r}. {did_you_mean(name, packages)}")
    for name in names or packages:
        _lock(packages[name], Client())


if __name__ == "__main__":
    sys.exit(report_failures(lambda: main(sys.argv[1:])))
