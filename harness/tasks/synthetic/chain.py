"""Follow links from one parcel to the next, as far as the one whose locker is given."""

from itertools import pairwise

from harness.tasks.draw import Draw
from harness.tasks.planted import Decoy, PlantedTask, Puzzle


class Chain(PlantedTask):
    name = "chain"
    options = (*PlantedTask.options, "links", "moved_link")
    default_decoys = 2

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        first, links, locker = self._chain(draw)
        needle = links.pop(self.spec.moved_link - 1)
        decoys = []
        for _ in range(self.decoys):
            _, (*other_links, last), wrong = self._chain(draw)
            decoys += [*map(Decoy, other_links), Decoy(last, wrong)]
        question = f"Parcels that are kept together share a locker. What is the number of parcel {first}'s locker?"
        return Puzzle(question, needle, [locker], links, decoys)

    def _chain(self, draw: Draw) -> tuple[str, list[str], str]:
        parcels = [draw.name() for _ in range(self.spec.links)]
        locker = draw.number()
        links = [f"Parcel {one} is kept with parcel {other}." for one, other in pairwise(parcels)]
        return parcels[0], [*links, f"Parcel {parcels[-1]} is kept in locker {locker}."], locker
