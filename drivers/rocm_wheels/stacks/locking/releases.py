"""Chooses one whole release of AMD's wheels from an index or a folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.web import shown
from rocm_wheels.stacks.locking import gpus
from rocm_wheels.stacks.locking.contents import Sdist, read_sdist
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Link, Pages, below, local_path, project_of
from rocm_wheels.stacks.locking.systems import LINUX, System

_COMPILER = ("rocm", "rocm-sdk-core", "rocm-sdk-devel")
_LIBRARIES = "rocm-sdk-libraries"
_DEVICE = "rocm-sdk-device"
_ALWAYS_LOCKED = ("meta", "core", "devel", "libraries", "device")
_MAX_VERSIONS_SHOWN = 5


@dataclass(frozen=True)
class Wishes:
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    # None takes a pre-release only if the specifier names one or nothing else fits, as pip does.
    pre: bool | None = None
    extras: Sequence[str] = ()
    # Empty means all processors.
    processors: Sequence[str] = ()
    system: System = LINUX

    @property
    def is_exact(self) -> bool:
        return any(item.operator in ("==", "===") and "*" not in item.version for item in self.versions)


@dataclass(frozen=True)
class Release:
    version: Version
    family: str
    compiler: list[Link]
    math: list[Link]
    devices: dict[str, Link]


class _IncompleteError(Exception):
    pass


class Catalogue:
    """The SDK's files for one system on x86-64 at an index, or at a find-links page or folder."""

    def __init__(self, pages: Pages, url: str, is_index: bool, wishes: Wishes) -> None:
        self._pages = pages
        self._is_index = is_index
        self._system = wishes.system
        self._with_yanked = wishes.is_exact
        self._files: dict[str, dict[Version, Link]] = {}
        self.places = [url]
        if not self._links("rocm"):
            self._enter_family(wishes.processors)
        self.where = shown(self.places[0])

    def _enter_family(self, processors: Sequence[str]) -> None:
        """The per-family layout has an index or a folder for each family, below the one that was given."""
        url = self.places[0]
        families = {link.name: link.url for link in self._pages.links(url) if gpus.members(link.name)}
        if families:
            inner = families[gpus.choose_family(families, processors, shown(url))]
            # A build's output folder keeps the packages that all families share at its top.
            self.places = [inner, url] if local_path(url) and not self._is_index else [inner]

    def _page(self, place: str, project: str) -> str:
        return below(place, f"{project}/") if self._is_index else place

    def _links(self, project: str) -> list[Link]:
        links = (link for place in self.places for link in self._pages.links(self._page(place, project)))
        return [link for link in links if project_of(link.name) == project and _identify(link, self._system)]

    def files(self, project: str) -> dict[Version, Link]:
        if project not in self._files:
            links = self._links(project)
            usable = [(identity, link) for link in links if (identity := _identify(link, self._system))]
            # The best file of a version comes last.
            usable.sort(key=lambda item: (not item[1].yanked, item[0][1]))
            self._files[project] = {
                version: link for (version, _), link in usable if self._with_yanked or not link.yanked
            }
        return self._files[project]

    def variants(self, project: str, declared: Sequence[str], version: Version) -> dict[str, Link]:
        """Returns the files of the projects PROJECT-VARIANT. `declared` names variants that an index may not list."""
        names = {project_of(f"{project}-{name}") for name in declared}
        try:
            names |= {project_of(link.name) for place in self.places for link in self._pages.links(place)}
        except UserError:
            if not names:
                raise
        return {
            gpus.spelt_as_amd_does(name.removeprefix(f"{project}-")): self.files(name)[version]
            for name in sorted(names)
            if name.startswith(f"{project}-") and version in self.files(name)
        }

    def why_empty(self) -> str:
        reason = self._pages.absent.get(self._page(self.places[0], "rocm"))
        other = "--find-links for a plain list of files" if self._is_index else "--index-url for an index"
        return (
            f"{self.where} has no sdist of rocm that is not yanked{f' ({reason})' if reason else ''}. "
            f"Check the place and its login, or use {other}."
        )


