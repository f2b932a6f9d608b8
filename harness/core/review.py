"""A review: what is made of stored runs, in the one form that the terminal, the page, Markdown and JSON all show."""

import importlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args

from pydantic_core import to_jsonable_python

from harness.core.chart import Chart
from harness.core.finding import Finding, Stage, answer, in_order

Verdict = Literal["pass", "regression", "fault", "inconclusive"]

ANY_CLAIM: tuple[Verdict, ...] = get_args(Verdict)
DECISIVE: tuple[Verdict, ...] = ("pass", "regression", "fault")
BLAMELESS: tuple[Verdict, ...] = ("pass", "inconclusive")


class Claim(NamedTuple):
    """What the scores say, taken by themselves. It becomes the verdict only if its premises hold."""

    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Premise:
    """Something that must be so for a verdict to stand."""

    name: str
    objection: str | None  # A sentence that says why it is not so, or None if it is.
    bears_on: Collection[Verdict] = ANY_CLAIM  # The claims that need it. A drop can show on part of the trials.


class Table(NamedTuple):
    """A titled table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]  # What follows a line break in a cell is a detail, such as an interval.
    naming_columns: int = 0  # The columns at the left that name a row. With any, a wide table may be cut in parts.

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
    """Put an estimate's interval on a line of its own, for a table's cell."""
    return text.replace(" (", "\n(", 1)


class Displayed:
    """A result that shows itself in a notebook, and at Python's prompt."""

    def _repr_html_(self) -> str:
        return str(_notebook().as_html(self))

    def __repr__(self) -> str:
        return str(_notebook().as_text(self))


@dataclass(frozen=True, kw_only=True, repr=False)
class Review(Displayed):
    """A result as it is shown. Its verdict, reason and findings follow from its claim and its premises."""

    claim: Claim | None = None
    premises: Sequence[Premise] = ()
    observations: Sequence[Finding] = ()  # One with a `verdict` in its evidence words the claim, and falls with it.
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    data: Mapping[str, Any] = field(default_factory=dict)  # Further keys for the JSON.
    title: str = ""
    simulated_models: Mapping[str, bool] = field(default_factory=dict)  # By name, whether each was simulated.
    dates: Mapping[str, str] = field(default_factory=dict)  # Each model's name, and the day on which it was measured.

    @property
    def unmet_premises(self) -> list[Premise]:
        """The premises that the claim needs and lacks. This is the one place where they are checked."""
        claimed = self.claim.verdict if self.claim else None
        return [premise for premise in self.premises if premise.objection and claimed in premise.bears_on]

    @property
    def verdict(self) -> Verdict | None:
        """The claim if its premises hold, and otherwise inconclusive. None if nothing is claimed."""
        if self.claim is None:
            return None
        return "inconclusive" if self.unmet_premises else self.claim.verdict

    @property
    def reason(self) -> str:
        """The sentences that say why the verdict is what it is."""
        sentences = [premise.objection for premise in self.unmet_premises]
        if self.claim and self.claim.verdict == self.verdict:
            sentences.append(self.claim.reason)
        return " ".join(dict.fromkeys(filter(None, sentences)))

    @property
    def findings(self) -> list[Finding]:
        """What spoils the measurement, then the answer, then notes, and at most one next step."""
        found = list(self.observations)
        if self.unmet_premises:
            found = [each for each in found if "verdict" not in each.evidence]
        if self.claim and not any("verdict" in each.evidence for each in found):
            found.insert(0, self.verdict_in_words())
        return in_order(found)

    @property
    def stated_verdict(self) -> Verdict | None:
        """Its own verdict, or that of another review whose findings it shows."""
        stated = (found.evidence["verdict"] for found in self.findings if "verdict" in found.evidence)
        return self.verdict or next(stated, None)

    @property
    def simulation_notice(self) -> str:
        """A sentence that says so, if any of the results are simulated."""
        names = [name for name, is_simulated in self.simulated_models.items() if is_simulated]
        if names and len(names) == len(self.simulated_models):
            return "Simulated: no real model was asked."
        return f"Simulated, and no real model: {', '.join(names)}." if names else ""

    @property
    def date_notice(self) -> str:
        """A sentence that says when the results were measured, if they are ucurve's own."""
        days = set(self.dates.values())
        if len(days) > 1:
            return f"Measured: {'; '.join(f'{name} on {day}' for name, day in self.dates.items())}."
        return f"Measured on {days.pop()}." if days else ""

    def verdict_in_words(self) -> Finding:
        """Give the finding that states the verdict."""
        return _verdict(str(self.verdict), self.reason)

    def all_tables(self) -> list[Table]:
        """Give the tables that have rows. A subclass may add some that are too slow to make beforehand."""
        return [table for table in self.tables if table.rows]

    def for_strangers(self) -> "Review":
        """Give the review as it is to be pasted where others read it."""
        return self

    def staged(self, stage: Stage) -> list[tuple[str | None, list[Finding]]]:
        """Give a stage's findings, under the names of what they are about. With one subject, the title names it."""
        findings = self.findings
        has_several = len({found.about for found in findings if found.about}) > 1
        own = [found for found in findings if found.stage is stage]
        subjects = groupby(own, lambda found: found.about if has_several else None)
        return [(subject, list(of_the_subject)) for subject, of_the_subject in subjects]

    def verdict_to_dict(self) -> dict[str, Any]:
        """Give the verdict's part of the JSON."""
        unmet = {premise.name: premise.objection for premise in self.unmet_premises}
        return {"verdict": self.verdict, "reason": self.reason, "unmet_premises": unmet} if self.claim else {}

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        tables = [{"title": table.title, "header": table.header, "rows": table.rows} for table in self.all_tables()]
        shown = {"findings": self.findings, "tables": tables, "dates": self.dates}
        return dict(to_jsonable_python({**self.data, **shown, **self.verdict_to_dict()}))


@answer
def _verdict(verdict: str, reason: str) -> str:
    return f"{verdict.upper()}. {reason}"


def _notebook() -> Any:
    """Found by name, as parts are, since drawing is slow to load and is built on the results."""
    return importlib.import_module("harness.report.notebook")
