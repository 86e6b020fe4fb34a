"""Imports finished wheels in a root that holds only what they declare."""

from rocm_wheels.cli.drivers.import_check import run_import_check
from rocm_wheels.release.importing.check import check_imports

if __name__ == "__main__":
    run_import_check(check_imports)
