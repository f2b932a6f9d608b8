"""What is asked, and what comes back."""

import hashlib
import secrets
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from harness.core.messages import Call, Message, Tool, WantedCall, declarations

Unit = Literal["tokens", "documents", "pairs"]

NEEDLE_ONLY = "control-needle-only"
NO_NEEDLE = "control-no-needle"
CLOSED_BOOK = "closed-book"
ORACLE = "oracle"
COUNT_ONLY = "control-count"  # That of a prompt which asks nothing, and only shows how the server counts tokens.
AGAIN, COLD, WARM, SHIFTED = RECHECKS = ("control-again", "control-cold", "control-warm", "control-shifted")
"""The controls that ask an earlier prompt again: as it was, with no cache, on a warm one, and a few tokens longer."""
REFERENCES = (NEEDLE_ONLY, NO_NEEDLE, COUNT_ONLY, *RECHECKS, CLOSED_BOOK, ORACLE)
"""The controls and the baselines, which no curve has."""
WITHOUT_THE_ANSWER = (NO_NEEDLE, COUNT_ONLY, CLOSED_BOOK)  # So a miss there is no failure.

SHUFFLED, RERANKED, COMPRESSED = "shuffled", "reranked", "compressed"
"""Those arrangements of retrieved passages that the analysis treats apart."""

FIRST_TOKEN, PREFILL_RATE, DECODE_RATE = SPEEDS = ("first_token_seconds", "prefill_rate", "decode_rate")
"""The measures of a reply's speed. The rates are in tokens a second."""

ITEMS_A_HAYSTACK = 100
"""Where trials share a haystack, item 302 is of haystack 3, and its pick is 2: the third fact nearest to its depth."""
FEWEST_HAYSTACKS = 3  # That a result should rest on, if it has the trials for so many.

MIN_COVERAGE = 0.95  # The share of a length's trials that must be scored before anything is concluded from it.


def is_covered(scored: Any, planned: Any) -> Any:
    """Say whether enough trials were scored. It takes numbers, or columns of them."""
    return scored >= MIN_COVERAGE * planned


_LETTERS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))
_SAMPLED_CHARACTERS = 20_000
_WAIT_FOR_THE_QUESTION = "The question comes next. For now, reply with the word OK."
TOKENS_OF_A_TAG = 5  # In o200k_base, which takes digits three at a time.


def new_tag() -> str:
    """Draw a number to open a prompt with, so that no cache has seen the prompt."""
    return str(10**11 + secrets.randbelow(9 * 10**11))


def _tag_line(tag: str | None) -> str:
    return f"{tag}\n" if tag else ""


