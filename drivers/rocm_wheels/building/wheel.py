"""Builds one wheel, or one install prefix, from a prepared source tree."""

import shutil
import tarfile
from pathlib import Path

from rocm_wheels.base.build_record import BuildRecord, build_record_file, without_values
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import BuildRequest, name_file, real_name
from rocm_wheels.building.checks import check_torch, only_wheel
from rocm_wheels.building.site import BuildSite, site_for_building
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox.archives import pack


def build_wheel(request: BuildRequest, host: Host, output: Path) -> None:
    check_torch(request)
    with site_for_building(request, host, output) as build:
        lay_out_inputs(request, build)
        run_build(request, build, build.plan(), output)


def lay_out_inputs(request: BuildRequest, build: BuildSite) -> None:
    with tarfile.open(request.source) as source:
        source.extractall(build.site.source, filter="data")
    build.install_wheels()
    for role, archive in request.archives.items():
        build.site.unpack([archive], build.unpacked / role)


def run_build(request: BuildRequest, build: BuildSite, plan: Plan, output: Path) -> None:
    build.site.workspace.report("building")
    build.run(plan)
    if plan.installs_prefix:
        pack(build.prefix, output)
    else:
        wheel = only_wheel(request.label, build.dist, plan.required_members, where_to_look=build.where_to_look())
        build.check(wheel)
        environment = without_values(plan.environment, request.env)
        record = BuildRecord(
            environment={name: build.portable(value) for name, value in environment.items()},
            settings=request.config_settings,
            inputs=sorted([*map(real_name, request.wheels), *(file.name for file in request.archives.values())]),
            required_members=plan.required_members,
        )
        keep_wheel(wheel, record, output)
    build.report(plan)


def keep_wheel(wheel: Path, record: BuildRecord, output: Path) -> None:
    """Moves a built wheel to a step's output, and writes its name and its record beside that."""
    name_file(output).write_text(wheel.name, encoding="utf-8")
    build_record_file(output).write_text(to_json(record), encoding="utf-8")
    shutil.move(wheel, output)
