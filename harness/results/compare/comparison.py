"""Whether a new run is worse than a base run: pass, regression or inconclusive."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd
from pydantic_core import to_jsonable_python

from harness.core.finding import Finding, answer, in_order, spoiler
from harness.core.review import Displayed
from harness.core.trial import MIN_COVERAGE
from harness.plans.gate.looks import GateLooks, looked_as_it_went
from harness.results import phrases
from harness.results.compare.paired_test import OneLook, PairedTest
from harness.results.compare.pairing import pair_up
from harness.results.compare.settling import ToSettle
from harness.results.compare.slices import Margins, Slice
from harness.results.fit.figures import Curve, Fit, fit_source
from harness.results.fit.health import cost_of_the_cure
from harness.results.source import Source, distinct_names, plain_rows
from harness.stats.intervals import Estimate

Verdict = Literal["pass", "regression", "inconclusive"]


@dataclass(frozen=True)
class Change:
    """A fitted quantity in the two runs."""

    name: str
    base: Estimate
    new: Estimate
    is_determined: bool = True


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    verdict: Verdict
    reason: str
    difference: Estimate
    paired: bool
    slices: list[Slice]
    flipped: list[dict[str, Any]]
    base: str
    new: str
    simulated: bool
    left_out: list[dict[str, Any]]
    """The cells that only one of the runs has."""
    caveats: list[Finding]
    sources: tuple[Source, Source] = field(compare=False)
    to_settle: ToSettle | None = None
    sequential: bool = False
    """Whether a gate stopped the runs on what it saw, and the intervals allow for that."""

    @property
    def names(self) -> list[str]:
        """Of the base and the new model, with their runs if they are not enough to tell them apart."""
        return distinct_names([(side.subject, f"{side.subject} in {side.name}") for side in self.sources])

    @property
    def findings(self) -> list[Finding]:
        base, new = self.names
        return in_order([*self.caveats, _verdict(base, new, self.verdict, self.reason, self.paired)])

    @cached_property
    def fits(self) -> list[Fit]:
        """Fitting takes far longer than comparing, so it waits until this is asked for."""
        return list(map(fit_source, self.sources))

    @cached_property
    def changes(self) -> list[Change]:
        return list(_changes(*self.fits))

    def to_dict(self) -> dict[str, Any]:
        """What `ucurve compare --json` prints."""
        names = [known.name for known in fields(Comparison) if known.name not in ("sources", "caveats")]
        document: dict[str, Any] = to_jsonable_python({name: getattr(self, name) for name in names})
        base, new = self.sources
        return document | {
            "base_model": base.model,
            "new_model": new.model,
            "findings": [found.to_dict() for found in self.findings],
            "changes": list(map(asdict, self.changes)),
        }


def compare_sources(
    base: Source,
    new: Source,
    margin: float | None = None,
    slice_margin: float | None = None,
    *,
    unpaired: bool = False,
    vary_prompt: bool = False,
) -> Comparison:
    """The margins are fractions. Those that are not given are the gate's, if one made the runs."""
    pairing = pair_up(base, new, unpaired=unpaired, vary_prompt=vary_prompt)
    gate = new.gate or base.gate
    usual = Margins(gate.margin, gate.slice_margin) if gate else Margins()
    margins = usual.unless_given(margin, slice_margin)
    caveats = [*pairing.caveats, *cost_of_the_cure(new, base), *cost_of_the_cure(base, new)]
    test: PairedTest
    if gate and not unpaired:
        test = GateLooks(base, new, pairing, margins)
        caveats.append(looked_as_it_went(test.items, len(pairing.rows) - len(test.rows)))
    else:
        test = OneLook(base, new, pairing, margins, is_paired=not unpaired)
        caveats += [_stopping_not_allowed_for()] if gate else []

    verdict, reason, to_settle = _claim(test, is_on_a_part=bool(pairing.left_out))
    if base.name == new.name and base.place != new.place:
        base, new = replace(base, name=base.place), replace(new, name=new.place)
    overall = test.slices[0].difference if test.slices else None
    return Comparison(
        verdict,
        reason,
        difference=overall or Estimate(),
        paired=not unpaired,
        slices=test.slices,
        flipped=[] if unpaired else _flipped(test.rows),
        base=base.marked_name,
        new=new.marked_name,
        simulated=base.simulated or new.simulated,
        left_out=pairing.left_out,
        caveats=caveats,
        sources=(base, new),
        to_settle=to_settle,
        sequential=isinstance(test, GateLooks),
    )


