"""What a check concludes of each kind of deployment, and how much it makes the server read."""

import itertools
import re
from dataclasses import replace
from random import Random

import pytest

import harness
from harness.stats.curves import simulator
from tests.deployment import Deployment, recall_above
from tests.replies import Raw, Say, error, render


def check(server, wrap=None, options=(), **settings):
    """`wrap` takes a call and the deployment, and stands between them."""
    deployment = Deployment(**settings).serve(server)
    if wrap:
        server.behave = lambda call: wrap(call, deployment)
    return harness.check(server.root, out="run", **dict(options)), deployment


def said(result):
    return " ".join(found.text for found in result.findings)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("settings", "most_windows"),
    [
        ({}, 2),
        ({"recall": recall_above(0, 0.99)}, 2),
        ({"thinks_for": 900}, 2),
        ({"has_a_cache": False}, 2),
        ({"most_questions": 1}, 2),
        slow({"thinks_for": 6000}, 2),
        slow({"reports_its_cache": False}, 2),
        slow({"characters_a_token": 3.1}, 2),
        slow({"characters_a_token": 6}, 2),
        slow({"most_questions": 1, "has_a_cache": False}, 14),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_a_sound_server_passes_to_the_top_of_its_window(server, settings, most_windows):
    result, deployment = check(server, **settings)
    assert (result.verdict, result.cause, result.fails_from, result.window) == ("pass", None, None, 131_072)
    assert 0.9 * 131_072 < result.works_up_to < 131_072
    assert deployment.read < most_windows * 131_072


@pytest.mark.parametrize(
    ("settings", "cause", "truth", "words"),
    [
        ({"refuses_above": 32_768}, "refused", 32_768, "maximum context length is 32768.*--max-model-len"),
        ({"cuts_at": 32_768}, "truncated", 32_768, "it read only 32,768.*--max-model-len"),
        ({"sees_the_last": 24_000}, "sees_only_the_end", 24_000, "the last 2[345],000 tokens.*sliding_window"),
        ({"garbage_above": 50_000}, "degenerate", 50_000, "'!!!!.*--kv-cache-dtype"),
        ({"recall": recall_above(100_000, 0)}, "recall", 100_000, "Even a lone needle is missed"),
        ({"recall": recall_above(40_000, 0.6), "recall_of_a_lone_needle": 1}, "recall", 40_000, "is still found"),
        ({"crashes_above": 50_000}, "crash", 50_000, "illegal memory access.*--max-num-batched-tokens"),
        ({"recall_when_warm": 0.5, "cache_is_bad_above": 20_000}, "cache", 20_000, "--no-enable-prefix-caching"),
        slow({"refuses_above": 32_768, "refusal": "No.", "thinks_for": 900}, "refused", 32_768, "HTTP 400: No."),
        ({"cuts_at": 63_000}, "truncated", 63_000, "it read only 63,000"),
        slow({"cuts_at": 125_000}, "truncated", 125_000, "it read only 125,000"),
        slow({"cuts_at": 125_000, "most_questions": 1}, "truncated", 125_000, "it read only 125,000"),
        slow({"sees_the_last": 24_000, "sees_the_first": 200}, "sees_only_the_end", 24_000, "the last 2"),
        slow({"sees_the_last": 112_000, "has_a_cache": False}, "sees_only_the_end", 112_000, "the last 1"),
        slow({"refuses_above": 120_000}, "refused", 120_000, "refuses"),
        slow({"sees_the_last": 120_000}, "sees_only_the_end", 120_000, "the last 120,000"),
        slow({"cuts_at": 32_768, "gives_counts": False}, "sees_only_the_end", 29_000, "in ucurve's tokens"),
        slow({"sees_the_last": 24_000, "has_a_cache": False}, "sees_only_the_end", 24_000, "the last 2"),
        slow({"sees_the_last": 24_000, "most_questions": 1}, "sees_only_the_end", 24_000, "the last 2"),
        slow({"garbage_above": 50_000, "has_a_cache": False}, "degenerate", 50_000, "garbage"),
        slow({"recall": recall_above(70_000, 0), "has_a_cache": False}, "recall", 70_000, "lone needle"),
        slow({"recall": recall_above(100_000, 0), "most_questions": 1}, "recall", 100_000, "lone needle"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_a_fault_is_found_placed_and_named(server, settings, cause, truth, words):
    result, deployment = check(server, **settings)
    assert (result.verdict, result.cause) == ("fault", cause)
    assert 2 / 3 * truth <= result.works_up_to <= 5 / 4 * truth
    assert result.works_up_to < result.fails_from < 1.5 * result.works_up_to
    assert re.search(words, said(result))
    assert deployment.read < 4 * 131_072


def test_each_length_is_first_read_cold_and_has_two_dozen_facts(server):
    result, deployment = check(server, window=32_768)
    cached_at = {}
    for call, cached in zip(server.calls, deployment.cached_of_each, strict=True):
        cached_at.setdefault(round(len(call.prompt), -4), cached)
    assert [cached for characters, cached in cached_at.items() if characters] == [0] * (len(cached_at) - 1)
    assert [at.facts >= 23 for at in result.lengths] == [True] * 4
    assert all(at.first_token_seconds and at.prefill_rate for at in result.lengths)
    counts = {deployment.tokens_in(len(call.prompt)) + 11 for call in server.calls}
    assert {at.length for at in result.lengths} <= counts


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"garbage_above": 0}, "degenerate"),
        ({"recall": recall_above(0, 0.3)}, "recall"),
        ({"recall_when_warm": 0}, "cache"),
        ({"recall_when_warm": 0.5, "most_questions": 1}, "cache"),
    ],
)
def test_a_server_that_is_broken_at_every_length_does_not_pass(server, settings, cause):
    result, _ = check(server, window=16_384, **settings)
    assert (result.verdict, result.cause, result.works_up_to) == ("fault", cause, None)


