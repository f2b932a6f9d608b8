import json
import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import harness
from benchmarks import gate as benchmark
from harness.core.trial import Point
from harness.plans.gate import Ceiling, GateState
from harness.plans.gate.review import GateTest
from harness.results.compare.slices import Margins
from harness.stats.boundaries import boundary, looks_up_to
from tests import reader
from tests.conftest import measure, records, spoilers, trials
from tests.replies import Say, error, perfect

SMALL = "--lengths 200 --depths 0,25,50,75,100"


def two_models(cli, server, options=""):
    models = f"--model openai:old --model openai:new --base-url {server.url}"
    return cli(f"gate {models} {SMALL} --out gate --json --no-report {options}")


def asked_of(server, model):
    return [call for call in server.calls if call.body["model"] == model]


def trials_by_depth(folder):
    return Counter(record["depth"] for record in trials(folder))


def test_a_large_drop_is_found_on_a_few_items(server, cli):
    server.behave = lambda call: perfect(call) if call.body["model"] == "old" else Say("?")
    result = two_models(cli, server, "--trials 50")
    assert (result.code, result.json["verdict"], result.json["sequential"]) == (1, "regression", True)
    assert len(asked_of(server, "old")) == len(asked_of(server, "new")) <= 6 + 5 * 10
    assert result.json["input_tokens"] == sum(call.tokens + 7 for call in server.calls)
    assert any("openai:new: With no filler at all" in warning for warning in spoilers(result))


@pytest.mark.slow
def test_a_slice_that_is_cleared_gets_no_more_trials():
    result = harness.gate("sim", {"model": "sim", "label": "new"}, lengths=200, margin=15, out="gate")
    assert result.verdict == "pass"
    assert trials_by_depth("gate/new") == trials_by_depth("gate/sim") == dict.fromkeys([0, 0.25, 0.5, 0.75, 1], 30)

    result = harness.gate("sim", {"model": "sim", "label": "new"}, lengths="200,250,300", out="wider")
    assert result.verdict == "pass"
    assert trials_by_depth("wider/new") == {0: 90, 0.25: 45, 0.5: 45, 0.75: 45, 1: 90}


@pytest.mark.slow
def test_the_overall_mean_weighs_cells_alike_and_compare_and_report_agree(cli):
    line = "gate --model sim:quality=0.9 --model sim:quality=0.9,seed=1 --lengths 200,250 --trials 100 --margin 10"
    gated = cli(f"{line} --out gate --json").json
    base, new = (harness.load(gated[side]).dropna(subset="depth") for side in ("base_run", "new_run"))
    assert new.groupby(["length", "depth"]).size().nunique() > 1
    means = [frame.groupby(["length", "depth"])["score"].mean().mean() for frame in (base, new)]
    assert gated["difference"]["estimate"] == pytest.approx(means[1] - means[0])

    compared = cli("compare --json", gated["base_run"], gated["new_run"]).json
    assert compared.items() <= gated.items()
    assert gated["reason"] in cli("report --markdown", gated["new_run"], gated["base_run"]).out.replace("\\", "")
    assert "stopped_by_a_gate" in [found.kind for found in harness.fit(gated["new_run"]).findings]
    assert "cannot allow for that" in cli("compare --unpaired", gated["base_run"], gated["new_run"]).out


@pytest.mark.slow
def test_a_stored_base_is_not_asked_and_its_end_is_inconclusive_until_the_advice_is_followed(server, cli):
    measure(server, model="openai:old", lengths=200, depths="0,50,100", trials=10, out="base")
    before, server.calls = Path("base/trials.jsonl").read_bytes(), []
    line = "gate base --model openai:new --price 1,1 --out new --json --no-report"
    assert "too small to pass" in cli(f"{line} --dry-run").json["warnings"][0]
    assert (server.calls, Path("new").exists()) == ([], False)

    result = cli(line)
    assert (result.code, asked_of(server, "old"), Path("base/trials.jsonl").read_bytes()) == (3, [], before)
    assert {key: record["prompt_sha256"] for key, record in records("new").items()} == {
        key: record["prompt_sha256"] for key, record in records("base").items()
    }
    needed = result.json["to_settle"]
    assert f"Raise the base to {needed['flags']}" in result.json["reason"]

    server.calls = []
    assert cli(f"run --like base --out base --no-report {needed['flags']}").code == 0
    assert cli(line).code == 0
    assert sum(call.tokens + 7 for call in server.calls) == pytest.approx(needed["input_tokens"], rel=0.05)


