"""A few sentences, over and over: the easiest haystack."""

from random import Random

from haystacks.generated import Generated

SENTENCES = (
    "The tide comes in.",
    "The tide goes out.",
    "The road is long.",
    "The hill is low.",
    "The day goes on.",
    "The wind is mild.",
)


class Noise(Generated):
    def write(self, rng: Random) -> str:
        return " ".join(rng.choices(SENTENCES, k=54)) + "\n\n"
