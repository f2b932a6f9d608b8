"""Telling a model's thinking from its answer."""

import re
from typing import NamedTuple

# One row a form: what opens the thinking, and what closes it.
FORMS = [
    (r"<(?:\w+:)?(?:think|thinking|thought|reasoning)>", r"</(?:\w+:)?(?:think|thinking|thought|reasoning)>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final<\|message\|>"),  # gpt-oss
    (r"\A(?-i:analysis(?=[A-Z]))", r"(?-i:assistantfinal)"),  # gpt-oss, when the server strips its special tokens
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker, Sky-T1
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command A
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"\AHere is my thought process:", r"(?-i:(?<=\n)Here is my response:)"),  # Granite
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
]
_OPENS, _CLOSES = ("|".join(marks) for marks in zip(*FORMS, strict=True))
_MAY_BE_MARKED = re.compile(r"[<\[◁]|assistantfinal|analysis|Here ")  # Far quicker than looking for the marks.
_MARK = re.compile(f"(?P<opens>{_OPENS})|{_CLOSES}", re.IGNORECASE)


class Parts(NamedTuple):
    """A reply, divided into its answer and its thinking."""

    answer: str
    thinking: str
    has_thinking: bool  # True even if the marks have nothing between them.
    began_in_thought: bool  # Whether it closes thinking that it never opened, as when the chat template does that.


def split(text: str, began_in_thought: bool = False) -> Parts:
    """Divide a reply. Thinking may come before or after the answer, and either of its marks may be missing."""
    if not began_in_thought and not _MAY_BE_MARKED.search(text):
        return Parts(text, "", has_thinking=False, began_in_thought=False)
    answer: list[str] = []
    thinking: list[str] = []
    has_thinking = is_thinking = began_in_thought
    position = 0
    for mark in _MARK.finditer(text):
        if not mark["opens"] and not is_thinking:  # So all that came before was thinking after all.
            began_in_thought = began_in_thought or not has_thinking
            thinking += answer
            answer = []
            is_thinking = True
        (thinking if is_thinking else answer).append(text[position : mark.start()])
        has_thinking, is_thinking = True, bool(mark["opens"])
        position = mark.end()
    (thinking if is_thinking else answer).append(text[position:])
    visible = "\n".join(filter(str.strip, answer)).lstrip() if has_thinking else text
    return Parts(visible, "".join(thinking), has_thinking, began_in_thought)
