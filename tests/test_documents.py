"""The user's documents are sent as their text, and what must not be sent is left out."""

import json
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pytest

import harness
from tests import documents as make
from tests.conftest import SHARED, measure, needs_shared_data
from tests.documents import read_documents
from tests.golden import cases

TEXT = "Le café était déjà fermé à midi."


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("Report 1.PDF", make.write_pdf),
        ("résumé.docx", make.write_docx),
        ("book.epub", make.write_epub),
        ("page.html", make.write_html),
        ("saved by Word.HTM", partial(make.write_html, encoding="cp1252")),
        ("notepad.html", partial(make.write_html, encoding="utf-16")),
        ("plots.ipynb", make.write_notebook),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_is_read_as_its_text(name, writer):
    writer(name, TEXT)
    assert read_documents(Path(name)) == [TEXT]


@pytest.mark.slow
@needs_shared_data
def test_real_documents(caplog):
    text = "\n".join(read_documents(SHARED / "documents"))
    assert all(words in text for words in ("Geometrie und Topologie", "A table to test parsing", "Code Cell Below"))
    assert not any(source in text for source in ("%PDF", "endobj", "</div>", "](http", "\r", "\x02"))
    assert "password.pdf in" in caplog.text and "it has a password" in caplog.text
    assert "image-only.pdf in" in caplog.text and "it has no text" in caplog.text


