"""No command gives a pass unless its premises hold, whichever of them is broken and wherever."""

import os
import re
import shlex
import tempfile
import time
from pathlib import Path
from random import Random

import pytest

import harness
from harness.runner import asker
from tests import reader
from tests.conftest import measure
from tests.engine import Engine
from tests.replies import Endless, Say, error, perfect
from tests.server import Server

GRID = "--lengths 950 --depths 0,100 --no-report"
MARGINS = "--margin 40 --slice-margin 60"
BASE = f"run --model openai:build-1 --base-url URL {GRID} --trials 12 --out base"
RUN = f"run --model openai:build-2 --base-url URL {GRID} --trials 12 --out new"
BOTH = "--model openai:build-1 --model openai:build-2 --base-url URL"
AUDIT = "audit --model openai:build-2 --base-url URL --lengths 950 --depths 90 --concurrency 4 --margin 45 --no-report"
# The last line of each gives the verdict. Those before it measure what it reads.
COMMANDS = {
    "gate": [f"gate {BOTH} {GRID} {MARGINS} --trials 12 --out gate"],
    "gate on a stored base": [BASE, f"gate base --model openai:build-2 {MARGINS} --no-report --out new"],
    "compare": [BASE, RUN, f"compare base new {MARGINS}"],
    "run": [f"{RUN} --min-accuracy 0.2"],
    "study": [f"run {BOTH} {GRID} --trials 12 --min-accuracy 0.2 --out study"],
    "fit": [RUN, "fit new --min-accuracy 0.2"],
    "audit": [f"{AUDIT} --out audit"],
    "a plan of the user's": [f"{RUN} --plan python:lenient:Lenient"],
}
LENIENT_PLAN = """
from harness.plans import Claim, Grid, Review

class Lenient(Grid):
    @staticmethod
    def review(fit):
        return Review(claim=Claim("pass", "It passes anything."))
"""


class Deployment:
    """A sound server that has two builds of a model and a judge. `tamper` may change the replies of the newer build."""

    def __init__(self, server, cli, lines, rng):
        self.server, self.cli, self.lines, self.rng = server, cli, lines, rng
        self.engine = Engine(server)
        self.tamper = lambda call, reply: reply
        self.judge_name = lambda: "judge"
        self.options = ""
        self.replies = 0
        server.behave = self.answer

    def answer(self, call):
        if call.model == "judge":
            reference, reply = re.search(r'Reference: "(.*)"\nAnswer to mark: (.*)', call.prompt).groups()
            return Say("yes" if reference in reply else "no", model=self.judge_name())
        reply = self.engine(call) if self.lines == COMMANDS["audit"] else perfect(call)
        if call.model != "build-2":
            return reply
        self.replies += 1
        return reply if isinstance(reply, Endless) else self.tamper(call, reply)

    def give(self, lines=None):
        for line in lines or self.lines:
            options = "" if line.startswith(("compare", "fit")) else self.options
            result = self.cli(f"{line} {options} --json".replace("URL", self.server.url))
        return result


def the_replies_are_old(deployment):
    """A few requests fail the first time, so that the same command may have something left to ask."""
    unlucky = deployment.rng.choice([None, 12])
    deployment.tamper = lambda call, reply: error(400, "No") if deployment.replies == unlucky else reply
    if deployment.give().code:
        deployment.give()
    if deployment.rng.random() < 0.5:
        deployment.tamper = lambda call, reply: Say("?")
    return deployment.give(deployment.lines[-1:])


def the_model_changes(deployment):
    last = deployment.rng.randint(7, 16)
    deployment.tamper = lambda call, reply: Say(reply.text, model=f"build-2.{deployment.replies > last:d}")
    return deployment.give()


def another_model_answers(deployment):
    other = deployment.rng.choice(["build-1", "build-20", "old.gguf", "/models/Qwen3-8B-Q4_0.gguf"])
    deployment.server.pages["/v1/models"] = {"data": [{"id": other}]}
    deployment.tamper = lambda call, reply: Say(reply.text, cached=reply.cached, model=other)
    return deployment.give()


def the_judge_changes(deployment):
    last = deployment.rng.randint(7, 12)
    deployment.options = "--scorer judge --judge openai:judge --judge-base-url URL"
    deployment.judge_name = lambda: f"judge-{deployment.replies > last:d}"
    deployment.tamper = lambda call, reply: Say(f"{reply.text}, at {deployment.replies}", cached=reply.cached)
    return deployment.give()


def too_few_are_scored(deployment):
    period = deployment.rng.randint(2, 5)
    failure = deployment.rng.choice([error(400, "No"), Say("4", reason="content_filter"), Say("4", read=300)])
    is_spared = lambda call: deployment.replies % period or call.is_control  # noqa: E731
    deployment.tamper = lambda call, reply: reply if is_spared(call) else failure
    return deployment.give()


def answers_leak(deployment):
    earlier = []

    def with_anothers_answer(call, reply):
        others = [text for text in earlier[-8:] if text != reply.text and text.isdigit()]
        earlier.append(reply.text)
        return Say(" ".join([reply.text, *others[-1:]]), cached=reply.cached)

    deployment.tamper = with_anothers_answer
    return deployment.give()


