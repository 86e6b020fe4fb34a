"""A checkout's manifest is a JSON object. A name's value is FILE or PROGRAM and a SHA-256, or LINK and a target."""

FILE = "f"
PROGRAM = "x"
LINK = "l"

# Lies beside the manifest, where it is in no action's key, and holds the checkout's path.
LOCATION = "location"
