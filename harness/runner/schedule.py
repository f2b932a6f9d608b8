"""The order of the requests, chosen so that a server's prefix cache does most of the reading."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from harness.core.errors import InputError, MeasurementError
from harness.core.trial import Point, Trial

MAX_MARKS = 4  # What both vendors allow in a request.
MIN_CACHED_TOKENS = 1024

Marks = tuple[int, ...]


def cache_marks(family: list[Point], build: Callable[[Point], Trial]) -> Marks:
    """Where to end the prefixes that the family's first trial writes and the others read."""
    prefixes = [
        trial.shared_prefix if trial.shared_prefix / len(trial.text) * trial.prompt_tokens >= MIN_CACHED_TOKENS else 0
        for trial in map(build, family[1:])
    ]
    prefixes.sort()
    if len(set(prefixes) - {0}) > MAX_MARKS:
        prefixes = [prefixes[len(prefixes) * step // (MAX_MARKS + 1)] for step in range(1, MAX_MARKS + 1)]
    return tuple(sorted(set(prefixes) - {0}))


def marked(trial: Trial, marks: Marks) -> Trial:
    return replace(trial, cache_marks=tuple(at for at in marks if at <= trial.shared_prefix)) if marks else trial


async def run_families(
    families: Iterable[list[Point]],
    build: Callable[[Point], Trial],
    ask: Callable[[Trial], Awaitable[None]],
    concurrency: int,
    *,
    with_marks: bool,
) -> None:
    """Ask each family's first trial, and the rest once it is answered. Meanwhile other families fill the slots.

    When one trial stops the run, those in flight are allowed to finish, since they are paid for.
    """
    waiting = iter(families)
    ready: deque[tuple[Point, Marks]] = deque()
    running: dict[asyncio.Future[None], list[tuple[Point, Marks]]] = {}
    finished: asyncio.Queue[asyncio.Future[None]] = asyncio.Queue()
    stop: BaseException | None = None

    def start_one() -> bool:
        held: list[tuple[Point, Marks]] = []
        if ready:
            point, marks = ready.popleft()
            trial = build(point)
        elif family := next(waiting, None):
            marks = cache_marks(family, build) if with_marks else ()
            trial = build(family[0])
            (held if trial.prompt_tokens >= MIN_CACHED_TOKENS else ready).extend((p, marks) for p in family[1:])
        else:
            return False
        job = asyncio.ensure_future(ask(marked(trial, marks)))
        job.add_done_callback(finished.put_nowait)
        running[job] = held
        return True

    try:
        while True:
            try:
                while not stop and len(running) < concurrency and start_one():
                    pass
            except InputError as error:
                stop = error
            if not running:
                break
            job = await finished.get()
            ready.extend(running.pop(job))
            try:
                job.result()
            except MeasurementError as error:
                stop = stop or error
    finally:
        for job in running:
            job.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if stop:
        raise stop
