"""Whether a new run is worse than a base run: pass, regression or inconclusive."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from harness.core.finding import Finding, answer, spoiler
from harness.core.review import BLAMELESS, Claim, Premise, Review, Table
from harness.core.trial import is_covered
from harness.results import phrases
from harness.results.caveats import caveats_of_a_run, failure_caveats, remark, stopped_early
from harness.results.compare.charts import charts_of
from harness.results.compare.paired_test import OneLook, PairedTest, ToSettle
from harness.results.compare.pairing import Pairing, pair_up, premises_of_the_runs
from harness.results.compare.slices import Margins, Slice
from harness.results.compare.tables import Change, change_table, changes_between, flip_table, slice_table
from harness.results.fit.fit import Fit, fit_source
from harness.results.fit.health import cost_of_the_cure
from harness.results.fit.next_step import to_read_the_failures
from harness.results.haystacks import haystack_notes
from harness.results.premises import enough_scored, naming_the_reader
from harness.results.source import Source, distinct_names, origins_of, plain_rows
from harness.results.speed import speed_table, speeds_of
from harness.stats.effective import leaves_no_room_for_a_drop
from harness.stats.intervals import Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Review):
    """The review of a new run against a base run."""

    difference: Estimate
    paired: bool
    slices: list[Slice]
    flipped: list[dict[str, Any]]
    left_out: list[dict[str, Any]]  # The cells that only one of the runs has.
    to_settle: ToSettle | None
    sequential: bool  # Whether a plan stopped the runs on what it saw, and the intervals allow for that.
    sources: tuple[Source, Source] = field(compare=False)

    @cached_property
    def fits(self) -> list[Fit]:
        """The fits of the two runs. Fitting takes far longer than comparing, so it waits until they are asked for."""
        return list(map(fit_source, self.sources))

    @cached_property
    def changes(self) -> list[Change]:
        return list(changes_between(*self.fits))

    def verdict_in_words(self) -> Finding:
        base, new = _names_of(*self.sources)
        return _verdict(base, new, str(self.verdict), self.reason, self.paired)

    def all_tables(self) -> list[Table]:
        return [table for table in (*self.tables, change_table(self.changes)) if table.rows]

    def to_dict(self) -> dict[str, Any]:
        base, new = self.sources
        own = ("difference", "paired", "slices", "flipped", "left_out", "to_settle", "sequential", "changes")
        document: dict[str, Any] = to_jsonable_python({name: getattr(self, name) for name in own})
        names = {"base": base.marked_name, "new": new.marked_name, "base_model": base.model, "new_model": new.model}
        return super().to_dict() | document | names | {"simulated": base.simulated or new.simulated}


def compare_sources(
    base: Source,
    new: Source,
    margin: float | None = None,
    slice_margin: float | None = None,
    *,
    unpaired: bool = False,
    vary_prompt: bool = False,
) -> Comparison:
    """Compare two sources. The margins are fractions. Those not given are the plan's, if one stopped on them."""
    pairing = pair_up(base, new, unpaired=unpaired, vary_prompt=vary_prompt)
    stopping = new.reading if new.reading.stopping_test else base.reading
    margins = Margins(*stopping.margins or ()).unless_given(margin, slice_margin)
    is_sequential = bool(stopping.stopping_test) and not unpaired
    test: PairedTest
    if is_sequential:
        test = stopping.stopping_test(base, new, pairing, margins)
    else:
        test = OneLook(base, new, pairing, margins, is_paired=not unpaired)

    names = _names_of(base, new)
    found = [*_caveats(names, [base, new]), *pairing.caveats, *cost_of_the_cure(new, base)]
    found += [*cost_of_the_cure(base, new), *_haystack_notes(test, new), *test.notes()]
    found += [_stopping_not_allowed_for()] if stopping.stopping_test and unpaired else []
    premises = [*_premises_of_the_trials(test, pairing, margins), *premises_of_the_runs(base, new, vary_prompt)]
    lasting = [premise for premise in premises if premise.objection and "inconclusive" in premise.bears_on]
    claim, to_settle = _claim(test, could_pass=not lasting)
    flipped = [] if unpaired else _flipped(test.rows)
    speeds = {"base": speeds_of(base), "new": speeds_of(new)}
    if base.name == new.name and base.place != new.place:
        base, new = replace(base, name=base.place), replace(new, name=new.place)
    return Comparison(
        claim=claim,
        premises=naming_the_reader(premises, "compare", base.place, new.place),
        observations=[*found, *(to_read_the_failures(new) if claim.verdict == "regression" else ())],
        charts=charts_of(test.rows, test.slices, dict(zip(new.cells["task"], new.cells["unit"], strict=True))),
        tables=[slice_table(test.slices), speed_table(speeds), flip_table(flipped)],
        data={"speed": speeds},
        title=f"{new.marked_name} against {base.marked_name}",
        difference=test.slices[0].difference if test.slices else Estimate(),
        paired=not unpaired,
        slices=test.slices,
        flipped=flipped,
        left_out=pairing.left_out,
        to_settle=to_settle,
        sequential=is_sequential,
        sources=(base, new),
        **origins_of({names[0]: [base], names[1]: [new]}),
    )


