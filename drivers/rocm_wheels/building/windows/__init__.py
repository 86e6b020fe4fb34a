"""The build steps for Windows. There is no sandbox: they run directly on the machine, in folders with short paths."""