@pytest.mark.slow
def test_one_budget_covers_both_models_and_a_resume_ends_as_an_unbroken_gate_would(server, cli):
    stopped = two_models(cli, server, "--max-input-tokens 20k --price 2,0")
    assert (stopped.code, stopped.json["input_tokens"] <= 20_000) == (3, True)
    assert stopped.json["to_settle"]["cost"] == pytest.approx(
        2e-6 * stopped.json["to_settle"]["input_tokens"], rel=0.001
    )
    resumed = two_models(cli, server, stopped.json["to_settle"]["flags"])
    assert resumed.code == 0
    assert max(Counter((call.body["model"], call.prompt) for call in server.calls).values()) == 1
    assert two_models(cli, server).json["asked"] == 0
    assert two_models(cli, server, "--fresh").json["slices"] == resumed.json["slices"]


def test_each_family_keeps_the_cache_order(server):
    options = {"base_url": server.url, "lengths": 1100, "depths": "0,50,100", "concurrency": 1, "max_trials": 2}
    harness.gate("openai:old", "openai:new", out="gate", **options)
    assert [record["depth"] for record in trials("gate/openai-new")] == [1, 0.5, 0] * 2


@pytest.mark.slow
def test_trials_that_cannot_be_scored_never_pass_and_are_not_asked_to_the_ceiling(server, cli):
    overflow = error(400, "This model's maximum context length is 1000 tokens.", code="context_length_exceeded")
    server.behave = lambda call: overflow if call.body["model"] == "new" and call.tokens > 1000 else perfect(call)
    result = two_models(cli, server, "--lengths 200,1200 --trials 500")
    assert (result.code, "only 0% of the trials were scored" in result.json["reason"]) == (3, True)
    assert "openai:new: The window was too small" in spoilers(result)[0]
    assert max(trials_by_depth("gate/openai-old").values()) < 100


@pytest.mark.slow
def test_a_spec_file_may_name_the_two_models_and_a_dry_run_gives_both_cases(cli):
    Path("gate.toml").write_text(
        'lengths = 200\ntrials = 40\nmargin = 8\n[[models]]\nmodel = "sim"\n[[models]]\nmodel = "sim:floor=0"'
    )
    forecast = cli("gate gate.toml --dry-run --json").json
    assert forecast["if_worse"]["input_tokens"] < forecast["input_tokens"] < forecast["at_most"]["input_tokens"]
    assert forecast["at_most"]["trials"] == 2 * 5 * 120
    result = cli("gate gate.toml --markdown --out gate")
    assert (result.code, result.out.splitlines()[0]) == (1, "## ucurve: regression")
    assert Path("gate/report.html").exists()
    assert json.loads(Path("gate/sim/run.json").read_text())["plan"]["gate"]["margin"] == 0.08


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("base --model sim --seed 1", "--seed"),
        ("base --model sim --scorer exact", "--scorer"),
        ("base --model sim --lengths 300", "no scored trial"),
        ("base --model sim --lengths 200,300", "lacks 3 of these cells"),
        ("base --model sim --out base", "is the base"),
        ("base --model sim --margin 0", "--margin"),
        ("base --model sim --max-trials 0", "--max-trials"),
        ("missing --model sim", "not a run folder"),
        ("--model sim", "two models"),
        ("--model sim --model sim", "--label"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(cli, line, cause):
    measure(out="base", lengths=200, trials=1)
    result = cli("gate", *shlex.split(line))
    assert (result.code, cause in result.err, Path("runs").exists()) == (2, True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("base --lengths 200", "cannot pass: it leaves out 3 cells"),
        ("base --trials 5", "Give --max-trials 30"),
        ("base --max-trials 40 --slice-margin 10", "Raise the base to --trials 80"),
        ("gate/sim", "Measure a new base with `ucurve run`"),
    ],
)
def test_a_gate_that_cannot_pass_says_so_first_with_the_right_cure(cli, options, words):
    measure(out="base", lengths="200,250", trials=40, max_cost=9, price="1,1")
    harness.gate("sim", "sim:floor=0", lengths=200, max_trials=3, out="gate")
    assert words in cli(f"gate {options} --model sim:seed=1 --dry-run --json").json["warnings"][0]


