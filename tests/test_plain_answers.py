"""Each result gives one answer, in plain words, and only advice that someone would take."""

import re
from itertools import cycle
from pathlib import Path
from random import Random

import pytest

import harness
from harness.results import phrases
from harness.stats.intervals import Estimate
from tests import reader
from tests.conftest import ROOT, drawn, measure, trials
from tests.replies import Say, error, perfect
from tests.test_time_and_speed import llama_cpp, with_fields


def said(result):
    return " ".join(result.text.split())


def texts(review):
    return " ".join(found.text for found in review.findings)


def with_a_window(server, window):
    """It refuses a request unless the prompt and the reply's cap both fit."""
    server.pages["/v1/models"] = {"data": [{"id": "test", "owned_by": "vllm", "max_model_len": window}]}
    too_long = error(400, f"This model's maximum context length is {window} tokens.")
    server.behave = lambda call: too_long if call.tokens + call.cap > window else perfect(call)
    return f"--model openai:test --base-url {server.url}"


@pytest.mark.parametrize("flags", ["", "--max-length 4096", "--task facts", "--tokenizer server"])
def test_a_search_leaves_room_in_the_window_for_the_reply(cli, server, flags):
    command = f"limit {with_a_window(server, 4096)} --out run {flags}"
    result = cli(command)
    assert result.code == 0, result.text
    assert {record["outcome"] for record in trials()} == {"hit"}
    assert 3500 < max(record["length"] for record in trials()) < 4096
    assert "the server's window must hold the reply too" in said(result) and "Try longer prompts" not in said(result)
    assert "Nothing was asked" in cli(command).text


@pytest.mark.parametrize("task", ["needle", "facts"])
def test_a_search_takes_the_window_from_a_refusal(cli, server, task):
    command = f"limit {with_a_window(server, 4096)} --max-length 4096 --task {task} --no-report"
    server.pages.clear()
    result = cli(command)
    assert result.code == 0 and "must hold the reply too" in said(result), result.text
    assert cli(command).code == 0


def test_a_search_beyond_the_window_does_not_pass(cli, server):
    assert cli(f"limit {with_a_window(server, 4096)} --max-length 16k --min-accuracy 0.9 --no-report").code == 3


def test_a_search_needs_a_length_where_no_window_is_known(cli):
    result = cli("limit --model sim")
    assert result.code == 2 and "--max-length" in result.err


def test_a_search_says_that_the_server_wants_a_key_and_not_that_it_has_no_window(cli, server):
    server.on_get = lambda path, usual: error(401, "No key")
    result = cli(f"limit --model openai:test --base-url {server.url}")
    assert result.code != 0 and "--api-key-env" in result.err and "--max-length" not in result.err


def test_a_search_ends_early_if_the_model_fails_with_no_filler(cli, server):
    dice = Random(0)
    server.behave = lambda call: perfect(call) if call.tokens > 900 and dice.random() < 0.3 else Say("I do not know.")
    result = cli(f"limit --model openai:test --base-url {server.url} --max-length 8k --out run --no-report")
    assert "the model fails even with no filler" in said(result) and len(trials()) < 60


@pytest.mark.parametrize(("accuracy", "has_a_length"), [(0.6, False), (1, True)])
def test_a_search_does_not_go_on_where_one_missed_control_will_void_its_answer(cli, server, accuracy, has_a_length):
    dice = Random(0)

    def behave(call):
        is_right = dice.random() < accuracy if call.tokens > 900 else len(server.calls) > 1
        return perfect(call) if is_right else Say("I do not know.")

    server.behave = behave
    options = "--max-length 4k --threshold 0.5 --concurrency 1 --out run --json"
    result = cli(f"limit --model openai:test --base-url {server.url} {options}")
    assert (result.json["effective_length"]["estimate"] is not None, len(trials()) < 60) == (has_a_length, True)


def right_three_times_in_five(server):
    turns = cycle([True, False, True, False, True])
    server.behave = lambda call: perfect(call) if call.tokens < 900 or next(turns) else Say("I do not know.")
    return f"limit --model openai:test --base-url {server.url} --max-length 4k --concurrency 1 --out run --no-report"


@pytest.mark.slow
def test_a_search_stops_where_the_shortest_length_sits_at_the_threshold_and_its_advice_works(cli, server):
    search = right_three_times_in_five(server)
    result = cli(f"{search} --threshold 0.6")
    assert (result.code, len(trials()) < 300) == (3, True)
    advised = re.search(r"Give a lower --threshold, such as (0\.\d+)", said(result))[1]
    result = cli(f"{search} --threshold {advised} --json")
    assert (result.code, result.json["effective_length"]["estimate"]) == (0, 4000)


@pytest.mark.slow
def test_a_search_at_the_threshold_goes_on_for_as_many_trials_as_are_given(cli, server):
    result = cli(f"{right_three_times_in_five(server)} --threshold 0.6 --trials 320")
    assert (result.code, len(trials()) >= 320, "too near" in said(result)) == (3, True, False)


def test_a_search_of_the_users_material_ends_with_it(cli):
    result = cli("limit --model sim:floor=1 --task cloze --window 128k --no-report --haystack", ROOT / "haystacks")
    assert result.code == 0 and "since the material ends there" in said(result)


@pytest.mark.parametrize(
    ("window", "advice"), [("131072", "--lengths 8000"), ("5k", "--lengths 4200"), ("2200", "--task")]
)
def test_a_test_that_is_too_easy_goes_longer_first_where_there_is_room(window, advice):
    run = measure(model="sim:floor=1", lengths="1k,2k", window=window)
    assert advice in harness.fit(run).findings[-1].evidence["command"]


