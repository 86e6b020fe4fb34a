"""Turns GPU names, as people write them, into one canonical list of target IDs."""

load("//drivers:rocm_wheels/base/gpu_names.bzl", "likely_meant", "lookup_key", "split_names")
load("//drivers:rocm_wheels/base/gpu_table.bzl", "CHIPS", "FAMILIES", "OTHER_PRODUCTS", "PROCESSORS", "PRODUCTS")
load(":suggestions.bzl", "did_you_mean")

_MAX_LENGTH = 4096
_EXAMPLES = "Give targets (gfx942), families (gfx110X) or products (MI300X); docs/reference/settings.md#gpu-names lists them, and `run //:detect` names yours."

def _all_names():
    names = {}
    for family, kinds in FAMILIES.items():
        for kind, members in kinds.items():
            for name in [family, family + "-all", family + "-" + kind, kind + "-all"]:
                names[name] = names.get(name, []) + members
    names.update({processor: [processor] for processor in PROCESSORS})
    for table in [PRODUCTS, OTHER_PRODUCTS, CHIPS]:
        names.update({product: [processor] for processor, products in table.items() for product in products})
    return names

_NAMES = _all_names()
_MEMBERS = {lookup_key(name): members for name, members in _NAMES.items()}
_CHIPS = [lookup_key(name) for names in CHIPS.values() for name in names]

def _members(item):
    return _MEMBERS.get(lookup_key(item.partition(":")[0]))

def _features(item, processor):
    """Returns ({feature: sign}, error)."""
    supported = PROCESSORS[processor].get("features", [])
    features = {}
    for text in item.lower().split(":")[1:]:
        name = text.rstrip("+-")
        sign = text[len(name):]
        if name not in supported:
            return None, "{} has no feature \"{}\" (in \"{}\"). {}".format(
                processor,
                name,
                item,
                "It has {}.".format(" and ".join(supported)) if supported else "Write just {}.".format(processor),
            )
        if sign not in ("+", "-") or features.get(name, sign) != sign:
            return None, "\"{0}\" must give {2} one sign. Did you mean {1}:{2}+ or {1}:{2}-?".format(item, processor, name)
        features[name] = sign
    return features, None

def _refusal(item):
    name = item.partition(":")[0]
    if name.lower() in ("native", "auto"):
        return "\"{}\" would let this machine decide what the wheel runs on. {}".format(item, _EXAMPLES)
    return "\"{}\" is not a known GPU. {}{}".format(item, did_you_mean(name, likely_meant(name, _NAMES)), _EXAMPLES)

def _failure(error):
    return struct(targets = [], expansions = [], error = error)

def parse_gfx(text, llvm_version):
    """Reads a list of GPU names.

    Args:
      text: targets, target IDs, families and products, with any usual separator.
      llvm_version: the major version of the stack's compiler.

    Returns:
      A struct of `targets` (sorted target IDs), `expansions` (a line for each name that stands for
      others) and `error` (a message, or None).
    """
    if len(text) > _MAX_LENGTH:
        return _failure("the list has {} characters, over the limit of {}.".format(len(text), _MAX_LENGTH))
    items = split_names(text, _MEMBERS, _CHIPS)
    if not items:
        return _failure("no GPU is named, and this machine's own never counts. " + _EXAMPLES)
    targets = {}
    expansions = []
    first_use = {}
    for item in items:
        members = _members(item)
        if not members:
            return _failure(_refusal(item))
        if members != [item.partition(":")[0].lower()]:
            expansions.append("{} stands for {}".format(item, ", ".join(members)))
        for processor in members:
            needed = PROCESSORS[processor].get("llvm", 0)
            if needed > llvm_version:
                return _failure("{} (from \"{}\") needs LLVM {}, and this stack has LLVM {}. Leave it out, or use a newer stack.".format(processor, item, needed, llvm_version))
            features, error = _features(item, processor)
            if error:
                return _failure(error)
            target = ":".join([processor] + [name + sign for name, sign in sorted(features.items())])
            other, other_features = first_use.setdefault(processor, (target, sorted(features)))
            if other_features != sorted(features):
                return _failure("{} and {} cannot share a build: each use of a processor must state the same features. Keep one.".format(other, target))
            targets[target] = True
    return struct(targets = sorted(targets), expansions = expansions, error = None)

def sdk_error(targets, stack):
    """Checks a GPU list against the processors that an SDK has libraries for.

    Args:
      targets: canonical target IDs. A generic one names no processor, so the compiler alone decides on it.
      stack: a RocmStackInfo.

    Returns:
      A message, or None.
    """
    missing = [target for target in targets if "generic" not in target and target.partition(":")[0] not in stack.processors]
    if not (stack.processors and missing):
        return None
    way_out = "point ROCM_PATH at another ROCm" if stack.name == "local" else "lock the SDK again with these in `--gfx`"
    return "ROCm {} of the `{}` stack lacks {}. It serves {}. Change the list, or {}.".format(
        stack.rocm_version,
        stack.name,
        ", ".join(missing),
        ", ".join(stack.processors),
        way_out,
    )
