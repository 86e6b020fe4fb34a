"""Builds torchvision, with its HIP operators."""

from rocm_wheels.recipes import vision
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows import pep517
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = vision.DISK_GIB

# No lock has these libraries for Windows, and setup.py would take any that it found on the machine.
_NO_CODECS = {f"TORCHVISION_USE_{codec}": "0" for codec in ("JPEG", "PNG", "ROCJPEG", "WEBP")}


def build(project: Project) -> Plan:
    return pep517.build(project, vision.environment(project) | pep517.LINUX_FEATURES | _NO_CODECS)