def test_few_questions_are_doubted_before_anything_is_spent(cli):
    search = f"limit --model sim --task qa --questions {ROOT / 'examples/questions.csv'} --max-length 1500"
    assert "likely too few" in said(cli(f"{search} --dry-run"))
    assert re.search(r"At [\d,]+ tokens, (\d+ trials cannot tell )?the middle", said(cli(f"{search} --no-report")))


def test_a_zone_names_the_depths_that_it_pools():
    text = texts(harness.fit(measure(depths="curve", lengths="16k", trials=20)))
    assert "at the start (depths 0–8%)" in text and "at the end (depths 92–100%)" in text
    assert "at the start, " in texts(harness.fit(measure(lengths="16k", trials=20, out="few")))


def test_a_small_test_is_not_told_to_ask_thousands():
    found = harness.fit(measure(lengths="32k", trials=4)).findings
    assert any("many times these trials" in each.text for each in found)
    assert not any("trials at each" in each.text or each.kind == "determine_tau" for each in found)


def test_an_interval_does_not_repeat_its_estimate():
    assert phrases.number(Estimate(32000, 32000, None)) == "at least 32,000"
    assert phrases.number(Estimate(32000, 16000, None)) == "32,000 (at least 16,000)"


def test_a_warning_has_the_servers_words_and_none_of_its_json(cli, server):
    too_long = error(400, 'Too "long": the context length is exceeded')
    server.behave = lambda call: too_long if call.tokens > 1500 else perfect(call)
    result = cli(f"run --model openai:test --base-url {server.url} --lengths 1k,2k --trials 1 --no-report")
    assert 'HTTP 400: Too "long": the context length is exceeded' in said(result) and "{" not in result.text
    server.behave = lambda call: error(401, "Bad key")
    refused = cli(f"run --model openai:test --base-url {server.url} --fresh")
    assert "Bad key" in refused.err and "{" not in refused.err


def test_no_model_ranks_first_in_a_tie():
    study = harness.study([{"model": "sim", "label": name} for name in "abc"], lengths="8k", trials=3)
    text = texts(harness.rank(study))
    assert "No model is shown to be the best" in text and "ranks first" not in text


def test_two_runs_get_one_answer_and_a_gain_is_stated():
    old, new = (measure(model=f"sim:floor={floor}", lengths="8k", trials=12, out=str(floor)) for floor in (0.1, 0.8))
    text = texts(harness.rank(old, new))
    assert "INCONCLUSIVE" in text and "Overall, accuracy rose from" in text and "leads every other" not in text


def test_after_a_regression_the_failures_are_the_new_models_and_the_drop_is_drawn():
    def blind_at_4k(prompt):
        answer = reader.perfect(prompt)
        is_lost = 12_000 < len(prompt) < 25_000 and 0.3 < prompt.find(answer) / len(prompt) < 0.7
        return "I do not know." if is_lost else answer

    old = measure(model="sim:floor=0.9", lengths="4k,8k", trials=20, out="old")
    new = measure(model=blind_at_4k, lengths="4k,8k", trials=20, out="new")
    comparison = harness.compare(old, new)
    for review in (comparison, harness.rank(old, new)):
        assert review.findings[-1].evidence["command"].startswith("ucurve show new ")
    [chart] = comparison.charts
    spans = {panel.title: [mark.span for mark in panel.marks] for panel in chart.panels}
    assert spans == {"4,000 tokens": [pytest.approx((0.47, 0.53))], "8,000 tokens": []}


@pytest.mark.slow
def test_a_page_of_several_models_has_one_rule_for_the_effective_length():
    frames = [drawn(lambda *_, at=at: at, [1000, 32000], [0, 0.5, 1], 60, model=str(at)) for at in (0.6, 0.99)]
    page = harness.write_report(*map(harness.fit, frames), out="page").read_text()
    assert "Fails even at the shortest length" in page and "stays above 5" not in page


@pytest.mark.slow
@pytest.mark.parametrize("task", ["needle", "facts"])
def test_a_base_that_is_too_small_is_known_before_its_model_is_unloaded(cli, task):
    run = f"run --model sim --label old --task {task} --lengths 2k --out base"
    assert "before you unload its model" in said(cli(f"{run} --trials 4"))
    size = cli("gate base --dry-run --json").json
    assert not size["is_enough"] and size["flags"] in size["sentence"]
    assert "will do as a gate's base" in said(cli(f"{run} {size['flags']}"))
    assert cli("gate base --model sim --label new --no-report").code == 0
    assert [folder.name for folder in Path().glob("runs/*") if "to-come" in folder.name] == []


def test_a_base_that_scores_nothing_will_not_do():
    size = harness.size_as_a_base(measure(model=lambda prompt: "No idea.", depths="50", trials=60))
    assert not size.is_enough and "no room for a drop" in size.sentence


def test_a_ranking_has_speed_beside_recall(server):
    models = [{"model": "openai:test", "base_url": server.url, "label": label} for label in ("f16", "q8_0", "q4_0")]
    server.behave = with_fields(llama_cpp)
    table = harness.rank(harness.study(models, lengths="1k,2k", trials=1, concurrency=1)).tables[0]
    assert [row[table.header.index("prefill\ntokens/s")] for row in table.rows] == ["500\nat 2k"] * 3
