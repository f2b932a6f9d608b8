"""Lining up two sources for comparison, and refusing those that did not take the same test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from harness.core.errors import InputError
from harness.core.finding import Finding, spoiler
from harness.core.review import Premise
from harness.core.trial import REFERENCES
from harness.results import phrases
from harness.results.caveats import served_names
from harness.results.compare.slices import PLACE, by_arm
from harness.results.haystacks import by_haystack, share_haystacks
from harness.results.source import Source, plain_rows
from harness.spec import Role
from harness.store import OF_THE_PROMPTS


@dataclass(frozen=True)
class Pairing:
    """Two runs lined up: the trials that can be compared, and the cells that cannot."""

    rows: pd.DataFrame
    """Paired: a row a pair, with `base`, `new` and `difference`. Unpaired: a row a trial, with `side` and `score`.

    Where pairs share haystacks, their `item` is the haystack, and they have a `pick`.
    """
    coverage: float  # The share of the trials due that can be used, at the length where it is lowest.
    caveats: list[Finding]
    left_out: list[dict[str, Any]]  # The cells that only one of the runs has.


def pair_up(base: Source, new: Source, *, unpaired: bool, vary_prompt: bool) -> Pairing:
    """Line two sources up, trial by trial or, if `unpaired`, cell by cell."""
    if any(len(source.by_model()) > 1 for source in (base, new)):
        raise InputError("Each side of a comparison must hold one model.")
    if not unpaired:
        _refuse_different_tests(base, new, vary_prompt)
    (old, old_cells), (fresh, fresh_cells) = ((by_arm(s.trials), by_arm(s.cells)) for s in (base, new))
    cells = old_cells.merge(fresh_cells, on=PLACE, how="outer", indicator="side")
    due, lone = cells[cells["side"] == "both"], cells[cells["side"] != "both"]
    only_in = lone["side"].astype(str).map({"left_only": "base", "right_only": "new"})
    left_out = plain_rows(lone[PLACE].assign(unit=lone["unit_x"].fillna(lone["unit_y"]), only_in=only_in))
    if due.empty:
        raise InputError("The runs differ in their tasks, lengths or depths, and share no cell. Extend one of them.")
    caveats = list(_caveats(base, new, vary_prompt))
    if left_out:
        caveats.insert(0, _cells_left_out(left_out))

    if unpaired:
        both = due.loc[(due["scored_x"] > 0) & (due["scored_y"] > 0), PLACE].drop_duplicates()
        rows = pd.concat([old.assign(side="base"), fresh.assign(side="new")]).dropna(subset="score").merge(both)
        totals = due.groupby(PLACE[:2], dropna=False)[["scored_x", "planned_x", "scored_y", "planned_y"]].sum()
        coverage = min((totals[f"scored_{side}"] / totals[f"planned_{side}"]).min() for side in "xy")
        return Pairing(rows, float(coverage), caveats, left_out)

    is_by_haystack = share_haystacks(old)
    columns = [*PLACE, "item", "prompt_sha256", "score", "reply"]
    old, fresh = old.reindex(columns=[*columns, "id", "expected"]), fresh.reindex(columns=columns)
    pairs = old.merge(fresh, on=[*PLACE, "item"])
    if not vary_prompt and (changed := int((pairs["prompt_sha256_x"] != pairs["prompt_sha256_y"]).sum())):
        raise InputError(f"The runs differ in {changed:,} of their prompts. Use --unpaired to compare them anyway.")
    pairs = pairs.rename(columns={"score_x": "base", "score_y": "new"}).dropna(subset=["base", "new"])
    planned = due.assign(planned=due[["planned_x", "planned_y"]].min(axis=1)).groupby(PLACE[:2])["planned"].sum()
    coverage = (pairs.groupby(PLACE[:2]).size().reindex(planned.index, fill_value=0) / planned).min()
    pairs = pairs.assign(weight=1, difference=pairs["new"] - pairs["base"])
    return Pairing(by_haystack(pairs) if is_by_haystack else pairs, float(coverage), caveats, left_out)


def premises_of_the_runs(base: Source, new: Source, vary_prompt: bool) -> list[Premise]:
    """Give what a comparison needs of its two runs. The base's replies may be old, and are counted with the new."""
    premises = [premise for premise in base.premises if premise.name not in ("fresh", "enough_scored")]
    premises += [premise for premise in new.premises if premise.name != "enough_scored"]
    if not (base.manifest and new.manifest):
        return premises
    names = [manifest.spec["model"].partition(":")[2] for manifest in (base.manifest, new.manifest)]
    one_for_both = two_judges = None
    if names[0] != names[1] and not vary_prompt and (served := _one_served_model(base, new)):
        one_for_both = f"{base.model} and {new.model} were asked for, but the server answered both as {served}."
    if differences := base.manifest.judge_differences(new.manifest):
        two_judges = f"Two judges marked the runs: they differ in {differences[0]}. `ucurve gate` has one mark both."
    return [Premise("named_model", one_for_both), Premise("one_scorer", two_judges), *premises]


def _one_served_model(base: Source, new: Source) -> str | None:
    if not (base.manifest and new.manifest) or base.manifest.revision_differences(new.manifest):
        return None
    return min(set(served_names(base.entries)) & set(served_names(new.entries)), default=None)


def _refuse_different_tests(base: Source, new: Source, vary_prompt: bool) -> None:
    if base.manifest is None or new.manifest is None:
        raise InputError("Only ucurve's own runs can be paired by prompt. Use --unpaired.")
    if why := base.reading.why_unpaired or new.reading.why_unpaired:
        raise InputError(f"{why}, so it cannot be paired. Use `ucurve run`, or --unpaired.")
    causes = base.manifest.scorer_differences(new.manifest)
    options = base.manifest.option_differences(new.manifest, OF_THE_PROMPTS)
    wordings = base.manifest.option_differences(new.manifest, [Role.WORDING])
    if not _have_equal_prompts(base, new):  # Options that differ only matter if they make the prompts differ.
        causes += base.manifest.input_differences(new.manifest)
        causes += [phrase for name, phrase in options.items() if not (vary_prompt and name in wordings)]
    if causes:
        is_only_reworded = causes == list(wordings.values())
        remedy = "--vary prompt to pair them by item" if is_only_reworded else "--unpaired"
        raise InputError(f"The runs differ in {'; '.join(causes)}.\nUse the same options, or {remedy}.")


def _have_equal_prompts(base: Source, new: Source) -> bool:
    ours, theirs = ({entry.point: entry.prompt_mark for entry in source.entries} for source in (base, new))
    shared = [point for point in ours if point in theirs and point.condition not in REFERENCES]
    return bool(shared) and all(ours[point] == theirs[point] for point in shared)


def _caveats(base: Source, new: Source, vary_prompt: bool) -> Iterator[Finding]:
    if base.manifest and new.manifest:
        if not vary_prompt and (served := _one_served_model(base, new)):
            yield _served_by_one_model(served)
        caps = [manifest.preflight.output_cap for manifest in (base.manifest, new.manifest)]
        if caps[0] != caps[1]:
            yield _output_caps_differ(*caps)


@spoiler
def _cells_left_out(cells: list[dict[str, Any]]) -> str:
    how_many = phrases.count(len(cells), "cell")
    return f"Left out, since only one of the runs has them: {how_many} of {phrases.cells(cells)}."


@spoiler
def _served_by_one_model(model: str) -> str:
    return f"Both runs were served by the same model, {model}."


@spoiler
def _output_caps_differ(base: int, new: int) -> str:
    return f"The output caps differ: {base:,} tokens against {new:,}."
