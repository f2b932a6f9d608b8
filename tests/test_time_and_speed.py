"""The cap on a command's time, the forecast in minutes, and the measures of a server's speed."""

import json
import threading
import time
from pathlib import Path

import pytest

import harness
from harness.cli.time_left import TimeLeft
from harness.core.record import Record
from harness.providers import speed
from harness.results.phrases import in_minutes
from harness.runner.forecast import Forecast
from tests import reader
from tests.conftest import measure, trials
from tests.one_slot import OneSlot
from tests.replies import Raw, Say, events, perfect, render, stream


def slowly(call):
    time.sleep(0 if call.is_control else 0.05)
    return perfect(call)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("5m", 300), ("1.5H", 5400), ("1h30m", 5400), (20, 20)])
def test_a_time_has_a_unit(text, seconds):
    assert harness.Spec(model="sim", max_time=text).max_time == seconds


@pytest.mark.parametrize("text", ["5d", "0", "-1m", "soon", "1h30", ""])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(harness.InputError, match="max_time"):
        harness.Spec(model="sim", max_time=text)


@pytest.mark.parametrize(
    "command",
    [
        "run --lengths 1k --trials 500",
        "run --lengths 1k --trials 500 --model openai:b",
        "limit --max-length 8k",
        "gate --lengths 1k --model openai:b --margin 1 --max-trials 500",
        "audit --lengths 1k",
    ],
)
@pytest.mark.slow
def test_the_time_ends_every_command_as_a_cap_does(server, cli, command):
    server.behave = lambda call: time.sleep(0 if call.is_control else 0.5) or perfect(call)
    result = cli(f"{command} --model openai:a --base-url {server.url} --concurrency 2 --max-time 3s --no-report")
    assert result.code == 3
    assert "--max-time" in result.text


def test_a_request_that_outlasts_the_time_is_broken_off_and_the_same_command_goes_on(server, cli):
    released = threading.Event()

    def hanging(call):
        if len(server.calls) > 8:
            released.wait(60)
        return perfect(call)

    server.behave = hanging
    line = f"run --model openai:m --base-url {server.url} --lengths 1k --trials 2 --concurrency 1 --out run"
    measure(server, out="warm", trials=1, depths="50")  # So that loading the SDK takes none of the time.
    server.calls.clear()
    result = cli(f"{line} --max-time 3s --json")
    released.set()
    assert (result.code, result.json["scored"]) == (3, 2)
    assert "ucurve run --like run --out run" in result.err
    assert "Ctrl-C" not in result.err
    assert cli(f"{line} --no-report").code == 0


def test_the_time_left_goes_by_the_tokens_that_are_still_to_be_read():
    left = TimeLeft(Forecast(102, 0, 10_003_000, None, None, rough=False))
    for tokens in (1000, 2000):
        record = Record("", "needle", None, tokens, "tokens", 0, 0, tokens, 0, "", "", "hit")
        record.latency, record.in_flight = 0.5 + tokens / 10_000, 1
        left.note(record)
    assert left.seconds(elapsed=1.3) == pytest.approx(100 * 0.5 + 1000)
    assert in_minutes(1050) == "about 18 minutes"


def test_a_run_gives_its_forecast_in_minutes(server, cli):
    server.behave = slowly
    line = f"run --model openai:m --base-url {server.url} --lengths 1k --concurrency 1 --trials 8 --no-report"
    assert "At this server's speed, the rest takes under a minute." in cli(line).err


@pytest.fixture
def clock(monkeypatch):
    """A stream's first output comes after 2 s, and each further one a quarter of a second later."""
    ticks = threading.local()

    class Ticking(speed.Stopwatch):
        def __init__(self):
            ticks.now = 100.0
            super().__init__()

        def note_output(self):
            ticks.now += 0.25 if self._events else 2
            super().note_output()

    monkeypatch.setattr(speed, "monotonic", lambda: ticks.now)
    monkeypatch.setattr("harness.providers.remote.Stopwatch", Ticking)


