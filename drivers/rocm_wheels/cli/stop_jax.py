"""Ends the Bazel server that JAX's development mode keeps."""

import argparse
import sys
from pathlib import Path

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.host import Host
from rocm_wheels.building.jax.develop import stop


def main() -> None:
    parser = argparse.ArgumentParser(prog="bazelw run //wheels:jax.stop --", description=__doc__)
    parser.add_argument("anchor", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--clean", action="store_true", help="remove its outputs too")
    options = parser.parse_args()
    print(stop(Host.beside(options.anchor), options.anchor, clean=options.clean))


if __name__ == "__main__":
    sys.exit(report_failures(main))
