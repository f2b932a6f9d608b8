"""From saved messages to a conversation that every service accepts: each call has its result, right after it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.core.messages import Call, Message
from harness.inputs.transcripts.saved import Saved


@dataclass
class _Exchange:
    id: str
    call: Call
    result: Message | None = None


def paired(saved: Iterable[Saved], left_out: Counter[str]) -> list[Message]:
    """Give a conversation's messages. A call with no result is left out, and so is a result with no call."""
    turns: list[tuple[Message, list[_Exchange]]] = []
    latest: list[_Exchange] = []
    by_id: dict[str, _Exchange] = {}
    for this in _joined(saved):
        message = this.message
        if not message.tool:
            exchanges = list(map(_Exchange, this.ids, message.calls))
            turns.append((message, exchanges))
            latest = exchanges or latest
            by_id |= {exchange.id: exchange for exchange in exchanges}
        elif exchange := _answered_by(this, latest, by_id):
            exchange.result = message
        else:
            left_out["results with no call"] += 1
    whole = (Saved(message) for turn in turns for message in _with_its_results(*turn, left_out))
    return [this.message for this in _joined(whole)]


def _answered_by(result: Saved, latest: list[_Exchange], by_id: dict[str, _Exchange]) -> _Exchange | None:
    """Some servers give no ids, and some the same ones in every turn."""
    (result_id,) = result.ids
    candidates = [each for each in latest if each.id == result_id or not each.id or not result_id]
    candidates.sort(key=lambda each: each.call.name != result.of_tool)
    if result_id and result_id in by_id:
        candidates.append(by_id[result_id])
    return next((exchange for exchange in candidates if exchange.result is None), None)


def _with_its_results(message: Message, exchanges: list[_Exchange], left_out: Counter[str]) -> list[Message]:
    calls, results = [], []
    for exchange in exchanges:
        if exchange.result is None:
            left_out["calls with no result"] += 1
        elif exchange.call.parsed() is None:
            left_out["calls whose arguments are no JSON object, with their results"] += 1
        else:
            calls.append(exchange.call)
            results.append(exchange.result)
    return [message._replace(calls=tuple(calls)), *results] if calls or message.content else []


def _joined(saved: Iterable[Saved]) -> Iterator[Saved]:
    """Join neighbours of one role, since many chat templates want the roles to alternate."""
    held: Saved | None = None
    for this in saved:
        if held and held.message.role == this.message.role and not held.message.tool and not this.message.tool:
            text = "\n\n".join(filter(None, [held.message.content, this.message.content]))
            message = Message(this.message.role, text, calls=held.message.calls + this.message.calls)
            held = Saved(message, held.ids + this.ids)
            continue
        if held:
            yield held
        held = this
    if held:
        yield held
