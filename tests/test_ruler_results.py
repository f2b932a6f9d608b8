"""The summaries that RULER's own scripts write."""

from pathlib import Path

import pytest

from tests.conftest import SHARED, needs_shared_data


def summary(folder, scores, nulls="0/500", name="summary.csv"):
    rows = [range(len(scores) + 1), ["Tasks", *scores], ["Score", *scores.values()], ["Nulls", *[nulls] * len(scores)]]
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return Path(folder, name)


def headlines(result):
    return {line["lengths"][0]: line["score"]["estimate"] for line in result.json["scorecard"]["headlines"]}


def test_a_folder_gives_the_mean_over_the_tasks_at_each_length(cli):
    summary("root/m/synthetic/4096/pred", {"vt": 100.0, "qa_1": 90.0})
    summary("root/m/synthetic/16384/pred", {"vt": 1.0, "qa_1": 0.5}, nulls="3/400")
    result = cli("fit root --json")
    assert headlines(result) == pytest.approx({4096: 0.95, 16384: 0.0075})
    assert (result.json["models"][0]["model"], result.json["levels"][0]["effective_length"]["estimate"]) == ("m", 4096)
    printed = " ".join(cli("fit root").out.split())
    for phrase in ("RULER, at 4,096 tokens: 95.0", "over 2 of its 13 tasks", "as few as 400", "6 empty replies of m"):
        assert phrase in printed


def test_one_summary_has_the_length_in_its_path(cli, monkeypatch):
    monkeypatch.chdir(summary("m/synthetic/8k/pred", {"vt": 80.0, "qa_1": 60.0}).parent)
    assert headlines(cli("fit summary.csv --json")) == pytest.approx({8192: 0.7})


def test_a_summary_that_was_moved_has_a_mean_and_no_length(cli):
    printed = " ".join(cli("fit", summary("kept", {"vt": 80.0, "qa_1": 60.0}, name="llama.csv")).out.split())
    assert "over 2 tasks is 70.0. Its length is not known" in printed


def test_a_task_that_was_scored_alone_counts_once_and_a_stray_summary_is_named(cli):
    summary("m/4096/pred", {"vt": 80.0, "qa_1": 60.0})
    summary("m/4096/pred", {"vt": 0.0}, name="summary-vt.csv")
    summary("m/4096/pred", {"cwe": 10.0}, name="summary-cwe.csv")
    summary("m", {"fwe": 0.0})
    result = cli("fit m --json")
    assert (headlines(result), "summary.csv is left out" in result.err) == (pytest.approx({4096: 0.5}), True)


@pytest.mark.slow
def test_the_models_of_a_folder_are_kept_apart_and_ranked(cli):
    for folder, score in (("old/m", 50.0), ("new/m", 99.0)):
        for length in (4096, 8192):
            summary(f"root/{folder}/synthetic/{length}/pred", {"vt": score, "qa_1": score})
    ranking = cli("report root --out page --json").json["ranking"]
    assert [(row["name"], row["tied_with"]) for row in ranking] == [("new/m", []), ("old/m", [])]
    assert "RULER by length" in Path("page/report.html").read_text()


@pytest.mark.parametrize(
    ("score", "nulls", "cause"), [("high", "0/5", "not a number"), (101, "0/5", "out of 100"), (5, "0/0", "Nulls")]
)
def test_a_damaged_summary_is_named(cli, score, nulls, cause):
    result = cli("fit", summary("m/4096/pred", {"vt": score}, nulls))
    assert (result.code, "summary.csv" in result.err, cause in result.err) == (2, True, True)


def test_a_table_of_ones_own_may_be_called_summary(cli):
    Path("summary.csv").write_text("depth,trials,hits\n0,10,9\n0.5,10,2\n1,10,9\n")
    assert cli("fit summary.csv --json").json["curves"][0]["trials"] == 30


@needs_shared_data
def test_real_summaries(cli):
    assert headlines(cli("fit --json", SHARED / "ruler-results")) == pytest.approx(
        {4096: 0.8551, 8192: 0.8544}, abs=1e-4
    )
