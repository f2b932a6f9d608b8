"""Errors are written with flags in them. For a caller in Python, those become keywords."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from harness.core.errors import InputError, MeasurementError

_is_on_the_command_line = ContextVar("is_on_the_command_line", default=False)

# A whole command stays as it is, since it is to be typed.
_COMMAND_OR_FLAG = re.compile(r"`ucurve [^`]*`|ucurve [a-z]+ --.*|(?<![\w/-])--(?P<name>[a-z][a-z-]*)")
_OF_THE_FUNCTIONS = ("pass_mark", "slice_margin", "max_trials", "unpaired")


@contextmanager
def naming_flags() -> Iterator[None]:
    """Leave the flags in errors as they are, while the block runs."""
    before = _is_on_the_command_line.set(True)
    try:
        yield
    finally:
        _is_on_the_command_line.reset(before)


@contextmanager
def naming_keywords(known_options: Callable[[], Collection[str]]) -> Iterator[None]:
    """Word the block's errors for Python. A flag that is no known option is a server's, and stays."""
    try:
        yield
    except (InputError, MeasurementError) as error:
        if not _is_on_the_command_line.get():
            error.args = (_with_keywords(str(error), {*known_options(), *_OF_THE_FUNCTIONS}),)
        raise


def _with_keywords(message: str, keywords: Collection[str]) -> str:
    def reword(found: re.Match[str]) -> str:
        name = (found["name"] or "").replace("-", "_")
        return f"`{name}`" if name in keywords else found[0]

    return _COMMAND_OR_FLAG.sub(reword, message).replace("--vary prompt", "`vary_prompt`")
