"""Lining up two sources for comparison, and refusing those that did not take the same test."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from harness.analysis.source import Source
from harness.core.errors import InputError
from harness.core.trial import REFERENCES
from harness.spec import Role
from harness.store.manifest import OF_THE_PROMPTS

_PLACE = ["task", "length", "depth"]


@dataclass(frozen=True)
class Pairing:
    rows: pd.DataFrame
    """Paired: a row a pair, with scores `base` and `new`. Unpaired: a row a trial, with its `side` and `score`."""
    coverage: float
    """The share of the trials due that can be used, at the length where it is lowest."""
    warnings: list[str]


def pair_up(base: Source, new: Source, *, unpaired: bool, vary_prompt: bool) -> Pairing:
    if any(source.frame["model"].nunique() > 1 for source in (base, new)):
        raise InputError("Each side of a comparison must hold one model.")
    if not unpaired:
        _refuse_different_tests(base, new, vary_prompt)
    # Trials with no depth differ by their arrangement instead, which then stands in for the task.
    (old, old_cells), (fresh, fresh_cells) = ((_by_arm(s.trials), _by_arm(s.cells)) for s in (base, new))
    due = old_cells.merge(fresh_cells, on=_PLACE, how="outer", indicator="side")
    warnings = list(_warnings(base, new, vary_prompt))
    if len(lone := due[due["side"] != "both"]):
        cell = lone.iloc[0]
        gap = (
            f"{len(lone)} cells are in one run only, such as length {cell['length']:,.0f} at depth {cell['depth']:.0%}"
        )
        if not unpaired or len(lone) == len(due):
            raise InputError(f"The runs differ in their lengths or depths: {gap}. Extend one run to match the other.")
        warnings.append(f"{gap}. They are left out.")
        due = due[due["side"] == "both"]

    if unpaired:
        both = due.loc[(due["scored_x"] > 0) & (due["scored_y"] > 0), _PLACE]
        rows = pd.concat([old.assign(side="base"), fresh.assign(side="new")]).dropna(subset="score").merge(both)
        totals = due.groupby(_PLACE[:2], dropna=False)[["scored_x", "planned_x", "scored_y", "planned_y"]].sum()
        coverage = min((totals[f"scored_{side}"] / totals[f"planned_{side}"]).min() for side in "xy")
        return Pairing(rows, float(coverage), warnings)

    columns = [*_PLACE, "item", "prompt_sha256", "score"]
    pairs = old[[*columns, "id"]].merge(fresh[columns], on=[*_PLACE, "item"])
    if not vary_prompt and (changed := int((pairs["prompt_sha256_x"] != pairs["prompt_sha256_y"]).sum())):
        raise InputError(f"The runs differ in {changed:,} of their prompts. Use --unpaired to compare them anyway.")
    pairs = pairs.rename(columns={"score_x": "base", "score_y": "new"}).dropna(subset=["base", "new"])
    planned = due.assign(planned=due[["planned_x", "planned_y"]].min(axis=1)).groupby(_PLACE[:2])["planned"].sum()
    coverage = (pairs.groupby(_PLACE[:2]).size().reindex(planned.index, fill_value=0) / planned).min()
    return Pairing(pairs.assign(weight=1), float(coverage), warnings)


def _by_arm(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(
        task=frame["task"].where(frame["depth"].notna() | frame["condition"].isna(), frame["condition"])
    )


def _refuse_different_tests(base: Source, new: Source, vary_prompt: bool) -> None:
    if base.manifest is None or new.manifest is None:
        raise InputError("Only ucurve's own runs can be paired by prompt. Use --unpaired.")
    if base.search or new.search:
        raise InputError("A search picks its own lengths, so it cannot be paired. Use `ucurve run`, or --unpaired.")
    causes = base.manifest.scorer_differences(new.manifest)
    options = base.manifest.option_differences(new.manifest, OF_THE_PROMPTS)
    wordings = base.manifest.option_differences(new.manifest, [Role.WORDING])
    if not _have_equal_prompts(base, new):  # Options that differ only matter if they make the prompts differ.
        causes += base.manifest.input_differences(new.manifest)
        causes += [phrase for name, phrase in options.items() if not (vary_prompt and name in wordings)]
    if causes:
        is_only_reworded = causes == list(wordings.values())
        cure = "--vary prompt to pair them by item" if is_only_reworded else "--unpaired"
        raise InputError(f"The runs differ in {'; '.join(causes)}.\nUse the same options, or {cure}.")


def _have_equal_prompts(base: Source, new: Source) -> bool:
    ours, theirs = ({entry.point: entry.prompt_mark for entry in source.entries} for source in (base, new))
    shared = [point for point in ours if point in theirs and point.condition not in REFERENCES]
    return bool(shared) and all(ours[point] == theirs[point] for point in shared)


def _warnings(base: Source, new: Source, vary_prompt: bool) -> Iterator[str]:
    if base.manifest and new.manifest:
        served = set(base.frame["served_model"].dropna()) & set(new.frame["served_model"].dropna())
        if served and not vary_prompt and not base.manifest.revision_differences(new.manifest):
            yield f"Both runs were served by the same model, {min(served)}."
        caps = [manifest.preflight.output_cap for manifest in (base.manifest, new.manifest)]
        if caps[0] != caps[1]:
            yield f"The output caps differ: {caps[0]:,} tokens against {caps[1]:,}."
