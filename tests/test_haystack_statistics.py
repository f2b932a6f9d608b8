"""What is concluded from trials that share their haystacks: by a fit, a comparison, a gate and a search."""

import hashlib
import re
import shlex

import numpy as np
import pytest

import harness
from benchmarks import haystacks as simulated
from benchmarks.facts import STAND_IN
from harness.core.trial import ITEMS_A_HAYSTACK
from harness.stats.curves import simulator
from tests import reader
from tests.conftest import drawn, trials
from tests.one_slot import OneSlot

GATE = {"task": "facts", "lengths": "2k,6k", "depths": "0,50,100", "out": "gate"}


def kinds(review):
    return {found.kind: found for found in review.findings}


def haystacks_in(folder):
    return len({record["haystack"] for record in trials(folder)})


def test_a_default_run_determines_tau_on_little_reading_and_its_table_says_the_same():
    run = harness.run("sim:tau=0.08,floor=0.4", task="facts", out="run")
    fit = harness.fit(run)
    tau = kinds(fit)["tau_and_floor"].evidence["tau"]
    assert 0.04 <= tau.estimate <= 0.16
    assert tau.low <= 0.08 <= tau.high
    assert run.read_tokens < 300_000
    assert "rest on 12 haystacks" in kinds(fit)["rests_on"].text
    harness.write_report(fit, out="report")
    answers = [found.text for found in fit.findings if found.stage != "next_step"]
    for other in (harness.fit("report/cells.csv"), harness.fit(harness.load(run))):
        assert [found.text for found in other.findings if found.stage != "next_step"] == answers


@pytest.mark.slow
def test_more_haystacks_are_read_when_they_disagree_and_the_run_then_stays_as_it_is():
    options = {"task": "facts", "lengths": "16k"}
    harness.run("sim:tau=0.08", out="alike", **options)
    run = harness.run("sim:tau=0.08,correlation=0.6", out="unlike", **options)
    assert (haystacks_in("alike"), haystacks_in("unlike"), run.complete) == (12, 48, True)
    again = harness.run("sim:tau=0.08,correlation=0.6", out="unlike", **options)
    assert (again.asked, again.planned) == (0, run.planned)


@pytest.mark.parametrize("correlation", simulated.CORRELATIONS)
@pytest.mark.parametrize("haystacks", [1, 5])
def test_intervals_cover_with_few_haystacks(haystacks, correlation):
    covered = [simulated.one_interval(haystacks, correlation, seed) for seed in range(150)]
    assert np.mean(covered) >= 0.93


def test_one_haystack_gives_a_wide_interval_however_many_questions_it_has():
    run = harness.run("sim:floor=0.5,tau=0.01", task="facts", lengths="48k", depths="30,50,70", haystacks=1)
    accuracy = harness.fit(run).groups[0].curves[0].accuracy
    assert run.scored == 72
    assert accuracy.high - accuracy.low > 0.6


def test_a_fact_that_is_asked_again_is_not_another_fact():
    def width(depths):
        run = harness.run("sim:floor=0.5,tau=0.01", task="facts", lengths="1k", depths=depths, trials=30)
        accuracy = harness.fit(run).groups[0].curves[0].accuracy
        return accuracy.high - accuracy.low

    assert width("50,50.1,50.2,50.3,50.4,50.5") >= 0.95 * width("50")


def test_a_fact_at_two_lengths_counts_once_over_the_lengths():
    run = harness.run("sim", task="facts", lengths="2k,3k", depths="0,50", trials=10)
    cells = harness.fit(run).source.cells.groupby("depth")["worth_among_lengths"].mean()
    assert cells.to_dict() == {0: 0.5, 0.5: 1}


def test_a_gate_passes_an_equal_model_on_fifteen_haystacks_and_reads_little(server):
    slot = OneSlot(server)
    result = harness.gate("openai:a", "openai:b", base_url=server.url, margin=10, **GATE)
    assert result.verdict == "pass"
    assert kinds(result)["rests_on"].evidence["at_the_longest"] == 15
    assert result.read_tokens == sum(slot.read) < 2 * (15 * 6000 + 15 * 2000 + 15_000)
    assert harness.compare(*result.runs).verdict == "pass"


