"""The stand-ins of PyTorch's family, published as upstream publishes the real ones."""

import contextlib
import gzip
import hashlib
import io
import lzma
import re
import zipfile
from typing import NamedTuple

from rocm_wheels.stacks.locking.amd_indexes import INDEXES
from tests.stand_ins import aotriton, apex, audio, torch, triton, vision, windows
from tests.support.amd_tree import VERSION
from tests.support.bazel import bazel_in, copy_repository, fresh_cache
from tests.support.files import tar_bytes, write_tree
from tests.support.git import GitHost, Submodule
from tests.support.gpu_files import aks2, code_object
from tests.support.index import serve_index, tiny_wheel
from tests.support.servers import serve


class Release(NamedTuple):
    """The versions that go together on one of torch's branches. They decide each stand-in's build interface."""

    backend: str
    torch: str
    vision: str
    audio: str
    apex: str
    triton: str
    aotriton: str


RELEASES = {
    "release/2.9": Release("setuptools", "2.9.1", "0.24.1", "2.9.1", "1.9.0", "3.5.1", "0.11.2b"),
    "release/2.12": Release("setuptools", "2.12.1", "0.27.1", "2.11.0", "1.12.0", "3.7.1", "0.12b"),
    "release/2.14": Release("scikit-build-core", "2.14.1", "0.29.1", "2.11.0", "1.14.0", "3.8.0", "0.13b"),
    "nightly": Release("scikit-build-core", "2.15.0a0", "0.30.0a0", "2.11.0a0", "1.15.0a0", "3.9.0", "0.14.2b"),
}
TORCH_BRANCH = "release/2.9"
NEWER_LLVM = "5678abcd" * 5
WINDOWS_PATCH = "--- /dev/null\n+++ b/patched-for-windows\n@@ -0,0 +1 @@\n+ \n"
# The images of other GPUs are compiled.
_RELEASED_PACKS = ("gfx90a", "gfx942")
RELEASED_IMAGE = "lib/aotriton.images/amd-gfx942/flash/attn_fwd/released.aks2"


def _released_images(pack):
    members = {f"aotriton/{RELEASED_IMAGE.replace('gfx942', pack)}": aks2([code_object(pack)])}
    return gzip.compress(lzma.decompress(tar_bytes(members)), mtime=0)


def _commit_aotriton(host, version):
    host.commit("ROCm/aiter", aotriton.AITER_FILES, "v0.1.11")
    host.commit("ROCm/FlyDSL", aotriton.FLYDSL_FILES, "v0.3.1")
    own_triton = host.commit("ROCm/triton", triton.tree("3.3.1", requires="nanobind==2.10.2"), "for-aotriton")
    files = aotriton.aotriton_tree(version) | {"third_party/triton": Submodule("../triton", own_triton)}
    return host.commit("ROCm/aotriton", files)


def _commit_family(host, branch):
    release, is_nightly = RELEASES[branch], branch == "nightly"
    related = {}
    for name, repository, files, nightly_branch in [
        ("torchvision", "pytorch/vision", vision.tree(version=release.vision), "nightly"),
        ("torchaudio", "pytorch/audio", audio.tree(version=release.audio), "nightly"),
        ("apex", "ROCm/apex", apex.tree(version=release.apex), "master"),
    ]:
        related[name] = (
            f"{host.url}/{repository}",
            host.commit(repository, files, nightly_branch if is_nightly else "main"),
        )
    nnpack = Submodule("../../Maratyszcza/NNPACK", host.commit("Maratyszcza/NNPACK", torch.NNPACK))
    llvm = NEWER_LLVM if triton.has_build_number(release.triton) else triton.LLVM_COMMIT
    triton_tree = triton.tree(release.triton, llvm_commit=llvm, requires="nanobind==2.10.2")
    tree = torch.tree(
        release.backend,
        version=release.torch,
        triton_commit=host.commit("ROCm/triton", triton_tree),
        triton_version=release.triton,
        aotriton_commit=_commit_aotriton(host, release.aotriton),
        aotriton_version=release.aotriton,
        aotriton_images={pack: hashlib.sha256(_released_images(pack)).hexdigest() for pack in _RELEASED_PACKS},
        # Only AMD's branches have that file.
        related=None if is_nightly else related,
        nnpack_url=nnpack.url,
    )
    tree |= {torch.NNPACK_PATH: nnpack, "cmake/External/aotriton-win32/0001-mark.patch": WINDOWS_PATCH}
    host.commit("pytorch/pytorch" if is_nightly else "ROCm/pytorch", tree, branch)


