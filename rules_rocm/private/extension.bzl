"""Declares the repositories of the stacks. Nothing is downloaded until a build needs it."""

load("//drivers:rocm_wheels/stacks/lock_checks.bzl", "lock_error")
load("//rules_rocm/private/repositories:amd_stacks.bzl", "declare_local_stack", "declare_therock_stack")
load("//rules_rocm/private/repositories:code.bzl", "code_repository")
load("//rules_rocm/private/repositories:conda.bzl", "declare_conda_layers")
load("//rules_rocm/private/repositories:debian_stack.bzl", "declare_debian_stack")
load("//rules_rocm/private/repositories:host.bzl", "host_repository")
load("//rules_rocm/private/repositories:jax.bzl", "declare_jax")
load("//rules_rocm/private/repositories:known_packages.bzl", "declare_known_packages")
load("//rules_rocm/private/repositories:library_sources.bzl", "declare_library_sources")
load("//rules_rocm/private/repositories:logins.bzl", "hide_saved_logins")
load("//rules_rocm/private/repositories:python_packages.bzl", "python_packages", "sdist")
load("//rules_rocm/private/repositories:runtimes.bzl", "DRIVERS_PYTHON", "declare_runtimes")
load("//rules_rocm/private/repositories:sources.bzl", "source_choice")
load("//rules_rocm/private/repositories:therock.bzl", "git_source")
load("//rules_rocm/private/repositories:toolchains.bzl", "toolchains_repository")
load("//rules_rocm/private/repositories:windows.bzl", "declare_windows")
load(":names.bzl", "SOURCES")

_BYTE_ORDER_MARK = "\357\273\277"
_CONDA_LOCK = Label("//third_party/conda:lock.json")
_DEBIAN_LOCK = Label("//third_party/debian:lock.json")
_DRIVERS_LOCK = Label("//third_party/drivers:lock.json")
_DEFAULT_REQUIREMENTS = {
    "build": Label("//third_party/python:build.txt"),
    "jax": Label("//third_party/python:jax.txt"),
    "runtime": Label("//third_party/python:runtime.txt"),
}
_PYTEST = Label("//third_party/python:pytest.txt")
_STOCK_TRITON = Label("//third_party/python:triton.txt")
_NO_THEROCK_LOCK = (
    "there is no lock at {}. Write one with `./bazelw run //:lock -- --stack therock{}`; " +
    "docs/reference/locks.md lists its options."
)
_NO_JAX_LOCK = "there is no lock of JAX at {}. Write one with `./bazelw run //wheels:jax.lock FLAGS -- --ref REF`, where FLAGS are the stack and the overrides of this build; docs/guides/jax.md tells more."

def _root_tag(ctx, name):
    tags = [tag for module in ctx.modules if module.is_root for tag in getattr(module.tags, name)]
    if len(tags) > 1:
        fail("rocm.{} is used {} times. Keep one.".format(name, len(tags)))
    return tags[0] if tags else None

def _read_json(ctx, file):
    return json.decode(ctx.read(file, watch = "yes").removeprefix(_BYTE_ORDER_MARK), default = None)

def _users_lock(ctx, name):
    """Returns the lock's tag, where messages say it is, whether it may be written there, and its file or None."""
    tag = _root_tag(ctx, name)
    place = str(tag.lock) if tag else "third_party/{}/lock.json".format(name)
    file = ctx.path(tag.lock) if tag else ctx.path(Label("//:MODULE.bazel")).dirname.get_child(place)

    # Outside the root module the default place lies in a download, where nobody writes a lock.
    is_own = tag or any([module.is_root and module.name == "rules_rocm" for module in ctx.modules])
    if is_own:
        ctx.watch(file)
    return tag, place, is_own, (file if is_own and file.exists else None)

