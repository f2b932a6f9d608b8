"""A review as Markdown, for a pull request."""

import re
from collections.abc import Iterator

from harness.core.finding import Finding, Stage
from harness.core.review import Review, Table
from harness.report.console import inert

_MARKUP = re.compile(r"[\\`*_\[\]<>|@#!&~$]")


def as_markdown(review: Review) -> str:
    """Give a review as Markdown, with the user's and the model's text escaped."""
    review = review.for_strangers()
    notices = filter(None, [review.simulation_notice, review.date_notice])
    blocks = [f"## ucurve: {_plain(review.verdict or review.title)}", *map(_plain, notices)]
    blocks += [*_stage(review, Stage.SPOILER), *_stage(review, Stage.ANSWER)]
    blocks += [block for table in review.all_tables() for block in _table(table)]
    blocks += [*_stage(review, Stage.NOTE), *_stage(review, Stage.NEXT_STEP)]
    return "\n\n".join(blocks)


def _stage(review: Review, stage: Stage) -> Iterator[str]:
    for subject, findings in review.staged(stage):
        if subject:
            yield f"### {_plain(subject)}"
        yield from map(_finding, findings)


def _finding(found: Finding) -> str:
    if command := found.evidence.get("command"):
        return f"{_plain(found.lead)}\n\n    {_one_line(command)}"
    return f"> {_plain(found.text)}" if found.stage is Stage.SPOILER else _plain(found.text)


def _table(table: Table) -> Iterator[str]:
    if table.title:
        yield f"### {_plain(table.title)}"
    if table.header:
        yield "\n".join([_row(table.header), _row(["---"] * len(table.header)), *map(_row, table.rows)])
    else:
        yield "\n".join(f"- {_plain(name)}: {_plain('; '.join(values))}" for name, *values in table.rows)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return inert(text).replace("\n", " ")
