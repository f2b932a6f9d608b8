"""A run's speed at each length, and the tables that show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from harness.core.review import Table
from harness.core.trial import DECODE_RATE, FIRST_TOKEN, PREFILL_RATE, SPEEDS
from harness.results import phrases
from harness.results.source import Source, by_length

_CACHED_SHARE_OF_A_COLD_PROMPT = 0.1
_MOST_LENGTHS = 8


@dataclass(frozen=True)
class Speed:
    """The medians of the trials at one length. What no trial shows is None."""

    length: int | None
    unit: str
    first_token_seconds: float | None
    cold_first_token_seconds: float | None  # Of the trials that the server is known to have read whole.
    prefill_rate: float | None
    decode_rate: float | None
    in_flight: int  # The most requests that were at the server as any of these figures was taken.


def speeds_of(source: Source) -> list[Speed]:
    """Give the speed at each length that has any."""
    trials = source.scored
    recorded = [measures if isinstance(measures, dict) else {} for measures in trials.get("measures", ())]
    if not any(name in measures for measures in recorded for name in SPEEDS):
        return []
    measured = pd.DataFrame(recorded, index=trials.index).reindex(columns=SPEEDS)
    trials = trials.assign(**measured).dropna(subset=list(SPEEDS), how="all")
    by_unit = trials.groupby("unit")
    return [_speed(length, str(unit), at) for unit, rows in by_unit for length, at in by_length(rows).items()]


def _speed(length: int | None, unit: str, trials: pd.DataFrame) -> Speed:
    was_read_whole = trials["cached_tokens"] <= _CACHED_SHARE_OF_A_COLD_PROMPT * trials["input_tokens"]
    cold = trials[was_read_whole & trials[PREFILL_RATE].notna()]
    wanted = [(trials, FIRST_TOKEN), (cold, FIRST_TOKEN), (trials, PREFILL_RATE), (trials, DECODE_RATE)]
    medians, in_flight = [], 1
    for rows, name in wanted:
        taken = _alone_if_any(rows.dropna(subset=name))
        medians.append(float(taken[name].median()) if len(taken) else None)
        in_flight = max(in_flight, max(taken["in_flight"], default=1))
    first_token, cold_first_token, prefill, decode = medians
    return Speed(length, unit, first_token, cold_first_token, prefill, decode, int(in_flight))


def _alone_if_any(trials: pd.DataFrame) -> pd.DataFrame:
    """Other requests in flight slow a request down."""
    alone = trials[trials["in_flight"] <= 1]
    return alone if len(alone) else trials


def speed_table(speeds: Mapping[str, Sequence[Speed]]) -> Table:
    """Tabulate the speed of some models, given by name, length by length."""
    places = sorted({(speed.unit, speed.length or 0) for own in speeds.values() for speed in own})
    rows = []
    for place in phrases.evenly_spread(places, _MOST_LENGTHS) if places else ():
        for name, own in speeds.items():
            at_the_place = (speed for speed in own if (speed.unit, speed.length or 0) == place)
            rows += [_row(name if len(speeds) > 1 else "", speed) for speed in at_the_place]
    header = ["length", "model", "first token", "first token,\nif read whole", "prefill\ntokens/s", "decode\ntokens/s"]
    table = Table("Speed, as medians", [*header, "taken"], rows, naming_columns=2 if len(speeds) > 1 else 1)
    return table.without_blank_columns() if rows else table


def _row(name: str, speed: Speed) -> list[str]:
    return [
        phrases.size(speed.length, speed.unit),
        name,
        phrases.figure(speed.first_token_seconds, " s"),
        phrases.figure(speed.cold_first_token_seconds, " s"),
        phrases.figure(speed.prefill_rate),
        phrases.figure(speed.decode_rate),
        f"with up to {speed.in_flight} in flight" if speed.in_flight > 1 else "alone",
    ]
