"""The task `facts`: its prompts, and how little of them a server has to read."""

import hashlib
import re
import time
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

import harness
from harness.runner.experiment import Experiment
from harness.store.progress import Progress
from tests import reader
from tests.conftest import measure, outcomes, records, trials
from tests.one_slot import OneSlot
from tests.replies import Raw, Say, perfect, render

FACT = re.compile(r"The [a-z ]+ ([A-Z][a-z]+) is (\w+)\.")


def built(**options):
    experiment = Experiment(harness.Spec(model="sim", task="facts", **options))
    return experiment, [experiment.build(point) for point in experiment.plan.points(Progress())]


def facts(server, **options):
    return measure(server, **{"task": "facts", "lengths": "2k,6k", "trials": 9} | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"haystack": "noise", "fact_spacing": 40, "fact_kinds": 1},
        {"haystack": "own.txt", "system": "Be brief.", "repeat_instruction": True},
    ],
    ids=["prose", "noise", "own"],
)
def test_each_prompt_asks_about_a_fact_that_it_has_once_near_the_depth(options):
    Path("own.txt").write_text("def f(x):\n    return x + 1\n" * 300 + "鸬鹚掠过湖面。" * 300, "utf-8")
    experiment, all_trials = built(lengths="700,6000", trials=9, **options)
    for trial in all_trials:
        sentence, _ = reader.find_fact(trial.text)
        subject, value = FACT.fullmatch(sentence).groups()
        assert trial.truth.answers == (value,)
        assert (trial.text.count(subject), trial.text.count(value)) == (2, 1)
        assert trial.prompt_tokens == experiment.tokenizer.count(trial.text)
        assert 0 <= trial.point.length - trial.prompt_tokens <= 20
        assert abs(trial.actual_depth - trial.point.depth) <= 0.05 + 130 / trial.point.length
    in_a_cell = [trial.truth.answers for trial in all_trials if trial.point[2:5] == (6000, "tokens", 0.5)]
    assert len(set(in_a_cell)) == len(in_a_cell) == 9


@pytest.mark.parametrize("spacing", [50, 100, 400])
def test_the_facts_are_evenly_spaced(spacing):
    experiment, (trial,) = built(lengths="12k", depths="50", trials=1, fact_spacing=spacing)
    starts = [found.start() for found in FACT.finditer(trial.text)]
    gaps = [experiment.tokenizer.count(trial.text[start:end]) for start, end in pairwise(starts)]
    assert sum(gaps) / len(gaps) == pytest.approx(spacing, rel=0.05)
    assert max(gaps) < spacing + 45


def test_a_prompt_does_not_depend_on_the_grid_and_begins_every_longer_one():
    _, few = built(lengths="3k", depths="50", trials=2)
    _, many = built(lengths="1k,3k,9k", depths="0,50,100", trials=6)
    assert {trial.sha256 for trial in few} < {trial.sha256 for trial in many}
    own = sorted((trial for trial in many if trial.haystack == 0), key=lambda trial: trial.point.length)
    assert all(later.text.startswith(trial.text[: trial.shared_prefix]) for trial, later in pairwise(own))


def test_a_fact_that_the_filler_gives_away_is_not_asked():
    Path("own.txt").write_text("Nothing happened on that day. " * 900)
    _, (first,) = built(haystack="own.txt", lengths="2k", depths="0", trials=1)
    Path("own.txt").write_text(f"Nothing happened on {first.truth.answers[0]} day. " * 900)
    _, (second,) = built(haystack="own.txt", lengths="2k", depths="0", trials=1)
    assert first.truth.evidence in second.text
    assert second.truth.evidence != first.truth.evidence


@pytest.mark.parametrize("cheat", ["echo", "list_everything", "repeat_question"])
def test_it_is_not_won_by_a_trick(cheat):
    assert facts(None, model=f"python:tests.reader:{cheat}", trials=1).accuracy == 0


def test_a_look_alikes_value_is_a_decoy(server):
    OneSlot(server, lambda prompt, _: FACT.findall(prompt)[0][1])
    facts(server, depths="50", trials=2)
    assert outcomes() == {"decoy"}
    assert all(list(record["decoys"].values()) == [0] for record in trials())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--task facts,needle", "a run of its own"),
        ("--task facts --question-at both", "Leave --question-at out"),
        ("--task facts --trials 5 --haystacks 2", "either --trials or --haystacks"),
        ("--task facts --lengths 50", "The least length that works"),
        ("--task facts --lengths 1k --fact-spacing 5000", "too few to tell its depths apart"),
        ("--task facts --decoys 2", "--decoys does not apply"),
        ("--task needle --haystacks 2", "It is for the task facts"),
    ],
)
def test_what_cannot_work_is_refused(cli, flags, cause):
    result = cli(f"run --model sim {flags}")
    assert result.code == 2
    assert cause in " ".join(result.err.split())


