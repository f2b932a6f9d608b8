"""Filler text: generated prose, repeated noise, or the user's own files."""


class InputError(ValueError):
    """The user's options or files cannot be used. The message names the cause and the cure."""
