import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from harness.runner.experiment import Experiment
from harness.store.progress import Progress
from harness.tasks.synthetic.paraphrase import pairs
from tests import reader
from tests.conftest import measure, outcomes, trials

SETTINGS = [
    {"task": "needle", "decoys": 3},
    {"task": "needle", "pack": True},
    {"task": "kv"},
    {"task": "kv", "pack": True, "kv_format": "short"},
    {"task": "multi-needle"},
    {"task": "multi-needle", "multi": "values"},
    {"task": "paraphrase"},
    {"task": "chain", "links": 2},
    {"task": "chain", "links": 5, "moved_link": 3},
    {"task": "aggregate"},
    {"task": "chat"},
    {"task": "chat", "history": "tools"},
]
every_task = pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: "-".join(map(str, setting.values())))
STOP_WORDS = {"a", "an", "the", "in", "of", "on", "to", "at", "for", "from", "has", "is", "been", "not", "by", "who"}


@every_task
@pytest.mark.parametrize(
    "prompt", [{}, {"question_at": "both", "repeat_instruction": True, "system": "Be brief.\n\nVery\nbrief."}]
)
@pytest.mark.slow
def test_reading_the_prompt_gives_the_one_right_answer(setting, prompt):
    experiment = Experiment(harness.Spec(model="sim", lengths="700,2500", trials=12, **setting, **prompt))
    task = experiment.tasks[setting["task"]]
    for point in experiment.plan.points(Progress()):
        trial = task.build(point)
        assert sorted(reader.solve(trial.text).split()) == sorted(trial.truth.answers)
        assert trial.prompt_tokens == experiment.tokenizer.count(trial.text)
        assert 0 <= point.length - trial.prompt_tokens <= (60 if point.task == "kv" else 8)
        assert trial.actual_depth == pytest.approx(point.depth, abs=0.08)
        assert trial.text.count(task.instruction) == 1 + bool(prompt)


@every_task
@pytest.mark.parametrize("cheat", ["echo", "list_everything", "repeat_question"])
@pytest.mark.slow
def test_no_task_is_won_by_a_trick(setting, cheat):
    assert measure(model=f"python:tests.reader:{cheat}", trials=3, **setting).accuracy == 0


def test_paraphrases_share_no_content_word():
    assert len(pairs()) >= 60
    for fact, question in pairs():
        stems = [
            {word[:4] for word in re.findall(r"[a-z]+", text.lower()) if word not in STOP_WORDS}
            for text in (fact, question)
        ]
        assert not stems[0] & stems[1], fact


def test_a_conversation_alternates():
    run = measure(task="chat", trials=8)
    for record in trials():
        roles = [message.role for message in harness.show(run, record["id"]).trial.messages]
        assert roles[0] == roles[-1] == "user"
        assert len(roles) > 20
        assert all(one != other for one, other in pairwise(roles))


def test_several_needles_earn_fractions_and_keep_their_own_results():
    measure(task="multi-needle", trials=6)
    assert any(0 < record["score"] < 1 for record in trials())
    for record in trials():
        assert record["score"] == sum(needle["found"] for needle in record["needles"]) / 4
        assert record["needles"][0]["depth"] == record["actual_depth"]


@pytest.mark.parametrize("name", ["jehly.jsonl", "针.csv"])
def test_the_users_own_needles_in_any_language(name):
    rows = [
        {
            "needle": "Klíč od sklepa má paní Dvořáková.",
            "question": "Kdo má klíč od sklepa?",
            "answers": "Dvořáková|Dvořákové",
        },
        {"needle": "仓库的钥匙在王小明那里。", "question": "仓库的钥匙在谁那里？", "answers": "王小明"},
    ]
    lines = (
        map(json.dumps, rows)
        if name.endswith("l")
        else ["Needle;Question;Answer", *(";".join(r.values()) for r in rows)]
    )
    Path(name).write_text("\n".join(lines), "utf-8-sig")
    Path("polyglot.py").write_text(
        "def read(prompt):\n"
        "    return 'U paní DVOŘÁKOVÉ.' if 'paní' in prompt else '在王小明那里' if '王' in prompt else '?'",
        "utf-8",
    )
    measure(model="python:polyglot:read", needles=name, trials=None)
    assert (len(trials()), outcomes()) == (6, {"hit"})


def test_several_tasks_share_a_run_and_each_has_an_effective_length():
    fitted = harness.fit(measure(task="needle,chain,kv", lengths="500,1k")).to_dict()
    assert [group["task"] for group in fitted["groups"]] == ["chain", "kv", "needle"]
    assert all(group["effective_length"]["estimate"] for group in fitted["groups"])
    assert fitted["chance"]["chain"] == pytest.approx(1 / 3)
