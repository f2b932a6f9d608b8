"""RULER's thirteen tasks, from the folder that NVIDIA's generator, or NeMo-Skills, wrote for the user's tokenizer."""

import re
from collections.abc import Collection
from pathlib import Path

from harness.core.errors import InputError
from harness.core.messages import Message
from harness.core.trial import Truth
from harness.inputs import ruler
from harness.inputs.delimited import Row
from harness.inputs.rows import as_a_list, stream_rows, whole_number
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, setting, values
from harness.tasks.published.row_set import RowSet, bin_of, depth_of
from harness.tasks.published.row_store import Example

_SPLITS = ("validation", "test")
_LEEWAY = 1.05
_ONLY_IN_RESULTS = {"is_correct", "predicted_answer", "num_generated_tokens", "finish_reason"}

_TEMPLATED = "templated"
# A row's mark is part of its digest, so this list is closed. Any other template goes into the next.
_MARKED_TEMPLATE = re.compile(r"\[/?INST\]|<\|(im_start|start_header_id|user)\|>|<start_of_turn>")
_OTHER_TEMPLATES = (
    r"\A.{0,300}\bUSER: .*\bASSISTANT:",  # Vicuna's and LWM's
    r"\AUser: .*\n\nAssistant:",  # RWKV's
    r"<SPECIAL_\d+>",  # Nemotron's
    r"<[|｜][\w▁]+[|｜]>",  # Command R's, Jamba's and most others
)
# How RULER's prefixes end. Some rows have theirs in the input, and not in a field of its own.
_ANSWER_PREFIX = re.compile(r"(mentioned in the provided text (is|are)|Answer:( .* are:)?)\s*\Z")


class Ruler(RowSet):
    """The task `ruler`, whose subsets are RULER's own tasks."""

    class Options(RowSet.Options):
        ruler_tasks: values.Names | None = setting(
            None, "ruler: only these of its tasks, such as niah_single_1,vt", metavar="NAMES"
        )

    options: Options
    name = "ruler"
    title, grader, scorer = "RULER", "NVIDIA's", "ruler"
    max_output_tokens = max(ruler.OUTPUT_CAPS.values())
    pooled_subsets = ruler.TASKS
    full_rows = ruler.FULL_ROWS

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        self._folders_length: dict[Path, int | None] = {}
        super().__init__(spec, tokenizer)

    def recognise(self, marks: set[str]) -> None:
        # The generator words all the rows of a file alike.
        first_rows = [next(stream_rows(file, self.spec.encoding)) for file in self.files]
        prompts = [_input_and_prefix(row) for row in first_rows]
        self._is_templated = _TEMPLATED in marks or any(_has_a_template(text) for text, _ in prompts)
        self._has_a_prefix = any(prefix or _ANSWER_PREFIX.search(text) for text, prefix in prompts)

    def departures(self) -> dict[str, object]:
        if not self.spec.model:  # A stored run's prompts are rebuilt with none.
            return super().departures()
        provider = self.spec.provider_class()
        adds_a_template = not provider.takes_plain_text(self.spec)
        has_turns = adds_a_template and not provider.is_simulated
        two_templates = "the rows hold a chat template, and a chat route adds its own (completions: would not)"
        moved_prefix = "the answer prefix ends the user's turn, where RULER begins the reply with it"
        return super().departures() | {
            two_templates: self._is_templated and adds_a_template,
            moved_prefix: self._has_a_prefix and has_turns,
        }

    def published_files(self) -> list[Path]:
        folder = "the folder that NVIDIA/RULER's generator, or NeMo-Skills, wrote for your model's tokenizer"
        raise InputError(f"ruler needs --data: {folder}.")

    def is_data(self, file: Path) -> bool:
        """Pass over the predictions that RULER's own runs leave beside the data."""
        return file.parent.name != "pred"

    def wanted_subsets(self) -> Collection[str]:
        names = (self.options.ruler_tasks or "").split(",")
        return [ruler.usual_name(name) for name in names if name]

    def prescribed_cap(self, subset: str) -> int | None:
        return ruler.OUTPUT_CAPS.get(subset)

    def example(self, row: Row, path: Path) -> Example:
        text = "".join(_input_and_prefix(row))
        outputs = tuple(map(str, as_a_list(row["expected_answer" if _is_of_nemo_skills(row) else "outputs"])))
        if not outputs:
            raise ValueError("it has no outputs")
        subset, messages = _task_of(row, path), (Message("user", text),)
        depth = depth_of(text, outputs[0]) if subset.startswith("niah") and len(outputs) == 1 else None
        mark = _TEMPLATED if _MARKED_TEMPLATE.search(text) else ""
        tokens = self.count_tokens(messages)
        length = self._length_of(row, tokens, path)
        return Example(subset, length, tokens, messages, outputs, depth=depth, mark=mark)

    def truth(self, example: Example) -> Truth:
        """Give a row's answers. Each earns its share, but in the tasks with questions, where one is enough."""
        wants_all = len(example.answers) > 1 and not example.subset.startswith("qa")
        depths = (None,) * len(example.answers) if wants_all else ()
        return Truth(example.answers, " ".join(example.answers), answer_depths=depths)

    def _length_of(self, row: Row, counted: int, path: Path) -> int:
        """The length that it was generated for. That is its folder's, if the file's first row fits in it."""
        tokens = whole_number(row.get("length", counted))
        if path not in self._folders_length:
            stated = _lengths_of_the_setup(path, tokens) if _is_of_nemo_skills(row) else []
            stated += [int(name) for name in reversed(path.resolve().parts[-4:-1]) if name.isdecimal()]
            self._folders_length[path] = next((length for length in stated if tokens <= _LEEWAY * length), None)
        return self._folders_length[path] or bin_of(round(tokens / _LEEWAY), shortest=1024)


def _is_of_nemo_skills(row: Row) -> bool:
    return row.get("question") is not None and row.get("input") is None


def _input_and_prefix(row: Row) -> tuple[str, str]:
    """Give a row's input, and the words with which RULER begins the reply."""
    if not _is_of_nemo_skills(row):
        return str(row["input"]), str(row.get("answer_prefix") or "")
    if row.keys() & _ONLY_IN_RESULTS:
        raise ValueError("it is a result, whose generation is a model's reply. Give the folder with test.jsonl")
    text, prefix = str(row["question"]), str(row.get("generation") or "")
    has_lost_its_space = prefix and not prefix[0].isspace() and not text[-1:].isspace()  # NeMo-Skills strips it.
    return text, f" {prefix}" if has_lost_its_space else prefix


def _has_a_template(text: str) -> bool:
    return any(re.search(template, text, re.DOTALL) for template in _OTHER_TEMPLATES)


def _lengths_of_the_setup(path: Path, tokens: int) -> list[int]:
    """NeMo-Skills writes SETUP/TASK/test.jsonl. A setup's name may also hold its model's window, which is far more."""
    setup = path.resolve().parent.parent.name
    return sorted(length for length in ruler.lengths_in(setup) if length < 2 * tokens)


def _task_of(row: Row, path: Path) -> str:
    """The generator writes LENGTH/data/TASK/validation.jsonl."""
    stem = path.name.partition(".")[0]
    name = str(row.get("task") or (path.resolve().parent.name if stem in _SPLITS else stem))
    return ruler.usual_name(name)
