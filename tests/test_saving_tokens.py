import json
from collections import Counter
from pathlib import Path

import pytest

import harness
from benchmarks import cache, search
from harness.providers.batch_services import AnthropicBatches, OpenAIBatches
from tests.calls import Call
from tests.conftest import measure, outcomes, records, trials
from tests.processes import Process
from tests.replies import DROP, Say, error, openai_row, perfect
from tests.test_unread_prompts import cutting


@pytest.mark.parametrize("model", cache.MODELS)
@pytest.mark.parametrize(("pack", "most"), [(False, 0.65), (True, 0.12)])
@pytest.mark.slow
def test_a_prefix_cache_does_most_of_the_reading(model, pack, most):
    reading = cache.share_read(model, pack, length=12_000, items=2, out="run")
    assert reading.share <= most
    assert reading.unread_writes == 0
    assert outcomes() == {"hit"}
    usage = harness.fit("run").health.usage
    assert usage.cached_share > 0.3
    assert usage.saved > 0


def test_a_prefix_that_is_read_once_is_not_marked(server, protocol):
    measure(server, protocol, lengths="4k", depths=50, cache_marks="on")
    assert not any(word in json.dumps(call.body) for call in server.calls for word in ("cache_control", "breakpoint"))


def test_a_run_that_stops_early_has_covered_the_grid_evenly():
    measure(lengths="2k,4k", trials=50, max_input_tokens="200k", concurrency=2)
    counts = Counter((record["length"], record["depth"]) for record in trials())
    assert len(counts) == 6
    assert max(counts.values()) - min(counts.values()) <= 2


def test_packed_depths_cannot_change():
    measure(pack=True)
    assert {record["condition"] for record in trials()} == {"packed"}
    with pytest.raises(harness.InputError, match="`depths`"):
        measure(pack=True, depths="0,25,50,100")


def limit(cli, server, options=""):
    return cli(
        f"limit --model openai:m --base-url {server.url} --min-length 200 --max-length 20k"
        f" --out run --json --no-report {options}"
    )


@pytest.mark.slow
def test_the_search_finds_a_cliff_and_resumes(server, cli):
    server.behave = lambda call: perfect(call) if call.tokens < 3000 else Say("?")
    assert limit(cli, server, "--max-input-tokens 20k").code == 3
    result = limit(cli, server)
    reach = result.json["effective_length"]
    assert (result.code, reach["low"] < 3000 < reach["high"] * 1.02, reach["high"] / reach["low"] < 1.36) == (
        0,
        True,
        True,
    )
    assert result.json["input_tokens"] == sum(call.tokens + 7 for call in server.calls)
    asked = len(server.calls)
    assert (limit(cli, server).json["effective_length"], len(server.calls)) == (reach, asked)
    assert harness.fit("run").to_dict()["effective_length"] == reach


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behave", "words"), [(perfect, "at least 20,000"), (lambda call: Say("?"), "Fails even at the shortest")]
)
def test_the_search_says_when_the_limit_is_out_of_range(server, cli, behave, words):
    server.behave = behave
    assert words in limit(cli, server).err


@pytest.mark.slow
def test_the_search_stays_below_a_window_that_cuts(server, cli):
    server.behave = cutting(4000)
    result = limit(cli, server)
    assert (result.code, result.json["effective_length"]["high"]) == (3, None)
    assert 3000 < result.json["effective_length"]["estimate"] < 4200


@pytest.mark.slow
def test_quick_search_coverage():
    results = [search.adaptive(search.Truth(8000, slope=3), seed, precision=0.3) for seed in range(20)]
    assert sum(result.covers for result in results) >= 17


@pytest.mark.slow
def test_a_shelf_before_the_fall_does_not_fool_the_search():
    shelves = search.Steps([4000, 40_000], [0.97, 0.88, 0.45])
    assert sum(search.adaptive(shelves, seed, precision=0.3).covers for seed in range(12)) >= 10


