import hashlib
import json
import re
import socket
from pathlib import Path

import pytest

import harness
from tests import reader
from tests.conftest import measure, outcomes, records, trials
from tests.replies import Say, error, perfect

KEY = "sk-test-0123456789abcdef"


@pytest.mark.slow
def test_a_curve_hidden_in_the_server_comes_out_of_the_fit(server, protocol):
    read = reader.forgetful(tau=0.15, floor=0.3)
    server.behave = lambda call: Say(read(call.prompt))
    run = measure(server, protocol, depths=range(0, 101, 10), trials=60)
    (curve,) = harness.fit(run).to_dict()["curves"]
    assert (curve["shape"], curve["trials"], curve["simulator"]["fits"]) == ("u", 660, True)
    for name, truth in {"tau": 0.15, "floor": 0.3}.items():
        assert curve["simulator"][name]["low"] < truth < curve["simulator"][name]["high"]
        assert curve["simulator"][name]["estimate"] == pytest.approx(truth, abs=0.12)


@pytest.mark.parametrize("stream", [False, True])
def test_the_server_gets_exactly_the_recorded_prompts(server, protocol, stream):
    measure(server, protocol, system="Be brief.", stream=stream, param=["top_p=0.5"])
    received = {hashlib.sha256(call.prompt.encode()).hexdigest() for call in server.calls}
    assert received == {record["prompt_sha256"] for record in records().values()}
    assert len(server.calls) == 12
    temperature = None if protocol in ("bedrock", "vertex") else 0  # Claude has none.
    assert {(call.body.get("temperature"), call.body["top_p"]) for call in server.calls} == {(temperature, 0.5)}
    assert all(r["outcome"] == "hit" and r["input_tokens"] == r["prompt_tokens"] + 7 for r in trials())


def test_tool_history_goes_as_tool_calls(server, protocol):
    server.behave = lambda call: Say(reader.solve(call.prompt) if call.tokens > 900 else "?")
    measure(server, protocol, task="chat", history="tools")
    assert outcomes() == {"hit"}
    assert re.search("tool_result|tool_call_id|function_call_output", json.dumps(server.calls[-1].body))
    assert hashlib.sha256(server.calls[-1].prompt.encode()).hexdigest() in {r["prompt_sha256"] for r in trials()}


def test_base_models_and_azure(server, monkeypatch):
    assert measure(server, "completions", out="base").accuracy == 1
    assert server.calls[-1].path == "/v1/completions"
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root)
    assert measure(model="azure:mine", out="plain").accuracy == 1
    assert server.calls[-1].path == "/openai/v1/chat/completions"
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    assert measure(model="azure:mine").accuracy == 1
    assert server.calls[-1].path.startswith("/openai/deployments/mine/chat/completions?api-version=")
    assert server.calls[-1].headers["api-key"] == KEY


def test_openrouter_is_told_not_to_cut(server):
    measure(server, base_url=f"{server.root}/openrouter/v1")
    assert server.calls[-1].body["plugins"] == [{"id": "context-compression", "enabled": False}]


def test_rejected_settings_are_adapted_once_and_recorded(server):
    def strict(call):
        if "max_tokens" in call.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if call.cap > 1000:
            return error(400, "max_tokens is too large: 4096. This model supports at most 1000 completion tokens.")
        return error(400, "Unsupported value.", param="temperature") if "temperature" in call.body else perfect(call)

    server.behave = strict
    assert measure(server).complete
    assert len(server.calls) == 12 + 3
    assert all(record["sent"] == {"max_completion_tokens": 1000} for record in records().values())


def test_the_users_own_setting_is_never_dropped(server):
    server.behave = lambda call: (
        error(400, "temperature is unsupported") if "temperature" in call.body else perfect(call)
    )
    with pytest.raises(harness.MeasurementError, match="temperature is unsupported"):
        measure(server, param={"temperature": 0.7})


def test_a_key_goes_to_another_host_only_when_asked(server, protocol, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    measure(server, protocol)
    assert KEY not in repr(server.calls)
    measure(server, protocol, out="asked", api_key_env="OPENAI_API_KEY")
    assert KEY in repr(server.calls[-1].headers)


@pytest.mark.parametrize("status", [200, 400, 401])
def test_a_key_that_the_server_repeats_is_written_nowhere(server, protocol, cli, monkeypatch, status):
    monkeypatch.setenv("MY_KEY", KEY)
    repeat = Say(f"Your key is {KEY}") if status == 200 else error(status, f"Wrong key: {KEY}")
    server.behave = lambda call: repeat if call.tokens > 900 else perfect(call)
    result = cli(
        f"run --model {protocol}:m --base-url {server.url} --api-key-env MY_KEY --lengths 1k --trials 1"
        " --out run --no-report"
    )
    written = result.text + "".join(file.read_text() for file in Path("run").iterdir())
    assert "[key]" in written
    assert KEY not in written


def test_a_server_that_is_not_there(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli(f"run --model openai:m --base-url http://127.0.0.1:{unused.getsockname()[1]}/v1")
    assert result.code == 3
    assert "Cannot connect" in result.err


def test_python_functions():
    Path("my_pipeline.py").write_text(
        "from tests.reader import perfect\n"
        "async def later(prompt): return perfect(prompt)\n"
        "def chat(messages, suffix): return perfect(messages[1]['content']) + suffix\n"
        "def broken(prompt): raise RuntimeError('no index')\n"
    )
    assert measure(model="python:my_pipeline:perfect", out="sync").accuracy == 1
    assert measure(model="python:my_pipeline:later", out="async").accuracy == 1
    assert measure(model="python:my_pipeline:chat", system="Hello.", param=["suffix=!"]).accuracy == 1
    with pytest.raises(harness.MeasurementError, match="no index"):
        measure(model="python:my_pipeline:broken", retries=0, out="broken")


def test_a_field_of_a_schema_is_no_secret(server):
    schema = {"type": "object", "properties": {"key": {"type": "string"}}}
    measure(server, param={"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})
    assert server.calls[0].body["response_format"]["json_schema"]["schema"] == schema
