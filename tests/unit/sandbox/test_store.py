import bz2
import hashlib
import json
import lzma
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rocm_wheels.base.cache_folder import entries, free, unused_since
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.sandbox.store import Archive, Layer, Store
from tests.support.files import REPOSITORY, deb_bytes, tar_bytes

BUILD_PREFIX = "/home/builder/placeholder_placeholder"


def layer(folder, members, links=None):
    content = deb_bytes(members)
    sha256 = hashlib.sha256(content).hexdigest()
    (folder / f"{sha256}.deb").write_bytes(content)
    return Layer([Archive(folder / f"{sha256}.deb", sha256, 1)], links or {}, {})


def test_roots_share_files_and_later_layers_win(tmp_path):
    store = Store(tmp_path / "cache")
    base = layer(tmp_path, {"./usr/bin/a": "a", "./usr/bin/b": "old", "./usr/bin/c": ("link", "/usr/bin/a")})
    extra = layer(tmp_path, {"./bin/b": "new"}, {"usr/bin/d": "a"})
    small = store.rootfs([base])
    assert store.bytes_to_unpack([base, extra]) == 1024
    large = store.rootfs([base, extra])
    assert [(rootfs / "usr/bin/b").read_text() for rootfs in (small, large)] == ["old", "new"]
    assert (large / "usr/bin/d").samefile(small / "usr/bin/a")
    assert str((large / "usr/bin/c").readlink()) == "/usr/bin/a"


def test_rivals_get_one_whole_root(tmp_path):
    layers = [layer(tmp_path, {f"usr/share/{number}": "x" for number in range(200)})]
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: len(list(Store(tmp_path).rootfs(layers).glob("usr/share/*"))), range(4))
    assert list(counts) == [200] * 4


def test_a_changed_archive_is_refused_and_leaves_nothing_half_made(tmp_path):
    base = layer(tmp_path, {"usr/a": "a"})
    good = base.archives[0].file.read_bytes()
    base.archives[0].file.write_bytes(deb_bytes({"usr/a": "b"}))
    with pytest.raises(UserError, match=f"but the lock says {base.archives[0].sha256}"):
        Store(tmp_path).rootfs([base])
    base.archives[0].file.write_bytes(good)
    assert (Store(tmp_path).rootfs([base]) / "usr/a").read_text() == "a"


def test_no_package_writes_outside_the_root(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    link = {"usr/link": ("link", str(outside))}
    for packages in ([{"../../outside/a": ""}], [link, {"usr/link/a": ""}], [link | {"usr/link/a": ""}]):
        with pytest.raises((UserError, FileExistsError)):
            Store(tmp_path).rootfs([layer(tmp_path, members) for members in packages])
    assert not list(outside.iterdir())


def conda_package(folder, kind, members, placeholders):
    """In conda's older format. `placeholders` gives the mode of each member that holds the build's prefix."""
    paths = [{"_path": name, "prefix_placeholder": BUILD_PREFIX, "file_mode": mode} for name, mode in placeholders]
    members = members | {"info/paths.json": json.dumps({"paths": paths}), "info/licenses/COPYING": "free"}
    file = folder / "libtiny-dev-1.0-h0_0.tar.bz2"
    file.write_bytes(bz2.compress(lzma.decompress(tar_bytes(members))))
    return Layer([Archive(file, sha256_of(file), 1, kind)], {}, {})


def test_a_conda_library_gets_its_prefix_and_hides_debians_of_the_same_name(tmp_path):
    members = {
        "lib/libtiny.so.1": f"code\0{BUILD_PREFIX}/etc:{BUILD_PREFIX}/share\0more code",
        "lib/pkgconfig/tiny.pc": f"prefix={BUILD_PREFIX}\n",
        "lib/libgcc_s.so.1": "too old for the rootfs's programs",
    }
    modes = [("lib/libtiny.so.1", "binary"), ("lib/pkgconfig/tiny.pc", "text")]
    debian = layer(tmp_path, {f"usr/lib/x86_64-linux-gnu/{name}.so.1": "Debian's" for name in ("libtiny", "libgcc_s")})
    rootfs = Store(tmp_path / "cache").rootfs([conda_package(tmp_path, "conda-library", members, modes), debian])
    library = (rootfs / "usr/lib/x86_64-linux-gnu/libtiny.so.1").read_text()
    assert len(library) == len(members["lib/libtiny.so.1"])
    assert [text for text in library.split("\0") if text] == ["code", "/usr/local/etc:/usr/local/share", "more code"]
    assert (rootfs / "usr/lib/x86_64-linux-gnu/libgcc_s.so.1").read_text() == "Debian's"
    assert (rootfs / "usr/local/lib/pkgconfig/tiny.pc").read_text() == "prefix=/usr/local\n"
    assert (rootfs / "usr/local/share/licenses/libtiny-dev/COPYING").read_text() == "free"


def test_pythons_own_libraries_are_not_offered_to_extensions(tmp_path):
    kept = ["bin/python3.12", "include/python3.12/Python.h", "lib/libssl.so.3", "lib/python3.12/lib-dynload/_ssl.so"]
    members = dict.fromkeys([*kept, "bin/openssl", "include/openssl/ssl.h", "lib/libssl.so", "lib/libffi.a"], "")
    python = Store(tmp_path / "cache").rootfs([conda_package(tmp_path, "conda-python", members, [])]) / "opt/python"
    assert [name for name in members if (python / name).exists()] == kept


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_text(""),
        lambda file: file.write_text("off"),
        Path.unlink,
        lambda file: file.with_name("b.h").touch(),
    ],
    ids=["emptied", "same-size", "removed", "added"],
)
def test_a_damaged_root_is_made_again(tmp_path, damage):
    store, layers = Store(tmp_path / "cache"), [layer(tmp_path, {"usr/include/a.h": "one"})]
    headers = store.rootfs(layers) / "usr/include"
    damage(headers / "a.h")
    store.rootfs(layers)
    assert {file.name: file.read_text() for file in headers.iterdir()} == {"a.h": "one"}
    assert len(entries(tmp_path / "cache/roots")) == 1


def test_a_build_keeps_the_damaged_root_that_it_runs_in_until_it_ends(tmp_path):
    store, layers = Store(tmp_path / "cache"), [layer(tmp_path, {"usr/include/a.h": "one"})]
    root = store.rootfs(layers)
    hold = "import sys, pathlib; from rocm_wheels.base.cache_folder import use; use(pathlib.Path.cwd()); print()"
    command = [sys.executable, "-uc", f"{hold}; sys.stdin.read(); print(open('usr/include/a.h').read())"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "drivers")}
    with subprocess.Popen(command, cwd=root, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as build:
        build.stdout.readline()
        (root / "stray").touch()
        assert not (store.rootfs(layers) / "stray").exists()
        (old,) = [it for it in unused_since(tmp_path / "cache", math.inf) if (it / "stray").exists()]
        assert not free(old)
        assert build.communicate()[0] == b"one\n"
