"""The task `agent`: its histories, and how its calls are scored."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import harness
from harness.runner.experiment import Experiment
from harness.store.progress import Progress
from tests import agents
from tests.agents import acting, asked, job, log_lines, write_lines
from tests.calls import count
from tests.conftest import measure, outcomes, records, trials
from tests.one_slot import OneSlot
from tests.replies import Say, error, events, render, stream
from tests.tool_rules import broken_rule

THREE_PROTOCOLS = ["openai", "responses", "anthropic"]


def built(**options):
    experiment = Experiment(harness.Spec(model="sim", **{"task": "agent"} | options))
    assert experiment.manifest
    return [experiment.build(point) for point in experiment.plan.points(Progress())]


def agent(server, protocol="openai", **options):
    return measure(server, protocol, **{"task": "agent", "lengths": "2k"} | options)


def logs(sessions=3, steps=40, **sizes):
    for seed in range(sessions):
        write_lines(Path(f"logs/{seed}.jsonl"), log_lines(seed, steps, **sizes))
    return "logs"


def findings(run="run"):
    return {found["kind"]: found for found in harness.fit(run).to_dict()["findings"]}


@pytest.mark.parametrize("stale", [0, 2, 6])
@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_the_current_job_lies_near_the_depth_after_its_stale_ones(own, stale):
    options = {"haystack": logs()} if own else {}
    for trial in built(lengths="3k,12k", trials=4, stale_values=stale, **options):
        tool, (*earlier, current) = asked(trial.text)
        assert (trial.truth.wanted_call.tool, trial.truth.answers) == (tool, (current,))
        assert (set(trial.truth.decoys), len(earlier)) == (set(earlier), stale)
        assert trial.text.count(current) == 1
        assert trial.prompt_tokens == count(trial.text)
        assert 0 <= trial.point.length - trial.prompt_tokens <= 30
        assert abs(trial.actual_depth - trial.point.depth) <= 0.05 + 700 / trial.point.length
        start, end = trial.text.index("read_events({})"), trial.text.rindex("Noted.")
        by_tokens = count(trial.text[start : trial.text.index(current)]) / count(trial.text[start:end])
        assert trial.actual_depth == pytest.approx(by_tokens, abs=400 / trial.point.length)


@pytest.mark.parametrize("tools", [3, 31, 128])
def test_so_many_tools_are_declared_and_the_usual_lengths_make_room_for_them(tools):
    all_trials = built(tools=tools, trials=1)
    assert {len({tool.name for tool in trial.tools}) for trial in all_trials} == {tools}
    assert all(trial.prompt_tokens <= trial.point.length for trial in all_trials)


def test_a_prompt_does_not_depend_on_the_grid_and_begins_every_longer_one():
    few, many = built(lengths="3k", depths="50", trials=2), built(lengths="2k,3k,9k", depths="0,50,100", trials=6)
    assert {trial.sha256 for trial in few} < {trial.sha256 for trial in many}
    short, long = (next(trial for trial in many if trial.point.length == length) for length in (3000, 9000))
    assert long.text.startswith(short.text[: short.shared_prefix])
    assert short.shared_prefix > 0.9 * len(short.text)


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("name", THREE_PROTOCOLS)
def test_a_sound_agent_hits_in_every_protocol(server, name, is_streamed):
    server.behave = agents.sound
    run = agent(server, name, haystack=logs(), lengths="3k", stream=is_streamed)
    assert (run.complete, run.accuracy, outcomes()) == (True, 1, {"hit"})
    assert not any("tool_choice" in call.body for call in server.calls)
    assert trials()[0]["reply"] == "{}({})".format(*trials()[0]["calls"][0])


def test_a_batch_carries_the_tools_and_the_calls(server, batch_protocol):
    server.behave = agents.sound
    assert agent(server, batch_protocol, batch=True).accuracy == 1


REPLIES = {
    "the id as a number": (lambda tool, jobs: Say(None, calls=[(tool, job(int(jobs[-1])))]), "hit", None),
    "a text on the stale ones": (lambda tool, jobs: Say(" ".join(jobs), calls=[(tool, job(jobs[-1]))]), "hit", None),
    "a harmless call too": (lambda tool, jobs: Say(None, calls=[("todo", "{}"), (tool, job(jobs[-1]))]), "hit", None),
    "a stop reason of stop": (lambda tool, jobs: Say("", reason="stop", calls=[(tool, job(jobs[-1]))]), "hit", None),
    "stale": (lambda tool, jobs: Say(None, calls=[(tool, job(jobs[0]))]), "decoy", None),
    "every job": (lambda tool, jobs: Say(None, calls=[(tool, job(each)) for each in jobs]), "decoy", None),
    "only the value": (lambda tool, jobs: Say(jobs[-1]), "miss", "no_call"),
    "only a stale value": (lambda tool, jobs: Say(f"It may be {jobs[0]}."), "miss", "no_call"),
    "another tool": (lambda tool, jobs: Say(None, calls=[("read_events", "{}")]), "miss", "wrong_tool"),
    "every tool": (
        lambda tool, jobs: Say(None, calls=[(name, job(jobs[-1])) for name in (tool, "pause_job", "clone_job")]),
        "miss",
        "wrong_tool",
    ),
    "another id": (lambda tool, jobs: Say(None, calls=[(tool, job("1234567"))]), "miss", "wrong_arguments"),
    "two ids": (lambda tool, jobs: Say(None, calls=[(tool, job(f"{jobs[-1]}, 1234567"))]), "miss", "wrong_arguments"),
    "another key": (lambda tool, jobs: Say(None, calls=[(tool, f'{{"id": {jobs[-1]}}}')]), "miss", "wrong_arguments"),
    "no JSON": (lambda tool, jobs: Say(None, calls=[(tool, job(jobs[-1])[:-1])]), "miss", "malformed_arguments"),
    "no object": (lambda tool, jobs: Say(None, calls=[(tool, jobs[-1])]), "miss", "malformed_arguments"),
    "Gemini's": (lambda tool, jobs: Say(None, reason="MALFORMED_FUNCTION_CALL"), "miss", "malformed_arguments"),
    "in tags": (lambda tool, jobs: Say(f"<tool_call>\n<function={tool}>{jobs[-1]}"), "miss", "call_in_text"),
    "as JSON": (lambda tool, jobs: Say(f'{{"name": "{tool}", "arguments": {job(jobs[-1])}}}'), "miss", "call_in_text"),
    "as Python": (lambda tool, jobs: Say(f'[{tool}(job_id="{jobs[-1]}")]'), "miss", "call_in_text"),
    "cut at the cap": (lambda tool, jobs: Say(None, capped=True, calls=[(tool, '{"job')]), "output_limit", None),
    "a call that got lost": (lambda tool, jobs: Say(None, reason="tool_calls"), "error", None),
}


@pytest.mark.parametrize("case", REPLIES)
def test_a_reply_gets_its_outcome_and_keeps_it_when_scored_again(server, case):
    act, outcome, miss = REPLIES[case]
    server.behave = lambda call: agents.sound(call) if call.tokens < 1500 else acting(act)(call)
    agent(server, trials=1, retries=0)
    assert {(record["outcome"], record["miss"]) for record in trials()} == {(outcome, miss)}
    before = records()
    harness.rescore("run")
    assert records() == before


def test_calls_in_the_text_point_to_the_tool_parser(server, cli):
    server.behave = acting(lambda tool, jobs: Say(f'<tool_call>{{"name": "{tool}", "arguments": {job(jobs[-1])}}}'))
    agent(server)
    assert "tool parser" in findings()["calls_left_in_the_text"]["text"]
    assert findings()["kinds_of_miss"]["evidence"] == {"misses": {"call_in_text": 6}}
    assert "miss (a call left in the text)" in cli("show run --outcome miss").out


@pytest.mark.parametrize("drops_them", [True, False])
def test_a_template_that_drops_the_tools_is_named(server, drops_them):
    history = lambda call: count("\n".join(turn.text for turn in call.turns))  # noqa: E731
    server.behave = lambda call: Say("I would rather not.", read=history(call) + 40 if drops_them else -1)
    agent(server)
    assert ("tools_not_read" in findings()) is drops_them


ODD_STREAMS = {
    "whole, with no index": lambda tool, text: [{"function": {"name": tool, "arguments": text}}],
    "two at one index": lambda tool, text: [
        {"index": 0, "function": {"name": "todo", "arguments": "{}"}},
        {"index": 0, "function": {"name": tool, "arguments": text}},
    ],
    "the name in every piece": lambda tool, text: [
        {"index": 0, "function": {"name": tool, "arguments": piece}} for piece in (text[:4], text[4:], "")
    ],
    "the name in pieces": lambda tool, text: [
        {"index": 0, "function": function} for function in ({"name": tool[:3]}, {"name": tool[3:]}, {"arguments": text})
    ],
    "{} first": lambda tool, text: [{"function": {"name": tool, "arguments": piece}} for piece in ("{}", text)],
    "all so far": lambda tool, text: [{"function": {"name": tool, "arguments": piece}} for piece in (text[:6], text)],
    "once more at the end": lambda tool, text: [
        {"function": function}
        for function in ({"name": tool, "arguments": text[:6]}, {"arguments": text[6:]}, {"arguments": text})
    ],
    "arguments as an object": lambda tool, text: [{"function": {"name": tool, "arguments": json.loads(text)}}],
}


@pytest.mark.parametrize("form", ODD_STREAMS)
def test_a_call_is_read_however_a_stream_divides_it(server, form):
    def behave(call):
        tool, jobs = asked(call.prompt)
        pieces = ODD_STREAMS[form](tool, job((jobs or ["0"])[-1]))
        chunks = [f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [piece]}}]})}\n\n" for piece in pieces]
        return stream(chunks + events(render(call, Say("", reason="tool_calls"))))

    server.behave = behave
    assert agent(server, stream=True).accuracy == 1


def test_a_response_whose_items_come_only_in_its_stream(server):
    def behave(call):
        document = render(call, agents.sound(call))
        done = [{"type": "response.output_item.done", "item": item} for item in document["output"]]
        return stream([f"data: {json.dumps(event)}\n\n" for event in done] + events(document | {"output": []}))

    server.behave = behave
    assert agent(server, "responses", stream=True).accuracy == 1


def _call_of(messages):
    tool, jobs = asked("\n".join(message["content"] for message in messages))
    return tool, {"job_id": (jobs or ["0"])[-1]}


RETURNS = {
    "a call": lambda name, given: {"name": name, "arguments": given},
    "OpenAI's": lambda name, given: {"content": None, "tool_calls": [{"function": {"name": name, "arguments": given}}]},
    "Anthropic's": lambda name, given: {"content": [{"type": "tool_use", "name": name, "input": given}]},
}


@pytest.mark.parametrize("form", RETURNS)
def test_a_function_gets_the_tools_and_may_give_a_call(form):
    def act(messages, tools):
        name, given = _call_of(messages)
        assert name in [tool["function"]["name"] for tool in tools]
        assert {"tool", "assistant", "user", "system"} == {message["role"] for message in messages}
        return RETURNS[form](name, given)

    assert agent(None, model=act).accuracy == 1


def blindly(pick):
    """It is given the right tool, and takes the id from the history without looking at the service."""

    def act(prompt):
        return {"name": asked(prompt)[0], "arguments": {"job_id": pick(re.findall(r"\b\d{7}\b", prompt), prompt)}}

    return act


def jobs_by_service(prompt):
    jobs = defaultdict(list)
    for service, value in re.findall(r"Service (\w+) now runs as job (\d+)", prompt):
        jobs[service].append(value)
    return list(jobs.values())


def later_jobs(ids, prompt):
    """Those that are their service's third, in the order of the history."""
    thirds = {jobs[2] for jobs in jobs_by_service(prompt) if len(jobs) > 2}
    return [value for value in ids if value in thirds] or ["none"]


