import asyncio
import json
import re
import sys
from difflib import SequenceMatcher
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

import harness
from harness.inputs.rows import as_a_list
from harness.scoring import make_scorer
from harness.stats.intervals import wilson
from harness.stats.means import Paired
from tests.calls import count
from tests.conftest import SHARED, needs_shared_data, records
from tests.published_rows import as_in_nemo_skills, graph_row, mrcr_row, recall_the_poem, ruler_row, write
from tests.replies import Say, error


def graded(scorer, reply, answers, question=""):
    return asyncio.run(make_scorer(scorer, harness.Spec(model="sim")).score(question, answers, reply))


def rows_of(folder="run"):
    return [record for record in records(folder).values() if not record["condition"].startswith("control-")]


def ratio(first, second):
    return SequenceMatcher(None, first, second).ratio()


def ruler_folder(tasks, lengths=(1024,), rows=4):
    for length in lengths:
        for task, outputs in tasks.items():
            write(
                f"ruler/{length}/data/{task}/validation.jsonl",
                [ruler_row(f"{task}{n}", outputs, length) for n in range(rows)],
            )


@pytest.mark.parametrize(
    ("scorer", "reply", "score"),
    [
        ("mrcr", "KEYtide and diet", 1),
        ("mrcr", "KEYdiet and tide", ratio("diet and tide", "tide and diet")),
        ("mrcr", " KEYtide and diet", 0),
        ("mrcr-v2", "Here: KEY no. KEY  tide and diet\n", 1),
        ("mrcr-v2", "KEY diet", ratio("tide and diet", "diet")),
        ("mrcr-v2", "tide and diet", 0),
    ],
)
def test_the_graders_of_mrcr(scorer, reply, score):
    assert graded(scorer, reply, ["KEYtide and diet"], question="KEY") == pytest.approx(score)


def test_mrcrs_ratio_is_difflibs_on_long_texts_too():
    answer, reply = (json.loads(mrcr_row(seed, turns=40)["prompt"]) for seed in (0, 1))
    answer, reply = (" ".join(message["content"] for message in messages) for messages in (answer, reply))
    assert graded("mrcr", "K" + reply, ["K" + answer], "K") == ratio(reply, answer) != ratio(answer, reply)


@pytest.mark.parametrize(
    ("reply", "nodes", "score"),
    [
        ("So.\nFinal Answer: [a, b]\n", "ab", 1),
        ("Final Answer: [a,a, c]", "ab", 0.5),
        ("Final Answer: []", "", 1),
        ("Final Answer: []", "a", 0),
        ("Final Answer: [a]", "", 0),
        ("Final Answer: [a]\nI hope that helps.", "a", 0),
        ("[a]", "a", 0),
        ("Nothing.", "", 0),
    ],
)
def test_the_grader_of_graphwalks(reply, nodes, score):
    assert graded("graphwalks", reply, list(nodes)) == score


@needs_shared_data
def test_real_graphwalks_replies_get_their_stored_scores():
    rows = [json.loads(line) for line in (SHARED / "graphwalks/rows.jsonl").read_text().splitlines()]
    replies = {row["prompt"]: row["reply"] for row in rows}
    harness.run(lambda prompt: replies.get(prompt, "OK"), task="graphwalks", data=SHARED / "graphwalks", out="run")
    assert {record["reply"]: record["score"] for record in rows_of()} == pytest.approx(
        {r["reply"]: r["f1"] for r in rows}
    )


@pytest.mark.slow
@pytest.mark.parametrize(("task", "row"), [("mrcr", mrcr_row), ("graphwalks", graph_row)])
def test_every_kind_of_file_gives_the_same_trials(task, row):
    rows = [row(seed) for seed in range(12)]
    asked = []
    for name, order in (("rows.jsonl", 1), ("rows.csv", 1), ("folder/rows.parquet", -1)):
        write(name, rows[::order])
        harness.run(harness.Spec(model="sim", task=task, data=name.partition("/")[0], out=f"run-{len(asked)}"))
        asked.append({r["id"]: (r["prompt_sha256"], r["expected"]) for r in rows_of(f"run-{len(asked)}")})
    assert (len(asked[0]), asked[1], asked[2]) == (12, asked[0], asked[0])


