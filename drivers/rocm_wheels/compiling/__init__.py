"""The compile cache, the job limit and their records."""
