"""Failures are retried, counted or fatal, and never scored."""

import threading
import time
from collections import Counter
from itertools import pairwise
from random import Random

import pytest

import harness
from tests import reader
from tests.conftest import measure, outcomes, records, trials
from tests.replies import DROP, Raw, Say, error, events, perfect, render, stream

PASSING = {
    "500": lambda call: error(500, "boom"),
    "529": lambda call: error(529, "Overloaded", type="overloaded_error"),
    "429": lambda call: error(429, "Slow down", code="rate_limit_exceeded"),
    "402 for now": lambda call: error(402, "Too much in flight", {"retry-after": "0"}),
    "429 inside a 200": lambda call: Raw(200, {"error": {"code": 429}}),
    "no choices": lambda call: Raw(200, {"choices": []}),
    "html": lambda call: Raw(200, "<html>Bad gateway</html>", {"content-type": "text/html"}),
    "broken json": lambda call: Raw(200, '{"choices": ['),
    "null": lambda call: Raw(200, "null"),
    "dropped": lambda call: DROP,
    "a stream that stops": lambda call: stream(events(render(call, perfect(call)))[:3]),
    "an error in a stream": lambda call: stream(['event: error\ndata: {"error": {"type": "overloaded_error"}}\n\n']),
}


@pytest.mark.parametrize("kind", PASSING)
def test_a_passing_failure_is_retried(server, protocol, kind):
    seen = Counter()

    def flaky(call):
        seen[call.prompt] += 1
        return PASSING[kind](call) if seen[call.prompt] == 1 and call.tokens > 900 else perfect(call)

    server.behave = flaky
    measure(server, protocol, trials=1)
    assert {(record["outcome"], record["attempts"]) for record in trials()} == {("hit", 2)}


@pytest.mark.slow
def test_a_length_that_mostly_fails_gets_no_verdict(server, cli):
    server.behave = lambda c: error(500, "boom") if c.tokens > 2000 and Random(c.prompt).random() < 0.6 else perfect(c)
    result = cli(f"run --model openai:m --base-url {server.url} --lengths 1k,4k --retries 0 --out run --json --details")
    long = result.json["curves"][1]
    assert (result.code, long["shape"], long["planned"]) == (3, "undetermined", 50)
    assert long["trials"] == sum(cell["scored"] for cell in long["cells"]) < 35
    assert all(cell["accuracy_if_all_hit"] == 1 > cell["accuracy_if_none_hit"] for cell in long["cells"])
    assert result.json["effective_length"]["estimate"] == 1000
    assert "of 10 scored" in result.err


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (error(401, "Incorrect API key"), "Check the key"),
        (error(404, "No such model"), "model's name"),
        (error(429, "You exceeded your quota", type="insufficient_quota"), "exceeded your quota"),
        (error(429, "Limit reached", details={"error_code": "enforced_spend_limit_reached"}), "Limit reached"),
        (error(400, "You have reached your specified API usage limits."), "usage limits"),
        (error(429, "Come back tomorrow", {"retry-after": "86400"}), "86,400"),
    ],
)
def test_a_hopeless_run_stops_at_once_and_can_resume(server, protocol, cli, refusal, cause):
    command = f"run --model {protocol}:m --base-url {server.url} --lengths 1k --trials 2 --out run --no-report"
    server.behave = lambda call: refusal
    result = cli(command)
    assert (result.code, len(server.calls)) == (3, 1)
    assert cause in result.err
    server.behave = perfect
    assert (cli(command).code, outcomes()) == (0, {"hit"})


def test_all_workers_wait_out_retry_after_and_then_recover(server):
    def behave(call):
        if server.calls[20:21] == [call]:
            return error(429, "Slow down", {"retry-after": "1"})
        time.sleep(0.05)
        return perfect(call)

    server.behave = behave
    assert measure(server, lengths=300, trials=40, concurrency=8).complete
    gaps = [later.time - earlier.time for earlier, later in pairwise(server.calls[20:30])]
    assert max(gaps) > 0.5
    assert max(call.in_flight for call in server.calls[-40:]) > 4
    assert max(call.in_flight for call in server.calls) <= 8


@pytest.mark.parametrize("refusal", [error(500, "Context size has been exceeded."), error(429, "Too many at once")])
def test_requests_that_fail_together_go_fewer_at_once(server, refusal):
    server.behave = lambda call: refusal if call.in_flight > 2 else time.sleep(0.02) or perfect(call)
    run = measure(server, lengths=300, trials=12, concurrency=16, retries=3)
    assert run.scored == run.planned


def test_the_timeout_counts_from_sending(server):
    server.behave = lambda call: time.sleep(0.15) or perfect(call)
    assert measure(server, concurrency=1, timeout=1.5, retries=0).complete
    release = threading.Event()
    server.behave = lambda call: (call.tokens > 900 and release.wait(20) and DROP) or perfect(call)
    measure(server, timeout=1, retries=0, out="silent")
    release.set()
    assert all("--timeout" in record["error"] for record in trials("silent"))


def test_a_filtered_prompt_is_never_asked_again(server):
    server.behave = lambda c: error(400, "Blocked", code="content_filter") if c.tokens > 1500 else perfect(c)
    for _ in range(2):
        measure(server, lengths="1k,2k")
    assert (outcomes(length=2000), len(server.calls)) == ({"filtered"}, 18)


def test_a_reply_above_ten_megabytes_is_an_error(server):
    server.behave = lambda call: Say("x" * 10_000_001) if call.tokens > 900 else perfect(call)
    measure(server, trials=1, depths=50)
    assert [(r["outcome"], r["attempts"], "10 MB" in r["error"]) for r in trials()] == [("error", 1, True)]


def test_a_change_of_served_model_stops_the_run_and_is_never_pooled(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), model=f"build-{1 + (len(server.calls) > 9)}")
    first = measure(server, trials=5, concurrency=1)
    assert (first.scored, first.asked, "changed from build-1 to build-2" in first.stopped) == (3, 10, True)
    assert (measure(server, trials=5, concurrency=1).scored, len(server.calls)) == (3, 11)
    server.behave = lambda call: Say(reader.perfect(call.prompt), model="build-1")
    assert measure(server, trials=5).complete
    assert {record["served_model"] for record in records().values()} == {"build-1"}


def test_a_run_says_how_many_attempts_failed(server, cli):
    server.behave = lambda call: error(500, "Oops") if len(server.calls) in (8, 9, 11) else perfect(call)
    run = measure(server, concurrency=1)
    assert (run.accuracy, len(server.calls)) == (1, 15)
    assert "3 of the 15 attempts to get a reply failed. The last: HTTP 500" in cli("fit run").out
    assert any("3 of the 15 attempts" in warning for warning in run.warnings)


def test_controls_expose_a_model_that_cannot_do_the_task(server):
    server.behave = lambda call: Say("No idea.")
    warnings = harness.fit(measure(server)).health.warnings
    assert sum(record["depth"] is None for record in records().values()) == 6
    assert any("no filler at all" in warning for warning in warnings)


def test_controls_expose_an_answer_that_can_be_guessed(server):
    server.behave = lambda call: Say("Paris")
    run = measure(
        server, needle="The capital of France is Paris.", question="What is France's capital?", answer="Paris"
    )
    assert any("can be guessed" in warning for warning in harness.fit(run).health.warnings)
