import gzip
import hashlib
import json
from pathlib import Path

import pytest

import harness
from harness.scoring import make_scorer
from harness.tasks.published import liu_files
from tests.conftest import SHARED, needs_shared_data, records, trials
from tests.replies import Say

PROMPTS = "src/lost_in_the_middle/prompts"


@pytest.fixture
def stand_in():
    """Files of our own in the authors' layout."""
    others = [{"title": f"Boat {k}", "text": "It {floats}.", "isgold": False} for k in range(1, 10)]
    examples = [
        {
            "question": f"who owns boat {n}",
            "answers": [f"Skipper{n}"],
            "ctxs": [{"title": "Boat 0", "text": f"It is Skipper{n}'s.", "isgold": True}, *others],
        }
        for n in range(4)
    ]
    files = {
        f"{PROMPTS}/qa.prompt": b"Use these.\r\n\r\n{search_results}\r\n\r\nQ: {question}\r\n",
        f"{PROMPTS}/qa_ordered_randomly.prompt": b"Use these, in no order.\n\n{search_results}\n\nQ: {question}\n",
        f"{PROMPTS}/closedbook_qa.prompt": b"Q: {question}\n",
    }
    for position in (0, 4, 9):
        name = f"qa_data/10_total_documents/nq-open-10_total_documents_gold_at_{position}.jsonl.gz"
        files[name] = gzip.compress("\n".join(map(json.dumps, examples)).encode())
    for name, data in files.items():
        Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
        Path("clone", name).write_bytes(data)
    return files


def shared_rows(name):
    return [json.loads(line) for line in (SHARED / name).read_text().splitlines()]


@needs_shared_data
def test_prompts_are_the_authors_byte_for_byte(cli):
    made = {}
    for experiment, grid in {"qa": "--documents 10", "kv": "--pairs 75 --positions 0,24,49,74"}.items():
        for at in ("end", "both"):
            cli(
                f"liu {experiment} {grid} --question-at {at} --trials 3 --model sim --no-report"
                f" --out {experiment}{at} --data",
                SHARED / "liu",
            )
            for r in records(experiment + at).values():
                place = r["condition"] if r["depth"] is None else (round(r["depth"] * (r["length"] - 1)), at == "both")
                made[experiment, place, r["item"]] = r["prompt_sha256"]
    expected = shared_rows("liu-prompts.jsonl")
    assert len(expected) == 48
    for row in expected:
        assert (
            made[row["task"], row.get("setting") or (row["position"], row["query_aware"]), row["item"]] == row["sha256"]
        )


@needs_shared_data
def test_scores_are_the_authors():
    rows = shared_rows("liu-scores.jsonl")
    assert len(rows) == 96
    scorer = make_scorer("liu", harness.Spec(model="sim"))
    assert [any(scorer.matches(r["reply"], a) for a in r["answers"]) for r in rows] == [r["score"] == 1 for r in rows]


def test_a_run_has_baselines_both_scores_and_its_differences_from_the_paper(stand_in, server, cli):
    server.behave = lambda call: Say(f"Sure!\nSkipper{call.prompt[-1]}")
    result = cli(
        f"liu qa --model openai:m --base-url {server.url} --data clone --documents 10 --max-output-tokens 500 --out run"
    )
    assert (result.code, len([r for r in records().values() if not r["prompt_of"]])) == (0, 4 * 5)
    assert {(r["score"], r["match_score"]) for r in trials()} == {(0, 1)}
    prompt = harness.show("run", "liu-qa-10-d100-2").trial.text
    assert prompt.startswith("Use these.\n\nDocument [1](Title: Boat 1) It {floats}.\nDocument [2]")
    assert prompt.endswith("Document [10](Title: Boat 0) It is Skipper2's.\n\nQ: who owns boat 2")
    page = Path("run/report.html").read_text()
    assert all(
        words in page for words in ("fewer questions", "output cap of 500", "not the authors", "closed-book", "Oracle")
    )
    assert Path("run/liu.png").exists()


def test_shuffled_distractors_leave_the_gold_in_place(stand_in, cli):
    cli("liu qa --model sim --data clone --documents 10 --positions 3 --shuffle-distractors --no-report --out run")
    lines = harness.show("run", trials()[0]["id"]).trial.text.splitlines()[2:12]
    titles = [int(line.partition("Boat ")[2][0]) for line in lines]
    assert titles[3] == 0
    assert sorted(titles) == list(range(10)) != [0, *titles[:3], *titles[4:]]


def test_files_are_fetched_checked_and_cached(stand_in, server, cli, monkeypatch):
    stand_in = {
        name: data.replace(b"\r\n", b"\n") if name.endswith("prompt") else data for name, data in stand_in.items()
    }
    sums = {name: hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() for name, data in stand_in.items()}
    monkeypatch.setattr(liu_files, "checksums", lambda: sums)
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    command = f"liu qa --model sim --documents 10 --no-report --data-url {server.root}"
    assert "Cannot download" in cli(command).err
    server.pages = {f"/{name}": data + b" " for name, data in stand_in.items()}
    assert "checksum" in cli(command).err
    assert not Path("cache").exists()
    server.pages = {f"/{name}": data for name, data in stand_in.items()}
    assert cli(command).code == 0
    server.gets.clear()
    assert (cli(command).code, server.gets) == (0, [])
