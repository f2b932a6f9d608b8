"""How many passages to retrieve, and in what order. The gold passage is there only if the retriever finds it."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from harness.core.errors import InputError
from harness.core.trial import COMPRESSED, RERANKED, SHUFFLED, Point
from harness.inputs.plugins import load_callable
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, option, setting, values
from harness.tasks.documents.qa import QuestionAnswering
from harness.tasks.documents.questions import Passage, Question
from harness.tasks.documents.retrieval import best_sentences, compressed_by, edges_first

ARRANGEMENTS = ("relevance", "reversed", SHUFFLED, "edges-first", "query-aware")


class Retrieval(QuestionAnswering):
    """The task `rag`, whose conditions are arrangements of the retrieved passages."""

    class Options(QuestionAnswering.Options):
        reranker: str | None = option(None, "Scores passages for a question", metavar="MODULE:FUNCTION")
        keep: int = option(3, "Passages that the reranker keeps", metavar="N", ge=1)
        compress: bool = setting(False, "Also try the passages cut down to their best sentences")
        keep_tokens: values.Size | None = option(
            None, "Tokens that compression keeps: a quarter of the passages'", metavar="N", ge=1
        )
        compressor: str | None = option(None, "Cuts passages down for a question", metavar="MODULE:FUNCTION")

    options: Options
    name = "rag"
    has_depth = False
    usual_arrangement = "relevance"
    unused_options = ("lengths", "positions", "shuffle_distractors")
    default_documents = (5, 10, 20, 30, 50)

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if spec.question_at == "both":
            raise InputError("rag already tries the question at both ends, so leave --question-at out.")
        self._reranker = load_callable(self.options.reranker) if self.options.reranker else None
        if self.options.compressor and self.options.keep_tokens:
            raise InputError("--keep-tokens is for ucurve's own compression. Your --compressor decides what it keeps.")
        self._compressor = load_callable(self.options.compressor) if self.options.compressor else None
        self._compresses = bool(self.options.compress or self.options.keep_tokens or self._compressor)
        self._compressed = lru_cache(maxsize=256)(self._compress)
        self._retrieved = lru_cache(maxsize=256)(self._retrieve)

    @property
    def uses_given_rankings(self) -> bool:
        return True

    def lacks_evidence(self, question: Question) -> bool:
        """Say whether a question's evidence must be found. With the user's own ranking, none is needed."""
        return not (question.gold or question.ranked)

    def check(self) -> None:
        self.check_the_evidence()
        for question in self.chosen_questions:
            available = len(question.ranked or self.passages)
            if available < self.lengths[-1]:
                raise InputError(
                    f"There are only {available} passages for {question.text!r}, too few for {self.lengths[-1]} "
                    "documents. Add passages, or lower --documents."
                )
        self.suggest_a_judge()
        if self._reranker:
            self.arrange(self.point(RERANKED, self.lengths[0], None, 0))
        if self._compressor:
            self._compressed(0, self.lengths[0])

    def arms(self, item: int) -> Iterator[list[Point]]:
        optional = {RERANKED: self._reranker, COMPRESSED: self._compresses}
        arrangements = [*ARRANGEMENTS, *(name for name, is_wanted in optional.items() if is_wanted)]
        return ([self.point(name, length, None, item)] for length in self.lengths for name in arrangements)

    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        question = self.questions[point.item]
        if self.lacks_evidence(question):  # The evidence is several passages, and no retriever returns it whole.
            question = question._replace(gold=self.corpus.best(question))
        ranked = self._retrieved(point.item, point.length)
        if point.condition == RERANKED:
            ranked = self._rerank(question.text, ranked)
        if point.condition == COMPRESSED:
            ranked = self._compressed(point.item, point.length)
        shuffled = self.random("order", point.item, point.length).sample(ranked, len(ranked))
        orders = {"reversed": ranked[::-1], SHUFFLED: shuffled, "edges-first": edges_first(ranked)}
        documents = orders.get(str(point.condition), ranked)
        best = next((passage for passage in ranked if self.is_answered_by(question, passage)), None)
        return documents, documents.index(best) if best else None

    def _retrieve(self, item: int, count: int) -> list[Passage]:
        return list(islice(self.ranked(self.questions[item]), count))

    def _compress(self, item: int, count: int) -> list[Passage]:
        question, passages = self.questions[item].text, self._retrieved(item, count)
        if self._compressor:
            texts = [self.describe(passage).strip() for passage in passages]
            return compressed_by(self._compressor, question, texts)
        return best_sentences(question, passages, self.tokenizer.count, self.options.keep_tokens)

    def _rerank(self, question: str, passages: list[Passage]) -> list[Passage]:
        """The reranker gives a score for each passage, or gives the passages back, best first."""
        assert self._reranker
        by_text = {self.describe(passage).strip(): passage for passage in passages}
        try:
            result = list(self._reranker(question, list(by_text)))
            if not all(isinstance(entry, str) for entry in result):
                scores = dict(zip(by_text, map(float, result), strict=True))
                result = sorted(scores, key=scores.__getitem__, reverse=True)
            return [by_text[text] for text in result[: self.options.keep]]
        except Exception as error:  # It is the user's code.
            raise InputError(
                f"The reranker failed with {type(error).__name__}: {error}. "
                "It takes a question and a list of passages, and returns a score for each."
            ) from error
