"""Makes torch bring the kernels of ROCm's libraries, which AMD's multi-arch index keeps in a package for each GPU."""

from collections.abc import Sequence

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.stacks.locking.gpus import members
from rocm_wheels.wheel.metadata import Metadata, name_and_version

# AMD's wheels of these take extras such as device-gfx942. Ours hold all their own GPU code, so the extras add nothing.
_WITH_EXTRAS = ("torch", "torchvision")


def require_device_packages(metadata: Metadata, sdk: Sdk, gfx: Sequence[str]) -> None:
    is_multi_arch = sdk.site_packages and "ROCM_SDK_TARGET_FAMILY" not in sdk.environment
    if not is_multi_arch or name_and_version(metadata.file_name)[0] not in _WITH_EXTRAS:
        return
    # A generic target stands for the processors that run its code.
    processors = {it for target in gfx for it in members(target.partition(":")[0])}
    extras = [f"device-{processor}" for processor in sorted(processors)]
    metadata.provide_extras([*extras, "device-all"])
    for requirement in metadata.requirements():
        if extras and requirement.name == "rocm" and "libraries" in requirement.extras:
            metadata.require([f"rocm[{','.join(extras)}]{requirement.specifier}"])
