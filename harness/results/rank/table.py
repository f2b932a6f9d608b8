"""The table of several models ranked."""

from itertools import groupby

from harness.core.review import Table, in_two_lines
from harness.results import phrases
from harness.results.phrases import evenly_spread
from harness.results.rank.standing import Standing
from harness.stats.intervals import Estimate

_MOST_LENGTHS = 5


def ranking_table(standings: list[Standing], threshold: float, has_several_tasks: bool) -> Table:
    lengths = _lengths_to_show(standings)
    ranks = {row.name: row.rank for row in standings}
    rows = [
        [
            str(row.rank),
            _marked_name(row),
            _accuracy(row.accuracy),
            _spans(sorted({ranks[name] for name in row.tied_with})),
            *(_at_length(row, place) for place in lengths),
            _reach(row),
            _worst_depth(row),
            "" if row.cost_per_call is None else phrases.dollars(row.cost_per_call),
            _latency(row),
        ]
        for row in standings
    ]
    at_lengths = [f"at {_in_units(length, unit)}" for unit, length in lengths]
    header = ["rank", "model", "accuracy", "tied\nwith", *at_lengths]
    header += ["effective\nlength", "worst\ndepth", "cost\na call", "latency\nmedian (p95)"]
    title = f"Ranking. Up to its effective length, a model's accuracy stays above {phrases.share(threshold)}"
    title += " on every task" if has_several_tasks else ""
    return Table(title, header, rows, naming_columns=2).without_blank_columns()


def _lengths_to_show(standings: list[Standing]) -> list[tuple[str, int]]:
    places = sorted({(at.unit, at.length) for row in standings for at in row.by_length if at.length})
    if len(places) < 2:
        return []
    return evenly_spread(places, _MOST_LENGTHS)


def _marked_name(row: Standing) -> str:
    if row.window_too_small:
        return f"{row.name}\n(window too small)"
    return row.name if row.complete else f"{row.name}\n(incomplete)"


def _accuracy(value: Estimate) -> str:
    return "" if value.estimate is None else in_two_lines(phrases.percent(value))


def _spans(ranks: list[int]) -> str:
    """2, 3, 4 and 7 become "2–4, 7"."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)


def _at_length(row: Standing, place: tuple[str, int]) -> str:
    at = next((at for at in row.by_length if (at.unit, at.length) == place), None)
    if at is None:
        return "not asked"
    return _accuracy(at.accuracy) if at.state == "scored" else at.state


def _in_units(length: float, unit: str) -> str:
    return phrases.short(length) + ("" if unit == "tokens" else f" {unit}")


def _reach(row: Standing) -> str:
    reach = row.effective_length
    if not row.longest:
        return ""
    if reach.estimate is None:
        return "none" if reach.high else "not established"
    length = _in_units(reach.estimate, row.unit)
    if reach.high:
        start = f"{phrases.short(reach.low)}–" if reach.low else "under "
        return f"{length}\n({start}{phrases.short(reach.high)})"
    if reach.low == row.longest:
        return f"at least {length}"
    likeliest = f"{length} or more" if reach.estimate == row.longest else length
    return f"{likeliest}\n(at least {phrases.short(reach.low)})" if reach.low else f"{likeliest}\n(uncertain)"


def _worst_depth(row: Standing) -> str:
    if row.worst_depth is None:
        return ""
    return f"{row.worst_depth_accuracy.estimate:.0%}\nat {phrases.depth(row.worst_depth)}"


def _latency(row: Standing) -> str:
    """The simulator's own speed says nothing."""
    if row.latency_p50 is None or row.simulated:
        return ""
    return f"{row.latency_p50:.2f} s\n({row.latency_p95:.2f} s)"