def _jax(ctx, pythons):
    _, place, is_own, file = _users_lock(ctx, "jax")
    if not file:
        way_out = "" if is_own else " Pass --output too, and name that file in MODULE.bazel with `rocm.jax(lock = ...)`."
        declare_jax(None, _NO_JAX_LOCK.format(place if is_own else "hand") + way_out, pythons)
        return
    lock = _read_json(ctx, file)
    error = lock_error(lock, "jax")
    declare_jax(None if error else lock, "{}: {}".format(place, error) if error else "", pythons)

def _amd_stack(ctx, name, system, declare, pythons):
    """A mistake in this stack's lock stops only the builds that use the stack."""

    # The lock for Windows has a tag and a folder of its own.
    lock_name = name if system == "linux" else system
    tag, place, is_own, file = _users_lock(ctx, lock_name)
    if not file:
        if name == "local" and not tag:
            return declare({}, pythons)
        if not is_own:
            return {"error": "name a lock in MODULE.bazel, with `rocm.{}(lock = ...)`.".format(lock_name)}
        return {"error": _NO_THEROCK_LOCK.format(place, "" if system == "linux" else " --system " + system)}
    lock = _read_json(ctx, file)
    error = lock_error(lock, name, system)
    return {"error": "{}: {}".format(place, error)} if error else declare(lock, pythons)

def _checked_lock(ctx, label, kind):
    lock = _read_json(ctx, label)
    error = lock_error(lock, kind)
    if error:
        fail("{}: {}".format(label, error))
    return lock

def _with_libraries(stack, libraries):
    """Adds conda-forge's libraries to a Linux stack. A layer of the stack's own keeps its name."""
    return stack if "error" in stack else stack | {"layers": libraries | stack["layers"]}

def _declare_git_source(tag):
    pins = {"": "{}@{}".format(tag.repository, tag.commit)} | tag.submodules
    rows = [{"commit": pin.rpartition("@")[2], "path": path, "repository": pin.rpartition("@")[0]} for path, pin in pins.items()]
    for row in rows:
        if len(row["commit"]) != 40 or row["commit"].strip("0123456789abcdef") or not row["repository"]:
            fail("rocm.git_source {}: \"{}\" is not a repository and a commit. Give all 40 digits of the commit.".format(tag.name, pins[row["path"]]))
    git_source(name = tag.name, source = json.encode(rows[0] | {"submodules": rows[1:]}))

def _rocm_impl(ctx):
    hide_saved_logins(ctx)
    tag = _root_tag(ctx, "debian")
    lock = _checked_lock(ctx, tag.lock if tag else _DEBIAN_LOCK, "debian")
    declare_runtimes(_read_json(ctx, _DRIVERS_LOCK))
    tag = _root_tag(ctx, "libraries")
    conda = declare_conda_layers(_read_json(ctx, _CONDA_LOCK), _checked_lock(ctx, tag.lock, "libraries")["layers"] if tag else {})
    pythons = conda.pythons
    linux = {
        "debian": declare_debian_stack(lock),
        "local": _amd_stack(ctx, "local", "linux", declare_local_stack, pythons),
        "therock": _amd_stack(ctx, "therock", "linux", declare_therock_stack, pythons),
    }
    stacks = {
        "linux": {name: _with_libraries(stack, conda.libraries) for name, stack in linux.items()},
        "windows": {"therock": _amd_stack(ctx, "therock", "windows", declare_therock_stack, pythons)},
    }
    toolchains_repository(name = "rocm_toolchains", glibcs = conda.glibcs, pythons = pythons, stacks = json.encode(stacks))
    declare_library_sources(lock)
    code_repository(name = "rocm_code")
    host_repository(name = "rocm_host")
    declare_windows()
    for source in SOURCES:
        source_choice(source)
    _jax(ctx, list(pythons))
    declare_known_packages(pythons)

    tag = _root_tag(ctx, "family_requirements")
    for use, default in _DEFAULT_REQUIREMENTS.items():
        python_packages("rocm_packages_" + use, getattr(tag, use, None) or default, pythons)
    python_packages("rocm_packages_pytest", _PYTEST, pythons)
    python_packages("rocm_packages_triton", _STOCK_TRITON, pythons)
    for module in ctx.modules:
        for tag in module.tags.python_packages:
            python_packages(tag.name, tag.requirements, pythons)
        for tag in module.tags.sdist:
            sdist(name = tag.name, python = DRIVERS_PYTHON, requirement = tag.requirement, sha256 = tag.sha256)
        for tag in module.tags.git_source:
            _declare_git_source(tag)
    return ctx.extension_metadata(reproducible = True)

