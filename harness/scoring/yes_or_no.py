"""What a reply concludes, where the answer is yes or no. True counts as yes, and false as no.

1. Set aside what only looks like a verdict: "yes or no", "whether it is true", "no information", "No, I don't know".
2. The last verdict that is marked as the conclusion decides, as in "so the answer is no".
3. Failing that, those that stand by themselves decide, and then a true or a false inside a sentence. They must agree.
"""

import re

from harness.scoring.text import normalise

_IS_YES = {"yes": True, "true": True, "no": False, "false": False}
_EITHER = "(?:yes|no|true|false)"
_PRONOUN = "(?:it|they|he|she|we|you|there)"
_AUXILIARY = "(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|may|must)"
_NOT_KNOWING = (
    r"i (?:don't|do not) know|i(?: can't| cannot| couldn't| could not|(?:'m| am) unable to) (?:find|tell|say|determine)"
    r"|(?:there is|there's|i have) (?:no|not enough) information"
)

_NEXT_QUESTION = re.compile(r"\n[ *#]*Question:")  # A model that does not stop goes on to ask and answer its own.
_PAUSE = re.compile(r"[\n—–]| - |--")
_QUOTES = re.compile(r"""["_]|(?<!\w)'|'(?!\w)""")
_IN_OTHER_WORDS = {
    r"\b(?:yeah|yep)\b|^correct(?=[.,!]|$)": "yes",
    r"\bnope\b|^incorrect(?=[.,!]|$)|^(?:absolutely|certainly|definitely|probably|of course) not\b": "no",
    rf"^{_PRONOUN} {_AUXILIARY}[.!]?$": "yes",
    rf"^{_PRONOUN} (?:{_AUXILIARY}(?: ?not|n't)|can't|won't)[.!]?$": "no",
    r"(?:\bnot |n't |\bun)true\b": "false",
    r"(?:\bnot|n't) false\b": "true",
}
_LOOK_ALIKES = (
    rf"\b{_EITHER}(?:,? (?:or|and|nor) (?:an? )?| ?/ ?){_EITHER}\b",  # Yes or no
    r"\bwhether\b[^.,;:!?]*",
    r"\bif (?:\w+ ){0,3}(?:true|false|answer is \w+)\b",
    r"(?:\bnot|n't|\bcannot)(?: say| answer| be)?(?: an?)? (?:yes|no)\b",  # I cannot say yes
    rf"\b{_EITHER}\?",
    rf"\bno\W+(?:sorry, )?(?:{_NOT_KNOWING})",
    r"\b(?:there(?: is| are| was| were|'s)|has|have|had|with) no \w+",
    r"(?<=\w )no\. ?\d",  # Form no. 5
)

# Before a noun, these words only describe it: "no limit", "false alarm".
_ENDS_THERE = (
    rf"(?=\s*(?:[^\w\s-]|$)| (?:{_PRONOUN}|i|the|that|this|not|because|since|as|but|and|for|if|when|unless|according"
    r"|based|by|in|per)\b(?!-))"
)
_VERDICT = rf"(yes\b(?!-)|(?:no|true|false){_ENDS_THERE})"
_CONCLUDING = (
    r"answer(?: to [^.;:]{1,200}?)?(?: is| would be|:)|conclusion|verdict|so|therefore|thus|hence|actually|wait"
)
_CONCLUSION = re.compile(rf"\b(?:{_CONCLUDING})\W+(?:(?:it|that|this|the \w+) is )?{_VERDICT}")
_BY_ITSELF = re.compile(rf"(?:^|[^\w\s] ?|\b(?=yes|no))\b{_VERDICT}")
_IN_A_SENTENCE = re.compile(rf"\b{_VERDICT}")


def meaning_of(answer: str) -> bool | None:
    """Give True for an answer that is just a yes, False for a no, and None for any other."""
    return _IS_YES.get(normalise(answer).strip(" .!\"'"))


def conclusion_of(reply: str) -> bool | None:
    """Give True if a reply concludes yes, False if no, and None if it says neither, or both."""
    text = _in_plain_words(reply)
    for pattern in _LOOK_ALIKES:
        text = re.sub(pattern, ";", text)
    if conclusions := _CONCLUSION.findall(text):
        return _IS_YES[conclusions[-1]]
    words = _BY_ITSELF.findall(text) or _IN_A_SENTENCE.findall(text)
    verdicts = {_IS_YES[word] for word in words}
    return verdicts.pop() if len(verdicts) == 1 else None


def _in_plain_words(reply: str) -> str:
    own_answer = _NEXT_QUESTION.split(reply.strip())[0]
    text = normalise(_PAUSE.sub("; ", own_answer))
    text = _QUOTES.sub("", text)
    for pattern, word in _IN_OTHER_WORDS.items():
        text = re.sub(pattern, word, text)
    return text
