"""Reads the record that a wheel built by rules_rocm carries: what it should hold, and what was turned off."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from rocm_wheels.wheel.audit.findings import Code, Expected, Finding

VERSION = 1
SOURCE_LINE = "source of "
_MAX_BYTES = 4 << 20
_MAX_ITEMS = 1024
_MAX_PATTERN_LENGTH = 1024


@dataclass(frozen=True)
class Provenance:
    expected: Expected = field(default_factory=Expected)
    # Lines to show at the top of the report.
    lines: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def read_provenance(content: bytes, member: str) -> Provenance:
    try:
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
        record = json.loads(content)
        if not isinstance(record, dict):
            raise ValueError("it is no JSON object")
        if (version := record.get("version")) != VERSION:
            message = f"{member} has the version {version!r:.20}, and was not used. Update rocm-wheels."
            return Provenance(findings=[Finding(Code.METADATA, message, member, is_fault=False)])
        return _interpret(record)
    except (ValueError, RecursionError) as error:
        return Provenance(findings=[Finding(Code.METADATA, f"{member} is damaged: {error}.", member)])


def _interpret(record: dict[str, Any]) -> Provenance:
    keys = [key.name for key in dataclasses.fields(Expected) if record.get(key.name) is not None]
    expected = {key: _items(record, key, str) for key in keys}
    if any(len(text) > _MAX_PATTERN_LENGTH for texts in expected.values() for text in texts):
        raise ValueError(f"a name is over the limit of {_MAX_PATTERN_LENGTH} characters")
    lines = [
        f"{SOURCE_LINE}{source.get('name') or 'the wheel'}: {source.get('description') or 'not recorded'}"
        for source in _items(record, "sources", dict)
    ]
    if isinstance(sdk := record.get("sdk"), dict):
        lines.append(f"SDK: {sdk.get('name', '')} {sdk.get('version', '')}")
    findings = []
    for feature in _items(record, "features", dict):
        subject = f"{feature.get('name')} is {'on' if feature.get('enabled') else 'off'}"
        subject += f" for {feature['target']}" if feature.get("target") else ""
        sentence = f"{subject}: {feature['reason']}" if feature.get("reason") else subject
        if feature.get("enabled"):
            lines.append(sentence)
        else:
            findings.append(Finding(Code.FEATURE_OFF, sentence.removesuffix(".") + ".", is_fault=False))
    return Provenance(Expected(**expected), lines + _items(record, "notes", str), findings)


def _items(record: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = record.get(key, [])
    if not isinstance(items, list) or len(items) > _MAX_ITEMS or not all(isinstance(item, kind) for item in items):
        raise ValueError(f"{key!r} should be a list of at most {_MAX_ITEMS} {'texts' if kind is str else 'objects'}")
    return items
