"""Showing text that we did not write: users' names and libraries' errors."""

import unicodedata
from collections.abc import Iterable
from typing import Any


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200]


def plain(name: str) -> str:
    """A name without what differs between two people's spellings of it. macOS stores accents apart."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def some(names: Iterable[Any], most: int = 5) -> str:
    shown, rest = (every := list(names))[:most], every[most:]
    return ", ".join(map(repr, shown)) + (f" and {len(rest)} more" if rest else "")


def number_text(number: float) -> str:
    """With all its digits, and a whole number without ".0"."""
    return repr(number + 0).removesuffix(".0")
