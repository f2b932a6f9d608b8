import json
import shlex
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

import harness
from benchmarks import audit as benchmark
from harness.core.messages import Message
from harness.core.record import Outcome, Record
from harness.core.trial import Point, Trial, Truth
from harness.results.caveats import leaks_in
from harness.runner import asker
from harness.runner.reply_checks import LeakWatch
from harness.store.progress import Entry
from tests import reader
from tests.calls import count
from tests.conftest import books, measure, records, trials
from tests.engine import Engine
from tests.replies import Say, error, perfect


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(asker, "SECONDS_TO_NOTICE_A_DROP", 0.02)


def audit(cli, server, options="", protocol="openai"):
    line = f"audit --model {protocol}:m --base-url {server.url} --lengths 600 --concurrency 6 --out run --json"
    return cli(f"{line} --no-report {options}")


def verdicts(result):
    return {condition["name"]: condition["verdict"] for condition in result.json["conditions"]}


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_a_sound_server_passes_and_sees_each_condition(server, cli, protocol):
    Engine(server)
    result = audit(cli, server, "--margin 20", protocol)
    assert (result.code, result.json["verdict"], result.json["leaks"]) == (0, "pass", [])
    assert all(condition["held"] and condition["latency_p50"] for condition in result.json["conditions"])
    assert max(call.in_flight for call in server.calls) <= 6

    calls = {call.prompt: call for call in server.calls}
    seen = {}
    for record in trials():
        text = harness.show("run", record["id"]).trial.text if record["item"] < 2 else None
        if text:
            assert count(text) == record["prompt_tokens"] <= 600
            seen.setdefault(record["condition"], []).append(calls[text])
    for condition, is_warm, is_alone in [("alone", 0, 1), ("repeat", 0, 1), ("cached", 1, 1), ("loaded", 0, 0)]:
        assert {bool(call.cached) for call in seen[condition]} == {is_warm}
        assert (max(call.in_flight for call in seen[condition]) == 1) == is_alone
    assert all(call.cached for call in seen["cancelled"])
    assert len({record["expected"] for record in trials()}) == len(trials())

    dropped = [call for call in server.calls if call.prompt.endswith("story about it.")]
    assert server.hang_ups == len(dropped) > len(trials(condition="cancelled"))
    assert books().input_tokens == sum(call.tokens + 7 for call in server.calls if call not in dropped)
    assert books().reserved_tokens >= sum(call.tokens for call in dropped)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "spoiled", "words"),
    [
        ("loaded", ["loaded"], "with 6 in flight"),
        ("cached", ["cached", "cancelled", "continued"], "on a warm cache"),  # All three share prefixes.
        ("cancelled", ["cancelled"], "among cancelled"),
    ],
)
def test_each_fault_is_named(server, cli, fault, spoiled, words):
    Engine(server, fault)
    result = audit(cli, server, "--margin 15")
    assert (result.code, verdicts(result)["repeat"]) == (1, "pass")
    assert [name for name, verdict in verdicts(result).items() if verdict == "fault"] == spoiled
    assert "Recall falls from 100% alone to" in result.err
    assert words in result.err and "That is the server, not the model." in result.err


@pytest.mark.slow
def test_an_audit_stops_at_its_cap_resumes_and_exports_what_failed(server, cli):
    Engine(server, "cached")
    assert audit(cli, server, "--margin 30 --max-input-tokens 90k").code == 3
    assert sum(call.tokens + 7 for call in server.calls) <= 90_000
    assert "--concurrency (6 against 4)" in audit(cli, server, "--concurrency 4").err
    assert audit(cli, server, "--margin 30").code == 1
    assert audit(cli, server, "--margin 30").json["asked"] == 0

    assert cli("show run --outcome miss --export failed").code == 0
    bodies = [json.loads(file.read_text()) for file in Path("failed").iterdir()]
    assert bodies and all(body in [call.body for call in server.calls] for body in bodies)
    assert cli("report run").code == 0
    assert "Recall under each condition" in Path("run/report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("message", "options"),
    [("Oops", "--retries 0"), ("CUDA out of memory", ""), ("CUDA out of memory", "--concurrency 2")],
)
def test_a_server_that_fails_whenever_requests_overlap_has_a_fault_under_load(server, cli, message, options):
    engine = Engine(server)

    def crash_under_load(call):
        time.sleep(0.02)
        return error(500, message) if call.in_flight > 1 else engine(call)

    server.behave = crash_under_load
    result = audit(cli, server, f"--margin 30 --trials 10 {options}")
    assert (result.code, verdicts(result)["repeat"], verdicts(result)["loaded"]) == (1, "pass", "fault")
    failed = sum(call.in_flight > 1 for call in server.calls)
    assert f"Note: {failed} of the {len(server.calls)} attempts to get a reply failed" in result.err
    assert {call.in_flight for call in server.calls[:6]} == {1}