@pytest.mark.slow
def test_a_file_of_questions_is_the_ceiling(cli):
    questions = [
        {"question": f"Who keeps lock {n}?", "answer": f"Keeper{n}", "passage": f"Keeper{n} keeps lock {n}."}
        for n in range(12)
    ]
    Path("q.jsonl").write_text("\n".join(map(json.dumps, questions)))
    line = "gate --model sim --model sim --label a --label b --task qa --questions q.jsonl --documents 3 --out gate"
    result = cli(f"{line} --json --no-report")
    assert (result.code, set(trials_by_depth("gate/b").values())) == (3, {12})
    assert "must have that many questions" in result.json["reason"]


@pytest.mark.slow
def test_compare_advises_enough_trials_and_not_twice_as_many():
    def compared(items):
        for out in ("base", "new"):
            measure(model=reader.perfect, lengths=200, depths="0,100", trials=items, price="1,0", out=out)
        return harness.compare("base", "new")

    needed = compared(10).to_settle
    assert (needed.flags, needed.more_trials) == (f"--trials {needed.trials}", 2 * (needed.trials - 10))
    assert needed.input_tokens == pytest.approx(2 * 200 * needed.more_trials, rel=0.05)
    assert needed.cost == pytest.approx(needed.input_tokens / 1e6)
    assert [compared(items).verdict for items in (needed.trials * 3 // 4, needed.trials)] == ["inconclusive", "pass"]


@pytest.mark.parametrize("midpoint", [4, 30])
def test_the_boundaries_use_no_more_than_their_chance_and_most_of_it(midpoint):
    looks = tuple(looks_up_to(500))
    steps = np.random.default_rng(0).normal(size=(100_000, len(looks))) * np.sqrt(np.diff((0, *looks)))
    limits = [boundary(looks[: count + 1], midpoint, 0.025) for count in range(len(looks))]
    assert (steps.cumsum(axis=1) / np.sqrt(looks) > limits).any(axis=1).mean() == pytest.approx(0.0245, abs=0.0015)


@pytest.mark.slow
def test_quick_error_rates_when_an_items_trials_flip_together():
    def rate(case, verdict):
        return fmean(benchmark.one_gate(case, 0.1, 0.5, seed)[0] == verdict for seed in range(30))

    assert rate("Equal", "pass") >= 0.9
    assert rate("5 points worse everywhere, which is `--margin`", "pass") <= 0.07


def test_a_gate_keeps_its_error_rates():
    """With dice for the models. A drop of exactly the margin may seldom pass, and an equal model is seldom blamed."""
    cells = {Point("needle", None, 1000, "tokens", depth, 0): 150 for depth in (0, 0.5, 1)}
    gate = GateState(margin=0.05, slice_margin=0.2, ceilings=Ceiling.listed(cells), asks_both=True)

    def rate(lost, gained, ends):
        tables = np.random.default_rng(0).choice([-1.0, 0, 1], (300, 3, 150), p=[lost, 1 - lost - gained, gained])
        return fmean(ends(GateTest(gate, Margins(), False).run_on(table).judgement) for table in tables)

    assert rate(0.1, 0.05, lambda judgement: judgement.cleared.all()) <= 0.04
    assert rate(0.1, 0.1, lambda judgement: judgement.regressed.any()) <= 0.06
    assert rate(0.01, 0.01, lambda judgement: judgement.cleared.all()) >= 0.9


def test_a_gates_interval_is_wider_than_that_of_one_look_at_the_same_trials(cli):
    options = {"lengths": 200, "depths": "0,50,100", "chunk_tokens": 10}
    gated = harness.gate("sim", "sim:seed=1", max_trials=15, out="gate", **options)
    runs = [measure(model=model, trials=15, out=model[-1], **options) for model in ("sim", "sim:seed=1")]
    once = harness.compare(*runs)
    assert gated.difference.estimate == pytest.approx(once.difference.estimate)
    assert gated.difference.low < once.difference.low < once.difference.high < gated.difference.high
