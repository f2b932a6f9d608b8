"""What is shown of a result, whatever it is shown in: its findings, and the tables that bear them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.core.finding import Finding, Stage
from harness.core.review import Table
from harness.plans.audit.table import audit_table
from harness.results import phrases
from harness.results.compare.comparison import Comparison
from harness.results.compare.tables import change_table, flip_table, slice_table
from harness.results.fit.figures import Fit, GroupFit
from harness.results.fit.tables import (
    attention_table,
    cell_table,
    compression_table,
    decoy_table,
    grid_table,
    length_table,
    levels_table,
    model_table,
    quality_table,
    retrieval_table,
    scorecard_table,
    shape_table,
    small_print,
    unanswered_table,
)
from harness.results.rank.ranking import Ranking
from harness.results.rank.table import ranking_table

SIMULATED = "Simulated: no real model was asked."
_LARGEST_GRID = 11
"""The most lengths, or depths, of a table that can be read at a glance."""
_MOST_CELLS_LISTED = 200


@dataclass(frozen=True)
class Summary:
    title: str
    simulated: list[str]
    """A sentence that says so, if any of the results are."""
    findings: list[Finding]
    tables: list[Table]

    def staged(self, stage: Stage) -> list[tuple[str | None, list[Finding]]]:
        """A stage's findings, under the names of what they are about. With one subject, the title names it."""
        has_several = len({found.about for found in self.findings if found.about}) > 1
        own = [found for found in self.findings if found.stage is stage]
        subjects = groupby(own, lambda found: found.about if has_several else None)
        return [(subject, list(findings)) for subject, findings in subjects]


def summary_of_fit(fit: Fit, *, details: bool = False) -> Summary:
    parts = fit.by_model()
    subjects = {found.about for found in fit.findings if found.about}
    title = str(subjects.pop()) if len(subjects) == 1 else fit.source.subject
    tables = [table for part in parts for table in _tables_of(part, details, is_alone=len(parts) == 1)]
    tables.append(small_print(fit))
    simulated = simulated_among({part.source.subject: part.source.simulated for part in parts})
    return Summary(title, simulated, fit.findings, [table for table in tables if table.rows])


def summary_of_comparison(comparison: Comparison, *, with_fits: bool = True) -> Summary:
    base, new = comparison.names
    title = f"{comparison.new} against {comparison.base}"
    tables = [slice_table(comparison), flip_table(comparison)]
    if with_fits:
        tables.append(change_table(comparison))
    simulated = simulated_among({base: comparison.sources[0].simulated, new: comparison.sources[1].simulated})
    return Summary(title, simulated, comparison.findings, [table for table in tables if table.rows])


def summary_of_ranking(ranking: Ranking) -> Summary:
    tasks = sorted({task for entrant in ranking.entrants for task in entrant.cells["task"].unique()})
    title = f"{phrases.count(len(ranking.entrants), 'model')} on {phrases.listed(tasks)}" if tasks else "No results"
    simulated = simulated_among({entrant.name: entrant.is_simulated for entrant in ranking.entrants})
    tables = [ranking_table(ranking)] if ranking.standings else []
    return Summary(title, simulated, ranking.findings, tables)


def simulated_among(models: dict[str, bool]) -> list[str]:
    names = [name for name, is_simulated in models.items() if is_simulated]
    if not names:
        return []
    return [SIMULATED if len(names) == len(models) else f"Simulated, and no real model: {', '.join(names)}."]


def detail_tables(fit: Fit, group: GroupFit, *, with_fits: bool = True) -> Iterator[Table]:
    yield length_table(fit, group)
    if not fit.source.search:  # Its lengths have too few trials each.
        yield shape_table(group)
    if with_fits and not fit.source.search:
        yield model_table(group)
        yield quality_table(group)
    yield decoy_table(fit, group)
    yield attention_table([each for each in fit.attention if each.group == group.group])


def depthless_tables(fit: Fit) -> Iterator[Table]:
    if fit.scorecard:
        yield scorecard_table(fit.scorecard)
    else:
        yield from map(levels_table, fit.levels)
    if fit.retrieval:
        yield retrieval_table(fit.retrieval)
        yield compression_table(fit.retrieval)


def _tables_of(fit: Fit, details: bool, is_alone: bool) -> Iterator[Table]:
    if fit.audit:
        yield audit_table(fit.audit)
    is_only_group = is_alone and len(fit.groups) == 1
    for group in fit.groups:
        tables = []
        is_small = max(group.cells["depth"].nunique(), group.cells["length"].nunique()) <= _LARGEST_GRID
        if is_small and not fit.source.search and (details or is_only_group):
            tables.append(grid_table(group))
        if details:
            tables += [cell_table(group)] if len(group.cells) <= _MOST_CELLS_LISTED else []
            tables += detail_tables(fit, group)
        for table in tables:
            yield table if is_only_group else table._replace(title=f"{fit.source.title(group.group)}: {table.title}")
    for table in depthless_tables(fit):
        yield table if is_alone else table._replace(title=f"{fit.source.subject}: {table.title}")
    if fit.by_depth and details:
        yield from _tables_of(fit.by_depth, details, is_alone)
    if fit.questions:
        yield unanswered_table(fit.questions, most=200 if details else 5, characters=90)
