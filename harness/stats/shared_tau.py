"""One τ for several lengths, each of which has a floor of its own.

1. For each τ of a fine range, fit each length's levels. Given τ, recall is linear in those, so that is easy.
2. Keep the ends perfect, as the simulator does, unless free ends fit far better.
3. Rule the sharing out if a τ for each length fits far better. Otherwise the lengths' deviances add up to τ's profile.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from harness.stats.curves import Array, free_ends
from harness.stats.intervals import Estimate, Z
from harness.stats.likelihood import deviance
from harness.stats.models import LAPSE, MISFIT_LEVEL, TAU_RANGE, is_too_wide, with_goodness_of_fit

Counts = tuple[Array, Array, Array]  # A length's depths, hits and trials.

_TAUS = np.geomspace(*TAU_RANGE, 150)
_FLOORS = np.linspace(0, 1, 101)
_SWEEPS = 6
_HALVINGS = 11
_FLOOR, _START, _END = range(3)


@dataclass(frozen=True)
class SharedTau:
    """The fit of one τ to several lengths."""

    tau: Estimate
    floor: Estimate  # At the longest length.
    has_free_ends: bool
    is_ruled_out: bool  # Whether the lengths differ in τ, beyond noise.
    fits: bool | None  # Whether the curves describe the cells.
    is_determined: bool


def fit_shared_tau(lengths: Sequence[Counts], correlation: float) -> SharedTau:
    """Fit the lengths, shortest first. `correlation` is that of two cells, since the lengths share their items."""
    perfect, free = ([_Fits(counts, _TAUS, levels) for counts in lengths] for levels in ([_FLOOR], range(3)))
    gain_by_free_ends = _profile(perfect).min() - _profile(free).min()
    has_free_ends = bool(gain_by_free_ends > chdtri(2 * len(lengths), MISFIT_LEVEL))
    fits = free if has_free_ends else perfect
    profile = _profile(fits)
    gain_by_own_taus = profile.min() - sum(each.deviances.min() for each in fits)
    is_ruled_out = bool(gain_by_own_taus > chdtri(len(lengths) - 1, MISFIT_LEVEL))

    allowed = profile.min() + Z**2 * (1 + correlation * (len(lengths) - 1))
    best, inside = int(profile.argmin()), np.flatnonzero(profile <= allowed)
    low = float(_TAUS[inside[0] - 1]) if inside[0] else None  # The ends of the range are ours, and not the data's.
    high = float(_TAUS[inside[-1] + 1]) if inside[-1] + 1 < len(_TAUS) else None
    tau = Estimate(float(_TAUS[best]), low, high)

    room = allowed - (profile - fits[-1].deviances)
    floors = _floors_allowed(lengths[-1], _TAUS[inside], room[inside], has_free_ends)
    likeliest = float(fits[-1].levels[best, _FLOOR])
    floor = Estimate(likeliest, min([likeliest, *floors]), max([likeliest, *floors]))

    predicted = np.concatenate([each.recall[best] for each in fits])
    _, hits, trials = map(np.concatenate, zip(*lengths, strict=True))
    parameters = 1 + len(lengths) * (3 if has_free_ends else 1)
    describes_them = with_goodness_of_fit({}, predicted, hits, trials, parameters, []).fits
    return SharedTau(tau, floor, has_free_ends, is_ruled_out, describes_them, not is_too_wide(tau))


class _Fits:
    """One length's best curve for each of some τs. Only the levels named are fitted."""

    def __init__(self, counts: Counts, taus: Array, fitted: Sequence[int], floors: Array | float = 0.5) -> None:
        depths, self._hits, self._trials = counts
        self._shares = np.stack([free_ends(depths, taus[:, None], *level) for level in np.eye(3)], axis=1)
        self.levels = np.ones((len(taus), 3))  # A row a τ: the floor, the start and the end.
        self.levels[:, _FLOOR] = floors
        for _ in range(_SWEEPS if len(fitted) > 1 else 1):
            for level in fitted:
                self._fit(level)
        self.deviances = deviance(self.recall, self._hits, self._trials)

    @property
    def recall(self) -> Array:
        """A rare slip is allowed for, even where the curve is perfect."""
        return np.asarray(LAPSE + (1 - 2 * LAPSE) * np.einsum("tl,tld->td", self.levels, self._shares))

    def _fit(self, level: int) -> None:
        """The likelihood is concave in a level, so halving the range finds where its slope is nil."""
        self.levels[:, level] = 0.5
        for halving in range(2, _HALVINGS + 2):
            recall = self.recall
            pull = self._hits / recall - (self._trials - self._hits) / (1 - recall)
            self.levels[:, level] += np.sign((pull * self._shares[:, level]).sum(axis=1)) / 2**halving


def _profile(fits: Sequence[_Fits]) -> Array:
    return np.asarray(np.sum([each.deviances for each in fits], axis=0))


def _floors_allowed(counts: Counts, taus: Array, room: Array, has_free_ends: bool) -> list[float]:
    """The floors with which, at one of the τs, a length's deviance stays within that τ's room."""
    every_tau, every_floor = (grid.ravel() for grid in np.meshgrid(taus, _FLOORS))
    fits = _Fits(counts, every_tau, [_START, _END] if has_free_ends else [], every_floor)
    is_allowed = fits.deviances.reshape(len(_FLOORS), len(taus)) <= room
    return [float(floor) for floor in _FLOORS[is_allowed.any(axis=1)]]
