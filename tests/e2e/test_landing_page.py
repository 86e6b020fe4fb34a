"""The landing page, in a real browser."""

import base64
import shlex

import pytest

from tests.support.browser import BARE_SERVER, WEBSITE, firefox
from tests.support.gpu_files import LINUX, wheel
from tests.support.installers import install
from tests.support.publishing import PROJECTS, nightly, publish, wheel_set

OLD_LABEL, RELEASE, NIGHTLY = "2.8+rocm7.1", "2.8+rocm10.0", nightly(0)
# A shell would find a meaning in this name.
FOLDER = "it's (v2)&$HOME"
COPY = "section:not([hidden]) article:not([hidden]) button:not([hidden])"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("landing")
    site = folder / "www" / FOLDER
    publish(site, "--per-family", *wheel_set(folder / "old/gfx94X-dcgpu", OLD_LABEL))
    for version in (RELEASE, nightly(1), NIGHTLY):
        wheel_set(folder / "in/gfx94X-dcgpu", version)
    wheel_set(folder / "in/gfx94X-dcgpu", RELEASE, tag=LINUX.replace("313", "311"))
    wheel_set(folder / "in/gfx1100", NIGHTLY, ["gfx1100"])
    wheel(folder / "in/gfx1100", {"a.py": ""}, "triton", NIGHTLY, "cp314-cp314-win_amd64")
    publish(site, "--per-family", folder / "in")
    return site


@pytest.fixture(scope="module")
def browser(site, tmp_path_factory):
    with firefox(site.parent, tmp_path_factory.mktemp("home")) as browser:
        yield browser


def choose(browser, **choices):
    for name, value in choices.items():
        browser.click(f'select[name={name}] option[value="{value}"]')


def copied(browser):
    browser.click(COPY)
    return shlex.split(browser.pasted())


def test_it_shows_the_newest_sets_for_a_gpu_and_a_python(browser, tmp_path):
    browser.open(f"{WEBSITE}/{FOLDER}/")
    browser.find(COPY)
    (tmp_path / "page.png").write_bytes(base64.b64decode(browser.call("/moz/screenshot/full")))
    assert browser.visible("h2") == ["gfx94X-dcgpu", "gfx1100"]
    assert browser.visible("dd") == [
        *("release", "gfx942", "3.11, 3.13", "Linux", "10.x", "2.28 and later"),
        *("nightly", "gfx942", "3.13", "Linux", "7.1 or a later 7.x", "2.28 and later"),
        *("nightly", "gfx1100", "3.13", "Linux", "7.1 or a later 7.x", "2.28 and later"),
        *("nightly", "gfx1100", "3.14", "Windows", "7.1 or a later 7.x"),
    ]
    assert "MI300X" in browser.script("return document.querySelector('option[value=gfx942]').text")

    choose(browser, gpu="gfx942")
    assert browser.visible("h2") == ["gfx94X-dcgpu"]
    choose(browser, python="3.11")
    index = f"{WEBSITE}/it%27s%20%28v2%29%26%24HOME/gfx94X-dcgpu/"
    assert copied(browser) == ["pip", "install", "--extra-index-url", index, *(f"{it}=={RELEASE}" for it in PROJECTS)]
    choose(browser, channel="nightly")
    assert (browser.visible("article"), browser.visible("#nothing")) == ([], ["No build here suits that choice."])


def test_where_folders_have_no_page_it_offers_the_flat_list(browser, tmp_path):
    browser.open(f"{BARE_SERVER}/{FOLDER}/index.html", width=450)
    assert browser.script("return isSecureContext") is False
    choose(browser, gpu="gfx1100", system="Linux")
    assert copied(browser)[2:4] == ["--find-links", f"{BARE_SERVER}/it%27s%20%28v2%29%26%24HOME/gfx1100/links.html"]
    browser.click("section:not([hidden]) summary")
    (tmp_path / "page.png").write_bytes(base64.b64decode(browser.call("/moz/screenshot/full")))
    assert browser.script("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")
    browser.click("section:not([hidden]) > p a")
    assert len(browser.visible("a")) == 4


def test_the_copied_command_installs_the_set(browser, site, tmp_path):
    browser.open(f"{site.as_uri()}/index.html")
    choose(browser, gpu="gfx1100", python="3.13")
    assert install("pip", tmp_path / "env", *copied(browser)[2:]) == dict.fromkeys(PROJECTS, NIGHTLY)
    assert (tmp_path / "env/torch/gfx").read_text() == "gfx1100"


def test_a_wheel_with_no_label_is_installed_by_its_address(browser, site, tmp_path):
    publish(plain := site.with_name("plain site"), wheel(tmp_path, {"rng.py": ""}, "rng", "0.1.0", LINUX))
    browser.open(f"{plain.as_uri()}/index.html")
    requirement = copied(browser)[-1]
    assert requirement.startswith(f"rng @ {plain.as_uri()}/files/")
    assert install("pip", tmp_path / "env", requirement) == {"rng": "0.1.0"}
