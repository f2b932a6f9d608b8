"""What an audit's run shows: its looks are taken again, and each condition gets its verdict."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from harness.core.finding import Finding, answer, note, spoiler, step
from harness.core.trial import ALONE, CACHED, CANCELLED, LOADED, MIN_COVERAGE, REPEAT, STRAINS
from harness.plans.audit.looks import AuditTest
from harness.results import phrases
from harness.results.leaks import Leak, leaks_in, of_leaks
from harness.results.phrases import listed
from harness.results.source import Source, cached_share
from harness.stats.intervals import Estimate
from harness.stats.projections import due_to_settle

Verdict = Literal["pass", "fault", "inconclusive"]

_CACHED_SHARE_OF_A_WARM_PROMPT = 0.1
_SHARE_THAT_POINTS_TO_THE_SERVER = 0.25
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
}


@dataclass(frozen=True)
class Service:
    """How the server took a condition's requests."""

    cached_share: float
    in_flight: int
    latency_p50: float | None
    latency_p95: float | None


@dataclass(frozen=True)
class Condition:
    name: str
    verdict: Verdict
    trials: int
    """Those that were scored here and alone."""
    alone: float | None
    accuracy: float | None
    difference: Estimate
    held: bool
    """Whether the server was shown to be in this condition."""
    service: Service


@dataclass(frozen=True)
class AuditReview:
    path: Path | None
    """Of the run."""
    verdict: Verdict
    conditions: list[Condition]
    leaks: list[Leak]
    alone: Service
    trials_to_settle: int | None
    findings: list[Finding] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "conditions": [_flat(asdict(condition)) for condition in self.conditions],
            "leaks": list(map(asdict, self.leaks)),
            "alone": asdict(self.alone),
        }


def review_audit(source: Source) -> AuditReview | None:
    manifest = source.manifest
    if manifest is None or manifest.plan.audit is None:
        return None
    test = AuditTest(next(iter(manifest.tasks)), manifest.plan.audit)
    differences = test.differences(source.entries)
    test.run_on(differences, test.items_asked(source.entries))
    conditions = [_condition(source, test, index) for index in range(len(STRAINS))]

    margin = manifest.plan.audit.margin
    has_leaks = any(of_leaks(manifest, source.entries))
    alone = max(conditions, key=lambda condition: condition.trials).alone
    in_doubt = [condition.name for condition in conditions if condition.verdict == "inconclusive"]
    verdict: Verdict = "inconclusive"
    found = list(_spoilers(source, test, conditions))
    trials_to_settle = None
    if has_leaks or any(condition.verdict == "fault" for condition in conditions):
        verdict = "fault"
        found += [_server_leaks(verdict)] if has_leaks else []
        found += _of_the_faults(conditions)
    elif alone is None:
        found.append(_audit_not_begun(verdict))
    elif alone < min(2 * margin, 0.5):
        found.append(_too_poor_to_audit(alone, verdict))
    elif in_doubt:
        found.append(_conditions_in_doubt(in_doubt, margin, verdict))
        due = due_to_settle(test.criteria, differences[:, : test.items], np.ones(len(differences)))
        trials_to_settle = None if due is None else int(due.max())
    else:
        verdict = "pass"
        found.append(_server_is_sound(alone, margin, verdict))
    leaks = leaks_in(source.entries)
    return AuditReview(source.folder, verdict, conditions, leaks, _service(source, ALONE), trials_to_settle, found)


def _condition(source: Source, test: AuditTest, index: int) -> Condition:
    name, judgement = STRAINS[index], test.judgement
    service = _service(source, name)
    held = not _why_it_did_not_hold(source, name)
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
    elif judgement.cleared[index] and trials >= MIN_COVERAGE * _due(test, index):
        verdict = "pass"
    difference = judgement.means.at(index).interval(test.clearing_z[index])
    return Condition(name, verdict, trials, before, after, difference, held, service)


def _due(test: AuditTest, index: int) -> int:
    return int(test.due[test.criteria.members[index]].sum())