@pytest.mark.slow
def test_a_dip_is_shown_and_ends_the_effective_length(server, cli):
    server.behave = lambda call: Say("?") if 1000 < call.tokens < 4000 else perfect(call)
    short = limit(cli, server, "--min-length 5000")
    assert short.json["effective_length"]["low"] == 20_000

    reach = limit(cli, server).json["effective_length"]
    assert reach["low"] <= 1008 and 1000 <= reach["high"] < 1400
    (dip,) = (found.evidence for found in harness.fit("run").findings if found.kind == "does_not_fall")
    assert (dip["low"].hits, dip["recovered"].accuracy) == (0, 1)
    assert dip["low"].longest < 4000 < dip["recovered"].shortest
    harness.write_report(harness.fit("run"), out="page")
    assert [found.kind for found in harness.fit("page/cells.csv").findings].count("does_not_fall") == 1


@pytest.mark.slow
@pytest.mark.parametrize("earlier", ["--max-length 1500", "--depths 100"])
def test_an_earlier_search_counts_only_for_what_it_shows(server, cli, earlier):
    def behave(call):
        is_at_the_end = call.prompt.rindex("The berth number") > 0.9 * len(call.prompt) if not call.is_control else True
        return perfect(call) if call.tokens < 2000 or is_at_the_end else Say("?")

    server.behave = behave
    assert limit(cli, server, earlier).json["effective_length"]["high"] is None
    reach = limit(cli, server, "--depths 0,50").json["effective_length"]
    assert reach["low"] <= 2008 and 2000 <= reach["high"] < 2800

    above_the_cliff = limit(cli, server, "--depths 0,50 --min-length 2500")
    assert above_the_cliff.json["effective_length"]["estimate"] is None
    assert "of_an_earlier_search" in [found.kind for found in harness.fit("run").findings]


def test_batches_are_split_checked_and_half_price(server, batch_protocol, monkeypatch):
    monkeypatch.setattr(AnthropicBatches if batch_protocol == "anthropic" else OpenAIBatches, "max_requests", 5)
    fates = iter([DROP, error(500, "boom", type="api_error")])
    cut = cutting(2050)
    server.behave = lambda call: next(fates, None) or cut(call) if call.tokens > 900 else cut(call)
    options = {"batch": True, "lengths": "1k,4k", "price": "1,0"}
    measure(server, batch_protocol, **options)
    assert [len(batch) for batch in server.batches] == [5, 5, 2]
    assert Counter(record["outcome"] for record in trials()) == {"hit": 6, "truncated": 4, "error": 2}
    assert all(r["cost"] == pytest.approx(r["input_tokens"] * 0.5e-6) for r in trials(outcome="hit"))
    server.behave = perfect
    assert measure(server, batch_protocol, **options).complete
    assert sum(map(len, server.batches)) == 12 + 6


def test_a_batch_keeps_to_the_cap(server):
    run = measure(server, batch=True, trials=10, max_input_tokens="8k")
    assert 0 < run.scored < run.planned
    assert sum(call.tokens + 7 for call in server.calls) <= 8000


@pytest.mark.parametrize("again", [{"batch": True}, {}])
def test_a_killed_process_does_not_pay_for_its_batch_twice(server, again):
    server.batches_end = False
    command = (
        f"run --model openai:test --base-url {server.url} --lengths 1k --depths 0,50,100 --trials 2 --batch --out run"
    )
    with Process(command) as process:
        process.wait_until(lambda: any("batch-0" in path for path in server.gets))
    server.batches_end = True
    assert measure(server, **again).complete
    assert (len(server.batches), len(server.calls)) == (1, 12)


def test_batch_files_go_to_a_cluster_and_back(server, cli):
    command = f"run --base-url {server.url} --lengths 1k,4k --trials 2 --no-report --out run --model"
    assert cli(f"{command} openai:m --batch-requests in.jsonl").code == 0
    assert server.calls == server.gets == []
    server.behave = cutting(2050)
    requests = map(json.loads, Path("in.jsonl").read_text().splitlines())
    rows = [openai_row(r["custom_id"], server.answer(Call(r["url"], r["body"], {}))) for r in requests]
    Path("out.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
    assert cli(f"{command} openai:other --batch-results out.jsonl").code == 2
    assert cli(f"{command} openai:m --batch-results out.jsonl").code == 3
    assert (len(records()), outcomes(length=1000), outcomes(length=4000)) == (26, {"hit"}, {"truncated"})