def test_a_gate_finds_a_drop_on_a_few_haystacks():
    result = harness.gate("sim:floor=1", "sim:floor=0.2,tau=0.01", **GATE | {"lengths": "16k", "depths": "25,50,75"})
    assert result.verdict == "regression"
    assert haystacks_in(result.runs[1].path) <= 4
    assert all(part.difference.high < 0 for part in result.slices if part.regression)


@pytest.mark.slow
def test_a_gate_does_not_pass_a_fault_that_spoils_one_haystack_in_five(server):
    def spoiling(call):
        is_spoiled = (
            call.model == "b" and not call.is_control and hashlib.md5(call.prompt[:200].encode()).digest()[0] < 51
        )
        say = slot(call)
        say.text = "No idea." if is_spoiled else say.text
        return say

    slot = OneSlot(server)
    server.behave = spoiling
    result = harness.gate("openai:a", "openai:b", base_url=server.url, haystacks=20, **GATE)
    assert result.verdict != "pass"
    assert result.flipped


@pytest.mark.slow
def test_a_base_with_few_haystacks_cannot_be_passed_until_the_advice_is_taken(cli):
    cli("run --model sim:floor=1 --task facts --lengths 16k --depths 0,100 --trials 24 --out base --no-report")
    gate = "gate base --model sim:floor=1,seed=1 --out new --no-report"
    result = cli(f"{gate} --json")
    assert result.code == 3
    assert "With 3 haystacks, the gate is too small to pass" in result.err
    assert "too_few_haystacks" in [found["kind"] for found in result.json["findings"]]
    cli("run --like base --out base --no-report", *shlex.split(result.json["to_settle"]["flags"]))
    assert cli(gate).code == 0


@pytest.mark.slow
def test_a_gate_with_no_cache_asks_what_needle_would(server):
    read = {}
    for task in ("needle", "facts"):
        slot = OneSlot(server, has_a_cache=False)
        options = GATE | {"task": task, "lengths": "2k", "depths": "0,30,70,100", "out": task, "price": "1,1"}
        assert harness.gate("openai:a", "openai:b", base_url=server.url, margin=10, **options).verdict == "pass"
        read[task] = sum(slot.read)
    assert read["facts"] <= read["needle"]


def test_a_comparison_of_few_haystacks_is_open_and_says_how_many_would_settle_it():
    options = {"task": "facts", "lengths": "48k", "depths": "50"}
    few = [harness.run(f"sim:floor=1,seed={seed}", haystacks=3, **options) for seed in (1, 2)]
    comparison = harness.compare(*few)
    assert (comparison.verdict, comparison.to_settle.flags) == ("inconclusive", "--haystacks 15 --depths 50")
    enough = [harness.run(f"sim:floor=1,seed={seed}", haystacks=15, **options) for seed in (1, 2)]
    assert harness.compare(*enough).verdict == "pass"


def test_a_study_ranks_by_haystack():
    models = ["sim:floor=1", "sim:floor=0.2,tau=0.01", "sim:floor=0.2,tau=0.01,seed=1"]
    ranking = harness.rank(harness.study(models, task="facts", lengths="16k", depths="25,50,75", haystacks=6))
    assert [len(standing.tied_with) for standing in ranking.standings] == [0, 1, 1]
    assert "rest on 6 haystacks" in kinds(ranking)["rests_on"].text


@pytest.mark.parametrize("has_a_cache", [True, False])
def test_a_search_finds_a_cliff(server, has_a_cache):
    def answer(prompt, _):
        return reader.perfect(prompt) if len(prompt) < 4.8 * 6000 else "No idea."

    slot = OneSlot(server, answer, has_a_cache=has_a_cache)
    run = harness.run("openai:m", base_url=server.url, task="facts", max_length="10k", price="1,1,0.1", out="run")
    reach = harness.effective_length(run)
    assert run.complete
    assert 4500 <= reach.low <= 6000 <= reach.high <= 8000
    assert sum(slot.read) < (100_000 if has_a_cache else 400_000)
    harness.write_report(harness.fit(run), out="report")
    assert harness.effective_length("report/cells.csv").estimate == pytest.approx(reach.estimate, rel=0.01)


