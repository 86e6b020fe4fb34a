"""What every other package uses: errors, files, JSON, HTTP, the machine's settings and the names of GPUs."""
