"""Reads from upstream's source trees their own versions, and the revisions that they pin of related projects."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.projects import projects_with
from rocm_wheels.base.web import shown
from rocm_wheels.stacks.locking.git import Commit, repository_name
from rocm_wheels.stacks.locking.systems import System
from rocm_wheels.stacks.source_versions import stated_version

REPOSITORIES = projects_with("repository")
NIGHTLY = "nightly"
_WINDOWS_PATCH = re.compile(r"cmake/External/aotriton-win32/(\w[\w.+-]*\.patch)", re.ASCII)
_AOTRITON_CLONES = {
    "third_party/aiter": ("ROCm/aiter", "third_party/aiter.txt"),
    "third_party/flydsl": ("ROCm/FlyDSL", "third_party/flydsl-kernel.txt"),
}


@dataclass(frozen=True)
class Pin:
    repository: str
    ref: str
    # The version that torch's tree gives for it, used if the project's own tree states none.
    version: str = ""
    # For AOTriton, the lock's entries for the released kernel images that torch's tree pins, by pack.
    images: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
    # For AOTriton, the patches that torch's own build applies to it on Windows: their text, by name.
    windows_patches: Mapping[str, str] = field(default_factory=dict, hash=False)


# What AOTriton's library links on Windows, at the versions that torch's own build takes. By their paths in its source.
AOTRITON_ON_WINDOWS = {
    "third_party/dlfcn-win32": Pin("dlfcn-win32/dlfcn-win32", "v1.4.2"),
    "third_party/xz": Pin("tukaani-project/xz", "v5.8.1"),
}


def default_repository(name: str, ref: str, system: System) -> str:
    if (name, ref) == ("pytorch", NIGHTLY):
        return "pytorch/pytorch"
    return system.repositories.get(name, REPOSITORIES[name])


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.M)
    return match[1] if match else ""


def pin_in_torch(torch: Commit, torch_ref: str, name: str) -> Pin | None:
    version, images, patches = "", {}, {}
    if name == "triton":
        ref, version = torch.text(".ci/docker/ci_commit_pins/triton.txt"), torch.text(".ci/docker/triton_version.txt")
    elif name == "aotriton":
        cmake = torch.text("cmake/External/aotriton.cmake")
        version = _find(r'^\s*set\(__AOTRITON_VER\s+"?([\w.]+)', cmake)
        ref = _find(r'^\s*set\(__AOTRITON_CI_COMMIT\s+"?(\w[\w./-]*)', cmake) or version
        images = _released_images(cmake, version)
        patches = {it[1]: torch.exact_text(it[0]) for it in map(_WINDOWS_PATCH.fullmatch, torch.entries) if it}
    elif related := _related(torch, name):
        return related
    elif torch_ref == NIGHTLY:
        ref = projects_with("nightly_branch").get(name, "")
    else:
        ref = torch.text(f".github/ci_commit_pins/{name}.txt")
    return Pin(REPOSITORIES[name], ref, version, images, patches) if ref else None


def _released_images(cmake: str, version: str) -> dict[str, dict[str, str]]:
    """The file has a list of packs and a list of their hashes. One that is not released yet has zeros, or nothing."""

    def values(variable: str) -> list[str]:
        return re.findall(r'"([^"]*)"', _find(rf"^\s*set\(__AOTRITON_{variable}\s([^)]*)", re.sub("#.*", "", cmake)))

    packs, hashes = values("IMAGE_LIST"), values("IMAGE_SHA256_LIST")
    images = {}
    for pack, sha256 in zip(packs, hashes, strict=True) if version and len(packs) == len(hashes) else ():
        if re.fullmatch(r"amd-gfx\w+", pack) and re.fullmatch("[0-9a-f]{64}", sha256) and sha256.strip("0"):
            file = f"aotriton-{version}-images-{pack}.tar.gz"
            entry = {"file": file, "kind": "aotriton", "path": f"{version}/{file}", "sha256": sha256}
            images[pack.removeprefix("amd-")] = entry
    return images


def _related(torch: Commit, name: str) -> Pin | None:
    """related_commits has a row for each system and project: system|pytorch|project|branch|commit|URL."""
    rows = [[field.strip() for field in line.split("|")] for line in torch.text("related_commits").splitlines()]
    rows = [row for row in rows if len(row) > 2 and not row[0].startswith("#") and row[2] in (name, f"torch{name}")]
    pins = {Pin(repository_name(row[5], torch.repository), row[4]) if len(row) == 6 else None for row in rows}
    if None in pins or len(pins) > 1:
        raise UserError(
            f"related_commits in {shown(torch.repository)} has rows for {name} that disagree or lack fields. "
            f"Pass --source {name}=REF, or --skip-source {name}."
        )
    return pins.pop() if pins else None


def version_of(name: str, tree: Commit, fallback: str) -> str:
    file, version = stated_version(name, tree.text)
    if name == "aotriton":
        # Every release's tag ends in b.
        fallback = fallback.removesuffix("b")
    try:
        return str(Version(version or fallback))
    except InvalidVersion:
        raise UserError(
            f"{file} in {shown(tree.repository)} at {tree.id} gives no valid version ({version or fallback!r:.40}). "
            f"Is this {name}? Pin another with --source {name}=REPOSITORY@REF."
        ) from None


def aotriton_clones(aotriton: Commit) -> dict[str, Pin]:
    """Returns what AOTriton clones while it configures, by the path at which its recipe wants it."""
    refs = {path: _find(r"^([^#\s]\S*)", aotriton.text(file)) for path, (_, file) in _AOTRITON_CLONES.items()}
    return {
        path: Pin(_AOTRITON_CLONES[path][0], ref) for path, ref in refs.items() if ref and path not in aotriton.entries
    }


def triton_downloads(triton: Commit, platform: str) -> dict[str, tuple[str, str]]:
    """Returns, for each kind of download that the tree pins, its path below the base and any stated SHA-256."""
    downloads = {}
    script = "\n".join(map(triton.text, ("python/setup.py", "setup.py", "python/build_helpers.py")))
    revision, sha256 = triton.text("cmake/llvm-hash.txt"), ""
    # Before llvm-info.json existed, some releases had the number of LLVM's build in their script.
    number = _find(r"""^\s*build_number\s*=\s*["']?(\d+)""", script)
    build = number and f"-{number}"
    if text := triton.text("cmake/llvm-info.json"):
        try:
            info = json.loads(text)
            revision, sha256 = str(info["llvm_hash"]), str(info.get("sha256sum", {}).get(platform, ""))
            build = f"-{int(info['build_number'])}" if "build_number" in info else ""
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(
                f"cannot read cmake/llvm-info.json in {shown(triton.repository)} at {triton.id} ({error!r}). "
                "Pin another commit with --source."
            ) from error
    if revision := _find(r"\A([0-9a-f]{8})", revision):
        downloads["llvm"] = f"llvm-{revision}-{platform}{build}.tar.gz", sha256
    version = _find(r"\A(\w[\w.]*)", triton.text("cmake/json-version.txt"))
    version = version or _find(r"nlohmann/json/releases/download/(\w[\w.]*)/", script)
    if version:
        downloads["json"] = f"{version}/include.zip", ""
    return downloads
