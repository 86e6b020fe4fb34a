"""Does what repositories/therock.bzl cannot do in Starlark, and prints the answer as JSON.

usage: fetch (kept | locate | export) REQUEST WORKSPACE
"""

import json
import os
import sys
from pathlib import Path

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.host import Host
from rocm_wheels.stacks.locking.downloads import downloads_folder
from rocm_wheels.stacks.locking.export import export_source
from rocm_wheels.stacks.locking.locate import locate


def _answer(verb: str, request_file: str, workspace: str) -> object:
    request = json.loads(Path(request_file).read_bytes())
    if verb == "export":
        return export_source(request, Path.cwd())
    if verb == "locate":
        sys.path += {file["rattler"] for file in request if "rattler" in file}
        return locate(request, Path(workspace))
    folder = downloads_folder(Host.from_environment(os.environ))
    paths = [folder / file["sha256"] for file in request]
    return [[{"url": path.as_uri(), "shown": str(path)}] if path.is_file() else [] for path in paths]


if __name__ == "__main__":
    sys.exit(report_failures(lambda: print(json.dumps(_answer(*sys.argv[1:])))))
