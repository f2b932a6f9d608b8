"""Tasks, providers, scorers and plans from outside the project."""

import json
import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from tests.conftest import ROOT, measure, outcomes, records, trials
from tests.processes import Process

SMALL = "--lengths 300 --depths 50 --trials 2 --no-report"
PAGES = (ROOT / "docs/extending.md").read_text() + (ROOT / "docs/python.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGES, re.DOTALL | re.MULTILINE)
EXAMPLES = {
    found[1]: (code, following[1])
    for (_, code), following in pairwise(BLOCKS)
    if (found := re.match(r"# (\w+)\.py", code))
}


@pytest.fixture
def examples():
    for module, (code, _) in EXAMPLES.items():
        Path(f"{module}.py").write_text(code)


@pytest.mark.parametrize("module", ["my_pipeline", "my_task", "my_scorer", "my_provider", "my_plan"])
def test_the_manuals_parts_are_short_and_work(examples, cli, module):
    code, command = EXAMPLES[module]
    result = cli("", *shlex.split(command)[1:], "--json")
    assert (result.code, result.json["complete"], result.json["accuracy"] > 0) == (0, True, True)
    assert len(code.splitlines()) <= 33


def test_a_plug_ins_option_is_a_flag_a_key_and_a_keyword(examples, cli):
    task = "python:my_task:Correction"
    Path("spec.toml").write_text(f'model = "sim"\ntask = "{task}"\ncorrections = 3')
    first = cli(f"run --model sim --task {task} --corrections 3 {SMALL} --json").json
    assert cli(f"run spec.toml {SMALL} --json").json["asked"] == 0
    assert harness.run(harness.Spec.from_toml("spec.toml", lengths=300, depths=50, trials=2)).asked == 0
    assert harness.show(first["path"], "correction-300-d50-0").trial.text.count("was once listed") == 3
    assert cli(f"run spec.toml --corrections 2 {SMALL} --json").json["path"] != first["path"]
    assert "--corrections" in cli(f"run spec.toml --corrections 2 {SMALL} --out", first["path"]).err
    assert "--corrections" in cli(f"run --task {task} --help").out
    assert harness.Spec(model="sim", task=task).corrections == 1
    with pytest.raises(harness.InputError, match="`corrections`: Input should be greater"):
        harness.Spec(model="sim", task=task, corrections=0)
    with pytest.raises(harness.InputError, match="Unknown option 'corrections'"):
        harness.Spec(model="sim", corrections=2)


def test_a_task_with_no_depth_gets_accuracy_by_length_and_no_advice_on_documents(cli):
    Path("count.py").write_text(
        "from harness.tasks import Task, Trial, Truth\n"
        "class Count(Task):\n"
        "    has_depth = False\n"
        "    def build(self, point):\n"
        "        text = f'Count the words of item {point.item}:' + ' word' * point.length\n"
        "        truth = Truth((str(point.length),), text if point.length < 500 else '')\n"
        "        return Trial(point, self.messages(text), truth, self.tokenizer.count(text))"
    )
    command = "run --model sim --task python:count:Count --lengths 100,8k --trials 20 --out run --no-report"
    assert cli(command).code == 0
    Path("count.py").unlink()  # What it declared is in the folder.
    (levels,) = cli("fit run --json").json["levels"]
    assert [level["accuracy"]["estimate"] for level in levels["lengths"]] == [1, 0]
    shown = cli("fit run").out
    assert ("8,000 tokens" in shown, "documents" in shown) == (True, False)
    assert harness.compare("run", "run").slices[0].trials == 40


def test_a_plan_that_has_its_answer_is_complete(examples, cli):
    command = "run --model sim:tau=0.01,floor=0 --plan python:my_plan:UntilMisses --misses 3 --out run --no-report"
    result = cli(f"{command} --lengths 300 --depths 50 --trials 50 --json")
    assert (result.code, result.json["planned"], result.json["conclusion"]) == (0, 3, "3 trials missed.")
    assert json.loads(Path("run/run.json").read_text())["plan"]["conclusion"]["reached"]
    assert harness.fit("run").health.complete
    again = cli(f"{command} --lengths 300 --depths 50 --trials 50 --json")
    assert (again.code, again.json["asked"], "nothing is left" in again.err) == (0, 0, True)


FICKLE_SCORER = """
import pathlib, time

async def score(question, answers, reply):
    assert question.startswith("What is the berth number")
    if int(answers[0]) % 2 and pathlib.Path("broken").exists():
        raise ConnectionError("the grader is down")
    return answers[0] in reply

def hang(question, answers, reply):
    if pathlib.Path("broken").exists() and pathlib.Path("run/awaiting.jsonl").read_text().count("\\n") > 6:
        time.sleep(60)
    return answers[0] in reply

def wild(question, answers, reply):
    return 100
"""


@pytest.fixture
def fickle():
    Path("fickle.py").write_text(FICKLE_SCORER)
    Path("broken").touch()


def test_a_scorers_failure_never_asks_the_long_prompt_again(server, fickle):
    first = measure(server, scorer="python:fickle:score", trials=6)
    waiting = trials(awaits_scorer=True)
    assert (first.complete, len(waiting) > 0, "the grader is down" in waiting[0]["error"]) == (False, True, True)
    assert all(record["reply"] == record["expected"] and record["score"] is None for record in waiting)
    server.calls.clear()
    assert not measure(server, trials=6).complete
    Path("broken").unlink()
    assert (measure(server, trials=6).accuracy, outcomes(), server.calls) == (1, {"hit"}, [])


def test_a_kill_while_the_scorer_works_loses_no_reply(server, fickle):
    command = f"run --model openai:test --base-url {server.url} --scorer python:fickle:hang --out run"
    awaiting = Path("run/awaiting.jsonl")
    with Process(f"{command} --lengths 1k --depths 0,50,100 --trials 2") as process:
        process.wait_until(lambda: awaiting.exists() and awaiting.read_text().count("\n") == 12)
    assert len(records()) == 6
    Path("broken").unlink()
    assert (measure(server).accuracy, len(server.calls), awaiting.exists()) == (1, 12, False)


def test_a_score_that_is_no_share_is_never_stored(server, fickle):
    with pytest.raises(harness.MeasurementError, match="gave 100"):
        measure(server, scorer="python:fickle:wild")
    assert len(server.calls) == 6
    assert measure(server, scorer="match").complete
    with pytest.raises(harness.MeasurementError, match="No score was changed"):
        harness.rescore("run", "python:fickle:wild")
    assert (outcomes(), len(server.calls)) == ({"hit"}, 12)


def test_a_scorer_that_asks_a_model_spends_from_the_runs_budget(server):
    Path("paid.py").write_text(
        "import harness\nfrom harness.scoring import Scorer\nfrom harness.tasks import Message, Point, Trial, Truth\n"
        "class Paid(Scorer):\n"
        "    async def open(self, run):\n"
        f"        self.client = await run.connect(harness.Spec(model='openai:grader', base_url='{server.url}'))\n"
        "    async def score(self, question, answers, reply):\n"
        "        point = Point('grader', None, 0, 'tokens', None, 0)\n"
        "        trial = Trial(point, (Message('user', 'so ' * 500),), Truth(()), 500, max_output_tokens=9)\n"
        "        await self.client.ask(trial)\n"
        "        return 1"
    )
    run = measure(server, scorer="python:paid:Paid", trials=9, max_input_tokens="12k")
    assert "--max-input-tokens" in run.stopped
    assert run.input_tokens == sum(call.tokens + 7 for call in server.calls) <= 12_000
    assert measure(server, trials=9).complete
    assert sum(call.body["model"] == "test" for call in server.calls) == 6 + 27


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("await asyncio.sleep(60)", "--timeout"),
        ("return Reply('x' * 10_000_001)", "10 MB"),
        ("raise OSError(os.environ['MY_SERVICE_KEY'])", "[key]"),
    ],
)
def test_a_plug_in_provider_gets_the_deadline_the_size_limit_and_redaction(monkeypatch, body, cause):
    monkeypatch.setenv("MY_SERVICE_KEY", "sk-0123456789abcdefghij")
    Path("rough.py").write_text(
        "import asyncio, os\nfrom harness import Reply\nfrom harness.providers import Provider\n"
        "class Rough(Provider):\n"
        "    async def ask(self, trial):\n"
        "        if trial.point.depth is None:\n            return Reply('?')\n"
        f"        {body}"
    )
    measure(model="python:rough:Rough", timeout=0.1, retries=0, trials=1, depths=50)
    assert [(record["outcome"], cause in record["error"]) for record in trials()] == [("error", True)]


