"""The front end for a Lambda's marshalled code."""
