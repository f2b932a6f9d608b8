"""What is said of two runs compared, and of several models ranked."""

from typing import Any

from harness.findings import phrases
from harness.findings.finding import Stage, finding
from harness.findings.phrases import count, listed, percent
from harness.stats.intervals import Estimate, Interval

spoiler, answer, note = map(finding, (Stage.SPOILER, Stage.ANSWER, Stage.NOTE))


@spoiler
def cells_left_out(cells: list[dict[str, Any]]) -> str:
    return f"Left out, since only one of the runs has them: {count(len(cells), 'cell')} of {phrases.cells(cells)}."


@spoiler
def served_by_one_model(model: str) -> str:
    return f"Both runs were served by the same model, {model}."


@spoiler
def output_caps_differ(base: int, new: int) -> str:
    return f"The output caps differ: {base:,} tokens against {new:,}."


@note
def looked_as_it_went(items: int, pairs_after_the_last_look: int) -> str:
    text = "A gate stopped these runs on what it saw, and the intervals are wider to allow for that."
    if items:
        text += f" Its last look was at up to {count(items, 'trial')} a cell."
    if pairs_after_the_last_look:
        text += f" {count(pairs_after_the_last_look, 'later pair is', 'later pairs are')} not counted."
    return text


@spoiler
def too_small_to_pass(trials: int, needed: int, remedy: str) -> str:
    return (
        f"With {count(trials, 'trial')} a cell, the gate is too small to pass even a model that gives the base's very "
        f"answers, which takes {needed:,}. It can still find a regression. For a pass to be possible: {remedy}"
    )


@spoiler
def cannot_pass_on_a_part(cells: list[dict[str, Any]]) -> str:
    return (
        f"This gate can find a regression, but cannot pass: it leaves out {count(len(cells), 'cell')} of the base's, "
        f"of {phrases.cells(cells)}. Those were not chosen, or the base has no scored trial there."
    )


@spoiler
def ranked_after_a_gate(names: list[str]) -> str:
    return f"A gate stopped {listed(names)} on what it saw. The ranking's intervals and ties do not allow for that."


@spoiler
def stopping_not_allowed_for() -> str:
    return "A gate stopped a run on what it saw. An unpaired test cannot allow for that, so it errs more often."


@answer
def verdict(base: str, new: str, verdict: str, reason: str, paired: bool) -> str:
    pairing = "" if paired else ", unpaired"
    return f"{new} against {base}{pairing}: {verdict.upper()}. {reason}"


@spoiler
def failed(name: str, cause: str) -> str:
    return f"{name} failed: {cause}"


@spoiler
def not_ranked(names: list[str]) -> str:
    return f"Not ranked, since none of their trials was scored: {listed(names)}."


@spoiler
def window_too_small(names: list[str]) -> str:
    return f"The window of {listed(names)} is too small: the server cut or refused some of the prompts."


@spoiler
def incomplete(names: list[str]) -> str:
    return f"Not all the trials of {listed(names)} were scored."


@spoiler
def spoiled(names: list[str], first_cause: str) -> str:
    return f"The measurement of {listed(names)} is in doubt. {first_cause}"


@spoiler
def ranked_on_a_part(shared: int, left_out: list[dict[str, Any]]) -> str:
    return (
        f"The ranking uses the {count(shared, 'cell')} that every model had scored. "
        f"It leaves out {len(left_out):,} more, of {phrases.cells(left_out)}."
    )


@spoiler
def units_differ() -> str:
    return "A search is measured in tokens and another run is not, so there is no ranking."


@spoiler
def nothing_shared() -> str:
    return "No cell was scored for every model, so there is no ranking."


@spoiler
def scorers_differ(difference: str) -> str:
    return f"The runs were not scored alike: they differ in {difference}."


@note
def not_paired() -> str:
    return "Some of the models did not get the same prompts, so those are compared unpaired, which needs more trials."


@answer
def first_by_accuracy(name: str, accuracy: Interval, tied_with: list[str]) -> str:
    return f"{name} ranks first, with an accuracy of {percent(accuracy)}. {_lead(tied_with)}"


@answer
def first_by_length(name: str, reach: Estimate, longest: int, threshold: float, tied_with: list[str]) -> str:
    length = phrases.reach(reach, longest, "tokens")
    return f"{name} ranks first. Its effective length at {phrases.share(threshold)} is {length}. {_lead(tied_with)}"


@answer
def none_reaches_the_threshold(threshold: float) -> str:
    return f"No model is shown to reach an accuracy of {phrases.share(threshold)}, even at the shortest length."


@answer
def cheapest_of_the_best(name: str, cost_per_call: float) -> str:
    return f"The cheapest of those is {name}, at {phrases.dollars(cost_per_call)} a call."


def _lead(tied_with: list[str]) -> str:
    if tied_with:
        return f"These trials cannot tell it from {listed(tied_with)}."
    return "It leads every other model beyond noise."
