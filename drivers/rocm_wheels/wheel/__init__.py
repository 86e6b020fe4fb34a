"""Reads, writes and audits a wheel."""
