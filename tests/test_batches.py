"""No reply that a batch was paid for is lost, and no batch is paid for twice."""

import json
import signal
import threading
from pathlib import Path

import pytest

import harness
from tests.calls import Call
from tests.conftest import books, measure, outcomes, records, trials
from tests.processes import Process
from tests.replies import Raw, Say, beyond_the_controls, error, openai_row, perfect


def leave_a_batch_pending(server, protocol="openai", **options):
    server.on_get = lambda path, usual: error(401, "Not now") if "batch-" in path else usual
    assert "Cannot collect" in measure(server, protocol, batch=True, **options).stopped
    server.on_get = lambda path, usual: usual


@pytest.mark.slow
def test_a_smaller_grid_keeps_the_whole_batch(server, batch_protocol):
    leave_a_batch_pending(server, batch_protocol, lengths="500,1k", trials=3)
    assert books().reserved_tokens > 13_500
    measure(server, batch_protocol, batch=True, lengths=500, depths=50, trials=1)
    assert (len(trials(outcome="hit")), len(server.batches), books().reserved_tokens) == (18, 1, 0)


def test_a_batch_of_questions_beyond_a_smaller_number_of_trials_is_kept(server):
    options = {"model": "openai:m", "base_url": server.url, "task": "qa", "documents": 3, "batch": True, "out": "run"}
    options["min_oracle"] = 0
    options["questions"] = Path(__file__).parent / "golden/inputs/questions.csv"
    server.on_get = lambda path, usual: error(401, "Not now") if "batch-" in path else usual
    harness.run(harness.Spec(trials=6, **options))
    server.on_get = lambda path, usual: usual
    harness.run(harness.Spec(trials=1, **options))
    assert len(records()) == len(server.calls) == 6 * 5


@pytest.mark.parametrize("pending_in", ["run", "other"])
def test_merging_keeps_a_pending_batch(server, pending_in):
    leave_a_batch_pending(server, out=pending_in, shard="1/2")
    measure(server, out="other" if pending_in == "run" else "run", shard="2/2")
    harness.merge("other", out="run")
    asked = len(server.calls)
    assert (measure(server).scored, len(server.calls), books().reserved_tokens) == (6, asked, 0)


def test_a_batch_whose_answer_was_lost_is_found_again(server, batch_protocol):
    server.on_submit = lambda requests, accept: accept() and error(502, "Bad gateway")
    assert (measure(server, batch_protocol, batch=True).scored, len(server.batches)) == (6, 1)


def test_anothers_batch_of_the_same_size_is_not_taken_for_ours(server, batch_protocol):
    measure(server, batch_protocol, batch=True, seed=1, out="other")
    server.on_submit = lambda requests, accept: error(502, "Bad gateway")
    assert "does not list it" in measure(server, batch_protocol, batch=True).stopped
    server.on_submit = lambda requests, accept: accept()
    run = measure(server, batch_protocol, batch=True)
    assert (run.scored, run.reserved_tokens, len(server.batches)) == (6, 0, 2)


def test_if_the_service_cannot_say_the_batch_is_not_submitted_again(server):
    server.on_submit = lambda requests, accept: accept() and error(502, "Bad gateway")
    server.on_get = lambda path, usual: error(404, "No list") if path.endswith("/batches") else usual
    for _ in range(2):
        assert "delete run/submitting.json" in measure(server, batch=True).stopped
    assert len(server.batches) == 1


def test_ctrl_c_during_a_submission_does_not_pay_twice(server):
    release = threading.Event()
    server.on_submit = lambda requests, accept: (accepted := accept()) and release.wait(20) and accepted
    command = f"run --model openai:test --base-url {server.url} --lengths 1k --depths 0,50,100 --trials 2 --batch"
    with Process(f"{command} --out run") as process:
        process.wait_until(lambda: server.batches)
        process.send(signal.SIGINT)
        assert process.wait() == 130
    release.set()
    assert (measure(server, batch=True).scored, len(server.batches)) == (6, 1)


def test_the_trials_of_a_lost_batch_are_asked_again(server, batch_protocol):
    leave_a_batch_pending(server, batch_protocol)
    server.on_get = lambda path, usual: error(404, "No such batch") if "batch-0" in path else usual
    run = measure(server, batch_protocol, batch=True)
    assert (run.scored, len(server.batches), run.reserved_tokens > 6000) == (6, 2, True)


