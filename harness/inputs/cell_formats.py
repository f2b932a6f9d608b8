"""The text that a spreadsheet shows for a value, given the format of its cell."""

import re
from decimal import Decimal
from typing import NamedTuple

from xlfmt import format_value

_DIGITS_KEPT = 15  # A spreadsheet keeps no more of a number.
_LEAST_IN_FULL = 1e-9
_GENERAL = ("general", "@")
# The built-in dates that follow the settings of the computer on which the workbook is opened.
_LOCAL_DATES = {14, 22, *range(27, 37), *range(50, 59)}
_SYSTEM_FORMAT = re.compile(r"\[\$-(?:F[48]00|x-sys)", re.IGNORECASE)
# In a language's number, a last byte of 09 is English. Digits before the last four choose a calendar or a script.
_NOT_IN_ENGLISH = re.compile(r"\[\$-(?!(?:0*1?0?[0-9a-f]{1,2}09|en\b[^\]]*)\])", re.IGNORECASE)
_LOCAL_PART_OF_A_DATE = re.compile(r"mmm|ddd|aaa|am/pm|\bg+e|[dmy]/", re.IGNORECASE)
_OTHER_NUMERALS = re.compile(r"\[(?:DBNum|NatNum|\$-[0-9a-f]{7,8}\])", re.IGNORECASE)
# xlfmt drops the stop of a format such as "d. mmmm", so one that is not inside quotes is given as a literal.
_STOP_IN_A_DATE = re.compile(r"""(?<=[dmy])\.(?=[^"]*(?:"[^"]*"[^"]*)*$)""", re.IGNORECASE)
_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)|Err:\d{3}")


class Unreadable(NamedTuple):
    """A cell whose text is not known for sure. It is refused only if its column is used."""

    what: str
    cure: str = "Format the cell as text, and type it as it should be read."


UNKNOWN_FORMAT = Unreadable("a number or a date whose format cannot be read")


def error_cell(shown: str) -> Unreadable:
    """Stand for a cell that shows an error, such as #N/A."""
    return Unreadable(f"the error {shown}", "Mend its formula, or type the value.")


def exported_cell(text: str) -> str | Unreadable:
    """Give the text of a cell of a CSV file, unless it is what a spreadsheet writes for an error."""
    return error_cell(text) if _ERROR.fullmatch(text) else text


def shown_number(number: float, format_id: int, code: str | None, counts_from_1904: bool) -> str | Unreadable:
    """Give the text of a number or a date. `format_id` tells Excel's built-in formats apart."""
    if format_id in _LOCAL_DATES or _SYSTEM_FORMAT.search(code or ""):
        return Unreadable("a date or a time that each computer shows in its own way")
    if code is None or _is_in_another_language(code):
        return UNKNOWN_FORMAT
    if abs(number) >= 10**_DIGITS_KEPT and "E+" not in code.upper():
        return Unreadable(f"a number of more than the {_DIGITS_KEPT} digits that a sheet keeps")
    if code.lower() in _GENERAL:
        return _in_full(number)
    try:
        shown = format_value(_as_kept(number), _STOP_IN_A_DATE.sub(r"\\.", code), counts_from_1904)
    except (ValueError, ArithmeticError):
        return UNKNOWN_FORMAT
    return UNKNOWN_FORMAT if shown.startswith("###") else " ".join(shown.split())


def decorated_text(text: str, code: str | None) -> str | None:
    """Give what a format such as "ID-"@ makes of a text. None if it adds nothing."""
    if code is None or "@" not in code:
        return None
    shown: str = format_value(text, code).strip()
    return None if shown == text.strip() else str(shown)


def _is_in_another_language(code: str) -> bool:
    is_a_foreign_date = _NOT_IN_ENGLISH.search(code) and _LOCAL_PART_OF_A_DATE.search(code)
    return bool(is_a_foreign_date or _OTHER_NUMERALS.search(code))


def _as_kept(number: float) -> Decimal:
    return Decimal(f"{number:.{_DIGITS_KEPT}g}")


def _in_full(number: float) -> str | Unreadable:
    """A number with no format is read as it was typed. One that was worked out, such as 100/3, has no such text."""
    kept = _as_kept(number)
    if kept % 1 and len(kept.as_tuple().digits) >= _DIGITS_KEPT - 1:
        what = f"the number {kept}, which is rounded to fit its column"
        return Unreadable(what, "Give the cell a format with a fixed number of decimals.")
    return f"{kept:E}" if 0 < abs(number) < _LEAST_IN_FULL else f"{kept:f}"
