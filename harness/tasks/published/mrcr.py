"""MRCR, OpenAI's or DeepMind's: give again the i-th of several replies to one request, from a long conversation."""

from collections.abc import Collection
from pathlib import Path

from harness.core.errors import InputError
from harness.core.messages import Message
from harness.core.trial import Truth
from harness.inputs.delimited import Row
from harness.inputs.downloads import data_files
from harness.inputs.rows import as_a_list, whole_number
from harness.spec import setting, values
from harness.tasks.published.row_set import RowSet, bin_of, depth_of
from harness.tasks.published.row_store import Example

_SOURCE = "openai/mrcr", "f4c69fae7cf81f7ca26b9fee34b392a50f6b8a1d"
_PUBLISHED_NEEDLES = (2, 4, 8)
_SHORTEST_BIN = 8192
_DEEPMINDS = "v2"
_DEEPMINDS_PREFIX_CHARACTERS = 12


class Mrcr(RowSet):
    """The task `mrcr`, on either set's rows."""

    class Options(RowSet.Options):
        mrcr_needles: values.Positions | None = setting(
            None, "mrcr: only the rows with so many needles, such as 8", metavar="LIST"
        )

    options: Options
    name = "mrcr"
    title, grader, scorer = "MRCR", "OpenAI's", "mrcr"

    def recognise(self, marks: set[str]) -> None:
        if len(marks) > 1:
            raise InputError("The data hold rows of both OpenAI's MRCR and DeepMind's. Run them apart.")
        if marks == {_DEEPMINDS}:
            self.title, self.grader, self.scorer = "MRCR v2", "DeepMind's", "mrcr-v2"

    def published_files(self) -> list[Path]:
        counts = self.options.mrcr_needles or _PUBLISHED_NEEDLES
        if not set(counts) <= set(_PUBLISHED_NEEDLES):
            raise InputError("--mrcr-needles: the published rows have 2, 4 or 8.")
        names = [f"{count}needle/{count}needle_{part}.parquet" for count in counts for part in (0, 1)]
        return data_files(*_SOURCE, names)

    def wanted_subsets(self) -> Collection[str]:
        return list(map(_subset, self.options.mrcr_needles or ()))

    def example(self, row: Row, path: Path) -> Example:
        return self._deepminds(row) if "queries" in row else self._openais(row)

    def truth(self, example: Example) -> Truth:
        return Truth(example.answers, example.answers[0], question=example.question)

    def _openais(self, row: Row) -> Example:
        messages = tuple(map(_message, as_a_list(row["prompt"])))
        answer, prefix = str(row["answer"]), str(row["random_string_to_prepend"])
        tokens = self.count_tokens(messages)
        length = bin_of(tokens + self.standard_tokenizer.count(answer), _SHORTEST_BIN)
        depth = _depth(messages, answer.removeprefix(prefix))
        return Example(_subset(row["n_needles"]), length, tokens, messages, (answer,), prefix, depth)

    def _deepminds(self, row: Row) -> Example:
        messages, answer = (Message("user", str(row["queries"])),), str(row["answer"])
        prefix = answer.strip()[:_DEEPMINDS_PREFIX_CHARACTERS]
        length = bin_of(whole_number(row["context_len"]), _SHORTEST_BIN)
        depth = _depth(messages, answer.strip().removeprefix(prefix))
        subset, tokens = _subset(row["num_relevant"]), self.count_tokens(messages)
        return Example(subset, length, tokens, messages, (answer,), prefix, depth, mark=_DEEPMINDS)


def _subset(needles: int | str) -> str:
    return f"{whole_number(needles)}-needles"


def _message(fields: Row) -> Message:
    if fields["role"] not in ("system", "user", "assistant"):
        raise ValueError(f"a message has the role {fields['role']!r}")
    content = fields["content"]
    return Message(fields["role"], content if isinstance(content, str) else "".join(part["text"] for part in content))


def _depth(messages: tuple[Message, ...], wanted: str) -> float | None:
    return depth_of("\n".join(message.content for message in messages), wanted.strip())
