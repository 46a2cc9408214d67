"""Keras as a user's source uses it: finds its models and layers, and lowers them without running any."""

from kerasimport.interpreter.source.files import read_code
from kerasimport.scripts.architectures import architectures_for, best_of
from kerasimport.scripts.attempts import Task
from kerasimport.scripts.authors import likely_versions
from kerasimport.scripts.search import Search

__all__ = ["Search", "Task", "architectures_for", "best_of", "likely_versions", "read_code"]
