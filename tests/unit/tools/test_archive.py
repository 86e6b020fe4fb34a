"""tools/archive. tests/e2e/test_outside_module.py builds from what it packs."""

import subprocess

from tests.support.files import REPOSITORY, write_tree
from tests.support.git import commit_all


def test_an_archive_is_named_after_the_tag_that_was_given(tmp_path):
    checkout = write_tree(tmp_path / "rules", {"tools/archive": (REPOSITORY / "tools/archive").read_text()})
    commit_all(checkout)
    tags = ["v1.0.0", "v1.0.0-rc1"]
    for tag in tags:
        subprocess.run(["git", "update-ref", f"refs/tags/{tag}", "HEAD"], cwd=checkout, check=True)
    for tag in tags:
        printed = subprocess.check_output([checkout / "tools/archive", tmp_path, tag], text=True)
        assert f'strip_prefix = "rules_rocm-{tag}"' in printed
        assert (tmp_path / f"rules_rocm-{tag}.tar.gz").is_file()
