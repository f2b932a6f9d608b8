"""GraphWalks: list the nodes that a search of a graph reaches, or a node's parents, from a long list of edges."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from harness.core.messages import Message
from harness.core.trial import Truth
from harness.inputs.delimited import Row
from harness.inputs.downloads import data_files
from harness.inputs.rows import as_a_list
from harness.spec import setting
from harness.tasks.published.row_set import RowSet, bin_of
from harness.tasks.published.row_store import Example

_SOURCE = "openai/graphwalks", "be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7"
_SHORTER, _LONGER = "graphwalks_128k_and_shorter.parquet", "graphwalks_256k_to_1mil.parquet"
_END_OF_THE_SHORTER = 131_072
_SHORTEST_BIN = 8192


class GraphWalks(RowSet):
    """The task `graphwalks`, on OpenAI's rows."""

    class Options(RowSet.Options):
        operation: Literal["bfs", "parents"] | None = setting(
            None, "graphwalks: only the rows of this operation", metavar="bfs|parents"
        )

    options: Options
    name = "graphwalks"
    title, grader, scorer = "GraphWalks", "OpenAI's", "graphwalks"

    def published_files(self) -> list[Path]:
        needs_both = not self.spec.is_given("lengths") or self.spec.lengths[-1] > _END_OF_THE_SHORTER
        return data_files(*_SOURCE, [_SHORTER, _LONGER] if needs_both else [_SHORTER])

    def wanted_subsets(self) -> Collection[str]:
        return [self.options.operation] if self.options.operation else []

    def departures(self) -> dict[str, object]:
        lenience = "a trailing newline in a reply is ignored, where OpenAI's grader is reported to give 0"
        return super().departures() | {lenience: True}

    def example(self, row: Row, path: Path) -> Example:
        messages = (Message("user", str(row["prompt"])),)
        tokens = self.count_tokens(messages)
        length = bin_of(tokens, _SHORTEST_BIN)
        if path.name == _SHORTER:  # Published scores count all of this file as up to 128k, even rows a little over.
            length = min(length, _END_OF_THE_SHORTER)
        nodes = tuple(map(str, as_a_list(row["answer_nodes"])))
        return Example(str(row["problem_type"]).strip().lower(), length, tokens, messages, nodes)

    def truth(self, example: Example) -> Truth:
        listing = f"Final Answer: [{', '.join(example.answers)}]"
        return Truth(example.answers, listing, perfect_reply=listing)
