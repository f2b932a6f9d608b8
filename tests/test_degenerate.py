"""Replies that are no answer at all: loops, garbage, errors as text, and thinking alone."""

import pytest

import harness
from tests import published_rows, reader
from tests.conftest import measure, outcomes, spoilers, trials
from tests.replies import Raw, Say, beyond_the_controls, perfect, render
from tests.test_scoring import judge

ONE = {"depths": "50", "trials": 1}


@pytest.mark.parametrize(
    "reply",
    [
        "!" * 30,
        "the " * 12,
        "The berth number of the vessel is the berth number of the vessel. " * 5,
        "Well, " + "ha" * 300,
        "\ufffd\ufffd a\ufffd\x01\ufffd",
        "мир 世界 ok שלום سلام नमस्ते",
    ],
)
def test_a_loop_or_garbage_is_degenerate(reply):
    assert judge(reply) == "degenerate"


@pytest.mark.parametrize(
    "reply",
    [
        "111111",
        "1000000000",
        "...",
        "No, no, no.",
        ", ".join(map(str, range(100_000, 100_060))),
        "その船の番号はデータにありません。5 µm? OK",
        "I looked through all of the text, and there is no such vessel in it.\n" + "-" * 40,
    ],
)
def test_a_wrong_answer_is_not(reply):
    assert judge(reply) == "miss"


def test_punctuation_up_to_the_cap_is_garbage_and_prose_is_not():
    assert (
        judge(",,,,,,,,,\n\n the,\n\n\n\n tougThe\n\n,,,,,,,\n\n\n,,,,,,,,,,,,,,,,\n", hit_output_cap=True)
        == "degenerate"
    )
    assert judge("Let me see. The text, which is long, says: ...", hit_output_cap=True) == "miss"


def test_a_right_answer_that_runs_on_is_a_hit():
    assert judge("482913 " * 60, hit_output_cap=True) == "hit"


@pytest.mark.parametrize(
    "say",
    [
        Say("!" * 4096, capped=True),
        Say("\n" * 4096, capped=True),
        Say(None, reasoning="Wait, let me look again. " * 99, capped=True),
        Say("It is it is", reason="repetition"),
        Say("I could not find it." + "\n" * 500, capped=True),
        Say("".join(f"Let me check line {line} once again. " for line in range(99)), capped=True),
    ],
    ids=["one token", "white space", "in thinking", "stopped by vLLM", "trailing", "counting"],
)
def test_the_length_at_which_it_begins_is_named(cli, server, say):
    server.behave = lambda call: say if call.tokens > 1500 else perfect(call)
    result = cli(f"run --model openai:m --base-url {server.url} --lengths 1k,2k,4k --trials 2 --out run --json")
    assert {(record["outcome"], record["score"]) for record in trials(length=4000)} == {("degenerate", 0)}
    assert "beginning at 2,000 tokens" in spoilers(result)[0]
    assert result.json["findings"][-1]["evidence"]["command"].endswith("--outcome degenerate")
    assert "still to come" not in result.text and "--max-output-tokens" not in result.text
    assert harness.fit("run/cells.csv").health.outcomes == {"hit": 10, "degenerate": 20}


def test_a_full_window_is_not_met_with_a_higher_cap(cli, server):
    server.behave = beyond_the_controls(lambda call: Say("It is", reason="model_length"))
    result = cli(f"run --model openai:m --base-url {server.url} --lengths 1k --trials 1 --json")
    assert result.json["findings"][-1]["kind"] == "widen_the_window"


@pytest.mark.parametrize(
    ("text", "read", "outcome"),
    [
        ("[Proxy Error] This model's maximum context length is 512 tokens.", None, "overflow"),
        ("[Proxy Error] This model's maximum context length is 512 tokens.", -1, "overflow"),
        ("litellm.ContextWindowExceededError: prompt is too long", None, "overflow"),
        ('{"error": {"message": "upstream failed"}}', -1, "error"),
        ("Error code: 503 - no healthy upstream", 0, "error"),
        ("**Error:** the backend did not answer", None, "error"),
        ("Service temporarily unavailable, please try again later.", None, "error"),
        ("Input is too long for requested model.", None, "overflow"),
        ('{"object":"error","message":"The input (5000 tokens) is longer than the context length"}', None, "overflow"),
        ('{"detail":"Prompt too long"}', None, "overflow"),
        ("Sorry, something went wrong. Please retry.", None, "error"),
        ("Error 401: invalid API key", None, "error"),
        ("HTTP 401", -1, "miss"),
        ("Error: I cannot find that vessel.", -1, "miss"),
        ("That information is unavailable.", None, "miss"),
    ],
)
def test_an_error_that_comes_as_text_is_not_scored(server, text, read, outcome):
    server.behave = beyond_the_controls(lambda call: Say(text, read))
    measure(server, retries=0, **ONE)
    assert [(record["outcome"], record["reply"]) for record in trials()] == [(outcome, text)]


def test_a_question_about_an_error_may_be_answered_with_it():
    needle = {"needle": "If its valve sticks, the pump answers 503.", "answer": "503"}
    run = harness.run(lambda prompt: "Error 503: valve stuck", question="Why?", lengths=300, **needle, **ONE)
    assert run.accuracy == 1


@pytest.mark.parametrize("form", ["field", "tags"])
def test_reasoning_alone_is_not_scored(server, form):
    def behave(call):
        answer = reader.perfect(call.prompt)
        return Say(None, reasoning=answer) if form == "field" else Say(f"<think>{answer}</think>")

    server.behave = beyond_the_controls(behave)
    assert (measure(server).complete, outcomes()) == (False, {"error"})


def test_an_incomplete_message_in_a_completed_response_is_not_scored(server):
    def behave(call):
        response = render(call, Say("It is"))
        response["output"][0]["status"] = "incomplete"
        return Raw(200, response)

    server.behave = beyond_the_controls(behave)
    measure(server, "responses", **ONE)
    assert outcomes() == {"error"}


def test_the_line_breaks_that_a_reasoning_parser_leaves_are_no_part_of_the_answer(server):
    row = published_rows.mrcr_row(0)
    published_rows.write("rows.jsonl", [row])
    server.behave = lambda call: Say("\n\n" + row["answer"], reasoning="Hm.")
    assert (
        harness.run(harness.Spec(model="openai:m", base_url=server.url, task="mrcr", data="rows.jsonl")).accuracy == 1
    )
