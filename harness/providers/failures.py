"""How a request ended: by the reason that a reply gives, or by an error, and what can be done about each.

Both protocols share the tables, since proxies and self-hosted servers answer in either with each other's words.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from harness.core.trial import Concessions, Reply
from harness.providers.base import Failure, Kind

ANY = range(1000)
CLIENT = range(400, 500)
_TURNED_AWAY = (*CLIENT, 503, 529)
_A_VERY_LONG_WAIT = 1e9


class Rule(NamedTuple):
    """The statuses and words by which one kind of error is known."""

    kind: Kind
    statuses: Container[int]
    words: str
    advice: str = ""


_RAISE_THE_CAP = "Raise --max-output-tokens above the thinking budget."
_RESPONSES = "This needs OpenAI's Responses API. Give the model as responses:NAME."
_LONGER_TURNS = "The service takes no more messages. For the built-in chat, --turn-sentences 8 makes far fewer."
_BODY_LIMIT = (
    "The request has more bytes than the server, or a proxy before it, accepts. "
    "Raise that limit (in nginx, client_max_body_size), or use shorter lengths."
)
_RATE_LIMIT = "One prompt is more than the account's tokens a minute. Raise that limit, or use shorter lengths."

# One row a habit. The first whose status and words both match decides. The words are sought in the whole body.
RULES = [
    Rule(Kind.FATAL, ANY, r"insufficient_quota|credit.balance|spend.limit|usage.limit|billing_(error|not_active|hard)"),
    Rule(Kind.FATAL, (429,), r"per.?day|daily", "The day's quota is spent. Run the same command when it is renewed."),
    Rule(Kind.FATAL, CLIENT, r"max_tokens.{0,40}greater than.{0,20}budget_tokens", _RAISE_THE_CAP),  # Anthropic
    Rule(Kind.FATAL, CLIENT, r"(use|only \w+ (in|on|via|through)) (the )?/?(v1/responses|responses api)", _RESPONSES),
    Rule(Kind.OUTPUT_SPENT, CLIENT, r"could not finish the message because max_tokens"),  # OpenAI
    Rule(Kind.OVERFLOW, CLIENT, r"messages\W{0,6}array too long|too many messages", _LONGER_TURNS),  # Azure
    Rule(Kind.OVERFLOW, ANY, r"request too large for|would exceed .{0,200} by itself", _RATE_LIMIT),  # OpenAI, Groq
    Rule(Kind.OVERFLOW, ANY, r"request.too.large|entity too large|string_above_max_length", _BODY_LIMIT),
    Rule(Kind.CROWDED, ANY, r"kv.cache|context size has been exceeded|no (available )?slot|out of memory"),
    Rule(Kind.THROTTLED, (429,), ""),
    Rule(Kind.OVERFLOW, ANY, r"context.(length|size|window|limit)|maximum model length|max_model_len"),
    Rule(Kind.OVERFLOW, ANY, r"(prompt|input) (is )?too long|too many (input )?tokens"),  # Anthropic, z.ai
    Rule(Kind.OVERFLOW, ANY, r"(input|prompt|sequence).{0,60}(exceeds?|longer than|greater than)"),
    Rule(Kind.OVERFLOW, CLIENT, r"maximum prompt length"),  # xAI
    Rule(Kind.OVERFLOW, CLIENT, r"reduce the length of the messages"),  # Groq
    Rule(Kind.OVERFLOW, CLIENT, r"exceeded model token limit"),  # Kimi
    Rule(Kind.OVERFLOW, CLIENT, r"range of input length"),  # DashScope
    Rule(Kind.OVERFLOW, CLIENT, r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)"),  # TGI
    Rule(Kind.OVERFLOW, (413,), "", _BODY_LIMIT),
    Rule(Kind.FILTERED, CLIENT, r"content.(filter|policy|management)|ResponsibleAI|moderation|flagged|invalid_prompt"),
    Rule(Kind.FILTERED, ANY, r"\b(bio|cyber)_policy\b|_policy_violation"),  # OpenAI's Responses
    Rule(Kind.FATAL, (401,), "", "Check the key. A --base-url gets one only through --api-key-env or --header."),
    Rule(Kind.FATAL, (403,), "", "Check that the key may use this model."),
    Rule(Kind.FATAL, (404,), "", "Check the model's name, and --base-url (it often ends in /v1)."),
    Rule(Kind.FATAL, (402, 405), ""),
    Rule(Kind.FATAL, CLIENT, r"api.key.(not.valid|invalid)"),
    Rule(Kind.FATAL, CLIENT, r"model_not_found|not a valid model|model identifier is invalid"),
    Rule(Kind.TRANSIENT, (408, 409, 425), ""),
    Rule(Kind.REJECTED, CLIENT, ""),
    Rule(Kind.TRANSIENT, ANY, ""),
]
_STATUS_OF_TYPE = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "throttlingException": 429,  # Bedrock
    "validationException": 400,
    "invalid_prompt": 400,  # OpenAI's Responses
    "context_length_exceeded": 400,
    "overloaded_error": 529,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}
_WINDOW = re.compile(
    r"(?:context (?:length|size)|(?:model|prompt) length|configured limit|context limit: \d+ \+ \d+ >|tokens >"
    r"|tokens allowed|max_model_len=|max_total_tokens=|input length should be \[1,|\+ `max_new_tokens` must be <=)"
    r"(?: is| of)?(?: only)? ?\(?(\d[\d,]{2,11})"
)
_NO_SUCH_MODEL = re.compile(r"(model|deployment).{0,80}(not.?found|not exist)|no endpoints", re.IGNORECASE)
_LINK = re.compile(r"https?://[^\s\"]+")
# Gemini's retryDelay, OpenAI's "try again in 1m20.5s" or "in 20ms", and Azure's "retry after 20 seconds".
_DELAY_IN_BODY = re.compile(
    r"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )"
    r"(?:(\d{1,6})h)?(?:(\d{1,6})m(?!s))?(\d{1,9}(?:\.\d+)?) ?(ms|s)",
    re.IGNORECASE,
)


def classify(status: int, body: str, headers: Mapping[str, str] | None = None) -> Failure:
    """Turn an HTTP error into a failure, by the first rule that matches it."""
    wait = _delay_in_headers(headers or {})
    if status == 402 and wait is not None:  # OpenRouter's cap on what may be in flight.
        status = 429
    if status == 429 and wait is None:
        wait = _delay_in_body(body)
    words = _LINK.sub("", body[:20_000])  # A link to the documentation may hold any of the words.
    matching = (rule for rule in RULES if status in rule.statuses and re.search(rule.words, words, re.IGNORECASE))
    rule = next(matching, Rule(Kind.TRANSIENT, ANY, ""))
    window = _WINDOW.search(words) if rule.kind is Kind.OVERFLOW else None
    return Failure(
        rule.kind,
        f"HTTP {status}: {body}",
        retry_after=wait,
        window=int(window[1].replace(",", "")) if window else None,
        advice=rule.advice,
        status=status,
        turned_away=status in _TURNED_AWAY and rule.kind is not Kind.OUTPUT_SPENT,
    )


def after_an_answer(failure: Failure) -> Failure:
    """Give a failure as it is to be taken from a model that has answered. mlx-lm says 404 for any failed start."""
    if failure.status != 404 or failure.kind is not Kind.FATAL or _NO_SUCH_MODEL.search(str(failure)):
        return failure
    return Failure(Kind.TRANSIENT, str(failure), status=404, turned_away=True)


def classify_embedded(error: object, *, may_be_billed: bool = False) -> Failure:
    """Turn an error that came with status 200, in the body or in a stream, into a failure."""
    fields = error if isinstance(error, dict) else {}
    if isinstance(fields.get("error"), dict):
        fields = fields["error"]
    code = str(fields.get("code"))
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF_TYPE.get(code)
    failure = classify(status or _STATUS_OF_TYPE.get(str(fields.get("type")), 500), json.dumps(error))
    if may_be_billed:
        failure.turned_away = False
    return failure


def _delay_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, ""), re.ASCII):
            return min(_A_VERY_LONG_WAIT, float(headers[name]) * unit)
    date = parsedate_tz(headers.get("retry-after", ""))
    try:
        return max(0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return _A_VERY_LONG_WAIT


def _delay_in_body(body: str) -> float | None:
    found = _DELAY_IN_BODY.search(body)
    if found is None:
        return None
    hours, minutes, rest, unit = found.groups()
    seconds = float(rest) / 1000 if unit.lower() == "ms" else float(rest)
    return 3600 * int(hours or 0) + 60 * int(minutes or 0) + seconds


class Refusal(NamedTuple):
    """A server's complaint about a request, with what ucurve could change in that request."""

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
    (r"system message must be|role\W+system\W+after role|roles must alternate", lambda _: {"system_comes_first": True}),
]


