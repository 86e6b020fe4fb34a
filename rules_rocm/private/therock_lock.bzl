"""Finds the mistakes in a lock of the `therock` or `local` stack."""

load(":lock_checks.bzl", "digest_error", "first_error", "shape_error")
load(":names.bzl", "SOURCES")
load(":suggestions.bzl", "did_you_mean")

_SDK = {"compiler": [], "devices": {}, "family": "", "kind": "", "llvm": 0, "math": [], "targets": [], "version": ""}
_SDK_FILE = {"file": "", "kind": "", "sha256": "", "unpacked_kib": 0}
_SOURCE = {"commit": "", "downloads": {}, "ref": "", "repository": "", "submodules": [], "version": ""}
_SUBMODULE = {"commit": "", "path": "", "repository": ""}
_DOWNLOAD = {"file": "", "kind": "", "path": "", "sha256": ""}

_LOWER = "abcdefghijklmnopqrstuvwxyz0123456789"
_NAME = _LOWER + _LOWER.upper() + "._+!-"

def _first(errors):
    return ([error for error in errors if error] + [None])[0]

def _choice_error(value, known, what):
    if value in known:
        return None
    return "{} is {}. {}Known: {}.".format(what, repr(value), did_you_mean(str(value), known), ", ".join(known))

def _table_error(value, example, where):
    """Reports an unknown key before a missing one: a misspelt key causes both, and the first message helps more."""
    keys = value.keys() if type(value) == "dict" else []
    return _first([_choice_error(key, example.keys(), "a key in " + where) for key in keys]) or shape_error(value, example, where)

def _is_inside(path):
    return not [part for part in path.split("/") if part in ("", ".", "..")]

def _path_error(path, what):
    return None if _is_inside(path) else "{} is \"{}\", not a relative path without \"..\".".format(what, path)

def _version_error(version, what):
    if not version[:1].isdigit() or version.strip(_LOWER + ".+!") or not version.partition(".")[2][:1].isdigit():
        return "the version of {} is \"{}\", not a version such as 7.13.0.".format(what, version)
    return None

def _file_error(file, example, where):
    error = _table_error(file, example, "an entry of " + where)
    if error:
        return error
    name = file["file"]
    if not name[:1].isalnum() or name.strip(_NAME):
        return "a file of {} is \"{}\", not a plain file name.".format(where, name)
    return digest_error(file["sha256"], 64, "the sha256 of " + name)

def _bare(text):
    return "".join([character for character in text.lower().elems() if character in _LOWER])

def _project(file):
    return file["file"].partition("-")[0].lower().replace("_", "-")

def _sdk_file_error(sdk, file, where):
    error = _file_error(file, _SDK_FILE, where)
    if error:
        return error
    name = file["file"]
    if sdk["kind"] == "tarball":
        kind = "sdk-tarball"
        agrees = not name.startswith("therock-dist-") or _bare(sdk["version"]) in _bare(name)
    else:
        kind = "sdk-wheel" if name.endswith(".whl") else "sdk-sdist"
        agrees = name.removesuffix(".tar.gz").lower().split("-")[1:2] == [sdk["version"]]
    if file["kind"] != kind:
        return "the kind of {} is \"{}\", and must be \"{}\" in an SDK of the kind \"{}\".".format(name, file["kind"], kind, sdk["kind"])
    if not agrees:
        return "the SDK's version is {}, but {} is of another version.".format(sdk["version"], name)
    if file["unpacked_kib"] < 0:
        return "the unpacked_kib of {} is {}, below zero.".format(name, file["unpacked_kib"])
    return None

def _parts_error(sdk):
    """Checks that the parts, each sound by itself, make up an SDK."""
    if sdk["kind"] == "tarball":
        is_one_file = len(sdk["compiler"]) == 1 and not sdk["math"] and not sdk["devices"]
        return None if is_one_file else "an SDK of the kind \"tarball\" has one file, in \"compiler\"."
    libraries = "rocm-sdk-libraries" + ("-" + sdk["family"].lower() if sdk["family"] else "")
    needs = [("compiler", sdk["compiler"], project) for project in ("rocm", "rocm-sdk-core", "rocm-sdk-devel")]
    needs.append(("math", sdk["math"], libraries))
    for target in [] if sdk["family"] else sdk["targets"]:
        needs.append(("devices: " + target, sdk["devices"].get(target, []), "rocm-sdk-device-" + target))
    for where, files, project in needs:
        if project not in [_project(file) for file in files]:
            return "the SDK's \"{}\" lacks the file of {}.".format(where, project)
    return _first([_choice_error(target, sdk["targets"], "a key in the SDK's devices") for target in sdk["devices"]])

