"""The page for people: what exists for which GPU and Python, and the command that installs it."""

import html
import shlex
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.gpu_table import read_literals
from rocm_wheels.release.publishing.catalog import ONE_INDEX, Entry
from rocm_wheels.release.publishing.sets import WheelSet, newest_sets
from rocm_wheels.wheel.audit.findings import size_text
from rocm_wheels.wheel.audit.pythons import pythons_text
from rocm_wheels.wheel.audit.rocm_versions import rocm_text
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.channels import CHANNELS
from rocm_wheels.wheel.page import page_start

# The page's script replaces this with the page's own address.
_THIS_FOLDER = "THIS_FOLDER"
# A wheel for "3.10 and later" is offered for the Pythons up to this, and for any that another wheel names.
_NEWEST_MINOR = 15
_SCRIPT = Path(__file__).with_name("landing.js").read_text(encoding="utf-8")


def landing_page(present: Sequence[Entry], signature: str) -> str:
    sets = newest_sets(present, _THIS_FOLDER)
    pythons = _python_choices(sets)
    style = Path(__file__).with_name("landing.css")
    lines = [
        page_start("Wheels for AMD GPUs", style, script=_SCRIPT, generator=signature),
        "<p>The newest builds of each channel. Each command installs wheels that belong together.</p>",
        f"<noscript><p>In a command, replace {_THIS_FOLDER} with the address of this page's folder.</p></noscript>",
        *_form(sets, pythons),
    ]
    for index in in_order({it.index for it in sets}):
        lines += [
            f'<section data-index="{index}">\n<h2>{"All builds" if index == ONE_INDEX else index}</h2>',
            f'<p><a href="{urllib.parse.quote(index)}/links.html">Every wheel in this index</a></p>',
            *(line for it in sets if it.index == index for line in _article(it, pythons)),
            "</section>",
        ]
    lines.append(f'<p id="nothing" role="status"{" hidden" * bool(sets)}>No build here suits that choice.</p>')
    return "\n".join([*lines, f"<script>{_SCRIPT}</script>\n</html>\n"])


def _python_choices(sets: Sequence[WheelSet]) -> list[str]:
    names = {name for it in sets for name in it.members if name}
    for it in sets:
        if any(it.members):
            names.update(one.name for one in it.pythons if one.minor <= _NEWEST_MINOR and not one.is_free_threaded)
    return sorted(names, key=lambda it: (len(it.rstrip("t")), it))


def _form(sets: Sequence[WheelSet], pythons: Sequence[str]) -> Iterator[str]:
    products = read_literals("gpu_table.bzl")["PRODUCTS"]
    gpus = in_order({gpu for it in sets for gpu in it.processors})
    yield "<form hidden>"
    yield _select("GPU", {it: f"{it}: {', '.join(products[it])}" if it in products else it for it in gpus})
    yield _select("Python", {it: it for it in pythons})
    yield _select("System", {it: it for it in sorted({it.system for it in sets})})
    yield _select("Channel", {name: name for name in reversed(CHANNELS) if any(it.channel == name for it in sets)})
    yield "</form>"


def _select(label: str, options: Mapping[str, str]) -> str:
    rows = (f'<option value="{html.escape(value)}">{html.escape(text)}' for value, text in options.items() if value)
    return f'<label>{label} <select name="{label.lower()}"><option value="">any{"".join(rows)}</select></label>'


def _article(it: WheelSet, choices: Sequence[str]) -> Iterator[str]:
    pythons = it.pythons
    served = {python.name for python in pythons} or it.members.keys()
    # In the page's filter, an empty list would match every Python.
    suited = [name for name in choices if name in served] or ["none"]
    filters = {"Channel": [it.channel], "GPU": it.processors, "Python": suited, "System": [it.system]}
    shown = {name: ", ".join(values) or "any" for name, values in filters.items()}
    shown["Python"] = pythons_text(pythons) or ", ".join(it.members) or "any"
    if it.rocm or it.processors:
        shown["ROCm"] = rocm_text(it.rocm) or "not stated"
    if it.glibc:
        shown["glibc"] = f"{it.glibc} and later"
    wheels = {entry.name: entry for entry in it.wheels}
    versions = {entry.project: entry.version.base_version for entry in wheels.values()}
    data = " ".join(f'data-{name.lower()}="{html.escape(",".join(values))}"' for name, values in filters.items())
    title = ", ".join(f"{project} {version}" for project, version in versions.items())
    yield f"<article {data}>\n<h3>{title}</h3>\n<dl>"
    for name, text in shown.items():
        yield f"<div><dt>{name}<dd>{html.escape(text)}</div>"
    source = f'<span class="option">--extra-index-url</span> <span class="url">{_THIS_FOLDER}/{it.index}/</span>'
    pins = " ".join(f"<span>{html.escape(shlex.quote(pin))}</span>" for pin in it.pins)
    pins = pins.replace(f" @ {_THIS_FOLDER}/", f' @ <data class="site">{_THIS_FOLDER}/</data>')
    yield f'</dl>\n<div class="command"><code>pip install {source} {pins}</code><button hidden>Copy</button></div>'
    yield "<details><summary>Files</summary><ul>"
    for name, entry in sorted(wheels.items()):
        yield f'<li><a href="{urllib.parse.quote(entry.key)}">{name}</a> <small>{size_text(entry.size)}</small>'
    yield "</ul></details>\n</article>"
