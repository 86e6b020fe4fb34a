"""Starts the drivers under Wine with the commands, relative paths and bare environment that the rules give them."""

import itertools
import json
import shutil
from pathlib import Path

from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import BuildRequest, PrepareRequest, RootfsRequest
from rocm_wheels.release.finishing.requests import FinishRequest, ImportRequest, Stamp
from tests.support.files import REPOSITORY, tar_bytes, write_tree
from tests.support.windows_machine import VERSION, windows_sdk
from tests.wine.support.installing import CMAKE, NINJA, RUNTIME
from tests.wine.support.visual_studio import VARIABLES
from tests.wine.support.wine import PYTHON, SYSTEM

# A space and a letter outside ASCII, as many a user's name has.
PROFILE = "C:\\users\\Zo\u00eb \u0141uk"
CHECKOUT = rf"{PROFILE}\rules_rocm"
# The variables of a user who has installed what docs/guides/windows.md asks for, but for git and ccache.
USER = {
    "LOCALAPPDATA": rf"{PROFILE}\AppData\Local",
    "PATH": ";".join([SYSTEM["PATH"], PYTHON.rpartition("\\")[0], rf"{CMAKE}\bin", NINJA]),
    "USERPROFILE": PROFILE,
}
SDK = Path("sdk")
DRIVERS_PYTHON = [rf"{RUNTIME}\Scripts\python.exe", "-I", "-B", "-X", "utf8"]

_LAUNCH = [*DRIVERS_PYTHON, rf"{CHECKOUT}\drivers\launch.py"]


class Steps:
    """Paths in requests and results are relative to the checkout, which stands for Bazel's execution root."""

    def __init__(self, wine):
        self.wine = wine
        self.folder = wine.path(CHECKOUT)
        self.rootfs = RootfsRequest(windows_sdk(python="python3.12"), [SDK / "layer.json"], "none")
        self._numbers = itertools.count()
        for name in ("drivers", "third_party"):
            shutil.copytree(REPOSITORY / name, self.folder / name, ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copy(REPOSITORY / "bazelw.cmd", self.folder)
        (self.folder / "out").mkdir()
        # Otherwise every step would compile the drivers anew.
        wine.run([PYTHON, "-m", "compileall", "-q", "drivers"], cwd=CHECKOUT)

    def new_file(self, suffix, content=None):
        path = Path(f"out/{next(self._numbers)}{suffix}")
        write_tree(self.folder, {} if content is None else {path: content})
        return path

    def module(self, name, *arguments, env=None, status=0):
        """Runs a module of rocm_wheels from the user's prompt, and returns what it printed."""
        argv = [*_LAUNCH, f"rocm_wheels.{name}", *arguments]
        printed = self.wine.run(argv, cwd=CHECKOUT, env=USER | (env or {}), status=status)
        assert "Traceback" not in printed, printed
        return printed

    def drive(self, step, request, *outputs, env=None, status=0):
        """`env` changes the user's variables. They reach a step only through the file that Bazel saves them in."""
        saved = SYSTEM | USER | VARIABLES | {"ROCM_WHEELS_BUILD_GIB": "1", "ROCM_WHEELS_JOBS": "2"} | (env or {})
        write_tree(self.folder / "host", {"anchor": "", "environment.json": json.dumps(saved)})
        flags = [f"--step={step}", f"--request={self.new_file('.request', to_json(request))}", "--host=host/anchor"]
        argv = [*_LAUNCH, "rocm_wheels.cli.step", *flags, *(f"--output={output}" for output in outputs)]
        return self.wine.run(argv, cwd=CHECKOUT, status=status)

    def prepare(self, recipe, files):
        archive = self.new_file(".tar.xz", tar_bytes({f"top/{name}": content for name, content in files.items()}))
        request = PrepareRequest(f"//:{recipe}", recipe, self.rootfs, [archive], {}, "", [], [])
        self.drive("building.source.prepare_source", request, source := self.new_file(".tar"))
        return source

    def prepare_checkout(self, recipe, name, files):
        write_tree(self.wine.path(top := rf"{PROFILE}\{name}"), files)
        self.module("stacks.checkouts.main", top, name, manifest := self.new_file(".json"), self.new_file(".memory"))
        request = PrepareRequest(f"//:{recipe}", recipe, self.rootfs, [], {}, "", [], [], manifest, manifest)
        self.drive("building.source.prepare_source", request, source := self.new_file(".tar"))
        return source

    def build(self, recipe, source, gfx, *, wheels=(), env=None, status=0, **changes):
        """Returns the output, or the error."""
        request = BuildRequest(f"//:{recipe}", recipe, self.rootfs, source, gfx, {}, {}, wheels, **changes)
        built = self.new_file(".zip")
        printed = self.drive("building.wheel.build_wheel", request, built, env=env, status=status)
        return printed if status else built

    def finish(self, built, gfx, gpu_libraries, *, status=0, **changes):
        """Returns the wheel, with its report and its summary beside its folder; or the error."""
        changes |= {"build_record": built.with_suffix(".json"), "stamp": Stamp(f"rocm{VERSION}")}
        request = FinishRequest("//:wheel", built, self.rootfs, "therock", gfx, gpu_libraries, "3.12", **changes)
        folder = self.new_file("")
        outputs = [folder, folder.with_suffix(".txt"), folder.with_suffix(".json")]
        printed = self.drive("release.finishing.finish.finish_and_report", request, *outputs, status=status)
        return printed if status else next((self.folder / folder).iterdir()).relative_to(self.folder)

    def check_imports(self, wheel, offered=(), *, status=0):
        """Returns the report, or the error."""
        request, report = ImportRequest("//:wheel", self.rootfs, "3.12", [wheel], offered), self.new_file(".txt")
        printed = self.drive("release.importing.step.check_and_report", request, report, status=status)
        return printed if status else (self.folder / report).read_text()