def _claim(test: PairedTest, is_on_a_part: bool) -> tuple[Verdict, str, ToSettle | None]:
    slices = test.slices
    if worse := [part for part in slices if part.regression]:
        worst = min(worse, key=lambda part: part.difference.high)
        return "regression", f"Accuracy fell from {worst.base:.0%} to {worst.new:.0%} ({worst.name}).", None
    if test.coverage < MIN_COVERAGE:
        reason = f"At one length only {phrases.share(test.coverage)} of the trials were scored in both runs."
        return "inconclusive", reason, None
    doubt = _doubt(slices) if slices else "Too few trials were asked for a first look."
    if is_on_a_part:
        reason = "The shared cells show no regression, but a pass needs both runs to have every cell."
        return "inconclusive", f"{reason} {doubt}", None
    if slices and all(part.cleared for part in slices):
        return "pass", doubt, None
    advice, to_settle = test.advice()
    return "inconclusive", f"{doubt} {advice}", to_settle


def _doubt(slices: list[Slice]) -> str:
    overall, widest = slices[0], min(slices[1:] or slices, key=lambda part: part.difference.low)
    return (
        f"The largest drop that cannot be ruled out is {max(0, -overall.difference.low) * 100:.1f} points overall, "
        f"and {max(0, -widest.difference.low) * 100:.1f} in a slice ({widest.name})."
    )


def _flipped(pairs: pd.DataFrame) -> list[dict[str, Any]]:
    changed = pairs[pairs["base"] != pairs["new"]].sort_values("new", kind="stable")
    changed = changed.rename(columns={"reply_x": "base_reply", "reply_y": "new_reply"})
    return plain_rows(changed[["id", "base", "new", "expected", "base_reply", "new_reply"]])


def _changes(base: Fit, new: Fit) -> Iterator[Change]:
    for before in base.groups:
        rivals = [fit for fit in new.groups if fit.group.task == before.group.task]
        prefix = f"{before.group.task}, " if len(base.groups) > 1 else ""
        if len(rivals) > 1:
            rivals = [fit for fit in rivals if fit.group.condition == before.group.condition]
            prefix = f"{before.group.task_and_condition}, "
        for after in rivals:
            if not before.has_one_length:
                old, fresh = (fit.effective["effective_length"] for fit in (before, after))
                yield Change(f"{prefix}effective length", old, fresh)
            is_sound = before.quality.fits is not False and after.quality.fits is not False
            yield Change(f"{prefix}quality", before.quality["quality"], after.quality["quality"], is_sound)
            later = {curve.length: curve for curve in after.curves}
            for curve in (curve for curve in before.curves if curve.length in later):
                for name in ("tau", "floor", "middle"):
                    yield _change(f"{prefix}{name} at {curve.length or 0:,}", name, curve, later[curve.length])


def _change(title: str, name: str, base: Curve, new: Curve) -> Change:
    old, fresh = base.models["simulator"], new.models["simulator"]
    is_sound = base.is_worth_fitting and new.is_worth_fitting and old.fits is not False and fresh.fits is not False
    return Change(title, old[name], fresh[name], is_sound and name not in old.undetermined + fresh.undetermined)


@spoiler
def _stopping_not_allowed_for() -> str:
    return "A gate stopped a run on what it saw. An unpaired test cannot allow for that, so it errs more often."


@answer
def _verdict(base: str, new: str, verdict: str, reason: str, paired: bool) -> str:
    pairing = "" if paired else ", unpaired"
    return f"{new} against {base}{pairing}: {verdict.upper()}. {reason}"
