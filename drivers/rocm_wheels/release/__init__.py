"""What happens to a built wheel: it is finished, imported, installed and published."""
