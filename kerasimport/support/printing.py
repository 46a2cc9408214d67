"""Makes text for people to read."""


def printable(text: object) -> str:
    """One line with control characters escaped, which can neither steer a terminal nor break XML."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
