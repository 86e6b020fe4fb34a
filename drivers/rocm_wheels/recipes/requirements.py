"""Asks a PEP 517 project's back end what it requires, in the environment that its build will have."""

from dataclasses import replace

from rocm_wheels.recipes import pep517
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = pep517.DISK_GIB
prepare = pep517.prepare

ANSWER = "requirements.json"

# `run` stays null until what the build requires is installed, and for a back end that would have to build to tell.
_ASK = """
import importlib.metadata, json, pathlib, sys, tempfile
import build

source, answer, wants_metadata, *pairs = sys.argv[1:]
settings = dict(pair.split("=", 1) for pair in pairs)
builder = build.ProjectBuilder(source)
for_build, to_run = sorted(builder.get_requires_for_build("wheel", settings)), None
if wants_metadata == "True" and not any(any(build.check_dependency(it)) for it in for_build):
    if folder := builder.prepare("wheel", tempfile.mkdtemp(), settings):
        to_run = importlib.metadata.PathDistribution(pathlib.Path(folder)).requires or []
pathlib.Path(answer).parent.mkdir(exist_ok=True)
pathlib.Path(answer).write_text(json.dumps({"build": for_build, "run": to_run}))
"""


def build(project: Project) -> Plan:
    settings = [f"{name}={value}" for name, value in project.config_settings.items()]
    arguments = [layout.SOURCE, f"{layout.PREFIX}/{ANSWER}", project.options["metadata"], *settings]
    command = ["env", "-C", "/", layout.PYTHON, "-c", _ASK, *arguments]
    return replace(pep517.build(project), commands=[command], installs_prefix=True, expects_hip=False)
