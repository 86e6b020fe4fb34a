"""The steps after a wheel is built: finishing, the import check, installing, publishing and reproducing it."""
