"""Builds apex with its operators precompiled."""

from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = 4

# While apex's setup.py lists its operators, it overwrites the GPU list with what rocminfo prints. The list is read only
# once setup() runs, so this wrapper restores it there, without changing any file that the wheel ships.
# apex also names a C++ standard that is too old for recent torch's headers. Given none, torch adds its own.
_SETUP = """\
import os, runpy, setuptools

targets, setup = os.environ["PYTORCH_ROCM_ARCH"], setuptools.setup

def setup_for_targets(**arguments):
    os.environ["PYTORCH_ROCM_ARCH"] = targets
    for extension in arguments.get("ext_modules") or []:
        given = extension.extra_compile_args
        for flags in given.values() if isinstance(given, dict) else [given]:
            flags[:] = [flag for flag in flags if flag not in ("-std=c++14", "-std=c++17")]
    return setup(**arguments)

setuptools.setup = setup_for_targets
runpy.run_path(os.path.abspath("upstream_setup.py"), run_name="__main__")
"""


def prepare(sdk: Sdk, source: Path) -> Plan:
    if not (source / "setup.py").is_file():
        raise UserError("the source of apex has no setup.py. Give the top folder of a checkout of ROCm/apex.")
    commands = [["mv", "setup.py", "upstream_setup.py"], ["cp", f"{layout.WORK}/apex_setup.py", "setup.py"]]
    return Plan(commands, files={"apex_setup.py": _SETUP})


def build(project: Project) -> Plan:
    # Up to apex 1.7, command-line options choose what is precompiled. Later versions read the variables instead.
    environment = torch_common.extension_environment(project) | {"APEX_BUILD_CPP_OPS": "1", "APEX_BUILD_CUDA_OPS": "1"}
    options = {"--build-option": "--cpp_ext --cuda_ext"}
    return pep517.build(project, environment, check_requirements=False, config_settings=options)
