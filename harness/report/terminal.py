"""A review in a terminal."""

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from harness.core.finding import Finding, Stage
from harness.core.review import Review, Table
from harness.report.console import inert, say

_STYLE_OF_STAGE = {Stage.SPOILER: "bold yellow", Stage.ANSWER: "bold", Stage.NOTE: "yellow", Stage.NEXT_STEP: "cyan"}
_STYLE_OF_VERDICT = {"pass": "bold green", "regression": "bold red", "fault": "bold red", "inconclusive": "bold yellow"}
_OPENINGS = {Stage.SPOILER: "Warning: ", Stage.NOTE: "Note: "}
_GAP = 2


def print_review(console: Console, review: Review) -> None:
    """Print a review: its warnings, its answer, its tables, its notes and its next step."""
    say(console, review.title, "bold underline")
    if review.simulation_notice:
        say(console, review.simulation_notice, "bold magenta")
    if review.date_notice:
        say(console, review.date_notice, "dim")
    _print_stage(console, review, Stage.SPOILER)
    _print_stage(console, review, Stage.ANSWER)
    for table in review.all_tables():
        print_table(console, table)
    _print_stage(console, review, Stage.NOTE)
    _print_stage(console, review, Stage.NEXT_STEP)


def print_findings(console: Console, review: Review) -> None:
    """Print a review's findings alone, with no line to spare."""
    say(console, review.simulation_notice, "bold magenta")
    for found in review.findings:
        _print_finding(console, found)


def print_table(console: Console, table: Table) -> None:
    """Print a table, in several parts if it is too wide for the console."""
    for number, part in enumerate(_in_parts_that_fit(table, console.width)):
        say(console, f"\n{table.title}" if table.title and number == 0 else "", "italic")
        console.print(_as_a_grid(part))


def _in_parts_that_fit(table: Table, width: int) -> list[Table]:
    """Squeezed into one, its columns would break their numbers across lines."""
    if not table.naming_columns:
        return [table]
    columns = zip(table.header, *table.rows, strict=True)
    widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    naming = list(range(table.naming_columns))
    parts = [list(naming)]
    for column in range(table.naming_columns, len(widths)):
        needed = sum(widths[index] + _GAP for index in parts[-1]) + widths[column]
        if needed > width and parts[-1] != naming:
            parts.append(list(naming))
        parts[-1].append(column)
    return list(map(table.with_columns, parts))


def _as_a_grid(table: Table) -> rich.table.Table:
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_header=bool(table.header), show_edge=False, pad_edge=False, collapse_padding=True
    )
    for name in table.header or [""] * len(table.rows[0]):
        grid.add_column(Text(inert(name)), overflow="fold")
    for cells in table.rows:
        grid.add_row(*(Text(inert(cell)) for cell in cells))
    return grid


def _print_stage(console: Console, review: Review, stage: Stage) -> None:
    for subject, findings in review.staged(stage):
        say(console, f"\n{subject}" if subject else "", "underline")
        for found in findings:
            _print_finding(console, found)


def _print_finding(console: Console, found: Finding) -> None:
    style = _STYLE_OF_VERDICT.get(found.evidence.get("verdict", ""), _STYLE_OF_STAGE[found.stage])
    say(console, _OPENINGS.get(found.stage, "") + found.text, style)
