"""Before misses are put down to the model, the server is ruled out."""

import threading
import time
from pathlib import Path
from random import Random
from uuid import uuid4

import pytest

import harness
from benchmarks import rechecks as benchmark
from harness.runner.session import Session
from tests import published_rows, reader
from tests.conftest import books, measure, records, spoilers, trials
from tests.engine import PrefixCache
from tests.replies import Raw, Say, error, perfect, render

GRID = "--lengths 1200 --depths 0,25,50,75,100 --trials 12"


def run(cli, server, options=GRID, protocol="openai"):
    return cli(f"run --model {protocol}:m --base-url {server.url} --out run --json {options}")


def rechecks(condition=""):
    return [r for r in records().values() if r["prompt_of"] and r["condition"].startswith(f"control-{condition}")]


def said(result):
    return " ".join(found["text"] for found in result.json["findings"])


def with_a_cache(server, reply, reports=True):
    """`reply` takes the call and whether its prefix was in the cache."""
    cache = PrefixCache()

    def behave(call):
        cached = cache.tokens_of(call)
        return Say(reply(call, bool(cached)), cached=cached * reports)

    server.behave = behave


def loses_every_cached_needle(call, is_warm):
    return reader.NOT_FOUND if is_warm else reader.perfect(call.prompt)


@pytest.mark.parametrize("reports", [True, False], ids=["reported", "silent"])
def test_a_cache_that_loses_needles_is_named_and_draws_no_u(cli, server, reports):
    with_a_cache(server, loses_every_cached_needle, reports)
    result = run(cli, server)
    assert (result.code, "prefix cache loses needles" in spoilers(result)[0]) == (3, True)
    assert "is a U" not in said(result)
    assert {record["score"] for record in trials()} <= {1, None}
    assert len(trials()) == 60
    assert {record["score"] for record in rechecks("cold")} == {1}
    assert {record["score"] for record in rechecks("warm")} == {0}
    assert books().input_tokens == sum(call.tokens + 7 for call in server.calls)
    assert all(harness.show("run", record["id"]).trial for record in rechecks()[:3] + rechecks()[-2:])

    assert run(cli, server).code == 3
    server.behave = perfect
    result = run(cli, server)
    assert (result.code, result.json["accuracy"], spoilers(result)) == (0, 1, [])


@pytest.mark.slow
def test_a_cache_that_fails_only_at_the_longer_length_is_named(cli, server):
    read = reader.forgetful(tau=0.2, floor=0.75)
    with_a_cache(server, lambda call, is_warm: "?" if is_warm and call.tokens > 2000 else read(call.prompt))
    result = run(cli, server, "--lengths 1200,4k --trials 30 --depths 25,50,100 --no-report")
    assert (result.code, "prefix cache" in result.json["stopped"]) == (3, True)


@pytest.mark.slow
def test_a_marked_cache_is_asked_warm_with_its_marks(cli, server):
    with_a_cache(server, loses_every_cached_needle)
    run(cli, server, "--lengths 3k --depths 50,75,100 --trials 12 --no-report", "anthropic")
    assert all(record["cache_marks"] for record in rechecks("warm")) and rechecks("warm")


def test_a_real_u_is_left_to_the_model_for_a_tenth_more_at_most(cli, server):
    read = reader.forgetful(tau=0.05, floor=0.1)
    with_a_cache(server, lambda call, is_warm: read(call.prompt))
    result = run(cli, server)
    assert (result.code, spoilers(result), "is a U" in said(result)) == (0, [], True)
    extra = sum(record["spent_tokens"] for record in rechecks())
    assert 0 < extra <= 0.1 * (books().input_tokens - extra)
    assert result.json["scored"] == 60

    server.calls.clear()
    assert (run(cli, server).code, server.calls) == (0, [])


def test_a_run_with_no_misses_pays_nothing(server):
    measure(server, trials=10)
    assert len(server.calls) == 30 + 6


def test_a_run_that_is_too_small_to_check_says_so(server):
    with_a_cache(server, loses_every_cached_needle)
    assert any("to rule out the server" in warning for warning in measure(server, lengths=2000).warnings)
    assert rechecks("cold") == []


def test_rechecks_keep_to_the_cap_and_are_made_up_for(cli, server):
    with_a_cache(server, loses_every_cached_needle)
    result = run(cli, server, f"{GRID} --max-input-tokens 76k")
    assert books().input_tokens <= 76_000
    assert "has not been ruled out" in spoilers(result)[0]
    assert "prefix cache loses needles" in spoilers(run(cli, server))[0]


