"""Makes text from a file safe to show."""


def printable(text: object) -> str:
    """One line with control characters escaped, which can neither steer a terminal nor break XML."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
