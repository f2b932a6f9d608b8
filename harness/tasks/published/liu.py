"""The two experiments of "Lost in the Middle" (Liu et al., 2023), with the authors' data, prompts and scorers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from harness.core.errors import InputError
from harness.core.headings import DOCUMENTS
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, ORACLE, Point, Span, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, setting, values
from harness.tasks.base import AtPositions, FromData, InPairs, Task
from harness.tasks.documents.base import DocumentTask
from harness.tasks.documents.questions import Passage, Question
from harness.tasks.placement import Frame
from harness.tasks.published.liu_files import LiuFiles
from harness.tasks.synthetic.kv import pairs_in

OUTPUT_TOKENS = 100


class LiuTask(Task):
    """The base of the paper's two tasks, which read the authors' files and say how a run differs from theirs."""

    class Options(FromData, AtPositions):
        data_url: values.Address | None = setting(
            None, "A mirror from which to fetch Liu et al.'s files", heading=DOCUMENTS, metavar="URL"
        )

    options: Options
    unused_options = ("lengths", "depths")
    runs_alone = True
    max_output_tokens = OUTPUT_TOKENS
    paper_items: int

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self.files = LiuFiles(self.options.data, self.options.data_url, self.digests)

    @property
    def query_aware_suffix(self) -> str:
        return "_with_query_aware_contextualization" if self.spec.question_at == "both" else ""

    def fill(self, template: str, slot: str, **fields: str) -> Frame:
        """Give the template on either side of the slot that takes the data."""
        head, _, tail = template.partition(f"{{{slot}}}")
        if self.spec.repeat_instruction:
            tail = "\n\n" + head.partition("\n")[0] + tail
        return Frame(self.preamble + head.format(**fields), tail.format(**fields))

    def remarks(self) -> list[str]:
        spec, cap = self.spec, self.spec.max_output_tokens or OUTPUT_TOKENS
        altered = ", ".join(name.rpartition("/")[2] for name in self.files.altered)
        has_even_positions = self.unit == "pairs" and not spec.positions and tuple(self.lengths) != (140,)
        differences = {
            f"fewer questions, {self.items:,} of {self.paper_items:,}": self.items < self.paper_items,
            f"an output cap of {cap:,} tokens, not {OUTPUT_TOKENS}": cap != OUTPUT_TOKENS,
            f"data that are not the authors' ({altered})": altered,
            "a system prompt": spec.system,
            "the instruction is repeated": spec.repeat_instruction,
            f"the scorer {spec.scorer}": spec.scorer not in (None, self.scorer),
            f"the decoding settings {spec.param}": spec.param,
            "positions of your own choice": spec.positions,
            "the distractors are shuffled by ucurve's seed, not by the authors'": spec.shuffle_distractors,
            "five even positions, as the authors publish theirs for 140 pairs only": has_even_positions,
        }
        return [f"Differs from the paper: {difference}." for difference, applies in differences.items() if applies]


class LiuQuestionAnswering(LiuTask, DocumentTask):
    """The task `liu-qa`: a question, with its gold document among others."""

    class Options(LiuTask.Options, DocumentTask.Options):
        pass

    options: Options
    name = "liu-qa"
    published_curves = "qa"
    scorer = "liu"
    paper_items = 2655

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if self.options.shuffle_distractors and spec.question_at == "both":
            raise InputError("The authors have no template for shuffled distractors with the question at both ends.")
        variant = "_ordered_randomly" if self.options.shuffle_distractors else self.query_aware_suffix
        self._templates = {name: self.files.template(name) for name in ("qa", "closedbook_qa", f"qa{variant}")}
        self._variant = f"qa{variant}"
        self.lengths = self.options.documents or (20,)
        self._passages: dict[Passage, Passage] = {}
        self._read: dict[str, list[Question]] = {}
        grid = [self._file(length, position) for length in self.lengths for position in self.positions(length)]
        self.set_questions(grid[0])
        asked = [[(question.text, question.answers) for question in questions] for questions in grid]
        if any(own != asked[0] for own in asked):
            raise InputError("The data files do not hold the same questions in the same order. Check --data.")

    def positions(self, length: int) -> Sequence[int]:
        return super().positions(length) if self.options.positions else [0, *range(4, length, 5)]

    def question(self, item: int) -> Question:
        return self._file(self.lengths[0], self.positions(self.lengths[0])[0], item)[item]

    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        assert point.depth is not None
        position = round(point.depth * (point.length - 1))
        question = self._file(point.length, position, point.item)[point.item]
        return self.around(question.gold, question.ranked, point)

    def surround(self, question: str, point: Point) -> Frame:
        template = self._templates["qa" if point.condition == ORACLE else self._variant]
        return self.fill(template, "search_results", question=question)

    def closed_book(self, question: str) -> str:
        return self._templates["closedbook_qa"].format(question=question)

    def describe(self, passage: Passage) -> str:
        return f"(Title: {passage.title}) {passage.text}"

    def _file(self, length: int, position: int, item: int = 0) -> list[Question]:
        """A position for which the authors have no file takes the distractors of position 0."""
        pattern = f"qa_data/{length}_total_documents/nq-open-{length}_total_documents_gold_at_{{}}.jsonl.gz"
        name = pattern.format(position if position % 5 == 4 else 0)  # The files are for 0, 4, 9, 14, …
        if item >= len(self._read.get(name, ())):
            limit = self.spec.trials if item < (self.spec.trials or 0) else None
            with _in_the_authors_format(name):
                self._read[name] = [self._question(row, length) for row in self.files.examples(name, limit)]
                _expect(len(self._read[name]) > 0, "it has no questions")
        return self._read[name]

    def _question(self, row: Any, length: int) -> Question:
        # The files of one length repeat the same passages, so keep one copy of each.
        passages = (Passage(context["title"], context["text"]) for context in row["ctxs"])
        documents = [self._passages.setdefault(passage, passage) for passage in passages]
        gold = documents.pop([context["isgold"] for context in row["ctxs"]].index(True))
        _expect(len(documents) == length - 1, f"a question does not have {length} documents")
        return Question(row["question"], tuple(row["answers"]), gold, tuple(documents))


class LiuKeyValue(LiuTask):
    """The task `liu-kv`: one key's value in a JSON object."""

    class Options(LiuTask.Options, InPairs):
        pass

    options: Options
    name = "liu-kv"
    published_curves = "kv"
    unit = "pairs"
    part = "pair"
    scorer = "liu-kv"
    paper_items = 500

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._template = self.files.template("kv_retrieval" + self.query_aware_suffix)
        self.lengths = self.options.pairs or (75,)
        self._examples = {length: self._file(length, spec.trials) for length in self.lengths}
        self.items = min(spec.trials or self.paper_items, *map(len, self._examples.values()))

    def positions(self, length: int) -> Sequence[int]:
        return super().positions(length) if self.options.positions else [(length - 1) * n // 4 for n in range(5)]

    def build(self, point: Point) -> Trial:
        length = self.lengths[0] if point.depth is None else point.length
        if point.depth is not None and point.item >= len(self._examples.get(length, ())):
            self._examples[length] = self._file(length, None)  # An earlier command had a wider grid.
        examples = self._examples[length]
        key, value, others = examples[point.item % len(examples)]
        asked = f'"{key}": "{value}"'
        if point.condition == NEEDLE_ONLY:
            lines = [asked]
        elif point.condition == NO_NEEDLE:
            lines = others[: point.length // 70]  # No tokenizer needs more than 70 tokens for a pair.
        else:
            assert point.depth is not None
            position = round(point.depth * (point.length - 1))
            lines = [*others[:position], asked, *others[position:]]
        text = self.fill(self._template, "formatted_kv_records", key=key).around("{" + ",\n ".join(lines) + "}")
        truth = Truth((value,), asked if asked in lines else "", question=f'What is the value of "{key}"?')
        shared = 0 if point.depth is None else text.index(asked)
        return Trial(point, self.messages(text), truth, self.tokenizer.count(text), point.depth, shared)

    def parts_of(self, trial: Trial) -> list[Span]:
        return pairs_in(trial)

    def _file(self, length: int, trials: int | None) -> list[tuple[str, str, list[str]]]:
        name = f"kv_retrieval_data/kv-retrieval-{length}_keys.jsonl.gz"
        examples = []
        with _in_the_authors_format(name):
            # The controls use the first three examples, however few trials there are.
            for row in self.files.examples(name, trials and max(3, trials)):
                others = [f'"{key}": "{value}"' for key, value in row["ordered_kv_records"] if key != row["key"]]
                _expect(len(others) == length - 1, f"an example does not have {length} pairs")
                examples.append((row["key"], row["value"], others))
            _expect(len(examples) > 0, "it has no examples")
        return examples


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


@contextmanager
def _in_the_authors_format(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not in the authors' format: {error!r}.") from error
