"""A published file's rows, counted once and kept in the cache, so that any one can be read without the others."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import PlainSerializer, TypeAdapter

from harness.core.errors import InputError, log
from harness.core.messages import Message
from harness.inputs.delimited import Row
from harness.inputs.downloads import cache_path
from harness.inputs.rows import stream_rows
from harness.store.lines import writing_to

_LARGE_BYTES = 50_000_000
# A row's digest is of its JSON and orders the rows, so these fields must never change.
_StoredMessage = Annotated[Message, PlainSerializer(lambda message: (message.role, message.content, message.tool))]


@dataclass(frozen=True)
class Example:
    """One row, in the same terms whatever its set."""

    subset: str
    length: int  # That of its bin.
    tokens: int  # Of its messages, in o200k_base.
    messages: tuple[_StoredMessage, ...]
    answers: tuple[str, ...]
    question: str = ""
    depth: float | None = None
    mark: str = ""  # What its set's task needs to know of it without reading it.


class Listing(NamedTuple):
    """What is known of a row without reading it, and where in the cache it lies."""

    subset: str
    length: int
    tokens: int
    mark: str
    digest: str  # Of the example, so that an order of the rows does not depend on the files that they came in.
    store: Path
    number: int

    def read(self) -> Example:
        with closing(sqlite3.connect(self.store)) as database:
            (packed,) = database.execute("SELECT example FROM rows WHERE rowid = ?", [self.number]).fetchone()
        return TypeAdapter(Example).validate_json(zlib.decompress(packed))


def listings_of(path: Path, identity: str, encoding: str | None, convert: Callable[[Row], Example]) -> list[Listing]:
    """List a file's rows. `identity` must change whenever the file, or what `convert` makes of it, does."""
    store = cache_path("rows", hashlib.sha256(f"{identity}/{encoding}".encode()).hexdigest()[:32])
    if not store.exists():
        if path.stat().st_size > _LARGE_BYTES:
            log.warning("Counting the tokens of %s. That is done only once.", path.name)
        _fill(store, _examples(path, encoding, convert))
    try:
        with closing(sqlite3.connect(store)) as database:
            rows = database.execute("SELECT subset, length, tokens, mark, digest, rowid FROM rows").fetchall()
    except sqlite3.DatabaseError:
        raise InputError(f"{store} is damaged. It is only a copy of {path}, so delete it.") from None
    return [Listing._make([*facts, store, number]) for *facts, number in rows]


def _examples(path: Path, encoding: str | None, convert: Callable[[Row], Example]) -> Iterator[tuple[Example, bytes]]:
    """Each with its JSON."""
    adapter = TypeAdapter(Example)
    for number, row in enumerate(stream_rows(path, encoding), 1):
        filled = {name: value for name, value in row.items() if value is not None}
        try:
            example = convert(filled)
            if not example.tokens:
                raise ValueError("its prompt is empty")
            yield example, adapter.dump_json(example)
        except KeyError as error:
            raise InputError(f"Row {number} of {path} has no {error}. It has: {', '.join(filled)[:300]}.") from None
        except (ValueError, TypeError, SyntaxError, OverflowError) as error:
            raise InputError(f"Row {number} of {path} is not in this set's format: {error!s:.200}.") from None


def _fill(store: Path, examples: Iterator[tuple[Example, bytes]]) -> None:
    partial = store.with_suffix(f".{os.getpid()}.part")
    with writing_to(store.parent):
        store.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(partial)) as database, database:
            database.execute("CREATE TABLE rows (subset, length, tokens, mark, digest, example)")
            for example, text in examples:
                facts = example.subset, example.length, example.tokens, example.mark, hashlib.sha256(text).hexdigest()
                database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", [*facts, zlib.compress(text, 1)])
        partial.replace(store)
    except sqlite3.Error as error:
        raise InputError(f"Cannot write to {store.parent}: {error}. XDG_CACHE_HOME moves that folder.") from None
    finally:
        partial.unlink(missing_ok=True)
