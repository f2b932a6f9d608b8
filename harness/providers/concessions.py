"""Giving way when a server refuses something that ucurve added of its own accord. The user's settings always stay."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

from harness.core.trial import Concessions


class Refusal(NamedTuple):
    complaint: str
    our_settings: Collection[str]
    cap_field: str
    earlier: Concessions


_CAP = r"max_(?:completion_|output_)?tokens"
_CEILING = re.compile(r"(?:at most|max_tokens: \d+ >|less than or equal to|valid range .{0,30}\[1,) `?(\d{1,9})")
_OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def _drop_the_settings_named(refusal: Refusal) -> dict[str, Any]:
    named = {name for name in refusal.our_settings if name in refusal.complaint}
    return {"dropped_settings": tuple(sorted({*refusal.earlier.dropped_settings, *named}))}


def _lower_or_rename_the_cap(refusal: Refusal) -> dict[str, Any]:
    if ceiling := _CEILING.search(refusal.complaint):
        return {"output_ceiling": int(ceiling[1])}
    if refusal.cap_field in refusal.complaint:
        return {"cap_field": _OTHER_CAP_FIELD.get(refusal.cap_field)}
    return {}


# One row a habit: words in the complaint, and what to concede.
HABITS: list[tuple[str, Callable[[Refusal], dict[str, Any]]]] = [
    (r"", _drop_the_settings_named),  # Temperature on reasoning models, stream_options on older servers
    (_CAP, _lower_or_rename_the_cap),
    (r"cache|content.{0,60}(string|array|list)", lambda _: {"no_cache_marks": True}),
    (r"role\W+user\W+after role\W+tool", lambda _: {"turn_after_tool": True}),  # Mistral
]


def conceding(refusal: Refusal) -> Concessions:
    changes: dict[str, Any] = {}
    for words, concede in HABITS:
        if re.search(words, refusal.complaint, re.IGNORECASE):
            changes |= concede(refusal)
    return replace(refusal.earlier, **changes)