BLIND = {
    "the commonest service's last": blindly(lambda _, prompt: max(jobs_by_service(prompt), key=len)[-1]),
    "the last that is a third": blindly(lambda ids, prompt: later_jobs(ids, prompt)[-1]),
    "the first that is a third": blindly(lambda ids, prompt: later_jobs(ids, prompt)[0]),
    "last but one": blindly(lambda ids, _: ids[-2]),
    "last": blindly(lambda ids, _: ids[-1]),
    "first": blindly(lambda ids, _: ids[0]),
    "commonest": blindly(lambda ids, _: Counter(ids).most_common(1)[0][0]),
    "all": blindly(lambda ids, _: " ".join(ids)),
    "first of the last result": blindly(lambda _, prompt: re.findall(r"\(\{\}\)\nService \D+(\d+)", prompt)[-1]),
    "echo": lambda prompt: prompt,
}


@pytest.mark.parametrize("stale", [0, 2])
@pytest.mark.parametrize("blind", BLIND)
def test_no_blind_reader_scores(blind, stale):
    run = agent(None, model=BLIND[blind], stale_values=stale, lengths="1500,3k", trials=5, haystack=logs())
    assert (run.scored, run.accuracy) == (30, 0)


@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_each_history_is_read_once(server, own):
    slot = OneSlot(server, answer=lambda prompt, cached: "")
    server.behave = lambda call: Say(None, cached=slot(call).cached, calls=agents.sound(call).calls or [("none", "{}")])
    options = {"haystack": logs()} if own else {}
    spec = harness.Spec(model="openai:m", base_url=server.url, task="agent", lengths="4k,16k", haystacks=3, **options)
    forecast, run = harness.forecast(spec), harness.run(spec)
    assert run.accuracy == 1
    assert run.read_tokens == sum(slot.read) < run.input_tokens / 7
    assert 0.7 * forecast.read_tokens < run.read_tokens < 1.05 * forecast.read_tokens


