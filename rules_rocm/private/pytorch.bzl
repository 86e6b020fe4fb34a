"""Declares the wheels of torch and its companion packages, built from the stack's sources or the user's checkouts."""

load("//drivers:rocm_wheels/base/projects.bzl", "PROJECTS")
load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:finish.bzl", "wheel_set")
load("//rules_rocm/private/rules:gpu_targets.bzl", "checked_gpu_targets")
load("//rules_rocm/private/rules:install.bzl", "wheel_install")
load("//rules_rocm/private/rules:outlook.bzl", "set_outlook")
load(":names.bzl", "SOURCES")
load(":steps.bzl", "downloads_of", "label_text", "layer_labels", "of_source", "private_step", "settings_checked")
load(":suggestions.bzl", "did_you_mean")
load(":wheel.bzl", "recipe_wheel")
load(":windows.bzl", "HAS_ROOTFS", "by_system", "can_build")

# They take hours, so //... leaves them out.
_COMMON = {"tags": ["manual"], "visibility": ["//visibility:public"]}
_OTHERWISE = "//conditions:default"

# The projects that NAME.install removes. They belong to an older torch: they pin it, or put files in its folder or in
# Triton's.
_REPLACED = ["amd-torch-device-*", "amd-torchvision-device-*", "pytorch-triton*", "torchaudio", "torchvision", "triton", "triton-rocm", "triton-xpu"]

def _decision(name):
    return Label("//rules_rocm/private/pytorch:" + name)

def _list_if(condition, items):
    return select({condition: items, _OTHERWISE: []})

def _by_torch_source(*, debian, upstream):
    return select({of_source("pytorch", "is_debian"): debian, _OTHERWISE: upstream})

def _locked_wheel(name, *, source, prepare, build, finish, **kwargs):
    """Declares a wheel whose version is stamped. `prepare`, `build` and `finish` are further attributes of those steps."""
    info = of_source(source, "info")
    precedes_torch = PROJECTS[source].get("precedes_torch")
    needs = {"needs_of": info, "torch_source": None if precedes_torch or source == "pytorch" else of_source("pytorch", "info")}
    recipe_wheel(
        name,
        source = {"locked_source": source} | prepare,
        build = needs | {"info": info, "options_from_source": {"version": "release"}, "own_build_deps": [of_source(source, "wheels")]} | build,
        finish = {"shared_across": ["gfx"] if precedes_torch else [], "sources": [info], "stamp": Label("//rules_rocm/private:stamp")} | finish,
        conditions = [can_build(source) if PROJECTS[source].get("linux_only") else of_source(source, "is_present")] + ([] if precedes_torch else [_decision("settings_suit_torch")]),
        **(_COMMON | kwargs)
    )

def rocm_torch(name, *, build_deps, deps, triton = None, copy_only_patterns = [], **kwargs):
    """Builds torch from the stack's source, or from the checkout that `--override_repository=pytorch=DIR` names.

    Debian's source is built with Debian's patches, with the rules' patches for HIP 7, and with separate builds of the
    third-party libraries that Debian removes from it. Upstream's source gets flash attention from
    `--//config:aotriton`. `NAME.python` and `NAME.install` are as for `rocm_wheel`.

    Args:
      name: the target's name.
      build_deps: the Python packages that its build needs, as for `rocm_wheel`.
      deps: the Python packages that it imports, as for `rocm_wheel`.
      triton: the Triton target that upstream's torch depends on. It is used only if the stack has Triton's source.
      copy_only_patterns: as for `rocm_torch_package`.
      **kwargs: attributes that all rules have. By default the target is public, and has the tag `manual`.
    """
    uses_aotriton = _decision("torch_uses_aotriton")

    # Upstream's torch has these libraries as submodules.
    layers = layer_labels(["torch"]) + _by_torch_source(debian = [Label("//rules_rocm/private/libraries")], upstream = [])
    _locked_wheel(
        name,
        source = "pytorch",
        recipe = {of_source("pytorch", "is_debian"): "debian_torch", _OTHERWISE: "torch"},
        gpu_libraries = by_system(linux = ["torch/lib/libtorch_hip.so"], windows = ["torch/lib/torch_hip.dll"]),
        layers = ["torch"],
        deps = deps + _list_if(_decision("torch_uses_triton"), [triton] if triton else []),
        prepare = {
            # The recipe for upstream's source reads the first of these files and writes the second.
            "copy_only_patterns": copy_only_patterns + _by_torch_source(debian = [], upstream = ["!torch/__init__.py", "!torch/_rocm_init.py"]),
            "patches": _by_torch_source(debian = [Label("//third_party/debian:pytorch_patches")], upstream = []),
            "series": _by_torch_source(debian = "debian/patches/series", upstream = ""),
            # It forces the local version +debian.
            "skip_series_patches": ["2000-version.patch"],
        },
        build = {
            "archives": select({uses_aotriton: {"aotriton": _decision("aotriton_for_torch")}, _OTHERWISE: {}}),
            "build_deps": build_deps,
            "env_flag": Label("//config:torch_env"),
            "layers": layers,
        },
        finish = {
            "attention": _decision("attention"),
            "layers": layers,
            "partial_gpu_libraries": _by_torch_source(debian = [], upstream = ["torch/lib/*"]),
            "sources": [of_source("pytorch", "info")] + _list_if(uses_aotriton, [of_source("aotriton", "info")]),
        },
        **kwargs
    )