def _identify(link: Link, system: System) -> tuple[Version, tuple[object, ...]] | None:
    """Returns the version and build tag, or None if the file is of no use here."""
    if not re.fullmatch(r"[\w.+!-]+", link.name, re.ASCII):
        return None
    try:
        if project_of(link.name) == "rocm":
            return parse_sdist_filename(link.name)[1], ()
        _, version, build, tags = parse_wheel_filename(link.name)
    except ValueError:
        return None
    return (version, build) if any(system.platforms.fullmatch(tag.platform) for tag in tags) else None


def choose_release(catalogue: Catalogue, downloads: Downloads, wishes: Wishes) -> Release:
    """Returns the newest release that has every part, since a nightly's packages are often uploaded one by one."""
    failures = []
    for version in _candidates(catalogue, wishes):
        try:
            release = _release(catalogue, downloads, wishes, version)
        except _IncompleteError as error:
            failures.append(f"{version} lacks {error}")
            continue
        for failure in failures[:_MAX_VERSIONS_SHOWN]:
            print(f"Passing over a newer version: {failure}.")
        return release
    headline = (
        f"no version at {catalogue.where} has every part for {wishes.system.name} on x86-64. "
        "Change --rocm-version, --gfx or --extras, or use another index."
    )
    raise UserError("\n  ".join([headline, *failures[:_MAX_VERSIONS_SHOWN]]))


def _candidates(catalogue: Catalogue, wishes: Wishes) -> list[Version]:
    known = sorted(catalogue.files("rocm"), reverse=True)
    if not known:
        raise UserError(catalogue.why_empty())
    matching = [version for version in known if wishes.versions.contains(version, prereleases=True)]
    finals = [version for version in matching if not version.is_prerelease]
    if not matching:
        raise UserError(
            f"no version of rocm at {catalogue.where} matches {wishes.versions}. "
            f"Give --rocm-version one that it has; the newest are {', '.join(map(str, known[:_MAX_VERSIONS_SHOWN]))}."
        )
    if wishes.pre is False:
        if not finals:
            raise UserError(f"only pre-releases match at {catalogue.where}, such as {matching[0]}. Pass --pre.")
        return finals
    if wishes.pre or wishes.versions.prereleases:
        return matching
    return finals + [version for version in matching if version.is_prerelease]


def _release(catalogue: Catalogue, downloads: Downloads, wishes: Wishes, version: Version) -> Release:
    def parts(projects: Sequence[str]) -> list[Link]:
        if missing := [project for project in projects if version not in catalogue.files(project)]:
            raise _IncompleteError(", ".join(missing))
        return [catalogue.files(project)[version] for project in projects]

    compiler = parts(_COMPILER)
    sdist = read_sdist(downloads.get(compiler[0]), compiler[0].name, wishes.system.name)
    family, devices = "", {}
    if version in catalogue.files(_LIBRARIES):
        libraries = catalogue.files(_LIBRARIES)[version]
        names = wishes.processors
        declared = [*sdist.families, *(extra.removeprefix("device-") for extra in sdist.extras if "device-" in extra)]
        devices = (
            dict(zip(names, parts([f"{_DEVICE}-{name}" for name in names]), strict=True))
            if names
            else catalogue.variants(_DEVICE, declared, version)
        )
        if not devices:
            raise _IncompleteError(f"{_DEVICE}-*")
    else:
        families = catalogue.variants(_LIBRARIES, sdist.families, version)
        if not families:
            raise _IncompleteError(_LIBRARIES)
        # Choose among all the families that the release should have, so one that is not uploaded yet counts as missing.
        expected = {*families, *(map(gpus.spelt_as_amd_does, sdist.families) if wishes.processors else ())}
        family = gpus.choose_family(expected, wishes.processors, catalogue.where)
        (libraries,) = parts([project_of(f"{_LIBRARIES}-{family}")])
    extras = parts(_extra_projects(sdist, wishes.extras, family, version))
    return Release(
        version, family, compiler, [libraries, *(e for e in extras if e not in (*compiler, libraries))], devices
    )


def _extra_projects(sdist: Sdist, extras: Sequence[str], family: str, version: Version) -> list[str]:
    known = {project_of(name): projects for name, projects in sdist.extras.items()}
    projects = set()
    for extra in map(project_of, extras):
        if extra in _ALWAYS_LOCKED:
            continue
        if extra not in known:
            raise UserError(f"rocm {version} has no extra {extra!r}. {did_you_mean(extra, known)}")
        projects |= {project_of(name.replace("{target_family}", family).rstrip("-")) for name in known[extra]}
    return sorted(projects)