def templated(window=None):
    """A chat template that adds much to every turn, on a server that drops the oldest turns to fit its window."""

    def behave(call):
        read = call.tokens + 25 * len(call.turns)
        say = agents.sound(call)
        say.read = min(read, window - read % 300) if window else read
        return say

    return behave


def test_long_results_under_a_wordy_template_are_not_taken_for_cut(server):
    server.behave = templated()
    write_lines(Path("logs/0.jsonl"), ({"role": "system", "content": "Be careful. " * 900}, *talk(60)))
    run = agent(server, haystack="logs", lengths="8k,24k", trials=3)
    assert (run.complete, outcomes()) == (True, {"hit"})
    assert len(server.calls) <= run.asked + 4


def talk(steps):
    for step in range(steps):
        call = {"id": f"c{step}", "function": {"name": "read", "arguments": json.dumps({"page": step})}}
        yield {"role": "assistant", "tool_calls": [call]}
        yield {
            "role": "tool",
            "tool_call_id": f"c{step}",
            "content": f"Page {step} is long. " * (2 if step % 2 else 250),
        }


@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_a_server_that_drops_old_turns_is_caught_and_not_taken_for_one_that_replays(server, own):
    server.behave = templated(window=12_000)
    run = agent(server, lengths="3k,11k,14k", trials=3, **{"haystack": logs(sentences=(1, 30))} if own else {})
    assert (outcomes(length=3000), outcomes(length=11_000) | outcomes(length=14_000)) == ({"hit"}, {"truncated"})
    assert not run.server_is_at_fault