def text_of(messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
    """Give a prompt as one text, which is what is counted and hashed."""
    return declarations(tools) + "\n".join(message.text for message in messages)


class Point(NamedTuple):
    """The coordinates of a trial. With the spec, they determine its prompt."""

    task: str
    condition: str | None
    length: int
    unit: Unit
    depth: float | None
    item: int

    @property
    def id(self) -> str:
        depth = None if self.depth is None else f"d{self.depth * 100:.8g}"
        return "-".join(part for part in (self.task, self.condition, str(self.length), depth, str(self.item)) if part)


class Span(NamedTuple):
    """A stretch of a prompt, by its offsets."""

    start: int
    end: int


class Makeup(NamedTuple):
    """What a prompt consists of. All but `messages` count bytes of UTF-8."""

    letters: int  # ASCII letters and spaces.
    digits: int
    symbols: int  # The rest of ASCII.
    non_ascii: int
    messages: int


class AnswerKey(NamedTuple):
    """A question with its right answers, as a scorer checks them beforehand."""

    question: str
    answers: Sequence[str]
    wants_all: bool = False


@dataclass(frozen=True)
class Truth:
    """A trial's answer and its evidence, which only the scorer and the simulator may see."""

    answers: tuple[str, ...]  # Alternative answers, of which one is enough, unless `answer_depths` is set.
    evidence: str = ""  # The planted text, which a reply may quote. Empty when the prompt does not hold the answer.
    decoys: Mapping[str, float | None] = field(default_factory=dict)  # Each wrong value, with its depth.
    answer_depths: tuple[float | None, ...] = ()  # Set when every answer is wanted, each for its share of the credit.
    chance: float = 0.0  # The score of a reader who picks among the candidates at random.
    question: str = ""  # What was asked, without the haystack, for a scorer that needs to know.
    perfect_reply: str = ""  # Set if the answer alone would not earn the full score.
    wanted_call: WantedCall | None = None  # Set if the answer must come as the argument of a call.
    look_up_decoys: Callable[[str], Mapping[str, float | None]] | None = field(default=None, compare=False)
    """In place of `decoys`, where they are too many to list. It gives those that a reply may hold."""

    def decoys_for(self, reply: str) -> Mapping[str, float | None]:
        return self.look_up_decoys(reply) if self.look_up_decoys else self.decoys

    @property
    def key(self) -> AnswerKey:
        return AnswerKey(self.question, self.answers, wants_all=bool(self.answer_depths))


@dataclass(frozen=True)
class Concessions:
    """How requests are changed, because the server refused them as they were or showed what they need."""

    dropped_settings: tuple[str, ...] = ()
    cap_field: str | None = None
    output_ceiling: int | None = None
    no_cache_marks: bool = False
    turn_after_tool: bool = False
    system_comes_first: bool = False
    needs_cache_marks: bool = False
    only_provider: str | None = None


@dataclass(frozen=True)
class Trial:
    """One prompt, with its answer key and the way in which it is to be sent."""

    point: Point
    messages: tuple[Message, ...]
    truth: Truth
    prompt_tokens: int
    actual_depth: float | None = None
    shared_prefix: int = 0  # How many characters of `text` it has in common with the deeper trials of the same item.
    prescribed_cap: int | None = None  # A published protocol's output cap for this trial, if under the run's.

    prompt_of: Point | None = None  # The point from which its prompt was built, if that is not its own.

    haystack: int | None = None  # Set if it shares one with the trials of other items.
    tools: tuple[Tool, ...] = ()  # Their declarations open `text`.

    # The runner sets these.
    max_output_tokens: int = 0
    presumed_cached: int = 0  # The tokens that the server has just read, and that a prefix cache would hold.
    cache_marks: tuple[int, ...] = ()  # Offsets in `text` at which a prefix ends that another request reads too.
    parts: tuple[Span, ...] = ()  # Where in `text` each document, pair or tenth lies, if the provider wants to know.

    concessions: Concessions = Concessions()

    # A plan sets these, if the way in which its trials reach the server matters.
    tag: str | None = None  # What the prompt opens with, so that it shares a prefix only with those that have the same.
    stays_cold: bool = False  # Whether each attempt gets a new tag.
    first_reply: str | None = None  # If it is asked in two turns.
    is_dropped: bool = False  # Whether the connection is closed once the reply has begun.
    leaves_no_record: bool = False  # Whether it is sent only to put the server into some state.
    tries_the_window: bool = False  # Whether it goes with the cap that it has, even if it seems not to fit.

    @property
    def origin(self) -> Point:
        """The point from which the prompt was built."""
        return self.prompt_of or self.point

    def conceding(self, concessions: Concessions) -> "Trial":
        """Give the trial as it is sent under these concessions."""
        if concessions == self.concessions:
            return self
        marks = () if concessions.no_cache_marks else self.cache_marks
        return replace(self, concessions=concessions, cache_marks=marks)

    def with_tag(self, tag: str | None) -> "Trial":
        """Give the trial with this tag, in place of any that it has."""
        if tag == self.tag:
            return self
        old, new = _tag_line(self.tag), _tag_line(tag)
        first, *others = self.messages
        messages = (first._replace(content=new + first.content.removeprefix(old)), *others)
        tokens = self.prompt_tokens
        if old:
            tokens -= TOKENS_OF_A_TAG
        if new:
            tokens += TOKENS_OF_A_TAG
        shift = len(new) - len(old)
        shared = self.shared_prefix + shift
        parts = tuple(Span(start + shift, end + shift) for start, end in self.parts)
        return replace(self, tag=tag, messages=messages, prompt_tokens=tokens, shared_prefix=shared, parts=parts)

    def in_two_turns(self, first_reply: str | None, count_tokens: Callable[[str], int]) -> "Trial":
        """Give the trial as an exchange: its text, the model's first reply, and its question. None leaves it be."""
        if first_reply is None:
            return self
        *earlier, last = self.messages
        text, _, question = last.content.rpartition("\n\n")
        opening = (*earlier, Message("user", f"{text}\n\n{_WAIT_FOR_THE_QUESTION}"))
        messages = (*opening, Message("assistant", first_reply), Message("user", question))
        tokens = self.prompt_tokens + count_tokens(f"{_WAIT_FOR_THE_QUESTION}\n{first_reply}\n")
        shared = len(text_of(opening, self.tools))
        return replace(self, messages=messages, prompt_tokens=tokens, shared_prefix=shared, first_reply=first_reply)

    @cached_property
    def text(self) -> str:
        return text_of(self.messages, self.tools)

    @cached_property
    def sha256(self) -> str:
        return _DIGESTER.digest(self.text, self.shared_prefix)

    @cached_property
    def makeup(self) -> Makeup:
        """What the prompt consists of. For a long one it is estimated from evenly spaced characters."""
        step = (len(self.text) // _SAMPLED_CHARACTERS) | 1  # An odd step does not keep time with a table's columns.
        sample = self.text[::step].encode()
        no_letters = sample.translate(None, _LETTERS)
        no_digits = no_letters.translate(None, string.digits.encode())
        non_ascii = no_digits.translate(None, _ASCII)
        return Makeup(
            letters=step * (len(sample) - len(no_letters)),
            digits=step * (len(no_letters) - len(no_digits)),
            symbols=step * (len(no_digits) - len(non_ascii)),
            non_ascii=step * len(non_ascii),
            messages=len(self.messages),
        )

    @property
    def needle_part(self) -> int | None:
        """The index of the part that holds the middle of the needle."""
        evidence = self.truth.evidence.strip()
        if not self.parts or not evidence:
            return None
        needle = evidence if evidence in self.text else evidence.partition("\n")[0]  # Its other lines lie elsewhere.
        if needle not in self.text:
            return None
        middle = self.text.index(needle) + len(needle) // 2
        return next((index for index, part in enumerate(self.parts) if part.start <= middle < part.end), None)

    @property
    def expected(self) -> str | list[str]:
        """The answers, as a record holds them."""
        answers = self.truth.answers
        return answers[0] if len(answers) == 1 else list(answers)


class _Digester:
    """A maker of SHA-256 digests that does not go over the last prompt's shared prefix again."""

    def __init__(self) -> None:
        self._last = "", hashlib.sha256()

    def digest(self, text: str, shared_characters: int) -> str:
        prefix, of_the_prefix = self._last
        if len(prefix) != shared_characters or not text.startswith(prefix):
            prefix = text[:shared_characters]
            of_the_prefix = hashlib.sha256(prefix.encode())
            self._last = prefix, of_the_prefix
        whole = of_the_prefix.copy()
        whole.update(text[shared_characters:].encode())
        return whole.hexdigest()


_DIGESTER = _Digester()


class Usage(NamedTuple):
    """The tokens of one pass of a model over a prompt. The first count includes the last two."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """What a model gave back for one prompt. Only the text is needed."""

    text: str
    stop_reason: str | None = None
    hit_output_cap: bool = False  # For a model that has no stop reason to say it with.
    refused: bool = False
    thought: bool = False  # Whether the server reported thinking apart from `text`, even if it withheld the words.
    input_tokens: int | None = None  # The whole prompt as the server counted it, cached tokens included.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None
    served_model: str | None = None
    sent: Mapping[str, Any] = field(default_factory=dict)  # The decoding settings that the request really carried.
    reasoning: str = ""  # Thinking that came apart from `text`.
    evicted_tokens: int = 0  # Tokens of the prompt that the server counted, and says that it dropped.
    attention: tuple[float, ...] = ()  # Each part's share of the last prompt token's attention.
    cure_tokens: int = 0  # What a cure had the model read beyond the prompt.
    measures: Mapping[str, float] = field(default_factory=dict)
    """Any other numbers that were measured of this reply, by name. They are stored, and shown in reports."""
    id: str | None = None  # The server's own, by which a replayed reply is known.
    served_by: str | None = None  # A router's provider, or the fingerprint of an engine's settings.
    cost: float | None = None  # In USD, if the service says.
    other_passes: tuple[Usage, ...] = ()  # What is billed beside the counts above, such as a compaction.
    calls: tuple[Call, ...] = ()
