"""The user's own function as the scorer."""

from collections.abc import Sequence

from harness.core.plugins import load_callable
from harness.core.threads import call_sync_or_async
from harness.scoring.base import Scorer
from harness.spec import Spec


class Function(Scorer):
    """It takes the question, the list of answers and the reply, and gives a bool or a number from 0 to 1."""

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self._function = load_callable(name)

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        score: float = await call_sync_or_async(lambda: self._function(question, list(answers), reply))
        return score
