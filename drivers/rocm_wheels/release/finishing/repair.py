"""Makes a wheel portable: bundles missing libraries, makes search paths relative, and sets the manylinux tag.

`auditwheel repair` is not used, because it does not know about libraries in other wheels or about a glibc newer than
its table, and it recompresses every member.
"""

import fnmatch
import functools
import posixpath
import re
import shutil
from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import sha256_of
from rocm_wheels.release.finishing import search_paths
from rocm_wheels.release.finishing.amd_rocm import UNVERSIONED_LIBRARIES, amds_other_soname, needs_math_package
from rocm_wheels.release.finishing.build_rootfs import SYSTEM_LIBRARY_FOLDERS, BuildRootfs, describe
from rocm_wheels.release.finishing.copies import Library, forwarders
from rocm_wheels.release.finishing.cxx_backport import BACKPORT, CXX_LIBRARY, build_backport, cxx_archive
from rocm_wheels.release.finishing.dependencies import defined_by_dependencies, held_by_prebuilt_torch, read_dependency
from rocm_wheels.release.finishing.dlls import imports_rocm
from rocm_wheels.release.finishing.finder import finder_content, finder_name
from rocm_wheels.release.finishing.linking import Change, Linking, apply_change, read_linking
from rocm_wheels.release.finishing.manylinux import HostFile, oldest_policy
from rocm_wheels.release.finishing.policy import system_libraries, tag_of_glibc
from rocm_wheels.release.finishing.requests import FinishRequest, RepairRequest
from rocm_wheels.release.finishing.search_paths import expanded, folder_of, part_of
from rocm_wheels.release.finishing.summary import FROM_CONDA_FORGE, Bundled, Libraries, Summary
from rocm_wheels.release.finishing.symbols import Import, Symbols, read_symbols
from rocm_wheels.release.finishing.system_runtime import SystemRuntime
from rocm_wheels.release.finishing.unversioning import drop_versions
from rocm_wheels.sandbox import layout
from rocm_wheels.wheel.draft import Draft, Member, Unchanged
from rocm_wheels.wheel.metadata import SITE, installed_path, name_and_version
from rocm_wheels.wheel.supplied import is_rocm_library, is_torch_library

_OPENMP = re.compile(r"libomp(target)?\.so")
_LIBPYTHON = re.compile(r"libpython3[.\d]*t?\.so[.\d]*")
# patchelf holds twice a library's size in memory, so few run at once.
_MOST_REWRITES = 2
_HASHED = re.compile(r"[^.]+-[0-9a-f]{8}(\..*)?")
_STARTER = """\
#!python
import os
import sys
import sysconfig

os.execv(os.path.join(sysconfig.get_path("platlib"), {program!r}), sys.argv)
"""


@dataclass(frozen=True)
class Repaired:
    libraries: Libraries = field(default_factory=Libraries)
    links_rocm: bool = False
    # See FinishedSummary.
    runtime_symbols: Sequence[str] = ()


@dataclass
class _File:
    member: str
    copy: Path
    linking: Linking
    # For a bundled library: its path in the build environment, and the member that it was first bundled for.
    path_in_rootfs: str = ""
    wanted_by: str = ""
    # The name to ask for in place of each needed one, and the members, of any wheel, that supply them.
    needed: dict[str, str] = field(default_factory=dict)
    suppliers: list[str] = field(default_factory=list)
    # The needed libraries that lie in a ROCm's own folders.
    from_rocm: list[str] = field(default_factory=list)
    # The name of the wheel's C++ backport, if this file needs it.
    backport: str = ""

    @property
    def name(self) -> str:
        return posixpath.basename(self.member)

    @functools.cached_property
    def symbols(self) -> Symbols:
        return read_symbols(self.copy, self.member)


def repair(
    draft: Draft, rootfs: BuildRootfs, request: FinishRequest | RepairRequest, scratch: Path, jobs: int
) -> Repaired:
    if draft.name.endswith("-win_amd64.whl"):
        # On Windows the recipe has already added the DLLs, and the audit reports any that is missing.
        return Repaired(links_rocm=imports_rocm(draft))
    return _Repair(draft, rootfs, request, scratch).run(jobs)


