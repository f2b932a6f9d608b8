"""What the rechecks share: a way to ask, an allowance of tokens, and the taking back of scores."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import NoReturn

from harness.client.client import ModelClient
from harness.core.errors import ServerFaultError
from harness.core.trial import COUNT_ONLY, NEEDLE_ONLY, ORACLE, RECHECKS, Point, Trial
from harness.runner.experiment import Experiment
from harness.runner.ledger import Ledger
from harness.store import Entry
from harness.store.learned import CauseOfMisses

_SHARE_OF_THE_RUN = 0.1  # The allowance.
_HOLD_THEIR_ANSWER = (NEEDLE_ONLY, ORACLE, COUNT_ONLY)
_TOKENS_OF_A_TAG = 13  # If the server takes its digits one at a time.


class Rechecker:
    """The asker of one command's rechecks. They answer for the replies that came after `since`."""

    def __init__(
        self, experiment: Experiment, client: ModelClient, ledger: Ledger, ask: Callable[[Trial], Awaitable[None]]
    ) -> None:
        self.experiment = experiment
        self.client = client
        self.ledger = ledger
        self.since = client.knowledge.learned.rechecked_until or ""
        self.fault: str | None = None  # Once there is one, no further reply is scored.
        self.causes: dict[object, CauseOfMisses] = {}  # What each check has found so far.
        self._ask = ask
        self._tokens: Counter[bool] = Counter()  # By whether they went to a recheck.
        entries = ledger.progress.entries.values()
        self._next_item = max((entry.point.item + 1 for entry in entries if entry.is_a_recheck), default=0)
        for entry in self.unchecked():
            self.count(entry)

    def unchecked(self) -> list[Entry]:
        return [entry for entry in self.ledger.progress.entries.values() if entry.answered_at > self.since]

    def opening_controls(self) -> list[Entry]:
        """Give the controls that hold their answer and were scored, shortest first."""
        controls = self.experiment.controls
        entries = (
            self.ledger.progress.entries.get(point.id) for point in controls if point.condition in _HOLD_THEIR_ANSWER
        )
        return sorted((entry for entry in entries if entry and entry.score is not None), key=lambda e: e.prompt_tokens)

    def count(self, entry: Entry) -> None:
        """Add a reply's tokens to the run's, or to those of its rechecks. A shared haystack counts once."""
        if entry.score is not None or entry.is_a_recheck:
            shared = entry.presumed_cached and (entry.cached_tokens or entry.presumed_cached)
            self._tokens[entry.is_a_recheck] += max(0, (entry.input_tokens or entry.prompt_tokens) - shared)

    def can_afford(self, entry: Entry, times: int = 1, part: float = 1) -> bool:
        """Say whether asking a prompt again would keep the rechecks within a part of their allowance."""
        tokens = times * ((entry.input_tokens or entry.prompt_tokens) + _TOKENS_OF_A_TAG)
        return self._tokens[True] + tokens <= part * _SHARE_OF_THE_RUN * self._tokens[False]

    def fits_the_caps(self, trial: Trial, times: int = 1) -> bool:
        account = self.client.account
        cap = self.experiment.output_cap(self.experiment.tasks[trial.point.task])
        reserve = account.reserve_for(replace(trial, max_output_tokens=cap), "")
        return account.budget.refusal(times * reserve.input_tokens, times * (reserve.cost or 0)) is None

    async def ask(self, trial: Trial, condition: str) -> Entry:
        """Ask a trial's prompt as a control, and give what is stored of it."""
        assert condition in RECHECKS
        point = trial.point._replace(condition=condition, depth=None, item=self._next_item)
        self._next_item += 1
        await self._ask(replace(trial, point=point, prompt_of=trial.origin))
        entry = self.ledger.progress.entries[point.id]
        self.count(entry)
        return entry

    def blame_the_server(
        self, cause: str, spoiled: Iterable[Entry], kind: type[ServerFaultError] = ServerFaultError
    ) -> NoReturn:
        """Take back the scores that a fault has spoiled, and stop the run."""
        error = kind(cause)
        self.fault = cause
        self.client.stop(error)
        controls: set[Point] = set(self.experiment.controls)
        self.ledger.take_back({e.point.id for e in spoiled if not e.is_a_recheck and e.point not in controls}, cause)
        self.client.knowledge.note_fault_of_the_server()
        raise error
