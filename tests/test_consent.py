"""A key, a price, a trust and a yes each belong to what they were given for."""

import os
import threading
from pathlib import Path

import pytest

import harness
from harness.client.pricing import Prices
from harness.providers import make_provider
from harness.store import RunFolder
from tests import reader
from tests.conftest import ROOT, books, measure
from tests.judges import judge_by_matching
from tests.processes import Process
from tests.replies import Raw, Say, perfect, render
from tests.server import Server

KEY = "sk-made-up-0123456789"
QA = f"--task qa --questions {ROOT / 'examples/questions.csv'} --documents 3 --trials 4 --no-report"


@pytest.fixture
def elsewhere():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def key(isolated, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)


def has_seen_the_key(server):
    return KEY in str([*server.headers_of_gets, *(call.headers for call in server.calls)])


@pytest.mark.parametrize(
    "command",
    ["rescore run", "run --like run --no-report", f"run --model sim {QA} --out run", "gate run --model sim:seed=1"],
)
def test_another_judge_gets_nothing_of_the_first(cli, server, elsewhere, command):
    server.behave = elsewhere.behave = judge_by_matching
    first = f"--judge openai:j --judge-base-url {server.url} --judge-api-key-env MY_KEY --judge-price 1,1 --trust-judge"
    assert cli(f"run --model sim {QA} --out run --scorer judge {first}").code == 0
    cli(f"{command} --judge-base-url {elsewhere.url}")
    assert (has_seen_the_key(server), has_seen_the_key(elsewhere), bool(elsewhere.headers_of_gets)) == (1, 0, 1)
    specs = [RunFolder(file.parent).manifest().spec for file in Path().rglob("run.json")]
    terms = {(spec["judge_price"], spec["trust_judge"]) for spec in specs if spec["judge_base_url"] == elsewhere.url}
    assert terms <= {(None, False)}


@pytest.mark.parametrize("command", ["rescore run", f"run --model sim {QA} --out run"])
def test_trust_does_not_pass_to_other_weights_behind_the_same_name(cli, server, command):
    server.behave = lambda call: Say("yes")
    server.pages["/props"] = {"model_path": "old.gguf", "default_generation_settings": {}}
    judge = f"--scorer judge --judge openai:j --judge-base-url {server.url} --trust-judge"
    assert [cli(f"run --model sim {QA} --out run {judge}").code, cli(command).code] == [0, 0]
    server.pages["/props"]["model_path"] = "new.gguf"
    result = cli(command)
    assert (result.code, "--trust-judge" in result.err) == (3, True)


@pytest.mark.parametrize("is_released", [False, True])
def test_a_key_stays_behind_when_the_environment_leads_elsewhere(cli, server, elsewhere, monkeypatch, is_released):
    def behave(call):
        return judge_by_matching(call) if call.model == "j" else perfect(call)

    server.behave = elsewhere.behave = behave
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    keys = "--api-key-env MY_KEY --price 1,1 --scorer judge --judge openai:j --judge-api-key-env MY_KEY"
    assert cli(f"run --model openai:m --lengths 300 --trials 1 --out run --no-report {keys}").code == 0
    if is_released:
        manifest = Path("run/run.json")
        manifest.write_text(manifest.read_text().replace("judge_address", "unknown_to_that_release"))
    monkeypatch.setenv("OPENAI_BASE_URL", elsewhere.url)
    assert harness.like("run").price is None
    assert [cli("run --like run --no-report").code, cli("rescore run").code] == [0, 0]
    assert elsewhere.calls and not has_seen_the_key(elsewhere)


FIRST = {"model": "openai:a", "base_url": "http://127.0.0.1:1/v1", "api_key_env": "MY_KEY", "price": "1,2"}


def from_a_file(options, changes):
    Path("spec.toml").write_text("".join(f'{name} = "{value}"\n' for name, value in options.items()))
    return harness.Spec.from_toml("spec.toml", **changes)


