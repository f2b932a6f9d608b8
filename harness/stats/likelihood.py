"""Binomial maximum likelihood with profile intervals, for any small model of the cells' accuracy.

1. Hold the first parameter at each of several values, fit the rest, and descend from the best of those.
2. Scatter points around the good fits, to have a start near every bound.
3. For each quantity, push it down and up as far as the deviance allows. Shared items widen that allowance.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import xlogy

from harness.stats.curves import Array
from harness.stats.intervals import Z

Function = Callable[[Array], Array]
"""Takes a row of parameters in the unit cube for each candidate, and gives a row of values for each."""

_STEP = 1e-6
_TINY = 1e-9
_SLICES = 7
_SCATTER = 300
_PRIOR_PRECISION = 12  # One over the variance of a uniform number from 0 to 1.


def deviance(predicted: Array, hits: Array, trials: Array) -> Array:
    """Give twice the log-likelihood lost against matching every cell exactly, summed over the last axis."""
    p, misses = np.clip(predicted, _TINY, 1 - _TINY), trials - hits
    return np.asarray(2 * (xlogy(hits, hits / (trials * p)) + xlogy(misses, misses / (trials * (1 - p)))).sum(axis=-1))


@dataclass
class Likelihood:
    """A model fitted to some cells' counts, with the other fits that those counts allow."""

    predict: Function
    parameters: int
    hits: Array
    trials: Array
    correlation: float = 0.0  # Between the cells, because they share their items.

    best: Array = field(init=False)

    def __post_init__(self) -> None:
        # The first parameter is the awkward one, with several optima. Given it, the rest are easy.
        rng = np.random.default_rng(0)
        cloud = rng.uniform(0.02, 0.98, (64, self.parameters))
        optima = []
        for first in np.linspace(0, 1, _SLICES):
            cloud[:, 0] = first
            start = cloud[np.argmin(self._deviance(cloud))]
            optima.append(self._descend(start, pinned=True) if self.parameters > 1 else start.copy())
        self.best = self._descend(optima[np.argmin(self._deviance(np.array(optima)))], pinned=False)

        # Good fits often lie on a bent ridge. Points scattered over it give the solver a start near each bound.
        self._points = np.vstack([self.best, *optima])
        self._deviances = self._deviance(self._points)
        for spread in np.array([3, 1, 0.3, 0.1])[:, None] / self._scale(self.best):
            good = self._points[self._deviances <= self._deviances[0] + 2 * Z**2]
            one, other, third = rng.choice(good, (3, _SCATTER))
            moves = rng.uniform(0, 1, (_SCATTER, 1)) * (other - third) + rng.normal(0, spread, one.shape)
            scattered = np.clip(one + moves, 0, 1)
            self._points = np.vstack([self._points, scattered])
            self._deviances = np.concatenate([self._deviances, self._deviance(scattered)])
        if self._deviances.min() < self._deviances[0]:
            self.best = self._descend(self._points[np.argmin(self._deviances)], pinned=False)

    def interval(self, quantity: Function) -> tuple[float, float, float]:
        """Give a quantity at the best fit, and its least and greatest value among the fits that the data allow."""
        allowed = self._deviances.min() + Z**2 * self._inflation(quantity)
        starts = self._points[self._deviances <= allowed]
        values = quantity(starts)[:, 0]
        low = self._push(lambda x: quantity(x)[:, 0], starts[np.argmin(values)], allowed)
        high = -self._push(lambda x: -quantity(x)[:, 0], starts[np.argmax(values)], allowed)
        best = float(quantity(self.best[None])[0, 0])
        return round(best, 9), round(min(low, best), 9), round(max(high, best), 9)

    def _deviance(self, candidates: Array) -> Array:
        return deviance(self.predict(candidates), self.hits, self.trials)

    def _scale(self, x: Array) -> Array:
        """One over each parameter's standard error, roughly. The solvers need steps of about that size."""
        return np.asarray(np.maximum(3, np.linalg.norm(self._sensitivity(x), axis=1)))

    def _sensitivity(self, x: Array) -> Array:
        """How far each parameter moves each cell, in the cell's standard errors."""
        predicted, slope = _with_slope(self.predict, x)
        p = np.clip(predicted, 0.02, 0.98)
        return np.asarray(slope * np.sqrt(self.trials / (p * (1 - p))))

    def _descend(self, start: Array, pinned: bool) -> Array:
        scale = self._scale(start)
        low, high = np.zeros_like(start), np.ones_like(start)
        if pinned:
            low[0] = high[0] = start[0]
        goal = _rescaled(self._deviance, scale)
        result = minimize(goal, start * scale, jac=True, method="SLSQP", bounds=Bounds(low * scale, high * scale))
        end = np.clip(result.x / scale, 0, 1)
        return min(start.copy(), end, key=lambda x: float(self._deviance(x[None])[0]))

    def _push(self, value: Function, start: Array, allowed: float) -> float:
        """The least value within the allowed deviance."""
        scale, least = self._scale(start), self._deviances.min() - 1
        steepness = max(1e-3, float(np.linalg.norm(_with_slope(value, start)[1] / scale)))
        # The root makes the constraint close to linear, which is what the solver assumes.
        reach = np.sqrt(allowed - least)
        room = _rescaled(lambda x: reach - np.sqrt(np.maximum(self._deviance(x) - least, 0.1)), scale)
        within: Any = {"type": "ineq", "fun": lambda y: room(y)[0], "jac": lambda y: room(y)[1]}
        reached = [start * scale]
        result = minimize(
            _rescaled(lambda x: value(x) / steepness, scale),
            start * scale,
            jac=True,
            method="SLSQP",
            bounds=Bounds(0 * scale, scale),
            constraints=within,
            callback=lambda y: reached.append(y.copy()),
            options={"maxiter": 50, "ftol": 1e-4},
        )
        # The solver may end outside the region, so take the best allowed point on the way to wherever it went.
        ends = np.clip(np.array([*reached, result.x]) / scale, 0, 1)
        points = (start + np.linspace(0, 1, 21)[:, None, None] * (ends - start)).reshape(-1, self.parameters)
        return float(value(points[self._deviance(points) <= allowed + 0.01]).min())

    def _inflation(self, quantity: Function) -> float:
        """Shared items add variance to a level, which all cells push one way, but not to a contrast between cells."""
        if not self.correlation:
            return 1.0
        # Where the data say little, the parameters' bounds hold the fit in place, much as a prior would.
        sensitivity = self._sensitivity(self.best)
        inverse = np.linalg.solve(sensitivity @ sensitivity.T + _PRIOR_PRECISION * np.eye(self.parameters), sensitivity)
        influence = _with_slope(quantity, self.best)[1][:, 0] @ inverse
        independent = max(float(influence @ influence), _TINY)
        return max(1.0, 1 + self.correlation * (float(influence.sum()) ** 2 / independent - 1))


def _rescaled(function: Function, scale: Array) -> Callable[[Array], tuple[float, Array]]:
    """A function of one value, with its gradient, in the solver's coordinates."""

    @lru_cache(maxsize=1)  # The solver asks for a constraint's value and gradient one after the other.
    def evaluate(point: bytes) -> tuple[float, Array]:
        value, slope = _with_slope(function, np.frombuffer(point) / scale)
        return float(value), slope / scale

    return lambda point: evaluate(point.tobytes())


def _with_slope(function: Function, x: Array) -> tuple[Array, Array]:
    """The value at x, and its derivative by each parameter, from one call."""
    steps = np.where(x > 0.5, -_STEP, _STEP)
    values = function(x + np.eye(len(x) + 1, len(x), -1) * steps)
    return values[0], ((values[1:] - values[0]).T / steps).T
