"""Prints libraries' kernel counts by target as JSON, from LLVM's tools on the PATH, to check the audit against.

It shares no step with the audit: bundles are found through the wrappers that the runtime is given, and targets and
kernels in each code object's note.

usage: python llvm_counts.py LIBRARY...
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def output(*command):
    return subprocess.check_output(command, text=True)


def bundles_of(library):
    table = re.findall(r"(\.hip\w+) +PROGBITS +(\w+) (\w+) (\w+)", output("llvm-readelf", "--sections", library))
    sections = {name: [int(number, 16) for number in numbers] for name, *numbers in table}
    if ".hip_fatbin" not in sections:
        return
    address, offset, size = sections[".hip_fatbin"]
    wrappers, _, wrappers_size = sections[".hipFatBinSegment"]
    relocations = re.findall(r"^(\w+) +\w+ R_X86_64_RELATIVE +(\w+)", output("llvm-readelf", "-r", library), re.M)
    starts = {
        int(value, 16) - address for place, value in relocations if 0 <= int(place, 16) - wrappers < wrappers_size
    }
    with open(library, "rb") as file:
        for start, end in itertools.pairwise([*sorted(starts), size]):
            file.seek(offset + start)
            content = file.read(end - start)
            # The bundler takes no padding after a compressed bundle, whose header has its length.
            width = {b"CCOB\2": 4, b"CCOB\3": 8}.get(content[:5])
            yield content[: int.from_bytes(content[8 : 8 + width], "little")] if width else content


def kernel_counts(library, scratch):
    counts = Counter()
    for content in bundles_of(library):
        (scratch / "bundle").write_bytes(content)
        bundler = ["clang-offload-bundler", "--type=o", f"--input={scratch}/bundle"]
        labels = [label for label in output(*bundler, "--list").split() if not label.startswith("host")]
        files = [f"{scratch}/{index}.co" for index in range(len(labels))]
        output(*bundler, "--unbundle", f"--targets={','.join(labels)}", *(f"--output={file}" for file in files))
        for note in output("llvm-readelf", "--notes", *files).split("AMDGPU Metadata:")[1:]:
            target = re.search(r"amdhsa\.target: +'?amdgcn-amd-amdhsa--([^'\s]+)", note)[1]
            counts[target] += len(re.findall(r"^ +\.symbol: ", note, re.M))
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = {library: kernel_counts(library, Path(folder)) for library in sys.argv[1:]}
    print(json.dumps({library: counts for library, counts in found.items() if counts}))