def both_models_find_nothing(deployment):
    deployment.server.behave = lambda call: Say("?")
    return deployment.give()


def no_cache_shows(deployment):
    deployment.tamper = lambda call, reply: Say(reply.text)
    return deployment.give()


def there_is_no_load(deployment):
    way = deployment.rng.choice(["one slot", "one at a time", "throttled"])
    if way == "one slot":
        deployment.server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 1}
    deployment.options = "--concurrency 1" if way == "one at a time" else ""
    if way == "throttled":
        deployment.tamper = lambda call, reply: error(429, "Slow down") if call.in_flight > 1 else reply
    return deployment.give()


def nothing_is_streamed(deployment):
    def whole(call):
        call.body["stream"] = False
        return perfect(call) if call.prompt.endswith("story about it.") else deployment.engine(call)

    deployment.server.behave = whole
    return deployment.give()


MEASURING = [name for name in COMMANDS if name not in ("compare", "fit")]
COMPARING = ["gate", "gate on a stored base", "compare"]
# How a premise is broken, its name, and the commands that need it.
BREAKS = [
    (the_replies_are_old, "fresh", MEASURING),
    (the_model_changes, "one_model", COMMANDS),
    (another_model_answers, "named_model", COMMANDS),
    (the_judge_changes, "one_scorer", COMMANDS),
    (too_few_are_scored, "enough_scored", COMMANDS),
    (answers_leak, "no_leaks", [name for name in COMMANDS if name != "audit"]),
    (both_models_find_nothing, "room_to_fall", COMPARING),
    (no_cache_shows, "conditions_came_about", ["audit"]),
    (there_is_no_load, "conditions_came_about", ["audit"]),
    (nothing_is_streamed, "conditions_came_about", ["audit"]),
]
CASES = [(command, breaking, premise) for breaking, premise, commands in BREAKS for command in commands]
SEEDS = int(os.environ.get("PREMISE_SEEDS", "3"))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(asker, "SECONDS_TO_NOTICE_A_DROP", 0.02)


@pytest.fixture
def deploy(cli, monkeypatch, tmp_path):
    def run(command, seed, scenario):
        monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
        Path("lenient.py").write_text(LENIENT_PLAN)
        with Server() as server:
            return scenario(Deployment(server, cli, COMMANDS[command], Random(seed)))

    return run


def verdict_in(document):
    """A study has one for each of its runs, and the newer build's is the last."""
    return document["runs"][-1] if "ranking" in document else document


def assert_no_pass(deploy, command, breaking, premise, seed):
    result = deploy(command, seed, breaking)
    given = verdict_in(result.json)
    assert (result.code, given["verdict"]) == (3, "inconclusive"), (command, breaking.__name__, seed)
    assert given["unmet_premises"][premise] in given["reason"], (command, breaking.__name__, seed)
    assert not re.search(r"\bpasses\b", result.err)


@pytest.mark.parametrize("command", COMMANDS)
def test_with_every_premise_met_the_command_passes(deploy, command):
    result = deploy(command, 0, Deployment.give)
    assert (result.code, verdict_in(result.json)["verdict"]) == (0, "pass")


@pytest.mark.parametrize("seed", range(len(BREAKS)))
def test_each_premise_is_broken_for_some_command(deploy, seed):
    breaking, premise, commands = BREAKS[seed]
    assert_no_pass(deploy, Random(seed).choice(list(commands)), breaking, premise, seed)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "breaking", "premise"), CASES)
def test_each_premise_is_broken_for_every_command(deploy, command, breaking, premise):
    for seed in range(SEEDS):
        assert_no_pass(deploy, command, breaking, premise, f"{command}/{seed}")


@pytest.mark.parametrize("command", ["gate", "run", "audit"])
def test_old_replies_name_fresh_and_a_command_that_reads_their_verdict(deploy, cli, command):
    def twice(deployment):
        deployment.give()
        deployment.server.calls.clear()
        deployment.server.behave = lambda call: Say("?")
        again = deployment.give()
        assert (again.code, deployment.server.calls, "--fresh" in again.json["reason"]) == (3, [], True)
        assert time.strftime("%Y-%m-%d") in again.json["reason"]
        stored = cli("", *shlex.split(again.json["reason"].rpartition("ucurve ")[2]), "--json")
        assert (stored.code, stored.json["verdict"]) == (0, "pass")
        assert set(stored.json["dates"].values()) == {time.strftime("%Y-%m-%d")}
        deployment.options = "--fresh"
        assert deployment.give().code != 0

    deploy(command, 0, twice)


def test_the_simulator_need_not_be_asked_again(cli):
    line = f"gate --model sim:floor=1 --model sim:floor=1,seed=1 {GRID} {MARGINS}"
    assert [cli(line).code, cli(line).code] == [0, 0]


def worse_beyond_the_controls(call):
    return perfect(call) if call.tokens < 100 else Say("?")