@pytest.mark.slow
def test_failures_that_come_at_any_load_are_no_fault_under_load(server, cli):
    engine, rng = Engine(server), Random(0)
    server.behave = lambda call: error(500, "Oops") if rng.random() < 0.15 else engine(call)
    assert audit(cli, server, "--margin 30").code == 0


@pytest.mark.slow
def test_conditions_that_did_not_come_about_are_not_tested_until_they_are_left_out(server, cli):
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 1}
    result = audit(cli, server, "--margin 30")
    assert (result.code, set(verdicts(result).values())) == (3, {"pass", "inconclusive"})
    assert result.err.count("not tested") == 5 and "The server passes" not in result.err
    assert "--enable-prompt-tokens-details" in result.err and "--enable-cache-report" in result.err

    advised = cli("", *shlex.split(result.json["findings"][-1]["evidence"]["command"])[1:], "--json")
    assert (advised.code, verdicts(advised)) == (0, {"repeat": "pass"})
    assert {record["condition"] for record in trials()} == {"alone", "repeat"}
    assert "left out cached, loaded, cancelled and continued" in advised.json["reason"]


@pytest.mark.parametrize(("seconds_when_warm", "verdict"), [(0.5, "pass"), (2.0, "inconclusive")])
def test_a_cache_may_be_shown_by_time(seconds_when_warm, verdict):
    """The times are written into the records, since a test's own timing would depend on the machine."""
    harness.audit("sim:floor=1", lengths=500, margin=30, conditions="cached", out="run")
    rng, stored = Random(0), records().values()
    for record in stored:
        seconds = seconds_when_warm if record["condition"] == "cached" else 2.0
        record |= {"cached_tokens": 0, "latency": seconds * rng.uniform(0.8, 1.25)}
    Path("run/trials.jsonl").write_text("".join(json.dumps(record) + "\n" for record in stored))
    assert harness.fit("run").review.verdict == verdict


@pytest.mark.slow
def test_every_attempt_and_every_audit_has_a_tag_of_its_own(server):
    attempts = Counter()

    def fail_once(call):
        tag, _, rest = call.prompt.partition("\n")
        attempts[rest] += 1
        return error(503, "busy") if tag.isdigit() and attempts[rest] == 1 else perfect(call)

    server.behave = fail_once
    options = {"base_url": server.url, "lengths": 300, "depths": 50, "trials": 1, "concurrency": 1}
    reviews = [harness.audit("openai:m", out=out, **options) for out in ("first", "second")]
    text = harness.show("first", "needle-alone-300-d50-0").trial.text
    alike = [call.prompt for call in server.calls if call.prompt.endswith(text.partition("\n")[2])]
    assert (len(alike), len(set(alike)), alike[1]) == (3, 3, text)
    assert [condition.held for condition in reviews[0].conditions] == [True, False, False, False, False]


@pytest.mark.slow
def test_one_slot_is_said_and_a_model_that_finds_nothing_cannot_pass(server, cli):
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 1}
    server.behave = lambda call: Say("?")
    result = audit(cli, server, "--margin 30 --task kv --kv-format short")
    assert (result.code, "the server has one slot" in result.err, "no room for a drop" in result.err) == (3, True, True)


@pytest.mark.parametrize(
    "options", ["--task aggregate", "--task needle,chain", "--model sim:floor=1", "--margin 0", "--conditions warm"]
)
def test_what_cannot_be_audited_is_refused(cli, options):
    assert (cli(f"audit --model sim {options}").code, Path("runs").exists()) == (2, False)


def leaking(server, share):
    """Now and then it gives the answer to the request before."""
    last = ["?"]

    def behave(call):
        answer = reader.perfect(call.prompt)
        reply = last[0] if call.tokens > 250 and Random(len(server.calls)).random() < share else answer
        last[0] = answer
        return Say(reply)

    return behave


def test_leaks_come_first_in_any_run_and_name_their_source(server):
    server.behave = leaking(server, 0.5)
    run = measure(server, lengths=300, depths=50, trials=30, concurrency=1)
    leaked = [record for record in trials() if record["leaked_from"]]
    assert len(leaked) > 8
    assert all(records()[record["leaked_from"]]["expected"] == record["reply"] for record in leaked)
    first, *_, last = harness.fit(run).findings
    assert (first.kind, run.warnings[0]) == ("leaks", first.text)
    assert last.evidence["command"] == f"ucurve audit --model openai:test --base-url {server.url} --concurrency 1"


