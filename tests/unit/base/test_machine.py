"""The machine's settings, its job count and the doctor."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rocm_wheels.base import files
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host
from rocm_wheels.cli.commands import doctor
from rocm_wheels.compiling.jobs import Machine, measure_machine
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.interpreter import python_command
from rocm_wheels.sandbox.venv import lend_required_tools
from rocm_wheels.stacks.debian.mirrors import configured_mirrors, download
from tests.support.files import write_tree
from tests.support.servers import serve, wait_until


@pytest.mark.parametrize(
    ("groups", "limits", "jobs"),
    [
        ("0::/ci/job", {"ci/memory.max": str(8 * GIB), "ci/job/memory.max": "max"}, 4),
        ("4:memory:/ci", {"memory/memory.limit_in_bytes": str(8 * GIB)}, 4),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("0::/", {"cpu.max": "max 100000", "memory.max": str(GIB)}, 1),
    ],
)
def test_jobs_follow_the_limits_on_a_machine_of_64_cores(tmp_path, monkeypatch, groups, limits, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    write_tree(tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in limits.items()})
    assert measure_machine(tmp_path).jobs == jobs


def test_the_cache_folder_follows_the_first_setting_that_is_there():
    assert Host.from_environment({"HOME": "/h", "XDG_CACHE_HOME": ""}) == Host(Path("/h/.cache/rules_rocm"))
    assert Host.from_environment({"HOME": "/h", "XDG_CACHE_HOME": "/x"}).cache == Path("/x/rules_rocm")
    assert Host.from_environment({"ROCM_WHEELS_CACHE": "/c", "ROCM_WHEELS_JOBS": " 3 "}) == Host(Path("/c"), 3)


@pytest.mark.parametrize(
    ("name", "value"), [("ROCM_WHEELS_JOBS", "0"), ("ROCM_WHEELS_JOBS", "many"), ("ROCM_WHEELS_CACHE", "here")]
)
def test_a_bad_setting_is_named_with_its_value(name, value):
    with pytest.raises(UserError, match=f"{name} is '{value}'"):
        Host.from_environment({"HOME": "/h", name: value})


def test_mirrors_come_from_the_setting_or_else_from_apt(tmp_path, monkeypatch):
    apt = f"""#!/bin/sh
    printf '%s\\n' http://a.test/debian/ http://a.test/debian/ http://a.test/debian-security/
    echo mirror+file:{tmp_path}/list"""
    write_tree(tmp_path, {"apt-get": apt, "list": "https://b.test/debian\tpriority:1\n"})
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("ROCM_WHEELS_DEBIAN_MIRROR", raising=False)
    assert configured_mirrors() == ["http://a.test/debian", "https://b.test/debian"]
    monkeypatch.setenv("ROCM_WHEELS_DEBIAN_MIRROR", "http://c.test/x/, http://d.test")
    assert configured_mirrors() == ["http://c.test/x", "http://d.test"]
    monkeypatch.setenv("ROCM_WHEELS_DEBIAN_MIRROR", "")
    assert configured_mirrors() == []


def test_a_mirror_gets_its_login_from_netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve({"/a": b"a"}) as site:
        download(f"{site.url}/a")
        write_tree(tmp_path, {"netrc": "machine 127.0.0.1 login me password secret"})
        download(f"{site.url}/a")
    assert site.logins == [None, "Basic bWU6c2VjcmV0"]


def test_the_doctor_reports_every_fault_with_its_way_out(tmp_path, monkeypatch, capsys):
    def examine(disk_gib):
        status = doctor.run(argparse.Namespace(disk_gib=disk_gib))
        return status, capsys.readouterr().out

    monkeypatch.setenv("ROCM_WHEELS_CACHE", str(tmp_path / "not/yet"))
    monkeypatch.setenv("ROCM_WHEELS_JOBS", "2")
    monkeypatch.setattr(doctor, "measure_machine", lambda: Machine(64, 8 * GIB))
    with serve({"/dists/sid/InRelease": b"release"}) as site:
        monkeypatch.setenv("ROCM_WHEELS_DEBIAN_MIRROR", site.url)
        monkeypatch.setenv("ROCM_WHEELS_DEBIAN_SNAPSHOT", site.url)
        status, report = examine(0)
        assert (status, report.count("ok  ")) == (0, 4)

        site.files.clear()
        write_tree(tmp_path, {"unshare": "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1"})
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("ROCM_WHEELS_JOBS", "64")
        status, report = examine(10**9)
    assert (status, report.count("FAIL")) == (1, 4)
    for text in ("Permission denied", "sysctl", "ROCM_WHEELS_CACHE", "Lower ROCM_WHEELS_JOBS to 4", "404"):
        assert text in report


def test_python_gets_the_gpu_devices_that_exist_and_the_gpu_settings(tmp_path):
    kfd = write_tree(tmp_path, {"kfd": ""}) / "kfd"
    environment = {"BUILD_WORKING_DIRECTORY": "/usr/src", "HIP_VISIBLE_DEVICES": "1", "TOKEN": "secret"}
    command = " ".join(python_command(Sandbox(["bwrap"], tmp_path, {}), ["-V"], environment, [kfd, tmp_path / "dri"]))
    assert command.count("--dev-bind") == command.count(f"--dev-bind {kfd} {kfd}") == 1
    assert "--setenv HIP_VISIBLE_DEVICES 1" in command
    assert "--bind /usr/src /workspace" in command
    assert "secret" not in command


def test_a_wait_for_a_lock_says_what_it_waits_for(tmp_path, monkeypatch, capsys):
    def take():
        with files.locked(tmp_path / "root.lock"):
            pass

    monkeypatch.setattr(files, "_SILENT_WAIT_SECONDS", 0.2)
    with ThreadPoolExecutor(1) as rival, files.locked(tmp_path / "root.lock"):
        waiting = rival.submit(take)
        wait_until(lambda: f"Waiting for another process to finish with {tmp_path}/root." in capsys.readouterr().err)
        assert not waiting.done()


@pytest.mark.parametrize(
    ("python", "requires", "lent"),
    [
        ("3.13", "other", set()),
        ("3.11", "other", {"setuptools"}),
        ("3.14t", 'Setuptools; python_version >= "3.12"', {"setuptools"}),
        ("3.13", 'setuptools; extra == "dev"', set()),
        ("3.13", "build", {"build", "pyproject_hooks"}),
    ],
)
def test_python_gets_only_the_build_tools_that_a_wheel_requires(tmp_path, python, requires, lent):
    def project(name, *requirements):
        lines = [f"Name: {name}", "Version: 1", *(f"Requires-Dist: {it}" for it in requirements)]
        return {f"{name}-1.dist-info/METADATA": "\n".join(lines), f"{name}/__init__.py": ""}

    tools = project("setuptools") | project("build", "packaging", "pyproject-hooks") | project("pyproject_hooks")
    write_tree(tmp_path / "root/opt/build-tools/site-packages", tools | project("packaging"))
    site = write_tree(tmp_path / f"work/venv/lib/python{python}/site-packages", project("a", requires))
    write_tree(site, project("packaging"))
    lend_required_tools(Sandbox([], tmp_path / "root", {}, writable={"/build": tmp_path / "work"}))
    assert {path.name for path in site.iterdir() if path.is_symlink()} == lent | {f"{it}-1.dist-info" for it in lent}
