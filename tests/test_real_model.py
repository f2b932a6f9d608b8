import pytest

import harness
from harness.runner.experiment import Experiment
from tests.conftest import ROOT, measure, outcomes
from tests.test_placement import check

pytestmark = pytest.mark.real_model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_real_model_finds_a_needle_and_overflows_its_window():
    run = measure(model=f"local:{REPOSITORY}", lengths="300,12k", trials=1, max_output_tokens=24)
    assert "hit" in outcomes(length=300)
    assert outcomes(length=12000) == {"overflow"}
    assert not run.complete


def test_the_demo(cli):
    result = cli("demo --trials 1 --out run --json")
    assert (result.code, result.json["scored"], result.json["simulated"]) == (0, 9, False)


def test_placement_in_a_real_tokenizer():
    experiment = Experiment(harness.Spec(model="sim", tokenizer=f"hf:{REPOSITORY}", decoys=2))
    for length in range(300, 20_000, 997):
        check(experiment, length, length % 11 / 10, length % 5)


def test_a_prompt_of_format_version_one_is_rebuilt():
    assert harness.show(ROOT / "runs/example-135m", "kv-17-d50-0").problem is None
