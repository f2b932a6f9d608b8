"""What the second release did with a gate, an audit, a study, a judge and a published set."""

import json
from pathlib import Path

from tests import published_rows
from tests.golden import cases

RELEASE = cases.HERE / "c97adb2"
COMMANDS = (*cases.COMMANDS, "gate", "audit")

GRID = "--lengths 200 --depths 0,50,100 --chunk-tokens 10"
WIDE_MARGINS = "--margin 40 --slice-margin 60"
# Each makes the folder that it is listed under. All are simulated, so any release gives the same replies.
MEASURING = {
    "gate-pass": f"gate --model sim:floor=1 --model sim:floor=1 --label old --label new {GRID} {WIDE_MARGINS}",
    "gate-regression": f"gate --model sim:floor=1 --model sim:tau=0.01,floor=0 {GRID}",
    "base": f"run --model sim {GRID} --trials 4",
    "gate-open": "gate base --model sim:seed=1",
    "study": "run --model sim:floor=1 --model sim:quality=0 --lengths 200,400 --depths 0,50 --trials 3 --price 1,2",
    "judged": "run --model sim --task qa --questions questions.csv --documents 3 --trials 3 --scorer judge --judge sim",
    "ruler": "run --model sim --task ruler --data ruler-data",
    "search": "limit --model sim:tau=0.01,floor=0 --depths 50 --min-length 200 --max-length 400",
}
# These were asked of a stand-in with a prefix cache, which has the fault that is named.
AUDIT = "audit --model openai:m --lengths 500 --depths 90 --concurrency 4 --margin 45 --base-url"
AUDITS = {"audit-pass": None, "audit-fault": "cached"}
READING = [
    "compare gate-pass/old gate-pass/new",
    "compare gate-regression/sim-floor-1 gate-regression/sim-tau-0.01-floor-0",
    "compare base gate-open",
    "report study",
    "report gate-pass",
    "fit gate-open",
    "fit judged",
    "fit ruler",
    "fit search",
    "fit audit-pass",
    "fit audit-fault",
]


def lay_out_inputs():
    cases.lay_out_inputs()
    for length in (4096, 8192):
        for task, outputs in {"niah_single_1": 1, "vt": 3}.items():
            rows = [published_rows.ruler_row(seed, outputs, length) for seed in range(3)]
            published_rows.write(Path("ruler-data", str(length), "data", task, "validation.jsonl"), rows)


def expected(name):
    return json.loads((RELEASE / f"{name}.json").read_text())
