"""Package indexes on loopback, laid out as AMD's are, and releases too small to use."""

import contextlib
import html
import json
import urllib.parse
import zipfile

from rocm_wheels.base.files import sha256_of
from tests.support.files import tar_bytes
from tests.support.servers import serve


def links_page(links):
    return "".join(f'<a href="{html.escape(link)}">{html.escape(link)}</a><br>' for link in links).encode()


def index_pages(files, prefix="/whl-multi-arch", *, hashes=True, as_json=False, yanked=()):
    """Returns {URL path: content} for an index of these files. A family's prefix is /v2/FAMILY."""
    served, projects = {}, {}
    for file in files:
        project = file.name.partition("-")[0].replace("_", "-").lower()
        served[f"{prefix}/{file.name}"] = file
        projects.setdefault(project, []).append(
            {
                "filename": file.name,
                "url": f"../{urllib.parse.quote(file.name)}",
                "hashes": {"sha256": sha256_of(file)} if hashes else {},
                "yanked": file.name in yanked,
            }
        )
    for project, rows in projects.items():
        served[f"{prefix}/{project}/"] = {"files": rows} if as_json else "".join(map(_anchor, rows)).encode()
    listing = {"projects": [{"name": project} for project in projects]}
    return served | {f"{prefix}/": listing if as_json else links_page(f"{project}/" for project in projects)}


def _anchor(row):
    fragment = "".join(f"#{name}={value}" for name, value in row["hashes"].items())
    return f'<a href="{row["url"]}{fragment}"{" data-yanked" * row["yanked"]}>{row["filename"]}</a>'


@contextlib.contextmanager
def serve_index(files, family="", **options):
    """Yields a site whose `url` is the index: the multi-arch one, or one family's."""
    prefix = f"/v2/{family}" if family else "/whl-multi-arch"
    with serve(index_pages(files, prefix, **options)) as site:
        site.url += prefix
        yield site


def tiny_wheel(folder, project, version, members=None, platform="linux_x86_64"):
    path = folder / f"{project.replace('-', '_').lower()}-{version}-py3-none-{platform}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in (members or {"name": path.name}).items():
            wheel.writestr(zipfile.ZipInfo(name), content)
    return path


def compiler_members(targets, top=""):
    return {
        f"{top}lib/llvm/lib/clang/21/include/stddef.h": "",
        f"{top}share/therock/dist_info.json": json.dumps({"dist_amdgpu_targets": ";".join(targets)}),
    }


def tiny_release(folder, version="7.13.0", targets=("gfx942", "gfx1100"), families=(), platform="linux_x86_64"):
    """Writes a release's files, which have only what `lock` reads, and returns them."""
    folder.mkdir(parents=True, exist_ok=True)
    table = 'PackageEntry(\n    "profiler",\n    "rocm-profiler",\n)\nAVAILABLE_TARGET_FAMILIES: list[str] = []\n'
    table += "".join(f"AVAILABLE_TARGET_FAMILIES.append({name!r})\n" for name in families or targets)
    members = {
        "PKG-INFO": f'Name: rocm\nVersion: {version}\nRequires-Dist: rocm-media=={version}; extra == "media"\n',
        "setup.py": "raise SystemExit('this must not run')",
        "src/rocm_sdk/_dist_info.py": f"raise SystemExit('this must not run')\n{table}",
    }
    sdist = folder / f"rocm-{version}.tar.gz"
    sdist.write_bytes(tar_bytes({f"rocm-{version}/{name}": text for name, text in members.items()}))
    projects = [f"rocm-sdk-libraries-{family}" for family in families]
    projects = projects or ["rocm-sdk-libraries", *(f"rocm-sdk-device-{target}" for target in targets)]
    return [
        sdist,
        tiny_wheel(folder, "rocm-sdk-core", version, compiler_members(targets, "_rocm_sdk_core/"), platform),
        tiny_wheel(folder, "rocm-sdk-devel", version, {"rocm_sdk_devel/_devel.tar.xz": bytes(10240)}, platform),
        *(
            tiny_wheel(folder, project, version, None, platform)
            for project in [*projects, "rocm-profiler", "rocm-media"]
        ),
    ]
