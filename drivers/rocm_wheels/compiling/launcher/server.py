"""A server that answers the compiler calls which compile nothing, so that no interpreter has to start for them.

The first call of a build's command starts it, and it ends with that command's sandbox. client.c is its client. It
declines a call by closing the connection, and the launcher then runs as if there were no server.
"""

import contextlib
import fcntl
import gc
import os
import re
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from rocm_wheels.compiling.launcher.process import SCRATCH, begin_call, drop_copy_watcher

SOCKET = f"{SCRATCH}/server"

# Each worker keeps its own table of digests, and this many outrun any build system.
_MOST_WORKERS = 32
# struct ucred: the process, the user and the group.
_CREDENTIALS = struct.Struct("3i")
_STREAMS = (1, 2)


class Answer(NamedTuple):
    """Tells the client that its work is done, unless it names a program for the client to run in its own place."""

    program: str = ""
    # How many of the wrapper's first arguments that program does not get.
    skipped: int = 0


# Takes a wrapper's name and its arguments. It returns None to decline the call.
Answering = Callable[[str, list[str]], Answer | None]


def start_server(answering: Answering, jobs: int) -> None:
    """Does nothing if the server is running."""
    os.makedirs(SCRATCH, exist_ok=True)
    with open(f"{SOCKET}.lock", "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            _start_workers(answering, min(jobs, _MOST_WORKERS), lock.fileno())
        finally:
            os._exit(0)


def _start_workers(answering: Answering, workers: int, lock: int) -> None:
    # A build system waits until its compiler's output is closed, so the workers keep none of the caller's files.
    os.setsid()
    os.closerange(0, lock)
    os.closerange(lock + 1, os.sysconf("SC_OPEN_MAX"))
    while (nowhere := os.open(os.devnull, os.O_RDWR)) <= max(_STREAMS):
        os.set_inheritable(nowhere, True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(SOCKET)
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    for _ in range(workers):
        if not os.fork():
            _work(listener, answering, nowhere)


def _work(listener: socket.socket, answering: Answering, nowhere: int) -> NoReturn:
    gc.enable()
    while True:
        # Whatever fails here fails again in the launcher, which can tell the user.
        with listener.accept()[0] as client, contextlib.suppress(Exception):
            try:
                answer = answering(*_take_over(client))
            finally:
                for stream in _STREAMS:
                    os.dup2(nowhere, stream)
            if answer:
                client.send(bytes([answer.skipped]) + os.fsencode(answer.program))


def _take_over(client: socket.socket) -> tuple[str, list[str]]:
    """Gives this process the client's folder, variables, umask and output. Returns its name and its arguments."""
    for stream, file in zip(_STREAMS, socket.recv_fds(client, 1, len(_STREAMS))[1], strict=True):
        os.dup2(file, stream)
        os.close(file)
    pid, _, _ = _CREDENTIALS.unpack(client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
        raise OSError("the client sees other files")
    os.chdir(f"/proc/{pid}/cwd")
    os.umask(int(re.findall(r"^Umask:\s*(\d+)", _read(pid, "status"), re.M)[0], 8))
    _set_variables({name: value for name, _, value in (it.partition("=") for it in _words(pid, "environ")[::-1])})
    begin_call()
    _, name, _, *arguments = _words(pid, "cmdline")
    return name, arguments


def _set_variables(variables: dict[str, str]) -> None:
    """Sets only those that differ, since most calls have the same ones."""
    before = dict(os.environ)
    for name in before.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - before.items())
    drop_copy_watcher()


def _words(pid: int, name: str) -> list[str]:
    return _read(pid, name).split("\0")[:-1]


def _read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.readall())
