"""Times `rocm-wheels audit` against `python -m zipfile -t`, on a wheel and on two of ten times its size.

usage: tools/test benchmark audit WHEEL
"""

import argparse
import copy
import csv
import fnmatch
import io
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

_DRIVERS = Path(__file__).parents[1] / "drivers"


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(arguments: list[str]) -> tuple[Cost, bytes]:
    start = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(_DRIVERS)}
    with subprocess.Popen([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not output:
        sys.exit(f"{' '.join(arguments)} failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6), output


def enlarge(wheel: Path, folder: Path, factor: int, pattern: str) -> Path:
    """Repeats the members that match under new names, without compressing anything again."""
    with wheel.open("rb") as old_file, zipfile.ZipFile(old_file) as old, (folder / wheel.name).open("wb") as new_file:
        (record,) = (name for name in old.namelist() if name.endswith(".dist-info/RECORD") and name.count("/") == 1)
        claims = {name: facts for name, *facts in csv.reader(io.StringIO(old.read(record).decode()))}
        rows = csv.writer(text := io.StringIO())
        members = [it for it in old.infolist() if it.filename != record and not it.is_dir()]
        repeated = [it for it in members if fnmatch.fnmatch(it.filename, pattern) and ".dist-info/" not in it.filename]
        copies = (factor - 1) * sum(it.compress_size for it in members) / sum(it.compress_size for it in repeated)
        with zipfile.ZipFile(new_file, "w") as new:
            for prefix in ["", *(f"copy{index}/" for index in range(round(copies)))]:
                for original in repeated if prefix else members:
                    name = original.filename
                    # The local header ends with the lengths of the name and the extra field.
                    old_file.seek(original.header_offset + 26)
                    old_file.seek(sum(struct.unpack("<HH", old_file.read(4))), os.SEEK_CUR)
                    member = copy.copy(original)
                    member.filename, member.header_offset = prefix + name, new_file.tell()
                    member.flag_bits, member.extra = 0, b""
                    new_file.writelines([member.FileHeader(), old_file.read(original.compress_size)])
                    new.filelist.append(member)
                    rows.writerow([member.filename, *claims[name]])
            new.start_dir = new_file.tell()
            new.writestr(record, f"{text.getvalue()}{record},,\n", zipfile.ZIP_DEFLATED)
    return folder / wheel.name


def compare(title: str, wheel: Path, runs: int) -> None:
    """The two take turns, so that other load on the machine meets both."""
    tests, audits = [], []
    for _ in range(runs):
        tests.append(measure(["zipfile", "-t", str(wheel)])[0])
        cost, output = measure(["rocm_wheels.cli.main", "audit", "--json", str(wheel)])
        audits.append(cost)
    libraries = json.loads(output)["wheels"][0]["libraries"]
    kernels = sum(amount["kernels"] for library in libraries for amount in library["targets"].values())
    test, audit = (Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in (tests, audits))
    print(f"{title}: {wheel.stat().st_size / 1e6:,.0f} MB, {kernels:,} kernels, load {os.getloadavg()[0]:.1f}")
    for name, cost in {"zipfile -t": test, "audit": audit}.items():
        print("  {:10} {:6.2f} s wall {:6.2f} s CPU {:5.0f} MB".format(name, *cost))
    wall, cpu = audit.wall_seconds / test.wall_seconds, audit.cpu_seconds / test.cpu_seconds
    print(f"  {'ratio':10} {wall:6.2f}   wall {cpu:6.2f}   CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is of (default: %(default)s)")
    parser.add_argument("--factor", type=int, default=10, help="the larger wheels' size; 1 leaves them out")
    arguments = parser.parse_args()
    compare("as it is", arguments.wheel, arguments.runs)
    larger_wheels = {"more libraries": "*.so*", "more of every member": "*"} if arguments.factor > 1 else {}
    for title, pattern in larger_wheels.items():
        # A child's peak memory starts at its parent's, so another process writes the wheel.
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:
                larger = pool.submit(enlarge, arguments.wheel, Path(folder), arguments.factor, pattern).result()
            compare(title, larger, arguments.runs)


if __name__ == "__main__":
    main()
