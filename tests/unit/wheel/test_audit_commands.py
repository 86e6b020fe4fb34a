"""`rocm-wheels audit` and `rocm-wheels diff`: their input, their output and their exit status."""

import json
import os
import pty
import subprocess
import sys
import termios
import zipfile
from html.parser import HTMLParser

import pytest

from rocm_wheels.wheel.audit.findings import Code
from tests.support.audits import Audit, rocm_wheels
from tests.support.files import REPOSITORY
from tests.support.gpu_files import FLAGS, LINUX, aks2, bundle, code_object, compressed, library, wheel, zipped

GPU = {"p/a.so": library(["gfx942", "gfx1100"])}
SIZE = len(code_object("gfx942"))
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J\u202e&"


def test_the_table_sets_libraries_against_targets(tmp_path):
    path = wheel(tmp_path, GPU | {"p/other.so": library(["gfx942"])})
    run = rocm_wheels("audit", path, "--gfx", "gfx942", "--gfx", "gfx1100", "--allow", "Missing_Target")
    assert run.status == 0
    assert run.out.splitlines() == [
        path.name,
        "  gfx942    yes",
        "  gfx1100   no, other.so has no code for it",
        "  ROCm      needed, in a version that it does not tell",
        "  glibc     2.28 and later",
        "  Python    3.13",
        "  GPU code  code object version 6",
        "  kernels (size)     gfx942    gfx1100",
        f"  p/a.so          1 ({SIZE} B)  1 ({SIZE} B)",
        f"  p/other.so      1 ({SIZE} B)          -",
        "  note  missing-target: p/other.so lacks code for gfx1100. It has gfx942: "
        "use a wheel that was built for your GPU.",
        "  sound, 1 note",
    ]


def test_a_wide_table_is_split_to_fit(tmp_path):
    lines = rocm_wheels("audit", wheel(tmp_path, {"p/a.so": library(list(FLAGS))})).out.splitlines()
    assert max(map(len, lines)) <= 120
    assert {word for line in lines if "kernels (size)" in line for word in line.split()[2:]} == set(FLAGS)


def test_the_json_is_versioned_and_whole(tmp_path):
    path = wheel(tmp_path, {"p/a.so": library(["gfx942"], needed=["libc.so.6"], rpath="$ORIGIN")})
    report = json.loads(rocm_wheels("audit", path, "--json", "--gfx=gfx942,gfx950").out)
    assert report["wheels"][0]["findings"][0].pop("message").startswith("p/a.so lacks code for gfx950.")
    amount = {"code_objects": 1, "kernels": 1, "bytes": SIZE}
    entry = {
        "name": path.name,
        "verdict": "faulty",
        "error": None,
        "bytes": path.stat().st_size,
        "requested": ["gfx942", "gfx950"],
        "gpus": [
            {"target": "gfx942", "runs": True, "reason": None},
            {"target": "gfx950", "runs": False, "reason": "a.so has no code for it"},
        ],
        "rocm": None,
        "glibc": "2.28",
        "python": "3.13",
        "code_object_versions": [6],
        "uses_hiprtc": False,
        "provenance": [],
        "libraries": [{"name": "p/a.so", "kind": "library", "files": 1, "targets": {"gfx942": amount}}],
        "binaries": [
            {"name": "p/a.so", "format": "ELF", "needed": ["libc.so.6"], "search_paths": {"RPATH": ["$ORIGIN"]}}
        ],
        "findings": [{"code": "missing-target", "severity": "fault", "member": "p/a.so", "targets": ["gfx950"]}],
    }
    assert report == {"version": 1, "verdict": "faulty", "wheels": [entry]}


def test_every_code_is_in_the_manual():
    manual = (REPOSITORY / "docs/reference/audit.md").read_text()
    assert [code for code in Code if f"| `{code}` |" not in manual] == []


def test_names_from_a_wheel_stay_text_and_the_page_loads_nothing(tmp_path):
    binary = library({"gfx942": [HOSTILE], "gfx1100": []}, needed=[HOSTILE], runpath=f"/{HOSTILE}")
    wheel(tmp_path, {f"{HOSTILE}.so": binary}, requires=[HOSTILE])
    wheel(tmp_path, {HOSTILE: b"\x7fELF"}, HOSTILE)
    run = rocm_wheels("audit", tmp_path, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for text in (run.out, run.err, page):
        assert "\\x1b[2J\\u202e" in text
        assert text.replace("\n", "").isprintable()

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"img", "script", "link"} & {tag for tag, _ in tags}
    assert all("src" not in it and it.get("href", "#").startswith("#") for _, it in tags)
    assert ("td", {"class": "faulty"}) in tags


