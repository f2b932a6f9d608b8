"""A check's table: a row for each rung, with its recall, a mark for each depth, and its speed."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from harness.core.review import Table
from harness.core.trial import DECODE_RATE, FIRST_TOKEN, PREFILL_RATE
from harness.plans.check.answers import Answer, recall_of, share_found
from harness.plans.check.ladder import Ladder
from harness.plans.check.rung import Rung
from harness.providers import Server
from harness.results import phrases
from harness.stats.intervals import Estimate
from harness.tasks.facts.check import DEPTHS, TOGETHER

HEADER = ["tokens", "", "recall", "by depth: + hit, x miss", "first\ntoken", "prefill\ntok/s", "decode\ntok/s"]
_NEARLY_ALL = 0.8
_STANDINGS = {"works": "ok", "fails": "FAIL", "unsure": "?"}
_TROUBLES = {"refused": "refused", "truncated": "cut short", "crash": "crashed"}


@dataclass(frozen=True)
class Length:
    """The figures of one rung. What was not measured is None."""

    length: int  # In the server's tokens.
    recall: Estimate
    first_token_seconds: float | None
    prefill_rate: float | None
    decode_rate: float | None
    facts: int
    standing: str


def figures_at(ladder: Ladder, rung: Rung) -> Length:
    """Give a rung's figures. The first token and the prefill are those of cold requests."""
    answers = [] if rung.trouble else rung.counted
    scored = [record for record in (*rung.asked(TOGETHER), *rung.asked(None)) if record.score is not None]
    cold = [record.measures for record in scored if not record.presumed_cached]
    timed = [record for record in scored if DECODE_RATE in record.measures]
    longest = max(timed, key=lambda record: record.output_tokens or 0, default=None)
    return Length(
        ladder.length_of(rung),
        recall_of(answers) if answers else Estimate(),
        _median(measures.get(FIRST_TOKEN) for measures in cold),
        _median(measures.get(PREFILL_RATE) for measures in cold),
        longest.measures[DECODE_RATE] if longest else None,
        len(answers),
        "past_the_window" if ladder.is_past_the_window(rung) else rung.standing,
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def table_of(ladder: Ladder, rungs: Iterable[Rung], model: str, server: Server) -> Table:
    """Tabulate some of a ladder's rungs, under a title that says whose they are."""
    title = f"{model} on {server.engine}" if server.engine else model
    if ladder.state.is_promised:
        title += f", with a window of {ladder.state.window:,} tokens"
    return Table(title, HEADER, [_row(figures_at(ladder, rung), rung) for rung in rungs])


def _row(at: Length, rung: Rung) -> list[str]:
    return [
        f"{at.length:,}",
        _STANDINGS.get(at.standing, ""),
        phrases.percent(at.recall),
        _marks(rung),
        phrases.figure(at.first_token_seconds, " s"),
        phrases.figure(at.prefill_rate),
        phrases.figure(at.decode_rate),
    ]


def _marks(rung: Rung) -> str:
    if rung.trouble:
        return _TROUBLES[rung.trouble[0]]
    return "".join(_mark([answer for answer in rung.counted if answer.depth == depth]) for depth in DEPTHS)


def _mark(answers: list[Answer]) -> str:
    if not answers:
        return "."
    if share_found(answers) > _NEARLY_ALL:
        return "+"
    return "x" if share_found(answers) < 1 - _NEARLY_ALL else "o"
