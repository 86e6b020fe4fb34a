"""Builds torchvision, with its HIP operators and its image codecs."""

from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = 2

# torchvision finds libpng only through libpng-config, and the build environment leaves out libraries' programs.
_LIBPNG_CONFIG = """\
#!/bin/sh
case $1 in
  --version) pkg-config --modversion libpng ;;
  --I_opts) echo "-I$(pkg-config --variable=includedir libpng)" ;;
  --libdir) pkg-config --variable=libdir libpng ;;
  *) exit 1 ;;
esac
"""

# torchvision only warns when it leaves a codec out. Search for the soname, since even then a message says "libpng".
_CHECK_CODECS = """
import glob, sys, zipfile
libraries = []
for wheel in map(zipfile.ZipFile, glob.glob(sys.argv[1] + "/*.whl")):
    libraries += [wheel.read(name) for name in wheel.namelist() if name.endswith(".so")]
missing = [codec for codec in sys.argv[2:] if not any(codec.encode() in library for library in libraries)]
if libraries and missing:
    sys.exit(f"torchvision was built without {' and '.join(missing)}. The log says why its setup.py found none.")
"""

# Importing torchvision shows nothing, since it carries on without a library that does not load.
_CHECK_LOADING = """
import ctypes, glob, sys, tempfile, zipfile
import torch
for wheel in map(zipfile.ZipFile, glob.glob(sys.argv[1] + "/*.whl")):
    with tempfile.TemporaryDirectory() as folder:
        for path in [wheel.extract(name, folder) for name in wheel.namelist() if name.endswith(".so")]:
            try:
                ctypes.CDLL(path)
            except OSError as error:
                sys.exit(f"{path.removeprefix(folder + '/')} would not load once installed: {error}")
"""


def prepare(sdk: Sdk, source: Path) -> Plan:
    return Plan(commands=[])


def environment(project: Project) -> dict[str, str]:
    return torch_common.extension_environment(project) | {
        # Without it, a machine with no GPU silently gets operators for the CPU alone.
        "FORCE_CUDA": "1",
        "TORCHVISION_USE_JPEG": "1",
        "TORCHVISION_USE_NVJPEG": "0",
        "TORCHVISION_USE_PNG": "1",
        "TORCHVISION_USE_VIDEO_CODEC": "0",
        "VERSION_NAME": torch_common.version(project),
    }


def build(project: Project) -> Plan:
    settings = environment(project)
    checks = [[layout.PYTHON, "-I", "-c", _CHECK_CODECS, layout.DIST, "libpng16.so", "libjpeg.so"]]
    if project.sdk.site_packages:
        # torch does not preload rocJPEG. PyTorch's own wheels for this SDK leave it out too.
        settings["TORCHVISION_USE_ROCJPEG"] = "0"
        checks.append(["env", "-u", "LD_LIBRARY_PATH", layout.PYTHON, "-I", "-c", _CHECK_LOADING, layout.DIST])
    plan = pep517.build(project, settings, check_requirements=False)
    add_program = ["install", f"{layout.WORK}/libpng-config", f"{layout.VENV}/bin"]
    files = {**plan.files, "libpng-config": _LIBPNG_CONFIG}
    return replace(plan, commands=[add_program, *plan.commands, *checks], files=files)
