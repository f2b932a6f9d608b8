"""Noticing a reply that gives a random value which was planted only in some other recent request."""

import re
from collections import deque
from itertools import islice

from harness.core.record import Record
from harness.core.trial import Trial

_FEWEST_REQUESTS = 64
_MOST_DECOYS = 16
_MOST_GUESSES = 50
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_VALUE = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}|\d{6,}|[A-Za-z]{7,}")


class LeakWatch:
    def __init__(self, concurrency: int) -> None:
        self._most_requests = max(_FEWEST_REQUESTS, 4 * concurrency)
        self._recent: deque[tuple[str, list[str]]] = deque()
        self._planted_in: dict[str, str] = {}
        """Each recent value, with the latest trial that held it."""

    def note_sent(self, trial: Trial) -> None:
        truth, name = trial.truth, trial.point.id
        values = [*truth.answers, *islice(truth.decoys, _MOST_DECOYS)] if truth.evidence else []
        self._recent.append((name, values))
        self._planted_in |= dict.fromkeys(values, name)
        if len(self._recent) > self._most_requests:
            oldest, its_values = self._recent.popleft()
            for value in its_values:
                if self._planted_in.get(value) == oldest:
                    del self._planted_in[value]

    def examine(self, record: Record, trial: Trial, possible_values: float) -> None:
        """Put into the record where its reply's value came from, and how likely such a match was by chance."""
        kind = trial.truth.answers[0]
        given = dict.fromkeys(_VALUE.findall(_THOUSANDS.sub("", record.reply or "")))
        alike = (value for value in given if (value.isdigit(), value.isalpha()) == (kind.isdigit(), kind.isalpha()))
        planted_here = trial.truth.answers if trial.truth.evidence else ()
        others = (value for value in islice(alike, _MOST_GUESSES) if value not in planted_here)
        guesses = [value for value in others if value not in trial.text]
        record.leak_chance = min(1.0, len(guesses) * len(self._planted_in) / possible_values)
        record.leaked_value = next((value for value in guesses if value in self._planted_in), None)
        record.leaked_from = self._planted_in.get(record.leaked_value or "")
