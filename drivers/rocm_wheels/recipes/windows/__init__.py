"""The recipes for Windows. Each module has the same name as the Linux recipe for that project."""
