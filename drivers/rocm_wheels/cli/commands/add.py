"""Writes one project's rocm_wheel target and locks into the current repository, for people to read and commit."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import find_workspace
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.adding import libraries_lock, own_files, plan_addition
from rocm_wheels.cli.declaring.options import add_options, read_options
from rocm_wheels.cli.declaring.repository import uses_the_rules
from rocm_wheels.cli.declaring.rules import find_rules
from rocm_wheels.cli.declaring.settling import Settler
from rocm_wheels.cli.declaring.sources import fetch_source
from rocm_wheels.cli.declaring.torch import FROM_SOURCE
from rocm_wheels.cli.declaring.workspace import open_bazel_workspace
from rocm_wheels.cli.linux_only import require_linux

# The default of --//config:python.
_PYTHON = "3.13"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, python_default=f"default: {_PYTHON}; the locks serve later ones too, unless a torch is named")


def run(arguments: argparse.Namespace) -> None:
    require_linux("add")
    top = find_workspace(Path.cwd())
    if top is None or not uses_the_rules(top):
        raise UserError(f"{top or Path.cwd()} does not use rules_rocm yet. Run `rocm-wheels init` there first.")
    host = Host.from_environment(os.environ)
    rules = find_rules(host)
    options = read_options(arguments, rules, python_default=_PYTHON)
    source = fetch_source(options.spec, host, left_out=own_files(top))
    # A folder will change, and a target cannot ask git for its version.
    source = replace(source, described="") if source.folder else source
    with open_bazel_workspace(rules, host, options.python, options.bazel_flags) as workspace:
        settler = Settler(source, options, rules, host, workspace, libraries_lock=libraries_lock(top))
        # Find out early whether it is declared already.
        plan_addition(top, source, settler.declaration(), settler.torch, host)
        if options.torch == FROM_SOURCE:
            print("Its build back end is not asked for further requirements, since that would build torch.")
        else:
            settler.ask_back_end()
        label, changes = plan_addition(top, source, settler.declaration(), settler.torch, host)
    print(*changes.apply(), sep="\n")
    python = f" --//config:python={options.python}" * (options.python != _PYTHON)
    print(f"Build it with: ./bazelw build {label} --//config:gfx=GPU{python}")
    print(f"The wheel lands in bazel-bin/{label.strip('/:').replace(':', '/')}/.")
