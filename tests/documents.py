"""Small documents in the formats that users bring."""

import json
import zipfile
from pathlib import Path

import openpyxl

from haystacks.documents import read_collection

_OFFICE = "http://schemas.openxmlformats.org"
_TYPES = f'<Types xmlns="{_OFFICE}/package/2006/content-types"/>'


def write_pdf(path, text):
    stream = f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources <</Font <</F1 5 0 R>>>> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    body, offsets = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        offsets.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = "xref\n0 6\n0000000000 65535 f \n" + "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    Path(path).write_text(f"{body}{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF", "cp1252")


def _write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def write_docx(path, text):
    body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
    document = f'<w:document xmlns:w="{_OFFICE}/wordprocessingml/2006/main">{body}</w:document>'
    _write_zip(path, {"[Content_Types].xml": _TYPES, "word/document.xml": document})


def write_epub(path, text):
    container = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
    item = '<item id="a" href="a.xhtml" media-type="application/xhtml+xml"/>'
    package = f'<package><metadata/><manifest>{item}</manifest><spine><itemref idref="a"/></spine></package>'
    page = f'<html xmlns="http://www.w3.org/1999/xhtml"><body><p>{text}</p></body></html>'
    members = {"mimetype": "application/epub+zip", "META-INF/container.xml": container}
    _write_zip(path, members | {"book.opf": package, "a.xhtml": page})


def write_html(path, text, encoding="utf-8"):
    picture = '<img src="data:image/png;base64,iVBORw0KGgo">'
    body = f'<p><a href="/x"><b>{text}</b></a></p>{picture}'
    page = f"<html><head><script>var x</script></head>\r\n<body>{body}</body></html>"
    Path(path).write_bytes(page.encode(encoding))


def write_notebook(path, text):
    plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "iVBORw0KGgo" * 50}}
    cells = [{"cell_type": "markdown", "source": [text]}, {"cell_type": "code", "source": [], "outputs": [plot]}]
    Path(path).write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}), "utf-8-sig")


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def read_documents(path, encoding=None):
    documents, _ = read_collection(path, encoding)
    return documents
