"""Builds torchaudio."""

from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project

DISK_GIB = 2


def prepare(sdk: Sdk, source: Path) -> Plan:
    return Plan(commands=[])


def environment(project: Project) -> dict[str, str]:
    # Up to 2.8, the build downloads three FFmpeg builds to link against.
    would_download = (project.source / "third_party/ffmpeg/multi").is_dir()
    return torch_common.extension_environment(project) | {
        "BUILD_SOX": "0",
        "USE_CUDA": "0",
        "USE_FFMPEG": "0" if would_download else "1",
        "USE_OPENMP": "1",
        "USE_ROCM": "1",
    }


def build(project: Project) -> Plan:
    return replace(pep517.build(project, environment(project), check_requirements=False), expects_hip=False)
