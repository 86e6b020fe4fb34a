"""Reads SPEC, and fetches the source that it names."""

import re
import shutil
import urllib.parse
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.known_packages import known_package
from rocm_wheels.base.web import Client, shown
from rocm_wheels.cli.declaring.answers import recall, remember
from rocm_wheels.cli.declaring.folders import pack_folder, project_files
from rocm_wheels.cli.declaring.git_versions import version_of_commit, version_of_folder
from rocm_wheels.cli.declaring.indexes import UnreachableError, find_sdist, is_pinned, places
from rocm_wheels.sandbox.archives import pack, unpack_together
from rocm_wheels.stacks.locking.downloads import Downloads, downloads_folder, scratch_in_downloads
from rocm_wheels.stacks.locking.export import export_source
from rocm_wheels.stacks.locking.git import for_the_lock, open_commit, repository_name
from rocm_wheels.stacks.locking.index import Link, as_url, last_part, local_path
from rocm_wheels.stacks.locking.sources import list_submodules

PROJECT_FILES = ("pyproject.toml", "setup.py")

_ARCHIVE = re.compile(r".*\.(tar(\.(gz|bz2|xz))?|tgz|zip)", re.I)
_URL = re.compile(r"[\w+]+://|\w[\w.-]*@\w[\w.-]*:")


@dataclass(frozen=True)
class Source:
    """One archive, and where it came from."""

    file_name: str
    sha256: str
    # NAME==VERSION, for an sdist from pip's indexes.
    requirement: str = ""
    repository: str = ""
    commit: str = ""
    submodules: Sequence[Mapping[str, str]] = field(default_factory=list)
    folder: str = ""
    # What git says of the version, for a project that would ask git.
    described: str = ""

    def archive(self, host: Host) -> Path:
        return downloads_folder(host) / self.sha256


def fetch_source(spec: str, host: Host, *, left_out: Collection[Path] = ()) -> Source:
    """`left_out` are this command's own files and folders, which are no part of a project that holds them."""
    if not _URL.match(spec) and _is_path(spec):
        return _local(Path(spec).expanduser().resolve(), host, left_out)
    requirement = None if _URL.match(spec) else _requirement(spec)
    url = (requirement.url or "") if requirement else spec
    if path := local_path(url.partition("#")[0]):
        return _local(path.resolve(), host, left_out)
    last = recall(Source, question := ("source", url or (str(requirement), places())), host)
    if last := last if last and last.archive(host).exists() else None:
        use(last.archive(host))
        if f"@{last.commit}#" in f"{url}#" or last.sha256 in url or (requirement and is_pinned(requirement)):
            return last
    try:
        source = _from_index(requirement, host) if requirement and not url else _from_url(url, host, last)
    except UnreachableError as error:
        return error.fall_back_on(last)
    return remember(source, question, host)


def _is_path(spec: str) -> bool:
    """As with pip, a bare name is a package even if a folder has that name."""
    is_file = _ARCHIVE.fullmatch(spec) or spec.endswith(".whl")
    return (bool(is_file) or spec.startswith((".", "~")) or "/" in spec) and "://" not in spec


def _requirement(spec: str) -> Requirement:
    try:
        requirement = Requirement(spec)
    except InvalidRequirement:
        raise UserError(
            f"{shown(spec)!r} is not a project. Give NAME, NAME==VERSION, ./FOLDER, an sdist or git+URL[@REF]."
        ) from None
    known = known_package(requirement.name)
    if known and not requirement.url and requirement.specifier.contains(known.version):
        requirement.specifier = SpecifierSet(f"=={known.version}")
    return requirement


def _from_index(requirement: Requirement, host: Host) -> Source:
    release = find_sdist(client := Client(), requirement)
    sha256 = Downloads(client, host).get(release.link).name
    known = known_package(requirement.name)
    if known and Version(known.version) == release.version and sha256 != known.sha256:
        raise UserError(
            f"{shown(release.link.url)} has the SHA-256 {sha256}, but {known.name} {known.version} is known to have "
            f"{known.sha256}. Check `pip config list`. To build that file anyway, download it and give its path."
        )
    return Source(release.link.name, sha256, requirement=f"{requirement.name}=={release.version}")


def _from_url(url: str, host: Host, last: Source | None) -> Source:
    url, _, fragment = url.partition("#")
    fields = dict(urllib.parse.parse_qsl(fragment))
    if "subdirectory" in fields:
        raise UserError(f"#subdirectory is not supported. Clone {shown(url)}, and give the project's folder.")
    if not url.startswith("git+") and _ARCHIVE.fullmatch(last_part(url)):
        link = Link(as_url(url, "SPEC"), Path(last_part(url)).name, fields.get("sha256", ""))
        try:
            return Source(link.name, Downloads(Client(), host).get(link).name)
        except UserError as error:
            raise UnreachableError(str(error)) from error
    url = url.removeprefix("git+")
    # An @ in the server's part belongs to a login.
    server = re.match(r"\w+://[^/]*|[^:]*:|", url)
    assert server
    path, _, ref = url[server.end() :].partition("@")
    return _from_git(repository_name(server[0] + path), ref or "HEAD", host, last)


def _from_git(repository: str, ref: str, host: Host, last: Source | None) -> Source:
    try:
        with open_commit(repository, ref) as commit:
            described = version_of_commit(commit.id, commit.tags())
            if last and last.commit == commit.id:
                return replace(last, described=described)
            submodules = list_submodules(commit)
    except UserError as error:
        raise UnreachableError(str(error)) from error
    with scratch_in_downloads(host) as scratch:
        locked = {"repository": repository, "commit": commit.id, "submodules": submodules}
        (tree := scratch / "tree").mkdir()
        unpack_together([scratch / part for part in export_source(locked, scratch)], tree)
        pack(tree, archive := scratch / "source.tar")
        sha256 = _keep(archive, host)
    project = last_part(repository).rpartition(":")[2].removesuffix(".git")
    return Source(f"{project}.tar", sha256, "", for_the_lock(repository), commit.id, submodules, described=described)


def _local(path: Path, host: Host, left_out: Collection[Path]) -> Source:
    if not path.exists():
        raise UserError(f"there is no file or folder at {path}. Check the path.")
    if path.is_dir() and not any((path / name).is_file() for name in PROJECT_FILES):
        raise UserError(f"{path} has no pyproject.toml or setup.py. Give the top folder of a Python project.")
    if not path.is_dir() and not _ARCHIVE.fullmatch(path.name):
        raise UserError(f"{path} is not an sdist. Give a .tar.gz or .zip file of the source, or its folder.")
    with scratch_in_downloads(host) as scratch:
        if not path.is_dir():
            return Source(path.name, _keep(Path(shutil.copyfile(path, scratch / "source")), host))
        pack_folder(path, project_files(path, left_out), archive := scratch / "source.tar")
        return Source(f"{path.name}.tar", _keep(archive, host), folder=str(path), described=version_of_folder(path))


def _keep(archive: Path, host: Host) -> str:
    use(kept := downloads_folder(host) / sha256_of(archive))
    # A folder may hold files that only its owner can read.
    archive.chmod(0o600)
    archive.replace(kept)
    return kept.name
