"""The command rocm-sdk. Where AMD's would write to its install, this one fails."""

import argparse
import importlib.metadata
import json
from pathlib import Path

from . import _dist_info

SITE = Path(__file__).parent.parent


def devel_root():
    root = SITE / _dist_info.ALL_PACKAGES["devel"].get_py_package_name()
    if any(SITE.glob("rocm_sdk_devel/_devel.tar*")) or not (root / "__init__.py").exists():
        raise SystemExit("rocm[devel] is missing or not expanded")
    for wheel in importlib.metadata.distributions(path=[str(SITE)]):
        names = [row.split(",")[0] for row in wheel.read_text("RECORD").splitlines()]
        for manifest in (name for name in names if "/.devel_links/" in name):
            for link in json.loads((SITE / manifest).read_text())["links"]:
                path = root / link["relpath"]
                recorded = names.count(f"{root.name}/{link['relpath']}") == 1
                if path.is_symlink() or not path.samefile(path.parent / link["target"]) or not recorded:
                    raise SystemExit(f"{path} is not a recorded hard link")
    return root


def main():
    parser = argparse.ArgumentParser(prog="rocm-sdk")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ("init", "targets", "version"):
        commands.add_parser(name)
    folders = commands.add_parser("path").add_mutually_exclusive_group(required=True)
    for option, folder in {"--root": ".", "--cmake": "lib/cmake", "--bin": "bin"}.items():
        folders.add_argument(option, dest="folder", action="store_const", const=folder)
    arguments = parser.parse_args()
    if arguments.command == "version":
        print(_dist_info.__version__)
    elif arguments.command == "targets":
        core = SITE / _dist_info.ALL_PACKAGES["core"].get_py_package_name()
        print(json.loads((core / "share/therock/dist_info.json").read_text())["dist_amdgpu_targets"])
    else:
        print(devel_root() / getattr(arguments, "folder", "."))


if __name__ == "__main__":
    main()
