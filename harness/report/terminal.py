"""Results in a terminal, and as Markdown for a pull request."""

import re

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from harness.analysis.comparison import Comparison
from harness.analysis.fitting import Fit
from harness.report import tables, words
from harness.report.console import inert, say
from harness.report.tables import Table
from harness.stats.models import MODELS

_VERDICT_STYLES = {"pass": "bold green", "regression": "bold red", "inconclusive": "bold yellow"}
_MAX_DEPTHS_IN_A_TABLE = 12


def print_fit(console: Console, fit: Fit, *, all_models: bool) -> None:
    if fit.source.simulated:
        say(console, words.SIMULATED, "bold magenta")
    for group in fit.groups:
        say(console, f"\n{fit.source.title(group.group)}", "bold underline")
        if not fit.source.search:
            if min(group.cells["depth"].nunique(), len(group.curves) + 6) <= _MAX_DEPTHS_IN_A_TABLE:
                _print_table(console, tables.accuracy_table(group))
            if all_models:
                _print_table(console, tables.shape_table(group))
            _print_table(console, tables.model_table(group, tuple(MODELS)[: None if all_models else 2]))
        if all_models:
            _print_table(console, tables.length_table(fit, group))
        say(console)
        for finding in words.findings(fit, group):
            say(console, finding, "bold")
    for levels in fit.levels:
        say(console, f"\n{fit.source.title(levels.group)}", "bold underline")
        _print_table(console, tables.levels_table(fit, levels))
    if fit.retrieval:
        _print_table(console, tables.retrieval_table(fit.retrieval))
        say(console, f"\n{fit.retrieval.recommendation}", "bold")
    if fit.questions:
        say(console, f"\n{words.review(fit.questions)}", "bold")
        _print_table(console, tables.unanswered_table(fit.questions, most=5, characters=90))
    _print_table(console, Table("", [], [list(fact) for fact in words.facts(fit.health)]))
    _print_warnings(console, fit.health.warnings)


def print_comparison(console: Console, comparison: Comparison) -> None:
    pairing = "" if comparison.paired else ", unpaired"
    say(console, f"{comparison.new} against {comparison.base}{pairing}", "bold")
    for table in tables.comparison_tables(comparison):
        _print_table(console, table)
    _print_warnings(console, comparison.warnings)
    say(console, f"\n{comparison.verdict.upper()}. {comparison.reason}", _VERDICT_STYLES[comparison.verdict])


def comparison_markdown(comparison: Comparison) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|@#!&~]", r"\\\g<0>", inert(text).replace("\n", " "))

    def row(cells: list[str]) -> str:
        return f"| {' | '.join(map(plain, cells))} |"

    blocks = [
        f"## ucurve: {comparison.verdict}",
        plain(f"{comparison.new} against {comparison.base}. {comparison.reason}"),
    ]
    blocks += [f"> {plain(warning)}" for warning in comparison.warnings]
    for table in tables.comparison_tables(comparison):
        lines = [row(table.header), row(["---"] * len(table.header)), *map(row, table.rows)]
        blocks += [f"### {plain(table.title)}", "\n".join(lines)]
    return "\n\n".join(blocks)


def _print_table(console: Console, table: Table) -> None:
    if not table.rows:
        return
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_header=bool(table.header), show_edge=False, pad_edge=False, collapse_padding=True
    )
    for name in table.header or [""] * len(table.rows[0]):
        grid.add_column(Text(inert(name)), overflow="fold")
    for cells in table.rows:
        grid.add_row(*(Text(inert(cell)) for cell in cells))
    say(console, f"\n{table.title}" if table.title else "", "italic")
    console.print(grid)


def _print_warnings(console: Console, warnings: list[str]) -> None:
    for warning in warnings:
        say(console, f"Note: {warning}", "yellow")