def test_a_file_that_gives_no_text_is_named_and_skipped(caplog):
    write({"docs/a.txt": TEXT, "docs/~$lock.docx": "Word's lock", "docs/torn.pdf": "%PDF-1.4"})
    Path("docs/secret.docx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    make.write_pdf("docs/scan.pdf", "")
    assert read_documents(Path("docs")) == [TEXT]
    assert all(words in caplog.text for words in ("~$lock.docx", "torn.pdf", "scan.pdf", "it has a password"))
    with pytest.raises(harness.InputError, match=r"scan\.pdf: it has no text"):
        read_documents(Path("docs/scan.pdf"))


def test_what_git_ignores_is_left_out_unless_it_is_named():
    write({"repo/.git/info/exclude": "*.bak", "repo/.gitignore": "\ufeff*.env\r\nnode_modules/\r\n*.log\r\ndata/"})
    write({"repo/docs/.gitignore": "!kept.log\nbuild\\\n/draft.md"})
    write({"repo/docs/kept.log": "Kept.", "repo/docs/draft.md": "No."})
    write({"repo/docs/secrets.env": "No.", "repo/node_modules/a/b.js": "No.", "repo/docs/old.bak": "No."})
    write({"repo/docs/deeper/draft.md": "Deeper.", "repo/data/a.txt": "Named."})
    assert read_documents(Path("repo")) == read_documents(Path("repo/docs")) == ["Deeper.", "Kept."]
    assert read_documents(Path("repo/data")) == ["Named."]
    assert read_documents(Path("repo/docs/secrets.env")) == ["No."]


def test_documents_beside_a_report_are_read():
    write({"docs/eval/report.html": "<title>ucurve: sim</title>", "docs/eval/cells.csv": "a,b", "docs/eval/a.md": TEXT})
    assert read_documents(Path("docs")) == [TEXT]


@pytest.mark.parametrize("out", ["", "--out ."])
def test_a_run_does_not_become_its_own_filler(cli, out):
    write({"notes.txt": "It rained all day. " * 99})
    command = f"run --model sim --haystack . --lengths 300 --trials 1 --no-report --json {out}"
    assert cli(command).json["asked"] > 0
    cli("simulate --no-open")
    assert cli(command).json["asked"] == 0


def test_a_dry_run_shows_what_would_be_sent(cli):
    write({"docs/a.md": "word " * 30_000, "docs/b.md": "So.", "docs/.gitignore": "*.env", "docs/secrets.env": "No."})
    make.write_pdf("docs/c.pdf", TEXT)
    command = "run --model sim --haystack docs --dry-run"
    (given,) = cli(f"{command} --json").json["inputs"]
    kinds = [(kind["kind"], len(kind["files"]), kind["tokens"]) for kind in given["kinds"]]
    assert kinds == [("md", 2, pytest.approx(30_000, rel=0.01)), ("pdf", 1, 8)]
    shown = cli(command).out
    assert "docs/a.md, docs/b.md" in shown
    assert "Skipped (git-ignored): docs/secrets.env" in shown


def test_an_old_run_whose_filler_is_now_read_differently_opens_and_says_why_it_cannot_resume(cli):
    """The folder is a released one, with the filler that it would have had."""
    make.write_html("page.html", "It rained all day. " * 99)
    shutil.copytree(cases.RELEASE / "runs/grid", "runs/sim-abcdef")
    path = Path("runs/sim-abcdef/run.json")
    manifest = json.loads(path.read_text())
    manifest["spec"]["haystack"], manifest["fingerprint"]["haystack"] = str(Path("page.html").resolve()), "files"
    path.write_text(json.dumps(manifest | {"digests": {"haystack (filler content)": "of its source"}}))
    assert len(harness.load(path.parent)) == 46
    command = f"{cases.FOLDERS['grid']} --haystack page.html --no-report"
    refusal, anew = cli(f"{command} --out {path.parent}"), cli(command)
    assert (refusal.code, "now read as their text" in refusal.err) == (2, True)
    assert (anew.code, "sim-abcdef cannot be resumed" in anew.err) == (0, True)


def test_the_size_limit_holds_for_unpacked_text(monkeypatch):
    monkeypatch.setattr("haystacks.text.MAX_BYTES", 10_000)
    with zipfile.ZipFile("bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 20_000)
    with pytest.raises(harness.InputError, match="1 GB"):
        measure(haystack="bomb.docx")
    Path("docs").mkdir()
    for name in ("docs/a.docx", "docs/b.docx"):
        make.write_docx(name, "word " * 1200)
    with pytest.raises(harness.InputError, match=r"1 GB, unpacked, at docs/b\.docx"):
        measure(haystack="docs")


def test_a_link_to_a_folder_is_listed_as_skipped(cli):
    write({"docs/a.txt": TEXT, "elsewhere/b.txt": TEXT})
    Path("docs/more").symlink_to("../elsewhere")
    assert "a link to a folder" in cli("run --model sim --haystack docs --lengths 300 --dry-run").out


def test_a_page_that_is_not_text_is_named_once(cli):
    Path("page.html").write_bytes(b"\x00\x81\x00\x00\x8d")
    result = cli("run --model sim --haystack page.html")
    assert (result.code, result.err.count("page.html"), "--encoding" in result.err) == (2, 1, True)


@pytest.mark.parametrize(
    "body",
    [
        "<form><h1>Ferry</h1><p>{}</p></form>",
        '<form><h1>Ferry</h1><input type="hidden" value="Home"><div><span>{}</span></div></form>',
        "<p>{long}</p><blockquote>{}</blockquote>",
        "<p>{long}</p><aside>{short}</aside>",
        '<p>{long}</p><aside class="sidebar"><p>{short}</p></aside>',
    ],
)
def test_a_page_is_read_wherever_it_keeps_its_text(body):
    page = body.format(TEXT, long="It rained all day. " * 50, short="Le café")
    Path("page.html").write_text(f"<html><head><title>Home</title></head><body><nav>Home</nav>{page}</body></html>")
    (text,) = read_documents(Path("page.html"))
    assert (text.count("Le café"), "Home" in text) == (1, False)


def test_a_page_that_loses_only_its_buttons_stays_plain():
    Path("page.html").write_text(f"<h1>Ferry</h1><button>Share</button><p>{TEXT}</p>")
    assert read_documents(Path("page.html")) == [f"Ferry\n\n{TEXT}"]
