"""From a miss to a request that can be sent again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.scoring.text import near_miss
from tests import reader
from tests.conftest import PROTOCOLS, measure, trials, trust_with_cloud_credentials
from tests.replies import Say, beyond_the_controls, error


def test_failures_are_listed_with_what_was_expected_and_what_came(server, cli):
    server.behave = beyond_the_controls(
        lambda call: Say(reader.perfect(call.prompt)[:-1] if call.tokens < 1500 else "?")
    )
    measure(server, lengths="1k,2k", depths=50, trials=1)
    listed = cli("show run --outcome miss,decoy --json").json["trials"]
    assert [(trial["id"], trial["near_miss"]) for trial in listed] == [
        ("needle-1000-d50-0", "1 digit lost"),
        ("needle-2000-d50-0", None),
    ]
    shown = cli("show run --outcome miss").out
    assert f"near miss: 1 digit lost\n  expected  {listed[0]['expected']}\n  got       {listed[0]['reply']}\n" in shown
    assert len(cli("show run --json").json["trials"]) == 2 + 6 + 1  # One control was asked again.
    assert (cli("show run --outcome mis").code, cli("show run --outcome error").code) == (2, 0)


@pytest.mark.parametrize(
    ("expected", "reply", "slip"),
    [
        ("4769310", "It is 476,931.", "1 digit lost"),
        ("4769310", "47693100", "1 digit added"),
        ("4769310", "4768310", "1 digit changed"),
        ("4769310", "4796310", "digits out of order"),
        (["Oslo", "Marie Curie"], "That was Maria Curie", "1 character changed"),
        ("4769310", "5219525", None),
        ("4769310", "4769310 or 4769311", None),
        ("1984", "1985", None),
    ],
)
def test_near_misses(expected, reply, slip):
    assert near_miss(expected, reply) == slip


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [*PROTOCOLS, "completions"])
@pytest.mark.parametrize(
    "options", [{"task": "chat", "history": "tools"}, {"stream": True, "cache_marks": "on"}], ids=str
)
def test_an_exported_request_is_the_one_that_was_sent(server, cli, monkeypatch, protocol, options):
    trust_with_cloud_credentials(server, monkeypatch.setenv)
    if protocol == "completions":
        options = {}
    usual = server.behave
    server.behave = lambda call: error(400, "No") if call.tokens > 2500 else usual(call)
    measure(server, protocol, lengths="2k,3k", trials=1, param={"top_p": 0.5}, **options)
    assert cli("show run --export requests").code == 0
    exported = [json.loads(file.read_text()) for file in Path("requests").iterdir()]
    assert sorted(json.dumps(body, sort_keys=True) for body in exported) == sorted(
        json.dumps(call.body, sort_keys=True) for call in server.calls
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("protocol", [*PROTOCOLS, "azure"])
def test_curl_sends_it_again_and_no_key_is_written(server, cli, protocol, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-0123456789abcdef")
    monkeypatch.setenv("MY_TEAM", "team-0123456789")
    address = server.root if protocol == "azure" else server.url
    measure(server, protocol, base_url=address, api_key_env="MY_KEY", header="X-Team=MY_TEAM", depths=50, trials=1)
    first = server.calls[-1]
    result = cli("show run", trials()[0]["id"], "--export", "my requests")
    assert "0123456789" not in result.text + next(Path("my requests").iterdir()).read_text()

    subprocess.run(result.err.splitlines()[-1], shell=True, check=True, capture_output=True)
    again = server.calls[-1]
    assert (again is first, again.path, again.body) == (False, first.path, first.body)
    needed = {"azure": ["api-key"], "anthropic": ["authorization", "anthropic-version"]}.get(
        protocol, ["authorization"]
    )
    for name in (*needed, "x-team"):
        assert again.headers.get(name) == first.headers.get(name)


def test_an_export_overwrites_nothing_else(cli):
    for out, seed in (("run", 0), ("other", 1)):
        measure(out=out, seed=seed, depths=50, trials=1)
    assert [cli(f"show {run} --export requests").code for run in ("run", "run", "other")] == [0, 0, 2]
