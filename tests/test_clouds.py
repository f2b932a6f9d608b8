"""What is particular to Responses, Gemini, Azure's newer addresses, Bedrock and Vertex."""

import json
import sys
from pathlib import Path

import pytest

import harness
from tests.conftest import measure, outcomes, trials, trust_with_cloud_credentials
from tests.replies import Raw, Say, beyond_the_controls, error, perfect, stream
from tests.server import GOOGLE_TOKEN

pytestmark = pytest.mark.slow


def test_responses_stores_nothing_even_when_other_settings_are_refused(server):
    server.behave = lambda call: (
        error(400, "No temperature, no store.") if "temperature" in call.body else perfect(call)
    )
    assert measure(server, "responses").complete
    assert {(call.path, call.body["store"]) for call in server.calls} == {("/v1/responses", False)}


@pytest.mark.parametrize(
    ("say", "outcome"),
    [
        (Say(None, capped=True, reasoning="Hm."), "output_limit"),
        (Say("It is", reason="content_filter"), "filtered"),
        (Say("It is", reason="reasoning_deadline_exceeded"), "error"),
        (Raw(200, {"status": "failed", "output": [], "error": {"code": "server_error", "message": "Oops"}}), "error"),
        (stream(['data: {"type": "error", "code": "context_length_exceeded", "message": "No"}\n\n']), "overflow"),
    ],
)
def test_an_incomplete_response_is_not_a_miss(server, say, outcome):
    server.behave = beyond_the_controls(lambda call: say)
    measure(server, "responses", retries=0)
    assert outcomes() == {outcome}


@pytest.mark.parametrize(
    "refusal",
    [
        error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        error(400, "Function tools are not supported here. To use function tools, use /v1/responses."),
    ],
)
def test_chat_completions_names_responses_when_that_is_needed(server, cli, refusal):
    server.behave = lambda call: refusal
    result = cli(f"run --model openai:m --base-url {server.url}")
    assert (result.code, "responses:NAME" in result.err, len(server.calls)) == (3, True, 1)


def test_gemini_gets_its_own_key_and_nothing_of_openais(server, cli, monkeypatch):
    assert "GEMINI_API_KEY is not set" in cli("run --model gemini:gemini-2.5-flash").err
    others = {"OPENAI_API_KEY": "sk-other", "OPENAI_ORG_ID": "org-other", "OPENAI_CUSTOM_HEADERS": "X-A: other"}
    for name, value in (others | {"GEMINI_API_KEY": "made-up", "GEMINI_BASE_URL": server.url}).items():
        monkeypatch.setenv(name, value)
    measure(model="gemini:gemini-2.5-flash")
    assert server.calls[-1].headers["authorization"] == "Bearer made-up"
    assert "other" not in str(server.calls[-1].headers)
    assert all(record["cost"] for record in trials())


def test_geminis_hidden_thinking_that_spends_the_cap_is_not_a_miss(server):
    def think(call):
        return Say("It is", capped=True, written=2, usage={"total_tokens": call.tokens + 7 + call.cap})

    server.behave = beyond_the_controls(think)
    measure(server, "gemini")
    assert outcomes() == {"output_limit"}


def test_an_azure_address_may_end_in_openai_v1(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root)
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    assert measure(model="azure:mine", base_url=f"{server.root}/openai/v1/").accuracy == 1
    call = server.calls[-1]
    assert (call.path, call.model, call.headers["authorization"]) == (
        "/openai/v1/chat/completions",
        "mine",
        "Bearer made-up",
    )


@pytest.mark.parametrize(
    ("model", "address", "is_priced"),
    [
        ("openai:deepseek-chat", "https://api.deepseek.com/v1", True),
        ("openai:mistral-large-latest", "https://api.mistral.ai/v1", True),
        ("openai:gpt-4o", "https://api.deepseek.com/v1", False),
        ("bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, True),
        ("vertex:claude-sonnet-4-5@20250929", None, True),
    ],
)
def test_a_dry_run_takes_the_price_from_the_address(model, address, is_priced):
    assert bool(harness.forecast(harness.Spec(model=model, base_url=address)).cost) == is_priced


def test_bedrock_signs_its_requests_and_hides_the_secrets(server, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-3")  # The SDK keeps a session for each region, with its credentials.
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up-session-token")
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.root)
    server.behave = lambda call: Say(call.headers["x-amz-security-token"])
    measure(model="bedrock:eu.anthropic.claude-x-v1:0")
    call = server.calls[-1]
    assert (call.path, "model" in call.body) == ("/model/eu.anthropic.claude-x-v1:0/invoke", False)
    assert call.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAMADEUP/")
    assert "/eu-west-3/bedrock/" in call.headers["authorization"]
    assert {record["reply"] for record in trials()} == {"[key]"}


def test_vertex_signs_in_with_a_service_account(server, monkeypatch):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "mine", "client_email": "test@example.invalid"}
    Path("account.json").write_text(
        json.dumps(account | {"private_key": key.decode(), "token_uri": f"{server.root}/token"})
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "account.json")
    monkeypatch.delenv("CLOUDSDK_AUTH_ACCESS_TOKEN")
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID")
    trust_with_cloud_credentials(server, monkeypatch.setenv)
    assert measure(server, model="vertex:claude-x@1").accuracy == 1
    call = server.calls[-1]
    assert call.path == "/v1/projects/mine/locations/global/publishers/anthropic/models/claude-x@1:rawPredict"
    assert call.headers["authorization"] == f"Bearer {GOOGLE_TOKEN}"


@pytest.mark.parametrize(
    ("cloud", "unset", "uninstalled", "cure"),
    [
        ("bedrock", "AWS_ACCESS_KEY_ID", None, "AWS_PROFILE"),
        ("bedrock", "AWS_REGION", None, "Set AWS_REGION"),
        ("bedrock", None, "boto3", "pip install 'ucurve[bedrock]'"),
        ("vertex", "CLOUDSDK_AUTH_ACCESS_TOKEN", None, "gcloud auth application-default login"),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID", None, "Set ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex", "CLOUDSDK_AUTH_ACCESS_TOKEN", "google.auth", "pip install 'ucurve[vertex]'"),
    ],
)
def test_what_is_missing_is_named_with_its_cure(server, cli, monkeypatch, cloud, unset, uninstalled, cure):
    if unset:
        monkeypatch.delenv(unset)
    if uninstalled:
        monkeypatch.setitem(sys.modules, uninstalled, None)
    trust_with_cloud_credentials(server, monkeypatch.setenv)
    result = cli(f"run --model {cloud}:m --base-url {server.root}")
    assert (result.code, cure in result.err, server.calls, Path("runs").exists()) == (2, True, [], False)
