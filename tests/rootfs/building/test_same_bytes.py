"""What differs between machines does not reach a build's results."""

import dataclasses
import os
import zipfile

import pytest

from rocm_wheels.recipes import pep517
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox.archives import unpack
from tests.support.bazel import fresh_cache
from tests.support.projects import KERNEL

NAMES = [f"{letter}.txt" for letter in "hbkaemdzqc"]
LISTS = """
import glob, os, pathlib, shutil
os.mkdir("made")
for name in NAMES:
    open(f"made/{name}", "w").close()

class Holder:
    listdir, scandir = os.listdir, os.scandir

folder = os.open("made", os.O_RDONLY)
for names in (
    os.listdir("made"),
    map(os.fsdecode, os.listdir(b"made")),
    os.listdir(folder),
    Holder().listdir(path="made"),
    (entry.name for entry in Holder().scandir(folder) if entry.is_file()),
    glob.glob("*", root_dir="made"),
    next(os.walk("made"))[2],
    (path.name for path in pathlib.Path("made").rglob("*.txt")),
    (path.name for path in pathlib.Path("made").iterdir()),
):
    print(*names)
assert shutil.rmtree.avoids_symlink_attacks
shutil.rmtree("made")
assert "made" not in os.listdir()
"""
# Each line leaves a trace of the time, a temporary name or the umask, unless something prevents it.
TRACES = """
hipcc -nogpuinc -fPIC -g -c kernel.hip -o out/debug.o
hipcc -nogpuinc -fPIC --offload-compress -c kernel.hip -o out/compressed.o
hipcc -nogpuinc -fPIC -shared kernel.hip -o out/one_call.so
hipcc -nogpuinc -fPIC -fgpu-rdc -c kernel.hip -o out/rdc.o
hipcc -nogpuinc -fgpu-rdc --hip-link -shared out/rdc.o -o out/rdc.so
echo 'char built[] = __DATE__ __TIME__ __TIMESTAMP__ __FILE__;' >time.c
cc -g -c time.c -o out/time.o
ar rc out/time.a out/time.o
python -c 'print(*set("abcdefghijklmnop"))' >out/set
(umask; id; uname -n; date +%Z; echo "$LC_ALL") >out/machine
"""


def members(built):
    with zipfile.ZipFile(built.wheel) as wheel:
        return {member.filename: (wheel.read(member), member.external_attr) for member in wheel.infolist()}


@pytest.mark.parametrize("env", [{}, {"PYTHONPATH": "/build/src/own"}])
def test_python_lists_folders_by_name(builder, env):
    files = {"lists.py": f"NAMES = {NAMES}\n{LISTS}", "own/mine.py": ""}
    script = "python lists.py >out/lists" + ("; python -c 'import mine'" if env else "")
    assert builder.build(script, files, env=env).read("lists").decode().splitlines() == [" ".join(sorted(NAMES))] * 9


def test_preparing_a_source_is_as_repeatable_as_building_it(builder, monkeypatch, tmp_path):
    script = "import os; open('made', 'w').write(str([hash('a'), os.environ['SOURCE_DATE_EPOCH']]))"
    monkeypatch.setattr(pep517, "prepare", lambda sdk, _: Plan([[sdk.python, "-c", script]]))
    first, second = (builder.prepare({"setup.py": ""}) for _ in range(2))
    assert first.read_bytes() == second.read_bytes()
    unpack(first, tmp_path / "tree")
    assert "315532800" in (tmp_path / "tree/made").read_text()


def test_neither_the_machine_nor_the_compile_cache_shows_in_objects_and_libraries(builder, monkeypatch):
    files = {"kernel.hip": KERNEL + "static __attribute__((device, used)) int private_to_this_file;\n"}
    uncached = members(builder.using("off", None).build(TRACES, files))
    assert len(uncached) > 10

    monkeypatch.setenv("TZ", "EAST-14")
    monkeypatch.setenv("LC_ALL", "C")
    builder.host = dataclasses.replace(builder.host, cache=fresh_cache(builder.folder / "another cache"), jobs=1)
    for result in ("miss", "hit"):
        # A build puts its own in place.
        os.umask(0o077)
        built = builder.using("ccache", None).build(TRACES, files)
        assert result in built.results("hip")
        assert [name for name, member in members(built).items() if member != uncached[name]] == []
