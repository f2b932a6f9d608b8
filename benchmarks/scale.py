"""Time and memory at full size, on simulated runs. LIU_DATA names a clone of Liu et al.'s repository."""

import os
import tempfile
from pathlib import Path

import harness
from benchmarks.common import UCURVE, cost_of, met, print_table


def report_rows():
    for items, seconds in ((20, 6), (2000, 30)):
        with tempfile.TemporaryDirectory() as folder:
            grid = "--lengths 200,300,400,500,600 --chunk-tokens 10 --depths 0,10,20,30,40,60,70,80,90,100"
            cost_of([*UCURVE, *f"run --model sim --no-report --out run {grid} --trials {items}".split()], folder)
            cost = cost_of([*UCURVE, "report", "run"], folder)
        measured = f"{cost.wall:.1f} s, {cost.megabytes:.0f} MB"
        target = "about 5 s" if items == 20 else "30 s, 1 GB"
        yield [
            f"Fit and report, {items * 50:,} trials",
            measured,
            target,
            met(cost.wall <= seconds and cost.megabytes < 1000),
        ]


def question_rows(questions):
    with tempfile.TemporaryDirectory() as folder:
        options = "run --model sim --task qa --documents 30 --positions 0,4,9,14,19,24,29 --out run --questions"
        cost = cost_of([*UCURVE, *options.split(), questions], folder)
        measured = f"{cost.wall:.0f} s, {cost.megabytes:.0f} MB"
        yield ["2,655 questions × 7 positions of 30 documents", measured, "500 MB", met(cost.megabytes <= 500)]
        run = harness.run(
            harness.Spec(model="sim", task="rag", questions=questions, documents=20, trials=500, out=f"{folder}/rag")
        )
        (lead,) = (arm.against_shuffled for arm in harness.fit(run).retrieval.arms if arm.arrangement == "edges-first")
    measured = f"{lead.estimate * 100:+.0f} points ({lead.low * 100:+.0f} to {lead.high * 100:+.0f})"
    yield ["Edges-first against shuffled, 500 questions, k = 20", measured, "ahead", met(lead.low > 0)]


def rows():
    yield from report_rows()
    if "LIU_DATA" in os.environ:
        yield from question_rows(Path(os.environ["LIU_DATA"], "qa_data/nq-open-oracle.jsonl.gz").resolve())
    else:
        yield ["The 30-document experiment", "not run: needs LIU_DATA", "", ""]


if __name__ == "__main__":
    print_table("At full size (simulated)", ["Case", "Measured", "Target", ""], rows())
