"""Prints, as JSON, what an environment's own Python knows about itself.

That Python may be of any age, so this has no annotations and imports nothing of rocm_wheels.

usage: python -c "$(cat probe.py)" FOLDER_WITH_PACKAGING
"""

import json
import os
import sys
import sysconfig

if __name__ == "__main__":
    search_path = [folder for folder in sys.path if folder]
    sys.path.insert(0, sys.argv[1])
    try:
        from packaging import markers, tags

        supported, variables = [str(tag) for tag in tags.sys_tags()], dict(markers.default_environment())
    except (ImportError, SyntaxError, TypeError):
        # It is too old for `packaging`, and so for every wheel of ours.
        supported, variables = [], {}
    version = ".".join(map(str, sys.version_info[:2]))
    paths = sysconfig.get_paths()
    # sysconfig's folder for headers is the base Python's. This one is pip's choice.
    paths["headers"] = os.path.join(sys.prefix, "include", "site", "python" + version)
    schemes = ["data", "headers", "platlib", "purelib", "scripts"]
    answer = {
        "prefix": os.path.realpath(sys.prefix),
        "version": version + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""),
        "schemes": {scheme: os.path.realpath(paths[scheme]) for scheme in schemes},
        "search_path": [os.path.realpath(folder) for folder in search_path],
        "tags": supported,
        "markers": variables,
    }
    # A .pth file may have printed half a line.
    sys.stdout.write("\n" + json.dumps(answer) + "\n")
