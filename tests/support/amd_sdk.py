"""A working SDK in each of AMD's forms. The same inputs give the same bytes, and each form is made once."""

import base64
import dataclasses
import gzip
import hashlib
import io
import json
import os
import re
import runpy
import tarfile
import zipfile
from pathlib import Path

from rocm_wheels.base.files import created_once, sha256_of
from rocm_wheels.base.records import from_plain
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.store import Store, read_layer
from tests.support import amd_tree
from tests.support.amd_tree import DIST_INFO, MATH, NONCE, TARGETS, VERSION, device_files, dist_info, make_tree
from tests.support.files import REPOSITORY

FAMILY = "gfx94X-dcgpu"
_PACKAGE = sorted(Path(__file__).with_name("rocm_sdk").glob("*.py"))
_SETUP = """
import os, setuptools
if "PIP_BUILD_TRACKER" not in os.environ:
    raise SystemExit("setup.py of rocm was run, and not by pip. AMD's would have probed this machine.")
extras = {{extra: [it + "=={version}" for it in projects] for extra, projects in {extras}.items()}}
setuptools.setup(name="rocm", version="{version}", install_requires=["rocm-sdk-core=={version}"], extras_require=extras)
"""


def _fetched_layers(bazel, *repositories):
    bazel.run("fetch", *(f"--repo=@@+rocm+rocm_{name}" for name in repositories))
    external = bazel.info("output_base") / "external"
    return [external / f"+rocm+rocm_{name}" / "layer.json" for name in repositories]


def debian_layer(bazel, name):
    """Returns the layer.json of a layer of the Debian lock."""
    return _fetched_layers(bazel, f"debian_layer_{name}")[0]


def compiler_layers(bazel):
    """Returns enough of the `debian` stack to link a library."""
    return _fetched_layers(bazel, "conda_glibc2.28", "conda_gcc14", "conda_llvm_openmp", "debian_layer_compiler")


def system_layers(bazel):
    """Returns what lies below and above AMD's SDK in a build's root, by default."""
    conda = ("glibc2.28", "gcc13", "build_tools", "gcc_openmp", "openblas", "codecs", "lzma", "python3.13")
    return _fetched_layers(bazel, *(f"conda_{name}" for name in conda), "debian_layer_system")


def sdk_record(**arguments):
    """Calls amd_sdk.bzl, which is also valid Python."""
    amd_sdk = runpy.run_path(str(REPOSITORY / "rules_rocm/private/amd_sdk.bzl"))["amd_sdk"]
    return from_plain(Sdk, amd_sdk(VERSION, **arguments), "amd_sdk")


def amd_rootfs_request(system, files, folder, family=""):
    """Returns the request for a root with these files of the SDK, whose layer.json is written to `folder`."""
    kinds = {file: "sdk-wheel" if file.suffix == ".whl" else "sdk-sdist" for file in files}
    kinds |= {file: "sdk-tarball" for file in files if file.name.startswith("therock-dist-")}
    archives = [
        {"file": str(file), "sha256": sha256_of(file), "unpacked_kib": file.stat().st_size >> 10, "kind": kind}
        for file, kind in kinds.items()
    ]
    (folder / "layer.json").write_text(json.dumps({"archives": archives, "files": {}, "links": {}}))
    sdk = sdk_record(wheels="sdk-wheel" in kinds.values(), family=family)
    sdk = dataclasses.replace(sdk, python=f"{layout.WHEEL_PYTHON}/bin/python3.13")
    return RootfsRequest(sdk, [*system, folder / "layer.json"], "host-bubblewrap")


class AmdSdk:
    """All that this returns is shared between tests and runs: change only copies."""

    def __init__(self, layers):
        cache = Path(os.environ["ROCM_WHEELS_CACHE"])
        self._root = Store(cache).rootfs(list(map(read_layer, layers)))
        sources = [Path(__file__), Path(amd_tree.__file__), *_PACKAGE]
        key = hashlib.sha256(" ".join([self._root.name, *map(sha256_of, sources)]).encode())
        self._cache = cache / "amd-sdk" / key.hexdigest()[:32]

    def _once(self, name, make):
        with created_once(self._cache / name) as partial:
            if partial:
                make(partial)
        return self._cache / name

    def folder(self):
        """An installed ROCm."""
        return self._once("rocm", lambda folder: make_tree(self._root, folder))

    def tarball(self):
        name = f"therock-dist-linux-multiarch-{VERSION}.tar.gz"
        return self._once("tarball", lambda folder: _write_tar_gz(folder / name, _entries(self.folder()))) / name

    def multi_arch(self):
        """The files of an index that serves TARGETS. They are alone in their folder."""
        return sorted(self._once("multi-arch", lambda folder: _write_packages(self.folder(), folder, "")).iterdir())

    def per_family(self):
        """The files of an index that serves FAMILY. They are alone in their folder."""
        return sorted(self._once("family", lambda folder: _write_packages(self.folder(), folder, FAMILY)).iterdir())


class _Link(str):
    """A member is a Path, a text, bytes, or this target of a symlink."""


def _entries(tree):
    paths = sorted(path for path in tree.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(tree)): _Link(path.readlink()) if path.is_symlink() else path for path in paths}


def _content(member):
    if isinstance(member, Path):
        return member.read_bytes(), member.stat().st_mode & 0o755
    return member.encode() if isinstance(member, str) else member, 0o644


