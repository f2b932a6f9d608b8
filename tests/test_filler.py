import gzip
import json
import re
from itertools import islice
from pathlib import Path

import pytest

import harness
from harness.inputs.tokens import load_tokenizer
from haystacks.prose import Prose
from tests.conftest import measure, trials
from tests.documents import read_documents

FRENCH = "Le café était déjà fermé à midi.\n\n“Où est l’hôtel ?” demanda Noël, à côté de la forêt.\n" * 30


@pytest.mark.slow
def test_two_million_tokens_of_prose_seldom_repeat():
    text = "".join(islice(Prose(0).blocks(0), 8500))
    sentences = re.split(r"(?<=\.)\s+", text)
    assert load_tokenizer("o200k_base").count(text) > 2_000_000
    assert len(set(sentences)) > 0.99 * len(sentences)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.txt", FRENCH.encode("utf-8-sig")),
        ("crlf.TXT", FRENCH.replace("\n", "\r\n").encode()),
        ("notepad é.txt", FRENCH.replace("\n", "\r\n").encode("utf-16")),
        ("ansi.md", FRENCH.encode("cp1252")),
        ("blank lines.txt", ("\n\n" + FRENCH.replace("\n\n", "\n \n\n\n") + "\n\n").encode()),
        ("rows.JSONL", b"\n" + json.dumps({"id": "7", "text": FRENCH}).encode() + b"\r\n\r\n"),
        ("rows.jsonl.GZ", gzip.compress(json.dumps(FRENCH).encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, data, caplog):
    Path(name).write_bytes(data)
    assert read_documents(Path(name)) == [FRENCH.strip()]
    assert ("ansi.md as Windows-1252" in caplog.text) == (name == "ansi.md")


def test_the_users_encoding_is_obeyed():
    Path("czech.txt").write_bytes("Příliš žluťoučký kůň úpěl ďábelské ódy.".encode("cp1250"))
    assert read_documents(Path("czech.txt"), "cp1250") == ["Příliš žluťoučký kůň úpěl ďábelské ódy."]


def test_a_folder_is_read_in_order_without_hidden_or_binary_files(caplog):
    files = {"b.md": b"Second.", "A.py": b"first = 1", ".git/config": b"no", "logo.png": b"\x89PNG\r\n\0\0\0\rIHDR"}
    for name, data in files.items():
        Path("docs", name).parent.mkdir(exist_ok=True)
        Path("docs", name).write_bytes(data)
    assert read_documents(Path("docs")) == ["first = 1", "Second."]
    assert "1 hidden" in caplog.text
    assert "logo.png" in caplog.text


@pytest.mark.parametrize("name", ["sparse.txt", pytest.param("bomb.jsonl.gz", marks=pytest.mark.slow)])
def test_filler_above_a_gigabyte_is_refused(name):
    with Path("sparse.txt").open("wb") as file:
        file.truncate(10**9 + 1)
    Path("bomb.jsonl.gz").write_bytes(gzip.compress(b" " * 10**7) * 101)
    with pytest.raises(harness.InputError, match="1 GB"):
        measure(haystack=name)


def test_short_filler_says_how_often_it_repeats(cli):
    Path("short.txt").write_text(FRENCH)
    result = cli("run --model sim --haystack short.txt --lengths 200k --trials 1 --out run")
    assert re.search(r"repeats 2\d\d\.\d times", result.out)
    assert "repeats 2" in Path("run/report.html").read_text()


def test_items_differ_even_with_a_fixed_needle():
    Path("short.txt").write_text(" ".join(f"Sentence number {n} is rather dull." for n in range(60)))
    fixed = {"haystack": "short.txt", "needle": "The cat is called Zorba.", "question": "Its name?", "answer": "Zorba"}
    measure(trials=20, depths=50, **fixed)
    assert len({record["prompt_sha256"] for record in trials()}) == 20
    with pytest.raises(harness.InputError, match="different prompts"):
        measure(trials=500, out="many", **fixed)


def test_utf_8_that_is_full_of_symbols_is_not_taken_for_windows_1252():
    text = "question,answer\nIs x ≤ 5 ± 1?,yes → ok\nIs τ ≥ 2 × 3?,no"
    Path("symbols.txt").write_text(text, "utf-8")
    assert read_documents(Path("symbols.txt")) == [text]
