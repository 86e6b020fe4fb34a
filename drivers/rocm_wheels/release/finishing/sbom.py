"""Writes a wheel's provenance as a CycloneDX 1.6 software bill of materials (SBOM), which PEP 770 puts in the wheel."""

import json
from collections.abc import Iterable
from urllib.parse import quote

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.provenance import Provenance, RecordedSource, json_content
from rocm_wheels.release.finishing.summary import FROM_CONDA_FORGE, FROM_SOURCE, Bundled, Package
from rocm_wheels.wheel.metadata import name_and_version

SBOM_FILE = "sboms/rules_rocm.cdx.json"

_Entry = dict[str, object]


def sbom_content(wheel_name: str, provenance: Provenance) -> bytes:
    """The optional serial number and time stamp are left out, as they would differ between equal builds."""
    identity = _identity(wheel_name)
    patches = [
        {"type": "unofficial", "diff": {"url": f"urn:sha256:{patch.sha256}#{_escaped(patch.name)}"}}
        for patch in provenance.patches
    ]
    wheel = {
        "type": "library",
        **identity,
        "pedigree": {"ancestors": [_ancestor(source) for source in provenance.sources], "patches": patches},
        "properties": _properties(("gfx", target) for target in provenance.expected.gfx),
    }
    by_member = {library.member: library for library in provenance.libraries.bundled}
    components = [*map(_component, by_member.values()), _rocm(provenance)]
    return json_content(
        {
            "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {"component": wheel, "tools": {"components": [{"type": "application", "name": "rules_rocm"}]}},
            "components": components,
            "dependencies": [
                {"ref": identity["purl"], "dependsOn": [component["bom-ref"] for component in components]}
            ],
        }
    )


def renamed_sbom(content: bytes, wheel_name: str) -> bytes:
    """Returns what `sbom_content` would have given for the same wheel under another name."""
    identity = _identity(wheel_name)
    try:
        sbom = json.loads(content)
        sbom["metadata"]["component"] |= identity
        sbom["dependencies"][0]["ref"] = identity["purl"]
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"the {SBOM_FILE} for {wheel_name} is not as it was written. Build the wheel anew.") from error
    return json_content(sbom)


def _identity(wheel_name: str) -> dict[str, str]:
    project, version = name_and_version(wheel_name)
    purl = f"pkg:pypi/{project}@{_escaped(str(version))}?file_name={_escaped(wheel_name)}"
    return {"bom-ref": purl, "name": project, "version": str(version), "purl": purl}


def _escaped(text: str) -> str:
    return quote(text, safe=":")


def _properties(pairs: Iterable[tuple[str, str]]) -> list[_Entry]:
    return [{"name": f"rules_rocm:{name}", "value": value} for name, value in pairs if value]


def _ancestor(source: RecordedSource) -> _Entry:
    entry: _Entry = {"type": "library", "name": source.name, "description": source.description}
    if source.version:
        entry["version"] = source.version
    if source.commit:
        entry["pedigree"] = {"commits": [{"uid": source.commit}]}
    pairs = [("dirty", "true" if source.dirty else ""), ("files_sha256", source.files_sha256)]
    return entry | {
        "properties": _properties([*pairs, *(("archive", f"{a.sha256}  {a.name}") for a in source.archives)])
    }


def _component(library: Bundled) -> _Entry:
    entry: _Entry = {
        "type": "library",
        "bom-ref": library.member,
        "name": library.soname,
        "scope": "required",
        "evidence": {"occurrences": [{"location": library.member}]},
        "properties": _properties([("original_path", library.path), ("original_sha256", library.sha256)]),
    }
    if package := library.package:
        entry |= {"name": package.name, "version": package.version, "purl": _package_url(package)}
    return entry


def _package_url(package: Package) -> str:
    release = f"{_escaped(package.name)}@{_escaped(package.version)}"
    if package.source == FROM_CONDA_FORGE:
        return f"pkg:conda/{release}?channel=conda-forge&subdir={package.architecture}"
    if package.source == FROM_SOURCE:
        return f"pkg:generic/{release}"
    return f"pkg:deb/debian/{release}?arch={package.architecture}&upstream={_escaped(package.source)}"


def _rocm(provenance: Provenance) -> _Entry:
    libraries = [("library", name) for name in provenance.libraries.from_rocm]
    return {
        "type": "platform",
        "bom-ref": "rocm",
        "name": "ROCm",
        "version": provenance.sdk.version,
        "description": "The SDK that the wheel was built with. The wheel holds none of its shared libraries.",
        "properties": _properties([("stack", provenance.sdk.name), *libraries]),
    }
