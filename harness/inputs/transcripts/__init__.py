"""The user's transcripts: lists of OpenAI's or Anthropic's messages, and Claude Code's logs.

Whatever is not sent is counted by its kind, so that the user can be told.
"""

from collections.abc import Mapping


class NoTranscriptError(ValueError):
    """The error of a file that cannot be read as transcripts. It gives the reason in a few words."""


def in_a_line(counts: Mapping[str, int]) -> str:
    """Write counts as in: images (3), thinking (12)."""
    return ", ".join(f"{kind} ({number:,})" for kind, number in counts.items())
