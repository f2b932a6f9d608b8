"""No key is written down, or sent where it does not belong."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest

import harness
from tests.conftest import measure, quick_and_slow
from tests.replies import Raw, Say, beyond_the_controls, error
from tests.server import Server

KEY = "sk/test+0123456789abcdef"
ONE = {"trials": 1, "depths": 50, "retries": 0}


@pytest.mark.parametrize(
    "parameter",
    ['extra_body={"api_key":"hush"}', "hf_token=hush", "token=hush", "key=hush", 'a={"b":[{"X-Auth-Token":"hush"}]}'],
)
def test_a_parameter_that_looks_like_a_key_is_refused_at_any_depth(server, cli, parameter):
    result = cli(f"run --model openai:m --base-url {server.url} --param", parameter)
    assert (result.code, "--header" in result.err, "hush" in result.err, server.gets) == (2, True, False, [])


def test_parameters_that_only_sound_like_keys_are_taken():
    parameters = {"prompt_cache_key": "a", "eos_token": "</s>", "min_tokens": 1, "skip_special_tokens": False}
    assert harness.forecast(harness.Spec(model="openai:m", param=parameters, lengths=300)).trials == 50
    assert measure(model=lambda prompt, key: key, param={"key": "for my function"}, **ONE).complete


@pytest.mark.parametrize(
    ("key", "echo"),
    [
        (KEY, Raw(400, json.dumps({"error": {"message": KEY}}).replace("/", r"\/"))),
        (KEY, error(400, quote(KEY, safe=""))),
        (KEY, error(400, "x" * 550 + KEY)),
        (KEY, Say("?", model=KEY, reasoning=KEY, reason=KEY)),
        ("k3y6789", error(400, "Wrong key k3y6789")),
    ],
    ids=["escaped", "in an address", "across the cut", "in other fields", "short"],
)
@pytest.mark.parametrize("option", ["--api-key-env MY_KEY", "--header X-Api-Key=MY_KEY"])
def test_a_key_that_the_server_echoes_is_redacted_before_it_is_cut(server, cli, monkeypatch, key, echo, option):
    monkeypatch.setenv("MY_KEY", key)
    server.behave = beyond_the_controls(lambda call: echo)
    command = f"run --model openai:m --base-url {server.url} --lengths 1k --depths 50 --trials 1 --out run --no-report"
    written = cli(f"{command} {option}").text + "".join(file.read_text() for file in Path("run").iterdir())
    assert key in repr(server.calls[0].headers)
    assert "[key]" in written
    assert not any(part in written for part in ("sk/te", "0123456789abc", "k3y6789"))


@pytest.mark.parametrize("protocol", quick_and_slow(["openai", "anthropic"]))
def test_the_vendors_custom_headers_go_only_where_its_key_goes(server, protocol, monkeypatch):
    monkeypatch.setenv(f"{protocol.upper()}_CUSTOM_HEADERS", "X-Gateway: hush-hush")
    monkeypatch.setenv("OPENAI_ORG_ID", "hush-hush")
    measure(server, protocol, **ONE)
    assert "hush-hush" not in repr(server.calls)
    monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", server.url)
    measure(model=f"{protocol}:m", out="theirs", **ONE)
    assert server.calls[-1].headers["x-gateway"] == "hush-hush"


def test_a_stored_runs_key_and_headers_do_not_follow_it_to_another_server(server, monkeypatch):
    monkeypatch.setenv("OURS", KEY)
    measure(server, api_key_env="OURS", header={"X-Secret": "OURS"}, **ONE)
    with Server() as other:
        harness.run(harness.like("run", base_url=other.url, out="other"))
    assert other.calls and not any(KEY in str(call.headers) for call in other.calls)
    assert harness.like("run", model="openai:new").api_key_env == "OURS"
