"""The recipes for Windows, under the names of those for Linux."""
