"""The user's file or folder of documents: reading it, saying what was left out, and using it as filler."""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from haystacks import InputError
from haystacks.base import Haystack
from haystacks.extraction import MEDIA_TYPES, extract
from haystacks.folders import HIDDEN, IGNORED, OURS, Skipped, list_files
from haystacks.text import NotTextError, check_limit, check_size, json_lines, kind_of, read_text, reading, well_formed

_BINARY = "binary"
NOT_JSON = "non-JSON"
_TEXT_FIELDS = ("text", "content", "body")
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n)+")
_SAMPLE_CHARACTERS = 20_000
_NAMES_IN_A_NOTE = 5
log = logging.getLogger(__name__)

BLOCK_CHARACTERS = 1200

ReasonToSkip = Callable[[Path, str], str | None]
"""Takes a file of a folder and its text, which may be empty. Says why the file must be left out, if it must."""


class FileRead(NamedTuple):
    """A file whose text was read."""

    path: Path
    characters: int
    sample: str  # Enough of its text to estimate its tokens from.

    @classmethod
    def of(cls, path: Path, texts: list[str]) -> "FileRead":
        text = "\n\n".join(texts)
        start = max(0, len(text) - _SAMPLE_CHARACTERS) // 2
        return cls(path, len(text), text[start : start + _SAMPLE_CHARACTERS])


@dataclass
class Inventory:
    """The files that were read for one option, and those that were skipped."""

    files: list[FileRead] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    contents: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # The two count what transcripts hold, by its kind.

    @property
    def was_once_read_differently(self) -> bool:
        """Whether the first release read these otherwise: as source, and with only hidden and binary files left out."""
        paths = [file.path for file in self.files] + [entry.path for entry in self.skipped]
        has_documents = any(kind_of(path) in MEDIA_TYPES for path in paths)
        return has_documents or any(entry.reason in (IGNORED, OURS) for entry in self.skipped)


def read_collection(
    path: Path, encoding: str | None = None, reason_to_skip: ReasonToSkip = lambda file, text: None
) -> tuple[list[str], Inventory]:
    """Read the text of each file under `path`, or of each line of a JSONL file, in the order of their names."""
    files, skipped = list_files(path) if path.is_dir() else ([path], [])
    check_size([file for file in files if kind_of(file) not in MEDIA_TYPES])
    documents: list[str] = []
    inventory = Inventory(skipped=skipped)
    size = 0
    for file in files:
        try:
            texts, fault = _texts_in(file, encoding), None
        except NotTextError as error:
            if file == path:
                cause = f"Cannot read {path}: {error}." if kind_of(file) in MEDIA_TYPES else str(error)
                raise InputError(cause) from None
            texts, fault = [], str(error) if kind_of(file) in MEDIA_TYPES else _BINARY
        if file != path and (reason := reason_to_skip(file, "\n\n".join(texts)) or fault):
            skipped.append(Skipped(file, reason))
            continue
        documents += texts
        inventory.files.append(FileRead.of(file, texts))
        size += inventory.files[-1].characters
        check_limit(size, file)
    note_skipped(skipped, path)
    if not documents:
        raise InputError(f"{path} is empty: it holds no text. Give a document, or a folder of them.")
    return documents, inventory


def _texts_in(file: Path, encoding: str | None) -> list[str]:
    if kind_of(file) in MEDIA_TYPES:
        with reading(file):
            parts = [extract(file, encoding)]
    elif kind_of(file) == ".jsonl":
        parts = [_text_of(value) for _, value in json_lines(read_text(file, encoding).split("\n"), str(file))]
    else:
        parts = [read_text(file, encoding)]
    return [_BLANK_LINES.sub("\n\n", part).strip() for part in parts if part.strip()]


def note_skipped(skipped: list[Skipped], folder: Path) -> None:
    """Warn of what was skipped in a folder, by its reason."""
    for reason in dict.fromkeys(entry.reason for entry in skipped):
        names = [str(entry.path.relative_to(folder)) for entry in skipped if entry.reason == reason]
        shown = ", ".join(names[:_NAMES_IN_A_NOTE] + (["…"] if len(names) > _NAMES_IN_A_NOTE else []))
        if reason in (HIDDEN, IGNORED, _BINARY, NOT_JSON):
            log.warning("Skipped %d %s file(s) or folder(s) in %s: %s", len(names), reason, folder, shown)
        elif reason != OURS:
            log.warning("Skipped %s in %s: %s.", ", ".join(names), folder, reason)


def _text_of(value: object) -> str:
    """A JSON value's text field or, failing that, all its strings."""
    if isinstance(value, dict):
        fields = {name.lower(): entry for name, entry in value.items()}
        value = next((fields[name] for name in _TEXT_FIELDS if name in fields), list(value.values()))
        return _text_of(value)
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text_of, value)))
    return well_formed(value) if isinstance(value, str) else ""


class Files(Haystack):
    """Filler of the user's documents in order, as a ring. Each item enters the ring at a different block."""

    def __init__(self, path: Path, seed: int, encoding: str | None = None) -> None:
        documents, self.inventory = read_collection(path, encoding)
        text = "".join(document + "\n\n" for document in documents)
        self.digest = hashlib.sha256(text.encode()).hexdigest()
        self.ring = list(_split(text))
        size = len(self.ring)
        self._first = Random(f"{seed}/entry").randrange(size)
        # A stride near the golden section spreads the items; being coprime, it visits every block before it repeats.
        self._stride = next(stride for stride in count(round(size * 0.618)) if math.gcd(stride, size) == 1)

    def blocks(self, item: int) -> Iterator[str]:
        return (self.ring[index % len(self.ring)] for index in count(self._first + item * self._stride))


def _split(text: str) -> Iterator[str]:
    # A short text gets short blocks, so that items still have many places to start from.
    size = min(BLOCK_CHARACTERS, max(60, len(text) // 200))
    start = 0
    while start < len(text):
        reach = min(len(text), start + size + BLOCK_CHARACTERS)
        found = (boundary.search(text, start + size, reach) for boundary in Haystack.boundaries)
        end = next((match.end() for match in found if match), None)
        # Tokens in an unbroken run depend on where the run began, so a line break has to end it.
        block = text[start : end or reach]
        if end is None and reach < len(text):
            block += "\n"
        if block.strip():
            yield block
        start = end or reach
