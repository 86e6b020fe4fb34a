"""Runs JAX's build.py and its Bazel in the sandbox: for a build, for a development build, or to make a lock."""

import hashlib
import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rocm_wheels.base.build_record import BuildRecord
from rocm_wheels.base.cache_folder import ACTIONS, use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree, write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run
from rocm_wheels.building.jax.failure import explain_failure
from rocm_wheels.building.jax.inner_bazel.caches import DISK_CACHE, Caches, relay
from rocm_wheels.building.jax.inner_bazel.install import install_bazel, version_of
from rocm_wheels.building.jax.inner_bazel.mirror import Shelf, mirror
from rocm_wheels.building.jax.inner_bazel.session import SESSION, Session
from rocm_wheels.building.jax.inner_bazel.setup import (
    BAZEL,
    OUTPUT_BASE,
    PIP_ENVIRONMENT,
    PREFIX,
    forget_flags,
    used_repositories,
    write_bazel,
)
from rocm_wheels.building.jax.requests import JaxRequest
from rocm_wheels.building.jax.trees import folder_of
from rocm_wheels.building.linux.site import write_shell
from rocm_wheels.building.site import write_files
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.tools import BIN, with_compilers
from rocm_wheels.recipes import jax as recipe
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.stacks.jax_trees import JaxTree
from rocm_wheels.stacks.manifests import location_of

CLANG = "jax_clang"


def session_of(workspace: Workspace) -> Session:
    return Session(workspace.folder / "session")