@pytest.mark.parametrize(
    ("file", "field", "value", "place"),
    [
        ("trials.jsonl", "score", 100, "Line 1 of run/trials.jsonl"),
        ("trials.jsonl", "depth", "middle", "depth"),
        ("trials.jsonl", "outcome", "great", "outcome"),
        ("spending.jsonl", "input_tokens", -5, "Line 1 of run/spending.jsonl"),
        ("run.json", "planned", [{"task": "needle"}], "planned.0.condition"),
    ],
)
def test_what_is_read_back_is_validated(cli, file, field, value, place):
    measure(trials=1)
    path = Path("run", file)
    first, *others = [path.read_text()] if file == "run.json" else path.read_text().splitlines()
    path.write_text("\n".join([json.dumps(json.loads(first) | {field: value}), *others]))
    for command in ("fit run", "run --model sim --out run"):
        result = cli(command)
        assert (result.code, place in result.err) == (2, True)


def test_what_a_provider_measures_is_stored_and_shown(cli):
    def model(prompt):
        return harness.Reply("?", measures={"joules": 12.5, "broken": float("nan"), "words": "many"})

    measure(model=model)
    assert [record["measures"] for record in trials()] == [{"joules": 12.5}] * 6
    assert re.search(r"joules +12.5, the median of 6 trials", cli("fit run").out)


