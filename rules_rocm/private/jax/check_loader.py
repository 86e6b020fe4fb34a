"""Checks that JAX finds its installed ROCm plugin. JAX looks it up by name, and only warns if that fails."""

import importlib
import importlib.metadata
import importlib.util
import sys

WAY_OUT = "It does not know this ROCm's major version, or cannot load the plugin. Use a newer JAX, or an older ROCm."


def main() -> str | None:
    loaders = importlib.metadata.entry_points(group="jax_plugins")
    if not loaders:
        return "no wheel of the set has an entry point in jax_plugins, so JAX would not find its ROCm back end."
    for entry in loaders:
        plugin = f"jax_rocm{entry.module.rpartition('xla_rocm')[2]}_plugin"
        if getattr(entry.load(), "rocm_plugin_extension", None) is None:
            return f"{entry.module} does not find {plugin}, so no GPU kernel would be registered. {WAY_OUT}"
        # Before 0.6, jax itself imports the kernels.
        if importlib.util.find_spec("jaxlib.plugin_support"):
            support = importlib.import_module("jaxlib.plugin_support")
            if support.import_from_plugin("rocm", "_linalg") is None:
                return f"jaxlib does not find {plugin}, so no GPU kernel would be registered. {WAY_OUT}"
    return None


if __name__ == "__main__":
    sys.exit(main())