def _json_archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in triton.JSON_FILES.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


@contextlib.contextmanager
def published_family(folder, for_windows=False, branch=TORCH_BRANCH):
    """Yields the variables that lead `lock` and Bazel to the stand-ins."""
    host = GitHost(folder)
    _commit_family(host, branch)
    if for_windows:
        host.commit("triton-lang/triton-windows", triton.tree())
        host.commit("dlfcn-win32/dlfcn-win32", windows.DLFCN, "v1.4.2")
        host.commit("tukaani-project/xz", windows.XZ, "v5.8.1")
    version = RELEASES[branch].aotriton
    downloads = {
        **{
            f"/aotriton/{version}/aotriton-{version}-images-amd-{it}.tar.gz": _released_images(it)
            for it in _RELEASED_PACKS
        },
        f"/llvm/{triton.llvm_name()}.tar.gz": tar_bytes(triton.llvm_files()),
        f"/llvm/{triton.llvm_name().replace('ubuntu', 'windows')}.tar.gz": tar_bytes({"llvm/for-windows": ""}),
        f"/json/{triton.JSON_VERSION}/include.zip": _json_archive(),
    }
    if triton.has_build_number(RELEASES[branch].triton):
        # The archive without a number is then that of AOTriton's older Triton, which pins another commit.
        downloads[f"/llvm/{triton.llvm_name(NEWER_LLVM)}-1.tar.gz"] = tar_bytes(triton.llvm_files(NEWER_LLVM))
    with serve(downloads) as site:
        yield {
            "ROCM_WHEELS_AOTRITON_BASE": f"{site.url}/aotriton",
            "ROCM_WHEELS_GIT_HOST": host.url,
            "ROCM_WHEELS_JSON_BASE": f"{site.url}/json",
            "ROCM_WHEELS_LLVM_BASE": f"{site.url}/llvm",
        }


@contextlib.contextmanager
def locked_family(folder, amd_sdk, branch=TORCH_BRANCH):
    """Yields Bazel in a copy of the repository after a plain `lock`, and the URL of the index that stands for AMD's."""
    workspace = copy_repository(folder / "rules_rocm")
    amds_torch = tiny_wheel(folder, "torch", f"{RELEASES[branch].torch}+rocm{VERSION}")
    with (
        published_family(folder / "git", branch=branch) as hosts,
        serve_index([*amd_sdk.multi_arch(), amds_torch]) as index,
        bazel_in(workspace, fresh_cache(folder / "cache")) as bazel,
    ):
        # In this copy AMD's index is on loopback, so neither `lock` nor a build is told of one.
        table = workspace / "drivers/rocm_wheels/stacks/locking/amd_indexes.py"
        text, count = re.subn(r"https://[^\s\"]+", index.url, table.read_text())
        assert count == len(INDEXES)
        table.write_text(text)
        lines = [f"common --repo_env={name}={url}" for name, url in (hosts | {"ROCM_WHEELS_INDEX": ""}).items()]
        lines += ["common --//config:stack=therock", f"common --disk_cache={folder}/actions"]
        write_tree(workspace, {"user.bazelrc": "\n".join(lines)})
        bazel.lock(folder, "--stack=therock", *(["--nightly"] if branch == "nightly" else []), env=hosts)
        yield bazel, index.url
