"""Declares the repositories of conda-forge's packages: the baselines, the Pythons, and the libraries that wheels bundle."""

load("//drivers:rocm_wheels/stacks/library_table.bzl", "SYSTEM_LIBRARIES")
load(":therock.bzl", "therock_layer")

DEFAULT_PYTHON = "3.13"

def conda_layer(name):
    return "@rocm_conda_{}//:layer".format(name)

def _versions(lock, prefix):
    return {name.removeprefix(prefix): conda_layer(name) for name in lock["layers"] if name.startswith(prefix)}

def _declare_layer(name, packages):
    files = [
        {key: package[key] for key in ("kind", "path", "sha256", "unpacked_kib")} |
        {"file": package["path"].rpartition("/")[2], "package": {key: package[key] for key in ("name", "version")}}
        for package in packages
    ]
    therock_layer(name = "rocm_conda_" + name, files = json.encode(files))
    return conda_layer(name)

def declare_conda_layers(lock, users_layers):
    """Declares a repository for each layer.

    Args:
      lock: decoded third_party/conda/lock.json.
      users_layers: the `layers` of the user's lock of libraries.

    Returns:
      A struct of `pythons`, with the default first, `glibcs` and `libraries`. Each is {version or name: its layer's label}.
    """
    for name, packages in lock["layers"].items():
        _declare_layer(name, packages)
    users = {name: _declare_layer("user_" + name, packages) for name, packages in users_layers.items()}
    return struct(
        glibcs = _versions(lock, "glibc"),
        libraries = {name: conda_layer(name) for name in SYSTEM_LIBRARIES} | users,
        pythons = {DEFAULT_PYTHON: None} | _versions(lock, "python"),
    )
