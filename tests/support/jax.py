"""Publishes the stand-ins of JAX and XLA on loopback, as GitHub, Bazel's registry and PyPI hold the real ones."""

import contextlib
import ensurepip
import hashlib
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.files import sha256_of
from tests.stand_ins.jax import VERSIONS, Archive, jax_tree, rocm_jax_tree
from tests.stand_ins.xla import LLVM_URL, xla_tree
from tests.support.files import tar_bytes, write_tree, write_wheel
from tests.support.git import GitHost
from tests.support.index import index_pages
from tests.support.servers import Site, serve

REFS = {"in-tree": "rocm-jaxlib-v0.5.0", "rocm-jax": "rocm-jax-v0.8.0", "current": "rocm-jaxlib-v0.11.1"}
PIP_URL = "https://upstream.invalid/pip.whl"


class _Pages(dict):
    """Has every version of every module that Bazel's own module names. The stand-ins load none of them."""

    def get(self, path):
        if module := re.fullmatch(r"/mirror/[^/]+/modules/([^/]+)/([^/]+)/(MODULE.bazel|source.json)", path):
            text = f'module(name = "{module[1]}", version = "{module[2]}", compatibility_level = 1)'
            source = {"url": "https://upstream.invalid/unused.zip", "integrity": f"sha256-{'A' * 43}="}
            return (text if module[3] == "MODULE.bazel" else json.dumps(source)).encode()
        return super().get(path)


@dataclass
class Upstream:
    site: Site
    git: GitHost
    # The variables that lead the product to these servers.
    settings: dict
    xla: Archive
    pip: tuple
    # What jax imports.
    requirements: str = ""

    def publish(self, name, tree):
        content = tar_bytes(tree)
        digest = hashlib.sha256(content).hexdigest()
        self.site.files[f"/mirror/upstream.invalid/{name}-{digest[:8]}.tar.xz"] = content
        return Archive(f"https://upstream.invalid/{name}-{digest[:8]}.tar.xz", digest)


def _stock_wheels(folder, version):
    jax = jax_tree("in-tree", Archive("", ""), version=version, plugins=("7", "60"))
    jaxlib = {
        "jaxlib/__init__.py": "",
        "jaxlib/_jax.py": '"""stock"""',
        "jaxlib/plugin_support.py": jax["jaxlib/plugin_support.py"],
    }
    pure = {name: jax[name] for name in ("jax/__init__.py", "jax/version.py")}
    return [
        write_wheel(folder, "jax", pure, version, [f"jaxlib=={version}", "opt_einsum"]),
        write_wheel(folder, "jaxlib", jaxlib, version, tag="cp313-cp313-manylinux_2_27_x86_64"),
    ]


@contextlib.contextmanager
def published_jax(folder, xla=None, **options):
    """`options` are those that all three generations take."""
    (packages := folder / "packages").mkdir(parents=True)
    helper, einsum = (write_wheel(packages, name, {f"{name}.py": ""}) for name in ("build_helper", "opt_einsum"))
    stock = [wheel for version in VERSIONS.values() for wheel in _stock_wheels(packages, version)]
    pages = _Pages(index_pages([helper, einsum, *stock], "/simple"))
    pages["/mirror/upstream.invalid/pip.whl"] = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    pages |= {LLVM_URL.format(pin).replace("https:/", "/mirror"): pin.encode() for pin in ("pinned", "moved")}
    with serve(pages) as site:
        git = GitHost(folder / "git")
        settings = {
            "ROCM_WHEELS_GIT_HOST": git.url,
            "ROCM_WHEELS_JAX_MIRROR": f"{site.url}/mirror",
            "PIP_INDEX_URL": f"{site.url}/simple",
            "PIP_EXTRA_INDEX_URL": f"{site.url}/simple",
        }
        pip = (PIP_URL, f"build-helper==1.0 --hash=sha256:{sha256_of(helper)}\n")
        upstream = Upstream(site, git, settings, None, pip)
        upstream.xla = upstream.publish("xla", xla or xla_tree())
        upstream.requirements = f"opt-einsum==1.0 --hash=sha256:{sha256_of(einsum)}\n"
        for_plugins = upstream.publish("jax", jax_tree("in-tree", upstream.xla, version=VERSIONS["rocm-jax"]))
        git.commit("ROCm/jax", jax_tree("in-tree", upstream.xla, **options), REFS["in-tree"])
        git.commit("ROCm/jax", jax_tree("current", upstream.xla, pip=pip, **options), REFS["current"])
        git.commit("ROCm/rocm-jax", rocm_jax_tree(upstream.xla, for_plugins, **options), REFS["rocm-jax"])
        yield upstream


def installed_rocm(amd_sdk, folder):
    """Returns a copy of the SDK's stand-in with the profiler that XLA needs, which the stand-ins never link."""
    return write_tree(shutil.copytree(amd_sdk.folder(), folder, symlinks=True), {"lib/librocprofiler-sdk.so.1": ""})


def local_stack(rocm):
    return ["--//config:stack=local", f"--repo_env=ROCM_PATH={rocm}"]


def point_at(upstream, workspace, rocm):
    """Sets a copy of this repository up for the stand-ins, on the `local` stack."""
    flags = [*local_stack(rocm), *(f"--repo_env={name}={value}" for name, value in upstream.settings.items())]
    rc = "".join(f"common {flag}\n" for flag in flags)
    write_tree(workspace, {"third_party/python/jax.txt": upstream.requirements, "user.bazelrc": rc})
