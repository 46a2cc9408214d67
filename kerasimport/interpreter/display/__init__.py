"""Shows a program as Python, for people to read. No result depends on it."""