def _names_of(*sides: Source) -> list[str]:
    """The models, with their runs if they are not enough to tell them apart."""
    choices = [(side.subject, f"{side.subject} in {side.name}", f"{side.subject} in {side.place}") for side in sides]
    return distinct_names(choices)


def _caveats(names: list[str], sides: list[Source]) -> Iterator[Finding]:
    """All that spoils either run, or that a reader of it should know."""
    stopped = sides[-1].stopped
    if stopped:
        yield stopped_early(stopped)
    for name, side in zip(names, sides, strict=True):
        of_a_table = [*failure_caveats(side.failures), *map(remark, side.remarks), *side.carried_caveats]
        for found in caveats_of_a_run(side.manifest, side.entries) if side.manifest else of_a_table:
            if found.text != stopped:
                yield replace(found, text=f"{name}: {found.text}")


def _haystack_notes(test: PairedTest, new: Source) -> Iterator[Finding]:
    if "pick" not in test.rows or test.rows.empty:
        return haystack_notes(new.cells)
    return haystack_notes(test.rows.groupby("length").agg(haystacks=("item", "nunique")).reset_index())


def _premises_of_the_trials(test: PairedTest, pairing: Pairing, margins: Margins) -> list[Premise]:
    too_few = on_a_part = both_fail = None
    if not is_covered(test.coverage, 1):
        too_few = f"At one length only {phrases.share(test.coverage)} of the trials were scored in both runs."
    elif pairing.left_out:
        on_a_part = "The shared cells show no regression, but a pass needs both runs to have every cell. "
        on_a_part += _doubt(test.slices)
    if test.slices and leaves_no_room_for_a_drop(max(test.slices[0].base, test.slices[0].new), margins.overall):
        both_fail = f"The base's accuracy is only {test.slices[0].base:.0%}, which leaves no room for a drop."
    same_cells = Premise("same_cells", on_a_part, BLAMELESS)
    return [enough_scored(too_few), same_cells, Premise("room_to_fall", both_fail, BLAMELESS)]


def _claim(test: PairedTest, could_pass: bool) -> tuple[Claim, ToSettle | None]:
    slices = test.slices
    if worse := [part for part in slices if part.regression]:
        worst = min(worse, key=lambda part: part.difference.high)
        return Claim("regression", f"Accuracy fell from {worst.base:.0%} to {worst.new:.0%} ({worst.name})."), None
    if slices and all(part.cleared for part in slices):
        return Claim("pass", f"{_change(slices)}{_doubt(slices)}"), None
    if not could_pass:  # Then more of the same trials would not settle it.
        return Claim("inconclusive", ""), None
    advice, to_settle = test.advice()
    return Claim("inconclusive", f"{_change(slices)}{_doubt(slices)} {advice}"), to_settle


def _change(slices: list[Slice]) -> str:
    """The verdict is only about a drop beyond the margins, so any other change that is beyond noise is stated."""
    if not slices or slices[0].difference.low <= 0 <= slices[0].difference.high:
        return ""
    overall = slices[0]
    verb = "rose" if overall.difference.estimate > 0 else "fell"
    points = phrases.points(overall.difference)
    return f"Overall, accuracy {verb} from {overall.base:.0%} to {overall.new:.0%}: {points} points, beyond noise. "


def _doubt(slices: list[Slice]) -> str:
    if not slices:
        return "Too few trials were asked for a first look."
    overall, widest = slices[0], min(slices[1:] or slices, key=lambda part: part.difference.low)
    return (
        f"The largest drop that cannot be ruled out is {max(0, -overall.difference.low) * 100:.1f} points overall, "
        f"and {max(0, -widest.difference.low) * 100:.1f} in a slice ({widest.name})."
    )


def _flipped(pairs: pd.DataFrame) -> list[dict[str, Any]]:
    changed = pairs[pairs["base"] != pairs["new"]].sort_values("new", kind="stable")
    changed = changed.rename(columns={"reply_x": "base_reply", "reply_y": "new_reply"})
    return plain_rows(changed[["id", "base", "new", "expected", "base_reply", "new_reply"]])


@spoiler
def _stopping_not_allowed_for() -> str:
    return "A gate stopped a run on what it saw. An unpaired test cannot allow for that, so it errs more often."


@answer
def _verdict(base: str, new: str, verdict: str, reason: str, paired: bool) -> str:
    pairing = "" if paired else ", unpaired"
    return f"{new} against {base}{pairing}: {verdict.upper()}. {reason}"
