"""Recognises a container by its content, and reads it safely. It knows nothing of what layers compute."""
