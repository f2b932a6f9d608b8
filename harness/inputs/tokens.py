"""Counting tokens, and adding counts up without counting the same text twice."""

import binascii
import hashlib
import json
import lzma
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import tiktoken

from harness.core.errors import InputError, MeasurementError
from harness.inputs.downloads import model_file
from haystacks.text import read_text

_O200K_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
SHIPPED_TOKENIZER = "o200k_base"

_O200K_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CLITIC}|{_LEAD}{_UPPER}+{_LOWER}*{_CLITIC}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# No token spans a single space between two words, so a join cannot affect text beyond the nearest such space.
_FIRST_WORDS = re.compile(r".{8,}?\w(?= \w)", re.DOTALL)


class Piece(NamedTuple):
    """Counted text, with the two edges that joining it to other text may tokenize anew."""

    text: str
    tokens: int
    head: str
    tail: str


class Tokenizer:
    """A counter of tokens, which can add up the counts of pieces without counting their text again."""

    def __init__(self, count: Callable[[str], int], digest: str) -> None:
        self.count = count
        self.digest = digest
        self.count_again = lru_cache(maxsize=1 << 13)(count)  # For short texts that keep coming up.
        self._seam = lru_cache(maxsize=1 << 16)(self._measure_seam)

    def piece(self, text: str) -> Piece:
        first, last = _FIRST_WORDS.match(text), _FIRST_WORDS.match(text[::-1])
        head = first[0] if first else text
        tail = " " + last[0][::-1] if last else text
        return Piece(text, self.count(text), head, tail)

    def seam(self, left: Piece, right: Piece) -> int:
        """Count how many more tokens two pieces have when joined than apart."""
        return self._seam(left.tail, right.head)

    def total(self, pieces: Sequence[Piece]) -> int:
        """Count the tokens of the pieces' joined text."""
        seams = map(self._seam, map(attrgetter("tail"), pieces), map(attrgetter("head"), pieces[1:]))
        return sum(map(attrgetter("tokens"), pieces)) + sum(seams)

    def _measure_seam(self, tail: str, head: str) -> int:
        return self.count(tail + head) - self.count_again(tail) - self.count_again(head)


def load_tokenizer(name: str) -> Tokenizer:
    """Load a tokenizer by its tiktoken name, `hf:REPO`, or the path of a tokenizer.json."""
    if name.startswith("hf:"):
        return _from_file(model_file(name.removeprefix("hf:"), "tokenizer.json"))
    if name.lower().endswith(".json"):
        return _from_file(Path(name))
    return _from_tiktoken(name)


@cache
def _from_tiktoken(name: str) -> Tokenizer:
    encoding = _shipped_encoding() if name == SHIPPED_TOKENIZER else _named_encoding(name)
    return Tokenizer(lambda text: len(encoding.encode_ordinary(text)), name)


def _shipped_encoding() -> tiktoken.Encoding:
    vocabulary = lzma.decompress((files("harness") / "data/o200k_base.tiktoken.xz").read_bytes())
    if hashlib.sha256(vocabulary).hexdigest() != _O200K_SHA256:
        raise MeasurementError("The o200k_base vocabulary that ships with ucurve is damaged. Install ucurve again.")
    tokens = vocabulary.split()[::2]
    ranks = dict(zip(map(binascii.a2b_base64, tokens), range(len(tokens)), strict=True))
    return tiktoken.Encoding(SHIPPED_TOKENIZER, pat_str=_O200K_PATTERN, mergeable_ranks=ranks, special_tokens={})


def _named_encoding(name: str) -> tiktoken.Encoding:
    if name not in (known := tiktoken.list_encoding_names()):
        raise InputError(f"Unknown tokenizer {name!r}. Use {', '.join(known)}, server, hf:REPO or a tokenizer.json.")
    try:
        return tiktoken.get_encoding(name)
    except OSError as error:
        raise MeasurementError(f"Cannot download {name}. Use o200k_base, or fill TIKTOKEN_CACHE_DIR.") from error


def _from_file(path: Path) -> Tokenizer:
    import tokenizers

    source = read_text(path, "utf_8")
    try:
        # Padding and truncation would falsify the counts.
        plain = json.loads(source) | {"padding": None, "truncation": None}
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(plain))
        # transformers still needs tokenizers 0.x, which has no compile step.
        encoder = loaded.compile() if hasattr(loaded, "compile") else loaded
    except Exception as error:  # tokenizers 0.x raises nothing more specific.
        raise InputError(f"{path} is not a usable tokenizer.json: {error}") from error

    def count(text: str) -> int:
        return len(encoder.encode(text, add_special_tokens=False))

    return Tokenizer(count, hashlib.sha256(source.encode()).hexdigest())