def _lock_tag(stack):
    return tag_class(
        doc = "Names the `{}` stack's lock. Only the root module's choice counts.".format(stack),
        attrs = {"lock": attr.label(mandatory = True, doc = "A lock that `rocm-wheels lock` wrote.")},
    )

_family_requirements = tag_class(
    doc = "Replaces the locked requirements of the PyTorch packages and of JAX. Only the root module's choice counts.",
    attrs = {
        "build": attr.label(doc = "A locked requirements file of what the builds need."),
        "jax": attr.label(doc = "A locked requirements file of what jax and jaxlib import."),
        "runtime": attr.label(doc = "A locked requirements file of what torch and torchvision import."),
    },
)

_python_packages = tag_class(
    doc = "Makes a repository of locked wheels, for the `deps` and `build_deps` of rocm_wheel.",
    attrs = {
        "name": attr.string(mandatory = True, doc = "The repository's name; `@NAME` stands for all its wheels."),
        "requirements": attr.label(mandatory = True, doc = "A requirements file with exact versions and hashes."),
    },
)

_sdist = tag_class(
    doc = "Makes a repository of one source distribution from pip's indexes, for the `archive` of rocm_wheel.",
    attrs = {
        "name": attr.string(mandatory = True, doc = "The repository's name; `@NAME` stands for the archive."),
        "requirement": attr.string(mandatory = True, doc = "NAME==VERSION."),
        "sha256": attr.string(mandatory = True, doc = "The archive's SHA-256, in hexadecimal."),
    },
)

_git_source = tag_class(
    doc = "Makes a repository of one git commit with its submodules, for the `archive` of rocm_wheel. `rocm-wheels add` writes it.",
    attrs = {
        "commit": attr.string(mandatory = True, doc = "The commit's whole ID."),
        "name": attr.string(mandatory = True, doc = "The repository's name; `@NAME` stands for the source."),
        "repository": attr.string(mandatory = True, doc = "A URL, or OWNER/NAME on the git host."),
        "submodules": attr.string_dict(doc = "REPOSITORY@COMMIT for each submodule's path, those of submodules included."),
    },
)

rocm = module_extension(
    doc = "The ROCm toolchains, the sources of the PyTorch packages, and locked Python packages.",
    implementation = _rocm_impl,
    tag_classes = {
        "debian": _lock_tag("debian"),
        "family_requirements": _family_requirements,
        "git_source": _git_source,
        "jax": tag_class(
            doc = "Names JAX's lock. Only the root module's choice counts.",
            attrs = {"lock": attr.label(mandatory = True, doc = "A lock that //wheels:jax.lock wrote.")},
        ),
        "libraries": tag_class(
            doc = "Makes each library in a lock of conda-forge's packages a name for `layers`. Only the root module's choice counts.",
            attrs = {"lock": attr.label(mandatory = True, doc = "A lock that `--with` wrote; see docs/guides/own-project.md#system-libraries.")},
        ),
        "local": _lock_tag("local"),
        "python_packages": _python_packages,
        "sdist": _sdist,
        "therock": _lock_tag("therock"),
        "windows": tag_class(
            doc = "Names the `therock` stack's lock for Windows. Only the root module's choice counts.",
            attrs = {"lock": attr.label(mandatory = True, doc = "A lock that `rocm-wheels lock --system windows` wrote.")},
        ),
    },
)
