"""Noticing a gateway that gives one prompt the stored reply to another which opens alike."""

import asyncio
from collections import OrderedDict

from harness.client.count_scale import CountScale
from harness.core.trial import COLD, RECHECKS, Reply, Trial, new_tag
from harness.runner.rechecks.base import Rechecker

_IDS_KEPT = 10_000
_SHORTEST_UNIQUE_ID = 16  # Ollama draws its ids from a thousand.
_TOKENS_THAT_A_TAG_MAY_ADD = 32
_REPLAYS = (
    "The server replays replies: it gave {trial} the stored reply to another prompt that opens alike, as a gateway's "
    "response cache does. The trials are not scored. Turn that cache off, and give the same command again."
)


class ReplayCheck:
    """The check of a reply that has another's id or another's token count."""

    def __init__(self, rechecker: Rechecker) -> None:
        self._rechecker = rechecker
        self._prompt_by_id: OrderedDict[str, str] = OrderedDict()
        self._cleared_counts: set[int] = set()
        self._asking = asyncio.Lock()

    async def examine(self, trial: Trial, reply: Reply, scale: CountScale) -> None:
        """Stop the run if the reply is a replay."""
        if self._has_anothers_id(trial, reply) or await self._has_anothers_count(trial, reply, scale):
            self._rechecker.blame_the_server(_REPLAYS.format(trial=trial.point.id), self._rechecker.unchecked())

    def _has_anothers_id(self, trial: Trial, reply: Reply) -> bool:
        if not reply.id or len(reply.id) < _SHORTEST_UNIQUE_ID:
            return False
        first_prompt = self._prompt_by_id.setdefault(reply.id, trial.sha256)
        if len(self._prompt_by_id) > _IDS_KEPT:
            self._prompt_by_id.popitem(last=False)
        ids_vary = len(self._prompt_by_id) >= len(self._rechecker.experiment.controls)
        return ids_vary and first_prompt != trial.sha256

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
            if abs((anew.input_tokens or count) - count) > _TOKENS_THAT_A_TAG_MAY_ADD:
                return True
            self._cleared_counts.add(count)
            return False
