"""Makes the files that tests feed to the product."""

import base64
import csv
import hashlib
import io
import os
import tarfile
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def write_tree(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
    return folder


def tar_bytes(members):
    """Each member is text, bytes, or ("link", target)."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname = tarfile.SYMTYPE, content[1]
                tar.addfile(info)
            else:
                data = content if isinstance(content, bytes) else content.encode()
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def deb_bytes(members):
    deb = b"!<arch>\n"
    control = tar_bytes({"./control": "Package: tiny\nVersion: 1\n"})
    for name, content in {
        "debian-binary": b"2.0\n",
        "control.tar.xz": control,
        "data.tar.xz": tar_bytes(members),
    }.items():
        deb += f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode()
        deb += content + b"\n" * (len(content) % 2)
    return deb


def write_wheel(folder, name, members, version="1.0", requires=(), tag="py3-none-any"):
    path = folder / f"{name}-{version}-{tag}.whl"
    info = f"{name}-{version}.dist-info"
    members = {
        **members,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, content in members.items():
            wheel.writestr(member, content)
            wheel.getinfo(member).external_attr |= 0o100 << 16 if content[:2] == "#!" else 0
        record = csv.writer(text := io.StringIO())
        for member in members:
            digest = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(member)).digest()).decode().rstrip("=")
            record.writerow([member, f"sha256={digest}", wheel.getinfo(member).file_size])
        wheel.writestr(f"{info}/RECORD", f"{text.getvalue()}{info}/RECORD,,\n")
    return path


def change_in_place(path):
    """Changes a file's last byte, which nothing reads, and keeps its size and time."""
    content, before = path.read_bytes(), path.stat()
    path.unlink()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
