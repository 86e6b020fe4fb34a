"""The checks that all kinds of lock file share. Each returns an error message, or None."""

_FORMAT = 1

def first_error(lock, content_error, command = "rocm-wheels lock"):
    """Finds the first mistake in a lock.

    Args:
      lock: decoded JSON, or None if it could not be decoded.
      content_error: checks a lock of the right format.
      command: what writes such a lock.

    Returns:
      A message with its way out, or None.
    """
    if type(lock) == "dict" and lock.get("format") != _FORMAT:
        return "the lock's format is {}, and this rules_rocm reads format {}. Update rules_rocm, or write the lock anew with `{}`.".format(repr(lock.get("format")), _FORMAT, command)
    error = content_error(lock) if type(lock) == "dict" else "this is not a JSON object in UTF-8."
    return error and "{} Restore it from version control, or write it anew with `{}`.".format(error, command)

def shape_error(value, example, where):
    """Checks that a table has an example's keys, with values of the same types.

    Args:
      value: what the lock holds.
      example: a table.
      where: the value's place, for the message.

    Returns:
      A message, or None.
    """
    if type(value) != "dict":
        return "{} must be a table.".format(where)
    for key, like in example.items():
        if type(value.get(key)) != type(like):
            return "\"{}\" in {} must be of the type {}, and is {}.".format(key, where, type(like), repr(value.get(key)))
    return None

def digest_error(value, length, what):
    if len(value) != length or value.strip("0123456789abcdef"):
        return "{} is \"{}\", not {} hexadecimal digits.".format(what, value, length)
    return None
