"""The one command to run next. Mending what spoils the run comes before learning more from it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from harness.core.finding import Finding, next_step
from harness.core.record import FAILED_ANSWERS, Outcome
from harness.core.trial import WITHOUT_THE_ANSWER
from harness.results import phrases
from harness.results.fit.figures import Figures
from harness.results.source import Source, server_tokens_for_one
from harness.spec import flag

_MOST_TRIALS_FOR_TAU = 1000
_POINT_TO_THE_SERVER = ("leaks", "leak_in_a_control", "misses_did_not_repeat")
_TO_MEND_FIRST = ("fails_with_no_filler", "degenerate", "misses_did_not_repeat")
_TOO_EASY = "The test is too easy for this model."
_SHARE_OF_THE_WINDOW = 0.85
_LEAST_STEP, _BLIND_STEP, _LONGEST_STEP = 1.25, 2, 4


class Longest(NamedTuple):
    """A run's longest length, with the flag that sets it. The length is None if it can be no greater."""

    flag: str
    length: int | None


def to_read_the_failures(source: Source) -> Iterator[Finding]:
    """Suggest reading the wrong replies, if there are any."""
    answered = source.frame.loc[~source.frame["condition"].isin(WITHOUT_THE_ANSWER), "outcome"]
    outcomes = [outcome for outcome in FAILED_ANSWERS if (answered == outcome).any()]
    if outcomes and source.folder:
        command = ["ucurve", "show", str(source.folder), "--outcome", ",".join(outcomes)]
        yield next_step("read_the_failures", "Read the failures", shlex.join(command))


def to_finish(fit: Figures) -> Iterator[Finding]:
    """Suggest the command that would complete an unfinished run, if one would."""
    source = fit.source
    is_left_to_a_comparison = source.reading.stopping_test  # Its verdict says how to go on.
    if fit.health.complete or not source.manifest or not source.folder or is_left_to_a_comparison:
        return
    kinds = {finding.kind for finding in fit.caveats}
    outcomes = {entry.outcome for entry in source.failures}
    option = source.manifest.plan.stopped_at_cap
    if option == "max_time":
        yield next_step("resume", "Ask what there was no time for", command_again(source))
    elif option:
        command = command_again(source, flag(option), _higher_cap(source, option))
        yield next_step("raise_the_budget", "Go on under a higher budget", command)
    elif outcomes & {Outcome.TRUNCATED, Outcome.OVERFLOW} or _ran_out_of_window(source):
        advice = "Once the server has room for those prompts, ask them again"
        yield next_step("widen_the_window", advice, command_again(source))
    elif Outcome.OUTPUT_LIMIT in outcomes:
        command = command_again(source, "--max-output-tokens", 4 * source.manifest.preflight.output_cap)
        yield next_step("raise_the_output_cap", "Ask those again, with more room for the reply", command)
    elif "stopped_early" not in kinds and outcomes != {Outcome.FILTERED}:  # Else it would only end the same way.
        yield next_step("resume", "Ask what is missing", command_again(source))


def _ran_out_of_window(source: Source) -> bool:
    """A higher cap would not help those replies."""
    return any(entry.outcome is Outcome.OUTPUT_LIMIT and entry.cut_off == "window" for entry in source.entries)


def to_audit(fit: Figures) -> Iterator[Finding]:
    """Suggest an audit, if the server seems to leak or to lose needles."""
    source = fit.source
    if not source.folder or not any(finding.kind in _POINT_TO_THE_SERVER for finding in fit.caveats):
        return
    command = ["ucurve", "audit"]
    for name in ("model", "base_url", "api_key_env", "concurrency"):
        command += [flag(name), str(source.option(name))] if source.option(name) else []
    yield next_step("audit_the_server", "Find out when the server does that", shlex.join(command))


