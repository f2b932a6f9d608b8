"""Where the answer of a base model ends. It only continues text, so it would go on to copy or invent more."""

import re

_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s")
# Four small letters or digits before the stop, so that neither "Dr. Lee" nor "1. Paris" ends there.
_SENTENCE_END = re.compile(r"""[a-z\d]{4}["”)]?[.!?]["”)]?(?= [A-Z])|[。！？](?=.)""")


def answer_in(text: str) -> str | None:
    """The first sentence or line, or a whole list. None if the text does not yet go beyond it."""
    answer = ""
    for line in text.splitlines(keepends=True):
        is_listed = _LIST_ITEM.match(line)
        if not is_listed and line.strip() and _ends_in_a_list(answer):
            return answer.rstrip() if len(line) > len("10. ") else None
        if not is_listed and (end := _SENTENCE_END.search(line)):
            return answer + line[: end.end()]
        answer += line
        promises_more = is_listed or not line.strip() or line.rstrip().endswith(":")
        if line.endswith("\n") and not promises_more:
            return answer.rstrip()
    return None


def _ends_in_a_list(text: str) -> bool:
    last_line = text.rstrip().rpartition("\n")[2]
    return _LIST_ITEM.match(last_line) is not None
