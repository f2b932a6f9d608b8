"""The table of an audit."""

from harness.core.review import Table
from harness.core.trial import ALONE
from harness.plans.audit.review import AuditReview, Condition, Service
from harness.results import phrases


def audit_table(audit: AuditReview) -> Table:
    fullest = max(audit.conditions, key=lambda condition: condition.trials)
    rows = [[ALONE, f"{fullest.trials:,}", _percent(fullest.alone), "", "", *_service(audit.alone)]]
    rows += [[*_recall(condition), *_service(condition.service)] for condition in audit.conditions]
    header = ["condition", "trials", "recall", "against alone,\nin points", "verdict"]
    header += ["most in\nflight", "cached", "latency\nmedian (p95)"]
    return Table(
        "Recall under each condition", header, rows if fullest.trials else [], naming_columns=1
    ).without_blank_columns()


def _recall(condition: Condition) -> list[str]:
    difference = phrases.points(condition.difference)
    return [condition.name, f"{condition.trials:,}", _percent(condition.accuracy), difference, condition.verdict]


def _service(service: Service) -> list[str]:
    latency = "" if service.latency_p50 is None else f"{service.latency_p50:.2f} s ({service.latency_p95:.2f} s)"
    return [str(service.in_flight), f"{service.cached_share:.0%}", latency]


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"
