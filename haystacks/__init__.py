"""Filler text: generated prose, repeated noise, or the user's own files."""


class InputError(ValueError):
    """The error of options or files that cannot be used. The message names the cause and the cure."""
