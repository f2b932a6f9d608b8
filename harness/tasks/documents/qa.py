"""Liu et al.'s experiment on the user's own questions, with distractors from BM25."""

import hashlib
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import ClassVar

from harness.core.errors import InputError
from harness.core.headings import DOCUMENTS
from harness.core.tokens import Tokenizer
from harness.core.trial import Point
from harness.spec import Role, Spec, option, values
from harness.tasks.documents.base import DocumentTask
from harness.tasks.documents.questions import Passage, Question, read_questions
from harness.tasks.documents.retrieval import Index, read_corpus
from harness.tasks.giveaways import fold, gives_away


class QuestionAnswering(DocumentTask):
    class Options(DocumentTask.Options):
        questions: values.Location | None = option(
            None, "JSONL or CSV with question, answers and passage", role=Role.FILE, heading=DOCUMENTS, metavar="FILE"
        )
        corpus: values.Location | None = option(
            None, "More passages to retrieve from", role=Role.FILE, heading=DOCUMENTS, metavar="PATH"
        )

    options: Options
    name = "qa"
    unused_options: ClassVar[tuple[str, ...]] = ("lengths",)
    default_documents: tuple[int, ...] = (10, 20)

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if not self.options.questions:
            raise InputError(f"{self.name} needs --questions: a JSONL or CSV file with question, answers and passage.")
        questions = read_questions(self.options.questions, spec.encoding)
        corpus = read_corpus(self.options.corpus, spec.encoding) if self.options.corpus else []
        # Every gold passage is in the corpus, whatever --trials is, so that more trials extend a run.
        self.passages = list(dict.fromkeys([*(question.gold for question in questions if question.gold), *corpus]))
        self.digests["questions or corpus"] = hashlib.sha256(repr((questions, corpus)).encode()).hexdigest()
        self.lengths = self.options.documents or self.default_documents
        self.use(questions)
        self._folded = cache(lambda passage: fold(" ".join(passage)))
        self._distractors = lru_cache(maxsize=1 << 12)(self._best_distractors)

    def check(self) -> None:
        for item, question in enumerate(self.questions[: self.items]):
            if question.gold is None:
                raise InputError(f"The question {question.text!r} has no gold passage, which qa needs.")
            self._distractors(item, self.lengths[-1] - 1)

    def remarks(self) -> list[str]:
        if any(question.ranked for question in self.questions[: self.items]):
            return ["Passages were ranked as in the questions file, and by BM25 where it gave no ranking."]
        return [f"Passages were ranked by BM25, over a corpus of {len(self.passages):,}."]

    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        distractors = self._distractors(point.item, max(point.length, self.lengths[-1]) - 1)
        return self.around(self.questions[point.item].gold, distractors[: point.length - 1], point)

    def ranked(self, question: Question) -> Iterator[Passage]:
        return iter(question.ranked) if question.ranked else self._index.ranked(question.text)

    def answers(self, question: Question, passage: Passage) -> bool:
        """Whether the passage is the gold one, or holds an answer."""
        if question.gold and passage.text == question.gold.text:
            return True
        return any(gives_away(self._folded(passage), answer) for answer in question.answers)

    @cached_property
    def _index(self) -> Index:
        return Index(self.passages)

    def _best_distractors(self, item: int, count: int) -> list[Passage]:
        question = self.questions[item]
        found = list(islice((p for p in self.ranked(question) if not self.answers(question, p)), count))
        if len(found) < count:
            raise InputError(
                f"Only {len(found)} passages lack the answer to {question.text!r}, too few for {count + 1} documents. "
                "Add a --corpus, or lower --documents."
            )
        return found
