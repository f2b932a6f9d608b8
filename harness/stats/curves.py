"""The recall formulas, shared by the simulator and the fit. All of them broadcast."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Values = float | Array

MIN_CHUNKS, MAX_CHUNKS = 8, 96


def chunks_of(length: Values, unit: str, chunk_tokens: int) -> Array:
    """Give a length in the simulator's chunks."""
    return np.asarray(length / chunk_tokens if unit == "tokens" else length, dtype=float)


def tau_of(quality: Values) -> Array:
    """Give the τ that the simulator has at a quality."""
    return np.asarray(0.12 + 0.35 * quality)


def floor_of(quality: Values, chunks: Values) -> Array:
    """Give the floor that the simulator has at a quality and a length."""
    load = (np.clip(chunks, MIN_CHUNKS, MAX_CHUNKS) - MIN_CHUNKS) / (MAX_CHUNKS - MIN_CHUNKS)
    return np.asarray(np.clip(0.08 + 0.55 * quality - 0.35 * load, 0.03, 0.95))


def simulator(depth: Values, tau: Values, floor: Values) -> Array:
    """Give recall by the τ/floor model: perfect at both ends, and sagging towards the floor between them."""
    salience = (np.exp(-depth / tau) + np.exp(-(1 - depth) / tau)) / (1 + np.exp(-1 / tau))
    return np.asarray(floor + (1 - floor) * salience)


def simulator_at(depth: Values, quality: Values, chunks: Values) -> Array:
    """Give recall by the τ/floor model, with the τ and the floor of a quality."""
    return simulator(depth, tau_of(quality), floor_of(quality, chunks))


def free_ends(depth: Values, tau: Values, floor: Values, start: Values, end: Values) -> Array:
    """Give recall by the τ/floor model, with that at each end set free."""
    pull = (start - floor) * np.sinh((1 - depth) / tau) + (end - floor) * np.sinh(depth / tau)
    return np.asarray(floor + pull / np.sinh(1 / tau))


def gaussian_floor(documents: Values) -> Array:
    """Give the usual floor of Gaussian edges, which falls with the number of documents."""
    return np.asarray(0.85 * np.exp(-0.055 * (documents - 1)))


def gaussian_edges(depth: Values, floor: Values, primacy: Values = 0.97, recency: Values = 1.0) -> Array:
    """Give recall as a floor, with a bell curve rising from it at each end."""
    edge = np.maximum(primacy * np.exp(-((depth / 0.28) ** 2)), recency * np.exp(-(((1 - depth) / 0.22) ** 2)))
    return np.asarray(np.clip(floor + (1 - floor) * edge, 0.02, 0.995))


def attention_weights(documents: int) -> Array:
    """Give the share of a simulated reader's attention that each document gets."""
    index = np.arange(documents)
    weights = 1 + 2.5 * (0.5 * np.exp(-index / 1.5) + 0.4 * np.exp(-index[::-1] / 1.5))
    return np.asarray(weights / weights.sum())


def attention_reader(depth: float, documents: int) -> float:
    """Give the recall of a reader who goes by that attention."""
    weight = float(attention_weights(documents)[round(depth * (documents - 1))])
    return 0.2 if weight < 0.06 else min(1.0, 0.5 + 0.5 * (weight - 0.06) / 0.06)
