"""Reading the text files that users bring."""

import gzip
import json
import logging
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from haystacks import InputError

MAX_BYTES = 10**9

log = logging.getLogger(__name__)


class NotTextError(InputError):
    """The error of a file that holds something other than text."""


def is_gzipped(path: Path) -> bool:
    """Say whether a file's name ends as a gzipped one's does."""
    return path.suffix.lower() in (".gz", ".tgz")


def kind_of(path: Path) -> str:
    """Give a file's extension in lower case, looking through a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into an error that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def check_size(paths: list[Path]) -> None:
    """Refuse files that come to more than the limit once unpacked, without holding them in memory."""
    size = 0
    for path in paths:
        with reading(path):
            if is_gzipped(path):
                with gzip.open(path) as file:
                    while size <= MAX_BYTES and (chunk := file.read(1 << 22)):
                        size += len(chunk)
            else:
                size += path.stat().st_size
        check_limit(size, path)


def check_limit(size: int, path: Path) -> None:
    """Refuse input that has come to more than the limit with this file."""
    if size > MAX_BYTES:
        raise InputError(f"The input passes the limit of 1 GB, unpacked, at {path}. Use a part of it.")


def read_bytes(path: Path) -> bytes:
    """Read a file that is within the limit, and unpack it if it is gzipped."""
    check_size([path])
    with reading(path):
        return gzip.decompress(path.read_bytes()) if is_gzipped(path) else path.read_bytes()


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file, as `decode` does its bytes."""
    return decode(read_bytes(path), str(path), encoding)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Turn bytes into text with plain line ends. With no encoding, they are UTF-8, UTF-16 or Windows-1252."""
    # Left to itself, charset-normalizer takes French Windows-1252 for cp1250, and rejects text that looks messy.
    candidates = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(data, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    # Valid UTF-8 is UTF-8, even where its symbols make another reading look tidier.
    match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if match is None or "\0" in str(match):
        raise NotTextError(f"{name} is not text in {' or '.join(candidates)}. If it is text, give its --encoding.")
    if match.encoding == "cp1252" and not encoding and not data.isascii():
        log.warning("Read %s as Windows-1252 (cp1252). If that is wrong, give its --encoding.", name)
    return str(match).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def json_lines(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    """Give the number and the value of each line that is not blank."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except ValueError as error:
                raise InputError(f"Line {number} of {name} is not JSON: {error}.") from error


def well_formed(text: str) -> str:
    """Replace any half of a surrogate pair, which JSON can spell and UTF-8 cannot carry."""
    return text.encode(errors="replace").decode()
