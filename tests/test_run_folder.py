"""Nothing that was paid for is lost, and nothing is mixed up."""

import json
import resource
import shutil
import signal
import threading
from pathlib import Path
from random import Random

import pytest

import harness
from tests import reader
from tests.conftest import ROOT, measure, outcomes, records, trials
from tests.processes import Process
from tests.replies import Say, perfect
from tests.test_failures import PASSING


def start(server, options, prepare=None):
    return Process(f"run --model openai:test --base-url {server.url} --out run --no-report {options}", prepare)


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


def scores(folder):
    but_rechecks = {key: record for key, record in records(folder).items() if not record["prompt_of"]}
    return {key: (record["prompt_sha256"], record["score"]) for key, record in but_rechecks.items()}


@pytest.mark.slow
def test_mixed_failures_and_five_kills_end_with_the_scores_of_a_clean_run(server):
    read, rng, answered = reader.forgetful(0.15, 0.3), Random(0), []
    server.behave = lambda call: Say(read(call.prompt))
    measure(server, lengths=300, depths="0,25,50,75,100", trials=400, out="clean")

    def hostile(call):
        if rng.random() < 0.3:
            return rng.choice(list(PASSING.values()))(call)
        answered.append(call)
        return Say(read(call.prompt))

    server.behave = hostile
    options = "--lengths 300 --trials 400 --concurrency 32 --retries 30"
    for kill in range(1, 6):
        with start(server, options) as process:
            process.wait_until(lambda kill=kill: len(answered) >= 300 * kill)
    with start(server, options) as process:
        assert process.wait() == 0
    assert len(trials()) == 2000
    assert scores("run") == scores("clean")
    assert len(answered) <= 2006 + 5 * 32


def test_a_torn_line_costs_one_trial(server):
    measure(server, trials=5)
    lines = Path("run/trials.jsonl").read_bytes().splitlines(keepends=True)
    Path("run/trials.jsonl").write_bytes(b"".join(lines[:17]) + lines[17][:40])
    assert len(harness.load("run")) == 17
    server.calls.clear()
    assert measure(server, trials=5).complete
    assert (len(server.calls), len(records())) == (4, 21)


def test_a_complete_run_sends_nothing_and_a_larger_grid_extends_it(server):
    measure(server)
    server.calls.clear()
    server.gets.clear()
    assert measure(server).complete
    assert server.calls == []
    assert "/props" in server.gets  # It asks only which model is loaded.
    measure(server, trials=3, lengths="500,1k", depths="0,25,50,100")
    assert len(server.calls) == 24 - 6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "openai:other"}, "`model`"),
        ({"needle": "{key} is at {value}.", "question": "Where is {key}?"}, "`needle`"),
        ({"param": {"temperature": 1}}, "temperature"),
        ({"seed": 1}, "`seed`"),
        ({"max_output_tokens": 5}, "`max_output_tokens`"),
        ({"haystack": "edited.txt"}, "filler content"),
    ],
)
def test_another_experiment_cannot_resume_the_folder(server, change, named):
    Path("filler.txt").write_text("It rained all day. " * 99)
    Path("edited.txt").write_text("It snowed all day. " * 99)
    measure(server, haystack="filler.txt")
    before = Path("run/run.json").read_bytes()
    with pytest.raises(harness.InputError, match=named):
        measure(server, **{"haystack": "filler.txt"} | change)
    with pytest.raises(harness.InputError, match="base_url"):
        measure(server, haystack="filler.txt", base_url=f"{server.root}/other")
    assert Path("run/run.json").read_bytes() == before


def test_a_second_process_is_refused_and_ctrl_c_says_how_to_go_on(server):
    release = threading.Event()
    server.behave = lambda call: (len(server.calls) > 8 and not release.wait(60)) or perfect(call)
    with start(server, "--lengths 1k --depths 0,50,100 --trials 2 --concurrency 1") as process:
        process.wait_until(lambda: len(server.calls) > 8)
        with pytest.raises(harness.InputError, match="Another ucurve process"):
            measure(server)
        process.send(signal.SIGINT)
        code, message = process.wait(), process.text
    release.set()
    assert (code, len(records())) == (130, 8)
    assert "same command" in message
    assert "Traceback" not in message


def test_a_full_disk_keeps_the_finished_records(server):
    with start(server, "--lengths 1k --depths 0,50,100 --trials 20", small_disk) as process:
        assert process.wait() == 3
        assert "Cannot write" in process.text
    assert len(harness.load("run")) > 10
    assert measure(server, trials=20).complete
    assert len(records()) == 66


def test_a_newer_format_is_refused_by_name(cli):
    measure()
    manifest = json.loads(Path("run/run.json").read_text())
    assert manifest["format_version"] == 1
    Path("run/run.json").write_text(json.dumps(manifest | {"format_version": 2, "novelty": 1}))
    for command in ("fit run", "run --model sim --out run", "rescore run --scorer exact"):
        result = cli(command)
        assert (result.code, "format version 2" in result.err) == (2, True)


@pytest.mark.parametrize("name", ["example-135m", "example-360m"])
def test_format_version_one_opens_whole(name):
    shutil.copytree(ROOT / "runs" / name, "run")
    stored = records()
    frame = harness.load("run").set_index("id")
    assert len(frame) == len(stored) == 81
    assert all(frame.loc[key, ["reply", "score"]].tolist() == [r["reply"], r["score"]] for key, r in stored.items())
    assert harness.rescore("run", "match") == 0


def test_rescoring_needs_no_model_and_keeps_the_replies(server, cli):
    server.behave = lambda call: Say(f"It is {reader.perfect(call.prompt)}.")
    measure(server)
    before = records()
    server.calls.clear()
    assert (cli("rescore run --scorer exact").code, outcomes()) == (0, {"miss"})
    cli("rescore run --scorer match")
    assert (records(), server.calls) == (before, [])


def test_show_rebuilds_the_prompt_or_says_that_the_filler_changed(server, cli, monkeypatch):
    filler = Path("filler.txt").resolve()
    filler.write_text("It rained\tall day. " * 99)
    measure(server, haystack="filler.txt", depths=50, trials=1)
    monkeypatch.chdir("run")
    assert server.calls[-1].prompt in cli("show . needle-1000-d50-0").out
    assert "needle-1000-d50-0" in cli("show . needle-1000").err
    filler.write_text("It snowed all day. " * 99)
    result = cli("show . needle-1000-d50-0")
    assert (result.code, "has changed" in result.err, "snowed" in result.out) == (3, True, False)


def test_merged_shards_equal_the_single_run(cli):
    options = {"lengths": "500,1k", "trials": 7}
    measure(out="whole", **options)
    for shard in (1, 2, 3):
        assert measure(out=f"part{shard}", shard=f"{shard}/3", **options).complete
    assert sum(len(trials(f"part{shard}")) for shard in (1, 2, 3)) == 42
    assert cli("merge part1 part2 --out merged").code == 0
    assert not harness.fit("merged").health.complete
    cli("merge part3 --out merged")
    assert scores("merged") == scores("whole")
    assert harness.fit("merged").to_dict() == harness.fit("whole").to_dict()
    measure(out="alien", seed=5)
    assert cli("merge part1 alien --out mixed").code == 2
