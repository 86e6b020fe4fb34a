import json
from pathlib import Path

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.building.sharding.dealing import Costs, deal

SHARDS = [Path("0"), Path("1")]


def recorded(name, target=""):
    return {"folder": "/build/src", "fields": {"arguments": ["-c", f"{name}.hip"], "object": "", "target": target}}


def costs_in(folder, *calls):
    rest = {"kind": "hip", "status": 0, "started": 0, "finished": 0, "peak_kib": 0}
    lines = (
        {"source": f"/build/src/{name}.hip", "target": target, "result": result, "cpu_seconds": seconds, **rest}
        for name, target, result, seconds in calls
    )
    (folder / "compiles.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return Costs(folder / "compiles.jsonl")


def names(dealt):
    return sorted("".join(sorted(it["fields"]["arguments"][1][:-4] for it in shard)) for shard in dealt.values())


def test_without_a_record_each_shard_gets_as_many_files_in_any_order():
    passes = [recorded(f"{number:02}") for number in range(40)]
    dealt = deal(passes, SHARDS, Costs(None))
    assert [len(shard) for shard in dealt.values()] == [20, 20]
    assert deal(passes[::-1], SHARDS, Costs(None)) == dealt


def test_a_slow_file_gets_a_shard_to_itself_for_every_gpu_but_not_for_the_host(tmp_path):
    quick = [(name, target, "miss", 1) for name in "abcd" for target in ("", "gfx942")]
    costs = costs_in(tmp_path, ("c", "gfx942", "miss", 9), ("a", "", "hit", 99), *quick)
    assert names(deal([recorded(name, "gfx90a") for name in "abcde"], SHARDS, costs)) == ["abde", "c"]
    assert names(deal([recorded(name) for name in "abcd"], SHARDS, costs)) == ["ac", "bd"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\na log\n", r"times, line 2 is not JSON\. Give the compiles\.jsonl"),
        (b"[" * 100_000, "times, line 1 is not JSON"),
        (b"[]\n", r"times, line 1 must be a table, not \[\]"),
        (b'{"traceEvents": []}', "times, line 1: 'traceEvents' is not a known key"),
        (b"\xff\xfe\n", "times is not UTF-8 text"),
        (b"", "times, which holds no time of a compile"),
    ],
    ids=range(6),
)
def test_another_kind_of_file_is_refused_by_name(tmp_path, content, message):
    (file := tmp_path / "times").write_bytes(content)
    with pytest.raises(UserError, match=message):
        Costs(file)


def test_a_time_that_is_not_a_number_is_named(tmp_path):
    with pytest.raises(UserError, match="line 2: cpu_seconds must be a number, not '1,5'"):
        costs_in(tmp_path, ("a", "", "miss", 1.5), ("b", "", "miss", "1,5"))


@pytest.mark.parametrize("form", ["\ufeff{}\n", "{}\r\n", "\n{}\n\n", "{}"])
def test_a_record_that_an_editor_saved_keeps_its_times(tmp_path, form):
    costs_in(tmp_path, ("a", "", "miss", 9))
    file = tmp_path / "compiles.jsonl"
    file.write_text(form.format(file.read_text().strip()), encoding="utf-8")
    assert Costs(file).of(recorded("a")) == 9
