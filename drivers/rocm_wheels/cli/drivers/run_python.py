"""Runs Python in the locked root, with a wheel and its dependencies installed."""

import os
import posixpath
from dataclasses import replace

from rocm_wheels.base.requests import PythonRequest
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver
from rocm_wheels.sandbox.interpreter import run_python


def main(request: PythonRequest, arguments: list[str]) -> None:
    sdk = request.root.sdk
    # AMD's OpenMP lies with its compiler. Builds go without that folder, which may hide GCC's libgomp.so.1.
    if path := sdk.environment.get("LD_LIBRARY_PATH"):
        path += f":{posixpath.dirname(sdk.llvm_bin)}/lib"
        sdk = replace(sdk, environment={**sdk.environment, "LD_LIBRARY_PATH": path})
    run_python(replace(request, root=replace(request.root, sdk=sdk)), current_host(), arguments, os.environ)


if __name__ == "__main__":
    run_driver(PythonRequest, main)
