"""The corpus holds a copy of the sheet, or lacks the answers to some of its questions."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from benchmarks import questions as benchmark
from tests.conftest import SHARED, needs_shared_data, records, spoilers
from tests.documents import write_docx, write_pdf

PORTS = ["Aldrin", "Borvex", "Cintra", "Dolmen", "Elgard", "Fennic", "Gorsel", "Halvic", "Čistrem"]
CRANES = {port: 3 + number % 4 for number, port in enumerate(PORTS)}
ROWS = [(f"How many cranes does the port of {port} have?", str(cranes)) for port, cranes in CRANES.items()]
SHEET = pd.DataFrame(ROWS, columns=["question", "answer"])
OWN = "--task qa --questions questions.csv --corpus docs"
GRID = f"{OWN} --documents 3 --depths 0,100"
LOST = PORTS[::3]


@pytest.fixture(autouse=True)
def ports(isolated):
    Path("docs").mkdir()
    SHEET.to_csv("questions.csv", index=False)
    for port, cranes in CRANES.items():
        Path(f"docs/{port}.txt").write_text(f"The port of {port} unloads its ships with {cranes} cranes.")
    for number in range(12):
        Path(f"docs/weather-{number}.txt").write_text(f"It rained on day {number + 20}, and then the sun came out.")


def reader(prompt):
    port = re.findall(r"the port of (\w+) have", prompt)[-1]
    found = re.search(rf"{port} unloads its ships with (\d+)", prompt)
    return found[1] if found else "I do not know."


def lose(ports):
    for port in ports:
        Path(f"docs/{port}.txt").unlink()
        write_pdf(f"docs/{port}.pdf", "")


def lines(form):
    return "\n".join(form.format(*row) for row in ROWS)


COPIES = {
    "questions - Copy.csv": lambda path: shutil.copy("questions.csv", path),
    "one tab.tsv": lambda path: SHEET[:3].to_csv(path, sep="\t", encoding="utf-16"),
    "results.csv": lambda path: SHEET.assign(reply="The model went on about ships and harbours.").to_csv(path),
    "book.xlsx": SHEET.to_excel,
    "by column.json": SHEET.to_json,
    "rows.jsonl": lambda path: SHEET.to_json(path, orient="records", lines=True),
    "page.html": SHEET.to_html,
    "notes.md": lambda path: path.write_text("# Our test questions\n\n" + lines("| {} | {} |")),
    "print.pdf": lambda path: write_pdf(path, " ".join(map(" ".join, ROWS[:2]))),
    "cut off.pdf": lambda path: write_pdf(path, " ".join(f"{text[:24]} {answer}" for text, answer in ROWS[:3])),
    "list.docx": lambda path: write_docx(path, lines("Q: {} A: {}")),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_of_the_sheet_is_skipped_and_named(cli, name):
    COPIES[name](Path("docs", name))
    result = cli(f"run --model sim {OWN} --lengths 1k --dry-run")
    assert f"Skipped (it holds the questions and their answers): docs/{name}" in result.out


def test_the_sheet_is_skipped_where_its_questions_have_their_passages(cli):
    SHEET.assign(passage=[f"{port} has {cranes}." for port, cranes in CRANES.items()]).to_csv("docs/q.csv")
    cli("rag --model sim --questions docs/q.csv --corpus docs --documents 5 --no-report --out run")
    assert harness.show("run", "rag-relevance-5-0").trial.text.count("How many cranes") == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("faq.md", lines("## {}\n\nIt has {}, which stand on the north quay.")),
        ("faq.csv", "question,answer\n" + lines("{},It has {} that stand on the north quay.")),
        ("cranes.csv", "port,cranes\n" + "\n".join(f"{port},{cranes}" for port, cranes in CRANES.items())),
    ],
    ids=["FAQ", "FAQ as a table", "table of facts"],
)
def test_a_document_that_answers_the_questions_is_read(cli, name, text):
    Path("docs", name).write_text(text)
    result = cli(f"run --model sim {OWN} --lengths 1k --dry-run")
    assert (result.code, "Skipped" in result.text) == (0, False)


def test_a_document_that_is_the_passage_of_its_questions_is_read(cli):
    passage = "The port of Aldrin has 3 cranes. The port of Borvex has 4 cranes."
    Path("docs/both.txt").write_text(passage)
    rows = [{"question": f"The port of {port} has what?", "answer": CRANES[port], "passage": passage} for port in PORTS]
    Path("q.json").write_text(json.dumps(rows[:2]))
    result = cli("run --model sim --task qa --questions q.json --corpus docs --lengths 1k --dry-run")
    assert (result.code, "Skipped" in result.text) == (0, False)


def test_a_dry_run_says_that_questions_are_left_out(cli):
    lose(LOST)
    assert "for 3 of 9 questions" in cli(f"run --model sim {OWN} --lengths 1k --dry-run").err


@pytest.mark.parametrize("size", [{"lengths": 400}, {"documents": 3}])
def test_a_question_without_evidence_is_named_and_not_asked(size):
    lose(LOST)
    run = harness.run(reader, task="qa", questions="questions.csv", corpus="docs", depths="0,100", out="run", **size)
    assert {record["item"] for record in records().values()} == {1, 2, 4, 5, 7, 8}
    fit = harness.fit(run)
    assert (fit.questions.accuracy.estimate, fit.health.complete) == (1, True)
    (remark,) = (text for text in fit.health.warnings if "No evidence was found" in text)
    assert [port for port in PORTS if port in remark] == LOST


def test_a_search_leaves_it_out_too():
    lose(LOST)
    options = {"questions": "questions.csv", "corpus": "docs", "min_length": 300, "max_length": 600, "out": "run"}
    harness.run(reader, task="qa", **options)
    assert {record["item"] for record in records().values()} == {1, 2, 4, 5, 7, 8}


@pytest.mark.parametrize(
    "sides", [f"--model sim:floor=1 --model sim:floor=1,seed=1 {GRID}", "base --model sim:floor=1"]
)
def test_a_gate_pairs_all_the_other_questions(cli, sides):
    lose(LOST)
    cli(f"run --model sim:floor=1,seed=2 {GRID} --no-report --out base")
    result = cli(f"gate {sides} --no-report --json")
    assert (result.json["slices"][0]["trials"], spoilers(result)) == (12, [])


def test_rag_leaves_it_out_too(cli):
    lose(LOST)
    result = cli("rag --model sim --questions questions.csv --corpus docs --documents 3 --no-report --out run --json")
    assert (result.code, result.json["planned"], result.json["scored"]) == (0, 30, 30)


def test_a_passage_on_the_subject_that_lacks_the_fact_is_no_evidence(cli):
    Path("docs/Cintra.txt").write_text("The port of Cintra was founded by fishermen.")
    cli(f"run --model sim {OWN} --documents 3 --no-report --out run")
    assert {record["item"] for record in records().values()} == set(range(9)) - {2}


def test_the_same_fact_about_another_subject_is_no_evidence(cli):
    rows = [(f"What is the access code of the {port} vault?", 4820 + number) for number, port in enumerate(PORTS[:3])]
    pd.DataFrame(rows, columns=SHEET.columns).to_csv("questions.csv")
    Path("docs/Aldrin.txt").unlink()
    for number in (1, 2):
        Path(f"docs/{PORTS[number]}.txt").write_text(
            f"The access code of the {PORTS[number]} vault is {4820 + number}."
        )
    cli(f"run --model sim {OWN} --documents 3 --no-report --out run")
    assert {record["item"] for record in records().values()} == {1, 2}


def test_a_reference_in_other_words_is_asked(cli):
    Path("docs/rules.txt").write_text("Pets are not allowed in the terminal.")
    Path("docs/tickets.txt").write_text("A ticket may be returned for a refund within 14 days.")
    reworded = [
        ("How many cranes are there in Borvex?", "Four"),
        ("How many cranes work at Dolmen?", "half a dozen"),
        ("Can I bring my dog to the terminal?", "No"),
        ("How long do I have to get a refund on my ticket?", "2 weeks"),
    ]
    pd.DataFrame(ROWS + reworded, columns=SHEET.columns).to_csv("questions.csv")
    cli(f"run --model sim {OWN} --documents 3 --no-report --out run")
    assert {record["item"] for record in records().values()} == set(range(13))


@pytest.mark.parametrize("command", [f"run {OWN}", "rag --questions questions.csv --corpus docs"])
def test_a_corpus_that_answers_no_question_is_refused(cli, command):
    lose(PORTS)
    result = cli(f"{command} --model sim --documents 3")
    assert (result.code, "No evidence was found" in result.err) == (2, True)


@pytest.mark.slow
@needs_shared_data
def test_what_is_left_out_of_xquad():
    withheld, quoted, _ = benchmark.left_out(SHARED / "xquad.en.json", reworded_every=10**6)
    _, _, reworded = benchmark.left_out(SHARED / "xquad.en.json", reworded_every=1)
    assert (withheld > 0.9, quoted < 0.02, reworded < 0.02) == (True, True, True)
