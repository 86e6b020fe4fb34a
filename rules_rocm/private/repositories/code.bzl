"""Works out from the drivers' imports which files each module needs, so that an edit reruns only the affected steps.

A module needs the modules that it imports, and the files that it names in double quotes by a path relative to itself.
"""

_PACKAGE = "rocm_wheels"
_SUFFIXES = (".bzl", ".c", ".css", ".html", ".js", ".py", ".sh", ".txt")
_MAX_DEPTH = 8

def _list_files(top):
    """Returns {path from the package's parent: path object}. Starlark has no recursion."""
    files, folders = {}, {_PACKAGE: top}
    for _ in range(_MAX_DEPTH):
        entries = {name + "/" + entry.basename: entry for name, folder in folders.items() for entry in folder.readdir(watch = "yes")}
        files |= {name: entry for name, entry in entries.items() if name.endswith(_SUFFIXES)}
        folders = {name: entry for name, entry in entries.items() if name not in files and entry.basename != "__pycache__" and entry.is_dir}
    return files

def _imported(text):
    """Returns the paths, without suffix, of all that may be a module in the text's `from` statements."""
    paths = []
    for statement in text.split("from " + _PACKAGE)[1:]:
        module, _, names = statement.partition(" import ")
        names = names[1:].partition(")")[0] if names.startswith("(") else names.partition("\n")[0]
        folder = _PACKAGE + module.replace(".", "/")
        paths += [folder] + [folder + "/" + name.strip().partition(" ")[0] for name in names.split(",")]
    return paths

def _direct_needs(name, text, files):
    """Returns those of `files` that a module needs directly, given its path and its text."""
    folder, _, base = name.rpartition("/")
    package = folder.rpartition("/")[0] if base == "__init__.py" else folder
    candidates = [package + "/__init__.py"] + [path + suffix for path in _imported(text) for suffix in [".py", "/__init__.py"]]
    candidates += [folder + "/" + part for part in text.split('"') if part.endswith(_SUFFIXES)]
    return [path for path in candidates if path in files]

def _all_needs(name, needs):
    """Returns a file and all that it needs, given the direct needs of each module."""
    found, pending = {name: None}, [name]
    for _ in needs:
        if not pending:
            break
        new = {path: None for each in pending for path in needs.get(each, []) if path not in found}
        found |= new
        pending = list(new)
    return sorted(found)

def _code_repository_impl(ctx):
    files = _list_files(ctx.path(Label("//drivers:BUILD.bazel")).dirname.get_child(_PACKAGE))
    needs = {name: _direct_needs(name, ctx.read(path, watch = "yes"), files) for name, path in files.items() if name.endswith(".py")}
    modules = [name for name in sorted(needs) if not name.endswith("/__init__.py")]
    code = {name[len(_PACKAGE) + 1:-len(".py")].replace("/", "."): _all_needs(name, needs) for name in modules}
    ctx.file("code.bzl", "CODE = {}\n".format(json.encode(code)))
    ctx.file("BUILD.bazel", "")

code_repository = repository_rule(
    doc = "`code.bzl` has CODE, which lists the files of each module of rocm_wheels by the module's name.",
    implementation = _code_repository_impl,
)
