"""Writing to a terminal. Text from users and models must reach it as text, never as markup or control codes."""

import re

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Give text with its control codes written out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def make_console(*, stderr: bool = False) -> Console:
    """Make a console that reads no markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # A log has no edge to wrap at.
        console.width = max(console.width, 140)
    return console


def say(console: Console, text: str = "", style: str = "") -> None:
    """Print a line as plain text."""
    console.print(Text(inert(text), style), soft_wrap=True)
