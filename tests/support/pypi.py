"""Fetches other people's wheels for the tests to read."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path


def download_wheels(folder: Path, hashes: Mapping[str, str], python: str) -> list[Path]:
    """`hashes` has the SHA-256 for each NAME==VERSION. Returns the wheels, sorted by name."""
    (folder / "requirements").write_text("".join(f"{name} --hash=sha256:{it}\n" for name, it in hashes.items()))
    platforms = [f"--platform={it}_x86_64" for it in ("manylinux2014", "manylinux_2_27")]
    wanted = ["--only-binary=:all:", f"--python-version={python}", *platforms, "--no-deps"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-cache-dir", "--requirement=requirements"]
    subprocess.run([*pip, *wanted], cwd=folder, check=True)
    return sorted(folder.glob("*.whl"))
