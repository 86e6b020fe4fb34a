"""Inspects a build environment from outside the sandbox: its libraries, and the packages that they come from."""

import functools
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from debian.deb822 import Deb822
from debian.debfile import DebFile

from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.release.finishing.summary import FROM_CONDA_FORGE, FROM_SOURCE, Package
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.sandbox.store import DEB, PREFIX, Archive, Store, read_layer

SYSTEM_LIBRARY_FOLDERS = (layout.SYSTEM_LIBRARIES, "/usr/lib")

_MAX_LINKS = 40
_COMMON_LICENCE = re.compile(rb"/usr/share/common-licenses/([\w.-]*\w)")


class BuildRootfs:
    def __init__(self, request: RootfsRequest, host: Host, label: str) -> None:
        self._open = functools.partial(open_rootfs, request, host, label=label, work_gib=0)
        self.sdk = request.sdk
        self.store = Store(host.cache)
        self.layers = [read_layer(path) for path in request.layers]
        self.archives = [archive for layer in self.layers for archive in layer.archives]
        self.debs = [archive for archive in self.archives if archive.kind == DEB]
        # Where the loader finds AMD's SDK. Debian's ROCm lies among the system's libraries.
        self.sdk_library_folders = [it for it in self.sdk.environment.get("LD_LIBRARY_PATH", "").split(":") if it]
        self.has_amds_sdk = not any(archive.is_rocm for archive in self.debs)
        # AMD's LLVM folder has ROCm's OpenMP, and the other libraries that the compiler links implicitly.
        self.compiler_library_folders = [f"{posixpath.dirname(self.sdk.llvm_bin)}/lib"] if self.has_amds_sdk else []

    @functools.cached_property
    def sandbox(self) -> Sandbox:
        """Unpacks the build environment on first use, since not every wheel needs it to be finished."""
        return self._open()

    def resolve(self, path: str) -> str:
        """Follows links as a process in the sandbox would, so that an absolute one does not lead to the host."""
        resolved, parts, links = "/", path.split("/")[::-1], 0
        while parts:
            step = posixpath.normpath(posixpath.join(resolved, parts.pop()))
            if links < _MAX_LINKS and step not in self.sandbox.read_only and self.sandbox.on_host(step).is_symlink():
                target, links = os.readlink(self.sandbox.on_host(step)), links + 1
                parts += target.split("/")[::-1]
                step = "/" if target.startswith("/") else resolved
            resolved = step
        return resolved

    def find(self, name: str, folders: Iterable[str]) -> str | None:
        """Returns the resolved path of the first such file."""
        paths = (self.resolve(f"{folder}/{name}") for folder in folders)
        return next(
            (it for it in paths if (file := self.sandbox.on_host(it)).is_file() and not file.is_symlink()), None
        )

    def is_in_sdk(self, path: str) -> bool:
        """Whether this resolved path is a part of AMD's SDK."""
        tops = filter(None, [self.sdk.rocm_path, self.sdk.site_packages])
        return self.has_amds_sdk and any(path.startswith(f"{self.resolve(top)}/") for top in tops)

    def owner(self, path: str) -> Archive | None:
        """Returns the package with a file at this resolved path."""
        packages = (it for it in reversed(self.archives) if it.kind == DEB or it.package)
        return next((it for it in packages if os.path.lexists(f"{self.store.unpacked(it)}{path}")), None)

    def named(self, package: str) -> Sequence[Archive]:
        return [archive for archive in self.debs if package_name(archive) == package]

    def glibc_minor(self) -> int:
        return int(re.split(r"\D", describe(self.named("libc6")[-1]).version)[1])

    def licences(self, archive: Archive) -> dict[str, bytes]:
        """Returns a package's copyright file and the texts that it points to, by file name."""
        if archive.package:
            name = archive.package.name
            folders = self.store.unpacked(archive).glob(f"*/*/{layout.LICENCES}/*")
            files = ((it.relative_to(folder), it) for folder in folders for it in folder.rglob("*") if it.is_file())
            return {f"{name}/{path}": file.read_bytes() for path, file in files}
        name, text = package_name(archive), self._copyright(archive)
        found = {f"{name}.copyright": text} if text else {}
        for licence in map(bytes.decode, _COMMON_LICENCE.findall(text)):
            if path := self.find(licence, ["/usr/share/common-licenses"]):
                found[licence] = self.sandbox.on_host(path).read_bytes()
        return found

    def _copyright(self, archive: Archive) -> bytes:
        folder = f"usr/share/doc/{package_name(archive)}"
        with DebFile(archive.file) as deb:
            for member in (data := deb.data.tgz()):
                path = posixpath.normpath(member.name)
                # Debian packages from one source may share a doc folder, by linking to that of one of them.
                if path == folder and member.issym():
                    return b"".join(map(self._copyright, self.named(posixpath.basename(member.linkname))[-1:]))
                if path == f"{folder}/copyright" and member.isfile() and (content := data.extractfile(member)):
                    return content.read()
        return b""


def package_name(archive: Archive) -> str:
    return archive.file.name.partition("_")[0]


@functools.cache
def control_of(deb: Path) -> Deb822:
    with DebFile(deb) as file:
        return file.debcontrol()


def describe(archive: Archive) -> Package:
    if it := archive.package:
        return Package(it.name, it.version, "linux-64", FROM_SOURCE if archive.kind == PREFIX else FROM_CONDA_FORGE)
    fields = control_of(archive.file)
    source = fields.get("Source", fields["Package"]).split()[0]
    return Package(fields["Package"], fields["Version"], fields["Architecture"], source)
