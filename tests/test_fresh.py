"""--fresh measures again, and loses nothing that was measured before."""

from pathlib import Path

import pytest

import harness
from tests.conftest import measure, records


def test_fresh_measures_again_and_keeps_the_earlier_results(cli):
    command = "run --model sim --lengths 300 --depths 50 --trials 2 --no-report --out run --json"
    cli(command)
    Path("run/notes.txt").write_text("Mine.")
    before = records()
    assert [cli(f"{command} --fresh").json["asked"] for _ in range(2)] == [8, 8]
    first, _ = sorted(Path().glob("run.before-*"))
    assert (records(first), Path("run/notes.txt").exists()) == (before, True)
    assert cli(f"{command} --fresh --dry-run").json["trials"] == 2


def test_fresh_after_a_kill_leaves_the_earlier_trials_as_they_were():
    measure()
    before = Path("run/trials.jsonl").read_text().splitlines()
    Path("run/trials.jsonl").write_text("\n".join(before[:-1]) + "\n")
    Path("run/awaiting.jsonl").write_text(before[-1] + "\n")
    measure(fresh=True)
    [earlier] = Path().glob("run.before-*")
    assert len((earlier / "trials.jsonl").read_text().splitlines()) == len(records()) == len(before)


def test_fresh_moves_nothing_until_the_run_is_agreed_to():
    class Refusing(harness.Observer):
        def starting(self, path, forecast):
            raise harness.MeasurementError("No.")

    measure()
    with pytest.raises(harness.MeasurementError):
        harness.run(harness.like("run", out="run", fresh=True), observer=Refusing())
    assert records() and not list(Path().glob("run.before-*"))