def conceding(refusal: Refusal) -> Concessions:
    """Give the concessions that may meet a server's complaint."""
    changes: dict[str, Any] = {}
    for words, concede in HABITS:
        if re.search(words, refusal.complaint, re.IGNORECASE):
            changes |= concede(refusal)
    return replace(refusal.earlier, **changes)


class Ending(Enum):
    """How a reply ended."""

    FINISHED = auto()
    CALLED = auto()
    MISCALLED = auto()
    CAPPED = auto()
    WINDOW_FULL = auto()
    LOOPED = auto()
    FILTERED = auto()
    BROKEN = auto()
    UNKNOWN = auto()
    UNSTATED = auto()


# One row a habit. The whole reason must match, in any case.
REASONS = [
    (Ending.FINISHED, r"stop|end_turn|stop_sequence|refusal"),  # OpenAI, Anthropic
    (Ending.FINISHED, r"eos|eos_token|eosfound|stopstringfound|complete|completed|finished"),  # TGI, LM Studio, Cohere
    (Ending.CALLED, r"tool_calls?|tool_use|function_call"),
    (Ending.MISCALLED, r"(function_call_filter: )?malformed_function_call"),  # Gemini
    (Ending.CAPPED, r"length|max_tokens|max_output_tokens|maxpredictedtokensreached"),
    (Ending.WINDOW_FULL, r"model_context_window_exceeded|model_length|contextlengthreached"),  # Anthropic, Mistral
    (Ending.LOOPED, r"repetition"),  # vLLM
    (Ending.FILTERED, r"content_filter(ed)?(:.*)?"),  # Gemini's compatible route adds the cause
    (Ending.FILTERED, r"safety|recitation|prohibited_content|blocklist|spii|sensitive|guardrail_intervened"),
    (Ending.FILTERED, r"bio_policy|\w+_policy_violation"),  # OpenAI's Responses
    (Ending.BROKEN, r"error|abort|aborted|network_error|insufficient_system_resource"),  # vLLM, z.ai, DeepSeek
]


def ending_of(reply: Reply) -> Ending:
    """Tell how a reply ended, from its stop reason."""
    stated = _by_reason(reply.stop_reason) if reply.stop_reason else Ending.UNSTATED
    if reply.hit_output_cap and stated in (Ending.FINISHED, Ending.CALLED, Ending.UNSTATED, Ending.UNKNOWN):
        return Ending.CAPPED
    return stated


@lru_cache(maxsize=64)
def _by_reason(reason: str) -> Ending:
    matching = (ending for ending, words in REASONS if re.fullmatch(words, reason.strip(), re.IGNORECASE))
    return next(matching, Ending.UNKNOWN)
