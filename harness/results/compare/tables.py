"""The tables of two runs compared: their slices, the trials that flipped, and their fitted quantities."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.core.review import Table
from harness.results import phrases
from harness.results.compare.slices import Slice
from harness.results.fit.curves import Curve
from harness.results.fit.fit import Fit
from harness.stats.intervals import Estimate

_MOST_FLIPS = 10
_REPLY_CHARACTERS = 60


def slice_table(slices: list[Slice]) -> Table:
    """Tabulate each slice's difference. A zone is shown only if it is in doubt or has regressed."""
    rows = []
    for part in slices:
        verdict = "within its margin" if part.cleared else "drop not ruled out"
        if part.kind != "zone" or not part.cleared or part.regression:
            scores = [f"{part.trials:,}", f"{part.base:.0%}", f"{part.new:.0%}", phrases.points(part.difference)]
            rows.append([part.name, *scores, "regression" if part.regression else verdict])
    return Table("New minus base, in points", ["slice", "trials", "base", "new", "difference", "verdict"], rows)


def flip_table(flips: list[dict[str, Any]]) -> Table:
    """Tabulate the first few trials whose score changed, with both replies."""
    lost = sum(flip["new"] < flip["base"] for flip in flips)
    title = f"Trials that flipped: {lost:,} lost, {len(flips) - lost:,} gained"
    if len(flips) > _MOST_FLIPS:
        title += f". These are the first {_MOST_FLIPS}, and --json lists all"
    rows = []
    for flip in flips[:_MOST_FLIPS]:
        rows.append([flip["id"], phrases.in_brief(phrases.answers(flip["expected"]), _REPLY_CHARACTERS)])
        for side in ("base", "new"):
            mark = {0.0: "wrong", 1.0: "right"}.get(flip[side], f"{flip[side]:.0%}")
            rows[-1].append(f"{phrases.in_brief(flip[f'{side}_reply'] or '', _REPLY_CHARACTERS)} ({mark})")
    return Table(title, ["id", "expected", "base replied", "new replied"], rows)


@dataclass(frozen=True)
class Change:
    """A fitted quantity in the two runs."""

    name: str
    base: Estimate
    new: Estimate
    is_determined: bool = True


def changes_between(base: Fit, new: Fit) -> Iterator[Change]:
    """Give each fitted quantity that both runs have."""
    for before in base.groups:
        rivals = [fit for fit in new.groups if fit.group.task == before.group.task]
        prefix = f"{before.group.task}, " if len(base.groups) > 1 else ""
        if len(rivals) > 1:
            rivals = [fit for fit in rivals if fit.group.condition == before.group.condition]
            prefix = f"{before.group.task_and_condition}, "
        for after in rivals:
            if not before.has_one_length:
                old, fresh = (fit.effective_length for fit in (before, after))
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


def change_table(changes: list[Change]) -> Table:
    """Tabulate the fitted quantities. One says something of the change only if both runs determine it."""
    rows = [
        [change.name, phrases.number(change.base), phrases.number(change.new)]
        for change in changes
        if _is_known(change.base) and _is_known(change.new) and change.is_determined
    ]
    return Table("Fitted quantities", ["quantity", "base", "new"], rows)


def _is_known(value: Estimate) -> bool:
    return value.estimate is not None and (value.low is not None or value.high is not None)
