"""spending.jsonl: what each attempt may cost, written before it is sent, and then what it did cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

from harness.core.record import Finite, Natural, Record
from harness.store.lines import LineFile

MODEL = "model"  # The payer of the requests that go to the model under test.


@dataclass(frozen=True)
class Charge:
    """A reserve or a bill: one line of spending.jsonl. Of the lines of one attempt, the last counts."""

    attempt: str
    trial: str
    payer: str
    state: Literal["reserved", "billed"]
    input_tokens: Natural = 0
    output_tokens: Natural = 0
    cached_tokens: Natural = 0
    cache_write_tokens: Natural = 0
    rate: Finite = 1.0  # The share of the list price that applies.
    cost: Finite | None = None


class Total(NamedTuple):
    """A sum of bills, and of the reserves of attempts that are in flight or whose cost was never reported."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    reserved_tokens: int = 0
    reserved_cost: float = 0.0

    @classmethod
    def of(cls, totals: Iterable["Total"]) -> "Total":
        """Add several totals up."""
        return cls._make(map(sum, zip(cls(), *totals, strict=True)))

    def plus(self, charge: Charge, sign: int = 1) -> "Total":
        tokens, output, cost, reserved_tokens, reserved_cost = self
        if charge.state == "reserved":
            reserved_tokens += sign * charge.input_tokens
            reserved_cost += sign * (charge.cost or 0)
        else:
            tokens += sign * charge.input_tokens
            output += sign * charge.output_tokens
            cost += sign * (charge.cost or 0)
        # Adding and taking away the same amounts must not leave a speck of rounding behind.
        return Total(tokens, output, cost, reserved_tokens, reserved_cost if reserved_tokens else 0.0)


class Spending:
    """A run's charges, with their totals kept up as each is written."""

    def __init__(self, file: LineFile[Charge], charges: Iterable[Charge]) -> None:
        self._file = file
        self.total = Total()
        self.reserves: dict[str, Charge] = {}
        self._by_trial: dict[str, Total] = defaultdict(Total)
        self._earlier: dict[str, Charge] = {}
        self.cost_of_this_command = 0.0  # Billed or reserved.
        self._inherited: set[str] = set()
        for charge in charges:
            self._inherited.add(charge.attempt)
            self._count(charge)
            if charge.state == "billed":
                self._earlier[charge.attempt] = charge

    def write(self, charge: Charge) -> None:
        """Store a new reserve, or the bill that takes its place."""
        self._file.append(charge)
        self._count(charge)

    def adopt(self, charge: Charge) -> None:
        """Store a charge from another folder. A bill that is already here stands."""
        if charge.attempt not in self._earlier and self.reserves.get(charge.attempt) != charge:
            self.write(charge)
            if charge.state == "billed":
                self._earlier[charge.attempt] = charge

    def unpriced(self, payer: str) -> list[Charge]:
        """Give a payer's charges from earlier commands that knew no price."""
        charges = [*self._earlier.values(), *self.reserves.values()]
        return [charge for charge in charges if charge.payer == payer and charge.cost is None]

    def of_trial(self, trial: str) -> Total:
        return self._by_trial.get(trial, Total())

    def _count(self, charge: Charge) -> None:
        earlier = self.reserves.pop(charge.attempt, None) or self._earlier.pop(charge.attempt, None)
        if earlier:
            self._add(earlier, sign=-1)
        if charge.state == "reserved":
            self.reserves[charge.attempt] = charge
        self._add(charge, sign=1)

    def _add(self, charge: Charge, sign: int) -> None:
        self.total = self.total.plus(charge, sign)
        if charge.attempt not in self._inherited:
            self.cost_of_this_command += sign * (charge.cost or 0)
        self._by_trial[charge.trial] = self._by_trial[charge.trial].plus(charge, sign)


def latest_charges(lines: Iterable[Charge]) -> list[Charge]:
    """Keep the last line of each attempt."""
    return list({charge.attempt: charge for charge in lines}.values())


def missing_charges(charges: Iterable[Charge], records: Iterable[Record]) -> list[Charge]:
    """Give what the records say was spent beyond the charges, as in an old folder or one copied without them."""
    known: dict[str, Total] = defaultdict(Total)
    for charge in charges:
        known[charge.trial] = known[charge.trial].plus(charge)
    missing: dict[str, list[Charge]] = {}
    for record in records:
        total = known.get(record.id, Total())
        billed = record.spent_tokens - total.input_tokens
        reserved = record.reserved_tokens - total.reserved_tokens + min(0, billed)
        name = f"earlier/{record.id}/{record.spent_tokens}"
        missing.pop(record.id, None)
        if billed > 0:
            output = max(0, (record.output_tokens or 0) - total.output_tokens)
            cost = None if record.cost is None else max(0.0, record.cost - total.cost)
            cached = min(billed, max(0, record.cached_tokens))
            missing[record.id] = [Charge(name, record.id, MODEL, "billed", billed, output, cached, cost=cost)]
        if reserved > 0 and record.id not in known:
            missing.setdefault(record.id, []).append(Charge(f"{name}/kept", record.id, MODEL, "reserved", reserved))
    return [charge for charges in missing.values() for charge in charges]


def total_of(charges: Iterable[Charge]) -> Total:
    """Add charges up in a fixed order, so that the rounding does not depend on which reply came first."""
    return reduce(Total.plus, sorted(charges, key=lambda charge: charge.cost or 0), Total())
