"""Builds a wheel from a requirement, a folder, an sdist or a git URL. It needs no Bazel file."""

import argparse
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.gpu_lists import read_targets
from rocm_wheels.base.host import Host
from rocm_wheels.cli.commands.audit import product_names
from rocm_wheels.cli.commands.detect import detect
from rocm_wheels.cli.declaring.options import add_options, read_options
from rocm_wheels.cli.declaring.rules import find_rules
from rocm_wheels.cli.declaring.settling import Settler
from rocm_wheels.cli.declaring.sources import fetch_source
from rocm_wheels.cli.declaring.workspace import open_bazel_workspace
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.wheel.audit.report import audit_set
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.audit.text import fit_lines

_PYTHON = sysconfig.get_python_version() + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gfx", action="append", metavar="LIST", help='the GPUs, such as gfx942 or "RX 9070 XT"')
    parser.add_argument("-o", "--output", default="dist", metavar="DIR", help="the wheel's folder (default: dist)")
    add_options(parser, python_default="default: the one that runs this command")


def run(arguments: argparse.Namespace) -> None:
    require_linux("build")
    if not arguments.gfx:
        raise UserError(_name_the_gpus())
    targets = in_order(read_targets(gfx := ",".join(arguments.gfx)))
    host = Host.from_environment(os.environ)
    rules = find_rules(host)
    options = read_options(arguments, rules, python_default=_PYTHON)
    output = Path(arguments.output).expanduser()
    _check_writable(output)
    source = fetch_source(options.spec, host, left_out=list(output.resolve().glob("*.whl")))
    flags = [f"--@rules_rocm//config:gfx={','.join(targets)}", *options.bazel_flags]
    with open_bazel_workspace(rules, host, options.python, flags) as workspace:
        settler = Settler(source, options, rules, host, workspace)
        settler.ask_back_end()
        if layers := settler.declaration().attributes.get("layers"):
            print(f"Building with the libraries {', '.join(layers)}", file=sys.stderr)
        built, report = settler.build()
        wheel = _deliver(built, output)
    sys.stderr.writelines(f"{line}\n" for line in report)
    width = shutil.get_terminal_size((120, 24)).columns
    print(wheel, *fit_lines(audit_set([wheel], targets)[0], width, product_names(gfx)), sep="\n")


def _name_the_gpus() -> str:
    flags = [flag.partition("gfx=")[2] for flag in detect(None, os.environ).flags if ":gfx=" in flag]
    if flags:
        return f"no GPU is named. For this machine's, add: --gfx {flags[0]}"
    return 'no GPU is named, and this machine has none. Add a target or a product, as in --gfx "RX 9070 XT".'


def _check_writable(output: Path) -> None:
    nearest = next(it for it in (output.absolute(), *output.absolute().parents) if it.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UserError(
            f"cannot write the wheel to {output}: {nearest} is no folder that you may write in. Use -o DIR."
        )


def _deliver(built: Path, output: Path) -> Path:
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output) as scratch:
        return Path(shutil.copyfile(built, Path(scratch, built.name))).replace(output / built.name)
