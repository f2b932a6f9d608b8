"""Whether a new run is worse than a base run: pass, regression or inconclusive."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import pandas as pd

from harness.analysis.fitting import Curve, Fit, fit_source
from harness.analysis.pairing import pair_up
from harness.analysis.source import Source, by_length, distinct_names, plain_rows
from harness.core.display import Displayed
from harness.core.trial import MIN_COVERAGE
from harness.findings import Finding, standings
from harness.stats.clustering import mean_accuracy
from harness.stats.intervals import Estimate, Interval, Z, minus, z_for
from harness.stats.paired import Paired
from harness.stats.shape import zones

Verdict = Literal["pass", "regression", "inconclusive"]

# The chance of a false regression is split between the overall test and all the slices together.
_OVERALL_TAIL = _SLICES_TAIL = 0.025
_POWER_Z = z_for(0.2)


@dataclass(frozen=True)
class Slice:
    name: str
    kind: Literal["overall", "length", "depth", "zone"]
    trials: int
    base: float
    new: float
    difference: Interval
    regression: bool
    cleared: bool
    """Whether its drop is shown to be under its margin."""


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
    largest_drop_not_ruled_out: float | None
    more_trials: int | None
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

    @property
    def warnings(self) -> list[str]:
        return [caveat.text for caveat in self.caveats]

    @property
    def names(self) -> list[str]:
        """Of the base and the new model, with their runs if they are not enough to tell them apart."""
        return distinct_names([(side.subject, f"{side.subject} in {side.name}") for side in self.sources])

    @property
    def findings(self) -> list[Finding]:
        base, new = self.names
        return [*self.caveats, standings.verdict(base, new, self.verdict, self.reason, self.paired)]

    @cached_property
    def fits(self) -> list[Fit]:
        """Fitting takes far longer than comparing, so it waits until this is asked for."""
        return list(map(fit_source, self.sources))

    @cached_property
    def changes(self) -> list[Change]:
        return list(_changes(*self.fits))

    def to_dict(self) -> dict[str, Any]:
        """What `ucurve compare --json` prints."""
        document = asdict(replace(self, sources=None, caveats=[]))  # type: ignore[arg-type]
        del document["sources"], document["caveats"]
        base, new = self.sources
        return document | {
            "base_model": base.model,
            "new_model": new.model,
            "warnings": self.warnings,
            "findings": [found.to_dict() for found in self.findings],
            "changes": list(map(asdict, self.changes)),
        }


def compare_sources(
    base: Source,
    new: Source,
    margin: float = 0.05,
    slice_margin: float = 0.20,
    *,
    unpaired: bool = False,
    vary_prompt: bool = False,
) -> Comparison:
    """The margins are fractions."""
    pairing = pair_up(base, new, unpaired=unpaired, vary_prompt=vary_prompt)
    parts = list(_slices(pairing.rows)) if len(pairing.rows) else []
    # The same trials under two names are one test.
    tests = max(1, len({rows.index.to_numpy().tobytes() for _, _, rows in parts}) - 1)
    slices = []
    for name, kind, rows in parts:
        before, after, interval = (_independent if unpaired else _paired)(rows, base)
        difference = interval(Z)
        strict = interval(z_for(_OVERALL_TAIL if kind == "overall" else _SLICES_TAIL / tests))
        regression = strict.high < 0 and -difference.estimate > margin + 1e-9
        cleared = -difference.low < (margin if kind == "overall" else slice_margin)
        size = int(rows["weight"].sum()) // (2 if unpaired else 1)
        slices.append(Slice(name, kind, size, before, after, difference, regression, cleared))

    verdict, reason, more = _verdict(slices, pairing.coverage, margin, slice_margin)
    if verdict == "pass" and pairing.left_out:
        verdict = "inconclusive"
        reason = f"The shared cells show no regression, but a pass needs both runs to have every cell. {reason}"
    if base.name == new.name and base.place != new.place:
        base, new = replace(base, name=base.place), replace(new, name=new.place)
    return Comparison(
        verdict,
        reason,
        slices[0].difference if slices else Estimate(),
        max(0.0, -slices[0].difference.low) if slices else None,
        more,
        not unpaired,
        slices,
        [] if unpaired else _flipped(pairing.rows),
        base.label,
        new.label,
        base.simulated or new.simulated,
        pairing.left_out,
        pairing.caveats,
        (base, new),
    )


def _slices(rows: pd.DataFrame) -> Iterator[tuple[str, Any, pd.DataFrame]]:
    yield "overall", "overall", rows
    for task, trials in rows.groupby("task"):
        prefix = f"{task}, " if rows["task"].nunique() > 1 else ""
        for length, at_length in by_length(trials).items():
            name = f"{prefix}length {length:,}" if length else f"{prefix}every length"
            yield name, "length", at_length
            if at_length["depth"].notna().all():
                for zone, mask in zones(at_length["depth"].to_numpy()).items():
                    if mask.any():
                        yield f"{name}, {zone}", "zone", at_length[mask]
        for depth, at_depth in trials.groupby(trials["depth"] * 100):
            yield f"{prefix}depth {depth:.4g}%", "depth", at_depth


def _paired(rows: pd.DataFrame, source: Source) -> tuple[float, float, Callable[[float], Interval]]:
    paired = Paired.of(rows["new"] - rows["base"], rows["item"], item_counts_once=source.repeats_items)
    return float(rows["base"].mean()), float(rows["new"].mean()), paired.interval


def _independent(rows: pd.DataFrame, source: Source) -> tuple[float, float, Callable[[float], Interval]]:
    sides = (rows[rows["side"] == side] for side in ("base", "new"))
    base, new = (partial(mean_accuracy, trials, source.correlation(trials)) for trials in sides)
    return base().estimate, new().estimate, lambda z: minus(new(z), base(z))


def _verdict(
    slices: list[Slice], coverage: float, margin: float, slice_margin: float
) -> tuple[Verdict, str, int | None]:
    if worse := [part for part in slices if part.regression]:
        worst = min(worse, key=lambda part: part.difference.high)
        return "regression", f"Accuracy fell from {worst.base:.0%} to {worst.new:.0%} ({worst.name}).", None
    if not slices or coverage < MIN_COVERAGE:
        return "inconclusive", f"At one length only {coverage:.0%} of the trials were scored in both runs.", None
    overall, widest = slices[0], min(slices, key=lambda part: part.difference.low)
    doubt = (
        f"The largest drop that cannot be ruled out is {max(0, -overall.difference.low) * 100:.1f} points overall, "
        f"and {max(0, -widest.difference.low) * 100:.1f} in a slice ({widest.name})."
    )
    if all(part.cleared for part in slices):
        return "pass", doubt, None
    growth = max(_growth(part, margin if part is overall else slice_margin) for part in slices if not part.cleared)
    more = math.ceil(overall.trials * (growth - 1) / 10) * 10
    visible = max(margin, overall.difference.high - overall.difference.estimate)
    return (
        "inconclusive",
        f"{doubt} The smallest overall drop that these runs could have shown is about {visible * 100:.0f} points. "
        f"About {more:,} more trials in each run would settle it.",
        more,
    )


def _growth(part: Slice, margin: float) -> float:
    """By what factor the trials must grow for four chances in five of a verdict, if the estimate holds."""
    drop, reach = -part.difference.estimate, part.difference.estimate - part.difference.low
    room = max(margin - drop if drop < margin else drop, margin / 4)
    return max(1.2, (reach * (1 + _POWER_Z / Z) / max(room, 0.005)) ** 2)


def _flipped(pairs: pd.DataFrame) -> list[dict[str, Any]]:
    changed = pairs[pairs["base"] != pairs["new"]].sort_values("new", kind="stable")
    changed = changed.rename(columns={"reply_x": "base_reply", "reply_y": "new_reply"})
    return plain_rows(changed[["id", "base", "new", "expected", "base_reply", "new_reply"]])


def _changes(base: Fit, new: Fit) -> Iterator[Change]:
    for before in base.groups:
        for after in (fit for fit in new.groups if fit.group.task == before.group.task):
            prefix = f"{before.group.task}, " if len(base.groups) > 1 else ""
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
