"""Return several values: those of several keys, or all those of one key."""

from typing import Literal

from harness.spec import option
from harness.tasks.planted import NUMBERS, Decoy, Draw, PlantedTask, Puzzle

FACT = "The vessel {} has been given the berth number {}."


class MultiNeedle(PlantedTask):
    """The task `multi-needle`, in which each value earns its share."""

    class Options(PlantedTask.Options):
        needle_count: int = option(4, "multi-needle: how many values are asked for", metavar="N", ge=2, le=50)
        multi: Literal["keys", "values"] = option("keys", "multi-needle: several keys, or one key's")

    options: Options
    name = "multi-needle"
    possible_values = NUMBERS
    default_decoys = 4

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        count = self.options.needle_count
        if self.options.multi == "keys":
            keys = [draw.name() for _ in range(count)]
            # The moving needle would otherwise always be the first one asked for.
            *others, last = draw.sample(keys, count)
            question = f"What are the berth numbers of the vessels {', '.join(others)} and {last}?"
        else:
            keys = [draw.name()] * count
            question = f"What are all the berth numbers that the vessel {keys[0]} has been given?"
        values = [draw.number() for _ in keys]
        needle, *support = map(FACT.format, keys, values)
        wrong = [draw.number() for _ in range(self.decoys)]
        decoys = [Decoy(FACT.format(draw.name(), value), value) for value in wrong]
        return Puzzle(question, needle, values, support, decoys, wants_all=True)
