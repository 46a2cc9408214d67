"""What the options for reading may be set to. The command line lists these without loading any reader."""

from kerasimport.dialects import imagenet

ONE_COLUMN = "\x1f"  # As a delimiter: a control character that no text holds.
DELIMITERS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " ", "none": ONE_COLUMN}
RESIZE_METHODS = ("nearest", "bilinear", "bicubic", "lanczos", "crop")
SCALINGS = ("unit", *imagenet.MODES)
BACKGROUNDS = ("white", "black", "none")
MATRIX_MODES = ("binary", "count", "freq", "tfidf")
SIDES = ("pre", "post")