def test_a_shards_unchecked_misses_stay_unchecked_when_it_is_merged(server):
    with_a_cache(server, loses_every_cached_needle)
    measure(server, lengths=2000, shard="1/2", trials=4, max_input_tokens=7000, out="one")
    server.behave = perfect
    measure(server, lengths=2000, shard="2/2", trials=4, out="two")
    harness.merge("one", "two", out="run")
    assert any("has not been ruled out" in warning for warning in harness.fit("run").health.warnings)


@pytest.mark.slow
def test_misses_under_load_are_not_put_down_to_the_model(cli, server):
    def behave(call):
        time.sleep(0.01)
        return Say("?") if call.in_flight > 1 and not call.is_control else perfect(call)

    server.behave = behave
    result = run(cli, server)
    assert "point to the server" in spoilers(result)[0]
    assert "ucurve audit" in result.json["findings"][-1]["text"]


def breaks_after_a_long_prompt(server, reply):
    broken = threading.Event()

    def behave(call):
        answer = reply if broken.is_set() else perfect(call)
        if call.tokens > 3000:
            broken.set()
        return answer

    server.behave = behave


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("reply", [Say("the " * 200, capped=True), Say("No idea."), Say("")], ids=lambda r: r.text[:3])
def test_a_server_that_breaks_stops_the_run(cli, server, reply, concurrency):
    breaks_after_a_long_prompt(server, reply)
    options = f"--lengths 1k,4k --trials 20 --concurrency {concurrency} --no-report"
    result = run(cli, server, options)
    assert (result.code, "server broke" in result.json["stopped"]) == (3, True)
    assert {record["score"] for record in trials()} == {1, None}
    assert len(server.calls) < 60
    assert harness.rescore("run", "substring") == 0

    server.behave = perfect
    result = run(cli, server, options)
    assert (result.code, result.json["accuracy"]) == (0, 1)


@pytest.mark.parametrize("reply", [Say("the " * 200, capped=True), Say("No idea.")], ids=lambda r: r.text[:3])
def test_a_study_does_not_rank_a_model_on_a_server_that_has_broken(cli, server, reply):
    line = f"run --model openai:a --model openai:b --base-url {server.url} --lengths 1k,4k --trials 3 --json"
    breaks_after_a_long_prompt(server, reply)
    assert list(cli(line).json["failures"]) == ["openai:b"]
    server.behave = perfect
    assert [model["accuracy"]["estimate"] for model in cli(line).json["ranking"]] == [1, 1]


def test_a_server_that_is_broken_from_the_start_is_sent_no_trial(cli, server):
    server.behave = lambda call: Say("!" * 200, capped=True)
    result = run(cli, server)
    assert (result.code, "Even the short controls" in result.err, len(server.calls)) == (3, True, 6)
    server.behave = perfect
    assert spoilers(run(cli, server)) == []


def test_a_length_that_is_cleared_does_not_hide_one_that_is_not(server):
    read = reader.forgetful(tau=0.05, floor=0.1)

    def reply(call, is_warm):
        return read(call.prompt) if call.tokens < 2000 else loses_every_cached_needle(call, is_warm)

    with_a_cache(server, reply)
    run = measure(server, lengths="500,8k", trials=5)
    assert "to rule out the server" in " ".join(run.warnings) or "prefix cache" in str(run.stopped)


def test_a_cache_is_named_where_scores_are_partial(server):
    def reply(call, is_warm):
        is_answerable = "has been given" in call.prompt and not is_warm
        return reader.solve(call.prompt).rpartition(" ")[0] if is_answerable else "?"

    with_a_cache(server, reply)
    assert "prefix cache" in measure(server, task="multi-needle", depths="50,75,100", trials=15).stopped


@pytest.mark.parametrize("id_of", [lambda: int(time.time() * 20), lambda: 7], ids=["the time", "constant"])
def test_ids_that_repeat_by_themselves_are_no_replay(server, id_of):
    def behave(call):
        time.sleep(0.06 if call.is_control else 0)
        return Raw(200, render(call, perfect(call)) | {"id": f"chatcmpl-{id_of():020}"})

    server.behave = behave
    assert measure(server, trials=5, concurrency=1).complete


def test_a_server_that_breaks_at_the_very_end_is_noticed(server):
    breaks_after_a_long_prompt(server, Say("No idea."))
    run = measure(server, lengths="1k,4k", depths="0,100", trials=1, concurrency=1)
    assert ("server broke" in run.stopped, run.accuracy) == (True, 1)


def test_a_model_that_often_misses_its_controls_is_not_taken_for_a_broken_server(server):
    dice = Random(3)
    server.behave = lambda call: perfect(call) if call.tokens < 200 and dice.random() < 0.5 else Say("No idea.")
    run = measure(server, trials=60, concurrency=1)
    assert (run.complete, run.accuracy, len(rechecks("again")) > 3) == (True, 0, True)


