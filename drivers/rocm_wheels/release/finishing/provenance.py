"""The record of what went into a wheel. It holds no time, no path of this machine and nothing random."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rocm_wheels.base.build_record import DEVELOPMENT_MODE, SWITCH_STATES, BuildRecord, Feature
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.records import read_json
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.release.finishing.build_rootfs import BuildRootfs
from rocm_wheels.release.finishing.requests import FinishRequest, Source, SourceInfo
from rocm_wheels.release.finishing.summary import PROVENANCE_VERSION, Libraries
from rocm_wheels.wheel.audit.findings import Expected

# PyTorch and the projects around it take their features from such variables.
_SWITCHES = ("USE_", "TORCHVISION_USE_")


@dataclass(frozen=True)
class File:
    name: str
    sha256: str


@dataclass(frozen=True)
class RecordedSource(SourceInfo):
    # Left out if the commit identifies the source, since archives of one commit can differ between git versions.
    archives: Sequence[File] = ()
    # One hash for the files that the declaration or a checkout's manifest lists, and their paths.
    files_sha256: str = ""
    # The quilt series in the archives, and the patches of it that were left out.
    series: str = ""
    series_without: Sequence[str] = ()


@dataclass(frozen=True)
class RecordedSdk:
    # The name of the stack.
    name: str
    version: str
    # The hash of an installed ROCm's content. Empty for other stacks.
    fingerprint: str
    # The SHA-256 of each archive that the build environment is made of.
    archives: Mapping[str, str]


@dataclass(frozen=True)
class Provenance:
    sources: Sequence[RecordedSource]
    patches: Sequence[File]
    sdk: RecordedSdk
    expected: Expected
    features: Sequence[Feature]
    build: BuildRecord
    libraries: Libraries

    def content(self) -> bytes:
        """Returns the JSON record. The fields of `expected` go to its top level, where the audit reads them."""
        record = asdict(self)
        record["build"] = {key: record["build"][key] for key in ("environment", "inputs", "settings")}
        return json_content({"version": PROVENANCE_VERSION, **record.pop("expected"), **record})


def json_content(record: Mapping[str, object]) -> bytes:
    return (json.dumps(record, indent=1, sort_keys=True) + "\n").encode()


def record_provenance(request: FinishRequest, project: str, rootfs: BuildRootfs, libraries: Libraries) -> Provenance:
    record = read_json(BuildRecord, request.build_record) if request.build_record else BuildRecord()
    prepared = read_json(PrepareRequest, request.prepared) if request.prepared else None
    sources = list(map(_recorded, request.sources))
    if prepared:
        kind = f"the archive {prepared.archives[0].name}" if prepared.archives else "the files of its declaration"
        sources[:1] = [_with_files(sources[0] if sources else RecordedSource(project, kind), prepared)]
    mode = [Feature(DEVELOPMENT_MODE, enabled=True, reason="built on kept outputs")] if request.develop else []
    return Provenance(
        sources=sources,
        patches=_hashed([*(prepared.patches if prepared else ()), *request.patches]),
        sdk=RecordedSdk(
            name=request.stack,
            version=rootfs.sdk.rocm_version,
            fingerprint="".join(layer.installed for layer in rootfs.layers),
            archives={archive.file.name: archive.sha256 for layer in rootfs.layers for archive in layer.archives},
        ),
        expected=Expected(
            gfx=request.gfx,
            gpu_libraries=request.gpu_libraries,
            partial_gpu_libraries=request.partial_gpu_libraries,
            image_processors=request.image_processors,
            required_members=record.required_members,
            external_libraries=sorted({*libraries.external, *libraries.from_dependencies, *libraries.from_rocm}),
        ),
        features=[*mode, *request.features, *record.features, *_switched(record.environment)],
        build=record,
        libraries=libraries,
    )


def _recorded(source: Source) -> RecordedSource:
    record = asdict(source)
    manifest = record.pop("manifest")
    return RecordedSource(**record, files_sha256=sha256_of(manifest) if manifest else "")


def _hashed(files: Iterable[Path]) -> list[File]:
    return [File(file.name, sha256_of(file)) for file in files]


def _with_files(source: RecordedSource, prepared: PrepareRequest) -> RecordedSource:
    listing = "".join(f"{sha256_of(file)}  {name}\n" for name, file in sorted(prepared.files.items()))
    return replace(
        source,
        archives=[] if source.commit and not source.dirty else _hashed(prepared.archives),
        files_sha256=hashlib.sha256(listing.encode()).hexdigest() if listing else source.files_sha256,
        series=prepared.series,
        series_without=prepared.skip_series_patches if prepared.series else [],
    )


def _switched(environment: Mapping[str, str]) -> list[Feature]:
    return [
        Feature(name, SWITCH_STATES[value.upper()], f"the build was given {name}={value}")
        for name, value in sorted(environment.items())
        if name.startswith(_SWITCHES) and value.upper() in SWITCH_STATES
    ]
