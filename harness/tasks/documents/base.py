"""The base of the tasks that ask a question about numbered documents."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from harness.core.tokens import Tokenizer
from harness.core.trial import CLOSED_BOOK, ORACLE, Point, Trial, Truth
from harness.spec import Spec
from harness.tasks.base import Task
from harness.tasks.documents.questions import Passage, Question
from harness.tasks.placement import Frame

log = logging.getLogger(__name__)


class DocumentTask(Task):
    """Each question is an item. Two baselines take the place of the controls."""

    unit = "documents"
    instruction = "Answer the question from the documents. Some of them may be beside the point. Give only the answer."
    questions: list[Question]

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._piece = lru_cache(maxsize=1 << 14)(tokenizer.piece)

    def use(self, questions: list[Question]) -> None:
        self.questions = questions[: self.spec.trials]
        self.items = len(self.questions)
        if self.items < (self.spec.trials or 0):
            log.warning("There are only %d questions, so each cell has that many trials.", self.items)

    @property
    def variants(self) -> dict[str, bool]:
        return super().variants | {"shuffled-distractors": self.spec.shuffle_distractors}

    @cached_property
    def control_points(self) -> list[Point]:
        return [point for item in range(min(3, self.items)) for point in self.baselines(item)]

    def baselines(self, item: int) -> list[Point]:
        oracle = [self.point(ORACLE, 1, None, item)] if self.questions[item].gold else []
        return [self.point(CLOSED_BOOK, 0, None, item), *oracle]

    def families(self, item: int) -> Iterator[list[Point]]:
        yield from ([point] for point in self.baselines(item))
        yield from self.arms(item)

    def arms(self, item: int) -> Iterator[list[Point]]:
        return super().families(item)

    def build(self, point: Point) -> Trial:
        question = self.questions[point.item]
        if point.condition == CLOSED_BOOK:
            text = self.preamble + self.closed_book(question.text)
            return Trial(point, self.messages(text), Truth(question.answers), self.tokenizer.count(text))
        documents, gold = ([question.gold], 0) if question.gold and point.condition == ORACLE else self.arrange(point)
        frame = self.surround(question.text, point)
        texts = [frame.head]
        for number, passage in enumerate(documents, 1):
            # The number is a piece of its own, so that a passage is counted once wherever it stands.
            texts += ["\n" * (number > 1) + f"Document [{number}]", self.describe(passage)]
        tokens = self.tokenizer.total([self._piece(text) for text in (*texts, frame.tail) if text])
        messages = self.messages("".join(texts) + frame.tail)
        if gold is None:
            return Trial(point, messages, Truth(question.answers), tokens)
        depth = None if point.condition == ORACLE else gold / max(1, len(documents) - 1)
        shared = 0 if point.depth is None else sum(map(len, texts[: 1 + 2 * gold]))
        return Trial(point, messages, Truth(question.answers, texts[2 + 2 * gold]), tokens, depth, shared)

    @abstractmethod
    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        """The documents in the prompt's order, and the index of the one that holds the answer."""

    def around(self, gold: Passage | None, distractors: Sequence[Passage], point: Point) -> tuple[list[Passage], int]:
        """The distractors, with the gold passage among them at the point's depth."""
        assert gold and point.depth is not None
        documents = list(distractors)
        if self.spec.shuffle_distractors:
            self.random("distractors", point.item, point.length).shuffle(documents)
        position = round(point.depth * (point.length - 1))
        documents.insert(position, gold)
        return documents, position

    def surround(self, question: str, point: Point) -> Frame:
        head, tail = self.frame(f"Question: {question}", query_aware=point.condition == "query-aware")
        return Frame(head, tail + "\nAnswer:")

    def closed_book(self, question: str) -> str:
        return f"Answer the question. Give only the answer.\n\nQuestion: {question}\nAnswer:"

    def describe(self, passage: Passage) -> str:
        return f" ({passage.title}) {passage.text}" if passage.title else f" {passage.text}"
