"""Builds a target anew under other conditions, and compares the results."""
