"""Decides which GPU targets get flash and memory-efficient attention, whose kernels are AOTriton's."""

load("//drivers:rocm_wheels/base/aotriton_table.bzl", "PACKS")

_FLAG = "--//config:flash_attention"
_FEATURE = "flash and memory-efficient attention"

# The first torch that uses a processor's kernels, where that came later than the kernels.
_FIRST_TORCH = {"gfx1152": (2, 11, 0), "gfx1153": (2, 11, 0)}

# The AOTriton versions that each torch builds with, since AOTriton's C++ interface changes. A row applies from its
# torch version until the next row's.
_PAIRS = {
    (2, 7, 0): struct(oldest = (0, 9, 0), too_new = (0, 10, 0), text = "0.9"),
    (2, 8, 0): struct(oldest = (0, 9, 0), too_new = None, text = "0.9 or later"),
    (2, 9, 0): struct(oldest = (0, 10, 0), too_new = None, text = "0.10 or later"),
    (2, 11, 0): struct(oldest = (0, 11, 2), too_new = None, text = "0.11.2 or later"),
}

def _members(packs):
    return sorted([processor for members in packs.values() for processor in members])

ALL_PROCESSORS = sorted({processor: True for packs in PACKS.values() for processor in _members(packs)})

def _numbers(text):
    """Returns (major, minor, patch) of a version such as 0.10b or 2.13.0a0, or None."""
    text = text.strip().removeprefix("v")
    rest = text.lstrip("0123456789.")
    parts = text[:len(text) - len(rest)].removesuffix(".").split(".")
    if len(parts) < 2 or not all(parts):
        return None
    return tuple([int(part) for part in parts + ["0"]][:3])

def _dotted(version):
    return ".".join([str(number) for number in version]).removesuffix(".0")

def _row(table, version):
    rows = [row for first, row in table.items() if first <= version]
    return rows[-1] if rows else None

def packs_by_processor(aotriton_version):
    """Returns the pack of each processor that this AOTriton has kernels for."""
    packs = _row(PACKS, _numbers(aotriton_version) or (0, 0, 0)) or {}
    return {processor: pack for pack, members in packs.items() for processor in members}

def _processor(target):
    return target.partition(":")[0]

def aotriton_targets(targets, aotriton_version):
    """Splits a target list by what one AOTriton release has kernels for.

    Args:
      targets: target IDs. A generic one is never served: AOTriton picks kernels by the GPU's own name.
      aotriton_version: such as "0.11.2b". One newer than the table counts as its newest.

    Returns:
      A struct of `served` (sorted processors, without features), `unserved` (target IDs) and `error`
      (a message, or None).
    """
    version = _numbers(aotriton_version)
    packs = _row(PACKS, version) if version else None
    if not packs:
        fault = "is older than {}, the first that can be built here".format(_dotted(PACKS.keys()[0])) if version else "is not a version such as 0.11.2b"
        return struct(served = [], unserved = list(targets), error = "AOTriton \"{}\" {}. Lock another AOTriton.".format(aotriton_version, fault))
    members = _members(packs)
    asked = [_processor(target) for target in targets]
    return struct(
        served = [processor for processor in members if processor in asked],
        unserved = [target for target in targets if _processor(target) not in members],
        error = None,
    )

def unbuildable(aotriton_version, obstacle):
    """Returns (why an AOTriton with this RocmSourceInfo.obstacle cannot be built, the way out)."""
    return "AOTriton {} {}".format(aotriton_version, obstacle), "Pin an AOTriton before 0.14 with `rocm-wheels lock --source aotriton=REF`"

