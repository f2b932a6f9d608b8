"""Unknown is not a miss: only a reply that is known to have finished is scored."""

import json
from pathlib import Path

import pytest

import harness
from tests import reader
from tests.conftest import measure, outcomes, records, trials
from tests.replies import Say, beyond_the_controls, error, perfect

ONE = {"trials": 1, "depths": 50, "retries": 0}


@pytest.mark.parametrize(
    ("say", "outcome"),
    [
        (Say("48", reason="insufficient_system_resource"), "error"),
        (Say("48", reason="a vendor's own word"), "error"),
        (Say("48", reason=None), "error"),
        (Say(None, reason="tool_calls"), "error"),
        (Say(None, reason="content_filter: RECITATION"), "filtered"),
        (Say("The berth is", capped=True, written=40), "output_limit"),
        (Say("The berth is", reason="model_length"), "output_limit"),
        (
            error(400, "Could not finish the message because max_tokens or model output limit was reached"),
            "output_limit",
        ),
        (Say("?", usage={"prompt_tokens_details": {"evicted_tokens": 500}}), "truncated"),
        (Say("The berth is, well", capped=True), "miss"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_how_a_reply_ended_decides_whether_it_is_scored(server, say, outcome):
    server.behave = beyond_the_controls(lambda call: say)
    measure(server, **ONE)
    (record,) = trials()
    assert (record["outcome"], record["score"] is None) == (outcome, outcome != "miss")
    assert record["reply"] == (None if hasattr(say, "status") else say.text or "")


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_that_never_gives_a_reason_is_scored_with_a_note(server, protocol, stream):
    server.behave = lambda call: Say(reader.perfect(call.prompt), reason=None)
    run = measure(server, protocol, stream=stream, **ONE)
    assert (run.accuracy, "no finish reason" in run.warnings[0]) == (1, True)


@pytest.mark.parametrize("reason", ["length", "stop"])
def test_thinking_that_the_template_opened_is_not_scored_when_it_is_cut(server, reason):
    def thinker(call):
        answer = reader.perfect(call.prompt)
        if call.is_control:
            return Say(f"Let me look.</think>{answer}")
        return Say(f"It may be {answer}, but let me", written=call.cap, reason=reason)

    server.behave = thinker
    measure(server, lengths=300, **ONE)
    measure(server, **ONE)  # What the controls taught is in the folder.
    harness.rescore("run", "substring")
    (record,) = trials(length=1000)
    assert (record["outcome"], record["reply"], record["raw_reply"][:9]) == ("output_limit", "", "It may be")


@pytest.mark.parametrize(
    "say",
    [
        Say(None, reasoning="Hm" + "!" * 900, capped=True),
        Say("<think>So." + "Wait, let me look again. " * 40, capped=True),
    ],
)
def test_thinking_that_loops_is_kept_and_named(server, say):
    server.behave = beyond_the_controls(lambda call: say)
    measure(server, **ONE)
    (record,) = trials()
    assert (record["outcome"], "looped" in record["error"], "Raise" in record["error"]) == ("degenerate", True, False)
    assert (record["reasoning"], record["raw_reply"]) == (say.reasoning, say.text)


@pytest.mark.parametrize("count", [2, 5000])
def test_a_count_that_is_always_the_same_verifies_nothing(server, count):
    server.behave = lambda call: Say(reader.perfect(call.prompt), read=count)
    run = measure(server, lengths="1k,8k", **ONE)
    assert {(record["outcome"], record["verified"]) for record in trials()} == {("hit", False)}
    assert run.input_tokens > 9000


@pytest.mark.parametrize("usage", [float("inf"), -5, "many", 1e30, [1]], ids=str)
def test_usage_that_is_no_count_verifies_nothing_and_keeps_the_reserve(server, usage):
    odd = {"prompt_tokens": usage, "completion_tokens": usage, "prompt_tokens_details": usage}
    server.behave = beyond_the_controls(lambda call: Say(reader.perfect(call.prompt), usage=odd))
    run = measure(server, **ONE)
    assert (outcomes(), trials()[0]["verified"], run.reserved_tokens > 1000) == ({"hit"}, False, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "multi-needle", "scorer": "exact"}, "several values"),
        ({"needle": "{key} is at {value}.", "question": "Where is {key}?", "answer": "zebra"}, "does not hold"),
        ({"answer": "zebra"}, "does not hold"),
        ({"needles": "needles.jsonl", "trials": None}, "also in the filler"),
    ],
)
def test_a_test_that_a_perfect_model_would_fail_is_refused_before_anything_is_sent(server, options, cause):
    rows = [
        {"needle": f"Box {n} holds item{n}.", "question": f"What is in box {n}?", "answer": f"item{n}"}
        for n in range(1010)
    ]
    rows[1004]["answer"] = "box"
    Path("needles.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(harness.InputError, match=cause):
        measure(server, **options)
    assert server.calls == server.gets == []


def test_a_bad_pattern_among_the_questions_is_found_before_anything_is_sent(server, cli):
    rows = [{"question": f"Who is {n}?", "answer": f"Keeper{n}", "passage": f"It is Keeper{n}."} for n in range(9)]
    Path("q.jsonl").write_text("\n".join(map(json.dumps, [*rows, rows[0] | {"answer": "C++("}])))
    result = cli(
        f"run --model openai:m --base-url {server.url} --task qa --questions q.jsonl --documents 3 --scorer regex"
    )
    assert (result.code, "not a regular expression" in result.err, server.calls) == (2, True, [])


def test_warnings_do_not_depend_on_the_report(server, cli):
    server.behave = lambda call: Say(perfect(call).text, model="new" if len(server.calls) > 7 else "old")
    command = f"run --model openai:m --base-url {server.url} --lengths 300 --trials 1 --concurrency 1 --out run"
    assert "served model changed during the run: new, old" in cli(f"{command} --no-report").err
    assert len(records()) == 8


def test_replies_that_were_cut_before_the_model_showed_that_it_thinks_are_taken_back(server):
    def thinker(call):
        return Say("Hm, let me", capped=True) if call.cap < 100 else Say(f"Hm.</think>{reader.perfect(call.prompt)}")

    server.behave = thinker
    first = measure(server, max_output_tokens=20, **ONE)
    assert (first.accuracy, "whether this model thinks" in " ".join(first.warnings)) == (0, True)
    assert measure(server, lengths="1k,2k", **ONE).complete
    assert outcomes(length=1000) == {"hit"}
    assert '"outcome": "output_limit"' in Path("run/trials.jsonl").read_text()


def test_one_control_with_an_absurd_count_does_not_bend_the_scale(server):
    server.behave = lambda call: Say(reader.perfect(call.prompt), read=2 if len(server.calls) == 1 else -1)
    measure(server, lengths="20k", **ONE)
    assert (outcomes(), len(server.calls)) == ({"hit"}, 7)