def _sdk_error(sdk):
    error = _table_error(sdk, _SDK, "the SDK")
    error = error or _choice_error(sdk["kind"], ["wheels", "tarball"], "the SDK's kind") or _version_error(sdk["version"], "the SDK")
    if error:
        return error
    if sdk["llvm"] < 1:
        return "the SDK's llvm is {}, not a major version.".format(sdk["llvm"])

    # An SDK may serve processors that are newer than gpu_table.bzl.
    for target in sdk["targets"] or [None]:
        if type(target) != "string" or not target.startswith("gfx") or target.strip(_LOWER + "-"):
            return "the SDK's targets are {}, not a list of processors such as \"gfx942\".".format(sdk["targets"])
    groups = {"compiler": sdk["compiler"], "math": sdk["math"]} | {"devices: " + key: files for key, files in sdk["devices"].items()}
    names = []
    for group, files in groups.items():
        where = "the SDK's \"{}\"".format(group)
        if type(files) != "list":
            return "{} must be a list of files.".format(where)
        for file in files:
            error = _sdk_file_error(sdk, file, where)
            if error or file["file"] in names:
                return error or "{} is listed twice.".format(file["file"])
            names.append(file["file"])
    return _parts_error(sdk)

def _commit_error(entry, where):
    repository = entry["repository"]
    scheme, is_url, rest = repository.partition("://")
    if is_url:
        is_sound = scheme in ("https", "http", "ssh", "git", "file") and rest and not rest.startswith("-")
        if scheme.startswith("http") and "@" in rest.partition("/")[0]:
            return "the repository of {} holds a login, which belongs in ~/.netrc.".format(where)
    else:
        is_on_host = _is_inside(repository) and not repository.strip(_NAME + "/")
        is_sound = not repository.startswith("-") and (is_on_host or (":" in repository and "@" in repository.partition(":")[0]))
    if not is_sound:
        return "the repository of {} is \"{}\", neither OWNER/NAME nor a git URL.".format(where, repository)
    return digest_error(entry["commit"], 40, "the commit of " + where)

def _source_error(name, source):
    where = "the source " + name
    optional = {"obstacle": ""} if type(source) == "dict" and "obstacle" in source else {}
    error = _choice_error(name, SOURCES, "a source's name") or _table_error(source, _SOURCE | optional, where)
    error = error or _commit_error(source, where) or _version_error(source["version"], where)
    if error:
        return error
    paths = []
    for submodule in source["submodules"]:
        error = _table_error(submodule, _SUBMODULE, "a submodule of " + name)
        error = error or _path_error(submodule["path"], "the path of a submodule of " + name)
        error = error or _commit_error(submodule, "the submodule {} of {}".format(submodule["path"], name))
        if error or submodule["path"] in paths:
            return error or "the submodule {} of {} is listed twice.".format(submodule["path"], name)
        paths.append(submodule["path"])
    for kind, file in source["downloads"].items():
        error = _choice_error(kind, ["llvm", "json"], "a download of " + name) or _file_error(file, _DOWNLOAD, "the downloads of " + name)
        error = error or _choice_error(file["kind"], [kind], "the kind of " + file["file"]) or _path_error(file["path"], "the path of " + file["file"])
        if error:
            return error
    return None

def _content_error(lock, name):
    stack, system = ("therock", "windows") if name == "windows" else (name, "linux")
    if lock.get("system", "linux") != system:
        return "the lock is for the system {}, and is used for \"{}\".".format(repr(lock.get("system", "linux")), system)
    if lock.get("stack") != stack:
        return "the lock is of the stack {}, and is used for \"{}\".".format(repr(lock.get("stack")), stack)
    example = {"format": 0, "sources": {}, "stack": ""} | ({"sdk": {}} if stack == "therock" else {}) | ({"system": ""} if name == "windows" else {})
    error = _table_error(lock, example, "the lock") or (_sdk_error(lock["sdk"]) if stack == "therock" else None)
    return error or _first([_source_error(*source) for source in lock["sources"].items()])

def therock_lock_error(lock, stack):
    """Returns the first mistake in decoded JSON, or None. `stack` may be "windows", for `therock` on that system."""
    return first_error(lock, lambda table: _content_error(table, stack))
