"""bazelw.cmd under Wine's own cmd.exe, up to its call of Bazel. A stand-in of Bazel prints what it was given."""

import json

import pytest

from tests.wine.support.steps import CHECKOUT
from tests.wine.support.visual_studio import VARIABLES
from tests.wine.support.wine import SYSTEM

BAZEL_FOLDER = r"C:\Program Files (x86)\Bazel"
BAZEL = """
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))
sys.exit(7)
"""


@pytest.fixture(scope="module")
def bazelw(wine, studio, steps):
    studio.write_python_program(rf"{BAZEL_FOLDER}\bazelisk.exe", BAZEL)

    def run(arguments="", **variables):
        variables["PATH"] = f"{SYSTEM['PATH']};{BAZEL_FOLDER}"
        return json.loads(wine.run(f"cmd.exe /c bazelw.cmd {arguments}", cwd=CHECKOUT, env=variables, status=7))

    return run


def test_bazel_starts_in_msvcs_environment_with_the_same_arguments(bazelw):
    arguments, variables, folder = bazelw('build //wheels:torch --//config:gfx=gfx1100,gfx1201 "--x=a b!"')
    assert arguments == ["build", "//wheels:torch", "--//config:gfx=gfx1100,gfx1201", "--x=a b!"]
    assert {name: variables.get(name.upper()) for name in VARIABLES} == VARIABLES
    assert (variables["BAZELISK_SKIP_WRAPPER"], folder) == ("true", CHECKOUT)


def test_a_prompt_of_visual_studio_is_kept(bazelw):
    _, variables, _ = bazelw(VCToolsInstallDir=r"C:\Another")
    assert (variables["VCTOOLSINSTALLDIR"], variables.get("LIB")) == (r"C:\Another", None)


def test_bazel_starts_without_visual_studio(bazelw):
    _, variables, _ = bazelw(**{"ProgramFiles(x86)": r"C:\Empty"})
    assert "VCTOOLSINSTALLDIR" not in variables


def test_without_bazel_it_says_how_to_get_one(wine, steps):
    assert "winget install Bazel.Bazelisk" in wine.run("cmd.exe /c bazelw.cmd build", cwd=CHECKOUT, status=1)
