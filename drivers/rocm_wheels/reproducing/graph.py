"""Tells a target's own steps from those of the wheels that it is built against."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rocm_wheels.reproducing.bazel import Bazel

# The kinds of rule that stand for a whole wheel or install prefix.
_PRODUCTS = ("finished_wheel", "aotriton_prefix")


@dataclass(frozen=True)
class Rule:
    kind: str
    # The rules that it depends on.
    inputs: Sequence[str]
    # True for a driver_genrule, whose outputs can be handed to a build; see rules/driver.bzl.
    is_step: bool = False


Graph = Mapping[str, Rule]


def read_graph(bazel: Bazel, expression: str) -> Graph:
    answer = bazel.cquery(f"kind(rule, {expression})", "--output=jsonproto", "--proto:output_rule_attrs=tags")
    rules = [result["target"]["rule"] for result in json.loads(answer or "{}").get("results", [])]
    makers = {name: rule["name"] for rule in rules for name in (rule["name"], *rule.get("ruleOutput", []))}
    graph = {}
    for rule in rules:
        tags = [tag for attribute in rule.get("attribute", []) for tag in attribute.get("stringListValue", [])]
        inputs = [makers[name] for name in rule.get("ruleInput", []) if name in makers]
        graph[rule["name"]] = Rule(
            rule["ruleClass"], inputs, rule["ruleClass"] == "genrule" and "no-remote-exec" in tags
        )
    return graph


def named_rules(bazel: Bazel, expression: str) -> list[str]:
    """An output file stands for the rule that makes it."""
    return list(read_graph(bazel, f'{expression} + deps(kind("generated file", {expression}), 1)'))


def steps_of_dependencies(graph: Graph, targets: Iterable[str]) -> list[str]:
    """The products nearest to `targets` are their own, such as the members of a set. Any other is a dependency."""
    nearest = _reach(graph, targets, lambda name: graph[name].kind in _PRODUCTS or graph[name].is_step)
    own = _reach(graph, nearest, lambda name: graph[name].kind in _PRODUCTS and name not in nearest)
    return sorted(name for name, rule in graph.items() if rule.is_step and name not in own)


def _reach(graph: Graph, start: Iterable[str], ends_here: Callable[[str], bool]) -> set[str]:
    reached: set[str] = set()
    ahead = list(start)
    while ahead:
        if (name := ahead.pop()) not in reached:
            reached.add(name)
            ahead += [] if ends_here(name) else graph[name].inputs
    return reached
