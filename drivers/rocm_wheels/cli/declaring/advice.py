"""Rewords the rules' advice, which names attributes and Bazel's flags, for someone who typed options."""

import re

_OPTIONS = (
    (r'env = \{"(\w+)": "([^"]*)"\}', r"--env \1=\2"),
    (r"in `env` or `config_settings`", "with --env or -C"),
    (r"--(@rules_rocm)?//config:(gfx|python)\b", r"--\2"),
    (r"--@rules_rocm//", "--//"),
    (r" If the wheel is meant to have none, set gpu_libraries = \[\]\.", ""),
    (r"Add what the build needs to the requirements of .*", "Name what the build needs with --build-requires."),
    (r"If it belongs to a system library, .*", "If it belongs to a system library, name that with --with."),
)
_MISSING_MODULE = re.compile(r"failed while .*No module named '(\w+)", re.S)
_ATTRIBUTE = re.compile(r"`(\w*deps|imports|requires|\w+_libraries|foreign_plugins|extra_files|patches)`|\w = \[\]")


def for_the_command(message: str) -> str:
    for pattern, replacement in _OPTIONS:
        message = re.sub(pattern, replacement, message)
    if missing := _MISSING_MODULE.search(message):
        message += f"\nIts build imports {missing[1]} without declaring it. Name that package with --build-requires."
    if _ATTRIBUTE.search(message):
        message += "\nTo set an attribute, declare the project with `rocm-wheels init` and `add`, and edit its target."
    return message
