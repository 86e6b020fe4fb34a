"""Stands in for hipcc under Wine. It does the work of clang-offload-bundler, which Zig's LLVM lacks.

usage: hipcc.py ZIG --offload-arch=GPU... -c SOURCE -o OBJECT
"""

import struct
import subprocess
import sys
from pathlib import Path

zig, *targets, _, source, _, output = sys.argv[1:]
clang = [zig, "clang", "--target=x86_64-pc-windows-msvc", "-xhip", "-O2", "-nogpuinc", "-nogpulib", source]

entries = {"host-x86_64-pc-windows-msvc-": b""}
for target in targets:
    gpu = target.removeprefix("--offload-arch=")
    subprocess.check_call([*clang, target, "--offload-device-only", "--no-gpu-bundle-output", "-S", "-o", f"{gpu}.s"])
    subprocess.check_call([zig, "clang", "--target=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-c", f"{gpu}.s"])
    subprocess.check_call([zig, "ld.lld", "-shared", f"{gpu}.o", "-o", f"{gpu}.co"])
    entries[f"hipv4-amdgcn-amd-amdhsa--{gpu}"] = Path(f"{gpu}.co").read_bytes()

header, content, alignment = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), b"", 4096
for label, code in entries.items():
    content += bytes(-len(content) % alignment)
    header += struct.pack("<QQQ", alignment + len(content), len(code), len(label)) + label.encode()
    content += code
Path("bundle").write_bytes(header.ljust(alignment, b"\0") + content)
embedded = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", "bundle"]
subprocess.check_call([*clang, *targets, "--offload-host-only", *embedded, "-c", "-o", output])
