"""AOTriton's plans, the step that joins its parts, and the audit of its images."""

import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from rocm_wheels.base.aotriton_images import missing_images
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import to_json
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.building.aotriton.prefix import MergeRequest, merge_prefix
from rocm_wheels.recipes import aotriton
from rocm_wheels.recipes.plan import Project, Wheel
from tests.stand_ins.aotriton import aotriton_tree
from tests.support.files import REPOSITORY, tar_bytes, write_tree

SDK = Sdk("7.13.0", "/opt/rocm", "/opt/rocm/lib/llvm/bin", "/opt/rocm/amdgcn/bitcode", "python3", "", [], [])
PACK = "lib/aotriton.images/amd-gfx11xx"
IMAGE = f"{PACK}/flash/attn_fwd/FONLY__\uff0abf16@16___gfx11xx.aks2"
LIBRARY = {"lib/libaotriton_v2.so.0.11.2": b"code", "lib/libaotriton_v2.so": ("libaotriton_v2.so.0.11.2",)}

_generator = {"__name__": "generator"}
exec(aotriton_tree()["aotriton_generator.py"], _generator)
aks2 = _generator["aks2"]


def plan(folder, version="0.11.2b", gfx=("gfx942",), wheels=("triton",), files=None, **options):
    source = write_tree(folder, aotriton_tree(version) | (files or {}))
    installed = {name: Wheel("1.0", f"/inputs/{name}.whl") for name in wheels}
    return aotriton.build(Project(SDK, gfx, {}, {}, source, folder / "sdk", {"part": "library"} | options, installed))


def configure(plan):
    return next(command for command in plan.commands if "-S" in command)


def test_each_generation_gets_its_own_names_for_the_targets(tmp_path):
    gfx = ["gfx1201", "gfx90a", "gfx950"]
    assert "-DTARGET_GPUS=RX9070XT;MI200;Unidentified" in configure(plan(tmp_path, "0.9.2b", gfx))
    assert "-DAOTRITON_TARGET_ARCH=gfx1201;gfx90a;gfx950" in configure(plan(tmp_path, "0.10b", gfx))


def test_the_preview_for_gfx1250_serves_it(tmp_path):
    assert "-DAOTRITON_TARGET_ARCH=gfx1250" in configure(plan(tmp_path, "0.11.52b", ["gfx1250"]))


def test_a_released_archive_serves_its_whole_pack_and_gives_only_images(tmp_path):
    members = {f"./aotriton/{IMAGE}": b"as released", "aotriton/lib/libaotriton_v2.so": b"another library"}
    released = write_tree(tmp_path, {"images.tar.gz": tar_bytes(members)}) / "images.tar.gz"
    library = write_tree(tmp_path, {"library.tar": lzma.decompress(tar_bytes({"lib/libaotriton_v2.so": b"ours"}))})
    request = MergeRequest("//:a", library / "library.tar", dict.fromkeys(("gfx1100", "gfx1151"), released))
    merge_prefix(request, prefix := tmp_path / "prefix", tmp_path / "prefix.tar")
    assert [(prefix / name).read_bytes() for name in (IMAGE, "lib/libaotriton_v2.so")] == [b"as released", b"ours"]
    released.write_bytes(b"<html>")
    with pytest.raises(UserError, match=r"(?s)cannot read images\.tar\.gz.*aotriton_images=source"):
        merge_prefix(request, prefix, tmp_path / "prefix.tar")


def test_the_bindings_use_torch_where_it_is_a_dependency(tmp_path):
    assert "-DAOTRITON_USE_TORCH=ON" in configure(plan(tmp_path, wheels=["torch"], python_bindings="1"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gfx": ["gfx1030", "gfx942"]}, "0.11.2, which has no kernels for gfx1030. .* serves gfx90a"),
        ({"gfx": ["gfx1101"], "version": "0.10b"}, "no kernels for gfx1101"),
        ({"gfx": []}, "an empty list"),
        ({"version": "0.8.2b"}, "AOTriton 0.8.2. Use 0.9.0 or later"),
        ({"files": {"CMakeLists.txt": "project(other)"}}, "Is it AOTriton's checkout"),
        ({"name_suffix": "my-own"}, "'my-own'. It ends a C"),
        ({"name_suffix": "no"}, "takes for no suffix"),
        ({"cmake_args": '["-DAOTRITON_TARGET_ARCH:STRING=gfx90a"]'}, "Use --//config:gfx"),
        ({"cmake_args": '["-D", "AOTRITON_NO_PYTHON=OFF"]'}, "Use `python_bindings`"),
        ({"part": "images", "gfx": ["gfx90a", "gfx942"]}, "takes one processor"),
        ({"part": "images", "wheels": ["pytorch-triton-rocm"]}, "have pytorch-triton-rocm. Give one in `triton_wheel`"),
        ({"part": "images", "version": "0.14.2b"}, "kernels with flydsl==0.3.1, and .* before 0.14"),
        (
            {
                "part": "images",
                "version": "0.14.2b",
                "wheels": ["triton", "flydsl"],
                "files": {"third_party/flydsl-llvm.txt": "git+https://example.test/llvm@fixed"},
            },
            "an LLVM of its own",
        ),
        ({"part": "images", "files": {"v3src/CMakeLists.txt": ""}}, "cannot be built apart"),
    ],
)
def test_a_build_that_cannot_work_is_refused_before_it_starts(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        plan(tmp_path, **changes)


def write_tar(path, members):
    """Each member is bytes, or a tuple with a link's target."""
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"./{name}")
            if isinstance(content, tuple):
                info.type, info.linkname = tarfile.SYMTYPE, content[0]
                tar.addfile(info)
            else:
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return path


