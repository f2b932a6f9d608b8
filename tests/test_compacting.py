"""What an agent's builder is told: when to compact, and what a compactor loses."""

import re
import shutil
from pathlib import Path

import pytest

import harness
from tests import agents
from tests.agents import acting, job
from tests.conftest import ROOT, trials
from tests.replies import Raw, Say, render
from tests.test_agent import findings, logs

gives_a_stale_job = acting(lambda tool, jobs: Say(None, calls=[(tool, job(jobs[0]))]))


def with_a_cliff(at, count_of=lambda call: call.tokens):
    def behave(call):
        say = (agents.sound if count_of(call) <= at else gives_a_stale_job)(call)
        say.read = count_of(call)
        return say

    return behave


@pytest.mark.parametrize("ratio", [1, 0.8, 1.4])
def test_a_search_ends_in_when_to_compact(server, cli, ratio):
    server.behave = with_a_cliff(9000, lambda call: round(ratio * call.tokens))
    line = f"limit --model openai:m --base-url {server.url} --task agent --haystack {logs()} --max-length 16k --out run"
    result = cli(line)
    last = " ".join(result.out.rpartition("Report:")[0].strip().split("\n\n")[-1].split())
    numbers = [int(number.replace(",", "")) for number in re.findall(r"\d+,\d+", last)]
    assert (result.code, last.startswith("Compact before")) == (0, True)
    assert 6500 < numbers[-1] <= 9000
    assert numbers[0] <= numbers[-1]
    assert "Compact before" in Path("run/report.html").read_text()


def test_a_search_says_nothing_of_compacting_where_no_length_works_or_there_is_no_agent(server):
    server.behave = with_a_cliff(0)
    harness.run("openai:m", base_url=server.url, task="agent", max_length="4k", trials=40, out="run")
    harness.run("sim:floor=1", task="facts", max_length="4k", out="facts")
    assert "compact_before" not in findings() | findings("facts")


def test_the_recipe_shows_what_a_compactor_loses(server, cli, monkeypatch):
    def as_openai_does(call):
        document = render(call, agents.sound(call))
        for made in document["choices"][0]["message"].get("tool_calls", []):
            made |= {"id": "call_1", "type": "function"}
        return Raw(200, document)

    server.behave = as_openai_does
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    shutil.copy(ROOT / "examples/compactor.py", ".")
    command = re.search(r"ucurve (gate .*?)  #", (ROOT / "docs/agent.md").read_text())[1]
    logs()
    result = cli(command.replace("32k", "6k"), "--json", "--out", "run")
    assert (result.code, result.json["verdict"]) == (1, "regression")
    whole, compacted = (trials(folder) for folder in sorted(Path("run").glob("*/"), reverse=True))
    assert {record["outcome"] for record in whole} == {"hit"}
    assert {record["depth"] for record in compacted if record["score"]} <= {0.75, 1}
