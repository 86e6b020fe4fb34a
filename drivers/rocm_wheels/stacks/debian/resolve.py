"""Finds the packages that a layer needs, across suites.

apt cannot do this job: it refuses to combine headers from one suite with the C runtime from another, and most hosts
other than Debian do not have it.
"""

import fnmatch
import itertools
import operator
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from debian.deb822 import Deb822, PkgRelation
from debian.debian_support import Version

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.stacks.debian.archive import Index
from rocm_wheels.stacks.debian.manifest import LayerSpec, Manifest

if TYPE_CHECKING:
    Relation = PkgRelation.ParsedRelation

_COMPARISONS = {
    "<<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">>": operator.gt,
}


@dataclass(frozen=True)
class Package:
    suite: str
    fields: Deb822
    # True where the manifest overrules the version that other packages ask for.
    forced: bool = False

    @property
    def name(self) -> str:
        return str(self.fields["Package"])

    def dependencies(self) -> list[list["Relation"]]:
        texts = [self.fields[key] for key in ("Pre-Depends", "Depends") if key in self.fields]
        return [choices for text in texts for choices in PkgRelation.parse_relations(text)]

    def satisfies(self, relation: "Relation") -> bool:
        if self.forced or not relation["version"]:
            return True
        comparison, version = relation["version"]
        return bool(_COMPARISONS[comparison](Version(self.fields["Version"]), Version(version)))


def newest(name: str, suite: str, index: Index) -> Deb822:
    found = max(index.versions_of(name), key=lambda fields: Version(fields["Version"]), default=None)
    if found is None:
        raise UserError(f"{suite} has no package {name!r}. {did_you_mean(name, index.names())}")
    return found


def resolve_layer(
    layer: LayerSpec, below: Mapping[str, Package], indexes: Mapping[str, Index], manifest: Manifest
) -> dict[str, Package]:
    """Returns what the layer adds to, or replaces in, the packages `below` it."""
    chosen = dict(below)
    last = [suite for suite in indexes if suite not in manifest.extends][-1]
    forced = [Package(last, newest(name, last, indexes[last]), forced=True) for name in layer.newest]
    chosen.update((package.name, package) for package in forced)
    for suite, index in indexes.items():
        names = [name for name in layer.packages.get(suite, []) if name not in chosen]
        pending = deque(Package(suite, newest(name, suite, index)) for name in names)
        chosen.update((package.name, package) for package in pending)
        pending.extend(forced if suite == last else [])
        while pending:
            package = pending.popleft()
            for choices in package.dependencies():
                if not any(_is_met(choice, chosen, indexes, manifest.skip) for choice in choices):
                    suites = filter(None, [package.suite, manifest.extends.get(package.suite)])
                    added = _choose(package, choices, chosen, {name: indexes[name] for name in suites})
                    chosen[added.name] = added
                    pending.append(added)
    return {name: package for name, package in sorted(chosen.items()) if package is not below.get(name)}


def _is_met(
    relation: "Relation", chosen: Mapping[str, Package], indexes: Mapping[str, Index], skip: Sequence[str]
) -> bool:
    name = relation["name"]
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in skip):
        return True
    if name in chosen:
        return chosen[name].satisfies(relation)
    # A package that was renamed provides its old name, which an older suite still asks for.
    return any(
        provider in chosen and chosen[provider].suite == suite
        for suite, index in indexes.items()
        for provider in index.providers_of(name)
    )


def _choose(
    dependant: Package, choices: list["Relation"], chosen: Mapping[str, Package], indexes: Mapping[str, Index]
) -> Package:
    for relation, (suite, index) in itertools.product(choices, indexes.items()):
        if relation["name"] in chosen:
            continue
        candidates = [Package(suite, fields) for fields in index.versions_of(relation["name"])]
        if fitting := [candidate for candidate in candidates if candidate.satisfies(relation)]:
            return max(fitting, key=lambda package: Version(package.fields["Version"]))
        if providers := index.providers_of(relation["name"]):
            return Package(suite, newest(providers[0], suite, index))
    held = [chosen[relation["name"]] for relation in choices if relation["name"] in chosen]
    problem = (
        f"the layer holds {held[0].name} {held[0].fields['Version']} from {held[0].suite}"
        if held
        else f"{dependant.suite} has none"
    )
    raise UserError(
        f"{dependant.name} needs {PkgRelation.str([choices])}, but {problem}. "
        "Add it to the layer's `newest` or to `skip` in the stack's manifest."
    )