@pytest.mark.slow
def test_mrcr_sends_the_rows_messages_and_gives_the_curve_by_depth(server, cli):
    def forget_the_middle(call):
        reply, depth = recall_the_poem(call.prompt)
        return Say("No." if 0.2 < depth < 0.7 else reply)

    rows = [mrcr_row(seed, turns=30) for seed in range(200)]
    server.behave = forget_the_middle
    result = cli(
        f"run --model openai:m --base-url {server.url} --task mrcr --out run --json --data", write("m.jsonl", rows)
    )
    sent = [call.body["messages"] for call in server.calls if len(call.body["messages"]) > 1]
    assert sorted(map(json.dumps, sent)) == sorted(row["prompt"] for row in rows)
    (headline,), (curve,) = result.json["scorecard"]["headlines"], result.json["curves"]
    assert headline["score"]["estimate"] == pytest.approx(np.mean([record["score"] for record in rows_of()]))
    assert (curve["shape"], curve["trials"], result.json["warnings"]) == ("u", 200, [])
    assert "MRCR, 2-needles, at 8,192 tokens: " in result.err and "sample" not in result.err
    assert list(Path("run").glob("curves*.png"))


def test_deepminds_rows_get_deepminds_grader():
    row = {"queries": "A tale of two.\nAn ode to one.\nRepeat the ode.", "answer": "0123456789abAn ode to one."}
    write("v2.csv", [row | {"context_len": 20_000, "num_relevant": 8}])
    run = harness.run(lambda prompt: "Sure: 0123456789ab An ode to one.", task="mrcr", data="v2.csv", out="run")
    assert (run.accuracy, rows_of()[0]["id"]) == (1, "mrcr-8-needles-32768-0")
    assert harness.fit(run).scorecard.grader == "DeepMind's grader"
    harness.rescore(run, "mrcr")
    assert "by the scorer mrcr." in harness.fit(run).scorecard.findings[0].text


@pytest.mark.slow
def test_a_sample_says_so_extends_and_weighs_the_bins_as_the_whole_set_would():
    rows = [mrcr_row(seed) for seed in range(9)] + [mrcr_row(seed, turns=400) for seed in range(3)]
    write("m.jsonl", [*rows, mrcr_row(0, needles=4)])

    def only_short(prompt):
        return recall_the_poem(prompt)[0] if len(prompt) < 5000 else "No."

    options = {"task": "mrcr", "data": "m.jsonl", "mrcr_needles": 2, "out": "run"}
    fit = harness.fit(harness.run(only_short, trials=2, **options))
    assert fit.scorecard.headlines[0].score.estimate == pytest.approx(9 / 12)
    assert "it is a sample, of 4 of the 12 rows" in fit.scorecard.departures
    assert harness.run(only_short, **options).asked == 8
    short = harness.fit(harness.run(only_short, **options | {"lengths": "8k", "out": "short"}))
    assert "the bins that end at 16,384 are left out" in short.scorecard.departures


@pytest.mark.slow
@pytest.mark.parametrize("batch", [False, True])
def test_rulers_caps_credit_and_mean_over_tasks(server, batch):
    ruler_folder({"niah_single_1": 1, "vt": 4, "qa_1": 2})
    server.behave = lambda call: Say(
        "".join(re.findall(r"Remember (\w+)", call.prompt)[:1]).upper() + " …", capped=True
    )
    run = harness.run(
        harness.Spec(model="openai:m", base_url=server.url, task="ruler", data="ruler", batch=batch, out="run")
    )
    assert {(r["condition"], r["sent"]["max_tokens"], r["score"]) for r in rows_of()} == {
        ("niah_single_1", 128, 1),
        ("vt", 30, 0.25),
        ("qa_1", 32, 1),
    }
    assert sum(call.prompt.endswith("remembered? It was") for call in server.calls) == 12
    card = harness.fit(run).scorecard
    assert card.headlines[0].score.estimate == pytest.approx(0.75)
    assert "the mean is over 3 of its 13 tasks" in card.departures
    assert "RULER by length" in harness.write_report(harness.fit(run), out=run).read_text()


@pytest.mark.slow
def test_a_cut_or_refused_row_is_unscored_and_the_other_harnesses_figure_is_beside_ours(server, cli):
    ruler_folder({"niah_single_1": 1}, lengths=(1024, 2048, 4096), rows=40)
    first = ruler_row("niah_single_10", 1, 1024)["input"]

    def cut_at_3000(call):
        reply = Say(" ".join(re.findall(r"Code\d+", call.prompt)) or "OK", read=min(3000, count(call.prompt) + 7))
        return error(400, "No.") if call.prompt.startswith(first) else reply

    server.behave = cut_at_3000
    result = cli(f"run --model openai:m --base-url {server.url} --task ruler --data ruler --out run --json")
    figures = [
        (f["score"]["estimate"], f["score_with_unscored_as_zero"]) for f in result.json["scorecard"]["headlines"]
    ]
    assert (result.code, figures) == (3, [(1, 0.975), (1, 1), (None, 0)])
    assert result.json["levels"][0]["effective_length"] == {"estimate": 2048, "low": 2048, "high": None}
    assert "stays above 85.6%" in result.err


