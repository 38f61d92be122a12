"""Showing names that users chose."""


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
