"""A model that does not read: it knows the answer, and gives it with the probability that a curve sets."""

import asyncio
from random import Random
from statistics import NormalDist

from harness.core.errors import InputError
from harness.core.headings import GRID
from harness.core.messages import Call
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Provider
from harness.spec import Spec, catalogue, option, values

BEHAVIOURS = ("tau-floor", "gaussian", "attention")
_RANGES = {"quality": (0, 1), "tau": (0.001, 100), "floor": (0, 1), "correlation": (0, 1), "seed": (0, 2**53)}
_NORMAL = NormalDist()


class Simulator(Provider):
    """The provider of `sim`. What follows the colon chooses its curve."""

    class Options(Provider.Options):
        chunk_tokens: values.Size = option(1000, "Tokens in a chunk of the simulator", heading=GRID, metavar="N", ge=1)

    options: Options
    unused_options = ("param",)
    needs_name = False
    is_simulated = is_in_plain_sight = True

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        # A pattern does not match itself, but the planted text does.
        self._quotes_evidence = bool(spec.scorer and catalogue.SCORER.find(spec.scorer).answers_are_patterns)
        self._behaviour = BEHAVIOURS[0]
        self._tags_seen: set[str] = set()
        self._settings: dict[str, float] = {}
        for part in filter(None, map(str.strip, name.split(","))):
            key, _, value = part.partition("=")
            behaviour = value if key in ("behaviour", "behavior") else part
            if behaviour in BEHAVIOURS:
                self._behaviour = behaviour
            else:
                self._settings[key] = _setting(key, value)

    async def ask(self, trial: Trial) -> Reply:
        cached = await self._act_as_a_server(trial) if trial.tag else trial.presumed_cached
        truth = trial.truth
        if truth.answer_depths:
            pairs = zip(truth.answers, truth.answer_depths, strict=True)
            found = [answer for answer, depth in pairs if self._recalls(trial, depth, answer)]
        else:
            is_placed_exactly = trial.point.depth is not None and trial.haystack is None
            depth = trial.point.depth if is_placed_exactly else trial.actual_depth
            answer = truth.perfect_reply or (truth.evidence if self._quotes_evidence else truth.answers[0])
            if truth.perfect_reply and depth is None:  # Such an answer is put together from all over the prompt.
                depth = 0.5
            found = [answer] if truth.evidence and self._recalls(trial, depth) else []
        text = ", ".join(found) or "Unfindable."
        calls: tuple[Call, ...] = ()
        if truth.wanted_call and (values := found or list(truth.decoys)):
            text, calls = "", (truth.wanted_call.giving(values[0]),)
        return Reply(
            text,
            "stop",
            calls=calls,
            input_tokens=trial.prompt_tokens,
            cached_tokens=cached,
            output_tokens=min(4, trial.max_output_tokens - 1),
            served_model=self.spec.model,
        )

    async def _act_as_a_server(self, trial: Trial) -> int:
        """Let tagged requests overlap, be dropped and share a prefix. Give the tokens that a cache would hold."""
        is_warm = trial.tag in self._tags_seen
        self._tags_seen.add(str(trial.tag))
        await asyncio.sleep(0)
        if trial.is_dropped:
            raise Failure.dropped()
        return trial.prompt_tokens * trial.shared_prefix // len(trial.text) if is_warm else 0

    def recall(self, depth: float, length: int, unit: str) -> float:
        from harness.stats import curves  # Reading this provider's options must not load numpy.

        chunks = float(curves.chunks_of(length, unit, self.options.chunk_tokens))
        documents = max(1, round(chunks))
        if self._behaviour == "attention":
            return curves.attention_reader(depth, documents)
        if self._behaviour == "gaussian":
            return float(curves.gaussian_edges(depth, self._settings.get("floor", curves.gaussian_floor(documents))))
        quality = self._settings.get("quality", 0.5)
        tau = self._settings.get("tau", curves.tau_of(quality))
        return float(curves.simulator(depth, tau, self._settings.get("floor", curves.floor_of(quality, chunks))))

    def _recalls(self, trial: Trial, depth: float | None, part: str = "") -> bool:
        if depth is None:
            return True
        point = trial.point
        seed = f"{self.spec.seed}/{self.name}"
        # An item's difficulty is shared by its trials. Mixing normals keeps each trial's own probability as it is.
        shared = self._settings.get("correlation", 0.0)
        item, prompt = point.item, point.id
        if trial.haystack is not None:  # Two cells may ask about one fact.
            item, prompt = trial.haystack, f"{point.length}/{trial.truth.question}"
        difficulty = Random(f"{self.spec.seed}/{point.task}/{item}").gauss()
        luck = shared**0.5 * difficulty + (1 - shared) ** 0.5 * Random(f"{seed}/{prompt}/{part}").gauss()
        return _NORMAL.cdf(luck) < self.recall(depth, point.length, point.unit)


def _setting(key: str, text: str) -> float:
    if key not in _RANGES:
        names = ", ".join(f"{name}=" for name in _RANGES)
        raise InputError(f"sim has no setting {key!r}. It has {names} and {', '.join(BEHAVIOURS)}.")
    low, high = _RANGES[key]
    try:
        if low <= float(text) <= high:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"sim's {key} must be a number from {low} to {high}, not {text!r}.")
