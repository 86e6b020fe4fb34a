"""Builds torchaudio."""

from rocm_wheels.recipes import audio
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows import pep517
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = audio.DISK_GIB


def build(project: Project) -> Plan:
    return pep517.build(project, audio.environment(project) | pep517.LINUX_FEATURES)
