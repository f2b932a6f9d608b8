"""What an audit's run shows: its looks are taken again, and each condition gets its verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.finding import Finding, answer, next_step, note, spoiler
from harness.core.record import Outcome
from harness.core.review import BLAMELESS, Claim, Premise, Review, Table, Verdict
from harness.core.trial import is_covered
from harness.plans.audit import ALONE, CACHED, CANCELLED, CONTINUED, LOADED, REPEAT, STRAINS, AuditState
from harness.plans.audit.conditions import (
    Service,
    attempts_that_broke,
    lengths_that_give_garbage,
    service_under,
    why_it_did_not_come_about,
)
from harness.plans.audit.looks import AuditTest
from harness.results import phrases
from harness.results.caveats import Leak, leak_caveats, leaks_in
from harness.results.fit.figures import Figures
from harness.results.fit.next_step import command_again
from harness.results.phrases import count, listed
from harness.results.source import Reading, Source
from harness.stats.intervals import Estimate
from harness.stats.projections import due_to_settle

_SHARE_THAT_POINTS_TO_THE_SERVER = 0.25
_CIRCUMSTANCES = {
    REPEAT: "when it is asked alone again",
    CACHED: "on a warm cache",
    LOADED: "with {in_flight} in flight",
    CANCELLED: "among cancelled requests",
    CONTINUED: "when a request continues an exchange",
}
_SETTINGS_TO_TRY = {
    REPEAT: "Check that every replica behind the address serves the same weights, and that decoding is greedy.",
    CACHED: (
        "Try it without the prefix cache (vLLM --no-enable-prefix-caching, SGLang --disable-radix-cache, llama.cpp "
        "--no-cache-prompt), without speculative decoding, and with an unquantised KV cache."
    ),
    LOADED: (
        "Try fewer sequences at once (vLLM --max-num-seqs, SGLang --max-running-requests, llama.cpp --parallel), no "
        "chunked prefill, no speculative decoding, and an unquantised KV cache."
    ),
    CANCELLED: "Try it without the prefix cache and without speculative decoding, and try the engine's latest release.",
    CONTINUED: "Try it without the prefix cache, and without saved states or a cache that is kept on disk or in RAM.",
}


@dataclass(frozen=True)
class Condition:
    """What an audit found under one condition."""

    name: str
    verdict: Verdict
    trials: int  # Those that were scored here and alone.
    alone: float | None
    accuracy: float | None
    difference: Estimate
    held: bool  # Whether the server was shown to be in this condition.
    service: Service

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "service"} | vars(self.service)


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditReview(Review):
    """The review of an audit."""

    path: Path | None  # Of the run.
    conditions: list[Condition]
    leaks: list[Leak]


class AuditReading(Reading):
    """The reading that keeps an audit's trials from being taken for a measurement of the model."""

    is_about_the_server = True
    why_unpaired = "An audit asks each item under several conditions"


def review_audit(fit: Figures) -> AuditReview:
    """Take an audit's looks again, and give each condition and the server their verdicts."""
    source = fit.source
    assert source.manifest
    state = source.plan_state(AuditState)
    test = AuditTest(next(iter(source.manifest.tasks)), state)
    test.run_on(test.differences(source.entries), test.items_asked(source.entries))
    why_not = {name: why for name in (ALONE, *state.conditions) if (why := why_it_did_not_come_about(source, name))}
    by_recall = [_by_recall(source, test, name, name not in why_not) for name in state.conditions]

    faults = list(_faults(source, by_recall, state.margin))
    statements = faults or [_if_there_is_no_fault(source, by_recall, state.margin)]
    claim = Claim(statements[0].evidence["verdict"], " ".join(found.text for found in statements))
    at_fault = [name for name in state.conditions if any(found.evidence.get("condition") == name for found in faults)]
    conditions = [_with_its_verdict(condition, condition.name in at_fault) for condition in by_recall]

    found = [*starmap(_not_shown_to_hold, why_not.items()), *_of_the_unscored(source, test, conditions), *statements]
    found += map(_settings_to_try, at_fault)
    garbage = int((source.trials["outcome"] == Outcome.DEGENERATE).sum())
    if fit.health.complete and not faults and not garbage:
        found += _to_settle(source, test, statements[0], untested=list(why_not))
    not_tested = f"These conditions did not come about, and were not tested: {listed([*why_not])}." if why_not else None
    replies = count(garbage, "reply is", "replies are")
    unexplained = f"{replies} garbage, which may be the server's doing." if garbage else None
    leaks, alone = leaks_in(source.entries), service_under(source, ALONE)
    return AuditReview(
        claim=claim,
        premises=[
            Premise("conditions_came_about", not_tested, BLAMELESS),
            Premise("no_garbage", unexplained, BLAMELESS),
        ],
        observations=found,
        tables=[_table(conditions, alone)],
        data={"conditions": [condition.to_dict() for condition in conditions], "leaks": leaks, "alone": alone},
        path=source.folder,
        conditions=conditions,
        leaks=leaks,
    )


