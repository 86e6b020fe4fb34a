"""Imports finished wheels on Windows, in an environment that holds only what they declare."""

from rocm_wheels.cli.drivers.import_check import run_import_check
from rocm_wheels.release.importing.windows import check_imports

if __name__ == "__main__":
    run_import_check(check_imports)
