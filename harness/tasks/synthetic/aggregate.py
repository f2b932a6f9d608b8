"""Total the matching entries of a ledger, among entries that nearly match."""

from random import Random

from harness.tasks.planted import Decoy, Draw, PlantedTask, Puzzle
from haystacks.base import LINE_END, Generated, Haystack
from haystacks.prose import WORDS

MATCHES = 3


def _entry(name: str, verb: str, amount: int, goods: str) -> str:
    return f"{name} {verb} {amount} {goods}."


class Ledger(Generated):
    """Filler of orders and returns. Every amount has two digits, so no total can be read off a single line."""

    boundaries = (LINE_END,)
    gap = "\n"

    def write(self, rng: Random) -> str:
        draw = Draw.seeded_by(rng)
        verbs, goods = ("ordered", "ordered", "returned"), WORDS["goods"]
        lines = (_entry(draw.name(), rng.choice(verbs), rng.randint(34, 99), rng.choice(goods)) for _ in range(30))
        return "\n".join(lines) + "\n"


class Aggregate(PlantedTask):
    """The task `aggregate`, whose needle is three entries to be added up."""

    name = "aggregate"
    instruction = "Read the ledger, then answer the question that follows it. Give only the number."
    unused_options = ("haystack",)
    default_decoys = 3

    def haystack(self) -> Haystack:
        return Ledger(self.spec.seed)

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        # The filler's names never end in a vowel, so it cannot add to the total.
        name = draw.name() + "a"
        goods, other_goods = draw.sample(WORDS["goods"], 2)
        amounts = draw.sample(range(34, 100), MATCHES)
        total = sum(amounts)
        near_matches = [(name, "ordered", other_goods), (name[:-1] + "o", "ordered", goods), (name, "inspected", goods)]
        decoys = []
        for index in range(self.decoys):
            who, verb, what = near_matches[index % len(near_matches)]
            amount = draw.randint(34, 99)
            decoys.append(Decoy(_entry(who, verb, amount, what), str(total + amount)))
        cluster = "\n".join(_entry(name, "ordered", amount, goods) for amount in amounts)
        return Puzzle(f"How many {goods} did {name} order in total?", cluster, [str(total)], decoys=decoys)