def test_each_haystack_is_read_once_and_the_forecast_says_so(server):
    slot = OneSlot(server)
    spec = harness.Spec(model="openai:test", base_url=server.url, task="facts", lengths="2k,6k", trials=9, out="run")
    forecast, run = harness.forecast(spec), harness.run(spec)
    assert (run.scored, run.accuracy) == (90, 1)
    assert run.read_tokens == sum(slot.read) < 3 * 6000 + 6 * 2000 + 6000 < run.input_tokens / 8
    assert forecast.read_tokens == pytest.approx(run.read_tokens, rel=0.05)
    assert harness.run(spec).asked == 0


def test_a_string_of_misses_does_not_push_the_haystack_out_of_the_cache(server):
    slot = OneSlot(server, lambda prompt, _: reader.perfect(prompt) if len(prompt) < 1000 else "I do not know.")
    facts(server, lengths="6k")
    trial_readings = sum(record["input_tokens"] - record["cached_tokens"] for record in trials())
    assert trial_readings < 3 * 6000 + 45 * 40
    assert sum(slot.read) < 1.1 * (trial_readings + 2500)


@pytest.mark.parametrize("protocol", ["openai", "responses", "anthropic"])
def test_every_prompt_reaches_the_server_as_it_was_built(server, protocol):
    lines = (f'Zoë wrote "C:\\{number}" on page {number}.\tIt said 好 🙂.\n' for number in range(3000))
    Path("notes.txt").write_text("".join(lines), "utf-8")
    OneSlot(server)
    facts(server, protocol=protocol, haystack="notes.txt", system="Be brief.", lengths="400,2k,6k", trials=4)
    received = {hashlib.sha256(call.prompt.encode()).hexdigest() for call in server.calls}
    assert len(trials()) == 36
    assert {record["prompt_sha256"] for record in trials()} <= received


def test_questions_go_one_by_one_where_sending_them_together_defeats_the_cache(server):
    slot = OneSlot(server, seconds_a_token=2e-6)

    def with_a_slot_each(call):
        say = slot(call)
        return say if call.in_flight == 1 else Say(say.text)

    server.behave = with_a_slot_each
    facts(server, lengths="6k", trials=18)
    assert sum(record["cached_tokens"] < 3000 for record in trials()) < 6 + 16
    assert harness.fit("run").source.manifest.learned.prefix_cache == "reported"


def test_a_cache_that_is_not_reported_is_seen_by_its_speed(server, cli):
    slot = OneSlot(server, reports_it=False, seconds_a_token=5e-5)
    run = facts(server, lengths="5k", trials=6, concurrency=1)
    assert not any("no prefix cache" in warning for warning in run.warnings)
    assert run.read_tokens == pytest.approx(sum(slot.read), rel=0.05)
    assert "going by its speed" in cli("fit run").out


def test_a_cache_that_is_not_reported_is_seen_by_the_first_token_though_replies_take_alike(server):
    slot = OneSlot(server, reports_it=False)

    def with_vllms_timings(call):
        document = render(call, slot(call))
        return Raw(200, document | {"metrics": {"time_to_first_token_ms": slot.read[-1]}})

    server.behave = with_vllms_timings
    run = facts(server, lengths="5k", trials=6, concurrency=1)
    assert not any("no prefix cache" in warning for warning in run.warnings)
    assert run.read_tokens == pytest.approx(sum(slot.read), rel=0.05)


@pytest.mark.parametrize("reports_it", [True, False])
def test_with_no_cache_it_says_so_and_spends_no_more_than_needle(server, cli, reports_it):
    slot = OneSlot(server, has_a_cache=False, reports_it=reports_it)
    line = f"run --model openai:test --base-url {server.url} --lengths 1k,5k --no-report --price 1,1,0.1 --out run"
    result = cli(f"{line} --task facts")
    assert result.code == 0
    assert "showed no prefix cache at 5,000 tokens" in result.err
    assert "Still to ask: 77 trials" in result.err
    assert sum(slot.read) < harness.forecast(harness.Spec(model="sim", lengths="1k,5k")).input_tokens
    assert "Nothing was asked" in cli(f"{line} --task facts").out


