"""The two promises, for the first release: what it did, and the folders that it wrote, still work."""

import json
import shutil
from pathlib import Path

import pytest

import harness
from tests.conftest import records, trials
from tests.golden import cases
from tests.golden.cases import expected
from tests.golden.comparing import assert_kept, without_what_the_changelog_removes
from tests.replies import Raw


@pytest.fixture(autouse=True)
def inputs(isolated):
    cases.lay_out_inputs()
    shutil.copytree(cases.RELEASE / "runs", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", cases.VARIANTS)
def test_prompts_scores_and_default_folders(name):
    options = cases.VARIANTS[name]
    in_the_releases_order = {"question_order": "file"} if "questions" in options else {}
    assert cases.observe(options | in_the_releases_order) == expected("variants")[name]


@pytest.mark.parametrize("line", cases.NAMED)
def test_the_default_folders_of_other_models(cli, line):
    assert cases.folder_made_by(cli, line) == expected("folders")[line]


@pytest.mark.parametrize("command", cases.COMMANDS)
def test_flags(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert set(cases.flags_of(cli, command)) >= set(expected("flags")[command])


def test_every_option_is_an_attribute_with_its_default():
    spec = harness.Spec(model="sim")
    attributes = {name: getattr(spec, name) for name in expected("defaults")}
    assert json.loads(json.dumps(attributes)) == expected("defaults")
    assert_kept(expected("defaults"), spec.model_dump(mode="json"))


@pytest.mark.parametrize("name", cases.FOLDERS)
def test_fit_json(cli, name):
    assert_kept(without_what_the_changelog_removes(expected("fit")[name]), cli(f"fit {name} --json").json)


@pytest.mark.parametrize("pair", cases.COMPARISONS)
def test_compare_json(cli, pair):
    """The release's advice on more trials overshot, and has been corrected."""
    released, current = expected("compare")[pair], cli(f"compare {pair} --json").json
    assert 0 < current["to_settle"]["more_trials"] < released["more_trials"]
    released = without_what_the_changelog_removes(released)
    assert current["reason"].startswith(released.pop("reason").partition(" About ")[0])
    assert_kept(released, current)


@pytest.mark.parametrize("name", cases.FOLDERS)
def test_a_folder_opens_whole_and_resumes_with_nothing_asked(cli, name):
    before = Path(name, "trials.jsonl").read_bytes()
    assert set(harness.load(name)["id"]) == set(records(name))
    assert harness.show(name, max(records(name))).problem is None
    assert cli(f"{cases.FOLDERS[name]} --no-report --out {name}").code == 0
    assert Path(name, "trials.jsonl").read_bytes() == before
    assert harness.rescore(name, "match") == 0


@pytest.mark.parametrize("name", ["grid", "packed", "qa", "rag"])
def test_a_folder_extends_and_pairs_with_a_new_run(cli, name):
    before = records(name)
    assert cli(f"{cases.FOLDERS[name]} --trials 5 --no-report --out {name}").code == 0
    assert cli(f"run --like {name} --no-report --out new").code == 0
    assert before.items() < records(name).items()
    comparison = harness.compare(name, "new")
    assert (comparison.paired, comparison.flipped, comparison.difference.estimate) == (True, [], 0)


def test_a_pending_batch_is_collected_and_not_paid_for_again(cli, server):
    manifest = Path("batch/run.json")
    manifest.write_text(manifest.read_text().replace(cases.STORED_ADDRESS, server.url))
    server.batches = [[(key, Raw(200, body)) for key, body in expected("batch").items()]]
    assert cli(f"{cases.PENDING_BATCH} {server.url} --no-report --out batch").code == 0
    assert [record["outcome"] for record in trials("batch")] == ["hit"] * 6
    assert server.calls == []
