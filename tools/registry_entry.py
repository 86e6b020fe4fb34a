"""Adds a release to a Bazel registry's folder, such as a clone of the Bazel Central Registry.

usage: tools/test registry-entry ARCHIVE URL REGISTRY
ARCHIVE is what tools/archive wrote, and URL is where it is published.
"""

import base64
import json
import re
import sys
import tarfile
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError, report_failures
from rocm_wheels.base.files import sha256_of

# The registry's workers may forbid user namespaces, so this loads and analyses the rules without starting a build.
_PRESUBMIT = """\
bcr_test_module:
  module_path: examples/outside_module
  matrix:
    platform: [ubuntu2204]
    bazel: [9.x]
  tasks:
    analyse:
      name: Analyse a module that uses the rules
      platform: ${{ platform }}
      bazel: ${{ bazel }}
      build_targets: ["//:release.matrix"]
"""


def add_entry(archive: Path, url: str, registry: Path) -> None:
    try:
        with tarfile.open(archive) as tar:
            prefix = tar.getnames()[0]
            file = tar.extractfile(f"{prefix}/MODULE.bazel")
            module = file.read().decode() if file else ""
    except (tarfile.TarError, LookupError) as error:
        raise UserError(f"{archive} is not an archive of the rules. Write one with tools/archive.") from error
    if not (version := re.search(r'^module\([^)]*\bversion = "([^"]+)"', module, re.M)):
        raise UserError(f"the MODULE.bazel in {archive} has no version. Pack a later commit.")
    if (folder := registry / "modules/rules_rocm" / version[1]).exists():
        raise UserError(f"{folder} exists, and a registry never changes a release. Raise the version in MODULE.bazel.")

    metadata_file = folder.parent / "metadata.json"
    metadata = json.loads(metadata_file.read_bytes()) if metadata_file.exists() else _first_metadata(url)
    metadata["versions"].append(version[1])
    integrity = f"sha256-{base64.b64encode(bytes.fromhex(sha256_of(archive))).decode()}"
    source = {"url": url, "integrity": integrity, "strip_prefix": prefix}
    folder.mkdir(parents=True)
    for path, text in {
        folder / "MODULE.bazel": module,
        folder / "presubmit.yml": _PRESUBMIT,
        folder / "source.json": json.dumps(source, indent=4) + "\n",
        metadata_file: json.dumps(metadata, indent=4) + "\n",
    }.items():
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {folder}." + f" Name the maintainers in {metadata_file}." * (not metadata["maintainers"]))


def _first_metadata(url: str) -> dict[str, Any]:
    on_github = re.match(r"https://github\.com/([^/]+/[^/]+)", url)
    return {
        "homepage": on_github[0] if on_github else url.rpartition("/")[0],
        "maintainers": [],
        "repository": [f"github:{on_github[1]}" if on_github else url.rpartition("/")[0]],
        "versions": [],
        "yanked_versions": {},
    }


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(report_failures(lambda: add_entry(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))))
