"""Numbers and lists as they appear in a sentence or a table."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from harness.core.record import Miss
from harness.stats.intervals import Estimate

_MOST_LISTED = 4
_JSON_BODY = re.compile(r'\[?\{\s*".*\}\]?', re.DOTALL)
_MESSAGE = re.compile(r'"(?:message|error|detail)": ?"((?:[^"\\]|\\.)+)')
T = TypeVar("T")

MISSES = {
    Miss.NO_CALL: "no call",
    Miss.CALL_IN_TEXT: "a call left in the text",
    Miss.WRONG_TOOL: "the wrong tool",
    Miss.WRONG_ARGUMENTS: "wrong arguments",
    Miss.MALFORMED_ARGUMENTS: "malformed arguments",
}


def _with_interval(value: Estimate, form: str, joint: str = "–") -> str:
    if value.estimate is None:
        return "–"
    low, high = ("" if bound is None else format(bound, form).removesuffix("%") for bound in (value.low, value.high))
    if low and high:
        return f"{value.estimate:{form}} ({low}{joint}{high})"
    if low == f"{value.estimate:{form}}".removesuffix("%"):
        return f"at least {value.estimate:{form}}"
    if low:
        return f"{value.estimate:{form}} (at least {low})"
    if high:
        return f"{value.estimate:{form}} (under {high})"
    return "not determined"


def percent(value: Estimate) -> str:
    """Write a share with its interval: 85% (80–89)."""
    return _with_interval(value, ".0%")


def small_percent(value: Estimate) -> str:
    """Write a tiny share with the decimals that it needs: 0.42% (0.31–0.55)."""
    form = ".2%" if (value.estimate or 0) >= 0.001 else ".4%"
    is_bare = value.estimate is not None and value.low is None
    return f"{value.estimate:{form}}" if is_bare else _with_interval(value, form)


def out_of_a_hundred(value: Estimate) -> str:
    """Write a share as a benchmark's score: 85.2 (80.1–89.0)."""
    return _with_interval(value, ".1%").replace("%", "")


def number(value: Estimate) -> str:
    """Write a number with its interval: 0.12 (0.08–0.19)."""
    return _with_interval(value, ",.0f" if (value.estimate or 0) > 5 else ".2f")


def figure(value: float | None, unit: str = "") -> str:
    """Write a measurement to at least three digits, or nothing if there is none."""
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def points(value: Estimate) -> str:
    """Write a difference in points, with its interval: -4.0 (-7.5 to +0.5)."""
    return _with_interval(value, "+.1%", " to ").replace("%", "")


def share(value: float) -> str:
    """Write a share in percent, with a decimal only if it has one: 85.6%."""
    return f"{round(value * 100, 1):g}%"


def cap(amount: float) -> str:
    """Write a cap to two significant digits, as a flag takes it."""
    rounded = float(f"{amount:.2g}")
    return str(math.ceil(rounded)) if rounded >= 10 else f"{rounded:g}"


def size(length: int | None, unit: str) -> str:
    """Write a length with its unit: 8,000 tokens."""
    return "the one length" if length is None else f"{length:,} {unit}"


def sizes(lengths: Sequence[int | None], unit: str) -> str:
    """Write some lengths with their unit, or only their range if they are many."""
    known = [length for length in lengths if length is not None]
    if not known:
        return size(None, unit)
    if len(known) > _MOST_LISTED:
        return f"{len(known)} lengths from {known[0]:,} to {known[-1]:,} {unit}"
    return f"{listed([f'{length:,}' for length in known])} {unit}"


def cells(places: Sequence[Mapping[str, Any]]) -> str:
    """Write where some cells lie, each of which has a task, a length and a unit: needle at 8,000 tokens."""
    lengths: dict[tuple[str, str], set[int]] = defaultdict(set)
    for place in places:
        lengths[place["task"], place["unit"]].add(int(place["length"] or 0))
    tasks: dict[str, list[str]] = defaultdict(list)
    for (task, unit), own in lengths.items():
        tasks[sizes([length or None for length in sorted(own)], unit)].append(task)
    return "; ".join(f"{listed(names)} at {place}" for place, names in tasks.items())


def listed(names: Sequence[str]) -> str:
    """Write a list as a sentence has it: a, b and c. A long one is cut short."""
    if len(names) > _MOST_LISTED + 1:
        return f"{', '.join(names[:_MOST_LISTED])} and {len(names) - _MOST_LISTED} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun: 1 trial, 2 trials."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def reach(length: Estimate, longest: int, unit: str) -> str:
    """Write an effective length with its interval. `longest` is the longest length that was measured."""
    if length.estimate is None:
        return "none" if length.high is not None else "not established"
    likeliest = f"{length.estimate:,.0f} {unit}"
    if length.high is not None:
        start = f"{length.low:,.0f} to" if length.low else "under"
        return f"{likeliest} (95%: {start} {length.high:,.0f})"
    if length.low == longest:
        return f"at least {likeliest}, the longest measured"
    doubt = f"95%: at least {length.low:,.0f}" if length.low else "the trials are too few to be sure"
    if length.estimate < longest:
        return f"{likeliest}, and perhaps more" + ("" if length.low == length.estimate else f" ({doubt})")
    return f"likely {likeliest} or more, the longest measured ({doubt})"


def depth(fraction: float) -> str:
    """Write a depth in percent."""
    return f"{fraction * 100:.3g}%"


def short(length: float) -> str:
    """Write a length in brief: 128k."""
    if length >= 999_500:
        return f"{length / 1e6:.3g}M"
    return f"{length / 1e3:.3g}k" if length >= 1e3 else f"{length:g}"


def answers(expected: str | list[str]) -> str:
    """Write a trial's answers, with bars between them."""
    return expected if isinstance(expected, str) else " | ".join(expected)


def shortened(text: str, characters: int) -> str:
    """Cut a text to so many characters, and mark the cut."""
    return text if len(text) <= characters else text[:characters] + "…"


def in_brief(text: str, characters: int) -> str:
    """Cut a text to so many characters, on one line."""
    return shortened(" ".join(text.split()), characters)


def without_json(error: str) -> str:
    """Give an error with only the message of the JSON body that it quotes."""
    body = _JSON_BODY.search(error)
    message = body and _MESSAGE.search(body[0])
    if not body or not message:
        return error
    words = re.sub(r'\\(["\\/])', r"\1", message[1]).replace("\\n", " ").strip()
    after = error[body.end() :]
    return error[: body.start()] + words + ("." if after and words[-1:] not in ".!?" else "") + after


def in_minutes(seconds: float) -> str:
    """Write a time that is only roughly known."""
    minutes = round(seconds / 60)
    if seconds < 45:
        return "under a minute"
    return f"about {count(minutes, 'minute')}" + (f" ({minutes / 60:.1f} hours)" if minutes >= 120 else "")


def dollars(amount: float | None) -> str:
    """Write an amount in USD, with more decimals if it is small."""
    if amount is None:
        return "unknown"
    if 0 < abs(amount) < 0.001:
        return f"${amount:.6f}"
    return f"${amount:,.2f}" if abs(amount) >= 0.1 else f"${amount:.4f}"


def evenly_spread(things: Sequence[T], most: int) -> list[T]:
    """Pick at most so many things to show, the first and the last among them."""
    picks = {round(step * (len(things) - 1) / (most - 1)) for step in range(most)}
    return [things[pick] for pick in sorted(picks)]
