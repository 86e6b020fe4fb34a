"""Finds packages where the user's pip would look for them."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import shown
from rocm_wheels.stacks.locking.index import Link, Pages, below, project_of

# pip has no public API for its merged settings, so this uses its internals. That is safe as pip's version is locked.
_ASK = """
import json, sys
sys.path.insert(0, sys.argv[1])
from pip._internal.commands import create_command
options, _ = create_command("download").parse_args([])
print(json.dumps([*([] if options.no_index else [options.index_url, *options.extra_index_urls]), *options.find_links]))
"""


@functools.cache
def pip_indexes(pip: str) -> list[str]:
    """Returns the indexes, and then the pages and folders of links. `pip` is the folder that holds that package."""
    starter = Path(sys.prefix).resolve().parent / "start_program"
    python = [str(starter), "python3"] if starter.is_file() else [sys.executable]
    result = subprocess.run([*python, "-I", "-S", "-B", "-c", _ASK, pip], capture_output=True, text=True, check=False)
    if result.returncode:
        reason = shown((result.stderr or result.stdout).strip()).rpartition("\n")[2]
        raise UserError(f"cannot read pip's settings: {reason}. Check `pip config list`.")
    return list(json.loads(result.stdout))


def project_links(pages: Pages, place: str, project: str) -> list[Link]:
    """An index has a page for each project. The list of all its projects is too large to ask for."""
    is_index = place.rstrip("/").endswith("simple")
    links = pages.links(below(place, f"{project}/")) or ([] if is_index else pages.links(place))
    return [link for link in links if project_of(link.name) == project]
