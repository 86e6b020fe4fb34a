"""The server answers a hit, and gives just what the launcher would."""

from rocm_wheels.compiling.record import passes
from tests.support.files import write_tree
from tests.support.projects import Shell

HIP = "clang++ --offload-arch=gfx942 --offload-arch=gfx90a -nogpuinc -MD -c kernel.hip -o kernel.o"
# Runs a command while every job slot is taken, and while no Python can start.
HINDERED = """
import fcntl, os, subprocess, sys
slots = [open(f"/cache/slots/{number}", "a") for number in range(2)]
for slot in slots:
    fcntl.flock(slot, fcntl.LOCK_EX)
os.chdir(sys.argv[1])
# Python ends at once if its standard input is a folder.
sys.exit(subprocess.call(sys.argv[2:], stdin=os.open("/", os.O_RDONLY), timeout=60))
"""


def test_a_hit_starts_no_python_and_takes_no_slot(builder, capfd):
    shell = Shell(builder)
    write_tree(shell.work, {"hindered.py": HINDERED, "sub/a.c": "#warning from the cache\nint a;", "sub/b.c": ""})
    hindered = "/usr/bin/python3 hindered.py"
    script = f"""
        (cd sub; cc -c a.c; mv a.o first.o); {HIP}; mv kernel.o first.o; mv kernel.d first.d
        (umask 077; {hindered} sub cc -c a.c 2>said); {hindered} . {HIP}; {hindered} . cc --version >version
        {hindered} sub /tools/bin/launch /tools/bin/cc --version >>version
        if {hindered} sub cc -c b.c; then exit 1; fi
    """
    assert shell.results(script) == ["miss", "miss", "hit", "hit"]
    assert "Fatal Python error" in capfd.readouterr().err
    for served, compiled in (("sub/a.o", "sub/first.o"), ("kernel.o", "first.o"), ("kernel.d", "first.d")):
        assert (shell.work / served).read_bytes() == (shell.work / compiled).read_bytes()
    assert (shell.work / "sub/a.o").stat().st_mode & 0o777 == 0o600
    assert "warning: from the cache" in (shell.work / "said").read_text()
    assert (shell.work / "version").read_text().count("clang version") == 2
    assert [call.target for call in passes(shell.calls)[-3:]] == ["gfx90a", "gfx942", ""]


def test_a_running_server_notices_every_change(builder):
    """The server remembers files that are two seconds old. The run of headers makes it open their folder."""
    shell = Shell(builder)
    includes = "".join(f"#include <{name}.h>\n" for name in (*range(6), "value"))
    files = {f"two/{name}.h": "" for name in range(6)} | {"two/value.h": "int value = 1;", "one/other.h": ""}
    write_tree(shell.work, files | {"a.c": includes, "a.hip": includes, "three/value.h": "int value = 4;"})
    changes = [
        "sleep 2.1",
        "true",
        "touch -r two/value.h time; echo -n 'int value = 2;' >two/value.h; touch -r time two/value.h; sleep 2.1",
        "echo 'int value = 3;' >one/value.h",
        "rm one/value.h; export CPATH=one:three:two",
    ]
    both = "cc -c a.c; clang++ --offload-arch=gfx942 -nogpuinc -nogpulib -c a.hip -o b.o"
    script = "; ".join([f"export CPATH=one:two; {both}", *(f"{change}; {both}" for change in changes)])
    assert shell.results(script) == ["miss"] * 2 + ["hit"] * 4 + ["miss"] * 6


def test_a_build_goes_on_when_its_server_is_killed(builder):
    shell = Shell(builder)
    write_tree(shell.work, {"a.c": "int a;"})
    kill = "kill -KILL $(grep -la 'launcher[.]json' /proc/[0-9]*/cmdline | cut -d/ -f3)"
    assert shell.results(f"cc -c a.c; {kill}; cc -c a.c; sh $CC -c a.c") == ["miss", "hit", "hit"]
