"""Finds the first mistake in a lock of any kind. docs/reference/locks.md describes the formats.

Starlark loads this file and lock_file.py runs it as Python, so it uses only what both languages have.
"""

load("//drivers:rocm_wheels/base/projects.bzl", "PROJECTS")
load("//rules_rocm/private:suggestions.bzl", "did_you_mean")  # buildifier: disable=bzl-visibility

FORMAT = 1

_WRITERS = {"jax": "run //wheels:jax.lock -- --ref REF", "libraries": "rocm-wheels add --with LIBRARY"}
_MAX_DEPTH = 8
_MAX_SHOWN = 120
_TYPES = {"dict": "a table", "int": "a whole number", "list": "a list", "string": "text"}
_LOWER = "abcdefghijklmnopqrstuvwxyz0123456789"
_NAME = _LOWER + _LOWER.upper() + "._+!-"

def _shown(value):
    return json.encode(value)[:_MAX_SHOWN]

def _is_not(value, wanted):
    return "is {}, not {}.".format(_shown(value), wanted)

def _shape(kind, fault = lambda _: None, parts = lambda _place, _value: []):
    """Describes a value. `fault` returns what is wrong with it, and `parts` the (place, value, shape) of all it holds."""
    return struct(kind = kind, fault = fault, parts = parts)

def _such(wanted, test, kind = "string"):
    return _shape(kind, lambda value: None if test(value) else _is_not(value, wanted))

def _one_of(*known):
    unknown = lambda value: "is {}. {}Known: {}.".format(_shown(value), did_you_mean(value, known), ", ".join(known))
    return _shape("string", lambda value: None if value in known else unknown(value))

def _digest(length):
    return _such("{} hexadecimal digits".format(length), lambda value: len(value) == length and not value.strip("0123456789abcdef"))

def _entry_name(entry, number):
    return entry.get("name") or entry.get("file") or entry.get("path") or number if type(entry) == "dict" else number

def _list(shape, may_be_empty = True):
    parts = lambda place, entries: [("{}[{}]".format(place, _entry_name(it, number)), it, shape) for number, it in enumerate(entries)]
    return _shape("list", lambda entries: None if entries or may_be_empty else "is empty.", parts)

def _table(fields = {}, optional = {}, others = None, is_open = False):
    """Describes a table. Further keys have values of the shape `others`, or else are refused unless it `is_open`."""
    known = fields | optional

    def parts(place, table):
        missing = [key for key in fields if key not in table]

        # A misspelt key is both unknown and missing, and the first of those messages helps more.
        unknown = [key for key in table if key not in known] if not others and (missing or not is_open) else []
        keys = [("a key in " + (place or "the lock"), key, _one_of(*known.keys())) for key in unknown]
        checked = missing + [key for key in table if key in known or others]
        return keys + [(place + "." + key if place else key, table.get(key), known.get(key, others)) for key in checked]

    return _shape("dict", parts = parts)

def _open_table(**fields):
    return _table(fields, is_open = True)

def _shape_mistakes(lock, shape):
    """Walks the lock level by level, since Starlark has no recursion."""
    level = [("", lock, shape)]
    for _ in range(_MAX_DEPTH):
        for place, value, shape in level:
            if type(value) != shape.kind:
                return ["{} {}".format(place, "is missing." if value == None else _is_not(value, _TYPES[shape.kind]))]
            if shape.fault(value):
                return ["{} {}".format(place, shape.fault(value))]
        level = [part for place, value, shape in level for part in shape.parts(place, value)]
    return []

def _repeated(names):
    names = sorted(names)
    return [name for name, following in zip(names, names[1:]) if name == following]

def _never_climbs(path):
    return ".." not in path.split("/")

def _is_relative(path):
    return not [part for part in path.split("/") if part in ("", ".", "..")]

def _repository_fault(repository):
    scheme, is_url, rest = repository.partition("://")
    if is_url and scheme.startswith("http") and "@" in rest.partition("/")[0]:
        return "holds a login, which belongs in ~/.netrc."
    if is_url:
        is_sound = scheme in ("https", "http", "ssh", "git", "file") and rest and not rest.startswith("-")
    else:
        is_on_host = _is_relative(repository) and not repository.strip(_NAME + "/")
        is_sound = not repository.startswith("-") and (is_on_host or (":" in repository and "@" in repository.partition(":")[0]))
    return None if is_sound else _is_not(repository, "OWNER/NAME or a git URL")

def _is_need(need):
    words = need.split(" ")
    return len(words) == 1 or (len(words) == 3 and words[1] in ("<", "<=", "==", ">=") and words[2].replace(".", "").isdigit())

_TEXT = _shape("string")
_SHA256 = _digest(64)
_COMMIT = _digest(40)

# Debian's lock.

