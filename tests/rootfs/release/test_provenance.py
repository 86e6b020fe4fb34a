"""The record and the SBOM in a wheel, and the sameness of its bytes."""

import dataclasses
import hashlib
import json
import os
import random
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from rocm_wheels.base.build_record import BuildRecord, Feature
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.release.finishing.requests import Source, Stamp
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import members_of, record_in

ATTENTION = Feature("flash attention", False, "AOTriton has no kernels for it", "gfx1030")
SOURCES = [Source("a", "a checkout", "1.0", "c" * 40, dirty=True), Source("xla", "openxla/xla", commit="d" * 40)]


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def inputs(finisher, folder):
    """Returns a request's fields for files that lie in `folder`."""
    facts = BuildRecord({"USE_MPI": "OFF", "USE_GLOO": "1", "BLAS": "OpenBLAS"}, {"cmake.define.X": "1"})
    write_tree(folder, {"a.tar": "tar", "first fix.patch": "1", "second.patch": "2", "facts.json": to_json(facts)})
    files = {"vendor/data": folder / "a.tar"}
    patches = [folder / "first fix.patch"]
    prepared = PrepareRequest("//:a", "pep517", finisher.rootfs, [folder / "a.tar"], files, "series", ["x"], patches)
    write_tree(folder, {"prepared.json": to_json(prepared)})
    return {
        "build_record": folder / "facts.json",
        "features": [ATTENTION],
        "notes": [f"source: the checkout {folder.name}"],
        "patches": [folder / "second.patch"],
        "prepared": folder / "prepared.json",
        "sources": SOURCES,
        "stamp": Stamp("rocm6.4.3"),
    }


@pytest.fixture
def built(finisher):
    library = finisher.compile("library ext.so '' -lomp -l:libjansson.so.4 -lamdhip64")["ext.so"]
    return finisher.built("a", {"a/__init__.py": "", "a/ext.so": library, "a/ü.txt": "text " * 999})


def test_the_record_and_the_sbom_name_what_went_in(finisher, built, tmp_path):
    wheel = finisher.finish(built, **inputs(finisher, tmp_path / "inputs"))
    record = record_in(wheel, "rocm_provenance.json")
    assert record["version"] == 1
    ours, xla = record["sources"]
    assert (ours["commit"], ours["dirty"], xla["commit"], xla["dirty"]) == ("c" * 40, True, "d" * 40, False)
    assert ours["archives"] == [{"name": "a.tar", "sha256": sha256("tar")}]
    assert ours["files_sha256"] == sha256(f"{sha256('tar')}  vendor/data\n")
    assert (ours["series"], ours["series_without"]) == ("series", ["x"])
    assert [tuple(it.values()) for it in record["patches"]] == [
        ("first fix.patch", sha256("1")),
        ("second.patch", sha256("2")),
    ]
    assert record["features"][0] == dataclasses.asdict(ATTENTION)
    assert [(it["name"], it["enabled"]) for it in record["features"][1:]] == [("USE_GLOO", True), ("USE_MPI", False)]
    assert record["build"]["settings"] == {"cmake.define.X": "1"}

    lock = json.loads((REPOSITORY / "third_party/debian/lock.json").read_text())
    packages = {package["name"]: package for package in lock["layers"]["compiler"]["packages"]}
    assert (record["sdk"]["name"], record["sdk"]["version"]) == ("debian", lock["versions"]["rocm"])
    archives = record["sdk"]["archives"]
    assert {archives[name] for name in archives if name.endswith(".deb")} == {it["sha256"] for it in packages.values()}
    jansson, omp = (library["package"] for library in record["libraries"]["bundled"])
    assert (jansson["name"], jansson["version"]) == ("libjansson4", packages["libjansson4"]["version"])
    assert any(name.startswith(f"llvm-openmp-{omp['version']}") for name in archives)

    sbom = record_in(wheel, "sboms/rules_rocm.cdx.json")
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(json.dumps(sbom)) is None
    assert validator.validate_str(json.dumps(sbom | {"components": [{"name": "no type"}]})) is not None
    whole, (*libraries, rocm) = sbom["metadata"]["component"], sbom["components"]
    assert PackageURL.from_string(whole["purl"])[:5] == ("pypi", None, "a", "1.0+rocm6.4.3", {"file_name": wheel.name})
    assert [PackageURL.from_string(library["purl"])[:4] for library in libraries] == [
        ("deb", "debian", "libjansson4", jansson["version"]),
        ("conda", None, "llvm-openmp", omp["version"]),
    ]
    assert {library["evidence"]["occurrences"][0]["location"] for library in libraries} < members_of(wheel).keys()
    assert {"name": "rules_rocm:library", "value": "libamdhip64.so.7"} in rocm["properties"]
    assert [ancestor["name"] for ancestor in whole["pedigree"]["ancestors"]] == ["a", "xla"]


def test_a_checkout_is_known_by_the_hash_of_its_manifest(finisher, tmp_path):
    manifest = write_tree(tmp_path, {"manifest.json": "{}"}) / "manifest.json"
    sources = [SOURCES[1], Source("jax", "a checkout outside git", manifest=manifest)]
    wheel = finisher.finish(finisher.built("a", {"a.py": ""}), sources=sources)
    assert [it["files_sha256"] for it in record_in(wheel, "rocm_provenance.json")["sources"]] == ["", sha256("{}")]
    assert not any(bytes(tmp_path) in content for content in members_of(wheel).values())


def test_the_bytes_follow_neither_the_machine_nor_how_the_build_packed_its_wheel(finisher, built, tmp_path):
    first = finisher.finish(built, **inputs(finisher, tmp_path / "one"))
    members = list(members_of(built).items())
    random.Random(0).shuffle(members)
    with zipfile.ZipFile(built, "w") as archive:
        archive.mkdir("a")
        for number, (name, content) in enumerate(members):
            info = zipfile.ZipInfo(name, (2031, 2, 3, 4, 5, 6))
            info.external_attr, info.comment, info.create_system = 0o100666 << 16, b"packed by me", 0
            archive.writestr(info, content, (zipfile.ZIP_STORED, zipfile.ZIP_BZIP2)[number % 2])
    finisher.host = dataclasses.replace(finisher.host, jobs=7)
    umask = os.umask(0o077)
    try:
        second = finisher.finish(built, **inputs(finisher, tmp_path / "another place"))
    finally:
        os.umask(umask)
    assert second.read_bytes() == first.read_bytes()
    for content in members_of(first).values():
        assert bytes(tmp_path) not in content
        assert os.environ["ROCM_WHEELS_CACHE"].encode() not in content


def test_a_member_that_the_build_must_leave_is_looked_for_in_the_finished_wheel(finisher, built, tmp_path):
    facts = write_tree(tmp_path, {"facts.json": to_json(BuildRecord(required_members=["a/_rocm_init.py"]))})
    with pytest.raises(UserError, match=r"(?s)failed its audit.*a/_rocm_init.py"):
        finisher.finish(built, build_record=facts / "facts.json")
    assert not list(tmp_path.glob("*/finished/*"))
