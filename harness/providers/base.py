"""What the runner asks of a provider."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto
from threading import Thread
from typing import TypeVar

from harness.core.trial import Reply, Trial
from harness.spec import Spec

T = TypeVar("T")

MAX_REPLY_BYTES = 10_000_000


class Kind(Enum):
    """What can be done about a failure."""

    PASSING = auto()  # Try again.
    UNREACHABLE = auto()  # Try again, but give up on the run if nothing gets through.
    THROTTLED = auto()  # Everyone waits, and fewer go at once.
    CROWDED = auto()  # The requests fit one by one but not together.
    OVERFLOW = auto()
    FILTERED = auto()
    REJECTED = auto()  # This request will never work, but others may.
    FATAL = auto()  # No request will work.


class Failure(Exception):
    def __init__(self, kind: Kind, message: str, *, retry_after: float | None = None, window: int | None = None):
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.window = window

    @classmethod
    def oversized(cls) -> "Failure":
        return cls(Kind.REJECTED, "The reply is above the limit of 10 MB.")


@dataclass
class Server:
    """What could be learned without sending a prompt."""

    engine: str | None = None
    window: int | None = None
    slots: int | None = None


class Provider(ABC):
    is_remote = False
    max_output_tokens = 4096
    """The default. It is generous because thinking counts against it."""
    tokenizer = "o200k_base"
    vendor: str | None = None
    """Whose price list applies."""
    address: str | None = None
    marks_cache = False

    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = spec

    def check(self) -> None:  # noqa: B027
        """Refuse, before a run folder is made, a model that plainly cannot be asked."""

    async def open(self) -> Server:
        return Server()

    @abstractmethod
    async def ask(self, trial: Trial) -> Reply:
        """One attempt. Raises Failure."""

    async def close(self) -> None:  # noqa: B027
        pass


async def in_thread(work: Callable[[], T]) -> T:
    """Unlike asyncio.to_thread, this has no cap on concurrency, and Ctrl-C does not wait for the work to end."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
