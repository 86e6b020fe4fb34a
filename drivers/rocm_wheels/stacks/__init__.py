"""Locks, fetches and inspects the inputs of a build. A "stack" is one choice of ROCm SDK, with its sources."""
