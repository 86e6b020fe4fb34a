"""The manual stays true to the source."""

import re
import shutil

import pytest

from tests.support.files import REPOSITORY
from tools.reference import PAGE, UndocumentedError, render

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def without_examples(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", without_examples(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_reference_is_what_the_doc_strings_say():
    assert (REPOSITORY / PAGE).read_text() == render(), "run `tools/test reference`"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("rules_rocm/private/wheel.bzl", "        srcs = [],\n", "        srcs = [], new = 1,\n", "rocm_wheel's new"),
        ("rules_rocm/private/wheel.bzl", "        srcs = [],\n", "", "describes srcs, which it does not take"),
        ("rules_rocm/private/extension.bzl", ', doc = "NAME==VERSION."', "", "rocm.sdist's requirement has no doc"),
        ("config/BUILD.bazel", "\n\n", '\n\nint_flag(name = "new", build_setting_default = 1)\n', "config:new has no"),
    ],
)
def test_what_lacks_a_doc_string_is_refused(tmp_path, file, old, new, message):
    for folder in ("config", "drivers", "rules_rocm"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.py"))
    (tmp_path / file).write_text((REPOSITORY / file).read_text().replace(old, new, 1))
    with pytest.raises(UndocumentedError, match=message):
        render(tmp_path)


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", without_examples(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_page_is_in_the_readme_and_names_only_flags_that_exist():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}
    named = {name for page in PAGES for name in re.findall(r"//config:([a-z_]+)", page.read_text())}
    assert named <= set(re.findall(r'name = "(\w+)"', (REPOSITORY / "config/BUILD.bazel").read_text()))