def _by_recall(source: Source, test: AuditTest, name: str, held: bool) -> Condition:
    """With the verdict that its scores alone would give."""
    index, judgement = test.conditions.index(name), test.judgement
    service = service_under(source, name)
    if judgement is None or not judgement.means.size[index]:
        return Condition(name, "inconclusive", 0, None, None, Estimate(), held, service)
    alone, strained = map(test.part_due, test.scores(source.entries))
    is_paired = ~np.isnan(strained - alone)
    weights = test.criteria.weights(strained - alone)[index]
    before, after = (float(weights @ np.where(is_paired, scores, 0).sum(axis=1)) for scores in (alone, strained))
    trials = int(is_paired[test.criteria.members[index]].sum())
    verdict: Verdict = "inconclusive"
    if judgement.regressed[index]:
        verdict = "fault"
    elif judgement.cleared[index] and is_covered(trials, test.trials_due(name)):
        verdict = "pass"
    difference = judgement.means.at(index).interval(test.clearing_z[index])
    return Condition(name, verdict, trials, before, after, difference, held, service)


def _with_its_verdict(condition: Condition, is_at_fault: bool) -> Condition:
    if is_at_fault:
        return replace(condition, verdict="fault")
    return condition if condition.held else replace(condition, verdict="inconclusive")


def _faults(source: Source, conditions: list[Condition], margin: float) -> Iterator[Finding]:
    assert source.manifest
    if any(leak_caveats(source.manifest, source.entries)):
        yield _server_leaks("fault")
    if lengths := lengths_that_give_garbage(source):
        yield _garbage_at_exact_lengths(lengths, "fault")
    for each in conditions:
        if each.verdict == "fault":
            yield _server_fault(each.name, each.alone or 0, each.accuracy or 0, each.service.in_flight, "fault")
        if broke := attempts_that_broke(source, each.name, margin):
            yield _breaks_under_load(each.name, *broke, "fault")


def _if_there_is_no_fault(source: Source, conditions: list[Condition], margin: float) -> Finding:
    alone = _fullest(conditions).alone
    if alone is None:
        return _audit_not_begun("inconclusive")
    if alone < min(2 * margin, 0.5):
        return _too_poor_to_audit(alone, "inconclusive")
    if in_doubt := [condition.name for condition in conditions if condition.verdict == "inconclusive"]:
        return _conditions_in_doubt(in_doubt, margin, "inconclusive")
    asked = [condition.name for condition in conditions]
    left_out = [name for name in STRAINS if name not in asked] if source.option("conditions") else []
    return _server_is_sound(alone, margin, left_out, "pass")


def _fullest(conditions: list[Condition]) -> Condition:
    """The one that tells most about recall alone."""
    return max(conditions, key=lambda condition: (condition.name != CONTINUED, condition.trials))


def _of_the_unscored(source: Source, test: AuditTest, conditions: list[Condition]) -> Iterator[Finding]:
    unscored = source.trials["score"].isna().groupby(source.trials["condition"]).mean()
    for each in conditions:
        due = test.trials_due(each.name)
        if each.verdict == "inconclusive" and not is_covered(each.trials, due):
            yield _too_few_pairs(each.name, each.trials / due)
        is_sound_alone = is_covered(1 - unscored.get(ALONE, 1), 1)
        if is_sound_alone and unscored.get(each.name, 0) >= _SHARE_THAT_POINTS_TO_THE_SERVER:
            yield _fails_only_under_strain(each.name, float(unscored[each.name]), float(unscored[ALONE]))


