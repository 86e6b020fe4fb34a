"""The page for people: what exists for which GPU and Python, and the command that installs it."""

import base64
import hashlib
import html
import shlex
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence

from rocm_wheels.base.gpu_table import read_literals
from rocm_wheels.release.publishing.catalog import ONE_INDEX, Entry
from rocm_wheels.release.publishing.sets import WheelSet, newest_sets
from rocm_wheels.wheel.audit.findings import size_text
from rocm_wheels.wheel.audit.pythons import pythons_text
from rocm_wheels.wheel.audit.rocm_versions import rocm_text
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.channels import CHANNELS

# The page's script replaces this with the page's own address.
_THIS_FOLDER = "THIS_FOLDER"
# A wheel for "3.10 and later" is offered for the Pythons up to this, and for any that another wheel names.
_NEWEST_MINOR = 15

_STYLE = """
:root { color-scheme: light dark; --page: #fff; --text: #1c2024; --dim: #59636e; --line: #d5dae0; --well: #f3f5f7;
  --link: #0b57b7; }
@media (prefers-color-scheme: dark) { :root { --page: #14171a; --text: #e6e9ec; --dim: #9ba6b1; --line: #39414a;
  --well: #20252b; --link: #85b8ff; } }
[hidden] { display: none !important; }
body { margin: 0 auto; padding: 1rem; max-width: 62rem; background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin: .5rem 0 0; }
h2 { font-size: 1.15rem; margin: 1.75rem 0 0; }
h3 { font-size: 1rem; margin: 0; }
a { color: var(--link); }
p { margin: .25rem 0; }
p, label, summary, dt, small { color: var(--dim); }
form { display: flex; flex-wrap: wrap; gap: .5rem 1rem; margin-top: 1rem; }
label { display: grid; font-size: .85rem; }
select, button { font: inherit; font-size: .95rem; padding: .35rem .6rem; }
select { width: 100%; max-width: 20rem; }
article { margin: .75rem 0; padding: .75rem 1rem; border: 1px solid var(--line); border-radius: .5rem; }
dl { display: flex; flex-wrap: wrap; gap: .1rem 1.5rem; margin: .25rem 0 .6rem; }
dl div { display: flex; gap: .4rem; }
dt { white-space: nowrap; }
dd { margin: 0; }
.command { display: flex; gap: .5rem; align-items: start; }
code { flex: 1; min-width: 0; padding: .5rem .7rem; border-radius: .3rem; background: var(--well); font-size: .85rem; }
code span { display: inline-block; }
button { width: 5.5rem; cursor: pointer; }
summary { margin-top: .5rem; cursor: pointer; }
ul { margin: .25rem 0 0; padding-left: 1.1rem; }
#nothing { margin-top: 1.5rem; }
"""

_SCRIPT = r"""
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const form = document.querySelector("form");

function filter() {
  const suits = (set, {name, value}) => !value || !set.dataset[name] || set.dataset[name].split(",").includes(value);
  for (const set of all("article")) set.hidden = !all("select").every(select => suits(set, select));
  for (const index of all("section")) index.hidden = all("article", index).every(set => set.hidden);
  document.getElementById("nothing").hidden = !all("section").every(index => index.hidden);
}

// No shell finds a meaning in what this returns.
function plain(url) {
  const path = url.pathname.replace(/[^\w/.%~:@+-]/g, c => "%" + c.charCodeAt(0).toString(16).toUpperCase());
  return `${url.protocol}//${url.host}${path}`;
}

// Some S3 servers have nothing to say at a folder's URL, and there pip needs the flat list.
async function fillIn(index) {
  const url = new URL(index.dataset.index + "/", location.href);
  const show = (option, place) => {
    for (const span of all(".option", index)) span.textContent = option;
    for (const span of all(".url", index)) span.textContent = plain(place);
  };
  show("--extra-index-url", url);
  if (url.protocol !== "file:") {
    const page = await fetch(url).then(answer => answer.text()).catch(() => "");
    if (!page.includes("pypi:repository-version")) show("--find-links", new URL("links.html", url));
  }
  for (const button of all("button", index)) button.hidden = false;
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Pages that come by plain HTTP, as from S3's website endpoints, have no navigator.clipboard.
  const written = navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = await written || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}

form.hidden = false;
form.addEventListener("change", filter);
addEventListener("pageshow", filter);
for (const button of all("button")) button.addEventListener("click", () => copy(button));
for (const site of all(".site")) site.textContent = plain(new URL(".", location.href));
all("section").forEach(fillIn);
"""


def landing_page(present: Sequence[Entry], signature: str) -> str:
    sets = newest_sets(present, _THIS_FOLDER)
    pythons = _python_choices(sets)
    script_hash = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta name="generator" content="{signature}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>Wheels for AMD GPUs</title>\n<style>{_STYLE}</style>\n<h1>Wheels for AMD GPUs</h1>",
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
