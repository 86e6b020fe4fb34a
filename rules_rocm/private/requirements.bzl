"""The step by which `rocm-wheels build` and `add` learn what a project asks for only when its build runs."""

load(":steps.bzl", "build_step", "label_text", "layer_labels", "prepare_step", "private_step")

def asked_requirements(name, *, archive, metadata, patches = [], layers = [], **attributes):
    """Declares NAME.tar, which holds the answer of rocm_wheels/recipes/requirements.py.

    Args:
      name: the start of the targets' names.
      archive: see rocm_wheel.
      metadata: whether to ask what the wheel will require, too.
      patches: see rocm_wheel.
      layers: see rocm_wheel.
      **attributes: `deps`, `build_deps`, `env` and `config_settings` of rocm_wheel.
    """
    shared = {"common": private_step({}), "layers": layer_labels(layers), "recipe": "requirements", "wheel": label_text(name)}
    prepare_step(name, archives = [archive], patches = patches, **shared)
    build_step(
        name,
        outs = [".tar"],
        source = name + ".prepared",
        # Many a setup.py needs some GPU list, but none chooses its requirements by it.
        fixed_gpu_targets = ["gfx942"],
        options = {"metadata": str(metadata)},
        **(shared | attributes)
    )
