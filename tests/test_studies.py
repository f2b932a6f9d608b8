"""Several models under one command, and their ranking."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import harness
from harness.core.chart import Style
from harness.report.terminal import print_table
from tests import reader
from tests.conftest import books, drawn, measure, records
from tests.replies import Say, error, perfect

SMALL = "--lengths 300 --depths 0,50,100 --trials 2 --no-report"
DEPTHS = [0, 0.5, 1]


def flat(model, accuracy, lengths=(1000, 4000), items=20, **columns):
    trials = drawn(lambda _, depth: accuracy + 0 * depth, lengths, DEPTHS, items, model=model, **columns)
    return trials.assign(prompt_sha256="the same")


def ranked(*frames, **options):
    return {row["model"]: row for row in harness.rank(pd.concat(frames), **options).to_dict()["ranking"]}


def test_a_study_asks_each_model_the_same_and_resumes(server, cli):
    server.behave = lambda call: perfect(call) if call.body["model"] == "good" else Say("?")
    command = f"run --model openai:bad --model anthropic:good --base-url {server.url} --price 1,1 --price 3,3 {SMALL}"
    forecast = cli(f"{command} --dry-run --json").json
    result = cli(f"{command} --trials 6 --out study --json")
    best, worst = result.json["ranking"]
    assert (forecast["trials"], result.code, result.json["asked"]) == (12, 0, 48)
    assert (best["model"], best["rank"], best["tied_with"], worst["rank"]) == ("anthropic:good", 1, [], 2)
    assert best["cost_per_call"] == pytest.approx(3 * worst["cost_per_call"])
    assert 0 < best["latency_p50"] <= best["latency_p95"]
    assert (best["effective_length"]["estimate"], worst["effective_length"]["estimate"]) == (300, None)
    assert harness.compare("study/openai-bad", "study/anthropic-good").paired

    again = cli(f"run --model sim --model sim:quality=0 {SMALL} --json")
    more = cli(f"run --model sim:quality=1 --model sim:quality=0 --model sim {SMALL} --json")
    assert (more.json["path"], more.json["asked"]) == (again.json["path"], again.json["asked"] / 2)


@pytest.mark.slow
def test_one_models_failure_does_not_stop_the_rest(server, cli):
    server.behave = lambda call: error(401, "No") if call.body["model"] == "b" else perfect(call)
    command = (
        f"run --model openai:a --model openai:b --model openai:c --base-url {server.url} {SMALL} --out study --json"
    )
    result = cli(command)
    assert (result.code, [row["model"] for row in result.json["ranking"]]) == (3, ["openai:a", "openai:c"])
    assert result.json["findings"][0]["text"].startswith("openai:b failed")
    server.behave = perfect
    resumed = cli(command)
    assert (resumed.code, len(resumed.json["ranking"]), resumed.json["asked"]) == (0, 3, 12)


@pytest.mark.slow
def test_one_budget_covers_all_the_models_and_every_resume(cli):
    command = f"run --model sim --model sim:quality=0 --model sim:quality=1 {SMALL} --out study --max-input-tokens"
    for cap in (6000, 6000, 9000):
        assert cli(command, cap).code == 3
        assert 0.8 * cap < sum(books(folder).input_tokens for folder in Path("study").iterdir()) <= cap
    assert cli(command, 14_000).code == 0


@pytest.mark.slow
def test_models_in_a_spec_file_have_their_own_options(server, cli):
    Path("study.toml").write_text(
        f"""lengths = [300]
        trials = 1
        model = "openai:m"
        [[models]]
        label = "q8"
        base-url = "{server.url}"
        param = {{ top_p = 0.5 }}
        [[models]]
        model = "sim"
        price = [1, 2]
        """
    )
    result = cli("run study.toml --trials 2 --out study --no-report --json")
    assert {(row["model"], row["label"]) for row in result.json["ranking"]} == {("openai:m", "q8"), ("sim", None)}
    assert {call.body["top_p"] for call in server.calls} == {0.5}
    assert len(records("study/q8")) == len(records("study/sim")) == 16
    assert harness.study("study.toml", trials=2, out="study").complete
    assert cli("run study.toml --model sim --out one --no-report --json").json["planned"] == 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --model sim --model sim", "twice"),
        ("run --model sim --model sim:quality=0 --model sim:quality=1 --label a --label b", "2 times for 3 models"),
        ("run --model sim --model sim:quality=0 --tokenizer server", "one tokenizer"),
        ("run --model sim --model sim:qualty=0", "no setting"),
        ("run --model sim --model sim:quality=0 --max-cost 1", "needs a price"),
        ("run seeds.toml", "same --seed"),
        ("run judges.toml", "same --judge"),
        ("run list.toml", "[[models]]"),
    ],
)
def test_a_wrong_study_is_refused_before_anything_is_asked(cli, line, cause):
    Path("seeds.toml").write_text('[[models]]\nmodel = "sim"\n[[models]]\nmodel = "sim:quality=0"\nseed = 1')
    judged = '[[models]]\nmodel = "sim:quality={0}"\njudge = "sim:seed={0}"\n'
    Path("judges.toml").write_text('scorer = "judge"\n' + judged.format(0) + judged.format(1))
    Path("list.toml").write_text("models = 3")
    result = cli(line)
    assert (result.code, cause in result.err, Path("runs").exists()) == (2, True, False)


@pytest.mark.slow
def test_fresh_sets_every_run_aside_and_the_report_leaves_those_out(cli):
    command = f"run --model sim --model sim --label a --label b {SMALL} --out study --json"
    assert cli(command).json["asked"] == cli(f"{command} --fresh").json["asked"]
    assert len(list(Path("study").glob("*/run.json"))) == 4
    assert sorted(row.label for row in harness.rank("study").standings) == ["a", "b"]
    assert "ucurve report" in cli("fit study").err


@pytest.mark.slow
def test_functions_make_a_study():
    study = harness.study([reader.perfect, {"model": lambda prompt: "?", "label": "mute"}], lengths=300, out="study")
    assert [(row.label, row.accuracy.estimate) for row in harness.rank(study).standings] == [(None, 1), ("mute", 0)]


def test_a_small_window_is_marked_and_cannot_win_by_skipping_the_hard_cells():
    def recall(length, depth):
        return np.where(length > 1000, 0.3, 1.1)

    wide = drawn(recall, [1000, 4000], DEPTHS, 40, model="wide")
    narrow = flat("narrow", 0.8, items=40)
    narrow.loc[narrow["length"] > 1000, ["score", "outcome"]] = [None, "overflow"]
    rows = ranked(wide, narrow)
    assert wide["score"].mean() < narrow["score"].mean()
    assert (rows["wide"]["rank"], rows["wide"]["accuracy"]["estimate"]) == (1, 1)
    assert (rows["narrow"]["window_too_small"], rows["narrow"]["by_length"][1]["state"]) == (True, "too long")
    assert rows["wide"]["by_length"][1]["accuracy"]["estimate"] < 0.5


@pytest.mark.slow
def test_tasks_weigh_alike_and_the_shortest_of_their_lengths_counts():
    many = flat("m", 1.1, lengths=[1000, 2000, 4000], items=50)
    few = drawn(lambda length, _: np.where(length > 1000, 0, 1.1), [1000, 4000], DEPTHS, 10, model="m", task="chain")
    row = ranked(many, few, many.assign(model="other"), few.assign(model="other"))["m"]
    assert (row["accuracy"]["estimate"], row["effective_length"]["estimate"]) == (0.75, 1000)


@pytest.mark.slow
def test_the_threshold_is_absolute():
    frames = flat("poor", 0.47, items=60), flat("good", 0.97, items=60)
    assert [row["effective_length"]["estimate"] for row in ranked(*frames).values()] == [4000, None]
    assert ranked(*frames, threshold=0.3)["poor"]["effective_length"]["estimate"] == 4000


@pytest.mark.slow
def test_pairing_tells_apart_what_the_intervals_alone_cannot():
    better, worse = flat("better", 0.58, items=40), flat("worse", 0.5, items=40)
    assert ranked(better, worse)["better"]["tied_with"] == []
    assert ranked(better, worse.assign(prompt_sha256="others"))["better"]["tied_with"] == ["worse"]


@pytest.mark.slow
def test_equal_models_are_seldom_told_apart_however_many_there_are():
    def is_all_tied(study):
        rows = ranked(*(flat(f"m{n}", 0.6, lengths=[1000], seed=10 * study + n) for n in range(6)))
        return all(len(row["tied_with"]) == 5 for row in rows.values())

    assert sum(map(is_all_tied, range(20))) >= 18


@pytest.mark.slow
def test_two_runs_in_folders_of_one_name_get_compares_verdict(cli):
    for side, model in (("old", reader.perfect), ("new", lambda prompt: "?")):
        measure(model=model, lengths=300, trials=8, out=f"{side}/run")
    document = cli("report old/run new/run --json").json
    answers = [found["kind"] for found in document["findings"] if found["stage"] == "answer"]
    assert (document["verdict"], answers[0]) == ("regression", "verdict")
    assert set(pd.read_csv("runs/report/cells.csv")["source"]) == {"old/run", "new/run"}
    assert json.loads(json.dumps(harness.compare("old/run", "new/run").to_dict()))["base"] == "old/run"


@pytest.mark.slow
def test_two_runs_of_one_model_have_two_names():
    runs = [measure(lengths=300, seed=seed, out=f"{seed}/run") for seed in (0, 1)]
    assert sorted(row.name for row in harness.rank(*runs).standings) == ["sim in 0/run", "sim in 1/run"]


@pytest.mark.slow
def test_searches_are_ranked_by_their_length(cli):
    models = "--model sim:floor=0 --model sim:floor=1"
    result = cli(f"limit {models} --min-length 200 --max-length 1k --precision 0.5 --no-report --json")
    assert result.json["threshold"] == 0.856
    assert result.json["ranked_by"] == "effective_length"
    assert [row["model"] for row in result.json["ranking"]] == ["sim:floor=1", "sim:floor=0"]


@pytest.mark.slow
def test_twenty_models_are_all_drawn_and_can_be_told_apart():
    fit = harness.fit(pd.concat(flat(f"m{n}", n / 20 + 0.02, items=5) for n in range(20)))
    page = harness.write_report(fit, out="report").read_text()
    assert page.count('<details class="model">') == len(list(Path("report").glob("heatmap-*.png"))) == 20
    assert len({(style.colour, style.marker) for style in map(Style.numbered, range(56))}) == 56


def test_a_narrow_terminal_breaks_no_number_of_the_ranking():
    lengths = (4000, 16_000, 32_000, 64_000)
    ranking = harness.rank(pd.concat([flat("large", 0.9, lengths, cost=0.087), flat("small", 0.6, lengths, cost=0.1)]))
    table, screen = ranking.tables[0], io.StringIO()
    print_table(Console(file=screen, width=60), table)
    words = [word for row in (table.header, *table.rows) for cell in row for word in cell.split()]
    assert set(words) <= set(screen.getvalue().split())
    assert screen.getvalue().count("large") == 2


def test_a_label_like_the_name_of_a_set_aside_folder_is_not_paid_for_twice():
    models = [{"model": "sim", "label": "v1.before fix"}, "sim:quality=0"]
    harness.study(models, lengths=300, trials=1, out="study")
    assert [run.asked for run in harness.study(models, lengths=300, trials=1, out="study").runs] == [0, 0]


def test_a_no_to_the_revised_cost_stops_the_whole_study(server):
    class Refusing(harness.Observer):
        def revised(self, forecast):
            raise harness.MeasurementError("No.")

    with pytest.raises(harness.MeasurementError, match="No"):
        harness.study(["openai:a", "openai:b"], base_url=server.url, lengths=300, trials=1, observer=Refusing())
    assert {call.body["model"] for call in server.calls} == {"a"}


def test_a_search_is_not_ranked_against_lengths_in_pairs():
    search = harness.run(harness.Spec(model="sim:floor=1", task="kv", max_length=2000, trials=20))
    grid = harness.run(harness.Spec(model="sim", task="kv", pairs=20, trials=1))
    ranking = harness.rank(search, grid)
    assert not ranking.standings and "units_differ" in [found.kind for found in ranking.findings]
