"""Kills `rocm-wheels publish` as it comes to a chosen write.

As a program it starts once, and forks a run for each number of input. So many runs cost little.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

# Each run writes the probes and the metadata of a missing wheel anew, so those are no progress.
_S3_WRITE = re.compile(rb"(PUT|POST|DELETE) (?!\S*(probe/?|\.metadata) )")


@contextlib.contextmanager
def killer(site, *arguments):
    """Yields a function that runs the command, kills it after so many writes, and tells whether it had more to do."""
    command = [sys.executable, "-P", __file__, "publish", "--to", site, *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "drivers")}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:

        def is_killed_after(writes):
            print(writes, file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return bool(status)

        yield is_killed_after


def _run(main, writes):
    def count_down(event, arguments):
        nonlocal writes
        in_folder = event in ("os.rename", "os.remove") and str(arguments[0]).startswith(sys.argv[3])
        on_s3 = event == "http.client.send" and isinstance(arguments[1], bytes) and _S3_WRITE.match(arguments[1])
        if in_folder or on_s3:
            if not writes:
                os.kill(os.getpid(), signal.SIGKILL)
            writes -= 1

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.addaudithook(count_down)
    os._exit(main())


if __name__ == "__main__":
    import boto3  # noqa: F401

    from rocm_wheels.cli.main import main

    for line in sys.stdin:
        if not os.fork():
            _run(main, int(line))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