def test_a_weak_model_is_told_that_a_lone_needle_is_found_and_hides_no_fault(server):
    weak = {"window": 32_768, "recall": recall_above(0, 0.4), "recall_of_a_lone_needle": 1}
    result, _ = check(server, **weak)
    assert (result.cause, result.lengths[-1].length > 30_000) == ("recall", True)
    assert re.search(r"lone needle is still found at [\d,]+ tokens \(3 of 3\) and at 3", said(result))
    assert "ucurve limit" in said(result) and "--task needle" in said(result)
    assert check(server, cuts_at=8192, **weak)[0].cause == "truncated"


@pytest.mark.slow
def test_a_sag_gets_its_tau_and_floor(server):
    result, _ = check(server, recall=lambda tokens, depth: simulator(depth, 0.1, 0.3) if tokens > 30_000 else 1)
    (sag,) = [found.evidence for found in result.findings if found.kind == "sag"]
    assert sag["tau"].low < 0.1 < sag["tau"].high < 0.3
    assert sag["floor"].low < 0.3 < sag["floor"].high < 0.5
    assert result.charts


@pytest.mark.parametrize("above", [0, 20_000])
def test_garbage_that_does_not_loop_is_garbage(server, above):
    def babbles(call, deployment):
        words = Random(call.prompt).choices(["of", "the", "so", "when", "it", "a", "but", "in"], k=call.cap)
        say = deployment(call)
        is_babble = len(call.prompt) > above and not isinstance(say, Raw)
        return replace(say, text=" ".join(words), capped=True, written=None) if is_babble else say

    result, _ = check(server, babbles, window=16_384)
    assert (result.verdict, result.cause) == ("fault", "degenerate")


def test_a_model_that_never_stops_thinking_gets_no_verdict(server):
    def muses(call, deployment):
        thought = f"I am asked: {call.prompt.rpartition('Question')[2][:120]} Let me look for that."
        return Say(thought, read=deployment.tokens_in(len(call.prompt)), capped=True)

    result, _ = check(server, muses, window=8192)
    assert result.verdict == "inconclusive"
    assert "may have been thinking" in result.reason


def test_a_weak_model_that_misses_its_controls_by_chance_has_not_crashed(server):
    def misses_later_controls(call, deployment):
        say = deployment(call)
        return replace(say, text="Not found.") if len(call.prompt) < 400 and len(server.calls) > 4 else say

    result, _ = check(server, misses_later_controls, window=4096, recall=recall_above(0, 0.3))
    assert result.cause == "recall"


def test_a_refusal_that_states_too_large_a_window_does_not_stall_the_climb(server):
    refusal = "This model's maximum context length is 50000 tokens."
    result, _ = check(server, window=20_000, refusal=refusal, reports_its_window=False)
    assert (result.verdict, 16_000 < result.window <= 20_000, len(server.calls) < 60) == ("pass", True, True)


def test_misses_that_are_asked_again_get_no_second_chance(server):
    """Were hits of either kind pooled, a recall of 65% would pass as 88%."""
    result, _ = check(server, window=16_384, recall=recall_above(0, 0.65))
    assert result.verdict == "fault"
    assert max(at.recall.estimate for at in result.lengths if at.facts > 40) < 0.8


def test_a_recall_at_the_mark_is_no_pass_and_no_fault(server):
    def misses_every_sixth(call, deployment):
        if "Questions:" in call.prompt:
            return Say("Too many.", read=deployment(call).read)
        return replace(deployment(call), text="?") if next(turns) % 6 == 5 else deployment(call)

    turns = itertools.count()
    result, _ = check(server, misses_every_sixth, window=4096)
    assert (result.verdict, result.cause) == ("inconclusive", None)
    assert "neither shown to reach the mark of 85% nor to miss it" in result.reason


def test_a_length_in_doubt_is_not_said_to_work_or_to_fail(server):
    def misses_every_sixth_and_then_all(call, deployment):
        say = deployment(call)
        is_missed = "Questions:" in call.prompt or len(call.prompt) > 9000 or next(turns) % 6 == 5
        return replace(say, text="?") if is_missed else say

    turns = itertools.count()
    result, _ = check(server, misses_every_sixth_and_then_all, window=4096)
    assert (result.verdict, result.works_up_to) == ("fault", None)
    assert "no shorter length is shown to work" in result.reason


