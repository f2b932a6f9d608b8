"""Habits of particular services, each at the HTTP boundary."""

from pathlib import Path
from random import Random

import pytest

from tests import reader
from tests.conftest import measure, outcomes, records, trials, trust_with_cloud_credentials
from tests.replies import Raw, Say, beyond_the_controls, error, events, perfect, render, stream

ONE = {"depths": "50", "trials": 1}
ENDPOINTS = [
    {"tag": "small/fp4", "provider_name": "Small", "context_length": 900, "quantization": "fp4"},
    {"tag": "north/fp8", "provider_name": "North", "context_length": 32768, "quantization": "fp8"},
    {"tag": "south", "provider_name": "South", "context_length": 32768, "quantization": "bf16"},
]


def with_fields(call, **fields):
    reply = render(call, perfect(call))
    if not call.wants_a_stream:
        return Raw(200, reply | fields)
    first, *others = events(reply)
    return stream([first.replace('{"model"', str(fields)[:-1].replace("'", '"') + ', "model"'), *others])


def as_openrouter(server, lists_endpoints=True, obeys=True):
    if lists_endpoints:
        server.pages["/openrouter/v1/models/test/endpoints"] = {"data": {"endpoints": ENDPOINTS}}
    dice = Random(1)

    def behave(call):
        only = call.body.get("provider", {}).get("only") if obeys else None
        allowed = [e for e in ENDPOINTS if not only or {e["tag"], e["tag"].partition("/")[0]} & set(only)]
        return with_fields(call, provider=dice.choice(allowed)["provider_name"])

    server.behave = behave
    return f"{server.root}/openrouter/v1"


@pytest.mark.parametrize(("lists_endpoints", "streams"), [(True, False), (True, True), (False, False)])
def test_a_run_keeps_to_one_of_openrouters_providers(server, lists_endpoints, streams):
    address = as_openrouter(server, lists_endpoints)
    for trials_a_cell in (2, 4):
        run = measure(server, base_url=address, trials=trials_a_cell, stream=streams)
    (provider,) = {record["served_by"] for record in records().values()}
    assert run.complete and f"providers, {provider.lower()}" in " ".join(run.warnings)
    assert provider != "Small" or not lists_endpoints
    assert server.calls[-1].body["provider"]["allow_fallbacks"] is False


def test_the_users_own_choice_of_providers_stands(server):
    measure(server, base_url=as_openrouter(server), param={"provider": {"quantizations": ["bf16"]}})
    assert {record["served_by"] for record in records().values()} == {"South"}
    assert server.calls[-1].body["provider"]["quantizations"] == ["bf16"]


def test_another_provider_stops_the_run(server):
    run = measure(server, base_url=as_openrouter(server, obeys=False))
    assert "a run is of one model" in run.stopped


@pytest.mark.parametrize(("first", "second", "goes_on"), [("vllm-0.36.0-a1", "vllm-0.36.0-b2", 0), ("fp_1", "fp_2", 1)])
def test_a_new_fingerprint_is_another_model_on_vllm_alone(server, first, second, goes_on):
    server.behave = lambda call: with_fields(call, system_fingerprint=first)
    measure(server)
    server.behave = lambda call: with_fields(call, system_fingerprint=second)
    assert measure(server, trials=3).complete == goes_on


def test_a_larger_window_may_change_vllms_fingerprint(server):
    for window, lengths in ((2048, "1k"), (8192, "1k,4k")):
        server.pages["/v1/models"] = {"data": [{"id": "test", "owned_by": "vllm", "max_model_len": window}]}
        server.behave = lambda call, window=window: with_fields(call, system_fingerprint=f"vllm-0.36.0-{window}")
        assert measure(server, lengths=lengths).complete


@pytest.mark.parametrize(
    ("model", "is_older"),
    [
        ("us.anthropic.claude-sonnet-4-6", True),
        ("anthropic.claude-sonnet-4-20250514-v1:0", True),
        ("anthropic.claude-3-5-haiku-20241022-v1:0", True),
        ("global.anthropic.claude-opus-4-7-v1:0", False),
        ("global.anthropic.claude-sonnet-5-5", False),
    ],
)
def test_bedrock_gets_the_version_that_its_model_takes(server, monkeypatch, model, is_older):
    trust_with_cloud_credentials(server, monkeypatch.setenv)
    measure(server, model=f"bedrock:{model}", **ONE)
    assert server.calls[-1].body["anthropic_version"] == ("bedrock-2023-05-31" if is_older else "2026-10-21")


def test_tgi_gets_a_lower_cap_for_a_prompt_that_fits(server):
    def behave(call):
        if call.tokens + call.cap <= 8192:
            return perfect(call)
        given = f"Given: {call.tokens} `inputs` tokens and {call.cap} `max_new_tokens`"
        cause = f"Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. {given}"
        return Raw(422, {"error": cause, "error_type": "validation"})

    server.behave = behave
    measure(server, lengths="2k,6k,9k")
    assert [outcomes(length=length) for length in (2000, 6000, 9000)] == [{"hit"}, {"hit"}, {"overflow"}]


def test_a_404_from_a_model_that_has_answered_does_not_end_the_run(server):
    server.behave = lambda call: Raw(404, {"error": "[metal] malloc failed"}) if call.tokens > 1500 else perfect(call)
    for _ in range(2):
        run = measure(server, lengths="1k,2k", retries=1)
        assert (run.stopped, outcomes(length=1000), outcomes(length=2000)) == (None, {"hit"}, {"error"})
    assert "model's name" not in " ".join(run.warnings)


def test_a_model_that_is_gone_still_ends_it(server):
    server.behave = beyond_the_controls(lambda call: error(404, "The model `test` does not exist."))
    assert "model's name" in measure(server).stopped


@pytest.mark.parametrize("code", ["bio_policy", "misalignment_policy_violation"])
@pytest.mark.parametrize("form", ["status", "failed response", "reason"])
def test_a_policy_of_responses_is_a_filter(server, code, form):
    def behave(call):
        if form == "reason":
            return Say(reader.NOT_FOUND, reason=code)
        failure = {"error": {"code": code, "message": "No."}}
        return Raw(400, failure) if form == "status" else Raw(200, failure | {"status": "failed", "output": []})

    server.behave = beyond_the_controls(behave)
    measure(server, "responses", **ONE)
    assert [(record["outcome"], record["attempts"]) for record in trials()] == [("filtered", 1)]


@pytest.mark.parametrize(("protocol", "says_so"), [("responses", True), ("openai", False)])
def test_batch_files_that_vllm_does_not_take(cli, protocol, says_so):
    result = cli(f"run --model {protocol}:m --lengths 300 --trials 1 --batch-requests lines.jsonl")
    assert (result.code, "vLLM" in result.err, Path("lines.jsonl").exists()) == (0, says_so, True)
