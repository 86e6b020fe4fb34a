"""Merges AOTriton's library and its kernel images for each GPU, which separate actions build."""