def test_a_hit_with_no_needle_points_to_a_leak(server):
    known = {}

    def remember(call):
        question = call.prompt[call.prompt.rindex("Question") :]
        return Say(known.setdefault(question, reader.perfect(call.prompt)))

    server.behave = remember
    kinds = [found.kind for found in harness.fit(measure(server, concurrency=1)).findings]
    assert ("leak_in_a_control" in kinds, "guessable" in kinds, kinds[-1]) == (True, False, "audit_the_server")


@pytest.mark.slow
def test_a_leak_fails_the_audit(server, cli):
    server.behave = leaking(server, 0.05)
    result = audit(cli, server, "--margin 30 --concurrency 1")
    assert (result.code, result.json["findings"][0]["kind"]) == (1, "leaks")
    assert all(records()[leak["trial"]]["reply"] == leak["value"] for leak in result.json["leaks"])


@pytest.mark.slow
def test_a_hundred_thousand_wrong_guesses_raise_no_alarm():
    rng, watch, entries = Random(0), LeakWatch(concurrency=8), []
    for item in range(100_000):
        answer, guess, *decoys = (str(rng.randrange(100_000, 1_000_000)) for _ in range(6))
        point = Point("needle", None, 100, "tokens", 0.5, item)
        trial = Trial(point, (Message("user", answer),), Truth((answer,), answer, dict.fromkeys(decoys)), 100)
        record = Record(point.id, *point, 100, 0.5, "", answer, Outcome.MISS, 0, guess)
        watch.note_sent(trial)
        watch.examine(record, trial, 900_000)
        entries.append(Entry.of(record))
    assert sum(bool(entry.leaked_from) for entry in entries) > 10
    assert not any(
        leaks_in(entries[start : start + size]) for size in (100, 100_000) for start in range(0, 100_000, size)
    )


@pytest.mark.slow
def test_quick_error_rates():
    assert sum(benchmark.one_audit(0.9, 0.2, 0, seed)[1] == ["loaded"] for seed in range(20)) >= 18
    assert sum(benchmark.one_audit(0.7, 0, 0, seed)[0] == "fault" for seed in range(20)) <= 1


def continues_an_exchange(call):
    return any(message["role"] == "assistant" for message in call.body["messages"])


@pytest.mark.parametrize(("needs_the_cache", "verdict"), [(True, "fault"), (False, "pass")], ids=["server", "model"])
def test_a_loss_in_a_second_turn_is_the_servers_only_if_it_needs_the_cache(server, cli, needs_the_cache, verdict):
    engine = Engine(server)

    def behave(call):
        say = engine(call)
        is_lost = say.cached if needs_the_cache else Random(call.prompt).random() < 0.15
        return Say("?", cached=say.cached) if continues_an_exchange(call) and is_lost else say

    server.behave = behave
    result = audit(cli, server, "--conditions cached,continued --margin 45 --depths 50,90")
    assert verdicts(result) == {"cached": "pass", "continued": verdict}
    assert ("when a request continues an exchange" in result.json["reason"]) == needs_the_cache

    record = trials(condition="continued")[0]
    text = harness.show("run", record["id"]).trial.text
    first, second = next(pair for pair in pairwise(server.calls) if pair[1].prompt == text)
    assert second.body["messages"][:2] == [*first.body["messages"], {"role": "assistant", "content": reader.NOT_FOUND}]
    assert abs(count(text) - record["prompt_tokens"]) <= 1 and count(text) <= 600


@pytest.mark.slow
@pytest.mark.parametrize("remainder", [124, 0, 37])
def test_garbage_at_one_remainder_of_the_length_is_a_fault(server, cli, remainder):
    engine = Engine(server)

    def behave(call):
        say = engine(call)
        is_hit = (call.tokens + 7) % 128 == remainder and isinstance(say, Say)
        return Say("!" * 200, capped=True) if is_hit else say

    server.behave = behave
    result = audit(cli, server, "--margin 20")
    assert (result.code, "gets garbage every time" in result.json["reason"]) == (1, True)
    assert len({record["input_tokens"] % 128 for record in trials()}) == 128


def test_a_model_that_loops_on_some_prompts_is_no_fault_of_the_server_and_no_pass(server, cli):
    def behave(call):
        loops = reader.perfect(call.prompt).endswith("7")
        return Say("la " * 90, capped=True) if loops else perfect(call)

    server.behave = behave
    result = audit(cli, server, "--conditions repeat --margin 45")
    assert "degenerate" in {record["outcome"] for record in trials()}
    assert (result.json["verdict"], list(result.json["unmet_premises"])) == ("inconclusive", ["no_garbage"])
