"""Lists and copies a developer's checkout, without ever writing to it."""
