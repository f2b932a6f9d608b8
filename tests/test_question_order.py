"""--trials takes a sample of a sheet, and a stored run keeps its questions."""

import json
import re
from pathlib import Path

import pytest

import harness
from tests.conftest import trials

OPTIONS = {"task": "qa", "questions": "sorted.jsonl", "documents": 3, "depths": "50"}
EASY = 20


@pytest.fixture(autouse=True)
def sheet(isolated):
    rows = [
        {"question": f"What is the code of unit U{n}?", "answer": f"C{n}x", "passage": f"Unit U{n} has the code C{n}x."}
        for n in range(100)
    ]
    Path("sorted.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def knows_the_first_topic(prompt):
    number = int(re.search(r"code of unit U(\d+)", prompt)[1])
    return f"C{number}x" if number < EASY or "Document [2]" not in prompt else "No idea."


def asked(folder="run"):
    return {record["item"] for record in trials(folder)}


def test_the_sample_is_of_the_whole_sheet_and_grows():
    run = harness.run(knows_the_first_topic, trials=10, out="run", **OPTIONS)
    first = asked()
    assert (len(first), run.accuracy < 0.6, max(first) > 50) == (10, True, True)
    harness.run(knows_the_first_topic, trials=20, out="run", **OPTIONS)
    assert len(asked()) == 20 and first < asked()
    harness.run(knows_the_first_topic, trials=10, out="other", seed=1, **OPTIONS)
    assert asked("other") != first


def test_a_gate_that_stops_early_has_not_seen_only_the_first_topic():
    margins = {"margin": 30, "slice_margin": 60}
    assert harness.gate("sim:floor=1", knows_the_first_topic, **margins, **OPTIONS).verdict == "regression"


def test_a_released_run_keeps_the_first_rows(cli):
    line = "run --task qa --questions sorted.jsonl --documents 3 --depths 50 --no-report --model sim"
    cli(f"{line} --trials 5 --question-order file --out study/sim")
    manifest = json.loads(Path("study/sim/run.json").read_text())
    del manifest["spec"]["question_order"]
    manifest["given"].remove("question_order")
    Path("study/sim/run.json").write_text(json.dumps(manifest))

    cli(f"{line} --trials 8 --out study/sim")
    cli("gate study/sim --model sim:seed=1 --out new")
    cli(f"{line} --model sim:seed=2 --trials 8 --out study")
    assert asked("study/sim") == asked("study/sim-seed-2") == set(range(8)) >= asked("new") != set()
