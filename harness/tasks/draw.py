"""Random keys and values."""

from collections.abc import Callable
from random import Random

_ONSETS = ("b", "br", "d", "dr", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "tr", "v", "z")
_CODAS = ("l", "n", "r", "s", "th", "x")

NAMES = (len(_ONSETS) * len("aeiou")) ** 3 * len(_CODAS)
NUMBERS = 900_000  # How many different names and six-digit numbers there are to draw.


class Draw(Random):
    """A seeded source of randomness whose names and numbers never repeat."""

    def __init__(self, seed: float) -> None:
        super().__init__(seed)
        self._used: set[str] = set()

    def unique(self, make: Callable[[], str]) -> str:
        """Call `make` until it gives a value that has not been drawn."""
        while (value := make()) in self._used:
            pass
        self._used.add(value)
        return value

    def name(self) -> str:
        """Draw a made-up word such as Bradovel, which no model can know anything about."""

        def make() -> str:
            syllables = "".join(self.choice(_ONSETS) + self.choice("aeiou") for _ in range(3))
            return (syllables + self.choice(_CODAS)).capitalize()

        return self.unique(make)

    def number(self, digits: int = 6) -> str:
        """Draw a number of so many digits."""
        return self.unique(lambda: str(self.randrange(10 ** (digits - 1), 10**digits)))
