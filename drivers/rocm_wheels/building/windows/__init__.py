"""Where steps run on Windows. There is no sandbox: they run on the machine itself, in folders with short paths."""
