"""Sorting a server's errors by what can be done about them.

Both protocols share the table, since proxies and self-hosted servers answer in either with each other's words.
"""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from harness.providers.base import Failure, Kind

ANY = range(1000)
CLIENT = range(400, 500)

# The first row whose status and words both match decides. The words are sought in the whole body.
RULES: list[tuple[Kind, Any, str]] = [
    (Kind.FATAL, ANY, r"insufficient_quota|credit.balance|spend.limit|usage.limit|billing_(error|not_active|hard)"),
    (Kind.OVERFLOW, ANY, r"request.too.large|string_above_max_length|would exceed .* by itself"),
    (Kind.CROWDED, ANY, r"kv.cache|context size has been exceeded|no (available )?slot|out of memory"),
    (Kind.THROTTLED, (429,), ""),
    (Kind.OVERFLOW, ANY, r"context.(length|size|window|limit)|(prompt|input) is too long|maximum model length"),
    (Kind.OVERFLOW, ANY, r"(input|prompt|sequence).{0,60}(exceeds?|longer than|greater than)|too many (input )?tokens"),
    (Kind.OVERFLOW, (413,), ""),
    (Kind.FILTERED, CLIENT, r"content.(filter|policy|management)|ResponsibleAI|moderation|flagged|invalid_prompt"),
    (Kind.FATAL, (401, 402, 403, 404, 405), ""),
    (Kind.FATAL, CLIENT, r"api.key.(not.valid|invalid)|model_not_found|not a valid model"),
    (Kind.PASSING, (408, 409, 425), ""),
    (Kind.REJECTED, CLIENT, ""),
    (Kind.PASSING, ANY, ""),
]
_CURES = {
    401: "Check the key. A --base-url gets one only through --api-key-env.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, and --base-url (it often ends in /v1).",
}
_STATUS_OF_TYPE = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}
_WINDOW = re.compile(
    r"(?:context (?:length|size)|model length|configured limit|context limit: \d+ \+ \d+ >|tokens >|tokens allowed)"
    r"(?: is| of)?(?: only)? \(?(\d[\d,]{2,})"
)


def classify(status: int, body: str, headers: Mapping[str, str] | None = None) -> Failure:
    wait = _retry_after(headers or {})
    if status == 402 and wait is not None:  # OpenRouter's cap on what may be in flight.
        status = 429
    kind = next(kind for kind, statuses, words in RULES if status in statuses and re.search(words, body, re.I))
    window = _WINDOW.search(body) if kind is Kind.OVERFLOW else None
    message = f"HTTP {status}: {' '.join(body.split())[:600]} {_CURES.get(status, '')}".strip()
    return Failure(kind, message, retry_after=wait, window=int(window[1].replace(",", "")) if window else None)


def classify_embedded(error: object) -> Failure:
    """An error that came with status 200, in the body or in a stream."""
    fields = error if isinstance(error, dict) else {}
    if isinstance(fields.get("error"), dict):
        fields = fields["error"]
    code = str(fields.get("code"))
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_TYPE.get(code)
    return classify(status or _STATUS_OF_TYPE.get(str(fields.get("type")), 500), json.dumps(error))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None
