"""Keras as a user's source uses it: finds its models and layers, and lowers them without running any."""

from kerasimport.interpreter.source.files import read_code
from kerasimport.scripts.attempts import Task
from kerasimport.scripts.authors import likely_versions
from kerasimport.scripts.search import Search

__all__ = ["Search", "Task", "likely_versions", "read_code"]
