"""A check's findings. Lengths are in the server's tokens."""

import math

from harness.client.window import window_setting
from harness.core.finding import answer, note
from harness.plans.check import Cause
from harness.plans.check.settings import settings_to_try
from harness.results.phrases import count, in_minutes, number, percent, share
from harness.stats.intervals import Estimate


def reach(works_up_to: int | None, fails_from: int, is_the_shortest: bool) -> str:
    """Say up to where it works, and from where it fails."""
    if is_the_shortest:
        return f"It fails even at {fails_from:,} tokens."
    if works_up_to is None:
        return f"It fails from {fails_from:,} tokens, and no shorter length is shown to work."
    return f"It works up to {works_up_to:,} tokens, and fails from {fails_from:,}."


@answer
def refuses(length: int, message: str) -> str:
    """Say that the server turns long prompts down."""
    return f"The server refuses a prompt of {length:,} tokens: {message}"


@answer
def cuts(length: int, read: int | None) -> str:
    """Say that the server shortens long prompts."""
    part = f"only {read:,}" if read and read < length else "only a part"
    return f"The server cuts long prompts, with no error. Of {length:,} tokens, it read {part}."


@answer
def sees_only_the_end(length: int, sight: int, unseen: int) -> str:
    """Say that the start of long prompts is lost."""
    return (
        f"The server seems to see only the last {float(f'{sight:.2g}'):,.0f} tokens or so. At {length:,}, it found "
        f"the facts there, and none of the {unseen} before them."
    )


@answer
def writes_garbage(length: int, example: str) -> str:
    """Say that the replies are no answers at all."""
    such_as = f"a loop or garbage, such as: {example}" if example else "empty."
    return f"At {length:,} tokens the replies are {such_as}"


@answer
def crashes(length: int, message: str) -> str:
    """Say that the server fails on long prompts."""
    return f"The server crashes on a prompt of {length:,} tokens: {message}"


@answer
def aftermath(has_stopped: bool) -> str:
    """Say that the server did not recover."""
    state = "answered nothing more" if has_stopped else "failed even a short prompt that it had answered"
    return f"Afterwards it {state}, so it needs a restart, and the check went no further."


@answer
def bad_cache(length: int, cold: Estimate, warm: Estimate) -> str:
    """Say that the prefix cache loses facts."""
    return (
        f"The prefix cache loses facts. At {length:,} tokens, recall is {percent(cold)} cold, and {percent(warm)} warm."
    )


@answer
def replays() -> str:
    """Say that replies come from a store."""
    return "The server gave one prompt the stored reply to another, as a gateway's cache of replies does."


@answer
def poor_recall(length: int, recall: Estimate, mark: float, read_whole: int | None) -> str:
    """Say that recall is under the mark, with no fault of the server to explain it."""
    reading = f", which read {read_whole:,} tokens whole" if read_whole else ""
    return (
        f"At {length:,} tokens recall is {percent(recall)}, under the mark of {share(mark)}. "
        f"Nothing points to the server{reading}."
    )


@answer
def for_example(reply: str) -> str:
    """Quote a reply from a length at which none was right."""
    return f"One of its replies there: {reply}"


@answer
def lone_needles(tries: list[tuple[int, int, int]]) -> str:
    """Say whether one fact in plain filler is found. Each try is a length, the hits and the needles."""
    found = [f"at {length:,} tokens ({hits} of {asked})" for length, hits, asked in tries if 2 * hits > asked]
    lost = [f"at {length:,} tokens ({hits} of {asked} found)" for length, hits, asked in tries if 2 * hits <= asked]
    if not found:
        return f"Even a lone needle is missed {' and '.join(lost)}."
    but = f", but not {' or '.join(lost)}" if lost else ""
    return f"A lone needle is still found {' and '.join(found)}{but}."


@answer
def fails_with_no_text() -> str:
    """Say that even the controls are missed."""
    return "Even a lone needle with no text around it is missed, so the length is not to blame."


@answer
def sag(length: int, tau: Estimate, floor: Estimate) -> str:
    """Give the τ and the floor of a U."""
    over = f"over a share τ = {number(tau)} of the text" if tau.low or tau.high else "over a τ that is not determined"
    return f"At {length:,} tokens it sags in the middle, to a floor of {percent(floor)}, {over}."


@note
def to_try(cause: Cause, engine: str | None) -> str:
    """Name the settings to try."""
    opening = "If the model should do better, try" if cause == "recall" else "Try"
    return f"{opening} {settings_to_try(cause, engine)}."


@note
def not_reached(longest: int, unfinished: int | None, window: int | None, seconds: float, max_seconds: float) -> str:
    """Say what there was no time for."""
    goal = f"The top of the window, {window:,}," if window else "The next length"
    enough = math.ceil((max_seconds + 1.3 * seconds) / 60)
    opening, longer = f"There was no time to go past {longest:,} tokens.", ""
    if unfinished:
        opening, longer = f"The time ran out at about {unfinished:,} tokens.", ", or longer"
    return f"{opening} {goal} would take {in_minutes(seconds)} more{longer}: give --max-time {enough}m."


@note
def small_window(window: int, trained_window: int, slots: int | None, engine: str | None) -> str:
    """Say that the server offers less than the model has."""
    each = f" for each of {slots} slots" if slots and slots > 1 else ""
    return (
        f"The window is {window:,} tokens{each}, though the model was trained on {trained_window:,}. "
        f"For more, raise {window_setting(engine)}."
    )


@note
def beyond_its_training(trained_window: int) -> str:
    """Say that it fails where the model was never trained."""
    return f"The model was trained on only {trained_window:,} tokens. Beyond that, it needs RoPE scaling."


@note
def cuts_past_the_window(length: int, read: int, engine: str | None) -> str:
    """Say what happens to a prompt that does not fit."""
    return (
        f"Past its window it cuts prompts, with no error: of {length:,} tokens, it read {read:,}. "
        f"For more room, raise {window_setting(engine)}."
    )


@note
def no_counts() -> str:
    """Say that the lengths are not the server's."""
    return "The server gives no token counts, so the lengths are in ucurve's tokens."


@note
def attempts_failed(failed: int, sent: int) -> str:
    """Say that the server needed retries."""
    return f"{failed:,} of the {count(sent, 'attempt')} to get a reply failed."
