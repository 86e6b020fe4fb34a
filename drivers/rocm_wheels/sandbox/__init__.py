"""The locked root, and running commands inside it."""
