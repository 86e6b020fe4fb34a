"""An index of Python packages on loopback, for the tests of `rocm-wheels build` and `add`."""

import contextlib
import hashlib
import os

from tests.support.files import tar_bytes, write_wheel
from tests.support.servers import serve


def pyproject(name="tiny", *, build=("setuptools",), project=""):
    return f'[build-system]\nrequires = {list(build)}\n[project]\nname = "{name}"\nversion = "1.0"\n{project}\n'


class Index:
    def __init__(self, site, folder):
        self.site, self._folder, self.url = site, folder, f"{site.url}/simple"

    def add(self, name, file_name, content, attributes=""):
        link = f'<a href="/{file_name}#sha256={hashlib.sha256(content).hexdigest()}" {attributes}>{file_name}</a>'
        page = f"/simple/{name}/"
        self.site.files |= {f"/{file_name}": content, page: self.site.files.get(page, b"") + link.encode()}

    def add_wheel(self, name, version="1.0", requires=(), members=None, tag="py3-none-any"):
        wheel = write_wheel(self._folder, name.replace("-", "_"), members or {}, version, requires, tag)
        self.add(name, wheel.name, wheel.read_bytes())
        return wheel

    def add_sdist(self, name, version, files=None, attributes=""):
        members = {f"{name}-{version}/{it}": text for it, text in (files or {"setup.py": version}).items()}
        self.add(name, f"{name}-{version}.tar.gz", tar_bytes(members), attributes)

    def environment(self):
        """Returns the variables that make this pip's only index."""
        return {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": self.url,
            "PIP_FIND_LINKS": "",
            "PIP_EXTRA_INDEX_URL": "",
        }


@contextlib.contextmanager
def package_index(folder):
    folder.mkdir()
    with serve({}) as site:
        yield Index(site, folder)
