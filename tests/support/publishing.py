"""Small sets to publish, and a reader that checks an index as an installer sees it."""

import datetime
import email
import hashlib
import html.parser
import json
import urllib.error
import urllib.parse
import urllib.request

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from rocm_wheels.release.publishing.catalog import Catalog, Entry, State, write_catalog
from tests.support.audits import rocm_wheels
from tests.support.gpu_files import LINUX, bundle, library, wheel

PROJECTS = ("torch", "torchvision", "triton")
RELEASE = "2.9+rocm7.1"
DEV = "2.9.dev0+20260131.git1a2b3c4d.rocm7.1"
CP311 = LINUX.replace("313", "311")
_NOW = datetime.datetime.now(datetime.UTC)


def nightly(days_ago, label="rocm7.1"):
    day = _NOW - datetime.timedelta(days_ago)
    return f"2.9.dev{day:%Y%m%d}+{label}"


def wheel_set(folder, version, gfx=("gfx942",), tag=LINUX):
    """torchvision pins torch, which pins triton, which has no GPU code."""

    def one(name, members, *requires):
        members = {f"{name}/{member}": content for member, content in members.items()}
        return wheel(
            folder, members | {f"{name}/version.py": f"__version__ = '{version}'\n"}, name, version, tag, requires
        )

    code = {"kernels.so": library(bundle(list(gfx))), "gfx": ",".join(gfx)}
    return [
        one("torch", code, f"triton=={version}"),
        one("torchvision", code, f"torch=={version}"),
        one("triton", {}),
    ]


def publish(site, *arguments, status=0):
    run = rocm_wheels("publish", "--to", site, *arguments)
    assert run.status == status, run.out + run.err
    return run


def files_in(folder):
    return {str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def fetch(url):
    """Returns None where there is nothing."""
    try:
        with urllib.request.urlopen(url + "index.html" * url.endswith("/"), timeout=60) as answer:
            return answer.read()
    except urllib.error.URLError as error:
        if isinstance(error.reason, FileNotFoundError) or getattr(error, "code", 0) == 404:
            return None
        raise


def anchors(url):
    """Returns the attributes of a page's links, with absolute addresses."""
    found = []

    class Parser(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            if tag == "a":
                found.append(dict(attributes) | {"href": urllib.parse.urljoin(url, dict(attributes)["href"])})

    Parser().feed((fetch(url) or b"").decode())
    return found


def _as_html(url):
    for link in anchors(url):
        address, _, digest = link["href"].partition("#sha256=")
        yield address, digest, link["data-core-metadata"].removeprefix("sha256="), "data-yanked" in link


def _as_json(url):
    for file in json.loads(fetch(url) or "{}").get("files", []):
        address = urllib.parse.urljoin(url, file["url"])
        yield address, file["hashes"]["sha256"], file["core-metadata"]["sha256"], bool(file["yanked"])


def _whole(links):
    offered, pins = set(), set()
    for address, digest, metadata_digest, is_yanked in links:
        assert hashlib.sha256(fetch(address) or b"").hexdigest() == digest, address
        metadata = fetch(f"{address}.metadata") or b""
        assert hashlib.sha256(metadata).hexdigest() == metadata_digest, address
        project, version, *_ = parse_wheel_filename(urllib.parse.unquote(address.rpartition("/")[2]))
        offered.add(f"{project}=={version}")
        if not is_yanked:
            pins.update(str(Requirement(it)) for it in email.message_from_bytes(metadata).get_all("Requires-Dist", []))
    assert pins <= offered
    return offered


def check_site(url, index="simple", projects=PROJECTS):
    """Asserts that no form of the index has a broken link or an unmet pin. Returns NAME==VERSION of its wheels."""
    for link in [*anchors(f"{url}/"), *anchors(f"{url}/{index}/")]:
        assert fetch(link["href"]), link
    _whole(_as_html(f"{url}/{index}/links.html"))
    _whole(link for project in projects for link in _as_json(f"{url}/{index}/{project}/index.json"))
    return _whole(link for project in projects for link in _as_html(f"{url}/{index}/{project}/"))


def pins_of(*versions):
    return {f"{project}=={version}" for project in PROJECTS for version in versions}


def large_catalog(count):
    """Returns the catalog of a site with nightlies of four projects for five Pythons."""
    entries = []
    for number in range(count):
        version, project, python = nightly(1 + number // 20), number % 4, f"cp3{10 + number // 4 % 5}"
        name = f"{(*PROJECTS, 'torchaudio')[project]}-{version}-{python}-{python}-manylinux_2_28_x86_64.whl"
        digest = hashlib.sha256(name.encode()).hexdigest()
        pins = [[f"triton=={version}"], [f"torch=={version}"], [], [f"torch=={version}"]][project]
        facts = {"targets": ["gfx942"], "pins": pins, "state": State.LISTED}
        entries.append(Entry("simple", name, digest, 1 << 27, digest, "2026-01-01T00:00:00.000000Z", **facts))
    return write_catalog(Catalog(1, entries))


def plain(folder, name, version=RELEASE, *requires, tag=LINUX):
    return wheel(folder, {f"{name}.py": ""}, name, version, tag, requires)


def refusal(site, *arguments, status=1):
    """Returns the message, and asserts that nothing was written."""
    before = files_in(site)
    error = publish(site, *arguments, status=status).err
    assert files_in(site) == before
    return error


def offered(site, index="simple"):
    return check_site(site.as_uri(), index)
