"""Follow links from one parcel to the next, as far as the one whose locker is given."""

from itertools import pairwise
from typing import Self

from pydantic import model_validator

from harness.spec import option
from harness.tasks.planted import NUMBERS, Decoy, Draw, PlantedTask, Puzzle


class Chain(PlantedTask):
    """The task `chain`, in which depth moves one of the links."""

    class Options(PlantedTask.Options):
        links: int = option(3, "chain: its length, from 2 to 5", metavar="N", ge=2, le=5)
        moved_link: int = option(1, "chain: the link that depth moves, from 1", metavar="N", ge=1)

        @model_validator(mode="after")
        def _check_the_link_exists(self) -> Self:
            if self.moved_link > self.links:
                raise ValueError(f"--moved-link {self.moved_link} is past the last of the {self.links} links")
            return self

    options: Options
    name = "chain"
    possible_values = NUMBERS
    default_decoys = 2

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        first, links, locker = self._chain(draw)
        needle = links.pop(self.options.moved_link - 1)
        decoys = []
        for _ in range(self.decoys):
            _, (*other_links, last), wrong = self._chain(draw)
            decoys += [*map(Decoy, other_links), Decoy(last, wrong)]
        question = f"Parcels that are kept together share a locker. What is the number of parcel {first}'s locker?"
        return Puzzle(question, needle, [locker], links, decoys)

    def _chain(self, draw: Draw) -> tuple[str, list[str], str]:
        parcels = [draw.name() for _ in range(self.options.links)]
        locker = draw.number()
        links = [f"Parcel {one} is kept with parcel {other}." for one, other in pairwise(parcels)]
        return parcels[0], [*links, f"Parcel {parcels[-1]} is kept in locker {locker}."], locker
