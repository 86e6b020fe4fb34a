"""The manual stays true to the source."""

import re
import shutil
import subprocess

import pytest

from tests.support.files import REPOSITORY
from tools.reference import PAGE, UndocumentedError, render

README = REPOSITORY / "README.md"
DOCS = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [README, REPOSITORY / "CONTRIBUTING.md", *DOCS]


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


def without_examples(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", without_examples(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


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


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=name_of)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", without_examples(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_every_page_that_the_source_mentions_exists():
    """Error messages, comments and doc strings name pages by their path from the top of the repository."""
    search = ["git", "grep", "-IoE", r"docs/[[:alnum:]_/-]+\.md(#[[:alnum:]_-]+)?", "--", ":!*.md"]
    mentions = subprocess.run(search, cwd=REPOSITORY, check=True, capture_output=True, text=True).stdout.splitlines()
    assert [mention for mention in mentions if not leads_somewhere(mention.rpartition(":")[2], README)] == []


def test_every_page_is_in_the_readme_and_names_only_flags_that_exist():
    assert set(re.findall(r"\((docs/[\w/-]+\.md)", README.read_text())) == {name_of(page) for page in DOCS}
    named = {name for page in PAGES for name in re.findall(r"//config:([a-z_]+)", page.read_text())}
    assert named <= set(re.findall(r'name = "(\w+)"', (REPOSITORY / "config/BUILD.bazel").read_text()))