def test_a_server_that_comes_back_as_another_model_stops_the_run(server):
    server.pages["/props"] = {"model_path": "old.gguf", "default_generation_settings": {"n_ctx": 8192}}

    def behave(call):
        if len(server.calls) == 11:
            server.pages["/props"] = server.pages["/props"] | {"model_path": "new.gguf"}
            return error(503, "Loading model")
        return perfect(call)

    server.behave = behave
    run = measure(server, trials=5, concurrency=1)
    assert ("old.gguf against new.gguf" in run.stopped, run.scored) == (True, 4)


def test_a_control_follows_an_outage(server):
    server.behave = lambda call: error(503, "Down") if 10 < len(server.calls) < 16 else perfect(call)
    assert measure(server, trials=5, concurrency=1).complete
    assert len(rechecks("again")) == 1


def replaying(server, characters, with_ids):
    stored = {}

    def behave(call):
        reply = render(call, Say(reader.forgetful(0.1, 0)(call.prompt)))
        reply["id"] = f"chatcmpl-{uuid4()}" if with_ids else "reply"
        return Raw(200, stored.setdefault(call.prompt[:characters], reply))

    server.behave = behave


@pytest.mark.parametrize(
    ("characters", "with_ids", "lengths"), [(2200, False, "1k,4k"), (2200, False, "4k"), (6000, True, "4k")]
)
def test_a_gateway_that_replays_replies_is_named(cli, server, characters, with_ids, lengths):
    replaying(server, characters, with_ids)
    result = run(cli, server, f"--lengths {lengths} --trials 4")
    assert (result.code, "replays replies" in result.text, "context length" in result.text) == (3, True, False)
    assert {record["score"] for record in trials()} == {None}


def test_a_window_that_equals_a_shorter_prompt_is_no_replay(server):
    def behave(call):
        window = next((other.tokens for other in server.calls if not other.is_control), call.tokens)
        return Say(reader.perfect(call.prompt), read=min(call.tokens, window))

    server.behave = behave
    measure(server, lengths="1k,4k", depths="50", trials=1, concurrency=1)
    assert [record["outcome"] for record in trials()] == ["hit", "truncated"]


def test_a_protocols_cap_does_not_hide_that_the_model_thinks(cli, server):
    published_rows.write("data/4096/data/niah_single_1/validation.jsonl", [published_rows.ruler_row(0, 1, 4096)])
    thought = "Let me look through the text for what is asked."
    server.behave = lambda call: Say(thought, capped=True) if call.cap < 500 else Say(f"{thought}</think>OK")
    result = run(cli, server, "--task ruler --data data")
    assert (result.code, result.json["outcomes"]) == (3, {"output_limit": 1})
    assert "--max-output-tokens" in result.json["findings"][-1]["text"]


@pytest.mark.slow
def test_the_two_error_rates():
    grid = benchmark.GRIDS["1 length, 200 trials"]
    sound = [benchmark.one_run(grid, benchmark.SERVERS["Sound, with a U"], seed) for seed in range(25)]
    faulty = [benchmark.one_run(grid, benchmark.SERVERS["Loses half, on a reader of 90%"], seed) for seed in range(25)]
    assert sum(blames_the_server for _, blames_the_server, _ in sound) == 0
    assert sum(blames_the_cache for blames_the_cache, _, _ in faulty) >= 20


def test_a_batch_does_not_clear_the_misses_that_a_live_command_left_unchecked(cli, server):
    with_a_cache(server, loses_every_cached_needle)
    assert "has not been ruled out" in said(run(cli, server, f"{GRID} --max-input-tokens 30000"))
    server.behave = perfect
    assert "Too few of the misses could be checked" in said(run(cli, server, f"{GRID} --batch"))


def test_garbage_controls_that_an_earlier_command_left_are_asked_again(cli, server, monkeypatch):
    server.behave = lambda call: Say("!" * 40, capped=True)
    with monkeypatch.context() as stopped_before_it_could_look:
        stopped_before_it_could_look.setattr(Session, "_take_back_garbage_controls", lambda session: False)
        run(cli, server, f"{GRID} --max-input-tokens 6000 --no-report")
    assert [record["outcome"] for record in records().values()][:6] == ["degenerate"] * 6
    server.behave = perfect
    assert run(cli, server, f"{GRID} --no-report").json["complete"]


def test_a_reply_that_is_with_a_slow_scorer_is_taken_back_too(cli, server):
    Path("slow.py").write_text(
        "import asyncio\n"
        "async def score(question, answers, reply):\n"
        "    await asyncio.sleep(0.4)\n"
        "    return answers[0] in reply\n"
    )
    replaying(server, 2200, with_ids=False)
    result = run(cli, server, "--lengths 1k,4k --trials 4 --scorer python:slow:score --no-report")
    assert "replays replies" in result.text
    assert {record["score"] for record in trials()} == {None}
