"""The premises that every verdict on a run needs. `Review` checks them."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from statistics import fmean

from harness.core.review import ANY_CLAIM, BLAMELESS, DECISIVE, Claim, Premise, Review
from harness.core.trial import is_covered
from harness.results.caveats import answered_as_another, leak_caveats, model_changed, served_names
from harness.results.phrases import listed
from harness.stats.intervals import minus, wilson, z_for
from harness.store import Entry, Manifest

_FALSE_ALARM_OF_A_CHANGE = 0.001


def premises_of(manifest: Manifest, entries: Collection[Entry]) -> list[Premise]:
    """Give the premises that a stored run shows by itself."""
    served, answered_as, judges = served_names(entries), manifest.learned.answered_as, manifest.judge_names
    several_models = model_changed(served).text if len(served) > 1 else None
    another_model = answered_as_another(manifest.spec["model"], answered_as).text if answered_as else None
    several_judges = f"The judge answered as {listed(judges)}. Give --fresh." if len(judges) > 1 else None
    leaks = "Answers leak between requests, which can lift recall." if any(leak_caveats(manifest, entries)) else None
    return [
        Premise("one_model", several_models),
        Premise("named_model", another_model),
        Premise("one_scorer", several_judges),
        Premise("no_leaks", leaks, BLAMELESS),
    ]


def enough_scored(objection: str | None) -> Premise:
    """Make the premise that enough of the trials were scored."""
    return Premise("enough_scored", objection, BLAMELESS)


def freshness(scored: Collection[Entry], last_before: str, finished_at: str | None) -> Premise:
    """Make the premise that the scored replies show the model as it is now.

    `last_before` is when the latest reply had come as this command began. Earlier replies may count if the command
    goes on with their measurement, and its own replies are no worse.
    """
    earlier = [entry for entry in scored if entry.answered_at <= last_before]
    new = [entry for entry in scored if entry.answered_at > last_before]
    cause = None
    if earlier and (not new or _has_a_finished_length(scored, finished_at)):
        cause = f"The verdict would rest on replies from {date_of(earlier)}, and the model may have changed since."
    elif earlier and _have_worsened(earlier, new):
        cause = f"The model now does worse than in the stored replies from {date_of(earlier)}, so it has changed."
    return Premise("fresh", cause and f"{cause} To measure again, give --fresh.", DECISIVE)


def naming_the_reader(premises: Collection[Premise], *command: object) -> list[Premise]:
    """Add, where the replies are stale, the command that reads the stored verdict."""
    advice = f"To read the stored verdict: {shlex.join(['ucurve', *map(str, command)])}"
    stale = [premise for premise in premises if premise.name == "fresh" and premise.objection]
    others = [premise for premise in premises if premise not in stale]
    return others + [replace(premise, objection=f"{premise.objection} {advice}") for premise in stale]


def held_to(least: float, lowest: float | None, premises: Iterable[Premise], folder: object) -> Review:
    """Give the verdict of --min-accuracy on a run whose worst length has the accuracy `lowest`."""
    if lowest is None:
        claim = Claim("inconclusive", "This run has no trials, so there is nothing to hold to --min-accuracy.")
    elif lowest < least:
        claim = Claim("fault", f"At its worst length, accuracy is {lowest:.1%}: below {least:.1%}.")
    else:
        claim = Claim("pass", f"At its worst length, accuracy is {lowest:.1%}: not below {least:.1%}.")
    # The worst length may be one that was not scored, so here a fault needs all that a pass does.
    needed = [replace(premise, bears_on=ANY_CLAIM) for premise in premises]
    return Review(claim=claim, premises=naming_the_reader(needed, "fit", folder, "--min-accuracy", f"{least:g}"))


def date_of(entries: Iterable[Entry]) -> str:
    """Give the day on which the replies came, or the first and the last of several."""
    times = [entry.answered_at for entry in entries if entry.answered_at]
    if not times:
        return "a day that was not recorded"
    first, last = (f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d}" for time in (min(times), max(times)))
    return first if first == last else f"{first} to {last}"


def _has_a_finished_length(scored: Collection[Entry], finished_at: str | None) -> bool:
    """A few more replies do not renew a measurement that an earlier command had brought to its end."""
    if finished_at is None:
        return False
    all_of_them = Counter((entry.point.task, entry.point.length) for entry in scored)
    old = Counter((entry.point.task, entry.point.length) for entry in scored if entry.answered_at <= finished_at)
    return any(is_covered(old[length], trials) for length, trials in all_of_them.items())


def _have_worsened(earlier: list[Entry], new: list[Entry]) -> bool:
    scores_before = defaultdict(list)
    for entry in earlier:
        scores_before[entry.point._replace(item=0)].append(entry.score or 0)
    before = {cell: fmean(scores) for cell, scores in scores_before.items()}
    comparable = [entry for entry in new if entry.point._replace(item=0) in before]
    if not comparable:
        return False
    z = z_for(_FALSE_ALARM_OF_A_CHANGE)
    cells = [entry.point._replace(item=0) for entry in comparable]
    trials_before = sum(len(scores_before[cell]) for cell in set(cells))
    now = wilson(fmean(entry.score or 0 for entry in comparable), len(comparable) / _design_effect(comparable), z)
    then = wilson(fmean(before[cell] for cell in cells), trials_before / _design_effect(earlier), z)
    return minus(now, then).high < 0


def _design_effect(entries: list[Entry]) -> float:
    """Later trials may only have met harder haystacks."""
    scores = defaultdict(list)
    for entry in entries:
        scores[entry.haystack].append(entry.score or 0)
    if None in scores:
        return 1.0

    from harness.stats.haystacks import design_effect, totals  # Other tasks need not wait for numpy.

    return design_effect(*totals(scores.values()))
