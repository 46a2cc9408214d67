"""Keras as a user's source uses it: finds its models and layers, and lowers them without running any."""

from kerasimport.interpreter.source.files import read_code
from kerasimport.scripts.attempts import Task
from kerasimport.scripts.readings import find_model

__all__ = ["Task", "find_model", "read_code"]