def test_one_slow_request_does_not_pass_for_a_cache(server):
    slot = OneSlot(server, has_a_cache=False, seconds_a_token=4e-6)
    server.behave = lambda call: time.sleep(0.3 * (len(server.calls) == 7)) or slot(call)
    run = facts(server, lengths="1k,5k", depths="0,25,50,75,100", trials=None, haystacks=4)
    assert any("no prefix cache" in warning for warning in run.warnings)
    assert run.read_tokens == sum(slot.read)


def test_a_cache_that_holds_only_a_part_is_as_none(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), cached=0 if call.is_control else 3200)
    run = harness.run("openai:m", base_url=server.url, task="facts", lengths="6k", price="1,1")
    assert (run.planned, run.complete) == (45, True)
    assert run.read_tokens < 6000 * 30


def test_a_length_that_is_too_short_to_be_cached_does_not_speak_for_a_longer(server):
    slot = OneSlot(server)
    server.behave = lambda call: slot(call) if call.tokens > 1100 else perfect(call)
    options = {
        "base_url": server.url,
        "task": "facts",
        "depths": "0,30,70,100",
        "haystacks": 2,
        "price": "1,1",
        "out": "run",
    }
    assert any("no prefix cache" in warning for warning in harness.run("openai:m", lengths="1k", **options).warnings)
    longer = harness.run("openai:m", lengths="1k,6k", **options)
    assert not any("no prefix cache" in warning for warning in longer.warnings)
    assert len(trials(length=6000)) == 2 * 3 * 4


def test_a_cache_that_loses_facts_is_named(server):
    def answer(prompt, cached):
        return "No idea." if cached > 100 and Random(prompt).random() < 0.5 else reader.perfect(prompt)

    OneSlot(server, answer)
    assert "prefix cache loses needles" in facts(server, lengths="5k", trials=24).stopped


def test_cache_marks_end_each_length_so_that_a_longer_one_reads_the_shorter(server):
    OneSlot(server)
    facts(server, protocol="anthropic", trials=2)
    marks = {record["length"]: record["cache_marks"] for record in trials(item=0)}
    assert marks[6000][:1] == marks[2000]
    longest = max(server.calls, key=lambda call: len(call.prompt))
    assert ["cache_control" in part for part in longest.body["messages"][0]["content"]] == [True, True, False]


def test_a_batch_marks_the_haystack_and_counts_on_no_cache(server, batch_protocol):
    run = harness.run(
        f"{batch_protocol}:test",
        base_url=server.url,
        task="facts",
        lengths="3k",
        batch=True,
        out="run",
        cache_marks="on",
    )
    assert (run.scored, run.accuracy) == (45, 1)
    assert all(
        "cache_control" in str(call.body) or "breakpoint" in str(call.body) for call in server.calls if call.is_batched
    )


def test_shards_keep_a_haystack_whole_and_merge():
    for number in (1, 2):
        facts(None, shard=f"{number}/2", out=f"s{number}")
    assert not {record["haystack"] for record in trials("s1")} & {record["haystack"] for record in trials("s2")}
    harness.merge("s1", "s2", out="merged")
    facts(None)
    assert {key: record["score"] for key, record in records("merged").items()} == {
        key: record["score"] for key, record in records().items()
    }


def test_a_long_forecast_for_another_task_says_what_facts_would_read(cli):
    hint = "a server with a prefix cache would read about"
    assert hint not in cli("run --model sim --dry-run").out
    line = "run --model sim --lengths 128k --price 3,15,0.3,3.75 --dry-run"
    flags, tokens, cost = re.search(rf"With (--.*), {hint} (.*) tokens, for about \$(.*)\.", cli(line).out).groups()
    followed = cli(f"{line} {flags} --json").json
    assert int(tokens.replace(",", "")) == pytest.approx(followed["read_tokens"], rel=0.02)
    assert float(cost) == pytest.approx(followed["cost"], rel=0.02)
    assert hint in cli("limit --model sim --max-length 128k --dry-run").out
    assert hint in cli("gate --model sim --model sim:seed=1 --lengths 8k,32k --dry-run").out


def test_the_forecast_prices_the_cache():
    spec = harness.Spec(model="openai:m", base_url="http://127.0.0.1:9", task="facts", lengths="16k", price="1,0,0.1,1")
    forecast = harness.forecast(spec)
    cached = forecast.input_tokens - forecast.read_tokens
    assert forecast.cost == pytest.approx((forecast.read_tokens + cached / 10) / 1e6, rel=0.01)
    assert forecast.without_a_cache.trials == 45
    assert forecast.most_input_tokens == pytest.approx(4 * forecast.input_tokens, rel=0.01)