def _service(source: Source, condition: str) -> Service:
    trials = source.trials[source.trials["condition"] == condition]
    latency = trials["latency"].dropna()
    # The simulator's own speed says nothing.
    p50, p95 = latency.quantile([0.5, 0.95]).tolist() if len(latency) and not source.simulated else (None, None)
    cached = cached_share(trials)
    return Service(cached, max(trials["in_flight"].tolist(), default=0), p50, p95)


def _why_it_did_not_hold(source: Source, condition: str) -> str | None:
    assert source.manifest
    service = _service(source, condition)
    is_warm = service.cached_share >= _CACHED_SHARE_OF_A_WARM_PROMPT
    if not service.in_flight:  # Nothing was sent, which is said elsewhere.
        return None
    if condition == CACHED:
        return None if is_warm else "the server reported few cached tokens, or none"
    if condition == CANCELLED and not source.manifest.learned.dropped_a_reply:
        return "no reply was streamed, so none could be dropped halfway"
    if condition in (LOADED, CANCELLED) and source.manifest.preflight.slots == 1:
        return "the server has one slot, so it takes requests one at a time"
    if condition in (LOADED, CANCELLED) and service.in_flight == 1:
        return "only one request was in flight at a time"
    if condition != CANCELLED and is_warm:
        return f"the server took {service.cached_share:.0%} of the tokens from its cache, though each prompt began anew"
    return None


def _spoilers(source: Source, test: AuditTest, conditions: list[Condition]) -> Iterator[Finding]:
    for name in (ALONE, *STRAINS):
        if why := _why_it_did_not_hold(source, name):
            yield _not_shown_to_hold(name, why)
    for index, condition in enumerate(conditions):
        if condition.verdict == "inconclusive" and condition.trials < MIN_COVERAGE * _due(test, index):
            yield _too_few_pairs(condition.name, condition.trials / _due(test, index))
    unscored = source.trials["score"].isna().groupby(source.trials["condition"]).mean()
    if unscored.get(ALONE, 1) <= 1 - MIN_COVERAGE:
        for name in (name for name in STRAINS if unscored.get(name, 0) >= _SHARE_THAT_POINTS_TO_THE_SERVER):
            yield _fails_only_under_strain(name, float(unscored[name]), float(unscored[ALONE]))


def _of_the_faults(conditions: list[Condition]) -> Iterator[Finding]:
    for fault in (condition for condition in conditions if condition.verdict == "fault"):
        yield _server_fault(fault.name, fault.alone or 0, fault.accuracy or 0, fault.service.in_flight, "fault")
        yield _settings_to_try(fault.name)


def _flat(condition: dict[str, Any]) -> dict[str, Any]:
    service: dict[str, Any] = condition.pop("service")
    return condition | service


def _circumstance(condition: str, in_flight: int) -> str:
    return {
        REPEAT: "when it is asked alone again",
        CACHED: "on a warm cache",
        LOADED: f"with {in_flight} in flight",
        CANCELLED: "among cancelled requests",
    }[condition]


@answer
def _server_fault(condition: str, alone: float, accuracy: float, in_flight: int, verdict: str) -> str:
    circumstance = _circumstance(condition, in_flight)
    return f"Recall falls from {alone:.0%} alone to {accuracy:.0%} {circumstance}. That is the server, not the model."


@answer
def _server_leaks(verdict: str) -> str:
    return "Replies hold what was sent in other requests. That is the server, not the model."


@answer
def _server_is_sound(alone: float, margin: float, verdict: str) -> str:
    drop = f"{margin * 100:g} points or more"
    return f"The server passes. Recall is {alone:.0%} alone, and no condition lowers it by {drop}."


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
    return (
        f"Only {phrases.share(share)} of the trials of {condition} were scored both there and alone, so it cannot pass."
    )


@spoiler
def _fails_only_under_strain(condition: str, share: float, alone: float) -> str:
    return (
        f"Under the condition {condition}, {share:.0%} of the requests got no usable reply, against {alone:.0%} alone. "
        f"That points to the server. {_SETTINGS_TO_TRY[condition]}"
    )


@step
def ask_more_items(command: str) -> str:
    return f"More items would likely settle it: {command}"
