"""`ucurve check` as it is typed and read."""

import html
import json
import math
import re
import shlex
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest

import harness
from harness.client import budget
from harness.providers import speed
from tests.conftest import UCURVE, books
from tests.deployment import NAME, Deployment, recall_above
from tests.replies import error

SMALL = 16_384
FAULTS = {
    "sound": {},
    "refused": {"refuses_above": 9000},
    "truncated": {"cuts_at": 9000},
    "sees_only_the_end": {"sees_the_last": 5000},
    "degenerate": {"garbage_above": 9000},
    "crash": {"crashes_above": 9000},
    "cache": {"recall_when_warm": 0},
    "recall": {"recall": recall_above(5000, 0.4)},
}


@pytest.mark.parametrize("form", ["{root}", "{root}/", "{root}/v1", "{root}/v1/chat/completions", "127.0.0.1:{port}"])
def test_the_address_is_enough(server, cli, form):
    Deployment(window=4096).serve(server)
    result = cli("check --json --no-report", form.format(root=server.root, port=server.server_port))
    assert (result.code, result.json["model"], result.json["window"]) == (0, f"openai:{NAME}", 4096), result.text
    assert {call.path for call in server.calls} == {"/v1/chat/completions"}
    assert {"verdict", "works_up_to", "fails_from", "cause", "findings"} <= result.json.keys()
    last = result.json["lengths"][-1]
    assert {"length", "first_token_seconds", "prefill_rate", "decode_rate"} <= last.keys()
    assert last["recall"].keys() == {"estimate", "low", "high"}


def test_several_models_are_listed_and_one_can_be_chosen(server, cli):
    Deployment(window=4096).serve(server)
    server.pages["/v1/models"]["data"].append({"id": "nomic-embed-text"})
    assert cli(f"check {server.root} --no-report").code == 0

    server.calls.clear()
    server.pages["/v1/models"]["data"].append({"id": "qwen3:8b", "max_model_len": 2048})
    several = cli(f"check {server.root}")
    assert (several.code, server.calls) == (2, [])
    assert re.search(rf"--model:\s+{NAME}\s+qwen3:8b", several.err)
    for name in ("qwen3:8b", "openai:qwen3:8b"):
        chosen = cli(f"check {server.root} --model {name} --json --no-report").json
        assert (chosen["model"], chosen["window"]) == ("openai:qwen3:8b", 2048)


@pytest.mark.parametrize(
    ("page", "code", "words"),
    [
        (error(401, "No"), 3, "--api-key-env"),
        (error(503, "Loading model"), 3, "still be loading"),
        (error(404, "No"), 3, "no list of models"),
    ],
)
def test_a_server_that_does_not_say_what_it_serves(server, cli, page, code, words):
    server.on_get = lambda path, usual: page
    result = cli(f"check {server.root}")
    assert (result.code, words in result.err, server.calls) == (code, True, [])


def test_bad_input_is_named(server, cli):
    assert "ucurve check http://" in cli("check").err
    assert "password" in cli("check http://me:secret@127.0.0.1:9").err
    assert "one model" in cli("check --model sim --model sim:floor=1").err
    assert "ucurve check" in cli("run --model sim --task check").err
    server.server_close()
    down = cli(f"check {server.root}")
    assert (down.code, "Cannot connect" in down.err) == (3, True)


def test_the_usual_key_is_not_sent_and_a_named_one_is_not_kept(server, cli, monkeypatch):
    Deployment(window=4096, garbage_above=2000).serve(server)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-usual-0123456789")
    monkeypatch.setenv("MINE", "sk-named-0123456789")
    cli(f"check {server.root} --no-report")
    assert "sk-" not in str([server.headers_of_gets, [call.headers for call in server.calls]])
    result = cli(f"check {server.root} --api-key-env MINE --markdown --no-report")
    assert server.calls[-1].headers["authorization"] == "Bearer sk-named-0123456789"
    files = [file.read_text() for file in Path("runs").rglob("*.json*")]
    assert "sk-named" not in str([result.text, files])


def test_ollamas_window_is_learned_once_the_model_is_loaded(server, cli):
    Deployment(cuts_at=4096, reports_its_window=False).serve(server)
    server.pages |= {"/api/tags": {"models": [{"name": NAME}]}, "/api/ps": {"models": []}}
    loaded = {"models": [{"name": NAME, "context_length": 4096}]}
    server.on_get = lambda path, usual: type(usual)(200, loaded) if path == "/api/ps" and server.calls else usual
    result = cli(f"check {server.root} --no-report")
    assert result.code == 0, result.text
    assert "on Ollama, with a window of 4,096" in result.out
    assert re.search("Past its window it cuts prompts.*it read 4,096.*OLLAMA_CONTEXT_LENGTH", result.out)


