import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_wheels.errors import UserError
from rocm_wheels.sandbox.store import Archive, Layer, Store
from tests.support.files import deb_bytes


def layer(folder, members, links=None):
    content = deb_bytes(members)
    sha256 = hashlib.sha256(content).hexdigest()
    (folder / f"{sha256}.deb").write_bytes(content)
    return Layer([Archive(folder / f"{sha256}.deb", sha256, 1)], links or {}, {})


def test_roots_share_files_and_later_layers_win(tmp_path):
    store = Store(tmp_path / "cache")
    base = layer(tmp_path, {"./usr/bin/a": "a", "./usr/bin/b": "old", "./usr/bin/c": ("link", "/usr/bin/a")})
    extra = layer(tmp_path, {"./bin/b": "new"}, {"usr/bin/d": "a"})
    small = store.root([base])
    assert store.bytes_to_unpack([base, extra]) == 1024
    large = store.root([base, extra])
    assert [(root / "usr/bin/b").read_text() for root in (small, large)] == ["old", "new"]
    assert (large / "usr/bin/d").samefile(small / "usr/bin/a")
    assert str((large / "usr/bin/c").readlink()) == "/usr/bin/a"


def test_rivals_get_one_whole_root(tmp_path):
    layers = [layer(tmp_path, {f"usr/share/{number}": "x" for number in range(200)})]
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: len(list(Store(tmp_path).root(layers).glob("usr/share/*"))), range(4))
    assert list(counts) == [200] * 4


def test_a_changed_archive_is_refused_and_leaves_nothing_half_made(tmp_path):
    base = layer(tmp_path, {"usr/a": "a"})
    good = base.archives[0].file.read_bytes()
    base.archives[0].file.write_bytes(deb_bytes({"usr/a": "b"}))
    with pytest.raises(UserError, match=f"but the lock says {base.archives[0].sha256}"):
        Store(tmp_path).root([base])
    base.archives[0].file.write_bytes(good)
    assert (Store(tmp_path).root([base]) / "usr/a").read_text() == "a"


def test_no_package_writes_outside_the_root(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    link = {"usr/link": ("link", str(outside))}
    for packages in ([{"../../outside/a": ""}], [link, {"usr/link/a": ""}], [link | {"usr/link/a": ""}]):
        with pytest.raises((UserError, FileExistsError)):
            Store(tmp_path).root([layer(tmp_path, members) for members in packages])
    assert not list(outside.iterdir())