def test_finding_no_wheel_is_never_a_pass(tmp_path):
    good = wheel(tmp_path / "good", GPU)
    (tmp_path / "empty").mkdir()
    (tmp_path / "log.txt").touch()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/p.tar.gz").touch()
    os.mkfifo(tmp_path / "pipe.whl")
    for name, reason in {
        "empty": "should hold .whl files, and holds nothing",
        "other": "should hold .whl files, and holds 1 other name: p.tar.gz",
        "empty/*.whl": "matches nothing",
        "absent.whl": "does not exist",
        "log.txt": "it is no zip file",
        "pipe.whl": "it is not a regular file",
    }.items():
        run = rocm_wheels("audit", good, tmp_path / name)
        assert run.status == 2
        assert reason in run.err


def test_folders_and_patterns_are_searched_and_one_bad_wheel_hides_no_other(tmp_path):
    good = wheel(tmp_path / "my [dist]/deep", GPU)
    assert len(Audit(tmp_path / "my [dist]", tmp_path / "*/deep/*.whl", good).wheels) == 1
    (tmp_path / "cut-1-py3-none-any.whl").write_bytes(good.read_bytes()[:-30])
    run = rocm_wheels("audit", tmp_path)
    assert (run.status, run.out.splitlines()[-1]) == (2, "2 wheels: 1 sound, 1 unreadable")
    assert "cannot read cut-1-py3-none-any.whl: it is cut short or damaged" in run.err


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--gfx=gfx94", "Did you mean 'gfx94"),
        ("--gfx=", "names no GPU"),
        ("--allow=rpath", "Did you mean 'runpath'"),
        ("--html=absent/page.html", "a folder that exists"),
        ("--html=p-1.0-py3-none-any.whl", "Name an .html file"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_is_read(tmp_path, flag, reason):
    run = rocm_wheels("audit", wheel(tmp_path, GPU), flag)
    assert (run.status, run.out) == (2, "")
    assert reason in run.err


def test_a_terminal_gets_a_progress_bar_and_only_characters_that_it_has(tmp_path):
    script = (
        "from rocm_wheels.cli import main; from rocm_wheels.cli.commands import wheel_input as w\n"
        "w._SECONDS_BEFORE_THE_BAR = 0; exit(main.main())"
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-c", script, "audit", wheel(tmp_path, {"p/é.so": GPU["p/a.so"]})]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "drivers"), "PYTHONIOENCODING": "ascii"}
    assert b"p/\\xe9.so" in subprocess.check_output(command, stderr=theirs, env=environment)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"Reading:   0%" in terminal.read(4096)


@pytest.mark.parametrize("argument", ["d", "d/**", "d/**/*.whl", "**/d/**/?-1.0-*.whl"])
def test_a_search_goes_to_any_depth_and_through_links(tmp_path, argument):
    for folder, name in {"d": "a", "d/b/c": "b", "elsewhere": "c"}.items():
        wheel(tmp_path / folder, GPU, name)
    for link, target in {"d/bazel-bin": "elsewhere", "d/loop": "d", "d/b/loop": "d"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert sorted(it["name"][0] for it in Audit(tmp_path / argument).wheels) == ["a", "b", "c"]


@pytest.mark.parametrize("redirection", ["2>&1", ">&- 2>&-"], ids=["reader gone", "closed"])
@pytest.mark.parametrize(("members", "status"), [(GPU, 0), ({"a.so": b"\x7fELF"}, 2)], ids=["sound", "unreadable"])
def test_the_status_and_the_page_need_no_reader(tmp_path, redirection, members, status):
    audit = [sys.executable, "-m", "rocm_wheels.cli.main", "audit", wheel(tmp_path, members), "--html=page.html"]
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "drivers"), "BUILD_WORKING_DIRECTORY": str(tmp_path)}
    result = subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *audit], stdout=writer, env=environment, check=False
    )
    os.close(writer)
    assert result.returncode == status
    assert "p-1.0-" in (tmp_path / "page.html").read_text()