def test_a_search_vouches_for_no_length_on_fewer_than_three_haystacks():
    options = {"task": "facts", "min_length": "8k", "max_length": "16k", "threshold": 0.5, "out": "run"}
    harness.run("sim:floor=1", trials=60, **options)
    assert haystacks_in("run") == 1
    assert harness.effective_length("run").low is None
    assert harness.run("sim:floor=1", **options).complete
    assert harness.effective_length("run").low == 16_000
    assert len({record["haystack"] for record in trials() if record["length"] == 16_000}) >= 3


@pytest.mark.slow
def test_a_search_holds_the_limit_of_a_model_that_sees_only_its_last_tokens():
    run = harness.run(STAND_IN, param={"sees": 24_000}, task="facts", max_length="128k")
    reach = harness.effective_length(run)
    assert reach.low <= 24_000 <= reach.high


@pytest.mark.slow
def test_a_few_easy_haystacks_do_not_hide_a_shelf():
    shelf = next(case for case in simulated.SEARCHES if "shelf" in case)
    seeds_that_start_with_easy_haystacks = (1, 5, 7)
    assert all(simulated.one_search(shelf, 0.3, seed)[0] for seed in seeds_that_start_with_easy_haystacks)


def test_a_resumed_search_with_no_cache_forecasts_only_what_is_left(server):
    OneSlot(server, has_a_cache=False)
    options = {"base_url": server.url, "task": "facts", "max_length": "6k", "price": "1,1", "out": "run"}
    run = harness.run("openai:m", trials=50, **options)
    assert harness.forecast(harness.Spec(model="openai:m", trials=80, **options)).trials == 80 - run.scored


def test_a_search_climbs_each_haystack_from_short_to_long(server):
    OneSlot(server)
    harness.run("openai:m", base_url=server.url, task="facts", max_length="8k", out="run")
    asked = [(record["item"] // ITEMS_A_HAYSTACK, record["length"]) for record in trials()]
    assert asked == sorted(asked)


def with_taus(taus, items, **columns):
    def recall(length, depth):
        place = np.searchsorted(sorted(taus), length)
        return simulator(depth, np.array(list(taus.values()))[place], 0.5 - 0.1 * place)

    return harness.fit(drawn(recall, list(taus), np.array([0, 3, 8, 20, 50, 80, 92, 97, 100]) / 100, items, **columns))


def test_lengths_share_a_tau_that_none_determines_alone():
    fit = with_taus({1000: 0.08, 2000: 0.08, 4000: 0.08, 8000: 0.08}, items=6, seed=1)
    assert "tau" in fit.groups[0].curves[-1].models["simulator"].undetermined
    shared = kinds(fit)["shared_tau"].evidence
    assert shared["tau"].low <= 0.08 <= shared["tau"].high
    assert shared["floor"].low <= 0.2 <= shared["floor"].high
    assert "tau_undetermined" not in kinds(fit)
    assert fit.to_dict()["groups"][0]["shared_tau"]["tau"]["estimate"] == shared["tau"].estimate


def test_lengths_that_differ_in_tau_share_none():
    found = kinds(with_taus({1000: 0.02, 8000: 0.25}, items=150))
    assert "no_shared_tau" in found
    assert "shared_tau" not in found


def test_a_stored_run_takes_trials_in_place_of_its_haystacks():
    run = harness.run("sim", task="facts", lengths="1k", depths="50", haystacks=2)
    assert harness.run(harness.like(run, trials=3)).scored == 3


def test_a_search_keeps_to_its_trials():
    run = harness.run("sim:floor=1", task="facts", min_length="24k", max_length="32k", trials=10)
    assert (run.scored, run.complete) == (10, False)


@pytest.mark.parametrize("caps", [{"max_trials": 20, "haystacks": 15}, {"max_trials": 15, "haystacks": 40}])
def test_a_gate_keeps_to_the_lower_of_its_caps(caps):
    assert harness.gate_forecast("sim", "sim:seed=1", task="facts", lengths="16k", **caps).at_most.trials == 2 * 5 * 15


def test_the_advice_to_a_gate_that_is_too_small_can_be_taken(cli):
    line = "gate --model sim --model sim:seed=1 --task facts --lengths 16k --trials 3 --dry-run --json"
    flags = re.search(r"Give (.*), or widen", cli(line).json["warnings"][0])[1]
    assert cli(f"{line} {flags}").json["warnings"] == []
