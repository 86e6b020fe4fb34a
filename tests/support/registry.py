"""A Bazel registry on loopback, with the modules that the pinned Bazel gets from Debian."""

import base64
import contextlib
import hashlib
import re
from pathlib import Path

from tests.support.files import tar_bytes
from tests.support.servers import serve

_OVERRIDE = re.compile(r"--override_module=([^=]+)=([^'\n]+)")
_DEPENDENCY = re.compile(r'^bazel_dep\(name = "([^"]+)", version = "([^"]+)"(?!.*dev_dependency)', re.M)


@contextlib.contextmanager
def module_registry(overrides, askers):
    """Serves each module of the rc file `overrides`, in every version that they or the files `askers` ask for."""
    folders = {name: Path(folder) for name, folder in _OVERRIDE.findall(overrides.read_text())}
    texts = {name: (folder / "MODULE.bazel").read_text() for name, folder in folders.items()}
    wanted = _DEPENDENCY.findall("\n".join([*texts.values(), *(file.read_text() for file in askers)]))
    with serve({"/bazel_registry.json": {}}) as site:
        for name, version in set(wanted):
            dependencies = "".join(re.findall(r"(?ms)^\w+.*?\)$\n", texts.get(name, ""))[1:])
            module = f'module(name = "{name}", version = "{version}")\n{dependencies}'
            files = [file for file in folders[name].rglob("*") if file.is_file()] if name in folders else []
            members = {str(file.relative_to(folders[name])): file.read_bytes() for file in files}
            archive = tar_bytes(members | {"MODULE.bazel": module})
            entry = f"/modules/{name}/{version}"
            integrity = f"sha256-{base64.b64encode(hashlib.sha256(archive).digest()).decode()}"
            site.files |= {
                f"/modules/{name}/metadata.json": {"yanked_versions": {}},
                f"{entry}/MODULE.bazel": module.encode(),
                f"{entry}/source.json": {"url": f"{site.url}{entry}/source.tar.xz", "integrity": integrity},
                f"{entry}/source.tar.xz": archive,
            }
        yield site