@pytest.mark.parametrize("carry", [from_a_file, lambda options, changes: harness.Spec(**options).replace(**changes)])
@pytest.mark.parametrize(
    ("options", "changes", "kept"),
    [
        (FIRST, {"seed": 1}, (True, True)),
        (FIRST, {"base_url": "http://127.0.0.1:1/v1/"}, (True, True)),
        (FIRST, {"model": "openai:b"}, (True, False)),
        (FIRST, {"base_url": "http://127.0.0.1:2/v1"}, (False, False)),
        ({"model": "openai:a", "api_key_env": "MY_KEY", "price": "1,2"}, {"model": "responses:a"}, (True, False)),
        ({"model": "openai:a", "api_key_env": "MY_KEY", "price": "1,2"}, {"model": "anthropic:a"}, (False, False)),
    ],
)
def test_what_a_changed_spec_keeps(carry, options, changes, kept):
    spec = carry(options, changes)
    assert (bool(spec.api_key_env), bool(spec.price)) == kept


def test_a_model_of_a_study_with_an_address_of_its_own_does_not_get_the_shared_key(server, elsewhere):
    models = ["openai:a", {"model": "openai:b", "base_url": elsewhere.url}]
    assert harness.study(models, base_url=server.url, api_key_env="MY_KEY", lengths=300, trials=1).complete
    assert (has_seen_the_key(server), has_seen_the_key(elsewhere)) == (True, False)


@pytest.mark.parametrize("cloud", ["azure", "bedrock", "vertex"])
def test_a_clouds_credentials_do_not_go_to_another_address(cli, server, monkeypatch, cloud):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up-azure-key")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "made-up-azure-token")
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    line = f"run --model {cloud}:m --base-url {server.root} --lengths 300 --trials 1 --no-report"
    refused = cli(line)
    assert (refused.code, "--api-key-env" in refused.err, server.calls) == (2, True, [])
    assert [cli(f"{line} {way}").code for way in ("--api-key-env MY_KEY", "--header X-Key=MY_KEY --fresh")] == [0, 0]
    headers = str([call.headers for call in server.calls]).replace(KEY, "")
    assert "made-up" not in headers and "AKIA" not in headers


@pytest.mark.parametrize(
    ("model", "address", "is_its_own"),
    [
        ("azure:m", "https://mine.openai.azure.com/openai/v1", True),
        ("azure:m", "https://mine.services.ai.azure.com", True),
        ("azure:m", "http://mine.openai.azure.com", False),
        ("azure:m", "https://mine.openai.azure.com.example.invalid", False),
        ("bedrock:m", "https://vpce-1-a.bedrock-runtime.us-east-1.vpce.amazonaws.com", True),
        ("bedrock:m", "https://bedrock-runtime.s3.amazonaws.com", False),
        ("vertex:m", "https://us-east5-aiplatform.googleapis.com", True),
        ("vertex:m", "https://aiplatform.storage.googleapis.com", False),
    ],
)
def test_which_hosts_are_a_clouds_own(monkeypatch, model, address, is_its_own):
    """Nothing is contacted."""
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    assert bool(make_provider(harness.Spec(model=model, base_url=address)).key_variable) == is_its_own


def test_a_redirect_takes_no_key_with_it(server, elsewhere):
    server.behave = lambda call: Raw(307, "", {"location": elsewhere.root + call.path})
    assert measure(server, api_key_env="MY_KEY", header={"X-Api-Key": "MY_KEY"}).accuracy == 1
    assert not has_seen_the_key(elsewhere)


def test_a_search_gives_its_ceiling(cli, server):
    server.behave = lambda call: Say(reader.forgetful(0.3, 0.5)(call.prompt))
    line = f"limit --model openai:m --base-url {server.url} --price 1,1 --min-length 300 --max-length 900 --trials 60"
    assert "At most, its trials take" in cli(f"{line} --dry-run").out
    forecast = cli(f"{line} --dry-run --json").json
    cli(f"{line} --out run --no-report")
    assert forecast["input_tokens"] < books().input_tokens <= forecast["most_input_tokens"]
    assert books().cost <= forecast["most_cost"]


