"""A process that stays in the sandbox and runs commands there, so that a Bazel server can outlive each command.

It also passes a loopback port on to the mirror's socket, since Bazel's downloader and pip speak only TCP.
When it ends, so does everything else in the sandbox.

usage: main FOLDER IDLE_SECONDS
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading

from rocm_wheels.compiling.remote_cache.pipes import connect, join, listen, serving

CONTROL_SOCKET = "control.socket"
MIRROR_SOCKET = "mirror.socket"
# The sandbox has a network of its own, so this port is always free.
MIRROR_PORT = 8642


def _run(connection: socket.socket) -> bool:
    """Runs one command, with its output in the log that the driver sent. Returns False if told to stop."""
    _, logs, _, _ = socket.recv_fds(connection, 1, 1)
    if not logs:
        return True
    with open(logs[0], "ab") as log, connection.makefile("rb") as lines:
        order = json.loads(lines.readline())
        if not order["argv"]:
            return False
        process = subprocess.Popen(
            order["argv"], env=os.environ | order["environment"], stdout=log, stderr=log, start_new_session=True
        )

    def cancel_when_the_driver_goes() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)

    threading.Thread(target=cancel_when_the_driver_goes, daemon=True).start()
    status = process.wait()
    connection.sendall(b"%d" % (128 - status if status < 0 else status))
    connection.shutdown(socket.SHUT_RDWR)
    return True


def main() -> None:
    folder, idle_seconds = sys.argv[1:]
    # Bazel cancels its build on SIGINT. If this process ignored the signal, its children would ignore it too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    port = socket.create_server(("127.0.0.1", MIRROR_PORT), backlog=socket.SOMAXCONN)
    with serving(port, lambda client: join(client, connect(f"{folder}/{MIRROR_SOCKET}"))):
        control = listen(f"{folder}/{CONTROL_SOCKET}")
        control.settimeout(float(idle_seconds))
        with contextlib.suppress(TimeoutError):
            while True:
                connection, _ = control.accept()
                with contextlib.suppress(ConnectionError, ValueError):
                    if not _run(connection):
                        # The connection stays open, so the driver sees when this process has gone.
                        os._exit(0)
                connection.close()
