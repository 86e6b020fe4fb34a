"""Expands a release into its matrix entries: one for each stack, system, GPU family and Python."""

load(":gfx.bzl", "parse_gfx")
load(":names.bzl", "STACKS", "SYSTEMS")
load(":settings.bzl", "parse_python")
load(":suggestions.bzl", "did_you_mean")
load(":windows.bzl", "LINUX_ONLY_PROCESSORS")

_MAX_FAMILIES = 64
_MAX_NAME_LENGTH = 64

# Accept any GPU here. Each entry's targets are checked later, against its stack's own compiler.
_ANY_LLVM = 1000

# A family named `matrix` would clash with the target NAME.matrix, and a published site uses the other two as folders.
_RESERVED_NAMES = ["files", "matrix", "simple"]

def _is_texts(value):
    return type(value) == "list" and len(value) > 0 and all([type(item) == "string" for item in value])

def _is_folder_name(name):
    is_plain = not name.lower().strip("abcdefghijklmnopqrstuvwxyz0123456789-_")
    return is_plain and name[:1].isalnum() and len(name) <= _MAX_NAME_LENGTH and name.lower() not in _RESERVED_NAMES

def _read_families(families):
    """Returns ({name: target IDs}, error)."""
    pairs = [(name, name) for name in families] if type(families) == "list" else families.items() if type(families) == "dict" else []
    if not _is_texts([text for pair in pairs for text in pair]) or len(pairs) > _MAX_FAMILIES:
        return None, "`families` is {}. Give 1 to {} GPU names, as in [\"gfx94X\"], or {{\"rdna\": \"gfx110X,gfx120X\"}}.".format(repr(families), _MAX_FAMILIES)
    result = {}
    for name, gpus in pairs:
        parsed = parse_gfx(gpus, _ANY_LLVM)
        if parsed.error:
            return None, "`families`: " + parsed.error
        if not _is_folder_name(name):
            return None, "\"{}\" cannot name a family's folder. Use up to {} letters, digits, - and _, and none of {}, as in families = {{\"mine\": {}}}.".format(name, _MAX_NAME_LENGTH, ", ".join(_RESERVED_NAMES), repr(gpus))
        if name.lower() in [other.lower() for other in result]:
            return None, "`families` has \"{}\" twice, and case does not count. Keep one.".format(name)
        result[name] = parsed.targets
    return result, None

def _read_axis(key, texts, known, spell):
    """Returns (the known values that the texts stand for, error)."""
    if not _is_texts(texts):
        return None, "`{}` is {}. Give a list of one or more of {}.".format(key, repr(texts), ", ".join(known))
    values = {}
    for text in texts:
        matches = [value for value in known if spell(value) == spell(text)]
        if not matches:
            return None, "`{}` has \"{}\". {}Give one of {}.".format(key, text, did_you_mean(text, known), ", ".join(known))
        values[matches[0]] = None
    return list(values), None

def _plain(text):
    return text.strip().lower()

def _read_exclusion(excluded, axes, spellings):
    """Returns ({axis: values}, error)."""
    if type(excluded) != "dict" or not excluded:
        return None, "`exclude` has {}. Give a list of entries such as {{\"family\": \"gfx94X\", \"system\": \"windows\"}}.".format(repr(excluded))
    exclusion = {}
    for key, texts in excluded.items():
        if key not in axes:
            return None, "`exclude` has the key {}. {}The keys are {}.".format(repr(key), did_you_mean(str(key), axes), ", ".join(axes))
        exclusion[key], error = _read_axis(key, [texts] if type(texts) == "string" else texts, axes[key], spellings.get(key, _plain))
        if error:
            return None, "in `exclude`, " + error
    return exclusion, None

def _entries(axes, exclusions):
    entries = [{}]
    for key in ["stack", "system", "family", "python"]:
        entries = [entry | {key: value} for entry in entries for value in axes[key]]
    is_excluded = lambda item: any([all([item[key] in values for key, values in it.items()]) for it in exclusions])
    entries = [struct(wheels = [wheel for wheel in axes["wheel"] if not is_excluded(entry | {"wheel": wheel})], **entry) for entry in entries]
    return [entry for entry in entries if entry.wheels]

def _failure(error):
    return struct(entries = [], error = error, families = {})

def read_matrix(*, wheels, families, pythons, systems, exclude, locked_pythons, spell_label = str):
    """Reads the attributes of rocm_release.

    Args:
      wheels: see rocm_release.
      families: see rocm_release.
      pythons: see rocm_release.
      systems: see rocm_release.
      exclude: see rocm_release.
      locked_pythons: the stack's versions, the default first.
      spell_label: gives the same value for all spellings of a label.

    Returns:
      A struct of `error` (a message, or None), `families` ({name: target IDs}) and `cells`, each a struct of
      `stack`, `system`, `family`, `python` and `wheels`.
    """
    if not _is_texts(wheels):
        return _failure("`wheels` is {}. Give a plain list of wheel targets, as in [\":wheel\"].".format(repr(wheels)))
    targets, error = _read_families(families)
    if error:
        return _failure(error)
    spellings = {"python": lambda text: parse_python(text, locked_pythons)[0], "wheel": spell_label}
    axes = {"family": list(targets), "stack": STACKS}
    for key, texts, known in [("python", locked_pythons[:1] if pythons == None else pythons, locked_pythons), ("system", systems, SYSTEMS), ("wheel", wheels, wheels)]:
        axes[key], error = _read_axis(key + "s", texts, known, spellings.get(key, _plain))
        if error:
            return _failure(error)
    exclusions = []
    for excluded in exclude if type(exclude) == "list" else [exclude]:
        exclusion, error = _read_exclusion(excluded, axes, spellings)
        if error:
            return _failure(error)
        exclusions.append(exclusion)

    entries = _entries(axes, exclusions)
    if not entries:
        return _failure("`exclude` leaves nothing to build. Remove or narrow an entry.")
    for entry in entries:
        lacking = [target for target in targets[entry.family] if target.partition(":")[0] in LINUX_ONLY_PROCESSORS]
        if lacking and entry.system == "windows":
            return _failure("ROCm for Windows lacks {}. Add {{\"family\": \"{}\", \"system\": \"windows\"}} to `exclude`.".format(", ".join(lacking), entry.family))
    return struct(entries = entries, error = None, families = targets)
