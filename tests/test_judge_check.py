"""A judge that takes a wrong answer on the right subject for a right one is not trusted."""

import json
import re
from pathlib import Path

import pytest

from harness.core.trial import AnswerKey
from harness.scoring.judge_check import cases_for
from tests.replies import Say

GOODS = [f"{colour} {thing}" for colour in ("red", "blue", "grey", "pale") for thing in ("rope", "salt", "tea", "wool")]
ANSWERS = [*GOODS, *(f"dried {goods}" for goods in GOODS), "1519", "Terry Richardson", "Yes"]
LENIENCIES = {
    "a changed number": lambda reference, reply: reference[:3] == reply[:3] == "151",
    "a changed name": lambda reference, reply: reference[:5] == reply[:5] == "Terry",
    "yes and no swapped": lambda reference, reply: {reference, reply} == {"Yes", "No"},
}


def run_judged_by(accepts, server, cli):
    def behave(call):
        reference, reply = map(json.loads, re.findall(r'^(?:Reference|Answer to mark): (".*")$', call.prompt, re.M))
        return Say("Yes" if reference == reply or accepts(reference, reply) else "No")

    server.behave = behave
    rows = [{"question": f"Of ship {n}?", "answer": text, "passage": f"{text}."} for n, text in enumerate(ANSWERS)]
    Path("q.json").write_text(json.dumps(rows))
    judge = f"--scorer judge --judge openai:judge --judge-base-url {server.url}"
    return cli(f"run --model sim --task qa --questions q.json --documents 2 --depths 0 {judge} --no-report --out run")


@pytest.mark.parametrize("change", LENIENCIES)
def test_a_judge_that_overlooks_one_kind_of_change_fails_however_few_questions_have_it(server, cli, change):
    result = run_judged_by(LENIENCIES[change], server, cli)
    assert (result.code, f"0 of 1 with {change}" in result.err) == (3, True)


def test_an_exact_judge_passes(server, cli):
    assert run_judged_by(lambda reference, reply: False, server, cli).code == 0
    stored = json.loads(Path("run/run.json").read_text())["judge_check"]["near_misses"]
    assert {near["kind"]: near["rejected"] for near in stored} == dict.fromkeys(LENIENCIES, 1)


@pytest.mark.parametrize(
    ("answers", "near_miss"),
    [
        (["1519"], "1517"),
        (["$1,200.50"], "$1,400.50"),
        (["Pier 4 has 12 cranes."], "Pier 4 has 14 cranes."),
        (["four knots", "4 knots"], "two knots"),
        (["No, only by post."], "Yes"),
        (["It is run by Anna Lindqvist."], "It is run by Anna Halvorsen."),
        (["1519", "1517"], None),
        (["Send it back"], None),
        (["No limit"], None),
    ],
)
def test_a_near_miss_is_surely_wrong(answers, near_miss):
    cases = cases_for([AnswerKey("What of Pier 4?", tuple(answers))])
    assert next((case.reply for case in cases if case.change), None) == near_miss
