"""Errors that a proxy or a user's function passes off as the model's reply."""

import re

from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Kind
from harness.providers.failures import classify

_LONGEST_ERROR = 2000
# No model answers in these ways. One row a habit.
_SURE_SIGNS = [
    r"^\W*[\[<(][\w .-]{0,30}(error|exception)[\w .:-]{0,30}[\]>)]",  # [Proxy Error]
    r"^\W*(error\"\s*:|object\"\s*:\s*\"error)",  # An error's JSON
    r"maximum context length is \d|exceeds the available context size|prompt is too long: \d",
]
# A model might say these, so they count only if no token count shows that a model wrote the reply.
_LIKELY_SIGNS = [
    r"^\W*(\w+ ){0,2}(error|exception)\s*(:|-|\*|occurred|code)",
    r"^\W*[\w.]*[a-z](?-i:Error|Exception): ",  # litellm.ContextWindowExceededError:
    r"^\W*(error|http)\W{1,3}[45]\d\d\W+\w|^\W*detail\"\s*:",
    r"context.(length|window|size|limit).{0,30}exceed|exceed.{0,40}context.(length|window|size|limit)",
    r"rate.limit|too many requests|insufficient.quota|service (is )?(temporarily )?unavailable|overloaded",
    r"bad gateway|gateway time-?out|internal server error|request timed out",
    r"something went wrong|try again later|please (retry|try again)",
]
_SURE, _LIKELY = (re.compile("|".join(signs), re.IGNORECASE) for signs in (_SURE_SIGNS, _LIKELY_SIGNS))
_STATUS = re.compile(r"(?:error|http|status|code)\W{1,4}([45]\d\d)\b", re.IGNORECASE)


def error_in_the_text(reply: Reply, trial: Trial, is_usually_counted: bool) -> Failure | None:
    """Give the failure that a reply's text reports, unless the trial is about such an error itself."""
    text = reply.text.strip()
    if reply.calls or len(text) > _LONGEST_ERROR or not _reads_as_an_error(reply, trial, is_usually_counted):
        return None
    if text in trial.text or any(_has_the_word(text, answer) for answer in trial.truth.answers):
        return None
    status = _STATUS.search(text)
    stated = classify(int(status[1]) if status else _status_of(text), text)
    kind = Kind.UNUSABLE if stated.kind is Kind.FATAL else stated.kind  # Mere text is too little to end a run on.
    message = f"An error came as the reply's text: {text}"
    return Failure(kind, message, window=stated.window, turned_away=False, reply=reply)


def _status_of(text: str) -> int:
    """That of a refusal if the words are a known refusal's, and otherwise that of a fault which may pass."""
    return 500 if classify(400, text).kind is Kind.REJECTED else 400


def _reads_as_an_error(reply: Reply, trial: Trial, is_usually_counted: bool) -> bool:
    text, truth = reply.text, trial.truth
    if sign := _SURE.search(text):
        return sign[0].casefold() not in f"{truth.question} {truth.evidence}".casefold()
    if reply.input_tokens:
        return False
    if is_usually_counted and _status_of(text) == 400:
        return True
    sign = _LIKELY.search(text)
    return sign is not None and sign[0].casefold() not in trial.text.casefold()


def _has_the_word(text: str, word: str) -> bool:
    return bool(word) and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) is not None
