"""A judge for the loopback server."""

import json
import re

from tests.replies import Say


def judge_by_matching(call):
    reference, reply = (re.search(rf"^{name}: (.*)", call.prompt, re.M)[1] for name in ("Reference", "Answer to mark"))
    answers = json.loads("[" + reference.replace('" or "', '", "') + "]")
    return Say("yes" if any(answer in json.loads(reply) for answer in answers) else "no")
