"""What the runner asks of a task, and what tasks have in common, their shared options included."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, starmap
from random import Random
from typing import Any, ClassVar, Self

from harness.core.errors import InputError
from harness.core.headings import DOCUMENTS, GRID, PROMPT, TASKS
from harness.core.messages import Message
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, AnswerKey, Point, Span, Trial, Unit
from harness.inputs.tokens import Tokenizer
from harness.spec import Part, Role, Spec, catalogue, option, setting, values
from harness.store import Progress, TaskTraits
from harness.store.manifest import PublishedSet
from harness.tasks.placement import Frame
from haystacks.documents import Inventory

DEFAULT_ITEMS = 10
_ITEMS_SAMPLED = 20
ROOM_FOR_A_TAG = 16
_FAR_FROM_ITS_DEPTH = 0.15

# Three different sizes, so that a server that cuts even these shows itself when its count fails to grow.
CONTROL_FILLER_TOKENS = (400, 600, 800)


class Task(Part, ABC):
    """A kind of question. It builds the prompt and the answer key for any point of a grid."""

    usual_role = Role.PROMPT
    usual_heading = TASKS

    name: ClassVar[str]
    instruction: str
    version = 1  # Raise it when the prompts change, so that old and new ones are never mixed.
    unit: Unit = "tokens"
    has_depth = True
    part = "tenth"  # What `parts_of` divides a prompt into.
    repeats_items = False  # Whether its items are few, so that more trials ask them again and count as no more.
    has_endless_items = False  # Whether it draws its items, so that there is always another.
    for_more_items = ""  # A sentence on another way to have them, if it does not.
    shares_haystacks = False
    """Whether many items ask about one text, which a prefix cache reads once. Its `asked_items` are then haystacks."""
    possible_values: float | None = None
    """Set if its answers are drawn at random, from so many. One in another request's reply is then a leak."""
    wants_calls = False  # Whether it is answered by calling a tool.
    tool_tokens = 0  # What the declarations of its tools take of each prompt.
    scorer = "match"
    max_output_tokens: int | None = None
    runs_alone = False
    harder: str | None = None  # What to give to --task when every trial is a hit.
    published_curves: str | None = None  # The task's name among the published results that a report draws beside it.
    usual_arrangement: str | None = None
    """Set if its conditions are arrangements of retrieved passages. The others are compared with this one."""

    published_set: PublishedSet | None = None  # Set if it runs a published benchmark's rows, in their own lengths.

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()
        if not cls.has_depth:
            cls.unused_options = (*cls.unused_options, "depths")

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        self.spec = spec
        self.tokenizer = tokenizer
        self.options: Any = spec.options_for(self.Options)
        self.lengths: Sequence[int] = spec.plan_class().lengths(spec)
        self.items = spec.trials or DEFAULT_ITEMS
        self.counts_on_a_cache = self.shares_haystacks and not spec.plan_class().draws_fresh_values
        """It does until the server shows that it has none."""
        self.lengths_share_a_text = True  # Whether a shared haystack's short prompts begin its longer ones.
        self.digests: dict[str, str] = {}  # A hash of each input to the prompts, by a name that the user will know.
        self.inventories: dict[str, Inventory] = {}  # What was read for each option that names documents.
        self.target_tokens: Callable[[int], int] = lambda length: length
        """From a length to our tokens. The two differ when lengths are in the server's tokens."""

    @classmethod
    def make(cls, spec: Spec, tokenizer: Tokenizer) -> "Task":
        """Make the task, or another that the spec's options call for."""
        return cls(spec, tokenizer)

    @abstractmethod
    def build(self, point: Point) -> Trial:
        """Build the trial at a point. The same spec and point must always give the same prompt."""

    def with_fresh_values(self, point: Point) -> Trial:
        """Build an audit's trial: the item's filler, a key and a value that no other point has, and room for a tag.

        With no depth, it is the needle alone.
        """
        raise InputError(f"An audit needs a task that draws its values at random, such as needle, and not {self.name}.")

    def parts_of(self, trial: Trial) -> Iterable[Span]:
        """Give where in a trial's text each part lies, for reading the model's attention."""
        edges = [len(trial.text) * tenth // 10 for tenth in range(11)]
        return starmap(Span, pairwise(edges))

    @property
    def asked_items(self) -> Sequence[int]:
        """The items that are asked, in order. A task may leave some out."""
        return range(self.items)

    def grow(self, progress: Progress) -> bool:
        """Take on more items, if the trials of a grid so far call for them. Say whether it did."""
        return False

    def at_its_largest(self) -> Self:
        """Give the task as it would be if it grew as far as it may."""
        return self

    def in_sending_order(self, families: Iterable[list[Point]]) -> Iterable[list[Point]]:
        """Give a round's families, joined where the trials of several items share a prefix."""
        return families

    def check(self) -> None:
        """Refuse, before anything is spent, a spec whose prompts cannot be built."""

    def answer_keys(self) -> Iterable[AnswerKey]:
        """Give the answers of enough items to stand for all, for the scorer to check."""
        return [self.build(self.control_points[0]).truth.key]

    def kind_of_text(self, point: Point) -> str:
        """Name the kind of text in a prompt. Tokenizers differ by kind, so each has controls of its own."""
        return self.name

    def typical_tokens(self, cell: Point) -> int:
        """Give the tokens of a typical prompt at a cell's length."""
        if cell.unit == "tokens":
            return cell.length
        firsts = (family[0] for item in self.asked_items[:_ITEMS_SAMPLED] for family in self.families(item))
        sample = [self.build(point).prompt_tokens for point in firsts if point._replace(depth=None, item=0) == cell]
        return sum(sample) // max(1, len(sample))

    def grid_in_prompts(self) -> dict[str, Any]:
        """Give the options of the grid on which each single prompt depends, if any does."""
        return {"depths": list(self.spec.depths)} if self.spec.pack else {}

    def traits(self) -> TaskTraits:
        return TaskTraits(**{name: getattr(self, name) for name in TaskTraits.model_fields})

    @property
    def scorer_name(self) -> str:
        return self.spec.scorer or self.scorer

    @cached_property
    def answers_are_patterns(self) -> bool:
        return bool(catalogue.SCORER.find(self.scorer_name).answers_are_patterns)

    def remarks(self) -> list[str]:
        """Give what a reader of the results should know about the prompts."""
        return []

    @property
    def variants(self) -> dict[str, bool]:
        return {"query-aware": self.spec.question_at == "both", "sandwich": self.spec.repeat_instruction}

    @property
    def condition(self) -> str | None:
        return "+".join(name for name, used in self.variants.items() if used) or None

    def depths(self, length: int) -> list[Any]:
        """Give a length's depths as shares from 0 to 1, or a lone None for a task that has no depth."""
        if not self.has_depth:
            return [None]
        if self.unit == "tokens":
            return [percent / 100 for percent in self.spec.depths]
        return [position / max(1, length - 1) for position in self.positions(length)]

    def positions(self, length: int) -> Sequence[int]:
        """Give the indices to try, when the length counts pairs or documents."""
        positions = self.spec.positions or sorted({round(percent / 100 * (length - 1)) for percent in self.spec.depths})
        if positions[-1] >= length:
            raise InputError(f"--positions counts from 0, so {positions[-1]} is past the last of {length} {self.unit}.")
        return positions

    @cached_property
    def control_points(self) -> list[Point]:
        """Short prompts that go first. They also show how the server counts tokens."""
        return [self.point(NEEDLE_ONLY, 0, None, item) for item in range(3)] + [
            Point(self.name, NO_NEEDLE, tokens, "tokens", None, item)
            for item, tokens in enumerate(CONTROL_FILLER_TOKENS)
        ]

    def baselines(self, item: int) -> list[Point]:
        """Give the short prompts that show what the model makes of an item apart from its context."""
        return []

    def opening_points(self) -> list[Point]:
        """Give the baselines that are asked before any long prompt."""
        return []

    def objection(self, progress: Progress) -> str | None:
        """Say why, given the opening baselines, the long prompts are not worth sending. None if they are."""
        return None

    def families(self, item: int) -> Iterator[list[Point]]:
        """Give an item's trials, in groups that share a prefix. The first of a group holds the others' prefixes."""
        for length in self.lengths:
            yield [self.point(self.condition, length, depth, item) for depth in reversed(self.depths(length))]

    def cells(self) -> Counter[Point]:
        """Count each cell's trials, under the cell's point for item 0."""
        return Counter({point: self.items for family in self.families(0) for point in family})

    @property
    def size(self) -> int:
        # Tokens first, since listing the cells of an absurd grid would take long.
        if self.unit == "tokens":
            return self.items * len(self.lengths) * len(self.depths(self.lengths[0]))
        return self.cells().total()

    def point(self, condition: str | None, length: int, depth: float | None, item: int) -> Point:
        return Point(self.name, condition, length, self.unit, depth, item)

    def random(self, *purpose: object) -> Random:
        """Give a source of randomness that depends only on the seed, the task and the purpose."""
        return Random("/".join(map(str, (self.spec.seed, self.name, *purpose))))

    def frame(self, question: str, *, query_aware: bool = False) -> Frame:
        """Give the text around the haystack. The system message is part of it, since it counts as length."""
        asks_first = query_aware or self.spec.question_at == "both"
        before = [self.instruction, question] if asks_first else [self.instruction]
        after = [self.instruction, question] if self.spec.repeat_instruction else [question]
        return Frame(self.preamble + "\n\n".join(before) + "\n\n", "\n\n" + "\n\n".join(after))

    @property
    def preamble(self) -> str:
        return f"{self.spec.system}\n" if self.spec.system else ""

    def messages(self, text: str) -> tuple[Message, ...]:
        """Give the whole prompt as messages, whose texts give it back when joined by newlines."""
        system = [Message("system", self.spec.system)] if self.spec.system else []
        return (*system, *self.turns(text.removeprefix(self.preamble)))

    def turns(self, text: str) -> list[Message]:
        return [Message("user", text)]

    @property
    def may_choose_its_lengths(self) -> bool:
        """Whether the lengths, or a search's shortest, are only the usual ones."""
        return not self.spec.is_given("min_length" if self.spec.max_length else "lengths")

    def remarks_on_depths(self, cause: str) -> list[str]:
        """Say if some answers of the first item lie far from their depths."""
        misplaced = {}
        for family in self.families(0):
            points = (point for point in family if not point.item)
            gaps = (abs((self.build(point).actual_depth or 0) - (point.depth or 0)) for point in points)
            if (gap := max(gaps)) > _FAR_FROM_ITS_DEPTH:
                misplaced[family[0].length] = gap
        if not misplaced:
            return []
        longest = max(misplaced)
        return [f"At {longest:,} tokens, an answer lies {misplaced[longest]:.0%} of the text from its depth. {cause}"]

    def refuse_below(self, least: int) -> None:
        if self.target_tokens(self.lengths[0]) < least:
            raise InputError(
                f"A length of {self.lengths[0]:,} leaves no room for the instructions and the needle of {self.name}. "
                f"The least length that works is {least}."
            )


class Packing(Part.Options):
    """The option of the tasks that can plant every depth in one haystack."""

    pack: bool = option(False, "Put all depths in one prompt, so that it is read once", heading=PROMPT)


class AtPositions(Part.Options):
    """The option of the tasks whose places can be given as indices."""

    positions: values.Positions | None = setting(
        None, "Indices from 0, in place of depths", heading=GRID, metavar="LIST"
    )


class InPairs(AtPositions):
    """The options of the tasks whose length counts key-value pairs."""

    pairs: values.Lengths | None = setting(None, "Lengths in key-value pairs", heading=GRID, metavar="LIST")


class InDocuments(AtPositions):
    """The options of the tasks whose length counts documents."""

    documents: values.Lengths | None = setting(None, "Lengths in documents", heading=GRID, metavar="LIST")
    shuffle_distractors: bool = option(
        False, "Shuffle the distractors, and say so in the prompt", role=Role.WORDING, heading=DOCUMENTS
    )


class FromData(Part.Options):
    """The option of the tasks that read a published set."""

    data: values.Location | None = setting(
        None,
        "A published set's file or folder, or a clone of Liu et al.'s repository. Else they are fetched",
        heading=DOCUMENTS,
        metavar="PATH",
    )
