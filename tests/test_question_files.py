"""Questions are read in the shapes that data sets and spreadsheets give them, or refused with their row."""

import csv
import json
from pathlib import Path

import pytest

import harness
from harness.tasks.documents.questions import read_passages, read_questions
from tests.conftest import SHARED, needs_shared_data
from tests.documents import write_workbook


def read(name):
    return [(q.text, q.answers, q.gold and q.gold.text) for q in read_questions(Path(name), None)]


def as_json(document):
    Path("q.json").write_text(json.dumps(document))
    return read("q.json")


def as_csv(*rows):
    with Path("q.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return read("q.csv")


@pytest.mark.parametrize(
    "answers",
    [
        {"text": ["308", "three"], "answer_start": [3, 9]},
        [{"text": "308", "answer_start": 3}, {"text": "three"}],
        {"value": "308", "aliases": ["three", "308"], "type": "Number"},
        [308, "three"],
        "308|three",
        "['308' 'three']",
        "['308'\n 'three']",
        '["308", "three"]',
        "{'text': array(['308', 'three'], dtype=object), 'answer_start': array([3, 9], dtype=int32)}",
        "{'text': array([array(['308'], dtype='<U3'), array(['three'], dtype=object)], dtype=object)}",
    ],
    ids=str,
)
def test_the_shapes_of_answers(answers):
    assert as_json([{"question": "Q?", "answers": answers}]) == [("Q?", ("308", "three"), None)]


@pytest.mark.parametrize("answers", [[None], "[null]", {"span": 3}, [float("nan")], [], "[]"], ids=str)
def test_an_answer_of_another_shape_is_refused_with_its_row(answers):
    with pytest.raises(harness.InputError, match=r"Row 2 of q\.json has"):
        as_json([{"question": "Q?", "answers": "A"}, {"question": "R?", "answers": answers}])


def test_text_that_only_starts_with_a_bracket_is_text():
    assert as_csv(["question", "answer"], ["Q?", "[sic] it's 'so'"])[0][1] == ("[sic] it's 'so'",)


SQUAD_ANSWERS = [{"text": "A", "answer_start": 0}]
SQUAD_QUESTIONS = [
    {"question": "Q?", "answers": SQUAD_ANSWERS},
    {"question": "R?", "answers": [], "is_impossible": True},
]


@pytest.mark.parametrize(
    "document",
    [
        {
            "version": "2",
            "data": [{"title": "T", "paragraphs": [{"context": "P one. P two.", "qas": SQUAD_QUESTIONS}]}],
        },
        {"rows": [{"row_idx": 0, "row": {"question": "Q?", "context": "P one. P two.", "answers": {"text": ["A"]}}}]},
        [{"user_input": "Q?", "reference": "A", "reference_contexts": ["P one.", "P two."], "response": "Wrong"}],
        [{"input": "Q?", "expected_output": "A", "context": ["P one.", "P two."], "actual_output": "Wrong"}],
        [{"question": "Q?", "answer": "Wrong", "ground_truth": "A", "contexts": ["X"], "passage": "P one. P two."}],
    ],
    ids=["SQuAD", "Hugging Face", "RAGAS", "DeepEval", "older RAGAS"],
)
def test_other_tools_files(document):
    assert as_json(document) == [("Q?", ("A",), "P one. P two.")]


def test_a_ragas_export_as_csv():
    header = ["user_input", "reference_contexts", "reference", "synthesizer_name"]
    assert as_csv(header, ["Q?", "['P one.', 'P two.']", "A", "single"]) == [("Q?", ("A",), "P one. P two.")]


PARAGRAPHS = {"Tern": ["It nests."], "Orrin": ["It is a ship.", " It is red."], "Velmar": ["It is a port."]}
HOTPOT = {"supporting_facts": [["Velmar", 0], ["Orrin", 0], ["Orrin", 1]], "context": list(PARAGRAPHS.items())}
HOTPOT_AT_THE_HUB = {
    "supporting_facts": {"title": ["Velmar", "Orrin", "Orrin"], "sent_id": [0, 0, 1]},
    "context": {"title": list(PARAGRAPHS), "sentences": list(PARAGRAPHS.values())},
}


@pytest.mark.parametrize("layout", [HOTPOT, HOTPOT_AT_THE_HUB])
def test_hotpotqas_supporting_paragraphs_are_the_evidence_and_the_others_surround_it(layout):
    row = {"question": "Q?", "answer": "red"} | layout
    evidence = "It is a port. It is a ship. It is red."
    assert as_json([row]) == as_csv(row, row.values()) == [("Q?", ("red",), evidence)]
    run = harness.run("sim", task="qa", questions="q.json", documents=2, depths=0)
    assert f"[1] (Velmar; Orrin) {evidence}\nDocument [2] (Tern) It nests." in harness.show(run, "qa-2-d0-0").trial.text


def test_a_row_of_hotpotqa_without_its_supporting_paragraph_is_refused():
    with pytest.raises(harness.InputError, match=r"Row 1 .* paragraph 'Selby'"):
        as_json([{"question": "Q?", "answer": "red"} | HOTPOT | {"supporting_facts": [["Selby", 0]]}])


@pytest.mark.parametrize("name", ["corpus.csv", "corpus.xlsx"])
def test_a_corpus_of_one_column(name):
    texts = ["Fog, rain; and wind.", 'He said "go",\nand went.']
    Path("corpus.csv").write_text('Text\nFog, rain; and wind.\n"He said ""go"",\nand went."\n')
    write_workbook("corpus.xlsx", Sheet=[["Text"], *([text] for text in texts)])
    assert [passage.text for passage in read_passages(Path(name), None)] == texts


@needs_shared_data
def test_xquad():
    questions = read(SHARED / "xquad.en.json")
    assert (len(questions), questions[0][1]) == (1190, ("308",))
    assert all(answers[0] in passage for _, answers, passage in questions)


@pytest.mark.parametrize(
    ("header", "listed"),
    [
        (["question", "reference", "expected_output"], "reference, expected_output"),
        (["question", "answer", "ground_truth"], "answer, ground_truth"),
        (["question", "solution", "notes"], "question, solution, notes"),
        (["Frage", "Antwort", "Notiz"], "Frage, Antwort, Notiz"),
    ],
)
def test_where_it_is_unclear_which_column_is_meant_they_are_listed(header, listed):
    with pytest.raises(harness.InputError, match=listed):
        as_csv(header, ["Q?", "A", "B"])


@pytest.mark.parametrize("later", ["S?,C", 'S?,"C, or D"'])
def test_a_quote_that_is_never_closed_is_refused_with_its_row(later):
    Path("q.csv").write_text(f'question,answer\nP?,"two\nlines"\nQ?,"A\nR?,B\n{later}\n')
    with pytest.raises(harness.InputError, match=r"Row 3 of q\.csv opens a quote"):
        read("q.csv")


def test_a_workbook_as_people_make_it():
    header = [None, " Question ", "Expected answer", "Document", "Owner"]
    billing = [["Support questions, 2026"], [], header, [None, "Q?", 308, "handbook.pdf", "Ann"], [], [None, "R?", 4.5]]
    write_workbook("Q.XLSX", Notes=[["Read me"]], Billing=billing, Shipping=[header, [None, "S?", "Two\nlines "]])
    assert read("Q.XLSX") == [("Q?", ("308",), None), ("R?", ("4.5",), None), ("S?", ("Two\nlines",), None)]


def test_a_file_that_is_no_workbook():
    Path("q.xlsx").write_text("question,answer\nQ?,A")
    with pytest.raises(harness.InputError, match="as a workbook"):
        read("q.xlsx")


def test_a_slip_in_indented_json_is_named_with_its_own_line():
    Path("q.json").write_text('[\n {"question": "Q?", "answer": "A"},\n {"question": "R?" "answer": "B"}\n]')
    with pytest.raises(harness.InputError, match="line 3"):
        read("q.json")


@pytest.mark.parametrize(
    ("header", "answer", "note"),
    [
        (["answers", "answer"], "B", "answer is taken for the answers"),
        (["answer", "answer"], "B", "2 columns named answer"),
        (["answer", "ground_truth"], "A", "answer is taken for the answers"),
    ],
)
def test_a_file_that_the_first_release_read_keeps_its_column_with_a_note(caplog, header, answer, note):
    assert as_csv(["question", *header, "passage"], ["Q?", "A", "B", "P."]) == [("Q?", (answer,), "P.")]
    assert note in caplog.text


def test_a_number_in_brackets_is_not_a_list():
    assert as_csv(["question", "answer"], ["Q?", "[1,000]"]) == [("Q?", ("[1,000]",), None)]