@pytest.mark.parametrize(("answers", "code", "limit"), [(b"n\n", 3, 5), (b"y\nn\n", 3, 10), (b"y\ny\n", 0, 20)])
def test_it_asks_again_before_it_passes_what_was_agreed(server, keyboard, answers, code, limit):
    server.behave = lambda call: Say(reader.perfect(call.prompt), written=400)
    os.write(keyboard[0], answers)
    line = f"run --model openai:m --base-url {server.url} --price 0,1000 --max-output-tokens 500 --lengths 300"
    with Process(f"{line} --trials 5 --out run --no-report", keyboard[1]) as process:
        assert (process.wait(), process.text.count("Go on?")) == (code, answers.count(b"\n"))
    assert limit / 2 < 0.4 * len(server.calls) <= limit


def test_one_yes_covers_all_the_models_of_a_study(server, keyboard):
    server.behave = lambda call: Say(reader.perfect(call.prompt), written=400)
    os.write(keyboard[0], b"n\n")
    models = f"--model openai:a --model openai:b --model openai:c --base-url {server.url} --price 0,1000"
    with Process(f"run {models} --max-output-tokens 500 --lengths 300 --trials 1", keyboard[1]) as process:
        assert (process.wait(), process.text.count("Go on?")) == (3, 1)
    assert 0.4 * len(server.calls) <= 5


@pytest.mark.parametrize("command", ["rescore run", f"run --model sim {QA} --out run"])
def test_a_judge_that_is_added_to_a_finished_run_is_forecast_and_asked_for(cli, server, keyboard, command):
    server.behave = judge_by_matching
    cli(f"run --model sim {QA} --out run")
    line = f"{command} --scorer judge --judge openai:j --judge-base-url {server.url} --judge-price 3000,0"
    assert "$" in cli(f"{line} --dry-run").out
    os.write(keyboard[0], b"n\n")
    with Process(line, keyboard[1]) as declined:
        assert (declined.wait(), "Go on?" in declined.text, server.calls) == (3, True, [])
    with Process(f"{line} --yes", keyboard[1]) as agreed:
        assert (agreed.wait(), books().cost > 5) == (0, True)


def test_a_study_that_is_running_is_not_started_again(cli, server):
    line = f"run --model openai:a --model openai:b --base-url {server.url} --lengths 300 --trials 1 --out study"
    go_on = threading.Event()
    server.behave = lambda call: go_on.wait(30) and perfect(call)
    with Process(line) as first:
        first.wait_until(lambda: server.calls)
        second = cli(line)
        go_on.set()
        assert (second.code, "holds its lock" in second.err, first.wait()) == (2, True, 0)
    assert len(server.calls) == 2 * (6 + 5)


@pytest.mark.parametrize("models", ["--model openai:a", "--model openai:a --model openai:b"])
def test_fresh_names_a_pending_batch(cli, server, models):
    line = f"run {models} --base-url {server.url} --lengths 300 --trials 1 --out run --no-report"
    server.batches_end = False
    with Process(f"{line} --batch") as process:
        process.wait_until(lambda: "Submitted batch" in process.text)
    server.batches_end = True
    said = cli(f"{line} --fresh").err
    assert "pending batch" in said and "batch-0" in said
    calls = len(server.calls)
    assert cli(said.partition("To collect it: ucurve ")[2].splitlines()[0]).code == 0
    assert len(server.calls) == calls


@pytest.mark.parametrize(
    ("tier", "code"),
    [("service_tier=fast", 2), ("service_tier=ultrafast", 2), ("service_tier=flex", 0)],
)
def test_a_tier_that_may_cost_more_has_no_price(cli, tier, code):
    assert cli(f"run --model openai:gpt-6-sol --param {tier} --max-cost 1 --dry-run").code == code