def rocm_torch_package(
        name,
        *,
        source,
        gpu_libraries,
        partial_gpu_libraries = [],
        deps = [],
        build_deps = [],
        import_deps = [],
        layers = [],
        copy_only_patterns = [],
        foreign_plugins = [],
        **kwargs):
    """Builds one of torch's companion packages from the stack's source, or from a checkout of it.

    The wheel's version is stamped, and it requires the exact version of each stamped wheel among its `deps`.
    `NAME.python` and `NAME.install` are as for `rocm_wheel`.

    Args:
      name: the target's name.
      source: the project, by the name that `--override_repository` uses for it, such as `"vision"`.
      gpu_libraries: as for `rocm_wheel`.
      partial_gpu_libraries: patterns for the wheel's members that may hold GPU code for only some of the requested targets.
      deps: as for `rocm_wheel`.
      build_deps: as for `rocm_wheel`.
      import_deps: as for `rocm_wheel`.
      layers: as for `rocm_wheel`.
      copy_only_patterns: patterns for those Python files of a checkout that the build only copies; see
        docs/guides/editing.md#python-files. `*` matches `/` too, and a pattern that starts with `!` makes an exception.
      foreign_plugins: as for `rocm_wheel`.
      **kwargs: attributes that all rules have. By default the target is public, and has the tag `manual`.
    """
    companions = [each for each in SOURCES if each not in ("aotriton", "pytorch")]
    if source not in companions:
        fail("{}: there is no companion package \"{}\". {}They are {}.".format(label_text(name), source, did_you_mean(source, companions), ", ".join(companions)))
    _locked_wheel(
        name,
        source = source,
        recipe = source,
        gpu_libraries = gpu_libraries,
        layers = layers,
        deps = deps,
        prepare = {"copy_only_patterns": copy_only_patterns},
        build = {"archives": downloads_of(source) if PROJECTS[source].get("has_downloads") else {}, "build_deps": build_deps},
        finish = {"foreign_plugins": foreign_plugins, "import_deps": import_deps, "partial_gpu_libraries": partial_gpu_libraries},
        **kwargs
    )

def rocm_torch_set(name, *, torch, packages):
    """Gathers torch and its companion packages in one folder, and fails unless pip could install them together.

    If torch is Debian's and there is no source for Triton, as by default, the folder also contains PyPI's Triton.
    `NAME.install` installs the set in your environment, and `NAME.python` runs Python with it. The targets are public,
    and have the tag `manual`.

    Args:
      name: the target's name.
      torch: a `rocm_torch` target.
      packages: `{source: its rocm_torch_package target}`. One is left out if the stack lacks its source.
    """
    wheels = [torch] + _list_if(_decision("takes_stock_triton"), [Label("@rocm_packages_triton")])
    for source, wheel in packages.items():
        wheels += select({of_source(source, "is_absent"): [], _OTHERWISE: [wheel]})
    checked = settings_checked([Label("//rules_rocm/private:gpu_targets_are_valid"), _decision("settings_suit_torch")])
    sources = [of_source(source, "info") for source in ["pytorch"] + list(packages)]
    sources += _list_if(_decision("torch_uses_aotriton"), [of_source("aotriton", "info")])
    compiled_images = select({_decision("compiles_images"): _decision("aotriton_compiled_targets"), _OTHERWISE: None})
    set_outlook(name = name + ".outlook", checked = checked, compiled_images = compiled_images, sources = sources, **private_step(_COMMON))
    wheel_set(name = name, checked = checked, outlook = name + ".outlook", wheel = label_text(name), wheels = wheels, **_COMMON)
    checked += select({HAS_ROOTFS: []})
    wheel_install(name = name + ".install", checked = checked, wheel = name, replaces = _REPLACED, **_COMMON)
    wheel_python(name = name + ".python", checked = checked, wheel = name, devices = Label("@rocm_toolchains//:devices"), gpu_targets = checked_gpu_targets(), **_COMMON)
