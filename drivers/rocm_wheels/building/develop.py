"""The development mode: keeps the build tree, so that the project's build system redoes only what an edit affects."""

import contextlib
import hashlib
import json
import os
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.base.files import remove_tree, sha256_of, write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest, PrepareRequest
from rocm_wheels.building.changes import Prepared, listing_of, preparation_of, prepare_changes, read_manifest
from rocm_wheels.building.checks import check_torch
from rocm_wheels.building.leftovers import clear_after_stop, clear_extensions, clearing_after_failure
from rocm_wheels.building.linux.build_site import LinuxBuildSite
from rocm_wheels.building.placeholders.guard import MisuseError, openings
from rocm_wheels.building.placeholders.text import placeholder_sha256
from rocm_wheels.building.source import prepare_source
from rocm_wheels.building.wheel import lay_out_inputs, run_build
from rocm_wheels.building.workspace import reopen_workspace
from rocm_wheels.compiling.remote_cache.compiles import shared_compiles
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.stacks.manifests import LINK

_VERSION = 2


@dataclass(frozen=True)
class DevelopRequest:
    prepare: PrepareRequest
    # Its `source` is not used.
    build: BuildRequest


@dataclass(frozen=True)
class _Kept:
    """Describes a kept build tree. It is deleted while the tree changes, so a half-updated tree is not reused."""

    # Digests of what the tree was set up for, and of the plan that ran in it.
    settings: str
    plan: str
    # The fields of Prepared.
    preparation: str
    given: Mapping[str, str]
    files: Mapping[str, str]


def develop_wheel(request: DevelopRequest, host: Host, output: Path) -> None:
    label, cache = request.build.label, request.build.compile_cache
    check_torch(request.build)
    with (
        reopen_workspace(host.builds, label, output) as workspace,
        shared_compiles(host, cache, workspace.folder / "shared", label=label, read_only=True) as shared,
    ):
        build = LinuxBuildSite(request.build, host, workspace, shared, keeps_tree=True)
        tree = _Tree(request, host, build)
        # An interrupted build may have opened a placeholder that this one opens again, which looks like misuse. In that
        # case, try once more in a new tree.
        for is_last_try in (not workspace.openings.exists(), True):
            plan = tree.update() or tree.start_anew()
            try:
                with clearing_after_failure(workspace):
                    run_build(request.build, build, plan, output)
                break
            except MisuseError:
                tree.forget()
                workspace.openings.unlink()
                if is_last_try:
                    raise
                tree.give_up("an unfinished build may have read a placeholder")
        workspace.openings.unlink(missing_ok=True)


class _Tree:
    def __init__(self, request: DevelopRequest, host: Host, build: LinuxBuildSite) -> None:
        workspace = build.site.workspace
        self._request, self._host, self._workspace, self._build = request, host, workspace, build
        self._record = workspace.folder / f"kept-{_VERSION}.json"
        # The prepare step writes here, and derives the name of its own workspace from this path.
        self._archive = workspace.folder / "source.tar"
        files = [*request.build.wheels, *request.build.archives.values(), *request.build.rootfs.layers]
        self._settings = _digest(asdict(request.build), list(map(sha256_of, files)))

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def start_anew(self) -> Plan:
        self.forget()
        self._workspace.empty_tree()
        prepare = self._request.prepare
        prepare_source(prepare, self._host, self._archive)
        lay_out_inputs(replace(self._request.build, source=self._archive), self._build)
        prepared = Prepared(preparation_of(prepare), read_manifest(prepare), listing_of(self._archive))
        return self._keep(prepared)

    def update(self) -> Plan | None:
        """Brings the kept tree up to date with the source. Returns None if a new tree is needed."""
        if not (kept := self._recall()):
            return None
        if kept.settings != self._settings:
            return self.give_up("its settings or its dependencies have changed")
        if not clear_after_stop(self._workspace):
            return self.give_up("its last build was stopped, and may have left half a file")
        before = Prepared(kept.preparation, kept.given, kept.files)
        prepared = prepare_changes(self._request.prepare, self._host, before, self._archive)
        if gone := sorted(kept.files.keys() - prepared.files.keys()):
            return self.give_up(f"{printable(gone[0])} is gone, and the tree may hold copies of it")
        changed = {name for name, value in prepared.files.items() if kept.files.get(name) != value}
        # Build tools look at the time of a link's target, which may be old, so they would miss the change.
        if links := sorted(name for name in changed & kept.files.keys() if prepared.files[name].startswith(LINK)):
            return self.give_up(f"the link {printable(links[0])} has changed")

        self.forget()
        added = sorted(changed - kept.files.keys())
        self._write(changed)
        if any(not name.endswith(".py") or name.endswith("setup.py") for name in changed):
            clear_extensions(self._workspace)
        top = self._workspace.source / "CMakeLists.txt"
        # CMake expands its globs only when it configures, so make it configure again to see the new files.
        if any(not name.endswith(".py") for name in added) and top.is_file():
            top.touch()
        plan = self._keep(prepared, only_with_plan=kept.plan)
        if _plan_digest(plan) != kept.plan:
            return self.give_up("the edit changes how it is configured")
        self._renew(self._build.placeholders)
        # Most edits compile no HIP file.
        return replace(plan, expects_hip=False)

    def _write(self, names: set[str]) -> None:
        """Copies these files from the archive into the tree, with the current time so that the build redoes them."""
        if not names:
            return
        with tempfile.TemporaryDirectory(dir=self._workspace.folder) as folder, tarfile.open(self._archive) as tar:
            for member in tar:
                if member.name.removeprefix("./") in names:
                    tar.extract(member.replace(mtime=None, deep=False), folder, filter="data")  # type: ignore[arg-type]
            for name in names:
                (path := self._workspace.source / name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).replace(path)

    def _renew(self, placeholders: Sequence[str]) -> None:
        """Touches the placeholders so that the build copies them again.

        Otherwise the guard would see a copy from an earlier build in the wheel, and let one read of the file pass.
        """
        # Use whole seconds: setuptools truncates a copy's time, so it would keep copying a file with a fraction.
        now = int(time.time())
        for name in set(placeholders) - openings(self._workspace.openings, placeholders).keys():
            with contextlib.suppress(FileNotFoundError):
                os.utime(self._workspace.source / name, (now, now))

    def _keep(self, prepared: Prepared, only_with_plan: str = "") -> Plan:
        workspace = self._workspace
        self._archive.unlink(missing_ok=True)
        for folder in (workspace.tools, layout.on_host(workspace.work, layout.DIST)):
            remove_tree(folder)
        python = {name: value for name, value in prepared.files.items() if name.endswith(".py")}
        plan = self._build.plan([name for name, value in python.items() if value[1:] == placeholder_sha256(name)])
        if only_with_plan in ("", digest := _plan_digest(plan)):
            write_atomically(self._record, json.dumps(vars(_Kept(self._settings, digest, **vars(prepared)))))
        return plan

    def _recall(self) -> _Kept | None:
        try:
            kept = _Kept(**json.loads(self._record.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return None
        return kept if self._workspace.source.is_dir() else None

    def give_up(self, reason: str) -> Plan | None:
        print(f"{self._request.build.label}: starting a new tree, since {reason}.", file=sys.stderr)
        return None


def _plan_digest(plan: Plan) -> str:
    return _digest(plan.commands, plan.environment, plan.files)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()
