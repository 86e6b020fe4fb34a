"""Runs a module of rocm_wheels from this tree, on a Python that has not installed it.

usage: python -I launch.py MODULE ARGUMENTS...
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    # Debian's Python looks for Debian's packages only when it lies in /usr.
    sys.path[:0] = [str(Path(__file__).absolute().parent), f"{sys.prefix}/lib/python3/dist-packages"]
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
