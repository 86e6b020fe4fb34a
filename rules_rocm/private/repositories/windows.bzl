"""Repositories that only builds for Windows use. On another system they serve for analysis alone."""

load(":drivers.bzl", "ask_driver", "is_absolute", "on_windows", "watch_driver")
load(":host.bzl", "variable")

MACHINE_LAYER = "@rocm_windows_machine//:layer"

_REQUIREMENTS = Label("//third_party/python:windows.txt")
_IMAGES_VARIABLE = "ROCM_WHEELS_AOTRITON_IMAGES"
_PACKAGE = 'package(default_visibility = ["//visibility:public"])\n'

def _load(file, rule):
    return "load({}, {})\n".format(repr(str(Label("//rules_rocm/private/rules:" + file))), repr(rule))

def _find_python(ctx):
    # A `python` that is not installed may be the Microsoft Store's placeholder, which fails here.
    for name, options in (("python.exe", []), ("py.exe", ["-3"])):
        program = ctx.which(name)
        if program and not ctx.execute([program] + options + ["-I", "-c", "import tomllib, venv; from tarfile import data_filter"]).return_code:
            return [program] + options
    fail("the drivers need Python 3.11.4 or later, and PATH has no such python.exe or py.exe. Install one from python.org.")

def _runtime_impl(ctx):
    ctx.file("requirements.txt", ctx.read(_REQUIREMENTS, watch = "yes"), executable = False)

    # On another system this text is the missing file's name, so Bazel shows it when an action is about to run.
    python = "a build for Windows runs only on Windows"
    if on_windows(ctx):
        python = "Scripts/python.exe"
        install = ["-I", "-m", "pip", "install", "--no-input", "--only-binary=:all:", "--require-hashes", "-r", "requirements.txt"]
        for command in (_find_python(ctx) + ["-I", "-m", "venv", "."], [ctx.path(python)] + install):
            result = ctx.execute(command)
            if result.return_code:
                fail("cannot install the drivers' packages. Check `pip config list`.\n" + result.stderr)

    # Actions on Windows have no sandbox and see the whole venv, so only its requirements need to be in their keys.
    ctx.file("BUILD.bazel", _PACKAGE + 'filegroup(name = "start_program", srcs = [{}])\nfilegroup(name = "files", srcs = ["requirements.txt"])\n'.format(repr(python)))

_runtime = repository_rule(implementation = _runtime_impl, configure = True)

def _libuv_version(ctx):
    folder = variable(ctx, "libuv_ROOT")
    if not folder:
        return "none"
    header = ctx.path(folder).get_child("include/uv/version.h") if is_absolute(folder) else None
    if not header or not header.exists:
        fail("libuv_ROOT is {}, which holds no include/uv/version.h. Give the absolute path of an installed libuv, or unset it.".format(repr(folder)))
    lines = [[word for word in line.strip().split(" ") if word] for line in ctx.read(header, watch = "yes").splitlines()]
    return ".".join([words[2] for words in lines if len(words) == 3 and words[1] in ("UV_VERSION_MAJOR", "UV_VERSION_MINOR", "UV_VERSION_PATCH")])

def _machine_impl(ctx):
    versions = [variable(ctx, name).strip("\\") or "none" for name in ("VCToolsVersion", "WindowsSDKVersion")]
    installed = "MSVC {}, Windows SDK {}, libuv {}".format(versions[0], versions[1], _libuv_version(ctx))
    ctx.file("layer.json", json.encode_indent({"archives": [], "files": {}, "installed": installed, "links": {}}), executable = False)
    ctx.file("BUILD.bazel", _load("toolchain.bzl", "rocm_layer") + _PACKAGE + 'rocm_layer(name = "layer", manifest = "layer.json")\n')

_machine = repository_rule(
    doc = "Puts the versions of what a wheel takes from the machine in the actions' keys. The folders stay out; see host.bzl.",
    implementation = _machine_impl,
)

def _images_impl(ctx):
    file = ctx.getenv(_IMAGES_VARIABLE, "").strip().strip('"')
    attributes = {"name": "images"}
    if file:
        if not is_absolute(file):
            fail("{} is {}. Give it an absolute path.".format(_IMAGES_VARIABLE, repr(file)))
        ctx.watch(file)
        watch_driver(ctx, "building/aotriton/hand_over.py")
        attributes |= ask_driver(ctx, "building.aotriton.hand_over", [file], _IMAGES_VARIABLE) | {"archive": "images.tar"}
        ctx.symlink(file, "images.tar")
    call = "linux_images({})\n".format(", ".join(["{} = {}".format(name, repr(value)) for name, value in attributes.items()]))
    ctx.file("BUILD.bazel", _load("windows.bzl", "linux_images") + _PACKAGE + call)

_images = repository_rule(implementation = _images_impl)

def declare_windows():
    _runtime(name = "rocm_windows_runtime")
    _machine(name = "rocm_windows_machine")
    _images(name = "rocm_windows_images")
