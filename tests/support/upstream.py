"""The stand-ins of PyTorch's family, published as upstream publishes the real ones."""

import contextlib
import gzip
import hashlib
import io
import lzma
import zipfile

from tests.stand_ins import aotriton, apex, audio, torch, triton, vision, windows
from tests.support.files import tar_bytes
from tests.support.git import GitHost, Submodule
from tests.support.gpu_files import aks2, code_object
from tests.support.servers import serve

TORCH_BRANCH = "release/2.9"
RELEASED_IMAGE = "lib/aotriton.images/amd-gfx942/flash/attn_fwd/released.aks2"


def _released_images():
    """Only this pack is released, so the images of other GPUs are compiled."""
    members = {f"aotriton/{RELEASED_IMAGE}": aks2([code_object("gfx942")])}
    return gzip.compress(lzma.decompress(tar_bytes(members)), mtime=0)


def _commit_family(host):
    triton_commit = host.commit("ROCm/triton", triton.tree(requires="nanobind==2.10.2"))
    own_triton = Submodule("../triton", host.commit("ROCm/triton", triton.tree("3.3.1"), "for-aotriton"))
    aotriton_commit = host.commit("ROCm/aotriton", aotriton.aotriton_tree() | {"third_party/triton": own_triton})
    related = {
        name: (f"{host.url}/{repository}", host.commit(repository, stand_in.tree()))
        for name, repository, stand_in in [
            ("torchvision", "pytorch/vision", vision),
            ("torchaudio", "pytorch/audio", audio),
            ("apex", "ROCm/apex", apex),
        ]
    }
    nnpack = Submodule("../../Maratyszcza/NNPACK", host.commit("Maratyszcza/NNPACK", torch.NNPACK))
    tree = torch.tree(
        triton_commit=triton_commit,
        aotriton_commit=aotriton_commit,
        aotriton_images={"gfx942": hashlib.sha256(_released_images()).hexdigest()},
        related=related,
        nnpack_url=nnpack.url,
    )
    host.commit("ROCm/pytorch", tree | {torch.NNPACK_PATH: nnpack}, TORCH_BRANCH)


def _json_archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in triton.JSON_FILES.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


@contextlib.contextmanager
def published_family(folder, for_windows=False):
    """Yields the variables that lead `lock` and Bazel to the stand-ins."""
    host = GitHost(folder)
    _commit_family(host)
    if for_windows:
        host.commit("triton-lang/triton-windows", triton.tree())
        host.commit("dlfcn-win32/dlfcn-win32", windows.DLFCN, "v1.4.2")
        host.commit("tukaani-project/xz", windows.XZ, "v5.8.1")
    downloads = {
        "/aotriton/0.11.2b/aotriton-0.11.2b-images-amd-gfx942.tar.gz": _released_images(),
        f"/llvm/{triton.llvm_name()}.tar.gz": tar_bytes(triton.llvm_files()),
        f"/llvm/{triton.llvm_name().replace('ubuntu', 'windows')}.tar.gz": tar_bytes({"llvm/for-windows": ""}),
        f"/json/{triton.JSON_VERSION}/include.zip": _json_archive(),
    }
    with serve(downloads) as site:
        yield {
            "ROCM_WHEELS_AOTRITON_BASE": f"{site.url}/aotriton",
            "ROCM_WHEELS_GIT_HOST": host.url,
            "ROCM_WHEELS_JSON_BASE": f"{site.url}/json",
            "ROCM_WHEELS_LLVM_BASE": f"{site.url}/llvm",
        }
