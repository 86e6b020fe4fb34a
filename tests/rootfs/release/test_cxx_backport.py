"""Bundled C++ libraries from conda-forge, which were built against a newer libstdc++ than the baseline's."""

import dataclasses
import io
import json
import tarfile

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.sandbox.conda_packages import SYSTEM_LIBRARY
from tests.support.finishing import loading, members_of

NEW_LIBSTDCXX = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"
# These are GLIBCXX_3.4.29 and CXXABI_1.3.15. Only GCC 14's supplement has the second.
LATE = ["_ZSt28__throw_bad_array_new_lengthv", "__cxa_call_terminate"]


def finish_with_library(finisher, symbols, script="", libstdcxx=NEW_LIBSTDCXX):
    """Finishes a wheel that links a conda package, whose library asks a libstdc++ for these symbols."""
    code = "".join(f"int {it}(); void* use_{it} = {it};" for it in symbols) + "int inner() { return 42; }"
    script += f"""
        library libnew.so '{code}' {libstdcxx}
        library ext.so 'int inner(); int answer() {{ return inner(); }}' libnew.so"""
    files = finisher.compile(script)
    package = finisher.folder / "new-1-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for name, content in {"lib/libnew.so": files["libnew.so"], "info/paths.json": b'{"paths": []}'}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    entry = {"file": package.name, "sha256": sha256_of(package), "unpacked_kib": 1, "kind": SYSTEM_LIBRARY}
    entry["package"] = {"name": "new", "version": "1"}
    (layer := finisher.folder / "layer.json").write_text(json.dumps({"archives": [entry], "files": {}, "links": {}}))
    finisher.rootfs = dataclasses.replace(finisher.rootfs, layers=[*finisher.rootfs.layers, layer])
    built = finisher.built("a", {"a/__init__.py": loading("ext.so"), "a/ext.so": files["ext.so"]})
    return finisher.finish(built, manylinux=28)


def test_the_backport_is_linked_with_amds_sdk_and_gcc_13_too(amd_finisher):
    wheel = finish_with_library(amd_finisher, LATE)
    (library,) = (content for name, content in members_of(wheel).items() if name.startswith("a.libs/libnew-"))
    assert b"libcxx_backport-" in library
    amd_finisher.check(wheel, script="import a; assert a.answer() == 42")


def test_a_function_that_the_supplement_lacks_is_still_refused(finisher):
    script = """
        echo 'GLIBCXX_3.4.33 { future; }; GLIBCXX_3.4.29 { *; };' >versions
        library libstdc++.so.6 'int future() {} int _ZSt28__throw_bad_array_new_lengthv() {}' \\
            -Wl,--version-script=versions"""
    with pytest.raises(UserError, match=r"bundled from new 1, needs future@GLIBCXX_3\.4\.33 \(libstdc\+\+\.so\.6\)\."):
        finish_with_library(finisher, ["future", LATE[0]], script, "./libstdc++.so.6")