@pytest.mark.parametrize(
    ("model", "code", "verdict"), [("sim:floor=1", 0, "pass"), ("sim:tau=0.01,floor=0", 1, "fault")]
)
def test_a_plans_verdict_sets_the_exit_code_and_its_sentence_and_table_are_shown_everywhere(
    examples, cli, model, code, verdict
):
    line = f"run --model {model} --plan python:my_check:EveryDepth --lengths 300 --depths 0,50 --trials 3 --out run"
    result = cli(line)
    sentence = f"{verdict.upper()}. At the weakest depth, " + (
        "50%, accuracy is 0%." if code else "0%, accuracy is 100%."
    )
    page, markdown = Path("run/report.html").read_text(), cli("fit run --markdown").out
    assert result.code == code
    for shown in (result.out, page, markdown, cli("fit run").out, harness.fit("run")._repr_html_()):
        assert sentence in shown and "Each depth" in shown
    assert "<th>depth</th><th>accuracy</th>" in page and "| 0% | 100% |" in markdown

    for options in ("--json", "--json --no-report"):
        result = cli(f"{line} {options}")
        assert (result.code, result.json["verdict"], result.json["findings"][0]["text"]) == (code, verdict, sentence)
        assert result.json["tables"][0]["rows"] == [["0%", "100%"], ["50%", "0%" if code else "100%"]]
    assert cli(f"{line}-study --model sim:floor=1,seed=1 --no-report").code == code


def test_a_plans_own_premise_chart_and_data_are_used_and_its_run_opens_without_it(cli):
    Path("wary.py").write_text(
        "from harness.plans import *\n"
        "class Wary(Grid):\n"
        "    def review(fit):\n"
        "        panel = Panel('Its panel', Axis.of_depths(), [Line('Its line', Style(), [0, 1], [0.2, 0.9])])\n"
        "        premises = [Premise('warm', 'The room was cold.')]\n"
        "        own = dict(premises=premises, charts=[Chart('Its chart', [panel])], data={'degrees': 4})\n"
        "        return Review(claim=Claim('pass', 'All is well.'), **own)"
    )
    result = cli("run --model sim --plan python:wary:Wary --lengths 300 --trials 1 --out run --json")
    assert (result.code, result.json["reason"], result.json["degrees"]) == (3, "The room was cold.", 4)
    page = Path("run/report.html").read_text()
    assert ("Its line" in page, "All is well" in page, Path("run/plan-1.png").exists()) == (True, False, True)

    Path("wary.py").unlink()
    without = cli("fit run")
    assert (without.code, "without its plan's review" in without.err, "recall is" in without.out) == (0, True, True)
