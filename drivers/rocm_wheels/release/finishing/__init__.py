"""Finishes a built wheel: makes it portable, stamps its version, records its provenance and gathers it into a set."""
