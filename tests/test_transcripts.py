"""The user's transcripts: read as they were saved, sent as they were, and never changed in silence."""

import gzip
import json
import re
from pathlib import Path
from random import Random

import pytest

import harness
from harness.inputs.transcripts.collection import read_transcripts
from tests import agents, reader
from tests.agents import log_lines, write_lines
from tests.calls import count
from tests.conftest import SHARED, measure, needs_shared_data, outcomes, trials
from tests.replies import Say, error
from tests.test_agent import THREE_PROTOCOLS, built, logs
from tests.tool_rules import broken_rule

MEANT = [
    ("system", "Be brief."),
    ("user", "Was steht in „a“ und b? 🙂"),
    ("assistant", 'Reading both.\nread({"path": "a"})\nread({"path": "b"})'),
    ("result", "A"),
    ("result", "B"),
    ("assistant", "A and B."),
]
QUESTION = MEANT[1][1]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def call(name, path, arguments=None):
    function = {"name": "read", "arguments": arguments or json.dumps({"path": path})}
    return {"id": name, "type": "function", "function": function}


def use(name, path):
    return {"type": "tool_use", "id": name, "name": "read", "input": {"path": path}}


def result(name, content):
    return {"type": "tool_result", "tool_use_id": name, "content": content}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def line(uuid, parent, role, content, reply=None, **fields):
    message = {"role": role, "content": content, "id": reply}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "message": message, **fields}


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": "Reading both.", "tool_calls": [call("1", "a"), call("2", "b")]},
    {"role": "tool", "tool_call_id": "2", "content": "B"},
    {"role": "tool", "tool_call_id": "1", "content": [text("A")]},
    {"role": "assistant", "content": "A and B.", "refusal": None, "tool_calls": None},
]
ANTHROPIC = {
    "system": [text("Be brief.") | {"cache_control": {"type": "ephemeral"}}],
    "tools": [{"name": "read", "input_schema": SCHEMA}],
    "messages": [
        {"role": "user", "content": [text(QUESTION)]},
        {"role": "assistant", "content": [text("Reading both."), use("1", "a"), use("2", "b")]},
        {"role": "user", "content": [result("1", "A"), result("2", [text("B")])]},
        {"role": "assistant", "content": "A and B."},
    ],
}
RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [text(QUESTION, "input_text")]},
        {"type": "message", "role": "assistant", "content": [text("Reading both.", "output_text")]},
        *({"type": "function_call", "call_id": path, **call(path, path)["function"]} for path in "ab"),
        *({"type": "function_call_output", "call_id": path, "output": path.upper()} for path in "ab"),
        {"type": "message", "role": "assistant", "content": [text("A and B.", "output_text")]},
    ],
}
CLAUDE_CODE = [
    line("u1", None, "user", QUESTION),
    line("a1", "u1", "assistant", [text("Reading both.")], "m1"),
    line("a2", "a1", "assistant", [use("1", "a")], "m1"),
    line("r1", "a2", "user", [result("1", "A")]),  # Beside the path, and before the reply's next call.
    line("a3", "a2", "assistant", [use("2", "b")], "m1"),
    line("r2", "a3", "user", [result("2", "B")]),
    line("a4", "r2", "assistant", [text("A and B.")], "m2"),
]
WITHOUT_IDS = [
    *OPENAI[:2],
    OPENAI[2] | {"tool_calls": [{"function": {"name": "read", "arguments": {"path": path}}} for path in "ab"]},
    *({"role": "tool", "content": content} for content in "AB"),
    OPENAI[-1],
]


def as_lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def read(path, encoding=None):
    collection = read_transcripts(Path(path), encoding)
    conversations = []
    for transcript in collection.transcripts:
        turns = [("result" if message.tool else message.role, message.text) for message in transcript.messages()]
        conversations.append([("system", transcript.system), *turns] if transcript.system else turns)
    return conversations, collection.inventory.left_out


def read_lines(values):
    return read(write_lines(Path("saved.jsonl"), values))