def test_the_mark_can_be_lowered(server):
    result, _ = check(server, options={"threshold": 0.3}, window=8192, recall=recall_above(0, 0.65))
    assert result.verdict == "pass"


def test_a_reply_that_lists_every_value_does_not_pass(server):
    def lists_them(call, deployment):
        values = re.findall(r" is (\d{6}|[A-Z][a-z]{6,})\.", call.prompt)
        return replace(deployment(call), text=", ".join(sorted(values)), written=9)

    assert check(server, lists_them, window=8192)[0].verdict == "fault"


@pytest.mark.parametrize("settings", [{"crashes_above": 9000}, {"garbage_above": 9000}], ids=str)
def test_a_server_that_stays_broken_is_not_blamed_for_shorter_lengths(server, settings):
    result, _ = check(server, window=32_768, stays_broken=True, **settings)
    assert result.cause == ("crash" if "crashes_above" in settings else "degenerate")
    assert 4000 < result.works_up_to < 9000 < result.fails_from
    assert "needs a restart" in said(result)


@pytest.mark.parametrize("failure", [error(500, "Oops"), error(429, "Slow down")], ids=lambda raw: str(raw.status))
def test_a_passing_failure_is_no_crash(server, failure):
    def fails_three_times(call, deployment):
        return failure if len(call.prompt) > 30_000 and next(tries) < 3 else deployment(call)

    tries = itertools.count()
    result, _ = check(server, fails_three_times, window=32_768)
    assert result.verdict == "pass"
    assert "3 of the" in said(result)


@pytest.mark.parametrize(
    "unusable",
    [error(429, "Slow down"), error(400, "content_filter"), Say(None, reasoning="Let me see.")],
    ids=["throttled", "filtered", "only reasoning"],
)
def test_what_cannot_be_scored_is_no_pass_and_no_fault(server, unusable):
    result, _ = check(server, lambda call, it: unusable if len(call.prompt) > 100_000 else it(call), window=32_768)
    assert (result.verdict, result.cause, result.fails_from) == ("inconclusive", None, None)
    assert "not every reply could be scored" in result.reason


@pytest.mark.parametrize("opening", ["<think>", ""], ids=["in tags", "opened by the template"])
def test_thinking_in_the_text_is_given_room(server, opening):
    def thinks(call, deployment):
        say = deployment(call)
        if isinstance(say, Raw):
            return say
        text = f"{opening}{say.reasoning}" + ("" if say.capped else f"</think>{say.text}")
        return replace(say, text=text, reasoning=None)

    assert check(server, thinks, window=32_768, thinks_for=900)[0].verdict == "pass"


@pytest.mark.parametrize(("window", "refusal"), [(20_000, Deployment.refusal), (20_000, "Bad request.")])
def test_a_window_that_is_not_reported_is_found(server, window, refusal):
    result, _ = check(server, window=window, refusal=refusal, reports_its_window=False)
    assert (result.verdict, result.fails_from) == ("pass", None)
    assert 0.8 * window < result.works_up_to <= result.window <= window
    assert (result.window == window) == ("{limit}" in refusal)


def test_a_silent_cut_is_a_fault_even_with_no_window_reported(server):
    result, _ = check(server, cuts_at=8192, reports_its_window=False)
    assert (result.verdict, result.cause, result.window) == ("fault", "truncated", 8192)


@pytest.mark.parametrize("characters_a_token", [3.6, 4.2])
def test_with_no_counts_a_dearer_tokenizer_is_no_fault(server, characters_a_token):
    result, _ = check(server, window=32_768, gives_counts=False, characters_a_token=characters_a_token)
    assert result.verdict == "pass"
    assert "no token counts" in said(result)


@pytest.mark.parametrize(("window", "verdict"), [(256, "inconclusive"), (512, "pass"), (2048, "pass"), (4096, "pass")])
def test_a_small_window(server, window, verdict):
    result, _ = check(server, window=window)
    assert result.verdict == verdict, result.reason
    assert verdict != "pass" or result.works_up_to > 0.7 * window


def test_a_gateway_that_replays_replies_is_a_bad_cache(server):
    def replays(call, deployment):
        document = render(call, deployment(call)) | {"id": f"chatcmpl-{len(server.calls):020}"}
        return stored.setdefault(call.prompt[:2000], Raw(200, document))

    stored = {}
    result, _ = check(server, replays, window=16_384)
    assert (result.verdict, result.cause, result.works_up_to) == ("fault", "cache", None)


def test_a_change_of_model_gives_no_verdict(server):
    def swaps(call, deployment):
        return replace(deployment(call), model="other" if len(call.prompt) > 30_000 else None)

    result, _ = check(server, swaps, window=32_768)
    assert result.verdict == "inconclusive"
    assert "other" in result.reason


def test_another_model_than_the_one_named_gives_no_verdict(server):
    result, _ = check(server, lambda call, it: replace(it(call), model="stand-in"), {"model": "qwen3-32b"})
    assert (result.verdict, result.lengths) == ("inconclusive", [])
    assert "answered as stand-in" in result.reason