def _obstacle(torch_version, aotriton_version, has_triton, aotriton_obstacle, lacks_images):
    """Returns (why no target can have AOTriton's kernels, how to fix that), or None."""
    if not aotriton_version:
        return "this stack has no AOTriton", "Use a stack whose lock holds AOTriton"
    if aotriton_obstacle:
        return unbuildable(aotriton_version, aotriton_obstacle)
    if lacks_images:
        return "Windows needs AOTriton's images from a Linux build", "Name them in ROCM_WHEELS_AOTRITON_IMAGES"
    if not has_triton:
        return "this stack has no Triton", "Use a stack whose lock holds Triton"
    torch, aotriton = _numbers(torch_version), _numbers(aotriton_version)
    if not torch:
        return "torch's version \"{}\" cannot be read".format(torch_version), "Give the lock a version such as 2.9.1"
    if not aotriton:
        return "AOTriton's version \"{}\" cannot be read".format(aotriton_version), "Give the lock a version such as 0.11.2b"
    oldest = PACKS.keys()[0]
    if aotriton < oldest:
        return "AOTriton {} is older than {}".format(aotriton_version, _dotted(oldest)), "Lock a newer torch"
    pair = _row(_PAIRS, torch)
    if pair and (aotriton < pair.oldest or (pair.too_new and aotriton >= pair.too_new)):
        return "torch {} does not build with AOTriton {}".format(torch_version, aotriton_version), "Lock AOTriton " + pair.text
    return None

def _why_not(target, torch_version, aotriton_version):
    """Returns why this target cannot have AOTriton's kernels, or None."""
    processor = _processor(target)
    if processor.endswith("-generic"):
        return "AOTriton has no kernels for generic targets, only for processors that are named"
    if not aotriton_targets([target], aotriton_version).served:
        later = [first for first, packs in PACKS.items() if processor in _members(packs) and first > _numbers(aotriton_version)]
        return "AOTriton {} has no kernels for it{}".format(aotriton_version, " ({} has)".format(_dotted(later[0])) if later else "")
    if _numbers(torch_version) < _FIRST_TORCH.get(processor, (0, 0, 0)):
        return "it needs torch {}, and this is {}".format(_dotted(_FIRST_TORCH[processor]), torch_version)
    return None

def decide_attention(setting, targets, torch_version, aotriton_version, has_triton, aotriton_obstacle = "", lacks_images = False):
    """Decides whether torch is built with AOTriton, and for which processors.

    Args:
      setting: "auto", "on" or "off".
      targets: target IDs.
      torch_version: such as "2.13.0a0".
      aotriton_version: such as "0.11.2b", or "" if the stack has no AOTriton.
      has_triton: whether the stack builds Triton.
      aotriton_obstacle: AOTriton's RocmSourceInfo.obstacle.
      lacks_images: whether this is a Windows build that has neither released nor given images for every target.

    Returns:
      A struct of `on`, `served` (sorted processors, none when off), `lines` (the decision for each target),
      `features` (the same, for RocmAttentionInfo) and `error` (a message, or None).
    """
    if setting not in ("auto", "on", "off"):
        return struct(on = False, served = [], lines = [], features = [], error = "{} is \"{}\". Give auto, on or off.".format(_FLAG, setting))
    obstacle = (_FLAG + " is off", None) if setting == "off" else _obstacle(torch_version, aotriton_version, has_triton, aotriton_obstacle, lacks_images)
    reasons = {target: obstacle[0] if obstacle else _why_not(target, torch_version, aotriton_version) for target in targets}
    served = sorted({_processor(target): True for target, reason in reasons.items() if not reason})
    lines = [
        "{}: no {}: {}".format(target, _FEATURE, reason) if reason else "{}: {} from AOTriton {}".format(target, _FEATURE, aotriton_version)
        for target, reason in reasons.items()
    ]
    features = [
        {"enabled": not reason, "name": _FEATURE, "reason": reason or "from AOTriton " + aotriton_version, "target": target}
        for target, reason in reasons.items()
    ]
    error = None
    if setting == "on" and not served:
        if not obstacle:
            usable = [processor for processor in ALL_PROCESSORS if not _why_not(processor, torch_version, aotriton_version)]
            causes = "; ".join(["{}: {}".format(target, reason) for target, reason in reasons.items()])
            obstacle = "no target can have it ({})".format(causes), "Add one of {} to --//config:gfx".format(", ".join(usable))
        error = "{0} is on, but {1}. {2}, or pass {0}=auto to build without it.".format(_FLAG, *obstacle)
    return struct(on = bool(served), served = served, lines = lines, features = features, error = error)
