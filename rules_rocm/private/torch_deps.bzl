"""Declares what an extension of torch depends on."""

load("//rules_rocm/private/rules:torch_deps.bzl", "torch_deps")
load(":steps.bzl", "layer_labels")

def rocm_torch_deps(name, *, torch = None, packages = [], **kwargs):
    """Groups a torch with all that an extension of it needs. Put this target in the `deps` of `rocm_wheel`.

    It adds the layers that torch's headers and libraries need, and the Python packages that torch imports if it does not
    bring them. See docs/guides/packages.md#extensions-of-torch.

    Args:
      name: the target's name.
      torch: a `rocm_torch` target, a `.whl` file, or a `python_packages` repository that holds torch. By default, the one
        that `--//config:torch` names.
      packages: further `.whl` files or `python_packages` repositories. If the attribute `torch` supplies the same
        package, the version from `torch` is used.
      **kwargs: attributes that all rules have. By default the target has the tag `manual`.
    """
    torch_deps(
        name = name,
        layers = layer_labels(["math"]),
        packages = packages + [Label("@rocm_packages_runtime")],
        torch = torch or Label("//config:torch"),
        **({"tags": ["manual"]} | kwargs)
    )
