"""The options that `build` and `add` share."""

import argparse
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import shown
from rocm_wheels.cli.declaring.rules import Rules

_OWN_FLAGS = re.compile(r"--[@\w]*//config:(gfx|python)\b")


@dataclass(frozen=True)
class Options:
    spec: str
    python: str
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    libraries: Sequence[str]
    build_requires: Sequence[str]
    torch: str
    torch_index: str
    bazel_flags: Sequence[str]


def add_options(parser: argparse.ArgumentParser, *, python_default: str) -> None:
    parser.allow_abbrev = False
    parser.epilog = "Any other --FLAG=VALUE goes to Bazel, as in --//config:manylinux=2_34 or --remote_cache=URL."
    parser.set_defaults(other_words=[])
    parser.add_argument("spec", metavar="SPEC", help="a requirement, a folder, an sdist, or git+URL[@REF]")
    parser.add_argument("--python", default="", metavar="VERSION", help=f"the wheel's Python ({python_default})")
    for names, destination, metavar, meaning in (
        (["--env"], "env", "NAME=VALUE", "a variable for the project's build"),
        (["-C", "--config-setting"], "config_settings", "KEY=VALUE", "a setting for its build back end, as with pip"),
        (["--with"], "libraries", "LIBRARY", "a ROCm or system library, such as rocblas or openssl"),
        (["--build-requires"], "build_requires", "REQUIREMENT", "a package that its build needs and does not declare"),
    ):
        parser.add_argument(*names, dest=destination, action="append", default=[], metavar=metavar, help=meaning)
    parser.add_argument(
        "--torch",
        default="",
        metavar="WHEEL_OR_REQUIREMENT",
        help="the ROCm torch to build an extension against. `source` builds torch first, which takes hours",
    )
    parser.add_argument("--torch-index", default="", metavar="URL", help="the index or page of links that has it")


def read_options(arguments: argparse.Namespace, rules: Rules, *, python_default: str) -> Options:
    for word in arguments.other_words:
        if not word.startswith("--"):
            raise UserError(f"{shown(word)!r} is one word too many. Name one project, and write flags as --FLAG=VALUE.")
        if own := _OWN_FLAGS.match(word):
            raise UserError(f"{shown(word)} cannot be passed on to Bazel. Use --{own[1]}.")
        if re.fullmatch("--(nobuild|build=.*|output_groups=.*)", word):
            raise UserError(f"with {word}, Bazel would leave no new wheel. Leave it out.")
    for text in arguments.build_requires:
        read_requirement(text, "--build-requires")
    env = _pairs(arguments.env, "--env")
    rules.check_variables(list(env))
    return Options(
        spec=arguments.spec.strip(),
        python=rules.read_python(arguments.python.strip() or python_default),
        env=env,
        config_settings=_pairs(arguments.config_settings, "-C"),
        libraries=[name for text in arguments.libraries for name in re.split(r",\s*(?=[A-Za-z])", text)],
        build_requires=arguments.build_requires,
        torch=arguments.torch.strip(),
        torch_index=arguments.torch_index.strip(),
        bazel_flags=[word.replace("--//", "--@rules_rocm//", 1) for word in arguments.other_words if word != "--"],
    )


def read_requirement(text: str, where: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise UserError(f"{where}: {shown(text)!r} is not a requirement. Write NAME or NAME==VERSION.") from None


def _pairs(words: Sequence[str], option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise UserError(f"{option}: {word!r} has no name or no value. Write NAME=VALUE.")
        if pairs.setdefault(name, value) != value:
            raise UserError(f"{option} gives {name} twice. Give it once, with the whole value.")
    return pairs
