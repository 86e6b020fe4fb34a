import pytest

from rocm_wheels.base.files import remove_tree
from tests.support.files import write_tree


@pytest.fixture
def kept(tmp_path):
    return write_tree(tmp_path / "kept", {"inner/file": "mine"})


def test_every_level_goes_and_what_its_links_lead_to_stays(tmp_path, kept):
    tree = write_tree(tmp_path / "tree", {f"{n % 3}/{n % 7}/{n % 11}/{n}": "" for n in range(500)})
    (tree / "0/link").symlink_to(kept)
    (tree / "1/1").chmod(0o500)
    remove_tree(tree)
    remove_tree(tree)
    assert list(tmp_path.iterdir()) == [kept]
    assert (kept / "inner/file").read_text() == "mine"


def test_a_link_in_the_trees_place_is_not_followed(tmp_path, kept):
    (link := tmp_path / "link").symlink_to(kept)
    with pytest.raises(OSError):
        remove_tree(link)
    assert (kept / "inner/file").read_text() == "mine"
