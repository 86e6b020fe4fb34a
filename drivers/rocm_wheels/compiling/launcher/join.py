"""Joins the passes of a split compile into the object that the build asked for.

The host pass's object refers to its GPU code by an undefined symbol. A second object defines that symbol as the bundle
of all the targets' code, and `ld.lld -r` merges the two.
"""

import hashlib
import os
import struct

from rocm_wheels.compiling.launcher.arguments import find_output
from rocm_wheels.compiling.launcher.process import Outcome, run
from rocm_wheels.compiling.launcher.settings import Settings
from rocm_wheels.compiling.launcher.split import Split

_REGISTERS_KERNELS = b".hipFatBinSegment\0"
_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_BUNDLE_MAGIC = b"CCOB"
_DEFINITION = r"""
__asm__(".section .hip_fatbin,\"a\",@progbits\n.p2align 12\n"
        ".globl {symbol}\n.hidden {symbol}\n.type {symbol},@object\n{symbol}:\n"
        ".incbin \"{bundle}\"\n.size {symbol},.-{symbol}\n");
"""


def join_passes(settings: Settings, split: Split, output: str) -> Outcome | None:
    """Returns None if the host's object lacks the expected symbol, as with an older clang, or cannot be joined."""
    host = find_output(split.host)
    folder = os.path.dirname(host)
    tools = os.path.dirname(settings["compilers"]["clang"])
    symbol = _bundle_symbol(split.host)
    with open(host, "rb") as file:
        content = file.read()
    if _REGISTERS_KERNELS not in content:
        return run(settings, ["/usr/bin/cp", "--", host, output])
    if f"{symbol}\0".encode() not in content:
        return None

    bundle = f"{folder}/bundle"
    with open(f"{bundle}.c", "w", encoding="utf-8") as definition:
        definition.write(_DEFINITION.format(symbol=symbol, bundle=bundle))
    bundler = f"{tools}/clang-offload-bundler"
    inputs = [os.devnull]
    for arguments in split.devices.values():
        inputs.append(code := find_output(arguments))
        if not _unbundle(code):
            return None
    # The linker keeps the -fcf-protection property only if both objects have it.
    protections = [flag for flag in split.host if flag.startswith("-fcf-protection")]
    commands = [
        [bundler, *split.bundler_options, *(f"-input={file}" for file in inputs), f"-output={bundle}"],
        [f"{tools}/clang", *protections, "-fno-ident", "-c", f"{bundle}.c", "-o", f"{bundle}.o"],
        [f"{tools}/ld.lld", "-r", "--threads=1", host, f"{bundle}.o", "-o", output],
    ]
    outcomes = []
    for command in commands:
        outcomes.append(run(settings, command))
        if outcomes[-1].status:
            break
    return outcomes[0]._replace(
        status=outcomes[-1].status,
        cpu_seconds=sum(outcome.cpu_seconds for outcome in outcomes),
        peak_kib=max(outcome.peak_kib for outcome in outcomes),
    )


def _bundle_symbol(arguments: list[str]) -> str:
    given = [flag.removeprefix("-cuid=") for flag in arguments if flag.startswith("-cuid=")]
    digest = hashlib.md5(os.fsencode(given[-1]), usedforsecurity=False).digest()
    return f"__hip_fatbin_{int.from_bytes(digest[:8], 'little'):x}"


def _unbundle(path: str) -> bool:
    """Replaces a bundle with the code object in it. clang's new offload driver bundles even when told not to."""
    with open(path, "rb") as file:
        content = file.read()
    if not content.startswith(_BUNDLE_MAGIC):
        return not content.startswith(_COMPRESSED_BUNDLE_MAGIC)
    (count,) = struct.unpack_from("<Q", content, len(_BUNDLE_MAGIC))
    position, entries = len(_BUNDLE_MAGIC) + 8, []
    for _ in range(count):
        offset, size, name_length = struct.unpack_from("<3Q", content, position)
        position += 24 + name_length
        entries.append(content[offset : offset + size])
    with open(path, "wb") as file:
        file.write(max(entries, key=len))  # The host's entry is empty.
    return True
