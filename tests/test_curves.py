import asyncio

import numpy as np
import pytest

import harness
from harness.providers import make_provider
from harness.stats import curves
from harness.tasks import Point, Trial, Truth
from tests.conftest import measure, trials


@pytest.mark.parametrize(("quality", "chunks", "recall"), [(0.5, 32, 0.5226), (0, 96, 0.0601), (1, 96, 0.7241)])
def test_simulator_check_values(quality, chunks, recall):
    assert curves.simulator_at(0.5, quality, chunks) == pytest.approx(recall, abs=5e-5)


def test_free_ends_at_one_is_the_simulator():
    depths = np.linspace(0, 1, 11)
    assert curves.free_ends(depths, 0.2, 0.3, 1, 1) == pytest.approx(curves.simulator(depths, 0.2, 0.3))


def test_gaussian_and_attention_check_values():
    assert curves.gaussian_floor(np.array([5, 24, 60])) == pytest.approx([0.682, 0.240, 0.033], abs=5e-4)
    assert curves.attention_weights(20)[[0, 9, 19]] == pytest.approx([0.0914, 0.0408, 0.0812], abs=5e-5)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("sim", 0.5226),
        ("sim:correlation=0.6", 0.5226),
        ("sim:tau=0.2,floor=0.3", 0.414),
        ("sim:gaussian", 0.188),
        ("sim:attention", 0.2),
    ],
)
def test_sim_draws_from_its_curve(model, expected):
    provider = make_provider(harness.Spec(model=model, chunk_tokens=10))

    async def hits():
        points = (Point("needle", None, 320, "tokens", 0.5, item) for item in range(600))
        trials = (Trial(point, (), Truth(("7",), "It is 7."), 320) for point in points)
        return [(await provider.ask(trial)).text == "7" for trial in trials]

    assert np.mean(asyncio.run(hits())) == pytest.approx(expected, abs=0.06)


def test_sim_is_seeded_and_labelled():
    for out, concurrency in (("a", 1), ("b", 9)):
        measure(out=out, concurrency=concurrency, trials=10)
    assert {r["id"]: r["score"] for r in trials("a")} == {r["id"]: r["score"] for r in trials("b")}
    assert harness.fit("a").to_dict()["simulated"] is True
