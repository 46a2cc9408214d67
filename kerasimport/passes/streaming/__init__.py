"""Runs a sequence model chunk by chunk, carrying what it remembers as explicit states."""
