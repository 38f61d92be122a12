"""Showing text that we did not write: users' names and libraries' errors."""


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200]
