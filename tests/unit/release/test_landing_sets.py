"""What the landing page says that each set needs, from a catalog of either version."""

import html
import json
import re

from rocm_wheels.release.publishing.catalog import read_catalog, write_catalog
from rocm_wheels.release.publishing.landing import landing_page
from tests.support.files import REPOSITORY
from tests.support.gpu_files import LINUX, library, wheel
from tests.support.publishing import publish

ABI3 = "cp310-abi3-manylinux_2_28_x86_64"
VERSION_1 = (REPOSITORY / "tests/data/catalog-format-1.json").read_bytes()


def facts_on(page):
    """Returns each set's facts by its title, with the Pythons for which the filter shows it."""
    articles = re.findall(r'<article [^>]*data-python="(.*?)".*?<h3>(.*?)</h3>(.*?)</dl>', page, re.S)
    return {
        title: {name: html.unescape(text) for name, text in re.findall("<dt>(.*?)<dd>(.*?)</div>", body)}
        | {"filter": pythons.split(",")}
        for pythons, title, body in articles
    }


def test_an_abi3_wheel_is_for_later_pythons_too_and_shows_rocm_and_glibc(tmp_path):
    code = library(["gfx942"], needed=["libamdhip64.so.7"], versions={"libamdhip64.so.7": "hip_7.1"})
    wheel(tmp_path / "in", {"a.abi3.so": code}, "stable", tag=ABI3)
    wheel(tmp_path / "in", {"b.py": ""}, "other", tag=LINUX.replace("313", "311"))
    publish(tmp_path / "site", tmp_path / "in")
    facts = facts_on((tmp_path / "site/index.html").read_text())
    stable = facts["stable 1.0"]
    assert [stable[it] for it in ("Python", "ROCm", "glibc")] == [
        "3.10 and later",
        "7.1 or a later 7.x",
        "2.28 and later",
    ]
    assert {"3.10", "3.11", "3.14"} <= set(stable["filter"])
    assert (facts["other 1.0"]["filter"], "ROCm" in facts["other 1.0"]) == (["3.11"], False)


def test_a_set_needs_what_its_most_demanding_wheel_does(tmp_path):
    wheel(tmp_path / "in", {"a.py": ""}, "base", "1+rocm7.2", "cp313-cp313-manylinux_2_34_x86_64")
    wheel(tmp_path / "in", {"b.py": ""}, "top", "1+rocm7.1", ABI3, ["base==1+rocm7.2"])
    publish(tmp_path / "site", tmp_path / "in")
    (facts,) = facts_on((tmp_path / "site/index.html").read_text()).values()
    assert [facts[it] for it in ("Python", "ROCm", "glibc")] == ["3.13", "7.2 or a later 7.x", "2.34 and later"]


def test_a_catalog_of_version_1_opens_whole():
    catalog = read_catalog(VERSION_1, "catalog.json")
    old, new = json.loads(VERSION_1), json.loads(write_catalog(catalog))
    added = [(row.pop("rocm"), row.pop("glibc")) for row in new["entries"]]
    assert new == old | {"version": 2}
    assert sorted(added) == [("", "2.28"), *[(">=7.1,<8", "2.28")] * 3]
    facts = facts_on(landing_page(catalog.entries, ""))
    assert facts["torch 2.8, torchvision 2.8, triton 2.8"]["ROCm"] == "7.1 or a later 7.x"


def test_a_site_of_version_1_takes_more_wheels(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/catalog.json").write_bytes(VERSION_1)
    publish(tmp_path / "site", wheel(tmp_path, {"a.py": ""}, "new"))
    assert len(json.loads((tmp_path / "site/catalog.json").read_text())["entries"]) == 5
    assert len(facts_on((tmp_path / "site/index.html").read_text())) == 3