def diff(tmp_path, old, new, *flags, **changes):
    run = rocm_wheels("diff", wheel(tmp_path / "a", old), wheel(tmp_path / "b", new, **changes).parent, *flags)
    assert (run.status, run.err) == (1, "")
    return [line for line in run.out.splitlines() if "RECORD" not in line and "size: " not in line]


def test_equal_wheels_do_not_differ(tmp_path):
    run = rocm_wheels("diff", wheel(tmp_path / "a", GPU), wheel(tmp_path / "b", GPU))
    assert (run.status, run.out) == (0, "The wheels have the same bytes.\n")


def test_the_diff_goes_down_to_the_kernel(tmp_path):
    kernels = {"gone": b"1", "edited": b"2", "moved": b"3"}
    old = library({"gfx942": kernels, "gfx950": kernels, "gfx1030": kernels}, runpath="/build/1:$ORIGIN")
    changed = {"new": b"longer", "edited": b"4", "moved": b"3"}
    new = library(compressed(bundle({"gfx942": changed, "gfx950": kernels, "gfx1100": kernels})), runpath="$ORIGIN")
    assert diff(tmp_path, {"p/a.so": old, "p/old.py": ""}, {"p/a.so": new, "p/new\x1b.py": ""}) == [
        "changed: p/a.so",
        "  sections: .dynstr, .hip_fatbin",
        "  RUNPATH: -/build/1",
        "  gfx942: 1 kernel added, 1 kernel removed, 1 kernel changed",
        "    added: new",
        "    removed: gone",
        "    changed: edited",
        "  gfx1030: removed, with 3 kernels",
        "  gfx1100: added, with 3 kernels",
        "added: p/new\\x1b.py",
        "removed: p/old.py",
    ]


def test_the_diff_of_images_as_json(tmp_path):
    old, new = ({"a.aks2": aks2([code_object("gfx942", {"k": code})])} for code in (b"1", b"2"))
    run = rocm_wheels("diff", wheel(tmp_path / "a", old), wheel(tmp_path / "b", new), "--json")
    report = json.loads(run.out)
    assert (report["version"], report["is_identical"]) == (1, False)
    change = {"target": "gfx942", "change": "changed", "added": [], "removed": [], "changed": ["k"]}
    assert report["members"][-1]["targets"] == [change]


def test_a_new_version_is_a_changed_line_and_not_a_new_folder(tmp_path):
    lines = diff(tmp_path, {"data": b"\0ab"}, {"data": b"\0ac"}, version="2.0")
    assert lines[1:] == [
        "changed: p-2.0.dist-info/METADATA",
        "  line 3: -Version: 1.0",
        "  line 3: +Version: 2.0",
        "changed: data",
        "  first difference at byte 2",
    ]


def test_a_long_line_is_shown_where_it_differs(tmp_path):
    lines = diff(tmp_path, *({"text": "x" * 500 + word} for word in ("old", "new")))
    assert lines[-2:] == [f"  line 1: -...{'x' * 60}old", f"  line 1: +...{'x' * 60}new"]


def test_the_diff_says_when_only_the_container_differs(tmp_path):
    (tmp_path / "a.whl").write_bytes(zipped({"a": "text" * 99, "b": ""}))
    (tmp_path / "b.whl").write_bytes(zipped({"b": "", "a": "text" * 99}, zipfile.ZIP_DEFLATED, (2021, 1, 1, 0, 0, 0)))
    run = rocm_wheels("diff", tmp_path / "a.whl", tmp_path / "b.whl")
    first, order, time, compression = run.out.splitlines()
    assert (run.status, first) == (1, "Every member has the same content, and only the zip container differs.")
    assert order == "zip: the members are in another order"
    assert time == "zip: another time for 2 members, such as a (2020-01-01 00:00:00 -> 2021-01-01 00:00:00)"
    assert "stored in 396 bytes -> deflated to" in compression


def test_the_diff_refuses_what_it_cannot_read(tmp_path):
    good, bad = wheel(tmp_path, GPU), wheel(tmp_path, {"p/a.so": GPU["p/a.so"][:-1]}, "q")
    for other, reason in {bad: f"cannot read p/a.so in {bad}", tmp_path: f"has 2 wheels: p-1.0-{LINUX}.whl"}.items():
        run = rocm_wheels("diff", good, other)
        assert (run.status, run.out) == (2, "")
        assert reason in run.err