SAVED = {
    "a list": json.dumps(OPENAI),
    "an indented list": json.dumps(OPENAI, indent=2),
    "a message a line": as_lines(OPENAI),
    "as jq prints them": "\n".join(json.dumps(message, indent=1) for message in OPENAI),
    "a request a line": as_lines([{"messages": OPENAI}]),
    "a batch file": as_lines([{"custom_id": "1", "body": {"messages": OPENAI}}]),
    "a list of lists": json.dumps([OPENAI]),
    "a developer's message": json.dumps([OPENAI[0] | {"role": "developer"}, *OPENAI[1:]]),
    "with no ids": json.dumps(WITHOUT_IDS),
    "by their tools' names": json.dumps(
        [
            *WITHOUT_IDS[:3],
            *({"role": "tool", "tool_name": "read", "content": {"content": [text(each)]}} for each in "AB"),
            OPENAI[-1],
        ]
    ),
    "Anthropic's": json.dumps(ANTHROPIC, indent=1),
    "Responses": json.dumps(RESPONSES),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_conversation(form):
    Path("saved.json").write_text(SAVED[form], "utf-8")
    assert read("saved.json") == ([MEANT], {})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("form", ["an indented list", "a message a line"])
def test_a_file_as_windows_saves_it(form, encoding):
    Path("saved.jsonl.gz").write_bytes(gzip.compress(f"\n{SAVED[form]}\n".replace("\n", "\r\n").encode(encoding)))
    assert read("saved.jsonl.gz") == ([MEANT], {})


def test_another_encoding_must_be_named():
    Path("saved.json").write_bytes('[{"role": "user", "content": "Grüße"}]'.encode("cp1252"))
    with pytest.raises(harness.InputError, match="--encoding"):
        read("saved.json")
    assert read("saved.json", "cp1252")[0] == [[("user", "Grüße")]]


@pytest.mark.parametrize(
    "end", [b'{"role": "user", "content": "unfini', '{"role": "user", "content": "好'.encode()[:-1]]
)
def test_a_log_that_is_still_being_written(end):
    Path("saved.jsonl").write_bytes(as_lines(OPENAI).encode() + end)
    assert read("saved.jsonl") == ([MEANT], {"lines of saved.jsonl that are not JSON, from line 7": 1})


def test_a_log_whose_first_line_was_cut_off():
    Path("saved.jsonl").write_text('tent": "Hello."}\n' + as_lines(OPENAI), "utf-8")
    assert read("saved.jsonl") == ([MEANT], {"lines of saved.jsonl that are not JSON, from line 1": 1})


def test_claude_codes_parallel_calls_stay_together():
    assert read_lines(CLAUDE_CODE) == ([MEANT[1:]], {})
    assert read_lines([{key: value for key, value in each.items() if key != "parentUuid"} for each in CLAUDE_CODE]) == (
        [MEANT[1:]],
        {},
    )


def test_a_rewound_branch_is_left_out_and_a_subagent_and_a_compaction_stand_apart():
    conversations, left_out = read_lines(
        [
            *CLAUDE_CODE[:3],
            line("s1", None, "user", "Look into it.", isSidechain=True),
            *CLAUDE_CODE[3:],
            line("s2", "s1", "assistant", [text("I did.")], "m9", isSidechain=True),
            line("x1", "a4", "user", "A wrong turn."),
            line("x2", "x1", "assistant", [text("Oh.")], "m3"),
            {"type": "progress", "uuid": "p1", "parentUuid": "a4"},
            line("u2", "p1", "user", "Thanks."),
            line("u2", "p1", "user", "Thanks."),
            line("e1", "u2", "assistant", [text("API Error: 529")], "m4", isApiErrorMessage=True),
            {"type": "system", "subtype": "compact_boundary", "uuid": "c1", "parentUuid": None},
            line("c2", "c1", "user", "A summary.", isCompactSummary=True),
        ]
    )
    subagent = [("user", "Look into it."), ("assistant", "I did.")]
    assert conversations == [[*MEANT[1:], ("user", "Thanks.")], subagent, [("user", "A summary.")]]
    assert left_out == {
        "entries that are no messages": 2,
        "lines that were written twice": 1,
        "notices of a failed request": 1,
        "messages on a branch that was abandoned": 2,
    }


MESSY = [
    {"role": "tool", "tool_call_id": "0", "content": "It was never called."},
    {"role": "assistant", "content": "Hello.", "reasoning_content": "Hm."},
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,SECRET"}}]},
    {"role": "user", "content": "Half an emoji: \ud83d"},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "SECRET", "signature": "SECRET"}, text(" ")]},
    {"role": "assistant", "tool_calls": [call("1", "a"), call("2", "b", '{"path": '), call("3", "c")]},
    {"role": "user", "content": "Hurry."},
    {"role": "tool", "tool_call_id": "1", "content": ""},
    {"role": "tool", "tool_call_id": "2", "content": "Bad JSON."},
    {"role": "user", "content": "  "},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "files.list"}}]},
    {"role": "tool", "tool_call_id": "1", "content": {"files": [1, 2]}},
]