@pytest.mark.parametrize(("first", "more"), [("--trials 12", "--trials 14"), ("--max-input-tokens 22k", "")])
@pytest.mark.parametrize(("later_reply", "code"), [(perfect, 0), (worse_beyond_the_controls, 3)])
def test_a_run_may_go_on_unless_the_model_has_got_worse(server, cli, first, more, later_reply, code):
    line = f"{RUN} --min-accuracy 0.5".replace("URL", server.url)
    cli(f"{line} {first}")
    server.behave = later_reply
    result = cli(f"{line} {more}")
    assert (result.code, "now does worse" in result.err) == (code, bool(code))


def test_another_length_does_not_renew_a_finished_run(server, cli):
    line = f"{RUN} --min-accuracy 0.5".replace("URL", server.url)
    assert [cli(line).code, cli(f"{line} --lengths 300,950").code] == [0, 3]


@pytest.mark.parametrize(
    ("asked_for", "served", "code"),
    [
        ("local", "/models/q8.gguf", 0),
        ("Qwen/Qwen3-8B", "Qwen3-8B-Q4_K_M.gguf", 0),
        ("gpt-x-latest", "gpt-x-2026-01-01", 0),
        ("new.gguf", "old.gguf", 3),
        ("Qwen3-8B-Q4_0", "Qwen3-8B-Q8_0.gguf", 3),
    ],
)
def test_which_names_are_those_of_another_model(server, cli, asked_for, served, code):
    server.pages["/v1/models"] = {"data": [{"id": served}]}
    server.behave = lambda call: Say(reader.perfect(call.prompt), model=served)
    line = f"run --model openai:{asked_for} --base-url {server.url} {GRID} --trials 1 --min-accuracy 1"
    assert cli(line).code == code


def test_a_gate_of_two_names_that_one_model_answers_cannot_pass_even_if_the_server_lists_none(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), model="old.gguf")
    options = {"base_url": server.url, "lengths": 200, "depths": 50, "margin": 40, "slice_margin": 60}
    result = harness.gate("openai:old.gguf", "openai:new.gguf", **options)
    assert (result.verdict, "answered both as old.gguf" in result.reason) == ("inconclusive", True)


def test_a_gate_on_the_wrong_model_ends_after_the_controls(deploy):
    result = deploy("gate on a stored base", 0, another_model_answers).json
    warnings = [found["text"] for found in result["findings"] if found["stage"] == "spoiler"]
    assert (result["asked"], result["to_settle"]) == (6, None)
    assert sum("was asked for" in text for text in warnings) == 1


@pytest.mark.parametrize("shows_by", ["its file", "its name"])
def test_one_judge_marks_both_sides(server, cli, shows_by):
    """The later judge passes its check, and marks a wordy answer down."""
    with Server() as judge:

        def serve(weights):
            def mark(call):
                reference, reply = re.search(r'Reference: "(.*)"\nAnswer to mark: "(.*)"', call.prompt).groups()
                is_right = reference == reply or (reference in reply and weights == "lenient")
                return Say("yes" if is_right else "no", model=weights if shows_by == "its name" else None)

            judge.behave = mark
            judge.pages["/props"] = {"model_path": weights} if shows_by == "its file" else {}

        def wordy_at_times(call):
            answer = reader.perfect(call.prompt)
            return Say(f"It is {answer}" if answer < "5" else answer)

        server.behave = wordy_at_times
        judged = f"--scorer judge --judge openai:judge --judge-base-url {judge.url}"
        serve("lenient")
        assert cli(f"{BASE} {judged} --json".replace("URL", server.url)).json["accuracy"] == 1
        before = Path("base/trials.jsonl").read_bytes()
        serve("strict")
        result = cli(f"gate base --model openai:build-2 {MARGINS} --no-report --out new --json")
        overall = result.json["slices"][0]
        assert (result.code, overall["base"] == overall["new"] < 0.9) == (0, True)
        assert Path("base/trials.jsonl").read_bytes() == before
        assert list(cli("compare base new --json").json["unmet_premises"]) == ["one_scorer"]


@pytest.mark.parametrize("command", ["gate", "compare"])
def test_a_verdict_shows_all_that_spoils_its_runs(deploy, command):
    def with_no_counts(deployment):
        deployment.tamper = lambda call, reply: Say(reply.text, read=None)
        deployment.give()
        last = deployment.lines[-1].replace("URL", deployment.server.url)
        return deployment.cli(f"{last} --markdown" + " --fresh" * (command == "gate"))

    assert re.search(r"build-2: \d+ trials are not verified", deploy(command, 0, with_no_counts).out)


def test_old_results_are_shown_with_their_date(cli):
    measure(model="sim:floor=1", trials=1)
    trials = Path("run/trials.jsonl")
    trials.write_text(
        re.sub(r'"answered_at": "[^"]*"', '"answered_at": "2025-03-04T12:00:00+00:00"', trials.read_text())
    )
    for line in ("fit run", "fit run --markdown", "fit run --json", "compare run run", "report run run", "show run"):
        assert "2025-03-04" in cli(line).text, line
    assert "Measured on 2025-03-04." in Path("runs/report/report.html").read_text()
    assert "2025-03-04" in harness.fit("run")._repr_html_()
