"""What misses show when they are asked again: whether they were the model's, or its server's.

1. Ask them cold, with no cache. A model hits its own misses no more often than it hit the run's trials.
2. If far more of them hit, ask each cold and then warm, in the very same words. A sound server does as well both times.

Each step multiplies up odds that chance alone lifts to N at most one time in N, whenever the asking stops.
"""

from dataclasses import dataclass
from typing import Literal

Cause = Literal["model", "cache", "server"]

_NEAR_PERFECT, _GOOD, _WORTH_FINDING = 0.98, 0.88, 0.45
_ODDS_TO_CLEAR = 1 / 100
_ODDS_TO_DOUBT = 4
_ODDS_TO_SUSPECT = 8
_ODDS_FOR_THE_SECOND_STEP = 20
_ODDS_TO_BLAME_THE_SERVER = 1000
_ODDS_TO_BLAME_THE_CACHE = 10
_ODDS_TO_CLEAR_THE_CACHE = 1 / 25
_MOST_COLD, _MOST_PAIRS = 100, 150
# By whether the cold and the warm request hit. Whatever their common recall, the mean of these is at most 1.
_ODDS_OF_A_PAIR = {(True, False): 1.75, (False, True): 0.45, (True, True): 0.9, (False, False): 0.9}


@dataclass
class AskedAgain:
    """The evidence from the misses of one length that have been asked again."""

    cold: int = 0
    cold_hits: int = 0
    pairs: int = 0
    hits_cold_in_pairs: int = 0
    hits_warm_in_pairs: int = 0
    _odds_if_perfect: float = 1.0  # That recall with no cache is near perfect, and not as in the run.
    _odds_if_doubled: float = 1.0  # That it is twice as high.
    _odds_of_the_cache: float = 1.0

    def add_cold(self, is_a_hit: bool, hits_in_the_run: int, trials_in_the_run: int) -> None:
        """Take in a cold request. If the server is sound, it is one more trial like those of the run."""
        usual = (hits_in_the_run + self.cold_hits + 1) / (trials_in_the_run + self.cold + 2)
        doubled = min(_GOOD, max(_WORTH_FINDING, 2 * (hits_in_the_run + 1) / (trials_in_the_run + 2)))

        def odds(recall: float) -> float:
            higher = max(recall, usual)
            return higher / usual if is_a_hit else (1 - higher) / (1 - usual)

        self.cold += 1
        self.cold_hits += is_a_hit
        self._odds_if_perfect *= odds(_NEAR_PERFECT)
        self._odds_if_doubled *= odds(doubled)

    def add_pair(self, hit_cold: bool, hit_warm: bool) -> None:
        self.pairs += 1
        self.hits_cold_in_pairs += hit_cold
        self.hits_warm_in_pairs += hit_warm
        self._odds_of_the_cache *= _ODDS_OF_A_PAIR[hit_cold, hit_warm]

    @property
    def leaves_doubt(self) -> bool:
        """Whether, if no more can be asked, the server is not yet ruled out."""
        return self.cold_hits == self.cold or self._odds_of_the_server >= _ODDS_TO_DOUBT

    @property
    def points_to_the_server(self) -> bool:
        """Whether a fault is likely enough to be worth any tokens that it takes to be sure."""
        return self._odds_of_the_server * self._odds_of_the_cache >= _ODDS_TO_SUSPECT

    @property
    def calls_for_pairs(self) -> bool:
        return self.pairs > 0 or self._odds_of_the_server >= _ODDS_FOR_THE_SECOND_STEP

    @property
    def cause(self) -> Cause | None:
        """Whose the misses were, or None if that is not yet known."""
        if self._odds_of_the_cache >= _ODDS_TO_BLAME_THE_CACHE:
            return "cache"
        if self._odds_of_the_cache <= _ODDS_TO_CLEAR_THE_CACHE or self.pairs >= _MOST_PAIRS:
            return "server" if self._odds_of_the_server >= _ODDS_TO_BLAME_THE_SERVER else "model"
        has_asked_enough = self.cold - self.pairs >= _MOST_COLD
        return "model" if has_asked_enough or self._odds_of_the_server <= _ODDS_TO_CLEAR else None

    @property
    def _odds_of_the_server(self) -> float:
        return (self._odds_if_perfect + self._odds_if_doubled) / 2
