import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from tests import reader
from tests.conftest import drawn, measure, records, spoilers
from tests.replies import Say, perfect

GRID = {"lengths": "200,400", "depths": "0,25,50,75,100", "trials": 30}


def rewritten(out, score=lambda record: record["score"], served_model="test"):
    """A copy of the run in base, as another model would have answered it."""
    Path(out).mkdir()
    shutil.copy("base/run.json", out)
    with Path(out, "trials.jsonl").open("w") as file:
        for record in records("base").values():
            outcome = {1: "hit", 0: "miss", None: "error"}[score(record)]
            print(
                json.dumps(record | {"score": score(record), "outcome": outcome, "served_model": served_model}),
                file=file,
            )


@pytest.mark.slow
def test_the_three_verdicts(cli):
    measure(model=lambda prompt: harness.Reply(reader.perfect(prompt), served_model="test"), out="base", **GRID)
    rewritten("same", served_model="renamed")
    same = cli("compare base same --json")
    assert (same.code, same.json["verdict"], same.json["difference"]["estimate"]) == (0, "pass", 0)
    assert same.json["difference"]["low"] == pytest.approx(-0.0126, abs=0.001)
    assert "cannot be ruled out" in same.json["reason"]

    rewritten("worse", lambda record: 0 if (record["length"], record["depth"]) == (400, 0.5) else record["score"])
    worse = cli("compare base worse --margin 15 --json")
    assert (worse.code, worse.json["verdict"]) == (1, "regression")
    assert "length 400, middle" in [part["name"] for part in worse.json["slices"] if part["regression"]]
    assert all(flip["id"].startswith("needle-400-d50") for flip in worse.json["flipped"])
    assert "same model" in spoilers(worse)[0]
    assert harness.compare("worse", "base").verdict == "pass"
    assert "| overall | 300 | 100% |" in cli("compare base worse --markdown").out

    rewritten("unscored", lambda record: None if record["length"] == 400 else record["score"])
    assert harness.compare("base", "unscored").verdict == "inconclusive"


def test_twenty_trials_with_no_difference_are_inconclusive(cli):
    for out in ("base", "new"):
        measure(out=out, depths="0,100", trials=10)
    result = cli("compare base new")
    assert result.code == 3
    assert "could have shown is about 16 points" in result.out
    assert "more trials" in result.out


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "--seed"),
        ({"scorer": "exact"}, "--scorer"),
        ({"pack": True}, "--pack"),
    ],
)
def test_different_tests_are_compared_only_unpaired(cli, change, named):
    measure(out="base")
    measure(out="new", **change)
    for flags in ("", "--vary prompt"):
        refusal = cli(f"compare base new {flags}")
        assert (refusal.code, named in refusal.err) == (2, True)
    assert harness.compare("base", "new", unpaired=True).verdict == "inconclusive"


@pytest.mark.slow
def test_runs_are_compared_on_the_cells_that_they_share_and_cannot_pass_on_a_part(cli):
    shared = {"model": reader.perfect, "depths": 50, "trials": 80}
    measure(out="base", lengths="200,300", **shared)
    measure(out="new", lengths="200", **shared)
    result = cli("compare base new --json")
    assert (result.code, result.json["paired"], result.json["slices"][0]["cleared"]) == (3, True, True)
    assert result.json["left_out"] == [
        {"task": "needle", "length": 300, "depth": 0.5, "unit": "tokens", "only_in": "base"}
    ]
    assert "1 cell of needle at 300 tokens" in cli("compare base new").out

    rewritten("worse", lambda record: 0)
    assert harness.compare("new", "worse").verdict == "regression"
    measure(out="apart", lengths=400, **shared | {"trials": 1})
    assert "share no cell" in cli("compare base apart").err


@pytest.mark.slow
def test_markdown_names_both_models_and_shows_what_flipped(server, cli):
    server.behave = lambda call: perfect(call) if call.body["model"] == "old" else Say("No | idea\n@all")
    for name in ("old", "new"):
        measure(server, model=f"openai:{name}", trials=8, out=f"run-{len(server.calls)}")
    markdown = cli("compare run-0 run-30 --markdown").out
    assert "openai:new against openai:old: REGRESSION" in markdown
    assert "| 476931 | 476931 (right) | No \\| idea \\@all (wrong) |" in markdown
    assert not re.search(r"\| +–? *\|", markdown)


def test_a_change_of_prompt_is_paired_by_item(server, cli):
    server.behave = lambda call: perfect(call) if call.prompt.count("Question:") == 2 else Say("?")
    measure(server, out="base", trials=10)
    measure(server, out="new", trials=10, question_at="both")
    assert "--vary prompt" in cli("compare base new").err
    result = cli("compare base new --vary prompt --json")
    assert (result.json["paired"], result.json["difference"]["estimate"]) == (True, 1)


def test_conditions_are_not_multiplied_when_runs_are_compared_unpaired():
    def run(seed):
        arms = [drawn(lambda _, d: 0.7 + 0 * d, [1000], [0, 0.5, 1], 10, seed=seed, condition=name) for name in "abc"]
        return pd.concat(arms)

    comparison = harness.compare(run(0), run(1), unpaired=True)
    assert comparison.slices[0].trials == 90
    assert len([change for change in comparison.changes if change.name.endswith("quality")]) == 3


def test_audits_are_not_paired():
    audits = [harness.audit("sim", lengths=300, trials=1, out=name).path for name in "ab"]
    with pytest.raises(harness.InputError, match="several conditions"):
        harness.compare(*audits)


@pytest.mark.parametrize(("unscored", "verdict"), [(5, "pass"), (6, "inconclusive")])
def test_a_pass_needs_95_of_a_lengths_100_trials(unscored, verdict):
    measure(model="sim:floor=1", out="base", lengths=200, depths=50, trials=100)
    rewritten("new", lambda record: None if record["depth"] and record["item"] < unscored else record["score"])
    assert harness.compare("base", "new").verdict == verdict
    assert harness.fit("new").health.complete == (verdict == "pass")


@pytest.mark.parametrize("unpaired", [False, True])
def test_misses_that_share_an_item_count_for_less_than_as_many_apart(unpaired):
    """Each new run loses 20 of 200 trials: all those of two items, or one of each of twenty."""
    measure(model="sim:floor=1", out="base", lengths=200, depths=list(range(5, 100, 10)), trials=20)
    rewritten("together", lambda record: int(record["item"] >= 2))
    rewritten("apart", lambda record: int(int(10 * (record["depth"] or 0)) != record["item"] % 10))
    together, apart = (harness.compare("base", new, unpaired=unpaired) for new in ("together", "apart"))
    assert together.difference.estimate == apart.difference.estimate == pytest.approx(-0.1)
    assert together.difference.low < apart.difference.low - 0.05
    assert together.difference.high > apart.difference.high + 0.02
    if not unpaired:
        assert (together.verdict, apart.verdict) == ("inconclusive", "regression")
