"""Noticing that a server has broken, or has become another model, in the middle of a run."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import cycle, product

from harness.core.record import Outcome, now
from harness.core.trial import AGAIN, Trial, new_tag
from harness.runner.rechecks.base import Rechecker
from harness.store import Entry
from harness.store.manifest import fact_differences

_STRING_OF_MISSES = 5
_MOST_TRIES = 16
_TRIES_THAT_GIVE_GARBAGE = 3
_CHANCE_OF_A_FALSE_ALARM = 0.002
_NO_ANSWER_AT_ALL = (Outcome.DEGENERATE, Outcome.EMPTY)
_BROKE = (
    "The server broke during the run: a short control that it had answered now fails, {tries} times in a row. The "
    "trials since its last sound reply are not scored. Restart it, and give the same command again."
)
_CHANGED = (
    "The server changed during the run, in {differences}. The trials that may be the other model's are not scored. "
    "Serve the first again to go on, or give --fresh to measure the other."
)


class BreakdownWatch:
    """The watch that probes the server and asks a short control again, after a string of misses or an outage."""

    def __init__(self, rechecker: Rechecker, asks_controls: bool) -> None:
        self._rechecker = rechecker
        self._client = rechecker.client
        self._entries = rechecker.ledger.progress.entries
        self._asks_controls = asks_controls
        unchecked = rechecker.unchecked()
        self._last_miss = max((entry.answered_at for entry in unchecked if entry.is_a_miss), default="")
        self._sound_at = max((entry.answered_at for entry in unchecked if entry.score == 1), default=rechecker.since)
        # No control can now show how the server was when an earlier command got its last misses.
        self._has_inherited_misses = self._has_unvouched_misses
        self._probed_at = now()
        self._misses_in_a_row = 0
        self._string_that_is_due = _STRING_OF_MISSES
        self._controls_missed_by_chance = 0
        self._has_seen_garbage = False  # Since the last control.
        self._is_checking = False
        self._in_flight = 0
        self._trials_may_go, self._none_in_flight = asyncio.Event(), asyncio.Event()
        self._trials_may_go.set()

    async def watch(self, ask: Callable[[Trial], Awaitable[None]], trial: Trial, may_wait: bool = False) -> None:
        """Ask a trial, and then check the server if that is due. With `may_wait`, plain misses do not make it so."""
        await self._trials_may_go.wait()
        sent_at = now()
        self._in_flight += 1
        try:
            await ask(trial)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._none_in_flight.set()
        entry = self._entries[trial.point.id]
        self._note(entry, sent_at)
        if not may_wait or self._has_seen_garbage or self._client.outage:
            await self.check_if_due()

    async def check_if_due(self) -> None:
        is_a_string = self._misses_in_a_row >= self._string_that_is_due
        if (is_a_string or self._client.outage) and not self._is_checking:
            self._string_that_is_due *= 2 if is_a_string else 1
            await self._check(needs_a_control=is_a_string)

    async def vouch_for_the_last_misses(self) -> None:
        """Check the server, if no hit has followed a round's last misses."""
        if self._has_unvouched_misses:
            await self._check(needs_a_control=True)
        can_do_the_task = any(entry.score == 1 for entry in self._rechecker.opening_controls())
        if can_do_the_task and (self._has_unvouched_misses or self._has_inherited_misses):
            self._rechecker.causes[self] = "unknown"
        else:
            self._rechecker.causes.pop(self, None)

    @property
    def _has_unvouched_misses(self) -> bool:
        return self._last_miss > self._sound_at

    def _note(self, entry: Entry, sent_at: str) -> None:
        self._rechecker.count(entry)
        if entry.score == 1:
            self._sound_at = max(self._sound_at, sent_at)
            self._misses_in_a_row, self._string_that_is_due = 0, _STRING_OF_MISSES
        elif entry.is_a_miss and self._asks_controls:
            self._last_miss = max(self._last_miss, entry.answered_at)
            self._misses_in_a_row += 1
            self._has_seen_garbage |= entry.outcome in _NO_ANSWER_AT_ALL

    async def _check(self, needs_a_control: bool) -> None:
        self._is_checking = True
        outage, self._client.outage = self._client.outage, None
        try:
            await self._probe_again(changed_after=outage.began_at if outage else self._probed_at)
            if self._asks_controls and (needs_a_control or (outage and outage.is_long)):
                await self._ask_a_control_again()
        finally:
            self._is_checking = False
            self._trials_may_go.set()

    async def _probe_again(self, changed_after: str) -> None:
        experiment = self._rechecker.experiment
        if not experiment.provider.is_remote or not experiment.manifest.revision:
            return
        probed_at = now()
        if differences := fact_differences(experiment.manifest.revision, await experiment.provider.identify()):
            await self._hold_the_trials()
            in_doubt = [entry for entry in self._entries.values() if entry.answered_at >= changed_after]
            self._rechecker.blame_the_server(_CHANGED.format(differences="; ".join(differences)), in_doubt)
        self._probed_at = probed_at

    async def _ask_a_control_again(self) -> None:
        """One sound reply clears the server. To blame it takes more failures than the model's own record explains."""
        rechecker = self._rechecker
        opening = rechecker.opening_controls()
        hits = [entry for entry in opening if entry.score == 1]
        # If the model could not do the task at all, the controls can still show that it wrote text.
        sound = hits or [entry for entry in opening if entry.outcome not in _NO_ANSWER_AT_ALL]
        is_worth_asking = self._has_seen_garbage or (hits and rechecker.can_afford(hits[0]))
        if not sound or not is_worth_asking:
            return

        failures = len(opening) - len(sound) + self._controls_missed_by_chance
        chance, garbage = 1.0, 0
        # A tag gets past any cache, but may itself mislead a weak model. So the two forms take turns.
        for tries, (control, is_tagged) in zip(range(1, _MOST_TRIES + 1), cycle(product(sound, (False, True)))):
            trial = rechecker.experiment.build(control.point).with_tag(new_tag() if is_tagged else None)
            if not rechecker.fits_the_caps(trial):
                return
            sent_at = now()
            entry = await rechecker.ask(trial, AGAIN)
            if entry.score is None:
                return
            if entry.score == 1 if hits else entry.outcome not in _NO_ANSWER_AT_ALL:
                self._sound_at = max(self._sound_at, sent_at)
                self._controls_missed_by_chance += tries - 1
                self._has_seen_garbage = False
                return

            await self._hold_the_trials()
            chance *= (failures + tries) / (len(sound) + failures + tries + 1)  # Laplace's rule of succession.
            garbage += entry.outcome in _NO_ANSWER_AT_ALL
            if chance < _CHANCE_OF_A_FALSE_ALARM or garbage >= _TRIES_THAT_GIVE_GARBAGE:
                since_it_broke = (entry for entry in self._entries.values() if entry.answered_at >= self._sound_at)
                rechecker.blame_the_server(_BROKE.format(tries=tries), (e for e in since_it_broke if e.score != 1))

    async def _hold_the_trials(self) -> None:
        """Let those in flight land and send no more, since a server may fail only under load."""
        self._trials_may_go.clear()
        while self._in_flight:
            self._none_in_flight.clear()
            await self._none_in_flight.wait()
