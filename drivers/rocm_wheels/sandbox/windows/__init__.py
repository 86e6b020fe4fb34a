"""Where commands run on Windows: on the machine itself, in folders with short names."""
