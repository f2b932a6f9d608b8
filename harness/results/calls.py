"""What went wrong in the replies that had to call a tool."""

from collections import Counter
from collections.abc import Collection, Iterator

from harness.core.finding import Finding, note, spoiler
from harness.core.record import Miss
from harness.core.trial import NEEDLE_ONLY
from harness.results.phrases import MISSES, count, listed
from harness.store import Entry, Manifest

_SHARE_OF_THE_TOOLS_MISSING = 0.6  # A template may write them in half as many tokens as ucurve does.


def call_caveats(manifest: Manifest, entries: Collection[Entry]) -> Iterator[Finding]:
    """Say of which kinds the misses were, and whether they point to the server's chat template or its tool parser."""
    controls = [entry for entry in entries if entry.point.condition == NEEDLE_ONLY and entry.score is not None]
    if controls and all(entry.miss is Miss.NO_CALL and entry.verified for entry in controls):
        control = min(controls, key=lambda entry: entry.point.item)
        of_the_tools = manifest.tasks[control.point.task].tool_tokens
        counted = control.input_tokens or 0
        if control.prompt_tokens - counted > _SHARE_OF_THE_TOOLS_MISSING * of_the_tools:
            yield _tools_not_read(counted, control.prompt_tokens, of_the_tools)
    kinds = Counter(entry.miss for entry in entries if entry.miss and entry.is_a_miss)
    if kinds[Miss.CALL_IN_TEXT]:
        in_controls = any(entry.miss is Miss.CALL_IN_TEXT for entry in controls)
        yield _calls_left_in_the_text(kinds[Miss.CALL_IN_TEXT], in_controls)
    if kinds:
        yield _kinds_of_miss({kind: kinds[kind] for kind in Miss if kinds[kind]})


@spoiler
def _tools_not_read(counted: int, sent: int, of_the_tools: int) -> str:
    return (
        f"The model seems not to be shown the tools. It called none in the controls, and the server counted "
        f"{counted:,} tokens of a control that has {sent:,}, of which the tools are {of_the_tools:,}. Give the server "
        "a chat template that takes tools (llama.cpp --jinja --chat-template-file, vLLM --chat-template)."
    )


@spoiler
def _calls_left_in_the_text(replies: int, in_controls: bool) -> str:
    even = ", as in the short controls" if in_controls else ""
    return (
        f"{count(replies, 'reply', 'replies')} left the tool call in the text{even}. An agent would not run such a "
        "call, so it is a miss. That points to the server's tool parser: check that it is on, and suits the model's "
        "chat template (vLLM --enable-auto-tool-choice --tool-call-parser, SGLang --tool-call-parser, llama.cpp "
        "--jinja)."
    )


@note
def _kinds_of_miss(misses: dict[Miss, int]) -> str:
    kinds = [f"{number:,} had {MISSES[kind]}" for kind, number in misses.items()]
    return f"Of the misses, {listed(kinds)}."