_NUMBER = _such("a number", lambda version: version.replace(".", "").isdigit())
_IN_MIRROR = _such("a path inside a mirror", lambda path: _never_climbs(path) and not path.startswith("/") and "://" not in path)
_ARCHIVE = {"name": _TEXT, "path": _IN_MIRROR, "sha256": _SHA256, "suite": _TEXT, "version": _TEXT}
_LAYER = _open_table(links = _shape("dict"), needs = _TEXT, packages = _list(_open_table(unpacked_kib = _shape("int"), **_ARCHIVE)))
_DEBIAN = _open_table(
    architecture = _such("amd64, the only one that is supported", lambda name: name == "amd64"),
    format = _shape("int"),
    layers = _table({"compiler": _LAYER, "sccache": _LAYER, "system": _LAYER}, others = _LAYER),
    snapshots = _table(others = _list(_TEXT)),
    sources = _table(others = _list(_open_table(**_ARCHIVE))),
    versions = _table({"llvm": _NUMBER, "python": _NUMBER, "rocm": _NUMBER}, others = _NUMBER),
)

def _debian_mistakes(lock):
    layers = lock["layers"]
    lists = [layer["packages"] for layer in layers.values()] + list(lock["sources"].values())
    return [
        "the layer {} needs \"{}\", which is not in the lock.".format(name, layer["needs"])
        for name, layer in layers.items()
        if layer["needs"] and layer["needs"] not in layers
    ] + [
        "the suite of {name} is \"{suite}\", which has no snapshots.".format(**file)
        for files in lists
        for file in files
        if file["suite"] not in lock["snapshots"]
    ]

# The locks of the `therock` and `local` stacks.

_VERSION = _such("a version such as 7.13.0", lambda it: it[:1].isdigit() and it.partition(".")[2][:1].isdigit() and not it.strip(_LOWER + ".+!"))
_PATH = _such("a relative path without \"..\"", _is_relative)
_FILE = {"file": _such("a plain file name", lambda name: name[:1].isalnum() and not name.strip(_NAME)), "kind": _TEXT, "sha256": _SHA256}
_SDK_FILES = _list(_table(_FILE | {"unpacked_kib": _such("zero or more", lambda size: size >= 0, "int")}))
_SDK = _table({
    "compiler": _SDK_FILES,
    "devices": _table(others = _SDK_FILES),
    "family": _TEXT,
    "kind": _one_of("wheels", "tarball"),
    "llvm": _such("a major version", lambda major: major > 0, "int"),
    "math": _SDK_FILES,
    # An SDK may serve processors that are newer than gpu_table.bzl.
    "targets": _list(_such("a processor such as gfx942", lambda it: it.startswith("gfx") and not it.strip(_LOWER + "-")), may_be_empty = False),
    "version": _VERSION,
}, optional = {"index": _one_of("nightly", "stable")})
_REVISION = {"commit": _COMMIT, "repository": _shape("string", _repository_fault)}
_DOWNLOADS = _table(optional = {kind: _table(_FILE | {"kind": _one_of(kind), "path": _PATH}) for kind in ["llvm", "json"]})
_SOURCE = _table(
    _REVISION | {"downloads": _DOWNLOADS, "ref": _TEXT, "submodules": _list(_table(_REVISION | {"path": _PATH})), "version": _VERSION},
    optional = {
        "build_wheels": _list(_table(_FILE | {"kind": _one_of("python"), "path": _PATH, "pythons": _list(_TEXT)})),
        "images": _table(others = _table(_FILE | {"kind": _one_of("aotriton"), "path": _PATH})),
        "needs": _list(_such("a name, or a limit such as \"numpy >= 2.1\"", _is_need)),
        "obstacle": _TEXT,
        "patches": _table(others = _TEXT),
    },
)
_STACK = {"format": _shape("int"), "sources": _table(optional = {name: _SOURCE for name in sorted(PROJECTS)}), "stack": _TEXT}

def _bare(text):
    return "".join([text[at].lower() for at in range(len(text)) if text[at].isalnum()])

def _sdk_file_mistakes(sdk, file):
    name = file["file"]
    if sdk["kind"] == "tarball":
        kind = "sdk-tarball"
        agrees = not name.startswith("therock-dist-") or _bare(sdk["version"]) in _bare(name)
    else:
        kind = "sdk-wheel" if name.endswith(".whl") else "sdk-sdist"
        agrees = name.removesuffix(".tar.gz").lower().split("-")[1:2] == [sdk["version"]]
    if file["kind"] != kind:
        return ["the kind of {} is \"{}\", and must be \"{}\" in an SDK of the kind \"{}\".".format(name, file["kind"], kind, sdk["kind"])]
    return [] if agrees else ["the SDK's version is {}, but {} is of another version.".format(sdk["version"], name)]

