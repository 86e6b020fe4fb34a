"""What Windows lacks, and how a declaration tells that it is for Windows."""

load(":settings.bzl", "flag_name")

IS_WINDOWS = Label("//rules_rocm/private:is_windows")

# AMD's SDK for Windows has no gfx94X, gfx950 or gfx125X family. It does have the older gfx908 and gfx90a.
LINUX_ONLY_PROCESSORS = ["gfx9-4-generic", "gfx942", "gfx950", "gfx1250"]

NO_JAX = "JAX has no ROCm build for Windows. Build it on Linux, which WSL can be."

_HAND_OVER = "Build //wheels:aotriton.images on Linux with the same AOTriton and {}, and name the file in ROCM_WHEELS_AOTRITON_IMAGES.".format(flag_name("gfx"))
NO_IMAGES = "AOTriton's kernel images cannot be compiled on Windows. " + _HAND_OVER

# For a rule that calls is_windows.
SYSTEM_ATTRS = {"_windows": attr.label(default = Label("@platforms//os:windows"))}

# Conditions for settings_checked that fail the analysis on Windows. On Linux, the first requires JAX's source.
HAS_JAX = Label("//rules_rocm/private/windows:has_jax")
HAS_ROOTFS = Label("//rules_rocm/private/windows:has_rootfs")

def can_build(source):
    """Returns such a condition for a project that is `linux_only`. On Linux, it requires the project's source."""
    return Label("//rules_rocm/private/windows:has_" + source)

def is_windows(ctx):
    """Returns whether the target of a rule with SYSTEM_ATTRS is for Windows."""
    return ctx.target_platform_has_constraint(ctx.attr._windows[platform_common.ConstraintValueInfo])

def system_error(*, windows, stack, isolation, compile_cache, shards, develop):
    """Checks the settings against the system. All but `windows` are the values of the flags of those names.

    Args:
      windows: whether the build is for Windows.
      stack: a name.
      isolation: a mode.
      compile_cache: a name.
      shards: a count.
      develop: a bool.

    Returns:
      A message, or None.
    """
    if not windows:
        return "{}=none is for Windows alone. Use bubblewrap or host-bubblewrap.".format(flag_name("isolation")) if isolation == "none" else None
    for name, value, allowed, reason in [
        ("isolation", isolation, ["none"], "Windows has no bubblewrap, so a build there sees the whole machine and the network"),
        ("stack", stack, ["therock"], "only AMD's wheels have an SDK for Windows"),
        ("compile_cache", compile_cache, ["ccache", "off"], "Windows builds cannot use sccache"),
        ("shards", shards, [0], "Windows builds cannot be spread over shards"),
        ("develop", develop, [False], "Windows builds have no development mode"),
    ]:
        if value not in allowed:
            return "{0} is {1}, but {2}. Pass {0}={3}. docs/guides/windows.md has the settings.".format(flag_name(name), value, reason, " or =".join([str(it) for it in allowed]))
    return None

def windows_gfx_error(targets):
    """Returns a message if a GPU target has no SDK for Windows, or None."""
    lacking = [target for target in targets if target.partition(":")[0] in LINUX_ONLY_PROCESSORS]
    return "AMD has no SDK for {} on Windows. Build for data-centre GPUs on Linux, and leave them out here.".format(", ".join(lacking)) if lacking else None

def images_error(images, aotriton, processors):
    """Checks that images from Linux fit the library that is built on Windows.

    Args:
      images: a RocmImagesInfo.
      aotriton: the RocmSourceInfo of the library.
      processors: those that the library is built for.

    Returns:
      A message, or None.
    """
    if not images.version:
        return NO_IMAGES
    if (images.version, images.commit) != (aotriton.version, aotriton.commit):
        return "the images are of AOTriton {} at \"{}\", and the library of {} at \"{}\". {}".format(images.version, images.commit, aotriton.version, aotriton.commit, _HAND_OVER)
    if sorted(images.processors) != sorted(processors):
        return "AOTriton's images are for {}, and its library for {}. {}".format(", ".join(images.processors) or "no GPU", ", ".join(processors), _HAND_OVER)
    return None

def by_system(*, linux, windows):
    """Returns a select() on the system that the build is for."""
    return select({IS_WINDOWS: windows, "//conditions:default": linux})
