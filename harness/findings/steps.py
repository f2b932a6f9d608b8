"""What to do next. Each step ends in its command."""

from harness.findings.finding import Stage, finding

step = finding(Stage.NEXT_STEP)


@step
def widen_the_window(command: str) -> str:
    return f"Once the server has room for those prompts, ask them again: {command}"


@step
def raise_the_output_cap(command: str) -> str:
    return f"Ask those again, with more room for the reply: {command}"


@step
def raise_the_budget(command: str) -> str:
    return f"Go on under a higher budget: {command}"


@step
def audit_the_server(command: str) -> str:
    return f"Find out when the server leaks: {command}"


@step
def ask_more_items(command: str) -> str:
    return f"More items would likely settle it: {command}"


@step
def resume(command: str) -> str:
    return f"Ask what is missing: {command}"


@step
def try_a_harder_task(command: str) -> str:
    return f"The test is too easy for this model. Try a harder one: {command}"


@step
def try_longer_prompts(command: str) -> str:
    return f"The test is too easy for this model. Try longer prompts: {command}"


@step
def determine_tau(command: str) -> str:
    return f"To determine τ: {command}"


@step
def read_the_failures(command: str) -> str:
    return f"Read the failures: {command}"
