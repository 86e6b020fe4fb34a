"""Builds one wheel from a prepared source tree."""

import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

from rocm_wheels.building.failure import where_to_look
from rocm_wheels.building.runner import carry_out
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.record import read_record, summarise
from rocm_wheels.compiling.survey import survey_inputs
from rocm_wheels.compiling.tools import with_compilers
from rocm_wheels.errors import UserError
from rocm_wheels.host import Host
from rocm_wheels.recipes.plan import Project, load_recipe
from rocm_wheels.requests import BuildRequest, name_file, real_name
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.root import open_root
from rocm_wheels.sandbox.venv import make_venv, wheels_by_project


def build_wheel(request: BuildRequest, host: Host, output: Path) -> None:
    recipe = load_recipe(request.recipe)
    sdk = request.root.sdk
    plan = recipe.build(Project(sdk, request.gfx, request.env, request.config_settings))
    jobs = host.jobs or measure_machine().jobs
    cached = request.compile_cache != "off"
    _check_torch_has_rocm(request)
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("setting up", jobs)
        sandbox = open_root(request.root, host, label=request.label, work_gib=recipe.DISK_GIB)
        _check_sdk_serves_targets(request, sandbox.root)
        sandbox = sandbox.plus(writable={layout.WORK: workspace.work})
        with tarfile.open(request.source) as source:
            source.extractall(workspace.source, filter="data")
        make_venv(sandbox, sdk.python, request.wheels)
        trees = [workspace.source, layout.on_host(workspace.work, layout.VENV)]
        sandbox = with_compilers(
            sandbox,
            tools=workspace.tools,
            record=workspace.record,
            sdk=sdk,
            host=host,
            jobs=jobs,
            cached=cached,
            survey=survey_inputs(trees, [sandbox.root.name, request.env, request.config_settings]),
            header_rules=plan.header_rules,
        )
        workspace.report("building")
        carry_out(plan, sandbox, workspace)

        wheel = _only_wheel(request, workspace)
        name_file(output).write_text(wheel.name, encoding="utf-8")
        shutil.move(wheel, output)
        summary = summarise(read_record(workspace.record), expect_hip=cached and bool(request.gfx))
        print(f"{request.label}: {summary}", file=sys.stderr)


def _check_torch_has_rocm(request: BuildRequest) -> None:
    """Against a torch with no ROCm, an extension builds for the CPU or blames a missing CUDA."""
    torch = wheels_by_project(request.wheels).get("torch")
    if torch is None or not request.gfx:
        return
    try:
        with zipfile.ZipFile(torch) as wheel:
            version = wheel.read("torch/version.py")
    except (zipfile.BadZipFile, KeyError):
        version = b""
    if not re.search(rb"^hip\b[^=\n]*=\s*['\"]\d", version, re.M):
        raise UserError(
            f"{request.label} depends on {real_name(torch)}, which was built without ROCm: its "
            "torch.version.hip is not set. Depend on //wheels:torch, or on a ROCm wheel of torch."
        )


def _check_sdk_serves_targets(request: BuildRequest, root: Path) -> None:
    sdk = request.root.sdk
    bitcode = (root / sdk.device_libs.lstrip("/")).glob("oclc_isa_version_*.bc")
    served = sorted(file.stem.replace("oclc_isa_version_", "gfx") for file in bitcode)
    if missing := [target for target in request.gfx if target.partition(":")[0] not in served]:
        raise UserError(
            f"ROCm {sdk.rocm_version} of this stack has no device libraries for {', '.join(missing)}. "
            f"Change --//config:gfx, or use another stack. It has: {', '.join(served)}."
        )


def _only_wheel(request: BuildRequest, workspace: Workspace) -> Path:
    dist = layout.on_host(workspace.work, layout.DIST)
    wheels = sorted(dist.glob("*.whl"))
    if len(wheels) != 1:
        raise UserError(
            f"{request.label}: the build should have left one wheel in {layout.DIST}, and left "
            f"{', '.join(wheel.name for wheel in wheels) or 'none'}.\n{where_to_look(workspace)}"
        )
    return wheels[0]
