"""What installers and the loader refuse on sight is a fault. The real ones are asked too."""

import struct
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.audits import Audit
from tests.support.gpu_files import wheel
from tests.support.installers import install

PURE = "py3-none-any"
SCRIPTS = "{info}/entry_points.txt"
HEAD = "Metadata-Version: 2.1\nName: p\nVersion: 1.0\n"
# Each has the members, the start of the fault, and an installer that refuses it.
MEMBERS = {
    "unknown scheme": ({"p-1.0.data/lib/a": ""}, "member-name: In a .data folder", "uv"),
    "no scheme": ({"p-1.0.data/a": ""}, "member-name: In a .data folder", "uv"),
    "another's data": ({"model.data/weights/a": ""}, "member-name: In a .data folder", "pip"),
    "folder of scripts": ({"p-1.0.data/scripts/a/b": ""}, "member-name: uv takes no folder", "uv"),
    "python as a script": ({"p-1.0.data/scripts/python3": ""}, "member-name: uv lets no script", "uv"),
    "file and folder": ({"a": "", "a/b/c": ""}, "member-name: These are both a file and a folder: a.", "uv"),
    "long name": ({"a" * 256: ""}, "member-name: File systems take no name", "uv"),
    "control character": ({"a\x1bb": ""}, "member-name: uv installs no name with a control", "uv"),
    "no specifier": ({"{info}/METADATA": f"{HEAD}Requires-Python: new\n"}, "metadata: It has the Requires-", "uv"),
    "second dist-info": ({"q-1.dist-info/licenses/a": ""}, "metadata: It should hold one .dist-info", "uv"),
    "no function": ({SCRIPTS: "[console_scripts]\na = p"}, "metadata: Its entry_points.txt gives", "uv"),
    "spaces": ({SCRIPTS: "[console_scripts]\na = p : f"}, "metadata: Its entry_points.txt gives", "pip"),
    "script outside": ({SCRIPTS: "[gui_scripts]\n../a = p:f"}, "metadata: Its entry_points.txt has the script", "uv"),
    "python as an entry": ({SCRIPTS: "[console_scripts]\npython = p:f"}, "metadata: Its entry_points.txt has", "uv"),
    "no equals sign": ({SCRIPTS: "[console_scripts]\na: p:f"}, "metadata: Its entry_points.txt has a line", "uv"),
    "not UTF-8": ({"{info}/METADATA": HEAD.encode() + b"\n\xe9"}, "metadata: Its METADATA is not UTF-8", "pip"),
    "version 1.x": ({"{info}/WHEEL": f"Wheel-Version: 1.x\nTag: {PURE}\n"}, "metadata: Its WHEEL has the", "pip"),
    "no Python": ({"{info}/METADATA": f"{HEAD}Requires-Python: <3\n"}, "metadata: Its tags are for Python", "pip"),
}


def patched(content, offset, layout, *values):
    return content[:offset] + struct.pack(layout, *values) + content[offset + struct.calcsize(layout) :]


def without_last_entry(content):
    """The member's data stays, and only the directory forgets it."""
    entry, end = content.rindex(b"PK\1\2"), content.rindex(b"PK\5\6")
    count, size = struct.unpack_from("<HI", content, end + 10)
    return content[:entry] + patched(content[end:], 8, "<HHI", count - 1, count - 1, size - (end - entry))


ZIPS = {
    "another CRC": lambda it: patched(it, 14, "<I", 1),
    "another size": lambda it: patched(it, 22, "<I", 1),
    "bytes after the end": lambda it: it + b"more",
    "a wrong count": lambda it: patched(it, len(it) - 14, "<HH", 9, 9),
    "a binary comment": lambda it: it[:-2] + b"\4\0PK\3\4",
    "a hidden member": without_last_entry,
}


def installs(installer, path):
    """uv checks more of a wheel that comes from a server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            return "p" in install(installer, path.parent / "env", f"http://127.0.0.1:{server.server_port}/{path.name}")
        except AssertionError as refusal:
            print(refusal)
            return False
        finally:
            server.shutdown()


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_what_installers_take_is_sound(tmp_path, installer):
    scripts = "# c\n[console_scripts]\n  A.b = p.q:f.g [x, y]\n[plugins]\na = p\n"
    members = {"p.py": "", "p-1.0.data/scripts/tool": "", "p/a.data/b": "", SCRIPTS: scripts}
    path = wheel(tmp_path, members | {"{info}/METADATA": f"{HEAD}Requires-Python: >=3.6.*\n"}, tag=PURE)
    with zipfile.ZipFile(path, "a") as archive:
        archive.mkdir("empty")
        archive.comment = b"words"
    Audit(path).has_faults()
    assert installs(installer, path)


@pytest.mark.parametrize("case", MEMBERS)
def test_what_an_installer_refuses_is_a_fault(tmp_path, case):
    members, fault, installer = MEMBERS[case]
    path = wheel(tmp_path, {"p.py": ""} | members, tag=PURE)
    assert not installs(installer, path)
    Audit(path).has_faults(fault)


@pytest.mark.parametrize("case", ZIPS)
def test_a_zip_file_that_uv_refuses_is_a_fault(tmp_path, case):
    path = wheel(tmp_path, {"p.py": ""}, tag=PURE, tampered={"hidden.py": ""} if "hidden" in case else {})
    path.write_bytes(ZIPS[case](path.read_bytes()))
    assert not installs("uv", path)
    Audit(path).has_faults("zip: The zip file")


def test_a_record_that_uv_cannot_read_is_a_fault(tmp_path):
    path = wheel(tmp_path, {"p.py": ""}, tag=PURE)
    with zipfile.ZipFile(path) as archive:
        record = archive.read("p-1.0.dist-info/RECORD").replace(b"RECORD,,", b"RECORD,,many")
    path = wheel(tmp_path, {"p.py": ""}, tag=PURE, tampered={"{info}/RECORD": record})
    assert not installs("uv", path)
    Audit(path).has_faults("record: RECORD has a size that is no number")


@pytest.mark.parametrize("tag", ["cp313-cp312-linux_x86_64", "py3-abi3-linux_x86_64", "cp313-cp313-any"])
def test_a_tag_that_no_python_takes_is_a_fault(tmp_path, tag):
    path = wheel(tmp_path, {"p.py": ""}, tag=tag)
    assert not installs("uv", path)
    Audit(path).has_faults("platform-tag: No Python takes its tags")
