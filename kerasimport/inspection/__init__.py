"""Describes a model file, whether or not it can be imported: as data, as text and as a drawing."""