def test_a_torn_line_costs_only_its_own_trial(server, batch_protocol):
    def tear(path, usual):
        is_output = "batch-0" in path and path.endswith(("output/content", "results"))
        return Raw(200, usual.body[:30] + usual.body[usual.body.index("\n") :]) if is_output else usual

    server.on_get = tear
    assert measure(server, batch_protocol, batch=True).scored == 5
    assert (measure(server, batch_protocol, batch=True).scored, len(server.batches[1])) == (6, 1)


def test_a_batch_too_large_for_the_queue_goes_in_smaller_ones_in_turn(server):
    cause = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached. Limit: 2,500 enqueued tokens"}
    server.pages["/v1/batches/too-large"] = {"id": "too-large", "status": "failed", "errors": {"data": [cause]}}

    def queue(requests, accept):
        is_waiting = server.batches and not any(f"batch-{len(server.batches) - 1}" in path for path in server.gets)
        fits = sum(call.tokens for _, call in requests) <= 2500
        return accept() if fits and not is_waiting else Raw(200, {"id": "too-large"})

    server.on_submit = queue
    run = measure(server, batch=True)
    assert (run.scored, run.reserved_tokens, list(map(len, server.batches))) == (6, 0, [2, 2, 2])


def test_what_the_server_refused_of_the_controls_is_remembered_for_a_batch(server):
    server.behave = lambda c: error(400, "temperature is unsupported") if "temperature" in c.body else perfect(c)
    measure(server, trials=1)
    assert measure(server, batch=True).complete
    assert sum("temperature" in call.body for call in server.calls) == 1


def test_a_submission_that_dribbles_has_a_deadline(server):
    release = threading.Event()
    measure(server, trials=1)
    server.on_submit = lambda requests, accept: release.wait(20) and error(500, "Too late")
    stopped = measure(server, batch=True, timeout=0.2).stopped
    release.set()
    assert "--timeout of 0.2" in stopped


def test_status_codes_of_null_in_results_are_read(server, cli):
    command, rows = write_and_run(server, cli)
    for row in rows:
        row["response"]["status_code"] = None
    assert (read(cli, command, rows).code, outcomes()) == (0, {"hit"})


def write_and_run(server, cli, options=""):
    command = f"run --model openai:m --base-url {server.url} --lengths 300 --depths 50 --trials 2 --no-report --out run"
    written = cli(f"{command} {options} --batch-requests in.jsonl --json")
    assert (written.code, written.json["requests_written"]) == (0, 8)
    requests = map(json.loads, Path("in.jsonl").read_text().splitlines())
    return command, [openai_row(r["custom_id"], server.answer(Call(r["url"], r["body"], {}))) for r in requests]


def read(cli, command, rows):
    Path("out.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return cli(f"{command} --batch-results out.jsonl")


def test_results_made_under_other_parameters_are_refused(server, cli):
    command, rows = write_and_run(server, cli, "--param temperature=1")
    assert (read(cli, command, rows).code, read(cli, f"{command} --param temperature=1", rows).code) == (2, 0)


def test_an_error_after_a_good_line_does_not_replace_it(server, cli):
    command, rows = write_and_run(server, cli)
    errors = [openai_row(row["custom_id"], error(500, "boom")) for row in rows]
    assert (read(cli, command, rows + errors).code, outcomes()) == (0, {"hit"})


def test_slips_with_batch_files_lose_nothing(server, cli):
    command, rows = write_and_run(server, cli)
    assert "holds requests, and not results" in cli(f"{command} --batch-results in.jsonl").err
    read(cli, command, rows)
    results = Path("out.jsonl").read_bytes()
    assert (cli(f"{command} --batch-requests out.jsonl").code, Path("out.jsonl").read_bytes()) == (2, results)
    nothing = cli(f"{command} --batch-requests again.jsonl")
    assert (nothing.code, "Nothing is left" in nothing.err, Path("again.jsonl").exists()) == (0, True, False)


def test_an_overflow_in_an_earlier_batch_does_not_bar_the_resume(server):
    server.behave = beyond_the_controls(lambda call: error(400, "Prompt too long"))
    leave_a_batch_pending(server)
    server.behave = perfect
    assert measure(server).complete


def test_each_task_of_a_batch_is_held_to_its_own_output_cap(server):
    Path("brief.py").write_text(
        "from harness.tasks.synthetic.needle import Needle\n"
        "class Brief(Needle):\n"
        "    name, max_output_tokens = 'brief', 20\n"
    )
    server.behave = lambda call: Say(perfect(call).text + " It is so." * 10 * (call.cap > 20))
    measure(server, task="python:brief:Brief,needle", batch=True)
    assert {record["cut_off"] for record in trials(task="needle")} == {None}
