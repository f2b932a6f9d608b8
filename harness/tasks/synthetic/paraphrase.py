"""Find a fact that shares no content word with the question, among other facts of its kind."""

from functools import cache
from importlib.resources import files

from harness.core.errors import InputError
from harness.tasks.planted import NAMES, Decoy, Draw, PlantedTask, Puzzle


@cache
def pairs() -> list[list[str]]:
    """Give each fact, with {} for the name, and the question that it alone answers."""
    lines = (files("harness") / "data/paraphrases.txt").read_text("utf-8").splitlines()
    return [line.split(" | ") for line in lines]


class Paraphrase(PlantedTask):
    """The task `paraphrase`, whose answer is a made-up name."""

    name = "paraphrase"
    possible_values = NAMES
    instruction = "Read the text, then answer the question that follows it. Give only the person's name."
    default_decoys = 4

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        if self.decoys >= len(pairs()):
            raise InputError(f"paraphrase has {len(pairs())} facts, so --decoys can be {len(pairs()) - 1} at most.")
        # Items go through all the facts before they use one again.
        order = self.random("order").sample(pairs(), len(pairs()))
        fact, question = order.pop(item % len(order))
        name = draw.name()
        others = [(other, draw.name()) for other, _ in draw.sample(order, self.decoys)]
        decoys = [Decoy(other.format(who), who) for other, who in others]
        return Puzzle(question, fact.format(name), [name], decoys=decoys)
