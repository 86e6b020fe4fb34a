"""The recipes: for each upstream project, pure functions that return the commands and variables that build it."""
