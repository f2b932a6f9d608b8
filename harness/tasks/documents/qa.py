"""The user's own questions: the evidence for each moves among passages that do not hold its answer."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import cycle, islice
from random import Random
from statistics import fmean, median
from typing import ClassVar, Literal

from harness.core.errors import InputError, log
from harness.core.headings import DOCUMENTS
from harness.core.trial import ORACLE, Point
from harness.inputs.tokens import Tokenizer
from harness.spec import Role, Spec, catalogue, option, setting, values
from harness.spec.common import DEFAULT_LENGTHS
from harness.store import Progress
from harness.tasks.documents import sizing
from harness.tasks.documents.base import CLOZE_INSTEAD, DocumentTask
from harness.tasks.documents.copies import Copies
from harness.tasks.documents.evidence import Corpus, Index, count_words
from harness.tasks.documents.questions import Passage, Question, QuestionFile, read_question_file, without_source_names
from harness.tasks.documents.retrieval import in_windows, read_corpus, whole_words
from harness.tasks.documents.unfound import without_evidence
from harness.tasks.giveaways import fold, gives_away

_QUESTIONS_ASKED_FIRST = 100
_FEWEST_TO_JUDGE_BY = 5
QUESTIONS_CHECKED = 200
_LONG_ANSWER_WORDS = 5
_NAMED_IN_A_WARNING = 10
_ADD_EVIDENCE = "Add the documents that answer them, or give each its passage."
_USE_A_JUDGE = "Matching cannot see an answer in other words: use --scorer judge --judge MODEL."


class QuestionAnswering(DocumentTask):
    """The base of the tasks on the user's questions, in which each has prompts of its own."""

    class Options(DocumentTask.Options):
        questions: values.Location | None = option(
            None, "Excel, CSV or JSON with questions and answers", role=Role.FILE, metavar="FILE"
        )
        corpus: values.Location | None = option(None, "A file or folder of documents", role=Role.FILE, metavar="PATH")
        question_order: Literal["shuffled", "file"] = setting(
            "shuffled", "The order in which questions are asked, and picked by --trials"
        )
        min_oracle: values.ShareOrZero = setting(
            0.1, "Stop if fewer questions than this are answered from their evidence", metavar="P"
        )

    options: Options
    name = "qa"
    usual_heading = DOCUMENTS
    for_more_items = CLOZE_INSTEAD
    default_documents: ClassVar[tuple[int, ...]] = (10, 20)

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if not self.options.questions:
            needed = f"{self.name} needs --questions: an Excel, CSV or JSON file with questions and answers."
            raise InputError(f"{needed} {CLOZE_INSTEAD}")
        sheet = read_question_file(self.options.questions, spec.encoding)
        questions = sheet.questions
        if self._is_sized_in_tokens():
            self.unit, self.repeats_items = "tokens", True
            if self.options.corpus:
                questions = without_source_names(questions, self.options.questions)
        else:
            self.lengths = self.options.documents or self.default_documents
        # Where every question brings its passage and lengths are in documents, the prompts are the first release's.
        self._finds_evidence = self.unit == "tokens" or any(map(self.lacks_evidence, questions))
        self._documents = [*sheet.other_passages, *self._read_corpus(sheet)]
        self.digests["questions or corpus"] = hashlib.sha256(repr((questions, self._documents)).encode()).hexdigest()
        self.set_questions(questions)
        self._folded = cache(lambda passage: fold(" ".join(passage)))
        self._evidence = lru_cache(maxsize=1 << 12)(lambda item: self.corpus.evidence(self.questions[item]))
        self._distractors = lru_cache(maxsize=1 << 12)(self._best_distractors)
        self._filling = lru_cache(maxsize=64)(self._fill)

    def lacks_evidence(self, question: Question) -> bool:
        return question.gold is None

    @property
    def uses_given_rankings(self) -> bool:
        return not self._finds_evidence

    def question(self, item: int) -> Question:
        question = self.questions[item]
        return question._replace(gold=self._evidence(item)) if self.lacks_evidence(question) else question

    @cached_property
    def order(self) -> list[int]:
        """All the questions as they are picked. A sheet is often sorted by topic, so its first rows are no sample."""
        order = list(range(len(self.questions)))
        if self.options.question_order == "shuffled":
            Random(f"{self.spec.seed}/questions").shuffle(order)
        return order

    @cached_property
    def chosen_items(self) -> Sequence[int]:
        return self.order[: self.items]

    @property
    def chosen_questions(self) -> list[Question]:
        return [self.questions[item] for item in self.chosen_items]

    def asks(self, item: int) -> bool:
        return item not in self._unfound

    def has_oracle(self, item: int) -> bool:
        return super().has_oracle(item) or self.lacks_evidence(self.questions[item])

    @cached_property
    def corpus(self) -> Corpus:
        ranked = (passage for question in self.questions for passage in question.ranked)
        return Corpus(dict.fromkeys([*self._gold_passages, *ranked, *self._documents]))

    @cached_property
    def passages(self) -> list[Passage]:
        """All the passages. Every gold one is there whatever --trials is, so that more trials extend a run."""
        if self._finds_evidence:
            return self.corpus.passages
        return list(dict.fromkeys([*self._gold_passages, *self._documents]))

    def check(self) -> None:
        self.check_the_evidence()
        # Ranking the corpus for every question would take time that grows with the square of their number.
        ranked_items = self.asked_items[:QUESTIONS_CHECKED]
        if self.unit == "tokens":
            given = (item for item in self.chosen_items if self.questions[item].gold)
            self.refuse_below(max(self._tokens_with(item, []) for item in {*ranked_items, *given}) + 20)
        for item in ranked_items:
            self._distractors(item, 1 if self.unit == "tokens" else self.lengths[-1] - 1)
        if self.unit != "tokens" and not self._finds_evidence:
            for question in self.chosen_questions[len(ranked_items) :]:
                self._first_without_the_answer(question, iter(question.ranked or self.passages), self.lengths[-1] - 1)
        self.suggest_a_judge()

    def check_the_evidence(self) -> None:
        """Say before anything is sent which questions are left out, and refuse if all are."""
        if not self.asked_items:
            raise InputError(
                f"No evidence was found in --corpus for any of the {self.items:,} question(s), such as "
                f"{self.chosen_questions[0].text!r}. {_ADD_EVIDENCE}"
            )
        for remark in self._remarks_on_unfound(most_named=_NAMED_IN_A_WARNING):
            log.warning("%s", remark)

    def suggest_a_judge(self) -> None:
        shortest = (min(map(count_words, question.answers)) for question in self.chosen_questions)
        if self._is_scored_by_matching and median(shortest) > _LONG_ANSWER_WORDS:
            log.warning("The reference answers are long. %s", _USE_A_JUDGE)

    def remarks(self) -> list[str]:
        if any(question.ranked for question in self.chosen_questions) and self.uses_given_rankings:
            remarks = ["Passages were ranked as in the questions file, and by BM25 where it gave no ranking."]
        else:
            remarks = [f"Passages were ranked by BM25, over a corpus of {len(self.passages):,}."]
        if found := sum(self.lacks_evidence(self.questions[item]) for item in self.asked_items):
            remarks.append(f"The evidence for {found:,} questions was found by their words and their answers' words.")
        return remarks + self._remarks_on_unfound() + self._remarks_on_repeats()

    def opening_points(self) -> list[Point]:
        return [point for item in self.asked_items[:_QUESTIONS_ASKED_FIRST] for point in self.baselines(item)]

    def objection(self, progress: Progress) -> str | None:
        entries = (progress.entries.get(point.id) for point in self.opening_points() if point.condition == ORACLE)
        scores = [entry.score for entry in entries if entry and entry.score is not None]
        if len(scores) < _FEWEST_TO_JUDGE_BY or fmean(scores) >= self.options.min_oracle:
            return None
        cause = _USE_A_JUDGE if self._is_scored_by_matching else "The evidence may be wrong, or the model too weak."
        return (
            f"Given only the evidence, the model answered {sum(scores):g} of {len(scores)} questions, by the scorer "
            f"{self.scorer_name}. The long prompts would show nothing, so they were not sent. "
            f"Read the replies in the report. {cause} To go on anyway, give --min-oracle 0."
        )

    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        gold = self.question(point.item).gold
        if self.unit != "tokens":
            distractors = self._distractors(point.item, max(point.length, self.lengths[-1]) - 1)
            return self.around(gold, distractors[: point.length - 1], point)
        assert gold and point.depth is not None
        documents = self._filling(point.item, self.target_tokens(point.length))
        position = sizing.position_at(point.depth, list(map(self.size_of, documents)))
        return [*documents[:position], gold, *documents[position:]], position

    def ranked(self, question: Question) -> Iterator[Passage]:
        if question.ranked:
            return iter(question.ranked)
        return (self.passages[index] for index in self._index.order(question.text))

    def is_answered_by(self, question: Question, passage: Passage) -> bool:
        """Say whether a passage is the gold one, or holds an answer."""
        if question.gold and passage.text == question.gold.text:
            return True
        return any(gives_away(self._folded(passage), answer) for answer in question.answers)

    def _is_sized_in_tokens(self) -> bool:
        spec, options = self.spec, self.options
        # A spec that was written out in full has the default lengths beside its documents, and never used them.
        is_written_out = spec.is_given("documents") and spec.lengths == DEFAULT_LENGTHS
        has_lengths = spec.is_given("lengths") and not is_written_out
        if "lengths" in self.unused_options or not (has_lengths or self.lengths != spec.lengths):
            return False
        if options.documents or options.positions or options.shuffle_distractors:
            raise InputError(
                "Give the length either in tokens or in --documents, and not both. "
                "--positions and --shuffle-distractors go with --documents."
            )
        return True

    def _read_corpus(self, sheet: QuestionFile) -> list[Passage]:
        path, encoding = self.options.corpus, self.spec.encoding
        if path is None:
            lacking = [question for question in sheet.questions if not (question.gold or question.ranked)]
            if lacking:
                raise InputError(
                    f"The question {lacking[0].text!r} has no gold passage. "
                    "Give your documents as --corpus, and its evidence will be found in them."
                )
            return []
        documents, inventory, are_rows = read_corpus(path, encoding, Copies(sheet, encoding).reason_to_skip)
        self.inventories["corpus"] = inventory
        return documents if are_rows or self._finds_evidence else in_windows(documents)

    @cached_property
    def _unfound(self) -> set[int]:
        """It is decided over the whole file, so that --trials does not change it."""
        sought = {item: question for item, question in enumerate(self.questions) if self.lacks_evidence(question)}
        return without_evidence(sought, self.corpus) if sought else set()

    def _remarks_on_unfound(self, most_named: int | None = None) -> list[str]:
        unfound = [repr(self.questions[item].text) for item in sorted(self.chosen_items) if not self.asks(item)]
        if not unfound:
            return []
        named = unfound[:most_named]
        listed = ", ".join(named if named == unfound else [*named, "and others that the report names"])
        return [
            f"No evidence was found in the corpus for {len(unfound):,} of {self.items:,} questions, so they are not "
            f"asked: {listed}. {_ADD_EVIDENCE}"
        ]

    @property
    def _gold_passages(self) -> Iterator[Passage]:
        return (question.gold for question in self.questions if question.gold)

    @cached_property
    def _index(self) -> Index:
        return Index(self.passages, whole_words)

    @property
    def _is_scored_by_matching(self) -> bool:
        return bool(catalogue.SCORER.find(self.scorer_name).is_instant)

    def _best_distractors(self, item: int, count: int) -> list[Passage]:
        question = self.questions[item]
        candidates = self.corpus.harmless(question) if self._finds_evidence else self.ranked(question)
        return self._first_without_the_answer(question, candidates, count)

    def _first_without_the_answer(self, question: Question, passages: Iterator[Passage], count: int) -> list[Passage]:
        found = list(islice((passage for passage in passages if not self.is_answered_by(question, passage)), count))
        if len(found) < count:
            raise InputError(
                f"Only {len(found)} passages lack the answer to {question.text!r}, too few for {count + 1} documents. "
                "Add to the --corpus, or lower --documents."
            )
        return found

    def _fill(self, item: int, length: int) -> list[Passage]:
        self._distractors(item, 1)  # It refuses a question that leaves no passage to fill with.
        if self._tokens_with(item, []) > length:
            raise InputError(f"The evidence for {self.questions[item].text!r} does not fit in {length:,} tokens.")
        passages = cycle(self.corpus.harmless(self.questions[item]))
        rng = self.random("order", item, length)
        return sizing.fill(passages, length, lambda others: self._tokens_with(item, others), self.size_of, rng)

    def _tokens_with(self, item: int, others: list[Passage]) -> int:
        question = self.question(item)
        assert question.gold
        frame = self.surround(question.text, self.point(self.condition, 0, None, item))
        return self.count(self.laid_out(frame, [question.gold, *others]))

    def _remarks_on_repeats(self) -> list[str]:
        if self.unit != "tokens":
            return []
        tokens, longest = 0, self.lengths[-1]
        for passage in self.passages:
            tokens += self.size_of(passage)
            if tokens >= longest:
                return []
        return [
            f"The corpus has only {tokens:,} tokens, so its passages repeat about {longest / tokens:,.1f} times at a "
            f"length of {longest:,}. Repeated text is easier to search than varied text."
        ]
