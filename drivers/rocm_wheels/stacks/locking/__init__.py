"""Locks and fetches what the therock and local stacks hold: AMD's SDK, and sources from git."""
