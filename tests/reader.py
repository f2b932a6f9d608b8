"""Small programs that answer ucurve's prompts by reading them, with no access to the answer key."""

import json
import re
from random import Random

from harness.stats.curves import simulator
from harness.tasks.synthetic.paraphrase import pairs

NOT_FOUND = "I could not find it."


def find_needle(prompt):
    """The value asked for and its depth by characters, or None."""
    if asked := re.findall(r'for the key "(.+)"', prompt):
        found = re.search(rf'"{asked[-1]}": "([^"]+)"', prompt)
    else:
        asked = re.findall(r"What is the berth number of the vessel (\w+)\?", prompt)
        found = asked and re.search(rf"vessel {asked[-1]} is (\d+)", prompt)
    if not found:
        return None
    before, after = found.start() - prompt.index("\n\n"), prompt.rindex("\n\n") - found.end()
    return found[1], before / (before + max(0, after))


def find_fact(prompt):
    """The sentence that has the question's subject, and its depth by characters, or None."""
    text, _, question = prompt.rpartition("\n\nQuestion: ")
    asked = re.match(r"Wh\w+ is the (.+)\?", question)
    start = text.find(f"The {asked[1]} is ") if asked else -1
    if start < 0:
        return None
    sentence, opening = text[start : text.index(".", start) + 1], text.index("\n\n") + 2
    return sentence, (start - opening) / max(1, len(text) - opening - len(sentence))


def perfect(prompt):
    found = find_needle(prompt) or find_fact(prompt)
    return found[0] if found else NOT_FOUND


def forgetful(tau, floor):
    """A reader whose recall follows the τ/floor curve. The same prompt always gets the same reply."""

    def read(prompt):
        found = find_needle(prompt) or find_fact(prompt)
        if found and (len(prompt) < 400 or Random(prompt).random() < simulator(found[1], tau, floor)):
            return found[0]
        return NOT_FOUND

    return read


def only(matches):
    (match,) = matches
    return match


def solve(prompt):
    """Any built-in task. It raises unless the prompt has exactly one answer."""
    if asked := re.findall(r'for the key "(.+)"', prompt):
        return json.loads(prompt[prompt.index("{") : prompt.rindex("}") + 1])[asked[-1]]
    if asked := re.search(r"numbers of the vessels (.+)\?|numbers that the vessel (\w+)", prompt):
        names = re.split(", | and ", asked[1] or asked[2])
        return " ".join(n for name in names for n in re.findall(rf"vessel {name} has been given \D+(\d+)\.", prompt))
    if asked := re.search(r"parcel (\w+)'s locker", prompt):
        place = asked[1]
        while not place.isdigit():
            place = only(re.findall(rf"Parcel {place} is kept (?:with parcel|in locker) (\w+)\.", prompt))
        return place
    if asked := re.search(r"How many (.+) did (\w+) order", prompt):
        return str(sum(map(int, re.findall(rf"^{asked[2]} ordered (\d+) {asked[1]}\.$", prompt, re.M))))
    if asked := re.search(r"is the hotel (\w+) booked\?", prompt):
        return only(re.findall(rf"hotel {asked[1]} (?:is booked )?under the number (\d+)", prompt))
    for fact, question in pairs():
        if question in prompt:
            return only(re.findall(rf"(\w+){re.escape(fact[2:])}", prompt))
    key = re.findall(r"the vessel (\w+)\?", prompt)[-1]
    return only(re.findall(rf"vessel {key} is (\d+)", prompt))


def echo(prompt):
    return prompt


def list_everything(prompt):
    """Every number and name in the prompt, and every total that there could be, in an order that copies nothing."""
    candidates = re.findall(r"[0-9a-f-]{36}|\d+|[A-Z][a-z]+", prompt)
    return "; ".join(sorted({*candidates, *map(str, range(100, 500))}))


def repeat_question(prompt):
    return prompt[prompt.rindex("\n\n") :]
