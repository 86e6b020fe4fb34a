"""Judges what a source tree says that it needs, as rocm_wheels/stacks/source_needs.py words it."""

# The build environment has these, even if the list of Python packages does not.
_ALWAYS_THERE = ["build", "packaging", "setuptools", "wheel"]

# Their versions are known only in part, as 3.12 or 13, and each has its own way out.
_TOOLS = {
    "Clang": "Use a newer ROCm, or an older revision of {project}.",
    "GCC": "Use an older revision of {project}, as with `rocm-wheels lock --source {project}=REF`.",
    "Python": "Change --//config:python.",
}
_TORCH = "Use revisions of torch and {project} that go together. `rocm-wheels lock --torch-ref REF` pins such a set."
_PACKAGE = (
    "Lock a revision with that requirement, by `rocm-wheels lock --source {project}=REF`, or name a list of your own " +
    "with `rocm.family_requirements(build = ...)`."
)
_MOST_NUMBERS = 6

def _numbers(version):
    rest = version.lstrip("0123456789.")
    return [int(part) for part in version[:len(version) - len(rest)].split(".") if part]

def _holds(name, found, operator, limit):
    length = len(_numbers(found)) if name in _TOOLS else _MOST_NUMBERS
    found, bound = [(_numbers(version) + [0] * length)[:length] for version in (found, limit)]
    if name in _TOOLS and [number for number in _numbers(limit)[length:] if number] and found == bound:
        return True
    return {"<": found < bound, "<=": found <= bound, "==": found == bound, ">=": found >= bound}[operator]

def versions_of_wheels(file_names):
    """Returns {project: version}, given the names of files of which some are wheels."""
    parts = [name.split("-") for name in file_names if name.endswith(".whl")]
    return {it[0].lower().replace("_", "-").replace(".", "-"): it[1] for it in parts if len(it) > 1}

def needs_error(project, needs, versions, *, follows_torch):
    """Finds the first need that a build does not meet.

    Args:
      project: one of SOURCES.
      needs: RocmSourceInfo.needs.
      versions: the version of each package and tool that the build has. A tool that it lacks is not used.
      follows_torch: whether it is built after torch. Only then is a missing package refused. Some trees name packages
        that they never import, and an earlier build fails at once without one that it does import.

    Returns:
      A message, or None.
    """
    for need in needs:
        name, operator, limit = (need.split(" ") + ["", ""])[:3]
        way_out = _TOOLS.get(name, _TORCH if name == "torch" else _PACKAGE).format(project = project)
        if name in versions:
            if operator and not _holds(name, versions[name], operator, limit):
                return "the build of {} requires {}, and has {} {}. {}".format(project, need, name, versions[name], way_out)
        elif follows_torch and name not in _TOOLS and name not in _ALWAYS_THERE:
            return "the build of {} requires {}, and does not have it. {}".format(project, need, way_out)
    return None
