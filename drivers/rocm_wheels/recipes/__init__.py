"""Pure functions that say how each upstream project is built."""
