"""The content of a saved message or result: a string, a list of blocks, or whatever a tool returned."""

import json
from collections import Counter
from typing import Any

from haystacks.text import well_formed

Json = dict[str, Any]

THINKING, IMAGES = "thinking", "images"
_NOTHING_BUT_AN_ATTACHMENT = "[attachment left out]"
_TEXTS = ("text", "input_text", "output_text", "refusal")
_KIND_OF_BLOCK = {
    **dict.fromkeys(("thinking", "redacted_thinking", "reasoning"), THINKING),
    **dict.fromkeys(("image", "image_url", "input_image"), IMAGES),
    **dict.fromkeys(("document", "file", "input_file"), "attached files"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
}
_FIELDS_OF_A_TEXT = {"type", "text", "cache_control", "citations", "annotations", "logprobs", "_meta"}
_FIELDS_OF_AN_ATTACHMENT = {"source", "data", "image_url", "input_audio", "file", "file_id", "file_data", "file_url"}


def blocks_of(content: Any) -> list[Json]:
    """Give content as a list of blocks."""
    parts = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part is not None]


def name_of(kind: str) -> str:
    """Name a type of block or item, for the count of what is left out."""
    return _KIND_OF_BLOCK.get(kind, f"parts of the type {kind!r:.40}")


def text_in(content: Any, left_out: Counter[str]) -> str:
    """Give the text of a string or of a list of blocks."""
    texts = []
    for block in blocks_of(content):
        kind = block.get("type") or next(iter(block), "empty")
        if kind in _TEXTS:
            texts.append(block["refusal" if kind == "refusal" else "text"])
        else:
            left_out[name_of(kind)] += 1
    return well_formed("\n".join(texts))


def text_or_a_stand_in(blocks: list[Json], left_out: Counter[str]) -> str:
    """Give the blocks' text. A message that was only a picture keeps its place."""
    text = text_in(blocks, left_out)
    had_more = any(block.get("type", "text") not in _TEXTS for block in blocks)
    return _NOTHING_BUT_AN_ATTACHMENT if had_more and not text.strip() else text


def text_of_a_result(content: Any, left_out: Counter[str]) -> str:
    """Give a result's text. Data that was saved as the tool returned it becomes JSON, even if it has a `type`."""
    is_an_mcp_result = isinstance(content, dict) and isinstance(content.get("content"), list)
    blocks = blocks_of(content["content"] if is_an_mcp_result else content)
    if content is None or any(map(_is_a_block, blocks)):
        return text_or_a_stand_in(blocks, left_out)
    return well_formed(json.dumps(content, ensure_ascii=False))


def _is_a_block(value: object) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        return False
    if value["type"] in _TEXTS:
        return isinstance(value.get("text"), str) and value.keys() <= _FIELDS_OF_A_TEXT
    return value["type"] in _KIND_OF_BLOCK and bool(value.keys() & _FIELDS_OF_AN_ATTACHMENT)
