"""Errors that a user can act on. The command line prints them as one line."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class KerasResNetError(Exception):
    """The job could not be done; the message names the cause and the fix."""


class InputError(KerasResNetError, ValueError):
    """An argument, file or folder that the user gave cannot be used."""


def check_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | Real | None) or value not in choices:
        raise InputError(f"{argument}={value!r} is not one of {', '.join(map(repr, choices))}")


def check_number(
    argument: str,
    value: Any,
    least: float = 0,
    most: float = math.inf,
    *,
    whole: bool = False,
    ends: str = "[]",
) -> None:
    """`ends` says, as in an interval's notation, whether `least` and `most` themselves are allowed."""
    fits = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    barred = [end for end, mark in zip((least, most), ends, strict=True) if mark in "()"]
    if not (fits and least <= value <= most) or value in (*barred, math.inf):
        low = f"above {least}" if ends[0] == "(" else f"from {least}"
        high = "" if most == math.inf else f" to {'under ' if ends[1] == ')' else ''}{most}"
        raise InputError(f"{argument}={value!r} must be a {'whole ' if whole else ''}number {low}{high}")


def positive(argument: str, value: Any) -> int:
    check_number(argument, value, 1, whole=True)
    return int(value)
