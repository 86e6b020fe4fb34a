"""Finds the known names that lie nearest to a misspelt one."""

_MAX_COMPARED_LENGTH = 32
_MAX_SUGGESTIONS = 3

def _distance(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left.elems()):
        previous = row
        row = [i + 1]
        for j, b in enumerate(right.elems()):
            row.append(min(previous[j + 1] + 1, row[j] + 1, previous[j] + (0 if a == b else 1)))
    return row[-1]

def did_you_mean(value, known):
    """Returns a question that names the nearest of `known`, or "" if none is near.

    Args:
      value: what the user typed.
      known: the valid names.

    Returns:
      A sentence followed by a space, or the empty string.
    """
    typed = value[:_MAX_COMPARED_LENGTH].lower()

    # People often leave out the "gfx".
    ranked = sorted([(min([_distance(start + typed, name.lower()) for start in ("", "gfx")]), name) for name in known])
    if not ranked or ranked[0][0] > max(2, len(typed) // 3):
        return ""
    nearest = [name for distance, name in ranked if distance == ranked[0][0]]
    return "Did you mean {}? ".format(" or ".join(nearest[:_MAX_SUGGESTIONS]))