@pytest.mark.slow
def test_studies_compare_and_gate_take_them(cli):
    write("g.jsonl", [graph_row(seed, operation) for seed in range(80) for operation in ("bfs", "parents")])
    models = "--model sim:floor=1 --model sim:floor=0 --task graphwalks --data g.jsonl"
    ranking = cli(f"run {models} --out study --json").json["ranking"]
    assert [(row["model"], row["tied_with"]) for row in ranking] == [("sim:floor=1", []), ("sim:floor=0", [])]
    assert cli("compare study/sim-floor-1 study/sim-floor-0").code == 1
    gated = cli(f"gate {models} --out gate --json")
    assert (gated.code, gated.json["asked"] < 120) == (1, True)
    assert cli("gate study/sim-floor-1 --model sim:floor=1,seed=1 --no-report").code == 0
    assert cli("show study/sim-floor-0 --outcome miss --export misses").code == 0


def departures(server, protocol, data):
    server.behave = lambda call: Say("OK")
    spec = harness.Spec(model=f"{protocol}:m", base_url=server.url, task="ruler", data=data, trials=1)
    return " ".join(harness.fit(harness.run(spec)).scorecard.departures)


@pytest.mark.parametrize(
    "template",
    [
        "[INST] {} [/INST]",
        "A chat between a curious user and an artificial intelligence assistant. USER: {} ASSISTANT:",
        "You are a helpful assistant. USER: {} ASSISTANT: ",
        "<BOS_TOKEN><|START_OF_TURN_TOKEN|><|USER_TOKEN|>{}<|END_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
        "User: hi\n\nAssistant: Hi.\n\nUser: {}\n\nAssistant:",
        "<SPECIAL_10>System\n\n<SPECIAL_11>User\n{}\n<SPECIAL_11>Assistant\n",
        "<|bom|><|system|> <|eom|>{}<|eom|>",
        "<｜User｜>{}<｜Assistant｜>",
    ],
)
def test_a_template_in_rulers_rows_is_a_departure_on_a_chat_route(server, template):
    row = ruler_row(0, 1, 300)
    data = write("vt.jsonl", [row | {"input": template.format(row["input"])}])
    assert "chat template" in departures(server, "openai", data)
    assert "chat template" not in departures(server, "completions", data)


def test_recognising_a_template_leaves_the_digests_of_the_second_release():
    row = {"input": "You are a helpful assistant. USER: Say A. ASSISTANT: ", "outputs": ["A"], "length": 1000}
    harness.run(harness.Spec(model="sim", task="ruler", data=write("vt.jsonl", [row]), out="run"))
    assert json.loads(Path("run/run.json").read_text())["digests"]["the rows of vt at 1,024"].startswith("1f4735f81a2c")


@pytest.mark.parametrize(
    ("ending", "prefix", "is_moved"),
    [
        ("", " It was", True),
        (" The special magic number for a-b mentioned in the provided text is", "", True),
        (" Answer: The top 10 words that appear most often in the list are: ", "", True),
        ("", "", False),
    ],
)
def test_rulers_answer_prefix_in_the_users_turn_is_a_departure(server, ending, prefix, is_moved):
    row = ruler_row(0, 1, 300)
    data = write("vt.jsonl", [row | {"input": row["input"] + ending, "answer_prefix": prefix}])
    on_a_chat_route = departures(server, "openai", data)
    assert ("answer prefix" in on_a_chat_route, "chat template" in on_a_chat_route) == (is_moved, False)
    assert "answer prefix" not in departures(server, "completions", data)


@pytest.mark.parametrize(
    ("setup", "length"), [("llama_3k", 3072), ("llama-3.1-8b_3000", 3000), ("phi-128k", 4096), ("mine", 4096)]
)
def test_the_rows_of_nemo_skills_give_rulers_prompts(setup, length):
    rows = [ruler_row(seed, 1, 2900) for seed in range(3)]
    write(f"{setup}/niah_single_1/test.jsonl", map(as_in_nemo_skills, rows))
    write(f"rulers/{length}/data/niah_single_1/validation.jsonl", rows)
    asked = []
    for data in (setup, "rulers"):
        harness.run(harness.Spec(model="sim", task="ruler", data=data, out=f"run-{data}"))
        asked.append({row["id"]: (row["prompt_sha256"], row["expected"]) for row in rows_of(f"run-{data}")})
    assert (len(asked[0]), asked[0]) == (3, asked[1])


