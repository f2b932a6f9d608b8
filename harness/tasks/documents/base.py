"""The base of the tasks that ask a question about numbered documents."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate

from harness.core.errors import log
from harness.core.trial import CLOSED_BOOK, ORACLE, AnswerKey, Point, Span, Trial, Truth, Unit
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec
from harness.tasks.base import InDocuments, Task
from harness.tasks.documents.questions import Passage, Question
from harness.tasks.placement import Frame

CLOZE_INSTEAD = "--task cloze --haystack PATH makes its own questions from your documents, though only of lookup."


class DocumentTask(Task):
    """A task on numbered documents. Each question is an item, and two baselines take the place of the controls."""

    class Options(InDocuments):
        pass

    options: Options
    unit: Unit = "documents"
    part = "document"
    runs_alone = True
    instruction = "Answer the question from the documents. Some of them may be beside the point. Give only the answer."
    questions: list[Question]

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._piece = lru_cache(maxsize=1 << 16)(tokenizer.piece)

    def set_questions(self, questions: list[Question]) -> None:
        self.questions = questions
        self.items = min(len(questions), self.spec.trials or len(questions))
        if self.items < (self.spec.trials or 0):
            few = f"There are only {self.items} questions, so each cell has that many trials."
            log.warning("%s", f"{few} {self.for_more_items}".strip())

    def question(self, item: int) -> Question:
        """Give an item's question, even beyond --trials, since an earlier command may have asked it."""
        return self.questions[item]

    def asks(self, item: int) -> bool:
        """Say whether an item is asked. One that is not keeps its number, so that the others keep their prompts."""
        return True

    @cached_property
    def asked_items(self) -> Sequence[int]:
        return list(filter(self.asks, self.chosen_items))

    @cached_property
    def chosen_items(self) -> Sequence[int]:
        """The questions that --trials picks, by their place in the file."""
        return range(self.items)

    def answer_keys(self) -> Iterable[AnswerKey]:
        questions = (self.questions[item] for item in self.asked_items)
        return [AnswerKey(question.text, question.answers) for question in questions]

    @property
    def variants(self) -> dict[str, bool]:
        return super().variants | {"shuffled-distractors": self.options.shuffle_distractors}

    @cached_property
    def control_points(self) -> list[Point]:
        return [point for item in self.asked_items[:3] for point in self.baselines(item)]

    def baselines(self, item: int) -> list[Point]:
        closed_book = Point(self.name, CLOSED_BOOK, 0, "documents", None, item)
        oracle = Point(self.name, ORACLE, 1, "documents", None, item)
        return [closed_book, oracle] if self.has_oracle(item) else [closed_book]

    def has_oracle(self, item: int) -> bool:
        return self.questions[item].gold is not None

    def families(self, item: int) -> Iterator[list[Point]]:
        if self.asks(item):
            yield from ([point] for point in self.baselines(item))
            yield from self.arms(item)

    def cells(self) -> Counter[Point]:
        firsts = (point for item in self.asked_items[:1] for family in self.families(item) for point in family)
        return Counter({point._replace(item=0): len(self.asked_items) for point in firsts})

    def arms(self, item: int) -> Iterator[list[Point]]:
        return super().families(item)

    def build(self, point: Point) -> Trial:
        question = self.question(point.item)
        truth = Truth(question.answers, question=question.text)
        if point.condition == CLOSED_BOOK:
            text = self.preamble + self.closed_book(question.text)
            return Trial(point, self.messages(text), truth, self.tokenizer.count(text))
        documents, gold = self._documents_of(point)
        texts = self.laid_out(self.surround(question.text, point), documents)
        messages, tokens = self.messages("".join(texts)), self.count(texts)
        if gold is None:
            return Trial(point, messages, truth, tokens)
        depth = None if point.condition == ORACLE else self._depth_of(gold, documents)
        shared = 0 if point.depth is None else sum(map(len, texts[: 1 + 2 * gold]))
        return Trial(point, messages, replace(truth, evidence=texts[2 + 2 * gold]), tokens, depth, shared)

    def parts_of(self, trial: Trial) -> list[Span]:
        point = trial.point
        if point.condition == CLOSED_BOOK:
            return []
        documents, _ = self._documents_of(point)
        texts = self.laid_out(self.surround(self.question(point.item).text, point), documents)
        ends = list(accumulate(map(len, texts)))
        return [Span(ends[1 + 2 * index], ends[2 + 2 * index]) for index in range(len(documents))]

    def _documents_of(self, point: Point) -> tuple[list[Passage], int | None]:
        gold = self.question(point.item).gold
        return ([gold], 0) if gold and point.condition == ORACLE else self.arrange(point)

    def laid_out(self, frame: Frame, documents: Sequence[Passage]) -> list[str]:
        """Give the prompt in pieces. A number is a piece of its own, so that a passage is counted only once."""
        texts = [frame.head]
        for number, passage in enumerate(documents, 1):
            line_break = "\n" if number > 1 else ""
            texts += [f"{line_break}Document [{number}]", self.describe(passage)]
        return [*texts, frame.tail]

    def count(self, texts: Sequence[str]) -> int:
        return self.tokenizer.total([self._piece(text) for text in texts if text])

    def size_of(self, passage: Passage) -> int:
        return self._piece(self.describe(passage)).tokens

    def _depth_of(self, gold: int, documents: Sequence[Passage]) -> float:
        if self.unit != "tokens":
            return gold / max(1, len(documents) - 1)
        before, after = (sum(map(self.size_of, side)) for side in (documents[:gold], documents[gold + 1 :]))
        return before / max(1, before + after)

    @abstractmethod
    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        """Give the documents in the prompt's order, and the index of the one that holds the answer."""

    def around(self, gold: Passage | None, distractors: Sequence[Passage], point: Point) -> tuple[list[Passage], int]:
        """Put the gold passage among the distractors, at the point's depth."""
        assert gold and point.depth is not None
        documents = list(distractors)
        if self.options.shuffle_distractors:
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
