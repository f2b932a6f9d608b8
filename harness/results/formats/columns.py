"""The columns of a table of results, as people and spreadsheets write their numbers."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from harness.core.errors import InputError
from harness.inputs.delimited import Row
from harness.spec import values

_UNIT_OF_TASK = {"qa": "documents", "kv": "pairs"}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[,.'’\s]\d{3})+")
_MOST_DOCUMENTS = 500


@dataclass(frozen=True)
class Columns:
    """A reader of one table's values, whose errors name the file."""

    path: Path

    def places(self, rows: list[Row]) -> pd.DataFrame:
        """Give the cell that each row is of."""
        lengths = [self._length(row) for row in rows]
        usual_units = {} if any(length > _MOST_DOCUMENTS for length in lengths) else _UNIT_OF_TASK
        columns = {
            "model": [str(row.get("model", self.path.stem)) for row in rows],
            "task": [str(row.get("task", "needle")) for row in rows],
            "condition": pd.array([row.get("condition") for row in rows], dtype="str"),
            "length": lengths,
            "unit": [row.get("unit", usual_units.get(row.get("task", ""), "tokens")) for row in rows],
            "depth": self.shares(rows, "depth"),
        }
        places = pd.DataFrame(columns)
        self._refuse_a_gap_in_the_lengths(places)
        return places

    def number(self, text: str, name: str) -> float:
        try:
            number = float(text.removesuffix("%").replace(",", "."))
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise InputError(f"{self.path} has {text!r} under {name}, which is not a number of 0 or more.")
        return number

    def count(self, row: Row, name: str) -> float:
        text = self._cell(row, name)
        if not _THOUSANDS.fullmatch(text):
            return self.number(text, name)
        whole = float(re.sub(r"\D", "", text))
        has_decimals = name == "hits" and whole > self.count(row, "trials" if "trials" in row else "scored")
        return self.number(text, name) if has_decimals else whole

    def shares(self, rows: list[Row], name: str) -> list[float]:
        """Read a column of shares. It is in percent if any value is above 1, and so is a cell with a % sign."""
        texts = [self._cell(row, name) for row in rows]
        numbers = [self.number(text, name) for text in texts]
        largest = max(numbers)
        if largest > 100:
            raise InputError(f"{self.path} has {largest:g} under {name}, which is neither a fraction nor a percentage.")
        return [n / 100 if largest > 1 or text.endswith("%") else n for text, n in zip(texts, numbers, strict=True)]

    def _refuse_a_gap_in_the_lengths(self, places: pd.DataFrame) -> None:
        for (model, _), lengths in places.groupby(["model", "task"])["length"]:
            if lengths.isna().any() and lengths.notna().any():
                raise InputError(f"{self.path} has a row of {model} with no length, though its other rows have one.")

    def _cell(self, row: Row, name: str) -> str:
        if f"{name}_percent" in row:
            return f"{str(row[f'{name}_percent']).removesuffix('%')}%"
        if name not in row:
            raise InputError(
                f"{self.path} has a row with no {name}. Every row needs a depth, and either trials with hits or "
                "accuracy, or one trial's score."
            )
        return str(row[name])

    def _length(self, row: Row) -> float:
        if "length" not in row:
            return math.nan
        text = str(row["length"])
        try:
            return values.size(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
        except ValueError as error:
            raise InputError(f"{self.path}, under length: {error}.") from None
