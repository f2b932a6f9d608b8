"""`qa --pack`: several of the user's questions share each prompt."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness.runner.experiment import Experiment
from harness.store.progress import Progress
from tests.conftest import trials
from tests.one_slot import OneSlot

SIZES = pytest.mark.parametrize("size", [{"documents": "12"}, {"lengths": "2k"}], ids=["documents", "tokens"])


@pytest.fixture(autouse=True)
def questions():
    """Every fifth question shares its passage with the one before."""
    rows = []
    for number in range(40):
        pair = [number - 1, number] if number % 5 == 4 else [number, number + 1] if number % 5 == 3 else [number]
        facts = " ".join(f"Crate box{each}x weighs {7000 + each} grams." for each in pair)
        passage = f"{facts} " + f"Shelf{pair[0]} was dusted and then checked again. " * 12
        rows.append(
            {"question": f"What does crate box{number}x weigh?", "answer": str(7000 + number), "context": passage}
        )
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, rows)))


def weigh(prompt, _):
    found = re.search(rf"Crate {re.findall(r'crate (.+) weigh', prompt)[-1]} weighs (\d+)", prompt)
    return found[1] if found else "No idea."


def spec(**options):
    return harness.Spec(**{"model": "sim", "task": "qa", "questions": "questions.jsonl", "pack": True} | options)


def prompts(**options):
    experiment = Experiment(spec(**options))
    return [experiment.build(point) for point in experiment.plan.points(Progress()) if point.depth is not None]


@SIZES
def test_every_question_comes_to_every_depth_and_has_its_answer_once(size):
    all_trials = prompts(**size)
    assert set(Counter(trial.point.item for trial in all_trials).values()) == {5}
    for trial in all_trials:
        assert trial.text.count(trial.truth.answers[0]) == 1
        assert trial.actual_depth == pytest.approx(trial.point.depth, abs=0.06)
        assert trial.text.count("Document [") == 12 if "documents" in size else 1960 <= trial.prompt_tokens <= 2000
    assert len({trial.text[: trial.shared_prefix] for trial in all_trials}) <= len(all_trials) / 4


@SIZES
def test_more_trials_leave_the_earlier_prompts_as_they_were(size):
    assert {trial.sha256 for trial in prompts(trials=7, **size)} < {trial.sha256 for trial in prompts(**size)}


@SIZES
@pytest.mark.slow
def test_the_server_reads_far_less(server, size):
    read = {}
    for pack in (False, True):
        OneSlot(server, weigh)
        run = harness.run(spec(model="openai:m", base_url=server.url, pack=pack, concurrency=1, out=f"{pack}", **size))
        assert (run.scored, run.accuracy) == (200, 1)
        read[pack] = sum(record["input_tokens"] - record["cached_tokens"] for record in trials(run.path))
    assert read[True] < 0.45 * read[False]


def test_a_gate_takes_packed_questions():
    options = {"task": "qa", "questions": "questions.jsonl", "pack": True, "documents": "12"}
    assert harness.gate("sim:floor=1", "sim:floor=0,tau=0.01", **options).verdict == "regression"


def test_evidence_that_does_not_fit_together_is_refused():
    with pytest.raises(harness.InputError, match="fewer `depths`"):
        harness.forecast(spec(lengths="400"))
