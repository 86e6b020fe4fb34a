"""Runs Python in the locked root, with a wheel and its dependencies installed."""

import os

from rocm_wheels.drivers.host_flag import current_host
from rocm_wheels.drivers.program import run_driver
from rocm_wheels.requests import PythonRequest
from rocm_wheels.sandbox.interpreter import run_python

if __name__ == "__main__":
    run_driver(PythonRequest, lambda request, arguments: run_python(request, current_host(), arguments, os.environ))
