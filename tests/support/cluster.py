"""A real Remote Execution service on loopback: BuildGrid, and buildbox's workers with disks of their own."""

import contextlib
import hashlib
import json
import os
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rocm_wheels.base.files import created_once, remove_tree, sha256_of
from rocm_wheels.base.host import IN_ACTION_FOLDER
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.stacks.debian.bazel_modules import unpack_locked
from tests.support.files import REPOSITORY, write_tree
from tests.support.servers import wait_until

_REQUIREMENTS = Path(__file__).with_name("buildgrid.txt")
_PROGRAMS = ("buildbox-casd", "buildbox-run-hosttools", "buildbox-worker")
# With a process namespace of its own, a service ends whole, as a machine does. bubblewrap would cover parts
# of /proc, and the kernel would then let no build mount its own. PostgreSQL refuses to be root.
_MACHINE = [
    *("setpriv", "--pdeathsig=KILL"),
    *("unshare", "--map-user=65534", "--map-group=65534", "--pid", "--mount-proc", "--kill-child"),
]
# A worker that is silent for this long loses its action to another.
_SILENT_SECONDS = 12

_SERVICE = """
server:
  - !channel {{address: "127.0.0.1:{port}", insecure-mode: true}}
authorization: {{method: none}}
monitoring: {{enabled: false}}
# Calls beyond this number are refused, and a worker that is refused ends. Bazel makes one for each upload at once.
thread-pool-size: 3000
connections:
  - !sql-connection &sql {{connection-string: "{database}", pool-size: 10}}
storages:
  - !disk-storage &storage {{path: {storage}}}
caches:
  - !lru-action-cache &cache {{storage: *storage, max-cached-refs: 10000, cache-failed-actions: false}}
schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *storage
    action-cache: *cache
    bot-session-keepalive-timeout: {silent_seconds}
    session-expiry-timer-interval: 1
    proactive-fetch-to-capacity: true
    assigners:
      - !priority-age-assigner {{count: 1, interval: 0.2}}
instances:
  - name: ""
    services:
      - !action-cache {{cache: *cache}}
      - !execution {{scheduler: *scheduler}}
      - !cas {{storage: *storage}}
      - !bytestream {{storage: *storage}}
"""

_WORKER = """
buildbox-casd --cas-remote={service} --bind=unix:casd.socket --reserved=0 "$PWD/casd" &
until [ -S casd.socket ]; do kill -0 $! || exit; sleep 0.05; done
exec buildbox-worker --bots-remote={service} --cas-remote="unix:/proc/$$/cwd/casd.socket" --max-wait-time=5 \\
  --buildbox-run="$(command -v buildbox-run-hosttools)" --runner-arg=--staging-mode=copy-or-link {name}
"""


def _installed(name, version):
    return created_once(folder := Path(os.environ["ROCM_WHEELS_CACHE"], "cluster", f"{name}-{version[:16]}")), folder


def _buildbox():
    """Returns a folder with the programs that the stack's lock pins."""
    lock = json.loads((REPOSITORY / "third_party/drivers/lock.json").read_text())
    packages = lock["layers"]["buildbox"]["packages"]
    creation, folder = _installed("buildbox", hashlib.sha256(json.dumps(packages).encode()).hexdigest())
    with creation as partial:
        if partial:
            for package in packages:
                unpack_locked(package, lock["snapshots"], partial)
                (partial / f"{package['name']}.deb").unlink()
            libraries = folder / "usr/lib/x86_64-linux-gnu"
            loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
            for name in _PROGRAMS:
                start = shlex.join([*loader, f"{folder}/usr/bin/{name}"])
                write_tree(partial, {f"start/{name}": f'#!/bin/sh\nexec {start} "$@"\n'})
    return folder / "start"


