"""The import check: a finished wheel must load with nothing but its declared run-time needs."""
