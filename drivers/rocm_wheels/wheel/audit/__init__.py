"""Checks on finished wheels."""
