"""A scorer that fails on some replies, for as long as there is a file named scorer-is-down."""

from pathlib import Path


async def score(question, answers, reply):
    if int(answers[0]) % 3 == 0 and Path("scorer-is-down").exists():
        raise ConnectionError("the grader is down")
    return answers[0] in reply
