"""The events of an agent's history, which say again and again as which job a service runs."""

from collections import defaultdict
from typing import NamedTuple

from harness.tasks.planted import Draw

_DIGITS = 7
JOBS = 9 * 10 ** (_DIGITS - 1)
_REACH = 3  # A stale job is told no earlier than a third of the way to the current one.
_FEWEST_OTHERS = 2


def new_job(draw: Draw) -> str:
    """Draw a job's id."""
    return draw.number(_DIGITS)


def event(service: str, job: str) -> str:
    """Write the line that tells a service's new job."""
    return f"Service {service} now runs as job {job}."


class Service(NamedTuple):
    """A service, with its current job, and each stale one with the batch that tells it."""

    name: str
    job: str
    stale: dict[str, int]


class Events:
    """One history's events, in batches. Batch N tells the current job of service N, among stale ones of later services.

    No batch depends on how many are read. The first tells no current job, since nothing could come before it.
    Two services are never asked about. One is the first to be told of, and the most often; the other is the last.
    So a reader who goes by place or by count, and not by the question, gives one of their jobs.
    """

    def __init__(self, draw: Draw, stale_values: int) -> None:
        self._draw, self._stale_values = draw, stale_values
        self.services: dict[int, Service] = {}
        self._stale_events: dict[int, list[str]] = defaultdict(list)
        self._batches: list[str] = []
        self._busiest = self._of_one_service(stale_values + 2)
        self.last_batch = "\n".join(self._of_one_service(stale_values + 1))

    def batch(self, number: int) -> str:
        while len(self._batches) <= number:
            self._batches.append(self._next_batch())
        return self._batches[number]

    def _next_batch(self) -> str:
        draw, number = self._draw, len(self._batches)
        while len(self.services) < _REACH * (number + 1):
            self._add_a_service(len(self.services) + 1)
        lines = self._stale_events.pop(number, [])
        lines += [event(draw.name(), new_job(draw)) for _ in range(_FEWEST_OTHERS - len(lines))]
        draw.shuffle(lines)
        if service := self.services.get(number):  # Never the first or the last, which a blind reader might give.
            lines.insert(draw.randrange(1, len(lines)), event(service.name, service.job))
        return "\n".join(lines if number else self._busiest + lines)

    def _of_one_service(self, events: int) -> list[str]:
        name = self._draw.name()
        return [event(name, new_job(self._draw)) for _ in range(events)]

    def _add_a_service(self, number: int) -> None:
        draw, name = self._draw, self._draw.name()
        earliest = (number - 1) // _REACH
        stale = {new_job(draw): draw.randrange(earliest, number) for _ in range(self._stale_values)}
        for job, batch in stale.items():
            self._stale_events[batch].append(event(name, job))
        self.services[number] = Service(name, new_job(draw), stale)