def test_a_stream_gives_the_three_measures_and_only_tokens_that_were_read_count(server, protocol, clock):
    server.behave = lambda call: Say(reader.perfect(call.prompt), read=call.tokens, cached=call.tokens // 2, written=6)
    measure(server, protocol, stream=True, concurrency=1, trials=1)
    for record in trials():
        read = record["input_tokens"] - record["cached_tokens"]
        assert record["measures"]["first_token_seconds"] == 2
        assert record["measures"]["prefill_rate"] == read / 2
        assert record["measures"].get("decode_rate") == (None if protocol == "responses" else 12)


def test_there_is_no_prefill_rate_where_a_cache_may_be_hidden(server, clock):
    OneSlot(server, reports_it=False)
    measure(server, stream=True, concurrency=1, trials=1)
    assert {name for record in trials() for name in record["measures"]} == {"first_token_seconds", "decode_rate"}


def test_thinking_that_is_not_streamed_gives_no_rates(server, clock):
    hidden = {"completion_tokens_details": {"reasoning_tokens": 300}}
    server.behave = lambda call: Say(reader.perfect(call.prompt), written=305, usage=hidden)
    measure(server, stream=True, concurrency=1, trials=1)
    assert [record["measures"] for record in trials()] == [{"first_token_seconds": 2}] * 3


def with_fields(fields):
    def behave(call):
        document = render(call, perfect(call)) | fields(call)
        if not call.wants_a_stream:
            return Raw(200, document)
        return stream([*events(document)[:-1], f"data: {json.dumps(fields(call))}\n\n", "data: [DONE]\n\n"])

    return behave


def llama_cpp(call):
    rate = {"a": 500, "b": 1000}.get(call.model, 500)
    timings = {
        "cache_n": 0,
        "prompt_n": 1000,
        "prompt_ms": 1e6 / rate,
        "predicted_n": 5,
        "predicted_per_second": rate / 10,
    }
    return {"timings": timings}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_llama_cpps_own_timings_are_taken(server, is_streamed):
    server.behave = with_fields(llama_cpp)
    measure(server, stream=is_streamed, trials=1)
    measures = trials()[0]["measures"]
    assert (measures["prefill_rate"], measures["decode_rate"]) == (500, 50)
    assert (measures["first_token_seconds"] == 2) is not is_streamed


def test_vllms_own_timings_leave_the_queue_out_of_the_prefill(server):
    metrics = {"queue_time_ms": 3000, "time_to_first_token_ms": 500, "generation_time_ms": 100}
    server.behave = with_fields(lambda call: {"metrics": metrics})
    measure(server, trials=1)
    record = trials()[0]
    assert record["measures"] == {
        "first_token_seconds": 3.5,
        "prefill_rate": 2 * record["input_tokens"],
        "decode_rate": 40,
    }


def test_timings_that_are_no_numbers_are_left_out(server):
    server.behave = with_fields(lambda call: {"timings": {"prompt_ms": "fast", "cache_n": []}, "metrics": [1]})
    assert measure(server).accuracy == 1
    assert trials()[0]["measures"] == {}


def test_speed_is_shown_by_length_in_a_run_a_ranking_and_a_gates_comment(server, cli):
    server.behave = with_fields(llama_cpp)
    grid = f"--base-url {server.url} --lengths 1k,2k --depths 0,100 --trials 2 --concurrency 1"
    run = cli(f"run --model openai:a {grid} --out run --json")
    assert [(at["length"], at["prefill_rate"], at["in_flight"]) for at in run.json["speed"]] == [
        (1000, 500, 1),
        (2000, 500, 1),
    ]
    assert "Speed, as medians" in Path("run/report.html").read_text("utf-8")
    study = cli(f"run --model openai:a --model openai:b {grid} --out study --json")
    assert study.json["speed"]["openai:b"][0]["decode_rate"] == 100
    assert Path("study/speed.png").exists()
    comment = cli(f"gate --model openai:a --model openai:b {grid} --markdown --no-report").out
    assert "| 2,000 tokens | new | 1 s | 1 s | 1,000 | 100 | alone |" in comment


def test_figures_taken_with_others_in_flight_say_so(server, cli):
    together = threading.Barrier(2)

    def in_twos(call):
        if not call.is_control:
            together.wait(30)
        return with_fields(llama_cpp)(call)

    server.behave = in_twos
    measure(server, concurrency=2, trials=1, depths="0,100")
    assert "with up to 2 in flight" in cli("fit run").out
