"""Running blocking work, such as a user's function, without holding up the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Unlike asyncio.to_thread, this has no cap on concurrency, and Ctrl-C does not wait for the work to end."""
    result: Future[T] = Future()

    def run() -> None:
        if not result.set_running_or_notify_cancel():
            return
        try:
            result.set_result(work())
        except (SystemExit, StopIteration) as error:  # A future cannot carry either of these.
            result.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def call_sync_or_async(work: Callable[[], Any]) -> Any:
    result = await in_thread(work)
    return await result if inspect.isawaitable(result) else result
