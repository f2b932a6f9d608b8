"""Standard output is for results. Everything else goes to standard error."""

import json
import logging
import sys
from enum import IntEnum
from functools import cache
from typing import NoReturn

from rich.console import Console

from harness.report.console import make_console, say


class Exit(IntEnum):
    DONE = 0
    MISSED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


@cache
def side_console() -> Console:
    """One console, so that notes print above the progress bar and not through it."""
    return make_console(stderr=True)


def tell(text: str, style: str = "") -> None:
    say(side_console(), text, style)


def complain(text: str, code: Exit) -> NoReturn:
    tell(text, "red")
    sys.exit(int(code))


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage(), "yellow")