def _to_settle(source: Source, test: AuditTest, statement: Finding, untested: list[str]) -> Iterator[Finding]:
    if untested and ALONE not in untested and (others := [name for name in test.conditions if name not in untested]):
        command = command_again(source, "--conditions", ",".join(others), "--fresh")
        yield next_step("leave_them_out", "To audit only the conditions that this server can be put into", command)
    elif statement.kind == "conditions_in_doubt":
        differences = test.differences(source.entries)[:, : test.items]
        due = due_to_settle(test.criteria, differences, np.ones(len(differences)))
        if due is not None and due.max() > (source.option("trials") or 0):
            command = command_again(source, "--trials", due.max())
            yield next_step("ask_more_items", "More items would likely settle it", command)


def _table(conditions: list[Condition], alone: Service) -> Table:
    def recall(share: float | None) -> str:
        return "–" if share is None else f"{share:.0%}"

    def of_the_service(service: Service) -> list[str]:
        latency = "" if service.latency_p50 is None else f"{service.latency_p50:.2f} s ({service.latency_p95:.2f} s)"
        return [str(service.in_flight), f"{service.cached_share:.0%}", latency]

    fullest = _fullest(conditions)
    rows = [[ALONE, f"{fullest.trials:,}", recall(fullest.alone), "", "", *of_the_service(alone)]]
    for each in conditions:
        verdict = each.verdict if each.held or each.verdict == "fault" else "not tested"
        scores = [f"{each.trials:,}", recall(each.accuracy), phrases.points(each.difference)]
        rows.append([each.name, *scores, verdict, *of_the_service(each.service)])
    header = ["condition", "trials", "recall", "against alone,\nin points", "verdict"]
    header += ["most in\nflight", "cached", "latency\nmedian (p95)"]
    table = Table("Recall under each condition", header, rows if fullest.trials else [], naming_columns=1)
    return table.without_blank_columns()


@answer
def _server_fault(condition: str, alone: float, accuracy: float, in_flight: int, verdict: str) -> str:
    circumstance = _CIRCUMSTANCES[condition].format(in_flight=in_flight)
    return f"Recall falls from {alone:.0%} alone to {accuracy:.0%} {circumstance}. That is the server, not the model."


@answer
def _server_leaks(verdict: str) -> str:
    return "Replies hold what was sent in other requests. That is the server, not the model."


@answer
def _garbage_at_exact_lengths(lengths: list[int], verdict: str) -> str:
    return (
        f"A prompt of exactly {phrases.sizes(lengths, 'tokens')} gets garbage every time, and a sound reply once it is "
        "slightly longer. That is the server, not the model. Try another attention backend or prefill chunk size."
    )


@answer
def _server_is_sound(alone: float, margin: float, left_out: list[str], verdict: str) -> str:
    drop = f"{margin * 100:g} points or more"
    rest = f" --conditions left out {listed(left_out)}." if left_out else ""
    return f"The server passes. Recall is {alone:.0%} alone, and no condition lowers it by {drop}.{rest}"


@answer
def _breaks_under_load(condition: str, broke: int, overlapping: int, verdict: str) -> str:
    return (
        f"Under the condition {condition}, the server failed {broke:,} of {count(overlapping, 'request')} that "
        "overlapped another, beyond what it fails one at a time. That is the server, not the model."
    )


@answer
def _conditions_in_doubt(conditions: list[str], margin: float, verdict: str) -> str:
    return f"Inconclusive. For {listed(conditions)}, a drop of {margin * 100:g} points is neither shown nor ruled out."


@answer
def _audit_not_begun(verdict: str) -> str:
    return "Too few trials were scored for the audit's first look."


@answer
def _too_poor_to_audit(alone: float, verdict: str) -> str:
    return f"Even alone, recall is only {alone:.0%}, which leaves no room for a drop. Try a shorter length."


@note
def _settings_to_try(condition: str) -> str:
    return f"For {condition}: {_SETTINGS_TO_TRY[condition]}"


@spoiler
def _not_shown_to_hold(condition: str, why: str) -> str:
    return f"The condition {condition} could not be shown to hold: {why}."


@spoiler
def _too_few_pairs(condition: str, share: float) -> str:
    part = phrases.share(share)
    return f"Only {part} of the trials of {condition} were scored both there and alone, so it cannot pass."


@spoiler
def _fails_only_under_strain(condition: str, share: float, alone: float) -> str:
    return (
        f"Under the condition {condition}, {share:.0%} of the requests got no usable reply, against {alone:.0%} alone. "
        f"That points to the server. {_SETTINGS_TO_TRY[condition]}"
    )
