"""How long a prompt may be, if the server's window is to hold the reply too."""

from bisect import bisect_right
from dataclasses import replace

from harness.client.count_scale import CountScale
from harness.store import Manifest
from harness.tasks import Task

_USUAL_REPLY_TOKENS = 256
_SHARE_FOR_A_REPLY, _SHARE_FOR_THINKING = 1 / 16, 1 / 4


def longest_with_room_for_a_reply(task: Task, manifest: Manifest) -> int:
    """Give the task's longest length, or less if that is within the window and would not leave room for the reply.

    A length beyond the window stays. The user has then asked for more than the server has, which is a result.
    """
    preflight, wanted = manifest.preflight, task.lengths[-1]
    window = preflight.window or manifest.learned.refusals_window or preflight.advertised_window
    if not window or wanted > window:
        return wanted
    usual_reply = min(_USUAL_REPLY_TOKENS, _SHARE_FOR_A_REPLY * window)
    reply = _SHARE_FOR_THINKING * window if manifest.learned.thinks else usual_reply
    room = window - min(reply, preflight.output_cap)

    gauge = preflight.gauges.get(task.kind_of_text(task.point(task.condition, wanted, None, 0)))
    scale = CountScale(**gauge.model_dump()) if gauge else CountScale()
    scale = replace(scale, learned=True)  # A server that reports no counts is taken to count about as we do.
    return bisect_right(range(1, wanted + 1), room, key=lambda length: scale.most(task.target_tokens(length)))