def test_all_that_cannot_be_sent_is_counted(cli):
    Path("messy.json").write_text(json.dumps(MESSY))
    (conversation,), left_out = read("messy.json")
    assert conversation == [
        ("assistant", "Hello."),
        ("user", "[attachment left out]\n\nHalf an emoji: ?"),
        ("assistant", 'read({"path": "a"})'),
        ("result", ""),
        ("user", "Hurry."),
        ("assistant", "files_list({})"),
        ("result", '{"files": [1, 2]}'),
    ]
    assert left_out == {
        "thinking": 2,
        "images": 1,
        "empty messages": 1,
        "characters that no service takes in a tool's name": 1,
        "results with no call": 1,
        "calls with no result": 1,
        "calls whose arguments are no JSON object, with their results": 1,
    }
    line = "run --model sim --task agent --haystack messy.json --lengths 2k --trials 1"
    said = " ".join(cli(f"{line} --dry-run").out.split())
    assert all(part in said for part in ("transcripts: images (1), thinking (2)", "calls, each with its result (2)"))
    assert cli(f"{line} --dry-run --json").json["inputs"][0]["left_out"] == left_out
    assert "Left out of the transcripts: images (1)" in " ".join(cli(line).out.split())


def test_tools_whose_names_no_service_takes_stay_apart():
    names = ["读取", "写入", "x" * 70 + "a", "x" * 70 + "b"]
    saved = write_lines(Path("saved.jsonl"), [asking(*names), *[{"role": "tool", "content": "Done."}] * 4])
    sent = {tool.name for tool in read_transcripts(Path(saved), None).tools}
    assert [bool(re.fullmatch(r"\w{1,64}", name, re.ASCII)) for name in sent] == [True] * 4


def asking(*names):
    return {"role": "assistant", "tool_calls": [{"function": {"name": name}} for name in names]}


def test_results_with_no_ids_go_by_their_tools_names():
    results = [{"role": "tool", "tool_name": name, "content": name.upper()} for name in "ba"]
    (conversation,), _ = read_lines([asking("a", "b"), *results])
    assert conversation[1:] == [("result", "A"), ("result", "B")]


@pytest.mark.parametrize(
    "data",
    [[{"type": "file", "name": "a"}], [{"type": "text", "name": "body"}], {"type": "text", "text": "a", "by": "b"}, 7],
)
def test_data_that_only_looks_like_blocks_is_kept_whole(data):
    (conversation,), left_out = read_lines([asking("a"), {"role": "tool", "content": data}])
    assert (json.loads(conversation[1][1]), left_out) == (data, {})


def test_pictures_are_counted_wherever_they_are_saved():
    picture = {"content": [{"type": "image", "data": "SECRET"}]}
    values = [
        {"role": "user", "content": "Look.", "images": ["SECRET"]},
        asking("a"),
        {"role": "tool", "content": picture},
    ]
    conversations, left_out = read_lines(values)
    assert ("SECRET" in str(conversations), left_out) == (False, {"images": 2})


def test_sessions_whose_lines_take_turns_stay_apart():
    values = [{"session_id": name, "role": role, "content": name} for role in ("user", "assistant") for name in "ab"]
    assert read_lines(values)[0] == [[("user", name), ("assistant", name)] for name in "ab"]


def test_what_the_user_typed_while_the_agent_worked_is_kept():
    queued = {"type": "attachment", "parentUuid": "a4", "attachment": {"type": "queued_command", "prompt": "Stop."}}
    assert read_lines([*CLAUDE_CODE, queued]) == ([[*MEANT[1:], ("user", "Stop.")]], {})


def test_a_tool_that_takes_free_text_and_a_request_that_is_one_string():
    items = [
        {"type": "custom_tool_call", "call_id": "1", "name": "patch", "input": "+ a"},
        {"type": "custom_tool_call_output", "call_id": "1", "output": "Done."},
    ]
    values = [{"body": {"model": "m", "input": "Hi."}}, *({"type": "response_item", "payload": item} for item in items)]
    assert read_lines(values) == (
        [[("user", "Hi.")], [("assistant", 'patch({"input": "+ a"})'), ("result", "Done.")]],
        {},
    )


