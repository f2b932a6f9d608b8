"""Every command that a page or a finding prints can be run as it stands."""

import html
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.replies import Say, perfect

SERVED = "--model openai:test --base-url {url}"
QUESTIONS = ROOT / "examples/questions.csv"
JOBS = {
    "run": ["run --model sim --lengths 8k,32k --trials 20"],
    "too easy": ["run --model sim:floor=1 --lengths 1k --trials 2 --window 32k"],
    "too easy at the window": ["run --model sim:floor=1 --lengths 1k --trials 2 --window 1100"],
    "out of budget": ["run --model sim --lengths 1k --trials 4 --max-input-tokens 12k"],
    "facts": [f"run {SERVED} --task facts --lengths 1k,2k --trials 4 --stream --label a"],
    "study": ["run --model sim:quality=0.9 --model sim:quality=0.1 --model sim --lengths 2k,8k --trials 4"],
    "gate of two": ["gate --model sim:quality=0.9 --model sim:quality=0.1 --lengths 8k --margin 8 --max-trials 40"],
    "gate of two builds": [f"gate {SERVED} --label a --model openai:test --label b --lengths 1k --trials 2"],
    "gate on a base": [
        "run --model sim:quality=0.9 --task facts --lengths 4k --haystacks 4 --depths 0,50,100 --out base --no-report",
        "gate base --model sim:quality=0.1 --slice-margin 25",
    ],
    "gate of a file": ["gate two.toml"],
    "limit": ["limit --model sim --max-length 32k --threshold 0.6 --precision 0.5"],
    "limit at the window": [f"limit {SERVED} --window 4k --task facts"],
    "audit": [f"audit {SERVED} --lengths 1k --trials 2 --conditions repeat,cached"],
    "check": ["check {url} --model test --window 4k"],
    "check of a simulator": ["check --model sim --window 8k"],
    "rag": [f"rag --model sim --documents 3,5 --questions {QUESTIONS}"],
    "own questions": [f"limit --model sim --task qa --questions {QUESTIONS} --max-length 1500 --min-length 500"],
    "two runs": [
        "run --model sim:quality=0.9 --lengths 8k --out old --no-report",
        "run --model sim:quality=0.1 --lengths 8k --out new --no-report",
        "report old new --out both",
    ],
}
TWO_MODELS = """
lengths = "2k"
trials = 2
[[models]]
model = "openai:test"
base_url = "{url}"
[[models]]
model = "openai:test"
base_url = "{url}"
param = {{ top_p = 0.5 }}
"""


def commands_on(page):
    text = page.read_text("utf-8")
    yield from map(html.unescape, re.findall(r"<(?:code|pre)>(ucurve [^<]*)<", text))
    for heat_map in map(json.loads, re.findall(r"drawHeatMap\(document.currentScript.parentNode, (.*)\);", text)):
        yield f"{heat_map['command']} {heat_map['cells'][0]['trials'][0]['id']}"


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_every_command_that_is_printed_runs(job, cli, server, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    Path("two.toml").write_text(TWO_MODELS.format(url=server.url))
    printed = "".join(cli(line.format(url=server.url)).text for line in JOBS[job])
    commands = re.findall(r": (ucurve .*)", printed)
    commands += [command for page in Path().rglob("report.html") for command in commands_on(page)]
    assert len(commands) > 1, printed
    # Those that only read come first, since --fresh sets the results aside.
    for command in sorted(set(commands), key=lambda command: (" show " not in command, "--fresh" in command)):
        result = cli("", *shlex.split(command)[1:])
        assert result.code != 2 and "Unforeseen" not in result.err, f"{command}\n{result.text}"


def test_a_gate_is_repeated_as_it_was_given(cli, server):
    cap = "--max-input-tokens 900000"
    cli(f"run {SERVED.format(url=server.url)} --label old --lengths 1k --trials 10 --out base {cap} --stream")
    server.behave = lambda call: Say("I do not know.") if call.tokens > 900 else perfect(call)
    first = cli(f"gate base {SERVED.format(url=server.url)} --label new --margin 10 --out new {cap} --no-stream")
    [command] = {line for line in commands_on(Path("new/report.html")) if line.startswith("ucurve gate")}
    given = ["gate base --model openai:test", "--label new", server.url, "--margin 10", cap, "--no-stream", "--fresh"]
    assert [part for part in given if part not in command] == []
    assert cli("", *shlex.split(command)[1:]).code == first.code == 1
