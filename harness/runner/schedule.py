"""The order of the requests, chosen so that a server's prefix cache does most of the reading."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace

from harness.core.errors import MeasurementError
from harness.core.trial import Point, Trial
from harness.providers.client import ModelClient

MAX_MARKS = 4  # What both vendors allow in a request.
MIN_CACHED_TOKENS = 1024
GRACE_SECONDS = 5.0

Marks = tuple[int, ...]

log = logging.getLogger(__name__)


def cache_marks(family: list[Point], build: Callable[[Point], Trial]) -> Marks:
    """Where to end the prefixes that the family's first trial writes and the others read."""
    prefixes = sorted(map(_prefix_worth_caching, map(build, family[1:])))
    if len(set(prefixes) - {0}) > MAX_MARKS:
        prefixes = [prefixes[len(prefixes) * step // (MAX_MARKS + 1)] for step in range(1, MAX_MARKS + 1)]
    return tuple(sorted(set(prefixes) - {0}))


def marked(trial: Trial, marks: Marks) -> Trial:
    if not marks:
        return trial
    return replace(trial, cache_marks=tuple(offset for offset in marks if offset <= trial.shared_prefix))


async def run_families(
    families: Iterable[list[Point]],
    build: Callable[[Point], Trial],
    ask: Callable[[Trial], Awaitable[None]],
    client: ModelClient,
    *,
    with_marks: bool,
) -> None:
    """Ask each family's first trial, and the rest once it is answered. Meanwhile other families fill the slots.

    When one trial stops the run, those in flight are allowed to finish, since they are paid for.
    """
    waiting = iter(families)
    ready: deque[tuple[Point, Marks]] = deque()
    running: dict[asyncio.Future[None], list[tuple[Point, Marks]]] = {}
    """Each job, with the trials that wait for it."""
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
            siblings = [(point, marks) for point in family[1:]]
            if trial.prompt_tokens >= MIN_CACHED_TOKENS:
                held = siblings
            else:
                ready.extend(siblings)
        else:
            return False
        job = asyncio.ensure_future(ask(marked(trial, marks)))
        job.add_done_callback(finished.put_nowait)
        running[job] = held
        return True

    try:
        while True:
            try:
                while not stop and len(running) < client.concurrency and start_one():
                    pass
            except Exception as error:  # Building a prompt may run the user's code.
                stop = error
            if stop:
                client.stop(MeasurementError(str(stop)))
            if not running:
                break
            job = await finished.get()
            ready.extend(running.pop(job))
            failure = job.exception()
            stop = stop or failure
    except asyncio.CancelledError:
        client.stop(MeasurementError("Interrupted."))
        await _wait_a_moment(running)
        raise
    finally:
        for job in running:
            job.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if stop:
        raise stop


async def _wait_a_moment(running: Collection[asyncio.Future[None]]) -> None:
    if running:
        log.warning("Waiting up to %g s for the replies in flight. Press Ctrl-C again to stop now.", GRACE_SECONDS)
        await asyncio.wait(running, timeout=GRACE_SECONDS)


def _prefix_worth_caching(trial: Trial) -> int:
    tokens = trial.shared_prefix / len(trial.text) * trial.prompt_tokens
    return trial.shared_prefix if tokens >= MIN_CACHED_TOKENS else 0
