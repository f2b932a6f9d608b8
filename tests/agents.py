"""Agents that answer by reading their history, and logs as Claude Code writes them."""

import json
import re
from itertools import count
from random import Random

from haystacks.prose import DETAILS, fill
from tests.replies import Say, error
from tests.tool_rules import broken_rule


def asked(prompt):
    """The tool that the last message asks for, and its service's jobs, oldest first."""
    request = re.findall(r"(\w+) the job that the service (\w+) runs as now", prompt)
    if not request:
        return None, []
    verb, service = request[-1]
    return f"{verb.lower()}_job", re.findall(rf"Service {service} now runs as job (\d+)", prompt)


def job(value):
    return json.dumps({"job_id": value})


def acting(act):
    """A server that keeps the services' rules. `act` takes the tool and the jobs, and gives a Say."""

    def behave(call):
        if rule := broken_rule(call.body):
            return error(400, f"This breaks the rule: {rule}.")
        tool, jobs = asked(call.prompt)
        return act(tool, jobs) if jobs else Say("No event tells of that service.")

    return behave


sound = acting(lambda tool, jobs: Say(None, calls=[(tool, job(jobs[-1]))]))


def log_lines(seed, steps, sentences=(1, 12)):
    """One session. Each reply takes a line for each block, and each result is written twice."""
    rng, numbers, parent = Random(seed), count(), None

    def line(role, content, **fields):
        nonlocal parent
        message = {"role": role, "content": content} | ({"id": fields.pop("id")} if "id" in fields else {})
        entry = {"parentUuid": parent, "isSidechain": False, "type": role, "message": message, **fields}
        parent = f"{seed}-{next(numbers)}"
        return entry | {"uuid": parent, "sessionId": str(seed), "cwd": "/project"}

    def prose(number):
        return fill(" ".join(rng.choices(DETAILS, k=number)), rng)

    for step in range(steps):
        reply, use = f"msg_{seed}_{step}", f"toolu_{seed}_{step}"
        if step % 6 == 0:
            yield line("user", f"Please check this. {prose(1)}")
        yield line("assistant", [{"type": "thinking", "thinking": prose(1), "signature": "c2ln"}], id=reply)
        name, arguments = rng.choice(
            [("Read", {"file_path": f"/project/{use}.md"}), ("Bash", {"command": f"cat {use}"})]
        )
        yield line("assistant", [{"type": "tool_use", "id": use, "name": name, "input": arguments}], id=reply)
        output = f"✅ {prose(rng.randint(*sentences))} 🙂"
        yield line("user", [{"type": "tool_result", "tool_use_id": use, "content": output}], toolUseResult=output)
        if step % 6 == 5:
            yield line("assistant", [{"type": "text", "text": prose(1)}], id=f"{reply}_end")


def write_lines(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in values)
    return str(path)
