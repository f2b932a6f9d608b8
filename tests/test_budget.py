import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import harness
from tests import reader
from tests.conftest import books, measure, records, trials
from tests.processes import Process
from tests.replies import DROP, Raw, Say, beyond_the_controls, error, perfect


def read_by(server):
    return sum(call.tokens + 7 for call in server.calls)


def test_a_dry_run_sends_and_writes_nothing(server, cli):
    command = f"run --base-url {server.url} --lengths 10k,90K --trials 2 --dry-run --model"
    priced = cli(f"{command} openai:m --price 2,0 --json").json
    assert (priced["trials"], priced["controls"]) == (20, 6)
    assert 1_000_000 < priced["input_tokens"] < 1_003_000
    assert priced["cost"] == pytest.approx(priced["input_tokens"] * 2e-6)
    assert "Cost: unknown" in cli(f"{command} openai:m").out
    assert "Cost: about $" in cli(f"{command} openai:gpt-6-sol").out
    assert (server.calls, server.gets, list(Path().iterdir())) == ([], [], [])


def test_the_token_cap_holds_with_many_in_flight_and_over_resumes(server):
    options = {"trials": 10, "concurrency": 32}
    for _ in range(2):
        run = measure(server, max_input_tokens="12k", **options)
        assert "--max-input-tokens" in run.stopped
        assert 10_500 < sum(call.tokens + 7 for call in server.calls) == run.input_tokens <= 12_000
    assert measure(server, **options).complete
    assert len(server.calls) == 36


def test_the_cost_cap_allows_for_replies_that_use_the_whole_output_cap(server):
    server.behave = lambda call: Say("Well", capped=True)
    run = measure(server, trials=10, concurrency=32, price="1,100", max_output_tokens=500, max_cost=0.6)
    assert not run.complete
    assert 0.5 < sum(record["cost"] for record in records().values()) <= 0.6


def test_a_cost_cap_needs_a_price(server):
    with pytest.raises(harness.InputError, match="`price`"):
        measure(server, max_cost=1)


@pytest.mark.parametrize("pace", [{"rpm": 600}, {"tpm": 600_000}])
def test_pacing(server, pace):
    measure(server, trials=3, **pace)
    assert server.calls[-1].time - server.calls[6].time > 0.6


def close_the_keyboard():
    sys.stdin = None


def dear_run(server):
    return f"run --model openai:m --base-url {server.url} --price 9000,0 --lengths 1k --trials 1 --no-report"


def test_a_dear_run_asks_first_on_a_terminal(server, keyboard):
    typing, listen = keyboard
    os.write(typing, b"n\n")
    with Process(dear_run(server), listen) as declined:
        assert (declined.wait(), server.calls) == (3, [])
        assert "Go on?" in declined.text
    with Process(f"{dear_run(server)} --yes", listen) as agreed:
        assert agreed.wait() == 0


def test_ctrl_c_at_the_question_interrupts(server, keyboard):
    with Process(dear_run(server), keyboard[1]) as process:
        process.wait_until(lambda: "Go on?" in process.text)
        process.send(signal.SIGINT)
        assert (process.wait(), server.calls) == (130, [])


def test_with_no_keyboard_a_dear_run_goes_ahead_as_in_a_script(server):
    with Process(dear_run(server), close_the_keyboard) as process:
        assert process.wait() == 0


def test_requests_that_time_out_count_against_the_cap(server):
    release = threading.Event()
    server.behave = beyond_the_controls(lambda call: release.wait(20) and DROP)
    for _ in range(3):
        run = measure(server, lengths="4k", timeout=0.4, max_input_tokens="30k")
    release.set()
    assert 20_000 < read_by(server) <= run.input_tokens + run.reserved_tokens <= 30_000
    assert run.input_tokens < 2500
    assert "reserved" in run.stopped


@pytest.mark.parametrize("second_signal", [signal.SIGTERM, signal.SIGKILL])
def test_requests_in_flight_at_a_kill_count_against_the_cap(server, second_signal):
    release = threading.Event()
    server.behave = beyond_the_controls(lambda call: release.wait(20) and perfect(call))
    command = f"run --model openai:test --base-url {server.url} --lengths 1k --depths 50 --trials 30 --out run"
    with Process(f"{command} --max-input-tokens 16k") as process:
        process.wait_until(lambda: len(server.calls) == 6 + 8)
        process.send(signal.SIGINT)
        process.send(second_signal)
        process.wait()
    release.set()
    assert measure(server, depths=50, trials=30, max_input_tokens="16k").scored > 0
    assert read_by(server) <= 16_000


def test_a_first_ctrl_c_keeps_the_replies_in_flight(server):
    release = threading.Event()
    server.behave = beyond_the_controls(lambda call: release.wait(20) and perfect(call))
    with Process(f"run --model openai:m --base-url {server.url} --lengths 1k --trials 9 --out run") as process:
        process.wait_until(lambda: len(server.calls) == 6 + 8)
        process.send(signal.SIGINT)
        process.wait_until(lambda: "replies in flight" in process.text)
        release.set()
        assert process.wait() == 130
    assert (len(server.calls), len(records()), books().reserved_tokens) == (14, 14, 0)