@pytest.mark.parametrize("task", ["agent", "chat"])
def test_a_history_of_long_results_that_fits_the_window_is_sent(server, task):
    server.behave = lambda call: Say("No.", read=call.tokens + 12 * len(call.turns))
    folder = logs(sentences=(80, 120))
    agent(server, task=task, haystack=folder, lengths="24k", window=28_000, max_output_tokens=100, trials=1)
    assert outcomes() == {"miss"}


def test_an_audit_draws_a_job_for_each_trial(server):
    server.behave = agents.sound
    audit = harness.audit("openai:m", base_url=server.url, task="agent", lengths="2k", conditions="continued", trials=3)
    answers = [record["expected"] for record in trials(audit.path)]
    assert (outcomes(audit.path), len(set(answers))) == ({"hit"}, len(answers))


def test_a_request_can_be_shown_and_exported(server, cli):
    server.behave = agents.sound
    agent(server, "anthropic", haystack=logs(), lengths="3k", trials=1)
    shown = cli("show run agent-3000-d50-0").out
    assert all(part in shown for part in ('--- tools ---\n{"name": ', "read_events({})", "hit; expected"))
    cli("show run agent-3000-d50-0 --export out")
    assert json.loads(Path("out/agent-3000-d50-0.json").read_text()) in [call.body for call in server.calls]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model sim --task agent,needle", "a run of its own"),
        ("--model sim --task agent --lengths 500", "The least length that works"),
        ("--model sim --task agent --haystack noise", "cannot be noise"),
        ("--model sim --task agent --tools 129", "--tools"),
        ("--model sim --task agent --decoys 3", "--decoys does not apply"),
        ("--model completions:m --base-url http://127.0.0.1:9 --task agent", "takes only text"),
    ],
)
def test_what_cannot_work_is_refused(cli, flags, cause):
    result = cli(f"run {flags}")
    assert (result.code, cause in " ".join(result.err.split())) == (2, True)


def test_a_late_system_message_becomes_the_users_where_the_server_insists(server):
    def behave(call):
        is_late = any(turn.kind == "system" for turn in call.turns[1:]) or broken_rule(call.body)
        tool, jobs = asked(call.prompt)
        say = Say(None, calls=[(tool, job((jobs or ["0"])[-1]))])
        return error(400, "System message must be at the beginning.") if is_late else say

    server.behave = behave
    turns = [("user", "Hello."), ("system", "Mind the time."), ("assistant", "I will.")]
    Path("talk.json").write_text(json.dumps([{"role": role, "content": text} for role, text in turns]))
    run = agent(server, haystack="talk.json")
    assert (run.accuracy, any("only at the start" in warning for warning in run.warnings)) == (1, True)
