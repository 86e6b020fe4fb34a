"""Prints drivers/rocm_wheels/wheel/audit/stable_abi.txt from the installed abi3info.

usage: uv run --no-project --with abi3info tools/stable_abi.py >drivers/rocm_wheels/wheel/audit/stable_abi.txt

The table is kept in the tree because Debian has no abi3info, and finishing a wheel must not need pip's index.
"""

import importlib.metadata

import abi3info

if __name__ == "__main__":
    print("# The Python with which each symbol joined the stable ABI.")
    print(f"# tools/stable_abi.py wrote this from abi3info {importlib.metadata.version('abi3info')}.")
    for added, name in sorted(
        (it.added, it.symbol.name) for it in [*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()]
    ):
        print(added, name)
