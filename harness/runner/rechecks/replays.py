"""Noticing a gateway that gives one prompt the stored reply to another which opens alike."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from harness.client.count_scale import CountScale
from harness.core.errors import ReplayError
from harness.core.trial import COLD, RECHECKS, WARM, Reply, Trial, new_tag
from harness.runner.rechecks.base import Rechecker

SECONDS_FOR_A_CLOCK_TO_MOVE = 1.1
_IDS_KEPT = 10_000
_SHORTEST_UNIQUE_ID = 16  # Ollama draws its ids from a thousand.
_TOKENS_THAT_A_TAG_MAY_ADD = 32
_REPLAYS = (
    "The server replays replies: it gave {trial} the stored reply to another prompt that opens alike, as a gateway's "
    "response cache does. The trials are not scored. Turn that cache off, and give the same command again."
)


class _Seen(NamedTuple):
    prompt: str
    reply: int


class ReplayCheck:
    """The check of a reply that has another's id or another's token count."""

    def __init__(self, rechecker: Rechecker) -> None:
        self._rechecker = rechecker
        self._seen_by_id: OrderedDict[str, _Seen] = OrderedDict()
        self._ids_may_be_unique = True
        self._id_of_the_last_recheck: str | None = None
        self._cleared_counts: set[int] = set()
        self._asking = asyncio.Lock()

    async def examine(self, trial: Trial, reply: Reply, scale: CountScale) -> None:
        """Stop the run if the reply is a replay."""
        if await self._has_anothers_id(trial, reply) or await self._has_anothers_count(trial, reply, scale):
            cause = _REPLAYS.format(trial=trial.point.id)
            self._rechecker.blame_the_server(cause, self._rechecker.unchecked(), ReplayError)

    async def _has_anothers_id(self, trial: Trial, reply: Reply) -> bool:
        """Some servers make ids of the time, or of nothing. A stored one stays with its prompt, and with no other."""
        if trial.point.condition in RECHECKS:
            self._id_of_the_last_recheck = reply.id
            return False
        if not self._ids_may_be_unique or not reply.id or len(reply.id) < _SHORTEST_UNIQUE_ID:
            return False
        this = _Seen(trial.sha256, hash((reply.text, reply.calls, reply.input_tokens)))
        first = self._seen_by_id.setdefault(reply.id, this)
        if len(self._seen_by_id) > _IDS_KEPT:
            self._seen_by_id.popitem(last=False)
        if first.prompt == this.prompt:
            return False
        self._ids_may_be_unique = False  # Whatever follows, it is looked into once.
        if first.reply != this.reply:
            return False
        await asyncio.sleep(SECONDS_FOR_A_CLOCK_TO_MOVE)
        async with self._asking:
            is_kept = await self._id_when_asked(trial, WARM) == reply.id
            return is_kept and await self._id_when_asked(trial.with_tag(new_tag()), COLD) not in (None, reply.id)

    async def _id_when_asked(self, trial: Trial, condition: str) -> str | None:
        self._id_of_the_last_recheck = None
        await self._rechecker.ask(trial, condition)
        return self._id_of_the_last_recheck

    async def _has_anothers_count(self, trial: Trial, reply: Reply, scale: CountScale) -> bool:
        """A window that cuts prompts repeats a count too, but still does so when the prompt opens anew."""
        count, ours = reply.input_tokens, trial.prompt_tokens
        if not count or not scale.learned or scale.least(ours) <= count <= scale.most(ours):
            return False
        if count in self._cleared_counts or trial.point.condition in RECHECKS:
            return False
        async with self._asking:
            entries = self._rechecker.ledger.progress.entries.values()
            twins = (entry for entry in entries if entry.input_tokens == count and entry.score is not None)
            if not any(abs(twin.prompt_tokens - ours) > _TOKENS_THAT_A_TAG_MAY_ADD for twin in twins):
                return False
            if count in self._cleared_counts:
                return False
            anew = await self._rechecker.ask(trial.with_tag(new_tag()), COLD)
            counted_anew = anew.input_tokens or count
            drops_whole_turns = len(trial.messages) > 2 and counted_anew < scale.least(ours)
            if abs(counted_anew - count) > _TOKENS_THAT_A_TAG_MAY_ADD and not drops_whole_turns:
                return True
            self._cleared_counts.add(count)
            return False
