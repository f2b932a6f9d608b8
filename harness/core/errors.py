"""The two ways in which ucurve gives up. Both carry a message meant for the user."""

from haystacks.errors import InputError

__all__ = ["InputError", "MeasurementError"]


class MeasurementError(RuntimeError):
    """The input was fine, but the model could not be measured: a rejected key, a spent budget, a full disk."""
