"""The build steps: they prepare a project's source and run its recipe to get a wheel or an install prefix."""
