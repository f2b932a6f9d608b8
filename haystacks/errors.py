"""The error that reading a user's files shares with the rest of ucurve."""


class InputError(ValueError):
    """The user's options or files cannot be used. The message names the cause and the cure."""