def _buildgrid():
    """Returns the command `bgd`."""
    creation, folder = _installed("buildgrid", sha256_of(_REQUIREMENTS))
    with creation as partial:
        if partial:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"]
            subprocess.run([*pip, "--require-hashes", f"--target={partial}", "-r", _REQUIREMENTS], check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-S", "-c", "from buildgrid.server.app import cli; cli()"]


def _postgresql():
    script = 'set -e; source tools/conda.sh; conda_install postgresql postgresql=17; echo "$prefix/bin"'
    return Path(subprocess.check_output(["bash", "-c", script], cwd=REPOSITORY, text=True).strip())


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _wipe(folder):
    """Some disks take milliseconds over each deleted file, and several at once take no longer."""
    with ThreadPoolExecutor(32) as pool:
        for parent, _, files in os.walk(folder):
            for name in files:
                pool.submit(os.unlink, f"{parent}/{name}")
    remove_tree(folder)


class Machine:
    """A process, with all that it starts."""

    def __init__(self, folder, command, environment=None):
        self.folder = folder
        self.log = folder / "log"
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*_MACHINE, *command], cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until(self, condition):
        wait_until(lambda: self._process.poll() is not None or condition())
        assert self._process.poll() is None, self.log.read_text()

    def kill(self):
        self._process.kill()
        self._process.wait()


class Worker(Machine):
    """Runs one action at a time."""

    def __init__(self, folder, service, core):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "casd.socket").unlink(missing_ok=True)
        self.name = folder.name
        self.cache = folder / "cache"
        script = _WORKER.format(service=f"http://{service}", name=self.name)
        pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
        environment = {"PATH": f"{_buildbox()}:{os.environ['PATH']}", "ROCM_WHEELS_CACHE": str(self.cache)}
        super().__init__(folder, [*pinned, "sh", "-c", script], environment)

    def steps_in_hand(self):
        """Returns the workspace of the action that it runs."""
        # The action's folder may go at any moment.
        with contextlib.suppress(FileNotFoundError):
            return [Workspace(path) for path in self.folder.glob(f"casd/cas/staging/*/{IN_ACTION_FOLDER}/builds/*/")]
        return []


class Cluster:
    def __init__(self, folder, address, machines):
        self.folder = folder
        self.address = address
        self.flags = ("--config=remote", f"--remote_executor=grpc://{address}")
        self._machines = machines

    def add_worker(self, name, core=None):
        """Starts a worker, pinned to `core` if that is given. Its disk, folder/NAME, is empty the first time."""
        worker = Worker(self.folder / name, self.address, core)
        self._machines.callback(worker.kill)
        worker.wait_until((worker.folder / "casd.socket").exists)
        return worker


@contextlib.contextmanager
def cluster_in(folder):
    """Yields a Cluster with empty caches and no worker. `folder` is removed at the end."""
    bgd, postgresql = _buildgrid(), _postgresql()
    port, database_port = _free_port(), _free_port()
    database = f"postgresql://bgd@127.0.0.1:{database_port}/postgres"
    storage = json.dumps(str(folder / "storage"))
    service = _SERVICE.format(port=port, database=database, storage=storage, silent_seconds=_SILENT_SECONDS)
    write_tree(folder, {"service.yml": service})
    with contextlib.ExitStack() as machines:
        machines.callback(_wipe, folder)
        initialise = [postgresql / "initdb", "--no-sync", "--auth=trust", "--username=bgd", "--encoding=UTF8"]
        subprocess.run([*_MACHINE, *initialise, folder / "database"], check=True, stdout=subprocess.DEVNULL)
        address = ["-h", "127.0.0.1", "-p", str(database_port)]
        store = Machine(folder, [postgresql / "postgres", "-D", "database", "-F", "-k", "", *address])
        machines.callback(store.kill)
        store.wait_until(
            lambda: subprocess.call([postgresql / "pg_isready", "--quiet", "--username=bgd", *address]) == 0
        )
        subprocess.run([*bgd, "migrate", "apply", database], check=True, stdout=subprocess.DEVNULL)
        server = Machine(folder, [*bgd, "server", "start", "service.yml"])
        machines.callback(server.kill)
        server.wait_until(lambda: _listens(port))
        yield Cluster(folder, f"127.0.0.1:{port}", machines)