def _write_tar(file, members):
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, member in members.items():
            info = tarfile.TarInfo(name)
            info.mtime = layout.FIXED_TIME
            if isinstance(member, _Link):
                info.type, info.linkname = tarfile.SYMTYPE, member
                archive.addfile(info)
            else:
                content, info.mode = _content(member)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))


def _write_tar_gz(path, members):
    with gzip.GzipFile(path, "wb", compresslevel=0, mtime=0) as file:
        _write_tar(file, members)


def _metadata(project, *lines):
    return "\n".join(["Metadata-Version: 2.4", f"Name: {project}", f"Version: {VERSION}", *lines, ""])


def _write_wheel(folder, project, members, *metadata):
    stem = f"{project.replace('-', '_').lower()}-{VERSION}"
    tag = "py3-none-linux_x86_64"
    members = members | {
        f"{stem}.dist-info/METADATA": _metadata(project, *metadata),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = ""
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        for name, member in members.items():
            content, mode = _content(member)
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100000 | mode) << 16
            wheel.writestr(info, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(content)}\n"
        wheel.writestr(zipfile.ZipInfo(f"{stem}.dist-info/RECORD"), f"{record}{stem}.dist-info/RECORD,,\n")


def _platform_folder(project):
    return f"_{project.replace('-', '_')}{NONCE}"


def _platform_package(project, members):
    return {f"{_platform_folder(project)}/{name}": member for name, member in ({"__init__.py": ""} | members).items()}


def _from_devel(project, name):
    return _Link(f"{'../' * len(Path(name).parts)}{_platform_folder(project)}/{name}")


def _release_values(family):
    families = [family] if family else TARGETS
    lines = [f"__version__ = {VERSION!r}", f"PY_PACKAGE_SUFFIX_NONCE = {NONCE!r}"]
    lines += [] if family else ['ALL_PACKAGES["libraries"].dist_package_template = "rocm-sdk-libraries"']
    lines += [f"DEFAULT_TARGET_FAMILY = {min(families)!r}"]
    return "\n".join([*lines, *(f"AVAILABLE_TARGET_FAMILIES.append({name!r})" for name in families), ""])


def _write_sdist(folder, family, libraries):
    extras = {"libraries": [libraries], "devel": ["rocm-sdk-devel"]}
    if not family:
        devices = {f"device-{target}": [f"rocm-sdk-device-{target}"] for target in TARGETS}
        extras |= devices | {"device-all": [project for (project,) in devices.values()]}
    lines = [f"Requires-Dist: rocm-sdk-core=={VERSION}"]
    for extra, projects in extras.items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {project}=={VERSION}; extra == "{extra}"' for project in projects]
    members = {f"src/rocm_sdk/{module.name}": module.read_text() for module in _PACKAGE}
    members["src/rocm_sdk/_dist_info.py"] += _release_values(family)
    members["PKG-INFO"] = _metadata("rocm", *lines, "Dynamic: provides-extra", "Dynamic: requires-dist")
    members["setup.py"] = _SETUP.format(version=VERSION, extras=extras)
    _write_tar_gz(folder / f"rocm-{VERSION}.tar.gz", {f"rocm-{VERSION}/{name}": text for name, text in members.items()})


def _write_packages(tree, folder, family):
    """Runtime wheels hold no links. The devel tree holds all the rest, and links to their files."""
    libraries = f"rocm-sdk-libraries-{family}" if family else "rocm-sdk-libraries"
    devel = _entries(tree) | {DIST_INFO: dist_info(["gfx942"] if family else TARGETS)}
    devices = {target: {name: devel.pop(name) for name in device_files(target)} for target in TARGETS}
    runtime = {"rocm-sdk-core": {}, libraries: devices["gfx942"] if family else {}}
    for name, member in devel.items():
        if name in (f"lib/lib{library}.so.1" for library in MATH):
            runtime[libraries][name] = member
        elif isinstance(member, _Link):
            if name.startswith("lib/llvm/bin/"):
                runtime["rocm-sdk-core"][name] = tree / name
        elif not re.search(r"^include/|/cmake/|/pkgconfig/", name):
            runtime["rocm-sdk-core"][name] = member
    for project, members in runtime.items():
        pure = "rocm_sdk_libraries" if project == libraries else "rocm_sdk_core"
        _write_wheel(folder, project, _platform_package(project, members) | {f"{pure}/__init__.py": ""})
        devel |= {name: _from_devel(project, name) for name in members}

    _write_tar(inner := io.BytesIO(), _platform_package("rocm-sdk-devel", devel))
    members = {"rocm_sdk_devel/__init__.py": "", "rocm_sdk_devel/_devel.tar": inner.getvalue()}
    _write_wheel(folder, "rocm-sdk-devel", members)
    for target in () if family else TARGETS:
        links = [{"relpath": name, "target": _from_devel(libraries, name)} for name in devices[target]]
        manifest = {f".devel_links/{target}.json": json.dumps({"version": VERSION, "links": links})}
        members = _platform_package(libraries, devices[target] | manifest)
        _write_wheel(folder, f"rocm-sdk-device-{target}", members, f"Requires-Dist: {libraries}=={VERSION}")
    _write_sdist(folder, family, libraries)
