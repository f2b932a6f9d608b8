"""Exit 1 is a regression and nothing else, and nothing that ucurve did not write is overwritten."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from tests.conftest import ROOT, UCURVE, measure

SMALL = "--lengths 300 --depths 50 --trials 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["compare run run --margin 50 --slice-margin 90", f"run --model sim {SMALL} --out new"]
)
def test_the_work_is_finished_when_standard_output_is_a_closed_pipe(line):
    measure(trials=10)
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run([*UCURVE, *line.split()], stdout=writing, stderr=writing).returncode == 0
    assert Path("new/report.html").exists() == line.startswith("run")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "openai:m", "--base-url", "http://127.0.0.1:1/\rv1"], "control character"),
        (["--model", "sim", "--out", "~no-such-user-here"], "home folder"),
        (["--model", "sim", "--haystack", "~no-such-user-here"], "home folder"),
        (["dated.toml"], "such as a date"),
        (["--model", "python:quitter:answer"], "SystemExit"),
    ],
)
def test_odd_input_gets_a_line_that_names_the_cause(cli, arguments, cause):
    Path("dated.toml").write_text('model = "sim"\n[param]\nsince = 2026-01-01')
    Path("quitter.py").write_text("raise SystemExit(1)")
    result = cli("run", *arguments)
    assert (result.code, cause in result.err) == (2, True)


def test_an_address_from_a_windows_file_works(server, cli):
    assert cli(f"run --model openai:m {SMALL} --no-report --base-url", f"{server.url}\r").code == 0


@pytest.mark.parametrize(("statement", "cause"), [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(1)", "plug-in")])
def test_an_unforeseen_error_exits_3(cli, statement, cause):
    task = "from harness.tasks import PlantedTask\nclass Bad(PlantedTask):\n    def puzzle(self, draw, item):\n        "
    Path("bad.py").write_text(task + statement)
    result = cli("run --model sim --task python:bad:Bad")
    assert (result.code, cause in result.err, "Traceback" in result.err) == (3, True, False)


def test_a_shard_with_no_trials_cannot_miss_the_gate(cli):
    result = cli(f"run --model sim {SMALL} --shard 2/2 --min-accuracy 0.9 --no-report")
    assert (result.code, "no trials" in result.err) == (3, True)


@pytest.mark.slow
def test_a_report_overwrites_only_an_earlier_report(cli):
    table = "depth,trials,hits\n0,10,9\n100,10,8\n"
    Path("cells.csv").write_text(table)
    assert (cli("report cells.csv --out .").code, Path("cells.csv").read_text()) == (0, table)
    shutil.copy("cells.csv", "other.csv")
    refusal = cli("report other.csv --out .")
    assert (refusal.code, "cells.csv exists" in refusal.err, Path("cells.csv").read_text()) == (2, True, table)
    assert (cli("simulate --no-open --out other.csv").code, Path("other.csv").read_text()) == (2, table)


def test_a_report_of_the_first_release_is_replaced():
    shutil.copytree(ROOT / "runs/example-135m", "run", ignore=shutil.ignore_patterns(".*"))
    Path("run/report.html").write_text('<div id="chunk-row"></div>')
    for name in ("cells.csv", "curves-2.png", "mine.png"):
        Path("run", name).write_text("old")
    harness.write_report(harness.fit("run"), out="run")
    assert Path("run/cells.csv").read_text() != "old"
    assert (Path("run/curves-2.png").exists(), Path("run/mine.png").exists()) == (False, True)
