"""A table as plain text, which the terminal, the page, Markdown and a notebook can all show."""

from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """What follows a line break in a cell is a detail, such as an interval."""

    def first_rows(self, most: int) -> "Table":
        if len(self.rows) <= most:
            return self
        return Table(f"{self.title} (the first {most} of {len(self.rows):,} rows)", self.header, self.rows[:most])

    def without_blank_columns(self) -> "Table":
        kept = [index for index in range(len(self.header)) if any(row[index] for row in self.rows)]
        return Table(self.title, [self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows])


def in_two_lines(text: str) -> str:
    """An estimate over its interval."""
    return text.replace(" (", "\n(", 1)