def test_a_compaction_is_billed_and_reserved(server):
    def behave(call):
        reply = {"type": "message", "input_tokens": call.tokens, "output_tokens": 5}
        compaction = {"type": "compaction", "input_tokens": call.tokens, "output_tokens": 50}
        return Say(reader.perfect(call.prompt), call.tokens, usage={"iterations": [compaction, reply]})

    server.behave = behave
    compact = {"context_management": {"edits": [{"type": "compact_20260112"}]}}
    run = measure(server, "anthropic", param=compact, price="10,10", max_cost=0.1, max_output_tokens=50, lengths="2k")
    billed = sum(2 * call.tokens + 55 for call in server.calls) / 1e5
    assert (run.complete, books().cost, billed <= 0.1) == (False, pytest.approx(billed), True)


def test_the_cost_that_openrouter_states_is_the_bill(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), usage={"cost": 6 * call.tokens / 1e5})
    options = {"price": "10,0", "max_cost": 0.4, "base_url": f"{server.root}/openrouter/v1"}
    measure(server, **options)
    billed = sum(6 * call.tokens for call in server.calls) / 1e5
    assert (books().cost, 0.3 < billed <= 0.4) == (pytest.approx(billed), True)


def test_a_gateway_that_states_no_cost_does_not_lift_the_cap(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), usage={"cost": 0})
    run = measure(server, model="openai:gpt-6-sol", max_cost=0.05, max_output_tokens=20, lengths="4k", trials=9)
    assert "--max-cost" in run.stopped


def test_stated_costs_are_asked_for_though_no_price_is_known(server, keyboard):
    server.behave = lambda call: Say(reader.perfect(call.prompt), usage={"cost": 1.0})
    os.write(keyboard[0], b"n\n")
    line = f"run --model openai:new --base-url {server.root}/openrouter/v1 --lengths 300"
    with Process(line, keyboard[1]) as process:
        assert (process.wait(), len(server.calls)) == (3, 5)


def price_of(model, **options):
    prices = Prices(make_provider(harness.Spec(model=model, **options)))
    return prices.cost(1000, 0) if prices.known else None


def test_the_price_is_the_true_one_or_none(monkeypatch):
    assert price_of("openai:gpt-oss-120b", base_url="http://127.0.0.1:9/v1") is None
    assert price_of("openai:openai/gpt-oss-120b", base_url="https://api.groq.com/openai/v1")
    assert price_of("gemini:models/gemini-2.5-pro") == price_of("gemini:gemini-2.5-pro") is not None
    in_the_world = price_of("vertex:claude-sonnet-4-6"), price_of("vertex:claude-3-7-sonnet")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    assert price_of("vertex:claude-sonnet-4-6") == pytest.approx(1.1 * in_the_world[0])
    assert price_of("vertex:claude-3-7-sonnet") == in_the_world[1]


@pytest.mark.parametrize("model", ["openai:openai/gpt-6-sol", "azure:my-deployment"])
def test_no_cache_write_is_paid_for_under_another_name(server, monkeypatch, model):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root)
    server.behave = lambda call: Raw(200, render(call, Say(reader.perfect(call.prompt), model="gpt-6-sol-2026-09-01")))
    for trials in (1, 2):
        measure(server, model=model, api_key_env="MY_KEY", lengths="3k", trials=trials)
    assert all(call.body["prompt_cache_options"] == {"mode": "explicit"} for call in server.calls[1:])
    assert "prompt_cache_breakpoint" in str(server.calls[-1].body) + str(server.calls[-2].body)


@pytest.mark.parametrize("has_a_stored_base", [True, False])
def test_a_gate_pays_for_a_verdict_once(cli, server, has_a_stored_base):
    server.behave = judge_by_matching
    judged = f"{QA} --scorer judge --judge openai:j --judge-base-url {server.url}"
    if has_a_stored_base:
        cli(f"run --model sim {judged} --out base")
    cli("gate base --model sim:seed=1" if has_a_stored_base else f"gate --model sim --model sim:seed=1 {judged}")
    prompts = [call.prompt for call in server.calls]
    assert len(prompts) == len(set(prompts)) > 10