def test_a_declared_schema_loses_only_what_a_service_refuses():
    schema = {"anyOf": [], "properties": {"$top": {}, "ids": {"type": "array"}}, "required": ["$top", "ids"]}
    saved = write_lines(Path("saved.jsonl"), [{"messages": OPENAI, "tools": [{"name": "read", "inputSchema": schema}]}])
    collection = read_transcripts(Path(saved), None)
    mended = {"type": "object", "properties": {"ids": {"type": "array", "items": {}}}, "required": ["ids"]}
    assert (collection.tools[0].parameters, list(collection.inventory.left_out.values())) == (mended, [2])


def test_a_log_of_requests_counts_each_conversation_once():
    requests = [{"request": {"messages": OPENAI[:size]}, "response": {}} for size in (2, 5, 6, 6)]
    requests[0]["request"]["messages"][0] = {"role": "system", "content": "It is 10:01."}
    left_out = {"replies that were saved beside their request": 4, "transcripts that another holds whole": 3}
    assert read_lines(requests) == ([MEANT], left_out)


NO_TRANSCRIPTS = {
    "Plain words.": "not JSON",
    "": "no conversation",
    '// Mine\n[\n{"role": "user", "content": "Hi"},\n{"role": "user", "content": "Ho"}\n]': "not JSON at line 1",
    '[{"role": "user", "content": "Hi"},\n{"role": ': "not JSON at line 2",
    '[{"from": "human", "value": "Hi"}]': "no conversation",
    '[{"role": "user", "parts": [{"text": "Hi"}]}]': "has no content",
    '[{"role": "observation", "content": "Hi"}]': "'observation' is neither",
    '[{"role": "assistant", "tool_calls": "read"}]': "not in OpenAI's or Anthropic's form",
    "[" * 5000: "not in OpenAI's or Anthropic's form",
}


@pytest.mark.parametrize("content", NO_TRANSCRIPTS, ids=range(len(NO_TRANSCRIPTS)))
def test_another_file_is_refused_or_in_a_folder_named(cli, content):
    write_lines(Path("logs/good.jsonl"), OPENAI)
    Path("logs/other.json").write_text(content)
    alone = cli("run --model sim --task agent --haystack logs/other.json")
    in_a_folder = cli("run --model sim --task agent --haystack logs --dry-run --json")
    (skipped,) = in_a_folder.json["inputs"][0]["skipped"]
    assert (alone.code, NO_TRANSCRIPTS[content] in " ".join(alone.err.split())) == (2, True)
    assert (skipped["path"], NO_TRANSCRIPTS[content] in skipped["reason"]) == ("logs/other.json", True)
    assert "other.json" in in_a_folder.err


def either_task(call):
    if rule := broken_rule(call.body):
        return error(400, rule)
    if not re.search(r"is the hotel \w+ booked\?", call.prompt):
        return agents.sound(call)
    hotel = re.findall(r"is the hotel (\w+) booked", call.prompt)[-1]
    return Say(reader.solve(call.prompt) if call.prompt.count(hotel) > 1 else "I do not know.")


@pytest.mark.parametrize(
    "options", [{"task": "agent"}, {"task": "chat"}, {"task": "chat", "history": "tools"}], ids=str
)
@pytest.mark.parametrize("name", THREE_PROTOCOLS)
def test_every_request_keeps_the_services_rules_and_the_transcripts_words(server, name, options):
    Path("logs").mkdir()
    Path("logs/messy.json").write_text(json.dumps(MESSY))
    Path("logs/anthropic.json").write_text(json.dumps(ANTHROPIC))
    Path("logs/unanswered.json").write_text(json.dumps(OPENAI[1:2]))
    server.behave = either_task
    run = measure(server, name, haystack="logs", lengths="2k", trials=3, cache_marks="on", **options)
    assert (run.complete, outcomes()) == (True, {"hit"})
    assert "SECRET" not in str([call.body for call in server.calls])
    assert any(call.turns[0][:2] == MEANT[0] for call in server.calls)
    sent = "\n".join(turn.text for turn in server.calls[-1].turns if turn.kind != "system")
    assert f"{MEANT[2][1]}\nA\nB\n" in sent
    assert {"name": "read", "parameters": SCHEMA} in server.calls[-1].tools


def test_any_jumble_of_messages_makes_requests_that_are_accepted(server):
    server.behave = either_task
    for seed in range(30):
        rng = Random(seed)
        Path(f"logs/{seed}.json").parent.mkdir(exist_ok=True)
        Path(f"logs/{seed}.json").write_text(json.dumps(rng.choices(MESSY + OPENAI[1:] + ANTHROPIC["messages"], k=8)))
    for name in THREE_PROTOCOLS:
        assert measure(server, name, task="agent", haystack="logs", lengths="4k", trials=3, out=name).accuracy == 1


