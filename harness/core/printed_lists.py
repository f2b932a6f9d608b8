"""Lists that Python or numpy has printed into a spreadsheet's cell."""

import ast
import re
from typing import Any

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# numpy prints an array with no commas, and wraps it in array(…) when it lies inside a dict.
_STRINGS_WITH_NO_COMMA = re.compile(rf"({_STRING})(\s*(?=['\"]))?", re.DOTALL)
_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL)


def read_printed(text: str) -> Any:
    """It raises what `ast.literal_eval` raises."""
    without_arrays = _ARRAY.sub(r"\1", text.strip())
    return ast.literal_eval(_STRINGS_WITH_NO_COMMA.sub(_with_comma, without_arrays))


def _with_comma(string: re.Match[str]) -> str:
    return string[1] if string[2] is None else f"{string[1]}, "