def to_learn_more(fit: Figures, found: list[Finding], longest: Longest | None = None) -> Iterator[Finding]:
    """Suggest a harder test or more depths, for a sound run."""
    source = fit.source
    if not source.folder or source.reading.stopping_test or fit.scorecard:  # These are not to be changed for a fit.
        return
    if not fit.health.complete or any(finding.kind in _TO_MEND_FIRST for finding in fit.caveats):
        return
    if source.trials["score"].min() == 1:
        yield from _a_harder_test(source, longest or Longest(_length_flag(source), int(source.trials["length"].max())))
    tasks = source.trials["task"].unique()
    if len(tasks) == 1 and not source.traits(tasks[0]).published_curves:
        for finding in found:
            if finding.kind == "tau_undetermined":
                yield from _more_depths(source, finding)


def _a_harder_test(source: Source, longest: Longest) -> Iterator[Finding]:
    """Longer prompts come first where the window is known to have room for them."""
    tasks = list(source.trials["task"].unique())
    traits = source.traits(tasks[0])
    longer = None if traits.published_curves or not longest.length else _a_longer_length(source, longest.length)
    has_a_harder_one = traits.harder and traits.harder not in tasks
    if longer and (_room(source) or not has_a_harder_one):
        command = command_again(source, longest.flag, longer)
        yield next_step("try_longer_prompts", f"{_TOO_EASY} Try longer prompts", command)
    elif has_a_harder_one:
        yield next_step("try_a_harder_task", f"{_TOO_EASY} Try a harder one", _like(source, "--task", traits.harder))


def _a_longer_length(source: Source, longest: int) -> int | None:
    room = _room(source)
    if room is None:
        return _BLIND_STEP * longest
    return min(_LONGEST_STEP * longest, room) if room >= _LEAST_STEP * longest else None


def _room(source: Source) -> int | None:
    """About the longest length that the window holds, if that is known."""
    trials = source.scored
    if not source.window or (trials["unit"] != "tokens").any():
        return None
    counted_for_one = max(1, server_tokens_for_one(trials, source.window))
    return int(phrases.cap(_SHARE_OF_THE_WINDOW * source.window / counted_for_one))


def _more_depths(source: Source, advice: Finding) -> Iterator[Finding]:
    assert source.manifest
    length, depths, trials_a_depth = (advice.evidence[name] for name in ("length", "depths", "trials_a_depth"))
    has_few_items = "evidence" in source.frame and source.frame["evidence"].notna().any()
    is_too_much = trials_a_depth * len(depths) > _MOST_TRIALS_FOR_TAU or not advice.evidence["is_within_reach"]
    if is_too_much or has_few_items:
        return
    places = ["--depths", "curve"]
    if source.option("positions"):
        places = ["--positions", ",".join(str(round(depth * (length - 1))) for depth in depths)]
    trials = max(trials_a_depth, source.option("trials") or 0)
    # Where the prompts themselves depend on the depths, other depths make another run.
    make_command = _like if "depths" in source.manifest.roles else command_again
    command = make_command(source, _length_flag(source), length, *places, "--trials", trials)
    yield next_step("determine_tau", "To determine τ", command)


def _length_flag(source: Source) -> str:
    unit = source.trials["unit"].iloc[0]
    return "--lengths" if unit == "tokens" else flag(unit)


def _higher_cap(source: Source, option: str) -> str:
    """Enough for the planned trials at the rate so far, and at least twice as much."""
    cells = source.cells
    planned, asked = ((cells[count] * cells["length"]).sum() for count in ("planned", "recorded"))
    growth = max(2, 1.2 * planned / asked) if asked else 2
    return phrases.cap(source.option(option) * growth)


def _like(source: Source, *changes: object) -> str:
    assert source.manifest
    return shlex.join(["ucurve", source.manifest.plan.command, "--like", str(source.folder), *map(str, changes)])


def command_again(source: Source, *changes: object) -> str:
    """Give the command that adds to the run's own folder, so that nothing is asked twice."""
    return _like(source, "--out", source.folder, *changes)
