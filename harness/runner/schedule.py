"""The order of the requests, chosen so that a server's prefix cache does most of the reading."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace

from harness.client.client import ModelClient
from harness.core.errors import MeasurementError, log
from harness.core.trial import Point, Trial

MAX_MARKS = 4  # What both vendors allow in a request.
MIN_CACHED_TOKENS = 1024
GRACE_SECONDS = 5.0

Marks = tuple[int, ...]


def cache_marks(siblings: Iterable[Trial]) -> Marks:
    """Choose where to end the prefixes that a family's first trial writes, and these others read."""
    prefixes = sorted(map(_prefix_worth_caching, siblings))
    if len(set(prefixes) - {0}) > MAX_MARKS:
        prefixes = [prefixes[len(prefixes) * step // (MAX_MARKS + 1)] for step in range(1, MAX_MARKS + 1)]
    return tuple(sorted(set(prefixes) - {0}))


def marked(trial: Trial, marks: Marks) -> Trial:
    """Give the trial with those of the cache marks that lie in its shared prefix."""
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
    """Ask each family's first trial, and the rest once it is answered. Meanwhile other families fill the slots."""
    waiting = iter(families)
    ready: deque[tuple[Point, Marks]] = deque()

    async def lead(first: Trial, siblings: list[tuple[Point, Marks]]) -> None:
        await ask(first)
        ready.extend(siblings)

    def next_job() -> Awaitable[None] | None:
        if ready:
            point, marks = ready.popleft()
            return ask(marked(build(point), marks))
        family = next(waiting, None)
        if not family:
            return None
        marks = cache_marks(map(build, family[1:])) if with_marks else ()
        first = marked(build(family[0]), marks)
        siblings = [(point, marks) for point in family[1:]]
        if first.prompt_tokens >= MIN_CACHED_TOKENS:
            return lead(first, siblings)
        ready.extend(siblings)
        return ask(first)

    await keep_busy(next_job, client, client.concurrency)


async def keep_busy(next_job: Callable[[], Awaitable[None] | None], client: ModelClient, at_once: int) -> None:
    """Run so many jobs at once, until none is running and there is no next one.

    When one stops the run, those in flight are allowed to finish, since they are paid for.
    """
    running: set[asyncio.Future[None]] = set()
    finished: asyncio.Queue[asyncio.Future[None]] = asyncio.Queue()
    stop: BaseException | None = None
    try:
        while True:
            try:
                while not stop and len(running) < at_once and (work := next_job()):
                    started = asyncio.ensure_future(work)
                    started.add_done_callback(finished.put_nowait)
                    running.add(started)
            except Exception as error:  # Building a prompt may run the user's code.
                stop = error
            if stop:
                client.stop(MeasurementError(str(stop)))
            if not running:
                break
            job = await finished.get()
            running.remove(job)
            failure = job.exception()
            stop = stop or failure
    except asyncio.CancelledError:
        client.stop(MeasurementError("Interrupted."))
        if not client.account.budget.deadline.has_passed:  # If it has, they have had their moment.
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