@pytest.mark.parametrize("keeps_the_spending_file", [True, False])
def test_earlier_tokens_are_priced_when_a_price_is_added(server, keeps_the_spending_file):
    measure(server)
    if not keeps_the_spending_file:
        Path("run/spending.jsonl").unlink()
    run = measure(server, trials=9, price="100,0", max_cost=1.2)
    assert "--max-cost" in run.stopped
    assert 1 < read_by(server) * 100e-6 == pytest.approx(books().cost) and books().cost <= 1.2


def test_a_failed_call_keeps_the_reserve_for_its_whole_output(server):
    server.behave = beyond_the_controls(lambda call: error(504, "Gateway timeout"))
    measure(server, price="0,100", max_output_tokens=1000, max_cost=0.5)
    assert sum(not call.is_control for call in server.calls) == 4


def test_several_replies_to_one_request_are_reserved(server):
    server.behave = lambda call: Say("Well", capped=True, written=call.cap * call.body["n"])
    measure(server, price="0,100", max_output_tokens=100, param={"n": 8}, max_cost=0.6)
    assert len(server.calls) == 7


@pytest.mark.parametrize("status", [400, 429, 503, 529])
def test_a_request_that_is_turned_away_costs_nothing(server, status):
    server.behave = beyond_the_controls(lambda call: error(status, "Not now"))
    run = measure(server, retries=1, trials=1)
    assert (run.input_tokens, run.reserved_tokens) == (sum(call.tokens + 7 for call in server.calls[:6]), 0)


@pytest.mark.parametrize("reason", ["content_filter", "mystery"])
def test_a_reply_that_is_not_scored_is_billed_as_reported(server, reason):
    server.behave = beyond_the_controls(lambda call: Say("48", reason=reason))
    run = measure(server, trials=1)
    assert (run.scored, run.input_tokens, run.reserved_tokens) == (0, read_by(server), 0)


@pytest.mark.parametrize("unlike", ["鸬鹚掠过湖面。", "1234567890 "])
def test_the_cap_holds_on_filler_that_the_server_counts_differently_from_the_controls(server, unlike):
    def count_of(call):
        return call.tokens + sum(not letter.isascii() or letter.isdigit() for letter in call.prompt) // 2

    english = " ".join(["The clerk filed the letters."] * 3000)
    Path("mixed.txt").write_text(english + unlike * 1500, "utf-8")
    server.behave = lambda call: Say("?", read=count_of(call))
    measure(server, haystack="mixed.txt", seed=3, lengths="24k", depths=50, trials=8, max_input_tokens="112k")
    assert 50_000 < sum(map(count_of, server.calls)) <= 112_000


def test_the_forecast_is_a_range_and_is_made_again_after_the_controls(server, cli):
    server.behave = lambda call: Say("?", read=round(1.3 * call.tokens))
    command = f"run --model openai:m --base-url {server.url} --price 10,0 --lengths 4k --depths 50 --trials 5 --out run"
    first = cli(f"{command} --dry-run --json").json
    result = cli(f"{command} --no-report")
    assert first["cost"] < books().cost < first["cost_high"]
    assert "counts more tokens. Still to ask: 5 trials and 0 controls, 2" in result.err


def test_the_top_of_the_forecast_allows_for_a_price_tier():
    forecast = harness.forecast(harness.Spec(model="openai:gpt-6-sol", lengths="250k", depths=50, trials=1))
    assert forecast.cost_high > 2.5 * forecast.cost


def test_a_control_that_may_have_been_cut_does_not_lower_the_reserves(server):
    def behave(call):
        if call.tokens > 500:
            return Raw(200, "<html>")
        return Say(reader.perfect(call.prompt), read=min(500, round(1.5 * call.tokens)))

    server.behave = behave
    measure(server, retries=0, concurrency=1)
    assert all(record["reserved_tokens"] >= 1.5 * record["prompt_tokens"] for record in trials())


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 1e30},
        {"input_tokens": None},
        {"cache_read_input_tokens": "many"},
        {"cache_creation_input_tokens": -1},
    ],
    ids=str,
)
def test_a_count_with_an_unreadable_part_is_no_count(server, usage):
    """Anthropic's protocol gives a prompt's count in three parts. The others alone would be too few."""
    server.behave = beyond_the_controls(lambda call: Say(reader.perfect(call.prompt), cached=500, usage=usage))
    measure(server, "anthropic")
    assert {(record["outcome"], record["input_tokens"]) for record in trials()} == {("hit", None)}
    assert books().input_tokens + books().reserved_tokens >= read_by(server)


def test_a_prompt_that_is_wholly_cached_has_its_count(server):
    def behave(call):
        return Say(reader.perfect(call.prompt), cached=call.tokens + 7, usage={"cache_creation_input_tokens": None})

    server.behave = beyond_the_controls(behave)
    measure(server, "anthropic")
    assert (books().input_tokens, books().reserved_tokens) == (read_by(server), 0)
