"""Errors that a user can act on. The command line prints them as one line."""


class KerasResNetError(Exception):
    """The job could not be done; the message names the cause and the fix."""


class InputError(KerasResNetError, ValueError):
    """An argument, file or folder that the user gave cannot be used."""
