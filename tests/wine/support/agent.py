"""Runs under Wine, and starts each command that it reads, so that a test decides the whole of its environment."""

import json
import subprocess
import sys

for line in sys.stdin:
    try:
        result = subprocess.run(
            **json.loads(line), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        answer = [result.returncode, result.stdout.decode(errors="backslashreplace").replace("\r\n", "\n")]
    except OSError as error:
        answer = [None, str(error)]
    print(json.dumps(answer), flush=True)