def _sdk_mistakes(sdk):
    """Checks that the parts, each sound by itself, make up an SDK."""
    parts = {"compiler": sdk["compiler"], "math": sdk["math"]} | {"devices." + target: files for target, files in sdk["devices"].items()}
    files = [file for part in parts.values() for file in part]
    mistakes = [mistake for file in files for mistake in _sdk_file_mistakes(sdk, file)]
    mistakes += [name + " is listed twice." for name in _repeated([file["file"] for file in files])]
    if sdk["kind"] == "tarball":
        is_one_file = len(sdk["compiler"]) == 1 and not sdk["math"] and not sdk["devices"]
        return mistakes + ([] if is_one_file else ["an SDK of the kind \"tarball\" has one file, in sdk.compiler."])
    needs = [("compiler", project) for project in ("rocm", "rocm-sdk-core", "rocm-sdk-devel")]
    needs.append(("math", "rocm-sdk-libraries" + ("-" + sdk["family"].lower() if sdk["family"] else "")))
    needs += [("devices." + target, "rocm-sdk-device-" + target) for target in sdk["targets"] if not sdk["family"]]
    for part, project in needs:
        if project not in [file["file"].partition("-")[0].lower().replace("_", "-") for file in parts.get(part, [])]:
            mistakes.append("sdk.{} lacks the file of {}.".format(part, project))
    return mistakes + ["a key in sdk.devices " + _one_of(*sdk["targets"]).fault(it) for it in sdk["devices"] if it not in sdk["targets"]]

def _stack_mistakes(lock, stack, system):
    if lock.get("system", "linux") != system:
        return ["the lock is for the system {}, and is used for \"{}\".".format(_shown(lock.get("system", "linux")), system)]
    if lock.get("stack") != stack:
        return ["the lock is of the stack {}, and is used for \"{}\".".format(_shown(lock.get("stack")), stack)]
    shape = _table(_STACK, optional = {"sdk": _SDK, "system": _TEXT} if stack == "therock" else {})
    return _shape_mistakes(lock, shape) or (_sdk_mistakes(lock["sdk"]) if "sdk" in lock else []) + [
        "the submodule {} of {} is listed twice.".format(path, name)
        for name, source in lock["sources"].items()
        for path in _repeated([submodule["path"] for submodule in source["submodules"]])
    ]

# JAX's lock.

_BY_PATH = _open_table(path = _such("a relative path", lambda path: path and _never_climbs(path)), sha256 = _SHA256)
_BY_NAME = _open_table(path = _such("a file's name", lambda name: name not in ("", "..") and "/" not in name and ":" not in name), sha256 = _SHA256)
_JAX = _open_table(
    bazel = _open_table(packages = _list(_BY_PATH, may_be_empty = False), version = _TEXT, wanted = _TEXT),
    downloads = _list(_BY_PATH),
    format = _shape("int"),
    packages = _list(_BY_NAME),
    pythons = _list(_TEXT, may_be_empty = False),
    source = _table(
        {key: _TEXT for key in ["bazel_version", "commit", "generation", "ref", "repository", "version"]},
        optional = {"plugin_numbers": _table(others = _list(_TEXT))},
        is_open = True,
    ),
    stock = _list(_BY_NAME),
)

# A lock that was made from a checkout alone has no commit.
_JAX_WITH_COMMIT = _open_table(source = _open_table(commit = _COMMIT, generation = _one_of("current", "in-tree", "rocm-jax")))

# A user's lock of libraries from conda-forge.

_CONDA_PACKAGE = _table({"kind": _one_of("conda-system-library"), "name": _TEXT, "path": _PATH, "sha256": _SHA256, "unpacked_kib": _shape("int"), "version": _TEXT})
_LIBRARIES = _table({"format": _shape("int"), "layers": _table(others = _list(_CONDA_PACKAGE, may_be_empty = False)), "requested": _table(others = _TEXT)})

def _library_mistakes(lock):
    return ["a key in layers " + _is_not(name, "a package's name") for name in lock["layers"] if not name or name.strip(_LOWER + "._-")]

def find_mistakes(lock, stack, system):
    """Checks a lock, which may lack its SDK while that is being locked anew.

    Args:
      lock: decoded JSON, or None if it could not be decoded.
      stack: the stack that it must be of, or else "jax" or "libraries" for those locks.
      system: the system that a lock of `therock` or `local` must be for.

    Returns:
      Sentences, the most helpful first. A sound lock has none.
    """
    if type(lock) != "dict":
        return ["this is not a JSON object in UTF-8."]
    if lock.get("format") != FORMAT:
        return ["the lock's format is {}, and this rules_rocm reads format {}.".format(_shown(lock.get("format")), FORMAT)]
    if stack == "debian":
        return _shape_mistakes(lock, _DEBIAN) or _debian_mistakes(lock)
    if stack == "libraries":
        return _shape_mistakes(lock, _LIBRARIES) or _library_mistakes(lock)
    if stack == "jax":
        return _shape_mistakes(lock, _JAX) or (_shape_mistakes(lock, _JAX_WITH_COMMIT) if lock["source"]["commit"] else [])
    return _stack_mistakes(lock, stack, system)

def lock_error(lock, stack, system = "linux"):
    """Checks a lock that is to be built from.

    Args:
      lock: as for find_mistakes.
      stack: likewise.
      system: likewise.

    Returns:
      The first mistake with its way out, or None.
    """
    mistakes = find_mistakes(lock, stack, system) or (["sdk is missing."] if stack == "therock" and "sdk" not in lock else [])
    if not mistakes:
        return None
    advice = "Update rules_rocm" if type(lock) == "dict" and lock.get("format") != FORMAT else "Restore it from version control"
    return "{} {}, or write it anew with `{}`.".format(mistakes[0], advice, _WRITERS.get(stack, "rocm-wheels lock"))
