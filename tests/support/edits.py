"""Takes a checkout through the steps that the rules would run for it."""

import dataclasses
import json

from rocm_wheels.base.requests import BuildRequest, PrepareRequest
from rocm_wheels.building.develop import DevelopRequest, develop_wheel
from rocm_wheels.building.placeholders.requests import SubstituteRequest
from rocm_wheels.building.placeholders.substituting import substitute_placeholders
from rocm_wheels.building.source import prepare_source
from rocm_wheels.building.wheel import build_wheel
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import compiles, read_record
from rocm_wheels.release.finishing.finish import finish_wheel, repair_wheel
from rocm_wheels.release.finishing.requests import FinishRequest, RepairRequest
from rocm_wheels.stacks.checkouts.manifest import write_manifest
from rocm_wheels.stacks.manifests import LOCATION
from tests.support.files import write_tree


class Steps:
    def __init__(self, folder, checkout, rootfs, host, *, recipe="pep517", patterns=(), patches=()):
        self.folder = write_tree(folder, {"anchor": "", LOCATION: str(checkout)})
        self.checkout, self.rootfs, self.host, self.patterns = checkout, rootfs, host, patterns
        self.whole = PrepareRequest(
            "//:tiny", recipe, rootfs, [], {}, "", [], patches, folder / "whole.json", folder / "anchor"
        )
        self.request = BuildRequest(
            "//:tiny", recipe, rootfs, folder / "source.tar", ["gfx942"], {}, {}, [], compile_cache="ccache"
        )
        self.originals, self.rest = folder / "held.zip", folder / "rest.json"
        self.built, self.repaired = folder / "built.zip", folder / "repaired.zip"

    def substitution(self):
        """Returns the manifest that the build gets."""
        write_manifest(self.checkout, self.whole.manifest, self.folder / "memory.json")
        substitute_placeholders(SubstituteRequest(self.whole, {}, self.patterns), self.host, self.originals, self.rest)
        return json.loads(self.rest.read_text())

    def build(self):
        self.substitution()
        prepare_source(dataclasses.replace(self.whole, manifest=self.rest), self.host, self.request.source)
        build_wheel(self.request, self.host, self.built)
        return self

    def develop(self, **changes):
        """Returns the result of each compile, by its file's name."""
        self.substitution()
        prepare = dataclasses.replace(self.whole, manifest=self.rest)
        develop_wheel(DevelopRequest(prepare, dataclasses.replace(self.request, **changes)), self.host, self.built)
        calls = compiles(read_record(self.kept().record))
        return {call.source.rpartition("/")[2]: call.result for call in calls}

    def kept(self):
        (record,) = self.host.builds.glob("*/kept-*.json")
        return Workspace(record.parent)

    def repair(self):
        repair_wheel(RepairRequest("//:tiny", self.built, self.rootfs, [], [], True), self.host, self.repaired)
        return self

    def finish(self, gpu_libraries):
        parts = {"repaired": self.repaired, "originals": self.originals} if self.patterns else {}
        request = FinishRequest(
            "//:tiny", self.built, self.rootfs, "debian", ["gfx942"], gpu_libraries, "3.13", **parts
        )
        return self.folder / "finished" / finish_wheel(request, self.host, self.folder / "finished").summary.name
