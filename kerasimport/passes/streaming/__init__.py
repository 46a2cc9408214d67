"""Runs a sequence model chunk by chunk, carrying what it remembers as explicit states."""

from kerasimport.passes.streaming.rewriting import streaming_network

__all__ = ["streaming_network"]
