"""RULER's thirteen tasks, from the folder that NVIDIA's generator wrote for the user's tokenizer."""

import re
from collections.abc import Collection
from pathlib import Path

from harness.core.errors import InputError
from harness.core.trial import Message, Truth
from harness.inputs.delimited import Row
from harness.inputs.rows import as_a_list, whole_number
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, setting, values
from harness.tasks.published.row_set import RowSet, bin_of, depth_of
from harness.tasks.published.row_store import Example

_NEEDLES = ("single_1", "single_2", "single_3", "multikey_1", "multikey_2", "multikey_3", "multivalue", "multiquery")
_OUTPUT_CAPS = {f"niah_{name}": 128 for name in _NEEDLES} | {"vt": 30, "cwe": 120, "fwe": 50, "qa_1": 32, "qa_2": 32}
_OLDER_NAMES = {"cw_extraction": "cwe", "fw_extraction": "fwe"}
_SPLITS = ("validation", "test")
_CHAT_TEMPLATE = re.compile(r"\[/?INST\]|<\|(im_start|start_header_id|user)\|>|<start_of_turn>")
_LEEWAY = 1.05
_TEMPLATED = "templated"


class Ruler(RowSet):
    """The task `ruler`, whose subsets are RULER's own tasks."""

    class Options(RowSet.Options):
        ruler_tasks: values.Names | None = setting(
            None, "ruler: only these of its tasks, such as niah_single_1,vt", metavar="NAMES"
        )

    options: Options
    name = "ruler"
    title, grader, scorer = "RULER", "NVIDIA's", "ruler"
    max_output_tokens = max(_OUTPUT_CAPS.values())
    pooled_subsets = tuple(_OUTPUT_CAPS)
    full_rows = 500

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        self._folders_length: dict[Path, int | None] = {}
        super().__init__(spec, tokenizer)

    def recognise(self, marks: set[str]) -> None:
        self._is_templated = _TEMPLATED in marks

    def departures(self) -> dict[str, object]:
        has_a_model = bool(self.spec.model)  # A stored run's prompts are rebuilt with none.
        adds_a_template = has_a_model and not self.spec.provider_class().takes_plain_text(self.spec)
        phrase = "the rows hold a chat template, and a chat route adds its own (completions: would not)"
        return super().departures() | {phrase: self._is_templated and adds_a_template}

    def published_files(self) -> list[Path]:
        folder = "the folder that NVIDIA/RULER's generator wrote for your model's tokenizer"
        raise InputError(f"ruler needs --data: {folder}.")

    def is_data(self, file: Path) -> bool:
        """Pass over the predictions that RULER's own runs leave beside the data."""
        return file.parent.name != "pred"

    def wanted_subsets(self) -> Collection[str]:
        names = (self.options.ruler_tasks or "").split(",")
        return [_OLDER_NAMES.get(name, name) for name in names if name]

    def prescribed_cap(self, subset: str) -> int | None:
        return _OUTPUT_CAPS.get(subset)

    def example(self, row: Row, path: Path) -> Example:
        text = str(row["input"]) + str(row.get("answer_prefix", ""))
        outputs = tuple(map(str, as_a_list(row["outputs"])))
        if not outputs:
            raise ValueError("it has no outputs")
        subset, messages = _task_of(row, path), (Message("user", text),)
        depth = depth_of(text, outputs[0]) if subset.startswith("niah") and len(outputs) == 1 else None
        mark = _TEMPLATED if _CHAT_TEMPLATE.search(text) else ""
        length = self._length_of(whole_number(row["length"]), path)
        return Example(subset, length, self.count_tokens(messages), messages, outputs, depth=depth, mark=mark)

    def truth(self, example: Example) -> Truth:
        """Give a row's answers. Each earns its share, but in the tasks with questions, where one is enough."""
        wants_all = len(example.answers) > 1 and not example.subset.startswith("qa")
        depths = (None,) * len(example.answers) if wants_all else ()
        return Truth(example.answers, " ".join(example.answers), answer_depths=depths)

    def _length_of(self, tokens: int, path: Path) -> int:
        """The length that it was generated for. That is a folder's number, if the file's first row fits in it."""
        if path not in self._folders_length:
            numbers = (int(name) for name in reversed(path.resolve().parts[-4:-1]) if name.isdecimal())
            self._folders_length[path] = next((number for number in numbers if tokens <= _LEEWAY * number), None)
        return self._folders_length[path] or bin_of(round(tokens / _LEEWAY), shortest=1024)


def _task_of(row: Row, path: Path) -> str:
    """The generator writes LENGTH/data/TASK/validation.jsonl."""
    stem = path.name.partition(".")[0]
    name = str(row.get("task") or (path.resolve().parent.name if stem in _SPLITS else stem))
    return _OLDER_NAMES.get(name, name)
