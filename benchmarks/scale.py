"""Time and memory at full size, on simulated runs. LIU_DATA names a clone of Liu et al.'s repository."""

import os
import tempfile
from pathlib import Path

import harness
from benchmarks.common import UCURVE, cost_of, print_table

GRID = "--model sim --lengths 200,300,400,500,600 --chunk-tokens 10 --depths 0,10,20,30,40,60,70,80,90,100"
FIVE_MODELS = " ".join(f"--model sim:quality=0.{tenths} --price {tenths},10" for tenths in (1, 3, 5, 7, 9))
STUDY = f"{FIVE_MODELS} --task needle,paraphrase,chain --lengths 1k,2k,4k,8k --chunk-tokens 100 --trials 20"
REPORTS = [
    ("1,000 trials", f"{GRID} --trials 20"),
    ("100,000 trials", f"{GRID} --trials 2000"),
    ("five models on three tasks, 6,000 trials", STUDY),
]


def report_rows():
    for case, options in REPORTS:
        with tempfile.TemporaryDirectory() as folder:
            cost_of([*UCURVE, *f"run --no-report --out run {options}".split()], folder)
            cost = min(cost_of([*UCURVE, "report", "run"], folder) for _ in range(3))
        measured = f"{cost.wall:.1f} s, {cost.megabytes:.0f} MB"
        yield [f"Fit and report, {case}", measured]


def question_rows(questions):
    with tempfile.TemporaryDirectory() as folder:
        options = "run --model sim --task qa --documents 30 --positions 0,4,9,14,19,24,29 --out run --questions"
        cost = cost_of([*UCURVE, *options.split(), questions], folder)
        measured = f"{cost.wall:.0f} s, {cost.megabytes:.0f} MB"
        yield ["2,655 questions × 7 positions of 30 documents", measured]
        run = harness.run(
            harness.Spec(model="sim", task="rag", questions=questions, documents=20, trials=500, out=f"{folder}/rag")
        )
        (lead,) = (arm.against_shuffled for arm in harness.fit(run).retrieval.arms if arm.arrangement == "edges-first")
    measured = f"{lead.estimate * 100:+.0f} points ({lead.low * 100:+.0f} to {lead.high * 100:+.0f})"
    yield ["Edges-first against shuffled, 500 questions, k = 20", measured]


def rows():
    yield from report_rows()
    if "LIU_DATA" in os.environ:
        yield from question_rows(Path(os.environ["LIU_DATA"], "qa_data/nq-open-oracle.jsonl.gz").resolve())
    else:
        yield ["The 30-document experiment", "not run: needs LIU_DATA"]


if __name__ == "__main__":
    print_table("At full size (simulated)", ["Case", "Measured"], rows())
