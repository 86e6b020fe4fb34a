"""Declares the repositories of conda-forge's lock: the baselines, the Pythons, and the C libraries that wheels bundle."""

load(":therock.bzl", "therock_layer")

DEFAULT_PYTHON = "3.13"

def conda_layer(name):
    return "@rocm_conda_{}//:layer".format(name)

def _versions(lock, prefix):
    return {name.removeprefix(prefix): conda_layer(name) for name in lock["layers"] if name.startswith(prefix)}

def declare_conda_layers(lock):
    """Declares a repository for each layer.

    Args:
      lock: decoded third_party/conda/lock.json.

    Returns:
      A struct of `pythons`, with the default first, and `glibcs`. Each is {version: its layer's label}.
    """
    for name, packages in lock["layers"].items():
        files = [
            {key: package[key] for key in ("kind", "path", "sha256", "unpacked_kib")} |
            {"file": package["path"].rpartition("/")[2], "package": {key: package[key] for key in ("name", "version")}}
            for package in packages
        ]
        therock_layer(name = "rocm_conda_" + name, files = json.encode(files))
    return struct(glibcs = _versions(lock, "glibc"), pythons = {DEFAULT_PYTHON: None} | _versions(lock, "python"))
