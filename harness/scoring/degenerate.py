"""Telling a loop or garbage from a wrong answer."""

import re
import unicodedata

_CHARACTERS_READ = 2000
# Each is matched against the end of a text, backwards.
_PASSAGE_OVER_AND_OVER = re.compile(r"(.{25,400}?)\1{3,}", re.DOTALL)
_TOKEN_OVER_AND_OVER = re.compile(r"(.{2,24}?)\1{7,}", re.DOTALL)
_NO_TEXT = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]")
_FEWEST_THAT_ARE_NO_TEXT = 4
_SHARE_THAT_IS_NO_TEXT = 0.2
_FEWEST_WITHOUT_WORDS = 24
_LEAST_SHARE_IN_WORDS = 0.25
# As the names of their letters begin. Japanese counts once, by its CJK characters.
_SCRIPTS = {"LATIN", "CYRILLIC", "GREEK", "ARABIC", "HEBREW", "CJK", "HANGUL", "THAI", "DEVANAGARI", "BENGALI", "TAMIL"}
_SCRIPTS_OF_A_JUMBLE = 5


def is_degenerate(text: str, was_cut_off: bool) -> bool:
    """Say whether a text is a loop or garbage. One that ended by itself must be at least half loop."""
    end = (text if was_cut_off else text.strip())[-_CHARACTERS_READ:]
    loop = max(_length_of_the_last_loop(end), _length_of_a_counting_loop(end))
    is_a_loop = loop > 0 if was_cut_off else loop > len(end) / 2
    return is_a_loop or _is_garbage(end) or (was_cut_off and _has_hardly_a_word(end))


def _has_hardly_a_word(text: str) -> bool:
    """A wrong RoPE base gives commas and line breaks up to the cap, in no fixed order."""
    return len(text) >= _FEWEST_WITHOUT_WORDS and sum(map(str.isalnum, text)) < _LEAST_SHARE_IN_WORDS * len(text)


def _length_of_the_last_loop(text: str) -> int:
    backwards = text[::-1]
    loops = (pattern.match(backwards) for pattern in (_PASSAGE_OVER_AND_OVER, _TOKEN_OVER_AND_OVER))
    return max((loop.end() for loop in loops if loop), default=0)


def _length_of_a_counting_loop(text: str) -> int:
    """A passage may change only in a number each time. A list of numbers with no words is no loop."""
    loop = _PASSAGE_OVER_AND_OVER.match(re.sub(r"\d+", "0", text)[::-1])
    return loop.end() if loop and sum(map(str.isalpha, loop[1])) > len(loop[1]) / 2 else 0


def _is_garbage(text: str) -> bool:
    if len(_NO_TEXT.findall(text)) >= max(_FEWEST_THAT_ARE_NO_TEXT, _SHARE_THAT_IS_NO_TEXT * len(text)):
        return True
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in set(text) if letter.isalpha()}
    return len(scripts & _SCRIPTS) >= _SCRIPTS_OF_A_JUMBLE
