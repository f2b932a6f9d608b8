"""The shards of a study are merged model by model."""

import shutil
from pathlib import Path

import pytest

import harness
from tests.conftest import records

MODELS = ["sim:quality=0.9", "sim:quality=0.2"]
GRID = {"lengths": 500, "depths": "0,50", "trials": 3}


def shards(second=MODELS, **changes):
    harness.study(MODELS, shard="1/2", out="one", **GRID)
    harness.study(second, shard="2/2", out="two", **GRID | changes)


def scores(study):
    return {run.name: {key: row["score"] for key, row in records(run).items()} for run in Path(study).glob("sim*")}


def test_the_merged_study_is_the_whole_one_and_resumes(cli):
    shards(MODELS[::-1])
    harness.study(MODELS, out="whole", **GRID)
    for _ in range(2):
        assert cli("merge one two --out merged").out.startswith("merged holds 24 records")
    assert (len(scores("merged")), scores("merged")) == (2, scores("whole"))
    assert [run.asked for run in harness.study(MODELS, out="merged", **GRID).runs] == [0, 0]


def test_models_are_matched_by_what_they_are_and_may_go_into_one_of_the_shards():
    shards()
    first, second = sorted(filter(Path.is_dir, Path("two").iterdir()))
    first.rename("aside")
    second.rename(first)
    Path("aside").rename(second)
    assert harness.merge("one", "two", out="one") == 24


def test_a_model_that_one_shard_lacks_is_named(cli):
    shards()
    shutil.rmtree("two/sim-quality-0.2")
    result = cli("merge one two --out merged")
    assert (result.code, "two has no run of the model in merged/sim-quality-0.2" in result.err) == (0, True)


def test_a_refusal_of_one_model_leaves_nothing_written():
    shards()
    shutil.rmtree("two/sim-quality-0.9")
    harness.run(harness.Spec(model=MODELS[0], seed=7, out="two/sim-quality-0.9", **GRID))
    with pytest.raises(harness.InputError, match="`seed`"):
        harness.merge("one", "two", out="merged")
    assert not Path("merged").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("one two/sim-quality-0.2 --out merged", "holds a single run"),
        ("one two --out two/sim-quality-0.2", "holds a single run"),
        ("one missing --out merged", "missing is neither a run nor a study"),
    ],
)
def test_what_is_no_study_is_named(cli, arguments, cause):
    shards()
    result = cli(f"merge {arguments}")
    assert (result.code, cause in result.err) == (2, True)