def test_a_failed_call_stays_one_for_anthropic(server):
    messages = [*ANTHROPIC["messages"][:2], {"role": "user", "content": [result("1", "No.") | {"is_error": True}]}]
    server.behave = either_task
    measure(server, "anthropic", task="agent", haystack=write_lines(Path("saved.jsonl"), messages), lengths="2k")
    assert '"content": "No.", "is_error": true' in json.dumps(server.calls[-1].body)


@pytest.mark.parametrize("task", ["agent", "chat"])
def test_no_result_is_cut_and_none_hides_the_middle(task):
    folder = logs(steps=60, sentences=(1, 10))
    write_lines(Path("logs/huge.jsonl"), log_lines(9, 4, sentences=(300, 400)))
    saved = {
        each["toolUseResult"] for file in Path(folder).iterdir() for each in lines_of(file) if "toolUseResult" in each
    }
    for trial in built(task=task, haystack=folder, lengths="4k,10k", trials=4):
        results = [message.content for message in trial.messages if message.content.startswith("✅")]
        assert set(results) <= saved
        assert count("\n".join(results)) > 0.4 * trial.point.length
        assert 0 <= trial.point.length - trial.prompt_tokens <= 60
        assert abs(trial.actual_depth - trial.point.depth) <= 0.15


def test_a_dry_run_says_that_large_steps_are_passed_over(cli):
    write_lines(Path(logs(sessions=1), "huge.jsonl"), log_lines(9, 4, sentences=(300, 400)))
    said = cli("run --model sim --task agent --haystack logs --lengths 12k --dry-run").out
    assert re.search(r"passes over \d+ for their size", " ".join(said.split()))


def lines_of(file):
    return map(json.loads, file.read_text("utf-8").splitlines())


def test_steps_that_never_fit_are_refused_and_the_usual_lengths_allow_for_them(cli):
    write_lines(Path("big.jsonl"), talk_of_large_steps())
    result = cli("run --model sim --task agent --haystack big.jsonl --lengths 2k")
    assert (result.code, "No step of the transcripts fits" in " ".join(result.err.split())) == (2, True)
    assert all("Page" in trial.text for trial in built(haystack="big.jsonl", trials=1))


def talk_of_large_steps():
    for step in range(9):
        yield {"role": "assistant", "tool_calls": [call("1", str(step))]}
        yield {"role": "tool", "tool_call_id": "1", "content": f"Page {step} is long. " * 500}


def test_tools_beyond_the_limit_and_of_our_own_names(server):
    def step(name):
        made = {"id": "1", "function": {"name": name, "arguments": '{"ids": [], "-n": true, "a b": 1}'}}
        return [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "1", "content": name}]

    names = ["read_events", *(f"tool_{number}" for number in range(140))]
    server.behave = either_task
    saved = write_lines(Path("saved.jsonl"), [message for name in names for message in step(name)])
    run = measure(server, task="agent", haystack=saved, lengths="12k", trials=1)
    assert (run.accuracy, any("least used are left out" in warning for warning in run.warnings)) == (1, True)
    properties = {"ids": {"type": "array", "items": {"type": "string"}}, "-n": {"type": "boolean"}}
    assert server.calls[-1].tools[0]["parameters"]["properties"] == properties


def test_edited_transcripts_are_another_run_and_moved_ones_are_not(cli):
    line = "run --model sim --task chat --lengths 3k --trials 1 --out run --no-report --haystack"
    cli(f"{line} {logs()}")
    Path("logs").rename("moved")
    assert "Nothing was asked" in cli(f"{line} moved").out
    write_lines(Path("moved/more.jsonl"), OPENAI)
    assert "haystack (transcripts)" in " ".join(cli(f"{line} moved").err.split())


def test_chat_keeps_its_own_history_where_the_haystack_is_another_tasks_filler():
    Path("notes.txt").write_text("Nothing happened on that day. " * 300)
    measure(task="needle,chat", haystack="notes.txt")
    measure(task="chat", out="alone")
    assert {each["prompt_sha256"] for each in trials(task="chat")} == {
        each["prompt_sha256"] for each in trials("alone")
    }


@needs_shared_data
def test_the_public_log():
    (conversation,), left_out = read(SHARED / "agent-log.jsonl")
    assert [role for role, _ in conversation] == [
        "user",
        "assistant",
        "result",
        "assistant",
        "result",
        "user",
        "assistant",
    ]
    assert left_out == {"entries that are no messages": 1}