def test_a_window_that_slots_share_is_pointed_out(server, cli):
    Deployment(window=2048, reports_its_window=False).serve(server)
    server.pages["/v1/models"] = {"data": [{"id": NAME, "owned_by": "llamacpp", "meta": {"n_ctx_train": 8192}}]}
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 2048}, "total_slots": 4}
    assert re.search("2,048 tokens for each of 4 slots.*on 8,192.*-c", cli(f"check {server.root} --no-report").out)
    assert {call.headers["connection"] for call in server.calls} == {"close"}  # It would hang up after each stream.


@pytest.mark.parametrize("fault", [pytest.param(name, marks=pytest.mark.slow) for name in FAULTS])
def test_the_result_fits_one_screen_and_its_commands_run(server, cli, fault):
    Deployment(window=SMALL, **FAULTS[fault]).serve(server)
    result = cli(f"check {server.root} --out run")
    assert result.code == (0 if fault == "sound" else 1)
    assert sum(math.ceil(len(line) / 100) for line in result.text.splitlines()) <= 24
    assert max(len(line) for line in result.out.splitlines() if re.match(r" +[\d,]+ ", line)) <= 80

    (next_step,) = re.findall(r"ucurve (?:limit|gate|audit) .*", result.out)
    (again,) = re.findall(r"<pre>(ucurve .*)</pre>", Path("run/report.html").read_text())
    assert cli("", *shlex.split(html.unescape(again))[1:], "--no-report").code == result.code
    Deployment(window=SMALL).serve(server)
    followed = cli("", *shlex.split(next_step)[1:], "--no-report", "--max-input-tokens", "300k")
    assert followed.code == 0 or "budget" in followed.text, followed.text

    stored = cli("fit run --json").json
    assert (stored["check"]["cause"] or "sound") == fault


@pytest.mark.slow
def test_each_row_is_printed_as_it_lands(server):
    deployment = Deployment(window=SMALL).serve(server)
    lines_before_the_top = []

    def behave(call):
        if len(call.prompt) > 50_000 and not lines_before_the_top:
            lines_before_the_top.extend(Path("out.txt").read_text().splitlines())
        return deployment(call)

    server.behave = behave
    with Path("out.txt").open("w") as out:
        subprocess.run([*UCURVE, "check", server.root, "--no-report"], stdout=out, check=True)
    assert sum("+" * 24 in line for line in lines_before_the_top) == 2


def test_it_always_measures_afresh_and_keeps_what_it_had(server, cli):
    for out in ("", "--out run"):
        Deployment(window=4096).serve(server)
        first = cli(f"check {server.root} --json --no-report {out}")
        for _ in range(2):
            Deployment(window=4096, garbage_above=2000).serve(server)
            assert (first.code, cli(f"check {server.root} --no-report {out}").code) == (0, 1)
    verdicts = [harness.fit(path.parent).review.verdict for path in Path().rglob("run.json")]
    assert sorted(verdicts) == ["fault"] * 4 + ["pass"] * 2


@pytest.mark.parametrize("fault", ["refused", "degenerate"])
def test_the_failing_requests_are_exported_as_they_were_sent(server, cli, fault):
    Deployment(window=SMALL, **FAULTS[fault]).serve(server)
    assert "run/failing-requests" in cli(f"check {server.root} --out run --no-report").out
    bodies = [json.loads(file.read_text()) for file in Path("run/failing-requests").iterdir()]
    assert bodies and all(body in [call.body for call in server.calls] for body in bodies)
    again = httpx2.post(f"{server.url}/chat/completions", json=bodies[0], trust_env=False)
    assert again.status_code == 400 or "!!!" in again.text


@pytest.mark.parametrize("path", ["/home/ada lovelace/models/q4.gguf", r"C:\Users\ada\q4.gguf", "../ada/q4.gguf"])
def test_markdown_has_the_set_up_and_nothing_private(server, cli, path):
    Deployment(window=SMALL, crashes_above=9000, reports_its_window=False).serve(server)
    server.pages["/v1/models"] = {"data": [{"id": path, "owned_by": "llamacpp"}]}
    props = {"model_path": path, "build_info": "b9222", "total_slots": 2}
    server.pages["/props"] = props | {"default_generation_settings": {"n_ctx": SMALL}}
    result = cli(f"check {server.root} --markdown --no-report --out run --max-time 5m")
    for text in (result.out, cli("fit run --markdown").out):
        assert text.startswith("## ucurve: fault")
        for wanted in ("Measured on 20", "ucurve: ", "llama.cpp b9222", "Slots: 2", "q4.gguf", "| --- |", "illegal"):
            assert wanted in text
        assert re.search(r"Command: ucurve check URL --model \S*q4.gguf\S* --max-time 300s", text)
        for private in ("ada", "127.0.0.1", str(server.server_port), "10.0.0.7", "/opt", str(Path.cwd())):
            assert private not in text


