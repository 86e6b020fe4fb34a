"""Prints, as JSON, where the wheels or sdists of a locked requirements file are, for Bazel to download.

pip reads the file and the user's settings, and asks the indexes. It has no public way to do that
without downloading, so this uses its internals, at the version that the stack locks. It runs while
Bazel fetches, and so imports nothing of rocm_wheels.

usage: find_wheels.py FOLDER_WITH_PIP [REQUIREMENTS PYTHON_VERSION wheel|sdist Linux|Windows]
Without a requirements file, it prints the places where pip looks.
"""

import importlib
import json
import sys
from typing import Any

_HOW_TO_LOCK = "Lock the file with `uv pip compile --generate-hashes` or `pip-compile --generate-hashes`."
_WINDOWS_MARKERS = {"os_name": "nt", "platform_machine": "AMD64", "platform_system": "Windows", "sys_platform": "win32"}


class NotLockedError(Exception):
    pass


def _download_command() -> Any:
    return importlib.import_module("pip._internal.commands").create_command("download")


def _places() -> dict[str, list[str]]:
    options, _ = _download_command().parse_args([])
    indexes = [] if options.no_index else [options.index_url, *options.extra_index_urls]
    return {"indexes": indexes, "find_links": options.find_links}


def find_wheels(requirements: str, python: str, kind: str, system: str = "Linux") -> list[dict[str, object]]:
    command = _download_command()
    formats = "--only-binary=:all:" if kind == "wheel" else "--no-binary=:all:"
    version = python.removesuffix("t")
    arguments = ["--no-cache-dir", "--no-input", formats, f"--python-version={version}"]
    arguments += [f"--abi=cp{python.replace('.', '')}"]
    arguments += ["--platform=win_amd64"] if system == "Windows" else []
    options, _ = command.parse_args([*arguments, "-r", requirements])
    target = importlib.import_module("pip._internal.cli.cmdoptions").make_target_python(options)
    # pip itself would judge markers by the Python that it runs on.
    markers = {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
    markers |= _WINDOWS_MARKERS if system == "Windows" else {}
    # The file alone says which versions to take.
    options.constraints = options.editables = []
    with command.main_context():
        session = command.get_default_session(options)
        finder = command._build_package_finder(options, session, target)
        requirements_read = command.get_requirements([], options, finder, session)
        if not requirements_read:
            raise NotLockedError(f"the file names no package. {_HOW_TO_LOCK}")
        wanted = [item for item in requirements_read if not item.markers or item.markers.evaluate(markers)]
        for item in wanted:
            if not (item.name and item.specifier and item.is_pinned and item.hash_options.get("sha256")):
                raise NotLockedError(f"{item} needs an exact version and a SHA-256. {_HOW_TO_LOCK}")
        found = {
            item.name.lower(): _locate(item, finder, session, f"{kind} of {item.req} for Python {python} on {system}")
            for item in wanted
        }
    return [found[name] for name in sorted(found)]


def _locate(item: Any, finder: Any, session: Any, description: str) -> dict[str, object]:
    allowed = item.hashes(trust_internet=False)
    result = finder.find_best_candidate(item.name, item.specifier, allowed)
    for link in (candidate.link for candidate in reversed(result.applicable_candidates)):
        sha256 = link.hash if link.hash_name == "sha256" else None
        if sha256 is None and link.is_file:
            sha256 = importlib.import_module("pip._internal.utils.misc").hash_file(link.file_path)[0].hexdigest()
        if sha256 is None and len(item.hash_options["sha256"]) == 1:
            sha256 = item.hash_options["sha256"][0]
        if sha256 in item.hash_options["sha256"]:
            # pip sends an index's login with the requests for its files too.
            url, name, password = session.auth._get_url_and_credentials(link.url_without_fragment)
            auth = None if name is None else {"type": "basic", "login": name, "password": password or ""}
            return {"file": link.filename, "url": url, "sha256": sha256, "auth": auth}
    # Given hashes, pip leaves out the files that have others.
    links = [it.link for it in finder.find_best_candidate(item.name, item.specifier).applicable_candidates]
    offered = [f" {link.filename} there has the SHA-256 {link.hash}." for link in links if link.hash_name == "sha256"]
    raise NotLockedError(
        f"pip's indexes have no {description} with one of its hashes.{''.join(offered[-1:])} "
        "Check the version, the hashes and `pip config list`."
    )


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    try:
        print(json.dumps(find_wheels(*sys.argv[2:]) if sys.argv[2:] else _places()))
    except (NotLockedError, UnicodeError, importlib.import_module("pip._internal.exceptions").PipError) as error:
        sys.exit(str(error))
