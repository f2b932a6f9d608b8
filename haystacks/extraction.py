"""The text of PDFs, office files, e-books, web pages and notebooks."""

import html
import re
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from haystacks.text import NotTextError, check_limit, kind_of, read_bytes, read_text

_OFFICE = "application/vnd.openxmlformats-officedocument"
MEDIA_TYPES = {
    ".pdf": "application/pdf",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".doc": "application/msword",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".rtf": "application/rtf",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".ppt": "application/vnd.ms-powerpoint",
    ".epub": "application/epub+zip",
    ".html": "text/html",
    ".htm": "text/html",
    ".xhtml": "text/html",
    ".ipynb": "application/x-ipynb+json",
}
_STORED_AS_TEXT = ("text/html", "application/x-ipynb+json")
# Their words stay. Addresses, embedded pictures and marks of emphasis go.
_STRIPPED_TAGS = ["a", "img", "svg", "b", "strong", "i", "em"]
# Some sites put a whole page inside one form.
_HTML_OPTIONS = {"strip_tags": _STRIPPED_TAGS, "preprocessing": {"remove_forms": False}}
_SETTINGS: dict[str, Any] = {"use_cache": False, "disable_ocr": True, "html_options": _HTML_OPTIONS}
_ASIDE = re.compile(rb"<aside\b[^<>]*>(.*?)(?:</aside\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_HEAD = re.compile(rb"<(head|title)\b.*?</\1>", re.IGNORECASE | re.DOTALL)  # Markdown would list its fields.
_TAG = re.compile(r"<[^<>]*>")
_LIST_NUMBER = re.compile(r"^ *\d+\. ", re.MULTILINE)
_SENTENCE = re.compile(r"(?: \S+){3}[.!?]$|。$")
_MOST_LOST = 0.25  # Of what a page keeps. Less, with no sentence in it, is taken for its buttons and captions.
_MARKDOWN_CELL = re.compile(r'"cell_type":\s*"markdown"')
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\ufffe]|data:[\w/+.-]+;base64,[\w+/=]+")
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def extract(path: Path, encoding: str | None) -> str:
    """Give a document's text. Raises NotTextError, with the reason in a few words, if it has none."""
    status = path.stat()
    return _extract(path.resolve(), encoding, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=256)
def _extract(path: Path, encoding: str | None, *_version: int) -> str:
    media_type = MEDIA_TYPES[kind_of(path)]
    check_unpacked_size(path)
    if media_type in _STORED_AS_TEXT:
        try:
            source = read_text(path, encoding)
        except NotTextError as error:
            raise NotTextError("it is not text, or needs its --encoding") from error
        # kreuzberg takes all text for UTF-8. It garbles what is not ASCII in a Markdown cell, but not in a raw one.
        data = _MARKDOWN_CELL.sub('"cell_type": "raw"', source).encode()
    else:
        data = read_bytes(path)
    if media_type.startswith(_OFFICE) and data.startswith(_COMPOUND_FILE):
        raise NotTextError("it has a password, or is in an older format than its name says")
    text = _text_of_a_page(data) if media_type == "text/html" else _converted(data, media_type)
    if not text.strip():
        raise NotTextError("it has no text, as with a scan")
    return _NOT_TEXT.sub("", "\n".join(text.splitlines()))


def _text_of_a_page(data: bytes) -> str:
    """kreuzberg's plain text loses what is in no paragraph, list or table. Its Markdown keeps that, menus and all."""
    page = _ASIDE.sub(rb"<div>\1</div>", data)  # It takes an aside of some classes for a menu.
    plain = _converted(page, "text/html")
    marked_up = _converted(_HEAD.sub(b"", page, count=1), "text/html", "markdown")
    kept = _letters(plain)
    in_asides = _letters(html.unescape(_TAG.sub("", b"".join(_ASIDE.findall(data)).decode())))
    lost = [line for line in _LIST_NUMBER.sub("", marked_up).splitlines() if _letters(line) not in kept]
    is_much = len(_letters("".join(lost))) > _MOST_LOST * len(kept)
    is_content = any(_SENTENCE.search(line) or _letters(line) in in_asides for line in lost)
    return marked_up if is_much or is_content else plain


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _converted(data: bytes, media_type: str, output_format: str = "plain") -> str:
    import kreuzberg

    config = kreuzberg.ExtractionConfig(**_SETTINGS, output_format=output_format)
    try:
        return kreuzberg.extract_bytes_sync(data, media_type, config=config).content
    except (kreuzberg.KreuzbergError, RuntimeError, ValueError, OSError) as error:
        raise NotTextError("it has a password" if "password" in str(error).lower() else "it is damaged") from error


def check_unpacked_size(path: Path) -> None:
    """Refuse an office file or an e-book that unpacks to more than the limit, as even a small one may."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise NotTextError("it is damaged") from error
    check_limit(size, path)
