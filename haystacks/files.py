"""The user's own files as filler."""

import hashlib
import logging
import math
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from haystacks.base import Haystack
from haystacks.errors import InputError
from haystacks.text import NotTextError, check_size, json_lines, kind_of, read_text, well_formed

BLOCK_CHARACTERS = 1200
_TEXT_FIELDS = ("text", "content", "body")
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n)+")

log = logging.getLogger(__name__)


class Files(Haystack):
    """The documents in order, as a ring. Each item enters the ring at a different block."""

    def __init__(self, path: Path, seed: int, encoding: str | None = None) -> None:
        text = "".join(document + "\n\n" for document in read_documents(path, encoding))
        self.digest = hashlib.sha256(text.encode()).hexdigest()
        self.ring = list(_split(text))
        size = len(self.ring)
        self._first = Random(f"{seed}/entry").randrange(size)
        # A stride near the golden section spreads the items; being coprime, it visits every block before it repeats.
        self._stride = next(stride for stride in count(round(size * 0.618)) if math.gcd(stride, size) == 1)

    def blocks(self, item: int) -> Iterator[str]:
        return (self.ring[index % len(self.ring)] for index in count(self._first + item * self._stride))


def read_documents(path: Path, encoding: str | None = None) -> list[str]:
    """The text of each file under `path`, or of each line of a JSONL file, in the order of their names."""
    files = _visible_files(path) if path.is_dir() else [path]
    check_size(files)
    documents: list[str] = []
    binary = []
    for file in files:
        try:
            text = read_text(file, encoding)
        except NotTextError:
            if file == path:
                raise
            binary.append(file)
            continue
        parts = map(_text_of, json_lines(text, str(file))) if kind_of(file) == ".jsonl" else [text]
        documents += (_BLANK_LINES.sub("\n\n", part).strip() for part in parts if part.strip())
    _note_skipped("binary", binary, path)
    if not documents:
        raise InputError(f"{path} is empty: it holds no text. Give a text file, or a folder of them.")
    return documents


def _visible_files(folder: Path) -> list[Path]:
    files = [file for file in folder.rglob("*") if file.is_file()]
    hidden = {file for file in files if any(part.startswith(".") for part in file.relative_to(folder).parts)}
    _note_skipped("hidden", sorted(hidden), folder)
    return sorted(set(files) - hidden, key=lambda file: (file.as_posix().casefold(), file.as_posix()))


def _note_skipped(kind: str, files: list[Path], folder: Path) -> None:
    if files:
        names = ", ".join(str(file.relative_to(folder)) for file in files[:5])
        log.warning("Skipped %d %s file(s) in %s: %s%s", len(files), kind, folder, names, ", …" * (len(files) > 5))


def _text_of(value: object) -> str:
    """A JSON value's text field or, failing that, all its strings."""
    if isinstance(value, dict):
        fields = {name.lower(): field for name, field in value.items()}
        value = next((fields[name] for name in _TEXT_FIELDS if name in fields), list(value.values()))
        return _text_of(value)
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text_of, value)))
    return well_formed(value) if isinstance(value, str) else ""


def _split(text: str) -> Iterator[str]:
    # A short text gets short blocks, so that items still have many places to start from.
    size = min(BLOCK_CHARACTERS, max(60, len(text) // 200))
    start = 0
    while start < len(text):
        reach = min(len(text), start + size + BLOCK_CHARACTERS)
        found = (boundary.search(text, start + size, reach) for boundary in Haystack.boundaries)
        end = next((match.end() for match in found if match), None)
        # Tokens in an unbroken run depend on where the run began, so a line break has to end it.
        block = text[start:end] if end else text[start:reach] + "\n" * (reach < len(text))
        if block.strip():
            yield block
        start = end or reach
