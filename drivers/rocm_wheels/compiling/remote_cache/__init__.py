"""Reaches the remote cache that the user named, on behalf of builds that have no network."""
