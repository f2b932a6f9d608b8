"""The layouts of published sets of questions, turned into plain rows."""

from collections.abc import Iterator
from typing import Any

from harness.core.errors import InputError
from harness.inputs.delimited import Row
from harness.tasks.documents import columns


def unwrapped(document: Row) -> Iterator[Row]:
    """Give the rows inside SQuAD's JSON, or inside an answer of Hugging Face's rows service. Any other is a row."""
    inner = document.get("data") or document.get("rows") or document.get("goldens")
    if document.keys() & columns.QUESTION_NAMES:
        yield document
    elif isinstance(inner, list):
        for entry in inner:
            yield from unwrapped(entry if isinstance(entry, dict) else {"entry": entry})
    elif isinstance(document.get("row"), dict):
        yield document["row"]
    elif isinstance(document.get("paragraphs"), list):
        yield from _squad_rows(document)
    else:
        yield document


def _squad_rows(article: Any) -> Iterator[Row]:
    try:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                yield question | {"title": article.get("title"), "context": paragraph.get("context")}
    except (KeyError, TypeError) as error:
        raise InputError(f"The article {article.get('title')!r} is not in SQuAD's format: {error!r}.") from None


def hotpot_paragraphs(row: Row, place: str) -> tuple[dict[str, str], dict[str, str]] | None:
    """Give the paragraphs that support a row of HotpotQA, and its others, each by title. None for any other row."""
    facts, context = (_structure(row.get(name)) for name in ("supporting_facts", "context"))
    if not isinstance(facts, list | dict) or not isinstance(context, list | dict):
        return None
    try:
        titles = [title for title, _ in _pairs(facts, "sent_id")]
        paragraphs = {title: " ".join(map(str.strip, sentences)) for title, sentences in _pairs(context, "sentences")}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{place} is not in HotpotQA's format: {error!r}.") from None
    if missing := [title for title in titles if title not in paragraphs]:
        raise InputError(f"{place} lacks its supporting paragraph {missing[0]!r}. Use HotpotQA's distractor set.")
    supporting = {title: paragraphs[title] for title in titles}
    return supporting, {title: text for title, text in paragraphs.items() if title not in supporting}


def _structure(cell: Any) -> Any:
    return columns.as_written(cell) if isinstance(cell, str) else cell


def _pairs(entries: Any, second: str) -> Any:
    """The authors' files have a list of pairs, where Hugging Face has two lists."""
    return zip(entries["title"], entries[second], strict=True) if isinstance(entries, dict) else entries
