"""A server that did not read the whole prompt must never show as a model that forgot."""

import json
from pathlib import Path
from random import Random

import pytest

import harness
from tests import reader
from tests.calls import count
from tests.conftest import measure, outcomes, trials
from tests.replies import Raw, Say, error, perfect


def cutting(window, keep_start=0.0, ratio=1.0):
    def behave(call):
        prompt, tokens = call.prompt, round(call.tokens * ratio)
        if tokens > window:
            kept = len(prompt) * window // tokens
            prompt = prompt[: int(kept * keep_start)] + "\n\n" + prompt[-int(kept * (1 - keep_start)) :]
        return Say(reader.perfect(prompt), read=min(tokens, window))

    return behave


@pytest.mark.parametrize(
    ("behave", "length"),
    [
        (cutting(2050), 8000),
        (cutting(8000, keep_start=0.5), 16000),
        (cutting(7700), 8000),
        (cutting(8192, ratio=1.3), 8000),
        (cutting(512), 1000),
        (cutting(256), 1000),
    ],
)
def test_a_cut_prompt_is_truncated_even_when_it_hits(server, protocol, behave, length):
    server.behave = behave
    run = measure(server, protocol, lengths=length)
    assert (outcomes(), run.scored, run.complete) == ({"truncated"}, 0, False)
    assert harness.fit(run).to_dict()["curves"] == []


def test_the_user_is_told_what_was_read_and_what_to_set(server, cli):
    server.behave = cutting(2050)
    server.pages["/api/ps"] = {"models": []}
    result = cli(f"run --model openai:m --base-url {server.url} --lengths 1k,8k --trials 2 --out run")
    assert result.code == 3
    assert "read 2,050 tokens" in result.out
    assert "OLLAMA_CONTEXT_LENGTH" in result.out
    assert outcomes(length=1000) == {"hit"}


@pytest.mark.parametrize("ratio", [1.3, 0.75])
@pytest.mark.parametrize("task", ["needle", "kv"])
def test_another_tokenizer_raises_no_alarm(server, ratio, task):
    server.behave = cutting(10**6, ratio=ratio)
    measure(server, lengths="20k", task=task)
    assert outcomes() == {"hit"}
    assert len(server.calls) == 12


def test_filler_whose_parts_count_differently_raises_no_alarm(server):
    rng = Random(0)
    english = " ".join(f"The clerk filed {n} letters." for n in range(2000))
    chinese = "".join("".join(rng.choices("鸬鹚掠过湖面山水", k=12)) + "。" for _ in range(500))
    Path("mixed.txt").write_text(english + chinese, "utf-8")
    server.behave = lambda call: Say(reader.perfect(call.prompt), read=len(call.prompt) // 3)
    measure(server, haystack="mixed.txt", lengths="3k,12k", trials=12)
    assert outcomes() == {"hit"}


@pytest.mark.parametrize(("read", "verified"), [(None, False), (0, False), (-1, True)])
def test_only_a_token_count_verifies(server, protocol, read, verified):
    server.behave = lambda call: Say(reader.perfect(call.prompt), read, cached=(call.tokens - 2) * verified)
    run = measure(server, protocol, lengths="20k")
    assert {(r["outcome"], r["verified"]) for r in trials()} == {("hit", verified)}
    assert any("not verified" in warning for warning in harness.fit(run).health.warnings) != verified


@pytest.mark.parametrize(("read", "outcome"), [(None, "error"), (-1, "empty")])
def test_silence_counts_only_when_the_prompt_was_read(server, protocol, read, outcome):
    server.behave = lambda call: Say("", read) if call.tokens > 2000 else perfect(call)
    measure(server, protocol, lengths="1k,4k")
    assert (outcomes(length=1000), outcomes(length=4000)) == ({"hit"}, {outcome})


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded"),
        error(400, "prompt is too long: 16007 tokens > 8192 maximum", type="invalid_request_error"),
        error(400, "request (16007 tokens) exceeds the available context size (8192 tokens)", code=400),
        error(429, "Request too large for m (TPM): Limit 9000, Requested 16007.", code="rate_limit_exceeded"),
        Raw(
            400, [{"error": {"message": "The input token count (16007) exceeds the maximum number of tokens allowed"}}]
        ),
        Raw(400, {"object": "error", "message": "The input (16007 tokens) is longer than the model's context length"}),
        Raw(413, "<html>Too big</html>"),
    ],
)
def test_overflow_is_unscored_and_not_sent_again(server, refusal):
    server.behave = lambda call: refusal if call.tokens > 8192 else perfect(call)
    run = measure(server, lengths="4k,16k", trials=6, concurrency=2)
    assert (outcomes(length=4000), outcomes(length=16000), run.complete) == ({"hit"}, {"overflow"}, False)
    assert sum(call.tokens > 8192 for call in server.calls) <= 2


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "other", "max_model_len": 99}, {"id": "test", "max_model_len": 8192}]}},
        {"/v1/models/test": {"max_input_tokens": 8192}},
        {"/props": {"default_generation_settings": {"n_ctx": 8192}}, "/v1/models": "<html>"},
        {"/api/ps": {"models": [{"name": "test:latest", "context_length": 8192}]}},
        {"/api/v0/models": {"data": [{"id": "test", "loaded_context_length": 8192, "max_context_length": 99999}]}},
    ],
)
def test_a_window_that_the_server_tells_is_not_exceeded(server, pages):
    server.pages = pages
    measure(server, lengths="4k,16k")
    assert outcomes(length=16000) == {"overflow"}
    assert max(call.tokens for call in server.calls) <= 4000
    assert json.loads(Path("run/run.json").read_text())["preflight"]["window"] == 8192


def test_the_output_cap_makes_room_for_a_prompt_that_fits(server):
    too_long = error(400, "This model's maximum context length is 4096 tokens. You asked for more.")
    server.behave = lambda call: too_long if call.tokens + 7 + call.cap > 4096 else perfect(call)
    assert measure(server, lengths="1k,3800").complete


def test_lengths_in_the_servers_tokens(server):
    server.behave = cutting(10**6, ratio=1.3)
    measure(server, tokenizer="server", lengths="20k")
    assert all(19_800 <= record["input_tokens"] <= 20_000 for record in trials())
    assert count(harness.show("run", "needle-20000-d50-1").trial.text) < 15_500


def test_thinking_that_outruns_the_cap_is_redone_when_the_cap_rises(server, protocol, cli):
    def thinker(call):
        found = reader.find_needle(call.prompt)
        needed = 900 if found and call.tokens > 900 and 0.2 < found[1] < 0.8 else 300
        return (
            Say(None, capped=True, reasoning="hm")
            if needed > call.cap
            else Say(reader.perfect(call.prompt), reasoning="")
        )

    server.behave = thinker
    command = f"run --model {protocol}:m --base-url {server.url} --lengths 1k --depths 0,50,100 --trials 3"
    command += " --out run --no-report"
    result = cli(f"{command} --max-output-tokens 512")
    assert (result.code, outcomes(depth=0.5), outcomes(depth=0)) == (3, {"output_limit"}, {"hit"})
    assert "Raise --max-output-tokens" in result.err
    server.calls.clear()
    assert cli(command).code == 0
    assert (len(server.calls), outcomes()) == (3, {"hit"})


def test_an_answer_left_in_the_reasoning_is_no_hit(server):
    server.behave = lambda call: Say(None, reasoning=reader.perfect(call.prompt))
    run = measure(server)
    assert (run.complete, outcomes()) == (False, {"error"})
    assert all("reasoning parser" in record["error"] for record in trials())
