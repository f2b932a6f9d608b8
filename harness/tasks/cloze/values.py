"""The numbers, names and literals of a text, and fresh ones that look like them.

A fresh word is spelled as the material's own words are, so that it is at home in any language.
"""

import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import regex

# Scripts with no spaces between their words. Each is kept apart, so that a fresh word mixes none.
_UNSPACED_SCRIPTS = [rf"\p{{{name}}}" for name in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")]
_UNSPACED = "".join(_UNSPACED_SCRIPTS)
_IN_A_WORD = rf"[[\p{{L}}\p{{M}}\p{{Nd}}_]--[{_UNSPACED}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
# In a row of a table, a comma parts two numbers. Those of a date, a time or an address are left alone.
_WITH_COMMAS = r"(?<!,)(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,3}(?:\.\d{3})*,\d{1,2})(?!,\S)"
_WITHOUT_COMMAS = r"\d{1,20}(?:\.\d{1,20})?"
_SNAKE_CASE = r"_?[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\d]*(?:_[\p{Lu}\p{Ll}\d]+)+"
_CAMEL_CASE = r"\p{Lu}?\p{Ll}{2,}(?:\p{Lu}\p{Ll}{2,})+"

# One row a sort. The first that matches a whole word decides.
_SORTS = {
    "number": rf"(?<!\d[.:/-])(?:{_WITH_COMMAS}|{_WITHOUT_COMMAS})(?<=(?:\d[.,]?){{2}}\d)(?![.:/-]\d)",
    "identifier": rf"(?=\w{{6}})(?:{_SNAKE_CASE}|{_CAMEL_CASE})",
    "code": r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{6,64}",
    "name": r"(?<=[\p{L},;] )\p{Lu}\p{Ll}{3,20}",  # Any sentence opens with a capital.
    "literal": r"""(?<=\W["'`])\p{Ll}{4,20}""",
    "word": rf"[[\p{{Lo}}\p{{M}}]--[{_UNSPACED}]]{{4,20}}",  # Where a script has no capitals, any word may be a name.
}
_WHOLE_WORDS = "|".join(f"(?P<{sort}>{pattern})" for sort, pattern in _SORTS.items())
_RUNS = "|".join(rf"(?=\p{{Lo}}){script}{{3}}[{script}&&\p{{Lo}}](?!\p{{M}})" for script in _UNSPACED_SCRIPTS)
_VALUE = regex.compile(rf"(?V1)(?<!{_IN_A_WORD})(?:{_WHOLE_WORDS})(?!{_IN_A_WORD})|(?P<run>{_RUNS})")
_WORD = regex.compile(rf"(?V1){_LETTER}+|" + "|".join(f"{script}+" for script in _UNSPACED_SCRIPTS))
_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\d+")
_YEARS = range(1500, 2100)
_LONGEST_VALUE = 64
_SHORTEST_FRESH_WORD = 6  # A shorter one could be guessed, or be a word of any reply.
_LONG_WORD = 10
_CONTEXTS = (3, 2, 1, 0)  # How many letters decide the next. Fewer are tried where the material has few words.
_TRIES = 60
_END = ""


class Value(NamedTuple):
    """A number, a name or a literal, and where it begins in its text."""

    text: str
    sort: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def look(self) -> str:
        """What it has in common with those from which only its place tells it apart."""
        return regex.sub(r"\d", "0", self.text) if self.sort == "number" else self.sort


def values_in(text: str) -> Iterator[Value]:
    """Give all that could be swapped in a text."""
    found = (Value(match[0], str(match.lastgroup), match.start()) for match in _VALUE.finditer(text))
    return (value for value in found if len(value.text) <= _LONGEST_VALUE)


def _script_of(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def _last_letters(word: str, size: int) -> str:
    """Spaces stand for those before its start, since a word begins otherwise than it goes on."""
    return word.rjust(size)[-size:] if size else ""


class Speller:
    """The maker of fresh values, which has learned its spelling from a sample of the material."""

    def __init__(self, sample: str) -> None:
        written = set(_WORD.findall(sample))
        self._in_small_letters = {word for word in written if word.islower()}
        self._words = {word.lower() for word in written}
        self._parts: dict[str, list[str]] = defaultdict(list)  # By their script.
        self._after: dict[tuple[str, str], list[str]] = defaultdict(list)  # The letters that follow, in a script.
        for word in sorted(self._words):
            script = _script_of(word)
            for place, letter in enumerate([*word, _END]):
                for size in _CONTEXTS:
                    self._after[script, _last_letters(word[:place], size)].append(letter)
        for part in sorted({part.lower() for word in written for part in _PART.findall(word) if 3 <= len(part) <= 9}):
            self._parts[_script_of(part)].append(part)

    def is_worth_swapping(self, value: Value) -> bool:
        """Say whether it is more than a common word with a capital."""
        return value.sort != "name" or value.text.lower() not in self._in_small_letters

    def like(self, value: Value, rng: Random) -> str | None:
        """Draw a value of the same look, which is no word of the material. None if there is none to be had."""
        makers: dict[str, Callable[[str, Random], str | None]] = {
            "number": _number_like,
            "code": _code_like,
            "identifier": self._identifier_like,
            "run": self._run_like,
        }
        fresh = makers.get(value.sort, self._word_like)(value.text, rng)
        return None if fresh == value.text else fresh

    def _word_like(self, word: str, rng: Random) -> str | None:
        shortest = min(max(len(word) - 1, _SHORTEST_FRESH_WORD), _LONG_WORD)
        for context in _CONTEXTS:
            for _ in range(_TRIES):
                fresh = self._spelled(word[0].lower(), shortest + 3, context, rng)
                if shortest <= len(fresh) <= shortest + 2 and fresh not in self._words:
                    return _in_the_case_of(word, fresh)
        return None

    def _run_like(self, run: str, rng: Random) -> str | None:
        """Pairs of letters that the material has, joined as it does not."""
        for _ in range(_TRIES):
            starts = [rng.choice(self._after.get((_script_of(run), "")) or [_END]) for _ in range(2)]
            fresh = "".join(self._spelled(start, 2, 1, rng) for start in starts if start)
            if [value.text for value in values_in(fresh)] == [fresh]:
                return fresh
        return None

    def _spelled(self, start: str, most: int, context: int, rng: Random) -> str:
        word, script = start, _script_of(start)
        while len(word) < most:
            letter = rng.choice(self._after.get((script, _last_letters(word, context))) or [_END])
            if letter == _END:
                break
            word += letter
        return word

    def _identifier_like(self, identifier: str, rng: Random) -> str:
        def another(part: regex.Match[str]) -> str:
            if part[0].isdigit():
                return _digits_like(part[0], rng)
            return _in_the_case_of(part[0], rng.choice(self._parts.get(_script_of(part[0])) or [part[0]]))

        return _PART.sub(another, identifier)


def _in_the_case_of(model: str, word: str) -> str:
    if model.isupper():
        return word.upper()
    return word.capitalize() if model[0].isupper() else word


def _digits_like(number: str, rng: Random) -> str:
    """In the same script, with the same separators, and with a leading 0 only where there was one."""
    zero = ord(number[0]) - int(number[0])
    first = rng.randint(1, 9) if int(number[0]) else 0
    return chr(zero + first) + regex.sub(r"\d", lambda _: chr(zero + rng.randrange(10)), number[1:])


def _number_like(number: str, rng: Random) -> str:
    if len(number) == 4 and number.isdecimal() and int(number) in _YEARS:
        zero = ord(number[0]) - int(number[0])
        return "".join(chr(zero + int(digit)) for digit in str(rng.choice(_YEARS)))
    return _digits_like(number, rng)


def _code_like(code: str, rng: Random) -> str:
    letters = "abcdef" if set(code) <= set(string.hexdigits) else string.ascii_lowercase
    drawn = (rng.choice(string.digits if character.isdigit() else letters) for character in code)
    return "".join(map(_in_the_case_of, code, drawn))
