"""Scoring a run again changes all of its scores, or none."""

import threading
from pathlib import Path

import pytest

import harness
from tests import reader
from tests.conftest import measure, trials
from tests.processes import Process


def test_an_interrupted_rescore_changes_nothing():
    measure()
    before = {name: Path("run", name).read_bytes() for name in ("run.json", "trials.jsonl")}
    Path("slow.py").write_text(
        "import itertools, pathlib, time\ncalls = itertools.count()\n"
        "def score(question, answers, reply):\n"
        "    if next(calls) > 4:\n        pathlib.Path('busy').touch()\n        time.sleep(60)\n    return False"
    )
    with Process("rescore run --scorer python:slow:score") as process:
        process.wait_until(Path("busy").exists)
        process.send(2)
        assert process.wait() == 130
    assert before == {name: Path("run", name).read_bytes() for name in before}


@pytest.mark.parametrize(("renames", "scorer"), [(1, None), (2, "python:never:score")])
def test_a_kill_while_new_scores_are_stored_leaves_one_scorers_results(monkeypatch, renames, scorer):
    measure(model=reader.perfect)
    Path("never.py").write_text("def score(question, answers, reply): return 0.5")
    real, allowed = Path.replace, threading.Semaphore(renames)

    def replace(path, target):
        if not allowed.acquire(blocking=False):
            raise KeyboardInterrupt
        return real(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        harness.rescore("run", "python:never:score")
    assert harness.like("run").scorer == scorer
    assert {record["score"] for record in trials()} == {0.5 if scorer else 1}
    assert measure(model=reader.perfect).accuracy == (0.5 if scorer else 1)


def test_rescore_does_not_guess_among_the_scorers_of_several_tasks():
    Path("strict.py").write_text(
        "from harness.tasks.synthetic.needle import Needle\n"
        "class Strict(Needle):\n"
        "    name, scorer = 'strict', 'exact'\n"
    )
    measure(task="python:strict:Strict,needle")
    with pytest.raises(harness.InputError, match="different scorers"):
        harness.rescore("run")


def test_misses_that_another_scorer_makes_are_not_called_unchecked():
    run = harness.run(lambda prompt: f"It is {reader.perfect(prompt)}", lengths=300, trials=2)
    assert harness.rescore(run, "exact") > 0
    assert "ruled out" not in " ".join(harness.fit(run.path).health.warnings)
