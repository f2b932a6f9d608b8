"""A table as plain text, which the terminal, the page, Markdown and a notebook can all show."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """What follows a line break in a cell is a detail, such as an interval."""
    naming_columns: int = 0
    """How many columns at the left say which row it is. If any do, a table that is too wide may be cut in parts."""

    def first_rows(self, most: int) -> "Table":
        if len(self.rows) <= most:
            return self
        return self._replace(title=f"{self.title} (the first {most} of {len(self.rows):,} rows)", rows=self.rows[:most])

    def with_columns(self, kept: Sequence[int]) -> "Table":
        rows = [[row[index] for index in kept] for row in self.rows]
        return self._replace(header=[self.header[index] for index in kept], rows=rows)

    def without_blank_columns(self) -> "Table":
        return self.with_columns([index for index in range(len(self.header)) if any(row[index] for row in self.rows)])


def in_two_lines(text: str) -> str:
    """An estimate over its interval."""
    return text.replace(" (", "\n(", 1)


class Displayed:
    """Drawing needs the report, which in turn needs the results, so it is imported only when it is used."""

    def _repr_html_(self) -> str:
        from harness.report.notebook import as_html

        return as_html(self)

    def __repr__(self) -> str:
        from harness.report.notebook import as_text

        return as_text(self)
