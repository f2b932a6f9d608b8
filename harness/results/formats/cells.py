"""ucurve's own cells.csv. It holds enough to give the findings of the runs that it came from."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from harness.core.errors import InputError
from harness.core.finding import Finding
from harness.core.record import SCORED, Outcome
from harness.inputs.delimited import Row
from harness.results import haystacks
from harness.results.fit.fit import Fit
from harness.results.formats.columns import Columns
from harness.results.source import CELL, by_length, distinct_names
from harness.spec import catalogue

_STARTS_A_FORMULA = re.compile(r"^(?=\s*[=+\-@])")
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
_FINDINGS = TypeAdapter(list[Finding])
_STATED_NUMBERS = ("threshold", "correlation", "overall_correlation", "trials_an_item", *haystacks.COLUMNS)
_STATED_COUNTS = ("chunk_tokens", *(f"{plan}_" for plan in catalogue.PLANS))  # How their columns' names begin.


def cells_csv(fits: Sequence[Fit]) -> str:
    """Give the text of cells.csv, with a row for each cell of each fit."""
    names = distinct_names([(fit.source.name, fit.source.place) for fit in fits])
    tables = [_table_of(part, name) for fit, name in zip(fits, names, strict=True) for part in fit.by_model()]
    table = pd.concat(tables).astype({"length": "Int64"})
    return table.map(_as_text_for_a_spreadsheet).to_csv(index=False, float_format="%.10g")


def is_own_table(rows: list[Row]) -> bool:
    """Say whether the rows are those of a cells.csv."""
    return all({"planned", "recorded", "scored", "hits"} <= row.keys() for row in rows)


def own_frame(rows: list[Row], columns: Columns) -> pd.DataFrame:
    """Read the rows of a cells.csv into a frame, with a row for each outcome of each cell."""
    rows = [{name: _GUARD.sub("", str(text)) for name, text in row.items()} for row in rows]
    has_depth = pd.Series(["depth" in row for row in rows])
    places = columns.places([row if "depth" in row else row | {"depth": 0} for row in rows])
    places["depth"] = places["depth"].where(has_depth)
    parts = []
    for row, place in zip(rows, places.to_dict("records"), strict=True):
        of_the_cell = place | _stated(row, columns)
        parts += [of_the_cell | part for part in _outcomes(row, columns)]
    return pd.DataFrame(parts).astype({"condition": "str", "score": float}).assign(item=math.nan)


def _table_of(fit: Fit, name: str) -> pd.DataFrame:
    source = fit.source
    table = source.cells.assign(source=name, simulated=source.simulated, label=source.option("label"))
    table = table.assign(threshold=fit.threshold, chunk_tokens=source.option("chunk_tokens"))
    table = table.assign(**source.reading.columns())
    for _, cells, trials in source.groups():
        table.loc[cells.index, "overall_correlation"] = source.correlation(trials)
        cells_at = by_length(cells)
        for length, at_length in by_length(trials).items():
            table.loc[cells_at[length].index, "correlation"] = source.correlation(at_length)
    if "error" in source.trials:
        for outcome, failed in source.trials[source.trials["score"].isna()].dropna(subset="error").groupby("outcome"):
            causes = failed.drop_duplicates(CELL)[[*CELL, "error"]]
            table = table.merge(causes.rename(columns={"error": f"{outcome}_cause"}), how="left", on=CELL)
    carried = [caveat for caveat in fit.caveats if caveat.kind not in source.reading.counted_kinds]
    if carried and len(table):
        table.loc[table.index[0], "caveats"] = _FINDINGS.dump_json(carried).decode()
    return table


def _as_text_for_a_spreadsheet(value: Any) -> Any:
    return _STARTS_A_FORMULA.sub("'", value) if isinstance(value, str) else value


def _stated(row: Row, columns: Columns) -> Row:
    numbers = {name: columns.number(row[name], name) for name in _STATED_NUMBERS if name in row}
    numbers |= {name: columns.count(row, name) for name in row if name.startswith(_STATED_COUNTS)}
    is_simulated = row.get("simulated", "").lower() == "true"
    return numbers | {"run": row.get("source"), "label": row.get("label"), "simulated": is_simulated}


def _outcomes(row: Row, columns: Columns) -> Iterator[Row]:
    planned, scored, hits = (columns.count(row, name) for name in ("planned", "scored", "hits"))
    counts = {outcome: columns.count(row, outcome) for outcome in Outcome if outcome in row}
    if hits > scored:
        raise InputError(f"{columns.path} has a row with more hits than trials.")
    accuracy = hits / scored if scored else None
    if sum(counts.get(outcome, 0) for outcome in SCORED) != scored:  # The table that it came from had no outcomes.
        counts = {outcome: count for outcome, count in counts.items() if outcome not in SCORED}
        yield {"outcome": None, "score": accuracy, "weight": scored}
    for outcome, count in counts.items():
        if count:
            score = accuracy if outcome in SCORED else None
            yield {"outcome": outcome.value, "score": score, "weight": count, "error": row.get(f"{outcome}_cause")}
    yield {"outcome": None, "score": None, "weight": 0, "planned": planned, "caveats": _caveats(row, columns)}


def _caveats(row: Row, columns: Columns) -> list[Finding] | None:
    try:
        return _FINDINGS.validate_json(row["caveats"]) if "caveats" in row else None
    except ValidationError:
        raise InputError(f"{columns.path} has something under caveats that ucurve did not write.") from None
