"""A summary as Markdown, for a pull request."""

import re
from collections.abc import Iterator

from harness.core.finding import Finding, Stage
from harness.core.review import Table
from harness.report.console import inert
from harness.report.summary import Summary

_MARKUP = re.compile(r"[\\`*_\[\]<>|@#!&~$]")


def as_markdown(summary: Summary, heading: str | None = None) -> str:
    blocks = [f"## ucurve: {_plain(heading or summary.title)}", *map(_plain, summary.simulated)]
    blocks += [*_stage(summary, Stage.SPOILER), *_stage(summary, Stage.ANSWER)]
    blocks += [block for table in summary.tables for block in _table(table)]
    blocks += [*_stage(summary, Stage.NOTE), *_stage(summary, Stage.NEXT_STEP)]
    return "\n\n".join(blocks)


def _stage(summary: Summary, stage: Stage) -> Iterator[str]:
    for subject, findings in summary.staged(stage):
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