def test_a_reply_in_the_results_of_nemo_skills_is_never_sent_as_a_prefix(cli):
    row = as_in_nemo_skills(ruler_row(0, 1, 300)) | {"generation": "The answer.", "is_correct": True}
    result = cli("run --model sim --task ruler --data", write("vt/output.jsonl", [row]))
    assert (result.code, "it is a result" in result.err) == (2, True)


def test_graphwalks_says_that_it_forgives_a_trailing_newline():
    row = graph_row(0)
    reply = f"Final Answer: [{', '.join(row['answer_nodes'])}]\n"
    run = harness.run(lambda prompt: reply, task="graphwalks", data=write("g.jsonl", [row]), out="run")
    assert (run.accuracy, "trailing newline" in harness.fit(run).scorecard.findings[-1].text) == (1, True)


def test_other_rows_get_another_folder_and_the_same_rows_resume():
    files = [write(name, [graph_row(seed)]) for name, seed in (("a.jsonl", 0), ("b.jsonl", 1), ("a.csv", 0))]
    first, other, again = (harness.run(harness.Spec(model="sim", task="graphwalks", data=file)) for file in files)
    assert (first.path != other.path, again.path, again.asked) == (True, first.path, 0)


def test_a_files_rows_have_its_folders_length_and_count_once():
    rows = [ruler_row(0, 1, 300) | {"length": length} for length in (980, 4100)]
    write("ruler/4096/data/qa_2/validation.jsonl", [rows[0], rows[1] | {"outputs": ["other"]}])
    write("ruler/4096/data/qa_2/validation.csv", rows[:1])
    harness.run(harness.Spec(model="sim", task="ruler", data="ruler", out="run"))
    assert [record["length"] for record in rows_of()] == [4096, 4096]


@pytest.mark.parametrize("prompt", ["", "half of a pair: \ud83d"], ids=["empty", "broken"])
def test_a_prompt_that_cannot_be_sent_is_named(cli, prompt):
    result = cli(
        "run --model sim --task graphwalks --data", write("g.jsonl", [graph_row(0), graph_row(1) | {"prompt": prompt}])
    )
    assert (result.code, "Row 2 of g.jsonl" in result.err) == (2, True)


def test_a_field_that_is_null_counts_as_missing(cli):
    result = cli("run --model sim --task graphwalks --data", write("g.jsonl", [{"prompt": None, "answer_nodes": []}]))
    assert "has no 'prompt'. It has: answer_nodes." in result.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ruler", "needs --data"),
        ("mrcr --data g.jsonl", "Row 1 of g.jsonl is not in this set's format"),
        ("ruler --data g.jsonl", "Row 1 of g.jsonl has no 'input'"),
        ("graphwalks --data missing.jsonl", "Cannot read missing.jsonl"),
        ("graphwalks --data g.jsonl --operation bfs", "They have: parents"),
        ("graphwalks --data g.jsonl --lengths 50k", "They have: 8192"),
        ("graphwalks --data g.jsonl --question-at both", "cannot be reworded"),
        ("graphwalks --data g.parquet", "pip install 'ucurve[parquet]'"),
    ],
)
def test_bad_input_is_named(cli, monkeypatch, options, cause):
    write("g.jsonl", [graph_row(0)])
    Path("g.parquet").write_text("PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    result = cli(f"run --model sim --task {options}")
    assert (result.code, cause in result.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(0.2, 0.2), (2, 5), (8, 0.3)])
def test_intervals_cover_scores_that_are_fractions(shape):
    rng, truth, covered = Random(0), shape[0] / sum(shape), []
    for _ in range(300):
        scores = pd.Series([rng.betavariate(*shape) for _ in range(25)])
        mean = wilson(scores.mean(), 25)
        drop = Paired.of(0.8 * scores - [rng.betavariate(*shape) for _ in scores], scores.index.to_series()).interval()
        covered.append([mean.low <= truth <= mean.high, drop.low <= -0.2 * truth <= drop.high])
    assert np.mean(covered, axis=0).min() >= 0.94


def test_a_list_that_numpy_printed_is_read_whatever_its_quotes():
    assert as_a_list("""["O'Neil" 'Smith']""") == ["O'Neil", "Smith"]
    assert as_a_list("['a', ' ', 'b']") == ["a", " ", "b"]