class InnerBuild:
    """One run of JAX's own build. The request's source trees must already be in the workspace."""

    def __init__(self, request: JaxRequest, host: Host, rootfs: Sandbox, workspace: Workspace, caches: Caches) -> None:
        self._request = request
        self._host = host
        self._workspace = workspace
        self._caches = caches
        self._jobs = host.jobs or measure_machine().jobs
        self._session = session_of(workspace)
        self._session.folder.mkdir(mode=0o700, exist_ok=True)
        self._bazel = install_bazel(request.pinned.bazel, host)
        writable = {layout.WORK: workspace.work, SESSION: self._session.folder}
        # The sandbox may outlive this step. It inherits these locks, which keep the entries from being removed.
        use(workspace.folder)
        use(host.cache / ACTIONS)
        if caches.disk and not request.develop:
            caches.disk.mkdir(parents=True, exist_ok=True)
            writable[DISK_CACHE] = caches.disk
        self._sandbox = rootfs.plus(writable=writable, read_only={PREFIX: self._bazel}, environment=PIP_ENVIRONMENT)
        unseen = [*request.rootfs.layers, *(file for name, file in request.trees.checkouts.items() if name == CLANG)]
        self._toolchain = _digest([file.read_text(encoding="utf-8") for file in unseen])

    def run(self, tree: JaxTree, shelf: Shelf, *, analyse_only: bool = False) -> BuildRecord:
        request, session = self._request, self._session
        flags = [f"--jobs={self._jobs}", *self._caches.flags(read_only=request.develop)]
        # A kept tree must hold its outputs itself, since the cache may evict them before the next build.
        flags += ["--remote_download_outputs=all"] if request.develop else []
        write_bazel(session.folder, self._bazel, toolchain=self._toolchain, flags=flags, analyse_only=analyse_only)
        served_cache = self._caches.disk if request.develop else None
        try:
            plan = self._plan(tree, self._enter())
            self._workspace.report("building", self._jobs)
            with mirror(session.folder, shelf, served_cache), relay(session.folder, self._caches.remote):
                self._carry_out(plan, shelf)
        finally:
            forget_flags(session.folder)
            if not request.develop:
                session.stop()
        if not analyse_only:
            self._check_overrides()
        settings = {
            "generation": tree.generation,
            "bazel": version_of(self._bazel),
            "command": shlex.join(plan.commands[0]),
        }
        inputs = [f"https://{address} sha256:{file.name}" for address, file in request.pinned.downloads.items()]
        inputs += [f"{name} sha256:{file.name}" for name, file in request.pinned.packages.items()]
        return BuildRecord(plan.environment, settings, inputs=inputs)

    def _enter(self) -> Mapping[str, str]:
        """Starts the sandbox, unless one with the same settings is still running. Returns its variables."""
        request, workspace = self._request, self._workspace
        note = self._session.folder / "settings.json"
        kept = json.loads(note.read_bytes()) if note.exists() else {}
        outputs = _digest([self._toolchain, self._bazel.name])
        server = _digest([self._sandbox.command([], layout.WORK), self._jobs, _own_code()])
        if [kept.get("outputs"), kept.get("server")] == [outputs, server] and self._session.is_alive():
            return dict(kept["environment"])
        self._session.stop()
        note.unlink(missing_ok=True)
        if kept.get("outputs") != outputs:
            remove_tree(layout.on_host(workspace.work, OUTPUT_BASE))
        remove_tree(workspace.tools)
        sandbox = with_compilers(
            self._sandbox,
            tools=workspace.tools,
            record=workspace.record,
            sdk=request.rootfs.sdk,
            host=self._host,
            jobs=self._jobs,
            cache="off" if request.develop else request.compile_cache,
            split=request.split_compiles,
            header_rules=(),
        )
        # XLA's rules use CC as the host compiler and need a clang, but CC may name GCC here.
        sandbox = replace(sandbox, environment={k: v for k, v in sandbox.environment.items() if k not in ("CC", "CXX")})
        self._session.start(sandbox, request.rootfs.sdk.python, outlives_driver=request.develop)
        write_shell(sandbox, workspace)
        write_atomically(note, json.dumps({"outputs": outputs, "server": server, "environment": sandbox.environment}))
        return sandbox.environment

    def _overrides(self) -> dict[str, str]:
        return {name: folder_of(name) for name in self._request.trees.checkouts if name != CLANG}

    def _plan(self, tree: JaxTree, environment: Mapping[str, str]) -> Plan:
        request = self._request
        project = recipe.JaxProject(
            sdk=request.rootfs.sdk,
            gfx=request.gfx,
            python=request.python,
            tree=tree,
            source=self._workspace.source,
            commit=request.trees.commit,
            wheels=request.wheels,
            overrides=self._overrides(),
            bazel=BAZEL,
            clang=f"{folder_of(CLANG)}/bin/clang" if CLANG in request.trees.checkouts else f"{BIN}/clang",
            environment=environment,
            hip_header_folders=self._hip_header_folders() if CLANG in request.trees.checkouts else (),
        )
        return recipe.build(project)

    def _hip_header_folders(self) -> list[str]:
        """The SDK's clang names its headers by their real path, or with -no-canonical-prefixes through the links."""
        llvm_bin = PurePosixPath(self._request.rootfs.sdk.llvm_bin)
        real = run(self._sandbox.command([f"{llvm_bin}/clang", "-print-resource-dir"], "/")).output.split()
        # This is one level higher, because clang drops the second name of a folder from its search list.
        return [*real, str(llvm_bin.parent / "lib/clang")]

    def _carry_out(self, plan: Plan, shelf: Shelf) -> None:
        workspace = self._workspace
        write_files(plan.files, workspace.work)
        for argv in plan.commands:
            with workspace.log.open("a", encoding="utf-8") as log:
                print("+", shlex.join(argv), file=log)
            if status := self._session.run(argv, plan.environment, workspace.log):
                checkouts = {name: location_of(file) for name, file in self._request.trees.checkouts.items()}
                raise UserError(explain_failure(workspace, status, shelf, checkouts))

    def _check_overrides(self) -> None:
        used = used_repositories(self._session.folder)
        for name, folder in self._overrides().items():
            # rocm-jax's PJRT wheel needs nothing of JAX.
            if folder not in used and (name == "xla" or "plugin" in self._request.wheels):
                raise UserError(
                    f"{self._request.label}: JAX's Bazel ignored --override_repository={name}, so these wheels hold "
                    f"nothing of {location_of(self._request.trees.checkouts[name])}. In this JAX, no target depends on "
                    f"a repository or module named `{name}`. Give it that name in WORKSPACE or MODULE.bazel, or drop "
                    f"the flag.\nFull log: {self._workspace.log}"
                )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _own_code() -> list[str]:
    """Returns the code that a kept sandbox runs copies of, so that a change to it restarts the sandbox."""
    folders = (Path(__file__).parents[2] / "compiling", Path(__file__).with_name("inner_bazel"))
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return [os.fsdecode(file.read_bytes()) for file in files]
