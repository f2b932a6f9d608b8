import os
import pty
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

import harness
from tests.conftest import measure, records
from tests.processes import Process
from tests.server import Say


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
    with pytest.raises(harness.InputError, match="--price"):
        measure(server, max_cost=1)


@pytest.mark.parametrize("pace", [{"rpm": 600}, {"tpm": 600_000}])
def test_pacing(server, pace):
    measure(server, trials=3, **pace)
    assert server.calls[-1].time - server.calls[6].time > 0.6


def listen_to(terminal):
    sys.stdin = Path(terminal).open()  # noqa: SIM115


def close_the_keyboard():
    sys.stdin = None


@pytest.fixture
def keyboard():
    """Gives the end to type into, and what a process needs in order to listen to it."""
    typing, terminal = pty.openpty()
    yield typing, partial(listen_to, os.ttyname(terminal))
    os.close(typing)
    os.close(terminal)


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