@pytest.mark.parametrize("place", ["gpu-7.acme.example", "fd00::12", "/home/ada/my models/x.py", "gpu-box-7"])
def test_markdown_cuts_a_servers_message_where_it_names_a_place(server, cli, place):
    deployment = Deployment(window=4096).serve(server)
    server.behave = lambda call: error(500, f"OOM at {place}") if len(call.prompt) > 9000 else deployment(call)
    assert "HTTP 500: OOM at …\n" in cli(f"check {server.root} --markdown --no-report").out


@pytest.mark.slow
def test_slow_pages_count_against_the_time(server, cli):
    Deployment().serve(server)
    released = threading.Event()

    def slowly(path, usual):
        released.wait(4)
        return usual

    server.on_get = slowly
    result = cli(f"check {server.root} --max-time 1s")
    released.set()
    assert (result.code, "The time is up" in result.err, len(server.gets)) == (3, True, 1)


def test_markdown_quotes_garbage_as_it_came(server, cli):
    deployment = Deployment(window=4096).serve(server)
    server.behave = lambda call: replace(deployment(call), text=",\n" * 99, capped=True)
    assert r"',\\n,\\n," in cli(f"check {server.root} --markdown --no-report").out


@pytest.fixture
def clock(monkeypatch):
    """Seconds that pass only as the server reads."""
    now = [0.0]
    for module in (budget, speed):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


@pytest.mark.parametrize(("tokens_a_second", "reaches_the_top"), [(330, True), (100, False)])
def test_ten_minutes_are_spent_where_they_tell_most(server, cli, clock, tokens_a_second, reaches_the_top):
    """At the higher speed there is time for the top, but not for half of it too."""
    deployment = Deployment().serve(server)

    def behave(call):
        say = deployment(call)
        clock[0] = deployment.read / tokens_a_second
        return say

    server.behave = behave
    result = cli(f"check {server.root} --json --no-report")
    assert 300 < clock[0] < 600
    assert (result.code, result.json["cause"]) == (0 if reaches_the_top else 3, None), result.text
    if not reaches_the_top:
        (left,) = [found for found in result.json["findings"] if found["kind"] == "not_reached"]
        assert result.json["works_up_to"] > 25_000
        assert 131_072 / 100 * 0.9 < left["evidence"]["seconds"] < 131_072 / 100 * 1.7
        clock[0] = deployment.read = 0
        longer = re.search(r"--max-time (\w+)", left["text"])[1]
        assert cli(f"check {server.root} --no-report --max-time {longer}").code == 0


@pytest.mark.slow
def test_a_server_that_hangs_is_left_when_the_time_is_up(server, cli):
    deployment, released = Deployment(window=SMALL).serve(server), threading.Event()

    def behave(call):
        released.wait(60 if len(call.prompt) > 50_000 else 0)
        return deployment(call)

    server.behave = behave
    result = cli(f"check {server.root} --max-time 4s --no-report")
    released.set()
    assert result.code == 3
    assert re.search(r"The time ran out at about [\d,]+ tokens.*give --max-time", result.out)


def test_a_hosted_model_gets_its_forecast_and_stays_under_its_ceiling(server, cli, monkeypatch):
    Deployment(window=SMALL, recall=recall_above(5000, 0.4)).serve(server)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    command = f"check --model openai:{NAME} --price 2,8 --window {SMALL} --no-report"
    forecast = cli(f"{command} --dry-run --json").json
    assert (server.calls, Path("runs").exists()) == ([], False)
    assert 1.5 * SMALL < forecast["input_tokens"] < 2.5 * SMALL
    result = cli(f"{command} --out run")
    assert (result.code, "Cost: about $" in result.err) == (1, True), result.text
    assert books().cost <= forecast["most_cost"]
    assert cli(f"{command} --out capped --max-cost 0.02").code == 3
    assert books("capped").cost <= 0.02


def test_a_sound_service_costs_what_was_forecast(server, cli):
    Deployment(window=65_536).serve(server)
    command = f"check {server.root} --price 2,8 --no-report --out run"
    forecast = cli(f"{command} --dry-run --json").json
    assert cli(command).code == 0
    assert 0.85 * forecast["cost"] < books().cost < 1.15 * forecast["cost"]


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
def test_another_protocol_can_be_named(server, cli, protocol):
    Deployment(window=4096).serve(server)
    assert cli(f"check {server.root} --model {protocol}:{NAME} --no-report").code == 0


def test_a_check_is_no_base_for_a_comparison_and_a_users_column_makes_no_check(server, cli):
    Deployment(window=4096).serve(server)
    cli(f"check {server.root} --out run --no-report")
    assert "A check picks its own lengths" in cli("compare run run").err
    Path("table.csv").write_text("length,depth,accuracy,trials,check_id,audit_id\n1000,0,1,9,7,7\n1000,1,0.5,8,7,7\n")
    assert cli("fit table.csv").code == 0