def hashed_suppliers(libraries: Libraries, dependencies: Sequence[Summary]) -> list[Summary]:
    """Returns the dependencies that supply a library with a hash in its name, which another build may lack."""
    projects = {project for name, project in libraries.from_dependencies.items() if _HASHED.fullmatch(name)}
    return [dependency for dependency in dependencies if name_and_version(dependency.name)[0] in projects]


class _Repair:
    def __init__(
        self, draft: Draft, rootfs: BuildRootfs, request: FinishRequest | RepairRequest, scratch: Path
    ) -> None:
        self._draft, self._rootfs, self._request, self._scratch = draft, rootfs, request, scratch
        self._dependencies = [read_dependency(path) for path in request.dependencies]
        linkings = ((member, copy, read_linking(copy)) for member, copy in sorted(draft.elf_files.items()))
        self._own = [_File(member, copy, linking) for member, copy, linking in linkings if linking]
        self._pending = deque(self._own)
        self._bundled: dict[str, Bundled] = {}
        self._from_dependencies: dict[str, str] = {}
        self._from_rocm: set[str] = set()
        self._external: set[str] = set()
        self._runtime = SystemRuntime(rootfs)
        self._held_by_torch = functools.cache(lambda name: held_by_prebuilt_torch(name, request.dependencies, scratch))

    def run(self, jobs: int) -> Repaired:
        files = []
        while self._pending:
            files.append(file := self._pending.popleft())
            self._supply_all(file)
        files += self._backport(files)
        runtime_symbols = self._set_tag(files) if files or not self._draft.name.endswith("-any.whl") else []
        forwarding = self._forwarders(files)
        for member, content in forwarding.items():
            self._draft.members[member].content = content
        rest = [file for file in files if file.member not in forwarding]
        changes = [self._plan(file, files) for file in rest]
        with ThreadPoolExecutor(min(jobs, _MOST_REWRITES)) as pool:
            list(pool.map(self._rewrite, rest, changes))
        libraries = Libraries(
            linked=sorted(installed_path(file.member)[1] for file in files if _is_linked_in_site(file)),
            bundled=sorted(self._bundled.values(), key=lambda library: library.member),
            from_dependencies=dict(sorted(self._from_dependencies.items())),
            from_rocm=sorted(self._from_rocm),
            external=sorted(self._external),
        )
        return Repaired(libraries, any(file.from_rocm for file in files), runtime_symbols)

    def _backport(self, files: Sequence[_File]) -> list[_File]:
        """Adds the library that cxx_backport.py describes, if one from conda-forge needs it, and returns its file."""
        sources = {it.member: it.package.source for it in self._bundled.values() if it.package}
        candidates = (file for file in files if sources.get(file.member) == FROM_CONDA_FORGE and not file.from_rocm)
        needs = [(file, late) for file in candidates if (late := self._late_cxx_imports(file))]
        if not needs:
            return []
        wanted = {it.symbol for _, late in needs for it in late if it.symbol}
        library, supplied = build_backport(wanted, self._rootfs, self._scratch / "backport")
        self._bundled[BACKPORT] = bundled = self._add_library(BACKPORT, library, cxx_archive(self._rootfs), "")
        for file, late in needs:
            # A version with a symbol that cannot be had stays, so that the check of the tag refuses it.
            lacking = {it.version for it in late if it.symbol in wanted - supplied}
            drop_versions(
                file.copy, file.member, {(it.library, it.version) for it in late if it.version not in lacking}
            )
            del file.symbols
            file.backport = posixpath.basename(bundled.member)
            file.suppliers.append(bundled.member)
        self._supply_all(backport := self._pending.pop())
        return [backport]

    def _late_cxx_imports(self, file: _File) -> list[Import]:
        limit = self._request.manylinux
        of_cxx = (it for it in file.symbols.imports if it.library == CXX_LIBRARY)
        return [it for it in of_cxx if limit and self._runtime.oldest_with(it.version) > limit]

    def _forwarders(self, files: Sequence[_File]) -> dict[str, bytes]:
        libraries = [
            Library(file.member, file.copy, file.linking.soname, content.sha256, file.suppliers)
            for file in self._own
            if not file.linking.is_program
            and isinstance(content := self._draft.members[file.member].content, Unchanged)
        ]
        return forwarders(libraries, {member for file in files for member in file.suppliers}, self._draft.members)

    def _set_tag(self, files: Sequence[_File]) -> list[str]:
        """Sets the manylinux tag, and returns the recent glibc and libstdc++ symbols that the wheel defines."""
        runtime = self._runtime
        bundled = {library.member: library for library in self._bundled.values()}
        host_files = [HostFile(it.member, [*it.needed.values()], it.symbols, bundled.get(it.member)) for it in files]
        minor = oldest_policy(host_files, runtime, self._defined_by_others, self._request.manylinux)
        self._draft.set_platform(tag_of_glibc(minor))
        return sorted(runtime.recent_among(symbol for file in files for symbol in file.symbols.exports))

    def _defined_by_others(self, symbols: Collection[str]) -> set[str]:
        """ROCm's libraries do not count: what they export of the C++ library differs from one build to the next."""
        found = defined_by_dependencies(symbols, self._request.dependencies, self._scratch)
        for name in self._external if symbols else ():
            path = self._rootfs.find(name, SYSTEM_LIBRARY_FOLDERS)
            if path and read_linking(library := self._rootfs.sandbox.on_host(path)):
                found |= read_symbols(library, path).exports.keys() & symbols
        return found

    def _plan(self, file: _File, files: Sequence[_File]) -> Change:
        # Drop a bundled library's own search path, which was meant for its place in the build environment.
        entries = [] if file.path_in_rootfs else search_paths.relative_entries(file.linking.search_path)
        entries = search_paths.leading_to(file.suppliers, file.member, entries)
        change = Change(file.name if file.path_in_rootfs else file.linking.soname, file.needed, added=file.backport)
        if not file.from_rocm:
            return replace(change, rpath=entries)
        with_math = needs_math_package(self._from_rocm)
        to_rocm = functools.partial(
            search_paths.rocm_search_path, file.from_rocm, file.member, entries, with_math=with_math
        )
        if not self._reaches_a_wheels_library(file, entries, files):
            return replace(change, runpath=to_rocm(origin=folder_of(file.member)))

        folder = f"{self._draft.project}.libs" if part_of(file.member) == SITE else posixpath.dirname(file.member)
        runpath = to_rocm(origin=folder_of(f"{folder}/finder"))
        finder = f"{folder}/{(name := finder_name(file.from_rocm, runpath))}"
        self._draft.members[finder] = Member(finder_content(file.from_rocm, runpath), executable=True)
        # ROCm's libraries would inherit this RPATH, and find each other through it despite LD_LIBRARY_PATH.
        entries = [entry for entry in entries if not search_paths.leads_to_amds_packages(entry)]
        needed = {old: "" if new in file.from_rocm else new for old, new in file.needed.items()}
        return replace(change, needed=needed, rpath=search_paths.leading_to([finder], file.member, entries), added=name)

    def _reaches_a_wheels_library(self, file: _File, entries: Sequence[str], files: Sequence[_File]) -> bool:
        """Tells whether the file can load a library from a wheel. One on its search path counts too, for dlopen."""
        libraries = [other.member for other in files if other is not file]
        libraries += [path for dependency in self._dependencies for path in dependency.libraries.values()]
        searched = {expanded(entry, folder_of(file.member)) for entry in entries}
        return bool(file.suppliers) or not searched.isdisjoint(map(folder_of, libraries))

    def _rewrite(self, file: _File, change: Change) -> None:
        unversioned = UNVERSIONED_LIBRARIES.intersection(file.from_rocm)
        versioned = {(it.library, it.version) for it in file.symbols.imports if it.library in unversioned}
        is_changed = apply_change(file.copy, file.member, file.linking, change)
        if versioned:
            drop_versions(file.copy, file.member, versioned)
        if is_changed or versioned:
            self._draft.members[file.member].content = file.copy

    def _supply_all(self, file: _File) -> None:
        for name in file.linking.needed:
            file.needed[name], supplier = self._supply(file, name)
            file.suppliers += [supplier] if supplier else []
        if file.from_rocm and file.linking.is_program:
            self._move_to_site(file)
        for supplier in file.suppliers:
            self._bring_within_reach(file, supplier)

    def _supply(self, file: _File, needed: str) -> tuple[str, str]:
        """Returns the name to ask for, and the member of this wheel or of a dependency that has it, if one does."""
        name = posixpath.basename(needed)
        if name in system_libraries():
            return name, ""
        is_external = any(fnmatch.fnmatchcase(name, pattern) for pattern in self._request.external_libraries)
        if (member := self._own_member(file, name)) and (not is_external or part_of(member) == part_of(file.member)):
            return posixpath.basename(member), member
        if _LIBPYTHON.fullmatch(name) and not is_external:
            # Drop libpython except from executables: the interpreter has its symbols, and many Pythons lack the file.
            return name if file.linking.is_program else "", ""
        # Ask for torch's copy by its file name. By its soname, the system's ROCm could be loaded beside torch's own.
        if not is_external and not is_torch_library(name) and (path := self._held_by_torch(name)):
            self._from_dependencies[posixpath.basename(path)] = "torch"
            return posixpath.basename(path), path
        if self._is_rocms(name):
            if not is_external:
                self._check_soname(file, name)
            self._from_rocm.add(name)
            # libdrm comes with the system, or with AMD's kernel driver.
            file.from_rocm += [] if name.startswith("libdrm") else [name]
            return name, ""
        if is_external:
            self._external.add(name)
            return name, ""
        for dependency in self._dependencies:
            if path := dependency.libraries.get(name):
                self._from_dependencies[posixpath.basename(path)] = name_and_version(dependency.name)[0]
                return posixpath.basename(path), path
        if name not in self._bundled:
            path = self._find_in_rootfs(file, needed)
            if (is_in_sdk := self._is_in_sdk(name, path)) or self._is_loaded_by_rocm(name):
                self._from_rocm.add(name)
                file.from_rocm += [name] if is_in_sdk else []
                return name, ""
            self._bundled[name] = self._bundle(file, name, path)
        return posixpath.basename(self._bundled[name].member), self._bundled[name].member

    def _is_rocms(self, name: str) -> bool:
        """Outside AMD's SDK, OpenMP is a library like any other."""
        return is_rocm_library(name) and (self._rootfs.has_amds_sdk or not _OPENMP.fullmatch(name))

    def _check_soname(self, file: _File, name: str) -> None:
        if not self._rootfs.has_amds_sdk and (amds := amds_other_soname(name, self._rootfs.sdk.rocm_version)):
            raise UserError(
                f"{printable(file.wanted_by or file.member)} needs {name}, and AMD's own ROCm has {amds} instead, so "
                "the wheel would not load there. Build without that library, or with AMD's SDK. For a wheel that is "
                f'only for Debian\'s ROCm, give external_libraries = ["{name}"].'
            )

    def _is_in_sdk(self, name: str, path: str | None) -> bool:
        return bool(
            self._rootfs.find(name, self._rootfs.sdk_library_folders) or (path and self._rootfs.is_in_sdk(path))
        )

    def _is_loaded_by_rocm(self, name: str) -> bool:
        # Do not bundle what ROCm's runtime loads too. Two copies in one process would call each other's functions, even
        # before those are initialised.
        links_rocm = any(self._is_rocms(needed) for file in self._own for needed in file.linking.needed)
        return links_rocm and name in self._runtime_needs

    @functools.cached_property
    def _runtime_needs(self) -> Sequence[str]:
        """The sonames that ROCm's runtime links, which are therefore in every process that uses ROCm."""
        path = self._rootfs.find("libhsa-runtime64.so.1", [*self._rootfs.sdk_library_folders, *SYSTEM_LIBRARY_FOLDERS])
        linking = read_linking(self._rootfs.sandbox.on_host(path)) if path else None
        return linking.needed if linking else []

    def _own_member(self, file: _File, name: str) -> str | None:
        """Returns the member that supplies a library: the copy on the file's search path, or else the nearest."""
        here = folder_of(file.member)
        searched = [expanded(entry, here) for entry in file.linking.search_path]

        def distance(other: _File) -> tuple[bool, int, int]:
            folder = folder_of(other.member)
            rank = searched.index(folder) if folder in searched else len(searched)
            return other.name != name, rank, posixpath.relpath(folder, f"{here}/{file.name}").count("/")

        candidates = [other for other in self._own if name in (other.name, other.linking.soname)]
        return min(candidates, key=distance).member if candidates else None

    def _move_to_site(self, file: _File) -> None:
        """Moves a program into site-packages and leaves a starter script, as bin/ has no fixed path to there."""
        part, path = installed_path(file.member)
        if part == "scripts" and not self._needs_its_neighbours(file):
            path = f"{self._draft.project}.scripts/{path}"
            self._draft.members[path] = Member(file.copy, executable=True)
            self._draft.members[file.member] = Member(_STARTER.format(program=path).encode(), executable=True)
            file.member = path

    def _bring_within_reach(self, file: _File, supplier: str) -> None:
        if part_of(supplier) == SITE:
            self._move_to_site(file)
        if part_of(file.member) != part_of(supplier):
            raise UserError(
                f"{printable(file.member)} needs {printable(supplier)}, and pip installs the two in unrelated folders. "
                "Install both inside the package, or name the library in `external_libraries`."
            )

    def _needs_its_neighbours(self, file: _File) -> bool:
        members = (self._own_member(file, posixpath.basename(name)) for name in file.linking.needed)
        return any(member and part_of(member) == part_of(file.member) for member in members)

    def _find_in_rootfs(self, file: _File, needed: str) -> str | None:
        folder, name = posixpath.split(needed)
        searched = [expanded(entry, posixpath.dirname(file.path_in_rootfs)) for entry in file.linking.search_path]
        # Debian may have a newer glibc's build of a library in /usr/local. The compiler's folder is last, as it may
        # have a libgomp.so.1 that is not GCC's.
        local = f"{layout.LOCAL}/lib"
        folders = (folder, *searched, local, *SYSTEM_LIBRARY_FOLDERS, *self._rootfs.compiler_library_folders)
        return self._rootfs.find(name, [it for it in folders if it.startswith("/")])

    def _bundle(self, file: _File, name: str, path: str | None) -> Bundled:
        if not path or not read_linking(self._rootfs.sandbox.on_host(path)):
            through = f", through {file.path_in_rootfs}," if file.path_in_rootfs else ""
            raise UserError(
                f"{printable(file.wanted_by or file.member)} needs{through} {printable(name)}, which is not in the "
                "wheel, its dependencies or the stack. Have the build install it in the wheel, or leave it to the "
                f'user\'s system with external_libraries = ["{printable(name)}"].'
            )
        return self._add_library(name, self._rootfs.sandbox.on_host(path), path, file.wanted_by or file.member)

    def _add_library(self, name: str, source: Path, path: str, wanted_by: str) -> Bundled:
        """`path` is the file in the build environment that `source` is, or was made from."""
        # Put a hash in the name, as auditwheel does, so that no other version of the library is loaded in its place.
        stem, dot, rest = source.name.partition(".")
        member = f"{self._draft.project}.libs/{stem}-{(digest := sha256_of(source))[:8]}{dot}{rest}"
        if member not in self._draft.members and (linking := read_linking(source)):
            copy = Path(shutil.copyfile(source, self._scratch / f"bundled-{len(self._bundled)}"))
            self._draft.members[member] = Member(copy, executable=True)
            self._pending.append(_File(member, copy, linking, path, wanted_by))
        if owner := self._rootfs.owner(path):
            for licence, text in self._rootfs.licences(owner).items():
                self._draft.members[f"{self._draft.dist_info}/licenses/bundled/{licence}"] = Member(text)
        return Bundled(name, member, path, digest, describe(owner) if owner else None)


def _is_linked_in_site(file: _File) -> bool:
    return bool(file.linking.needed) and installed_path(file.member)[0] == SITE
