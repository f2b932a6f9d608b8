"""The rival models of recall by depth, each fitted with intervals and judged."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from harness.stats import curves
from harness.stats.curves import Array
from harness.stats.intervals import Estimate
from harness.stats.likelihood import Function, Likelihood, deviance

TAU_RANGE = (0.01, 5.0)
MISFIT_LEVEL = 0.01
LAPSE = 0.005  # A slip this rare is not held against a model that predicts none.


@dataclass(frozen=True)
class Model:
    """A formula for recall by depth, with the names of its parameters."""

    title: str
    formula: Callable[..., Array]
    parameters: tuple[str, ...]
    blind_to_ends: bool = False

    def at(self, depths: Array) -> Function:
        """Give recall at those depths, as a function of the parameters' places in the unit cube."""
        return lambda x: self.formula(depths, *(_value(name, x[:, [i]]) for i, name in enumerate(self.parameters)))


MODELS = {
    # The simulator is 1 at both ends whatever its parameters, so a miss there can only distort them.
    "simulator": Model("τ/floor", curves.simulator, ("tau", "floor"), blind_to_ends=True),
    "free_ends": Model("free ends", curves.free_ends, ("tau", "floor", "start", "end")),
    "gaussian": Model("Gaussian edges", curves.gaussian_edges, ("floor", "primacy", "recency")),
    "flat": Model("flat", lambda depth, level: level + 0 * depth, ("level",)),
}


@dataclass(frozen=True)
class ModelFit:
    """One model's parameters on one curve, and how well it fits."""

    estimates: dict[str, Estimate]  # Each parameter, and `middle`, the recall at depth 0.5.
    max_error: float | None = None
    fits: bool | None = None  # None when the model has a parameter for every depth, and so cannot fail.
    p_value: float | None = None
    aic: float | None = None
    undetermined: list[str] = field(default_factory=list)
    note: str | None = None

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]


class ModelFits(Mapping[str, ModelFit]):
    """The fits of all the models to one curve. Each is slow, so it waits to be asked for."""

    def __init__(self, depths: Array, hits: Array, trials: Array, correlation: float) -> None:
        self._counts = depths, hits, trials
        self._correlation = correlation
        self._likelihoods: dict[str, Likelihood | None] = {}
        self._fits: dict[str, ModelFit] = {}

    def __getitem__(self, name: str) -> ModelFit:
        if name not in self._fits:
            model, likelihood = MODELS[name], self._likelihood(name)
            self._fits[name] = _with_intervals(model, likelihood, *self._counts) if likelihood else _unfitted(model)
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(MODELS)

    def __len__(self) -> int:
        return len(MODELS)

    def best_curve(self, name: str, depths: Array) -> Array | None:
        likelihood = self._likelihood(name)
        return MODELS[name].at(depths)(likelihood.best[None])[0] if likelihood else None

    def _likelihood(self, name: str) -> Likelihood | None:
        if name not in self._likelihoods:
            self._likelihoods[name] = _likelihood_of(MODELS[name], *self._counts, self._correlation)
        return self._likelihoods[name]


def _likelihood_of(model: Model, depths: Array, hits: Array, trials: Array, correlation: float) -> Likelihood | None:
    """None if there are too few depths."""
    used = (depths > 0) & (depths < 1) if model.blind_to_ends else np.full(len(depths), True)
    if used.sum() < len(model.parameters):
        return None
    return Likelihood(model.at(depths[used]), len(model.parameters), hits[used], trials[used], correlation)


def _unfitted(model: Model) -> ModelFit:
    note = f"Too few depths: it needs {len(model.parameters)}"
    if model.blind_to_ends:
        note += " between the ends"
    unknown = dict.fromkeys([*model.parameters, "middle"], Estimate())
    return ModelFit(unknown, undetermined=list(model.parameters), note=note)


def _with_intervals(model: Model, likelihood: Likelihood, depths: Array, hits: Array, trials: Array) -> ModelFit:
    estimates, undetermined = {}, []
    for index, name in enumerate(model.parameters):
        best, low, high = likelihood.interval(_column(index))
        values = [float(_value(name, np.array(x))) for x in (best, low, high)]
        if name == "tau":  # The ends of its range are ours, and not the data's.
            least = values[1] if low > 1e-3 else None
            most = values[2] if high < 0.999 else None
            estimates[name] = Estimate(values[0], least, most)
            is_vague = is_too_wide(estimates[name])
        else:
            estimates[name], is_vague = Estimate(*values), high - low > 0.4
        if is_vague:
            undetermined.append(name)
    estimates["middle"] = Estimate(*np.clip(likelihood.interval(model.at(np.array([0.5]))), 0, 1).tolist())
    predicted = model.at(depths)(likelihood.best[None])[0]
    return with_goodness_of_fit(estimates, predicted, hits, trials, len(model.parameters), undetermined)


def is_too_wide(tau: Estimate) -> bool:
    """Say whether an interval of τ leaves it undetermined."""
    return tau.low is None or tau.high is None or tau.high > 5 * tau.low


def fit_quality(depths: Array, chunks: Array, hits: Array, trials: Array, correlation: float) -> ModelFit:
    """Fit the simulator's one parameter, over all lengths."""
    used = (depths > 0) & (depths < 1)
    if not used.any():
        return ModelFit({"quality": Estimate()}, undetermined=["quality"], note="No depths between the ends")
    predict = partial(curves.simulator_at, depths[used], chunks=chunks[used])
    likelihood = Likelihood(predict, 1, hits[used], trials[used], correlation)
    quality = Estimate(*likelihood.interval(_column(0)))
    predicted = curves.simulator_at(depths, likelihood.best, chunks)
    return with_goodness_of_fit({"quality": quality}, predicted, hits, trials, 1, [])


def with_goodness_of_fit(
    estimates: dict[str, Estimate], predicted: Array, hits: Array, trials: Array, parameters: int, vague: list[str]
) -> ModelFit:
    """Give a fit with how well its predictions describe the cells."""
    observed = hits / trials
    lenient = np.clip(predicted, np.minimum(observed, LAPSE), np.maximum(observed, 1 - LAPSE))
    misfit = float(deviance(lenient, hits, trials))
    p_value = None
    if (freedom := len(hits) - parameters) > 0:
        # Simulated, because a cell of one or two trials is far from the χ² approximation.
        sizes = np.round(trials).clip(1)
        draws = np.random.default_rng(0).binomial(sizes.astype(int), np.clip(lenient, 0, 1), (1000, len(hits)))
        by_chance = _as_if_refitted(deviance(lenient, draws.astype(float), sizes), freedom, len(hits))
        p_value = float((by_chance >= misfit - 1e-3).mean())
    perfect = gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)
    perfect += xlogy(hits, observed) + xlogy(trials - hits, 1 - observed)
    aic = misfit - 2 * float(perfect.sum()) + 2 * parameters
    fits = None if p_value is None else p_value >= MISFIT_LEVEL
    return ModelFit(estimates, float(np.abs(predicted - observed).max()), fits, p_value, aic, vague)


def _as_if_refitted(deviances: Array, freedom: int, cells: int) -> Array:
    """Fitting would absorb a share of each draw's deviance. For χ² that share has a beta distribution."""
    return deviances * np.random.default_rng(1).beta(freedom / 2, (cells - freedom) / 2, len(deviances))


def _column(index: int) -> Function:
    return lambda x: x[:, [index]]


def _value(name: str, unit: Array) -> Array:
    """A parameter from its place in the unit cube."""
    return np.asarray(TAU_RANGE[0] * (TAU_RANGE[1] / TAU_RANGE[0]) ** unit) if name == "tau" else unit
