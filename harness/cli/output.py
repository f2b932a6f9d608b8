"""Standard output is for results. Everything else goes to standard error."""

import io
import json
import logging
import sys
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from rich.console import Console

from harness.report.console import make_console, say

if TYPE_CHECKING:
    from harness.core.review import Review


class Exit(IntEnum):
    """The exit codes."""

    DONE = 0
    MISSED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


EXIT_OF_VERDICT: dict[str | None, Exit] = {
    None: Exit.DONE,
    "pass": Exit.DONE,
    "regression": Exit.MISSED,
    "fault": Exit.MISSED,
    "inconclusive": Exit.INCOMPLETE,
}


@cache
def side_console() -> Console:
    """Give the one console of standard error, so that notes print above the progress bar and not through it."""
    return make_console(stderr=True)


def tell(text: str, style: str = "") -> None:
    """Print a line on standard error."""
    say(side_console(), text, style)


def complain(text: str, code: Exit) -> NoReturn:
    """Print an error, and exit with the code."""
    tell(text, "red")
    raise SystemExit(code)


def print_json(document: object) -> None:
    """Print a document on standard output, as strict JSON."""
    print(json.dumps(document, indent=1, allow_nan=False))


def show_review(review: "Review", markdown: bool, as_json: bool = False) -> None:
    """Print a review on standard output, in the form that the user chose."""
    from harness.report.markdown import as_markdown  # Not needed for --help.
    from harness.report.terminal import print_review

    if as_json:
        print_json(review.to_dict())
    elif markdown:
        print(as_markdown(review))
    else:
        print_review(make_console(), review)


def tell_the_verdict(review: "Review", opening: str = "") -> None:
    """Print only a review's verdict and its reason, on standard error."""
    tell(opening + review.verdict_in_words().text, "green" if review.verdict == "pass" else "red")


class Notes(logging.Handler):
    """A log handler that shows each note on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage(), "yellow")


class _Pipe(io.FileIO):
    """When the reader has gone, as `head` does, the rest of the output is dropped and the work goes on."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def survive_closed_pipes() -> None:
    """Make both output streams outlast a reader that has gone, and a console that lacks some character."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, "replace", line_buffering=True))
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # Some consoles have no τ.
