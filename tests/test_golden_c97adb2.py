"""The two promises, for the second release: what it did, and the folders that it wrote, still work."""

import importlib
import shutil
from pathlib import Path

import pytest

import harness
from tests.conftest import records
from tests.engine import Engine
from tests.golden import c97adb2_cases as release
from tests.golden import cases
from tests.golden.comparing import assert_kept, without_what_the_changelog_removes

STORED = release.RELEASE / "runs"
RUNS = sorted(str(manifest.parent.relative_to(STORED)) for manifest in STORED.rglob("run.json"))
CHANGE_EVERY_TIME = ("answered_at", "latency_p50", "latency_p95")
GROW_WITH_THE_JUDGES_CHECK = ("input_tokens", "output_tokens")


@pytest.fixture(autouse=True)
def inputs(isolated):
    release.lay_out_inputs()


@pytest.fixture
def stored_runs():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def assert_as_released(released, result, ignoring=()):
    assert result.code == released["exit"], result.err
    assert_kept(without_what_the_changelog_removes(released["json"]), result.json, ignoring=ignoring)


@pytest.mark.slow
def test_the_commands_measure_what_they_measured(cli):
    for name, line in release.MEASURING.items():
        line += " --question-order file" if "--questions" in line else ""
        ignoring = CHANGE_EVERY_TIME + (GROW_WITH_THE_JUDGES_CHECK if name == "judged" else ())
        assert_as_released(release.expected("measured")[name], cli(f"{line} --out {name} --json"), ignoring)


@pytest.mark.parametrize("line", release.READING)
def test_stored_runs_say_what_they_said(cli, stored_runs, line):
    assert_as_released(release.expected("read")[line], cli(f"{line} --json"))


@pytest.mark.parametrize("name", RUNS)
def test_a_folder_opens_whole(stored_runs, name):
    assert set(harness.load(name)["id"]) == set(records(name))
    assert harness.show(name, max(records(name))).problem is None


@pytest.mark.parametrize("name", release.MEASURING)
def test_a_folder_resumes_with_nothing_asked_and_the_same_verdict(cli, stored_runs, name):
    released = release.expected("measured")[name]
    before = {run: records(run) for run in RUNS}
    result = cli(f"{release.MEASURING[name]} --out {name} --json --no-report")
    assert (result.code, result.json["asked"]) == (released["exit"], 0)
    assert result.json.get("verdict") == released["json"].get("verdict")
    assert {run: records(run) for run in RUNS} == before


@pytest.mark.slow
def test_an_audit_goes_on_from_its_folder_and_prints_the_same_keys(cli, stored_runs, server):
    Engine(server)
    manifest = Path("audit-pass/run.json")
    manifest.write_text(manifest.read_text().replace(cases.STORED_ADDRESS, server.url))
    before = records("audit-pass")
    result = cli(f"{release.AUDIT} {server.url} --margin 30 --out audit-pass --json")
    assert (result.code, result.json["verdict"]) == (0, "pass")
    assert before.items() < records("audit-pass").items()
    released = without_what_the_changelog_removes(release.expected("measured")["audit-pass"]["json"])
    assert released.keys() <= result.json.keys()


@pytest.mark.parametrize("command", release.COMMANDS)
def test_flags(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert set(cases.flags_of(cli, command)) >= set(release.expected("flags")[command])


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("harness", "InputError MeasurementError Observer Reply Run Spec audit compare edges_first effective_length"),
        ("harness", "fit forecast gate gate_forecast like load merge rank rescore run run_async show study"),
        ("harness", "write_report"),
        ("harness.tasks", "Decoy Draw PlantedTask Puzzle Task Trial"),
        ("harness.spec", "Role option setting"),
        ("harness.spec.catalogue", "PLANS PROVIDERS SCORERS TASKS"),
        ("harness.scoring", "Scorer"),
        ("harness.providers", "Failure Kind Provider"),
        ("harness.plans", "Conclusion Grid"),
    ],
)
def test_what_the_manual_showed_can_be_imported(module, names):
    imported = importlib.import_module(module)
    assert [name for name in names.split() if not hasattr(imported, name)] == []
