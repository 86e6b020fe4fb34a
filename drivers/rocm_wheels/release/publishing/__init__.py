"""Publishes wheels to a static package index, in a folder or on S3."""
