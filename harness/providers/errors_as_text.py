"""Errors that a proxy or a user's function passes off as the model's reply."""

import re

from harness.core.trial import Reply, Trial
from harness.providers.base import Failure
from harness.providers.failures import classify

_LONGEST_ERROR = 2000
# No model answers in these ways. One row a habit.
_SURE_SIGNS = [
    r"^\W*[\[<(][\w .-]{0,30}(error|exception)[\w .:-]{0,30}[\]>)]",  # [Proxy Error]
    r"^\W*error\"\s*:",  # An error's JSON
    r"^\W*(\w+ ){0,3}(error|http|status)( code)?\W{1,3}[45]\d\d\b",  # Error code: 400
    r"^\W*[\w.]*[a-z](?-i:Error|Exception): ",  # litellm.ContextWindowExceededError:
    r"maximum context length is \d|exceeds the available context size|prompt is too long: \d",
]
# A model might say these, so they count only if no token count shows that a model wrote the reply.
_LIKELY_SIGNS = [
    r"^\W*(\w+ ){0,2}(error|exception)\s*(:|-|\*|occurred)",
    r"context.(length|window|size|limit).{0,30}exceed|exceed.{0,40}context.(length|window|size|limit)",
    r"rate.limit|too many requests|insufficient.quota|service (is )?(temporarily )?unavailable|overloaded",
    r"bad gateway|gateway time-?out|internal server error|request timed out|try again later",
]
_SURE, _LIKELY = (re.compile("|".join(signs), re.IGNORECASE) for signs in (_SURE_SIGNS, _LIKELY_SIGNS))
_STATUS = re.compile(r"(?:error|http|status|code)\W{1,4}([45]\d\d)\b", re.IGNORECASE)


def error_in_the_text(reply: Reply, trial: Trial) -> Failure | None:
    """Give the failure that a reply's text reports, unless the trial is about such an error itself."""
    text = reply.text.strip()
    if len(text) > _LONGEST_ERROR:
        return None
    if not _reads_as_an_error(text, trial, is_counted=bool(reply.input_tokens)):
        return None
    status = _STATUS.search(text)
    failure = classify(int(status[1]) if status else 500, text)
    failure.args = (f"An error came as the reply's text: {text}",)
    failure.turned_away, failure.reply = False, reply
    return failure


def _reads_as_an_error(text: str, trial: Trial, is_counted: bool) -> bool:
    truth = trial.truth
    if sign := _SURE.search(text):
        asked_about = " ".join([truth.question, truth.evidence, *truth.answers])
        return sign[0].casefold() not in asked_about.casefold() and text not in trial.text
    sign = None if is_counted else _LIKELY.search(text)
    return sign is not None and sign[0].casefold() not in trial.text.casefold()
