"""An option that would have no effect is refused, whichever part it is given to."""

import json
from itertools import islice
from pathlib import Path

import pytest

import harness
from harness.runner.experiment import Experiment
from harness.spec import catalogue, flag
from harness.spec.spec import unused_options
from haystacks.prose import Prose
from tests import published_rows
from tests.conftest import measure
from tests.golden import c97adb2_cases

QUESTIONS = {"questions": "questions.csv", "documents": 7}
# What each task needs in order to run at all. The others run on a short length.
NEEDS = {
    "qa": QUESTIONS,
    "rag": QUESTIONS,
    "agent": {"lengths": 2000},
    "cloze": {"haystack": "minutes.txt", "lengths": 1000},
    "liu-qa": {"data": "clone", "documents": 10},
    "liu-kv": {"data": "clone", "pairs": 75},
    "mrcr": {"data": "mrcr.jsonl"},
    "graphwalks": {"data": "graphs.jsonl"},
    "ruler": {"data": "ruler-data"},
}
OTHER_VALUES = {
    "lengths": 4096,
    "depths": 30,
    "positions": 1,
    "pairs": 9,
    "documents": 3,
    "pack": True,
    "decoys": 7,
    "haystack": "noise",
    "haystacks": 2,
    "fact_spacing": 50,
    "fact_kinds": 2,
    "tools": 5,
    "stale_values": 1,
    "needle": "It is {value}.",
    "question": "Which?",
    "answer": "Zed",
    "needles": "needles.csv",
    "kv_format": "short",
    "needle_count": 2,
    "multi": "values",
    "links": 4,
    "moved_link": 2,
    "history": "tools",
    "turn_sentences": 3,
    "shuffle_distractors": True,
    "questions": "others.csv",
    "corpus": "filler.txt",
    "reranker": "helpers:rerank",
    "keep": 1,
    "compress": True,
    "keep_tokens": 20,
    "compressor": "helpers:compress",
    "data": "missing",
    "data_url": "http://127.0.0.1:9",
    "mrcr_needles": 4,
    "operation": "bfs",
    "ruler_tasks": "vt",
    "system": "Be brief.",
    "question_at": "both",
    "repeat_instruction": True,
    "min_oracle": 0.5,
    "question_order": "file",
}
HELPERS = "rerank = lambda question, texts: list(map(len, texts))\ncompress = lambda question, texts: texts[0]"


def prompts_of(**options):
    experiment = Experiment(harness.Spec(model="sim", trials=1, **options))
    return [experiment.build(point).text for family in experiment.plan.families() for point in family]


def test_every_option_of_a_task_has_a_value_to_try():
    assert catalogue.options_of_parts(list(catalogue.TASK.built_in_parts())).keys() <= OTHER_VALUES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("task", sorted(catalogue.TASKS.keys() - {"check"}))  # No other command takes that one.
def test_an_option_changes_a_tasks_prompts_or_is_refused(task):
    c97adb2_cases.lay_out_inputs()
    published_rows.write("mrcr.jsonl", [published_rows.mrcr_row(0, needles=needles) for needles in (2, 4)])
    published_rows.write("graphs.jsonl", [published_rows.graph_row(0, operation) for operation in ("bfs", "parents")])
    Path("others.csv").write_text(Path("questions.csv").read_text().replace("?", " today?"))
    Path("filler.txt").write_text("The Harrow Point ferry does make a last crossing, which is when it does. " * 40)
    Path("minutes.txt").write_text("".join(islice(Prose(0).blocks(0), 30)))
    Path("helpers.py").write_text(HELPERS)
    usual = {"task": task} | NEEDS.get(task, {"lengths": 700})
    prompts = prompts_of(**usual)
    without_effect = []
    for name, value in OTHER_VALUES.items():
        try:
            harness.forecast(harness.Spec(model="sim", trials=1, **usual | {name: value}))
        except harness.InputError:
            continue
        if prompts_of(**usual | {name: value}) == prompts:
            without_effect.append(name)
    assert without_effect == (["min_oracle"] if "questions" in usual else [])  # That one decides whether to go on.


def test_a_task_with_its_own_filler_takes_no_haystack(cli):
    result = cli("run --model sim --task aggregate --haystack missing.jsonl")
    assert (result.code, "--haystack" in result.err, Path("runs").exists()) == (2, True, False)


SETTINGS = {
    "base_url": "http://127.0.0.1:9",
    "api_key_env": "KEY",
    "header": "A=B",
    "stream": True,
    "cache_marks": "on",
    "attention": True,
    "cure": "calibrate",
    "sort_rounds": 2,
    "judge": "sim",
    "judge_price": "1,1",
    "judge_base_url": "http://127.0.0.1:9",
    "judge_api_key_env": "KEY",
    "judge_max_output_tokens": 9,
    "trust_judge": True,
    "min_length": 500,
    "max_length": 2000,
    "precision": 0.5,
    "margin": 3,
    "conditions": "cached",
}


@pytest.mark.parametrize("kind", [catalogue.PROVIDER, catalogue.SCORER, catalogue.PLAN], ids=lambda kind: kind.noun)
def test_no_part_takes_the_options_of_another(kind):
    of_any = catalogue.options_of_parts(list(kind.built_in_parts())).keys() - {"chunk_tokens"}
    for key, part in zip(kind.built_in, kind.built_in_parts(), strict=True):
        if key == "gate":  # No spec names it.
            continue
        chosen = {"model": "sim", kind.noun: f"{key}:m" if kind is catalogue.PROVIDER else key}
        chosen |= {"max_length": 2000} if key == "search" else {}
        chosen |= {"task": "check"} if key == "check" else {}
        for name in of_any - part.declared_options().keys() - {"max_length"}:
            cause = unused_options(harness.Spec(**chosen, **{name: SETTINGS[name]}))[name]
            assert cause.startswith(f"{flag(name)} does not apply")


@pytest.mark.parametrize(
    "options",
    [
        {"param": "top_p=0.5"},
        {"stream": True},
        {"precision": 0.5},
        {"max_length": 4000, "lengths": 2000},
        {"task": "kv", "pairs": 9, "positions": 1, "depths": 50},
        {"scorer": "judge", "judge": "sim", "judge_base_url": "http://127.0.0.1:9"},
    ],
)
def test_nothing_is_run_with_one(options):
    with pytest.raises(harness.InputError, match=r"does not apply|not both"):
        harness.run(harness.Spec(model="sim", **options))
    assert not Path("runs").exists()


def test_an_option_for_all_the_models_of_a_study_need_only_apply_to_some(server):
    study = harness.study(["sim", {"model": "openai:m", "base_url": server.url}], stream=True, lengths=300, trials=1)
    assert (study.complete, server.calls[0].body["stream"]) == (True, True)


def test_a_folder_that_was_made_with_one_still_opens_and_can_be_repeated():
    measure(task="chat")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["spec"]["haystack"] = "missing.jsonl"
    Path("run/run.json").write_text(json.dumps(manifest))
    assert harness.show("run", "chat-1000-d50-0").problem is None
    assert harness.run(harness.like("run", out="run")).asked == 0
