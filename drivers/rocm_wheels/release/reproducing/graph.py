"""Tells a target's own steps from those of the wheels that it is built against."""

import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.reproducing.bazel import Bazel

# The kinds of rule that stand for a whole wheel or install prefix.
_PRODUCTS = ("finished_wheel", "aotriton_prefix")
_GIVERS = (*_PRODUCTS, "wheel_set")


@dataclass(frozen=True)
class Rule:
    kind: str
    # The rules that it depends on.
    inputs: Sequence[str]
    # True for a driver_genrule, which can reuse saved outputs instead of running; see rules/driver.bzl.
    is_step: bool = False


Graph = Mapping[str, Rule]


def read_graph(bazel: Bazel, expression: str) -> Graph:
    answer = bazel.cquery(f"kind(rule, {expression})", "--output=jsonproto", "--proto:output_rule_attrs=tags")
    try:
        return _parse(answer)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"`{printable(shlex.join(bazel.program))}` does not answer a cquery as Bazel does: its output begins "
            f"{answer[:60]!r}. Name Bazel with --bazel. A wrapper must print nothing of its own on stdout."
        ) from error


def _parse(answer: str) -> Graph:
    rules = [result["target"]["rule"] for result in json.loads(answer or "{}").get("results", [])]
    makers = {name: rule["name"] for rule in rules for name in (rule["name"], *rule.get("ruleOutput", []))}
    graph = {}
    for rule in rules:
        tags = [tag for attribute in rule.get("attribute", []) for tag in attribute.get("stringListValue", [])]
        inputs = [makers[name] for name in rule.get("ruleInput", []) if name in makers]
        graph[rule["name"]] = Rule(rule["ruleClass"], inputs, rule["ruleClass"] == "genrule" and "no-sandbox" in tags)
    return graph


def named_rules(bazel: Bazel, expression: str) -> list[str]:
    """An output file stands for the rule that makes it."""
    return list(read_graph(bazel, f'{expression} + deps(kind("generated file", {expression}), 1)'))


def check_gives_a_product(graph: Graph, targets: Sequence[str], label: str) -> None:
    """Refuses a target that is no wheel, prefix or build step. Comparing a launcher script would prove nothing."""
    givers = _reach(graph, targets, lambda name: graph[name].kind not in ("alias", "filegroup"))
    if any(graph[name].kind in _GIVERS or graph[name].is_step for name in givers):
        return
    reached = _reach(graph, targets, lambda name: graph[name].kind in _GIVERS)
    nearest = " or ".join(sorted(name for name in reached if graph[name].kind in _GIVERS))
    way_out = f"Give {nearest}." if nearest else "Give a wheel's target."
    raise UserError(printable(f"{label} gives no wheel or prefix, so its bytes would prove nothing. {way_out}"))


def steps_of_dependencies(graph: Graph, targets: Iterable[str]) -> list[str]:
    """Returns the steps that build only dependencies: those beyond the wheels or prefixes nearest to `targets`."""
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
