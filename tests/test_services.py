"""The habits of ordinary services are understood."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from harness.client import client
from harness.providers.base import Kind
from harness.providers.failures import classify
from tests import reader
from tests.conftest import ROOT, measure, outcomes, trials
from tests.replies import Raw, Say, beyond_the_controls, error, events, perfect, render, stream
from tests.server import Server

ONE = {"trials": 1, "depths": 50}


def test_cache_marks_that_are_refused_are_dropped(server, protocol):
    def strict(call):
        is_marked = "cache" in json.dumps(call.body)
        return error(400, "Unknown field: cache_control or prompt_cache") if is_marked else perfect(call)

    server.behave = strict
    assert measure(server, protocol, lengths="3k", cache_marks="on").scored == 6
    server.calls.clear()
    measure(server, protocol, lengths="3k", cache_marks="on", trials=3)
    assert len(server.calls) == 3


def test_a_cache_mark_goes_on_a_tool_result_and_not_inside_it(server):
    measure(server, "anthropic", task="chat", history="tools", lengths="4k", trials=1)
    contents = (message["content"] for call in server.calls for message in call.body["messages"])
    results = [
        block for content in contents if isinstance(content, list) for block in content if "tool_use_id" in block
    ]
    assert any("cache_control" in block for block in results)
    assert all(isinstance(block["content"], str) for block in results)


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ('{"details": [{"retryDelay": "39s", "quotaId": "RequestsPerMinute"}]}', 39),
        ("Rate limit reached. Please try again in 1m20.5s.", 80.5),
        ("Please try again in 250ms.", 0.25),
        ("Please retry after 20 seconds.", 20),
    ],
)
def test_a_delay_that_is_only_in_the_body_is_read(body, seconds):
    failure = classify(429, body)
    assert (failure.kind, failure.retry_after) == (Kind.THROTTLED, seconds)


@pytest.mark.parametrize(("options", "scored"), [({}, 1), ({"retries": 5}, 0)])
@pytest.mark.parametrize("status", [429, 502, 529])
def test_an_outage_is_ridden_out_unless_retries_are_given(server, monkeypatch, status, options, scored):
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 120)
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0.0002)
    server.behave = beyond_the_controls(lambda call: error(status, "Down") if len(server.calls) < 16 else perfect(call))
    assert measure(server, **ONE, **options).scored == scored


def test_an_outage_that_does_not_end_is_given_up(server):
    server.behave = beyond_the_controls(lambda call: error(503, "Down"))
    measure(server, **ONE)
    assert outcomes() == {"error"}


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (
            error(429, "Quota exceeded", details=[{"quotaId": "RequestsPerDayPerModel", "retryDelay": "9s"}]),
            "day's quota",
        ),
        (error(429, "Later", {"retry-after": "Fri, 31 Dec 99999 23:59:59 GMT"}), "The server asks for"),
        (
            error(400, "`max_tokens` must be greater than `thinking.budget_tokens`. See https://x.test/context-window"),
            "Raise `max_output_tokens` above the thinking budget",
        ),
    ],
)
def test_a_refusal_that_waiting_cannot_cure_stops_the_run_with_its_own_cause(server, refusal, cause):
    server.behave = lambda call: refusal
    with pytest.raises(harness.MeasurementError, match=cause):
        measure(server)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("wording", "window"),
    [
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131072),
        ("Please reduce the length of the messages or completion.", None),
        ("Your request exceeded model token limit", None),
        ("Prompt too long", None),
        ("Range of input length should be [1, 30720]", 30720),
    ],
)
def test_the_wordings_of_an_overflow(wording, window):
    failure = classify(400, wording)
    assert (failure.kind, failure.window) == (Kind.OVERFLOW, window)


def test_any_refusal_that_begins_at_some_length_is_a_ceiling(server):
    server.behave = lambda call: error(400, "Nope") if call.tokens > 1200 else perfect(call)
    measure(server, lengths="1k,2k")
    assert (outcomes(length=1000), outcomes(length=2000)) == ({"hit"}, {"overflow"})
    harness.run(harness.like("run", out="search", min_length=500, max_length="8k", trials=60, lengths="1k,4k,16k"))
    refused = [record["length"] for record in trials("search", outcome="overflow")]
    assert refused
    assert all(later <= earlier for earlier, later in pairwise(refused))


def test_a_refusal_of_some_prompts_among_longer_ones_is_no_ceiling(server):
    server.behave = lambda call: error(400, "Nope") if 900 < call.tokens < 1200 else perfect(call)
    measure(server, lengths="1k,2k")
    assert outcomes(length=1000) == {"error"}


def test_a_proxys_limit_on_the_body_is_named(server):
    server.behave = beyond_the_controls(lambda call: Raw(413, "<h1>413 Request Entity Too Large</h1> nginx"))
    measure(server, concurrency=1)
    assert all("client_max_body_size" in r["error"] and "context length" not in r["error"] for r in trials())


def test_a_window_below_the_default_output_cap(server):
    def vllm(call):
        if call.cap > 2048:
            return error(400, f"max_tokens={call.cap} cannot be greater than max_model_len=2048")
        too_long = error(400, "This model's maximum context length is 2048 tokens.")
        return too_long if call.tokens + 7 + call.cap > 2048 else perfect(call)

    server.behave = vllm
    assert measure(server).accuracy == 1
    assert len(server.calls) == 12 + 1


def test_the_larger_of_openrouters_windows_counts_and_the_users_wins(server):
    listing = {"id": "test", "context_length": 3000, "top_provider": {"context_length": 1200}}
    server.pages["/v1/models"] = {"data": [listing]}
    measure(server, lengths="2k,4k", **ONE)
    assert (outcomes(length=2000), outcomes(length=4000)) == ({"hit"}, {"overflow"})
    assert measure(server, lengths="2k,4k", window="8k", **ONE).complete


@pytest.mark.parametrize("history", ["talk", "tools"])
def test_too_many_messages_names_the_option_for_longer_turns(server, history):
    def azure(call):
        if len(call.body["messages"]) > 100:
            return error(400, "Invalid 'messages': array too long. Expected an array with maximum length 100")
        return perfect(call) if call.is_control else Say(reader.solve(call.prompt))

    server.behave = azure
    options = {"task": "chat", "history": history, "lengths": "3k"}
    measure(server, **options, **ONE)
    assert "--turn-sentences" in trials()[0]["error"]
    assert measure(server, turn_sentences=8, out="longer", **options).accuracy == 1
    for record in trials("longer"):
        roles = [message.role for message in harness.show("longer", record["id"]).trial.messages]
        assert history == "tools" or all(one != other for one, other in pairwise(roles))


@pytest.mark.slow
def test_the_full_study_keeps_within_azures_limit_on_messages():
    spec = harness.Spec.from_toml(ROOT / "examples/full-study.toml", model="sim", out="run")
    harness.run(spec, task="chat", lengths=spec.lengths[-1], **ONE)
    assert len(harness.show("run", "chat-128000-d50-0").trial.messages) < 2048


def test_a_service_that_takes_no_user_turn_after_a_tool_result(server):
    def mistral(call):
        roles = [message["role"] for message in call.body["messages"]]
        if ("tool", "user") in pairwise(roles):
            return error(400, "Unexpected role 'user' after role 'tool'")
        return Say("?" if call.is_control else reader.solve(call.prompt))

    server.behave = mistral
    run = measure(server, task="chat", history="tools")
    assert (run.accuracy, any("tool result" in warning for warning in run.warnings)) == (1, True)


@pytest.mark.parametrize(
    "say", [Say("<think>Hm.</think>It is 7."), Say(None, reasoning="Hm, so", capped=True), Say("7", reason="refusal")]
)
def test_a_streamed_reply_is_read_as_the_same_reply_whole(server, protocol, say):
    def with_pings(call):
        parts = events(render(call, say))
        return stream(f"id: {number}\n{part}: ping\n\n" for number, part in enumerate(parts))

    for out, behave in {"whole": lambda call: say, "streamed": with_pings}.items():
        server.behave = beyond_the_controls(behave)
        measure(server, protocol, out=out, **ONE)
    whole, streamed = (
        trials(out)[0] | {"latency": 0, "answered_at": 0, "measures": 0} for out in ("whole", "streamed")
    )
    assert streamed == whole


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_an_untrusted_certificate_is_named():
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    secure = Server()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure, pytest.raises(harness.MeasurementError, match=r"certificate.*SSL_CERT_FILE"):
        measure(secure, base_url=secure.url.replace("http:", "https:"))


@pytest.mark.parametrize(("scheme", "code"), [("socks5", 3), ("socks4", 2)])
def test_a_proxy_that_does_not_work_is_named(server, cli, monkeypatch, scheme, code):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:secret@127.0.0.1:{unused.getsockname()[1]}")
        result = cli(f"run --model openai:m --base-url {server.url}")
    assert (result.code, "ALL_PROXY" in result.err, "secret" in result.err) == (code, True, False)


@pytest.mark.parametrize(
    ("model", "address", "token"),
    [
        ("anthropic:m", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_AD_TOKEN"),
    ],
)
def test_the_sdks_own_variables_for_tokens_work(server, monkeypatch, model, address, token):
    monkeypatch.setenv(address, server.root)
    monkeypatch.setenv(token, "made-up-token")
    measure(model=model, **ONE)
    assert server.calls[-1].headers["authorization"] == "Bearer made-up-token"


def test_a_probe_that_dribbles_has_a_deadline(server, monkeypatch):
    done = threading.Event()

    def dribble(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n")
        while not done.wait(0.05):
            handler.wfile.write(b" ")

    monkeypatch.setattr(server.RequestHandlerClass, "do_GET", dribble)
    measure(server, timeout=0.4, **ONE)
    done.set()
    assert Path("run/trials.jsonl").exists()