def request(folder, library=LIBRARY, **images):
    parts = {processor: write_tar(folder / f"{processor}.tar", members) for processor, members in images.items()}
    return MergeRequest("//:aotriton", write_tar(folder / "library.tar", library), parts)


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def images_of(*processors, triton="3.5.1"):
    """Returns what one build for all the processors leaves, in every format."""
    kernels = aks2({f"kernel--Arch_{name}": name.encode() * 9 for name in processors} | {"timed out": b""})
    signature = {"DB_SHA256": {"primary": {name: {"flash": name} for name in processors}}, "TRITON_VERSION": triton}
    return {
        IMAGE: kernels,
        f"{PACK}/flash/bwd.zip": zipped({"all": kernels} | {f"only {name}": aks2({name: b"1"}) for name in processors}),
        f"{PACK}/__signature__": json.dumps(signature, indent=2).encode() + b"\n",
    }


def test_joined_images_are_those_of_one_build_for_the_whole_pack(tmp_path):
    parts = request(tmp_path, gfx1151=images_of("gfx1151"), gfx1100=images_of("gfx1100"))
    merge_prefix(parts, tmp_path / "prefix", tmp_path / "prefix.tar")
    for name, content in images_of("gfx1100", "gfx1151").items():
        assert (tmp_path / "prefix" / name).read_bytes() == content


def test_the_driver_writes_the_same_prefix_in_any_locale(tmp_path):
    parts = request(tmp_path, gfx1100=images_of("gfx1100"), gfx1151=images_of("gfx1151"))
    merge_prefix(parts, tmp_path / "first", tmp_path / "first.tar")
    (tmp_path / "request.json").write_text(to_json(parts))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": f"{REPOSITORY}/drivers"}
    flags = ["--request=request.json", "--output=second", "--output=second.tar"]
    command = [sys.executable, "-m", "rocm_wheels.cli.step", "--step=building.aotriton.prefix.merge_prefix", *flags]
    subprocess.run(command, cwd=tmp_path, env=os.environ | ascii_only, check=True)

    assert (tmp_path / "second.tar").read_bytes() == (tmp_path / "first.tar").read_bytes()
    assert (tmp_path / "second" / IMAGE).is_file()
    library = tmp_path / "second/lib/libaotriton_v2.so"
    assert (library.is_symlink(), library.read_bytes()) == (False, b"code")
    with tarfile.open(tmp_path / "second.tar") as tar:
        assert tar.getmember("lib/libaotriton_v2.so").linkname == "libaotriton_v2.so.0.11.2"
        assert IMAGE in tar.getnames()


ONE = {IMAGE: aks2({"kernel": b"1"})}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"library": {"include/aotriton/flash.h": b""}, "gfx1100": ONE}, "left no lib/libaotriton_v2.so"),
        (
            {"library": {"lib/libaotriton_v2.so": ("/usr/lib/other.so",)}},
            "libaotriton_v2.so, from the library, is no file",
        ),
        ({}, "no GPU target has images"),
        ({"gfx1100": ONE, "gfx942": ONE}, "the build for gfx942 left no images"),
        ({"gfx1100": ONE, "gfx1151": {f"{PACK}/__signature__": b"{}"}}, "the build for gfx1151 left no images"),
        ({"gfx1100": ONE, "gfx1151": {IMAGE: aks2({"kernel": b"2"})}}, "gfx1100 and gfx1151 each .* the kernel kernel"),
        ({"gfx1100": ONE, "gfx1151": {IMAGE: ONE[IMAGE][:-9]}}, "aks2, and a copy is damaged"),
        ({"gfx1100": ONE, "gfx1151": {IMAGE: b"AKS3" + ONE[IMAGE][4:]}}, "format that is not known"),
        ({"gfx1100": ONE | {"lib/x": b"1"}, "gfx1151": ONE | {"lib/x": b"2"}}, "have lib/x, and their bytes differ"),
        ({"gfx1100": images_of("gfx1100"), "gfx1151": images_of("gfx1151", triton="3.4")}, "on TRITON_VERSION"),
    ],
)
def test_parts_that_do_not_make_a_whole_are_named(tmp_path, parts, message):
    with pytest.raises(UserError, match=message):
        merge_prefix(request(tmp_path, **parts), tmp_path / "prefix", tmp_path / "prefix.tar")


def test_a_family_folder_counts_for_its_members():
    """AOTriton keeps the images of several GPUs in one folder, such as amd-gfx11xx."""
    members = [
        f"torch/{IMAGE}",
        "torch/lib/aotriton.images/amd-gfx120x/flash/attn_fwd.zip",
        "torch/lib/aotriton.images/amd-gfx942/__signature__",
        "torch/lib/aotriton.images/amd-gfx90a/flash/",
    ]
    processors = ["gfx1030", "gfx1100", "gfx1151", "gfx1201", "gfx1250", "gfx90a", "gfx942"]
    assert missing_images(members, processors) == ["gfx1030", "gfx1250", "gfx90a", "gfx942"]
