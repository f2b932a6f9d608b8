import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from benchmarks import calibration
from harness.results.formats import published_curves
from harness.stats.curves import simulator, simulator_at
from tests.conftest import ROOT, SHARED, drawn, measure, needs_shared_data

DEPTHS = (0, 25, 50, 75, 100)


def fitted_table(*rows, trials=200, **options):
    lines = [
        f"{1000 * 2**n},{d},{trials},{round(a * trials)}"
        for n, row in enumerate(rows)
        for d, a in zip(DEPTHS, row, strict=True)
    ]
    Path("table.csv").write_text("\n".join(["length,depth,trials,hits", *lines]))
    return harness.fit("table.csv", **options)


def fit_table(*rows, **options):
    return fitted_table(*rows, **options).to_dict()


@pytest.mark.slow
def test_the_published_curves():
    fitted = harness.fit(ROOT / "harness/data/liu-published.csv").to_dict()
    curves = {(curve["model"], curve["task"]): curve for curve in fitted["curves"]}
    assert (len(curves), len(fitted["groups"]), fitted["quality"]) == (7, 7, None)
    assert len(published_curves().cells) == 35
    for (_, task), curve in curves.items():
        assert curve["simulator"]["fits"] is False
        assert curve["free_ends"]["fits"] is (task == "qa")
        if task == "qa":
            assert 0.365 < curve["simulator"]["max_error"] < 0.465
        assert curve["free_ends"]["max_error"] == pytest.approx(0.07 if task == "kv" else 0.007, abs=0.006)
    gpt = curves["gpt-3.5-turbo", "qa"]
    estimates = [gpt["free_ends"][name]["estimate"] for name in ("tau", "floor", "start", "end")]
    assert estimates == pytest.approx([0.114, 0.538, 0.758, 0.633], abs=0.002)
    assert (gpt["shape"], round(gpt["simulator"]["tau"]["estimate"], 2)) == ("u", 0.08)


@pytest.mark.parametrize(
    ("accuracy", "shape"),
    [
        ((0.9, 0.6, 0.5, 0.6, 0.8), "u"),
        ((0.9, 0.8, 0.7, 0.6, 0.5), "primacy"),
        ((0.5, 0.6, 0.7, 0.8, 0.9), "recency"),
        ((0.5, 0.5, 0.5, 0.5, 0.9), "recency"),
        ((0.7, 0.7, 0.7, 0.7, 0.7), "flat"),
        ((0.5, 0.8, 0.9, 0.8, 0.5), "undetermined"),
    ],
)
def test_only_a_u_is_called_a_u(accuracy, shape):
    assert fitted_table(accuracy).groups[0].curves[0].shape == shape


def test_five_of_five_is_not_certainty():
    fitted = fit_table([1] * 5, trials=5)
    assert fitted["curves"][0]["cells"][0]["low"] == pytest.approx(0.566, abs=0.001)
    assert any("too easy" in warning and "--task" in warning for warning in fitted["warnings"])


def test_one_miss_at_an_end_does_not_wreck_the_fit():
    clean, slipped = (fit_table((start, 0.6, 0.45, 0.6, 1))["curves"][0]["simulator"] for start in (1, 0.995))
    assert slipped["tau"] == clean["tau"]
    assert slipped["fits"] is True


def test_too_few_depths_are_said_to_be():
    (curve,) = harness.fit(measure()).to_dict()["curves"]
    assert curve["simulator"]["tau"] == {"estimate": None, "low": None, "high": None}
    assert "Too few depths" in curve["free_ends"]["note"]


def test_effective_length_by_both_rules():
    rows = [[0.9] * 5, [0.9, 0.9, 0.6, 0.9, 0.9], [0.5] * 5, [0.9] * 5]
    fitted = fit_table(*rows)
    assert fitted["effective_length"] == {"estimate": 2000, "low": 2000, "high": 4000}
    assert fitted["effective_length_worst_depth"]["estimate"] == 1000
    assert harness.effective_length("table.csv", threshold=0.856).estimate == 1000
    assert astuple(harness.effective_length("table.csv", threshold=0.3)) == (8000, 8000, None)
    assert astuple(harness.effective_length("table.csv", threshold=0.99)) == (None, None, 1000)


def test_quality_is_recovered_across_lengths():
    def recall(length, depth):
        return simulator_at(depth, 0.7, length / 1000)

    trials = drawn(recall, [20_000, 50_000, 90_000], np.linspace(0, 1, 5), items=100)
    quality = harness.fit(trials).groups[0].quality["quality"]
    assert 0.6 < quality.low < 0.7 < quality.high < 0.8


def test_a_known_curve_comes_out_of_the_fit():
    trials = drawn(lambda _, depth: simulator(depth, 0.15, 0.3), [1000], np.linspace(0, 1, 11), items=600)
    (curve,) = harness.fit(trials).groups[0].curves
    fitted = curve.models["simulator"]
    assert (curve.shape, curve.trials, fitted.fits) == ("u", 6600, True)
    for name, truth in {"tau": 0.15, "floor": 0.3}.items():
        assert fitted[name].low < truth < fitted[name].high
        assert fitted[name].estimate == pytest.approx(truth, abs=0.12)


def test_reused_items_widen_the_intervals():
    def width(correlation):
        trials = drawn(lambda _, depth: simulator_at(depth, 0.5, 8), [200], np.arange(1, 10) / 10, 40, correlation)
        middle = harness.fit(trials).groups[0].curves[0].models["simulator"]["middle"]
        return middle.high - middle.low

    assert width(0.9) > 1.5 * width(0)


def test_a_fit_that_gives_no_interval_covers_nothing():
    assert calibration.coverage(items=5, correlation=0, runs=1, models=["simulator"], depths=3) == {
        ("simulator", name): 0 for name in calibration.TRUTH
    }


@pytest.mark.slow
def test_quick_calibration():
    assert min(calibration.coverage(items=20, correlation=0.5, runs=60, models=["simulator"]).values()) >= 0.88
    assert calibration.flat_called_u(items=20, correlation=0.5, runs=60) <= 0.05
    for name, case in calibration.GATE_CASES.items():
        assert case.allows(calibration.gate_rate(case, correlation=0.5, runs=20), slack=0.1), name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Depth;Trials;Accuracy\r\n0;1 000;0,9\r\n0,5;1 000;0,5\r\n;;\r\n1;1 000;0,8\r\n", "cp1252"),
        ("Résultats\n\nDepth (%)\tTrials\tAccuracy\n0\t1000\t90%\n50\t1000\t50%\n100\t1000\t80%\n", "utf-16"),
        (
            'sep=,\n depth , trials , hits ,\n0%,"1,000",900,\n50%,"1,000",500,\n100%,"1,000",800,\nTotal,3000,2200',
            "utf-8-sig",
        ),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(text, encoding):
    Path("Saved.CSV").write_bytes(text.encode(encoding))
    cells = harness.fit("Saved.CSV").groups[0].cells.to_dict("records")
    assert [(c["depth"], c["scored"], round(c["hits"])) for c in cells] == [
        (0, 1000, 900),
        (0.5, 1000, 500),
        (1, 1000, 800),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,10,11", "more hits"),
        ("0,ten,1", "'ten'"),
        ("150,10,1", "150"),
        ("0,10,1,4", "more cells"),
        ("mid,10,1", "'mid'"),
    ],
)
def test_a_wrong_table_is_refused(row, cause):
    Path("table.csv").write_text(f"depth,trials,hits\n{row}\n50,10,5\n")
    with pytest.raises(harness.InputError, match=cause):
        harness.fit("table.csv")


def test_lengths_with_an_exponent_as_r_and_excel_write_them():
    Path("table.csv").write_text("length,depth,trials,hits\n1.500E+03,50,10,9\n1e+05,50,10,5\n")
    assert list(harness.fit("table.csv").source.cells["length"]) == [1500, 100_000]


def test_a_row_that_has_lost_its_length_is_refused():
    Path("table.csv").write_text("length,depth,trials,hits\n1000,0,10,9\n,50,10,5\n")
    with pytest.raises(harness.InputError, match="no length"):
        harness.fit("table.csv")


def test_kamradts_three_formats():
    Path("oldest.json").write_text(
        json.dumps([{"token_limit": 1000, "depth_percent": 50, "score": s} for s in (10, 7, 5)])
    )
    assert harness.load("oldest.json")["score"].tolist() == [1, 1, 0]
    assert harness.fit("oldest.json", pass_mark=10).groups[0].cells["hits"].item() == 1
    Path("v1").mkdir()
    Path("v1/a.json").write_text(json.dumps({"model": "m", "context_length": 9, "depth_percent": 0.5, "score": 10}))
    assert harness.load("v1")[["model", "length", "depth"]].to_numpy().tolist() == [["m", 9, 0.005]]
    row = {"schema_version": 2, "context_length": 1000, "target_depth_percent": 10.0}
    rows = [row | {"status": "ok", "score": {"value": 1.0}}, row | {"status": "error", "score": None}]
    Path("v2.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert harness.fit("v2.jsonl").health.outcomes == {"hit": 1, "error": 1}


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "rows"), [("claude-2.1-v1.tar.gz", 1376), ("OpenAI_OriginalResults.json", 225), ("v2-standin.jsonl", 66)]
)
def test_kamradts_real_results_load_whole(name, rows):
    assert len(harness.load(SHARED / "kamradt" / name)) == rows


def test_the_finding_is_not_picked_from_the_length_with_the_clearest_shape(cli):
    fitted_table([0.9, 0.6, 0.1, 0.6, 0.9], [0.5, 0.6, 0.5, 0.4, 0.5], trials=20)
    findings = " ".join(cli("fit table.csv").out.split())
    assert "At 2,000 tokens, recall is 50%" in findings
    assert "Over all lengths together, recall is 70%" in findings


def test_cells_of_one_trial_are_pooled_for_drawing():
    Path("thin.csv").write_text("depth,trials,hits\n" + "".join(f"{d},1,{int(d > 50)}\n" for d in range(0, 101, 2)))
    points = harness.fit("thin.csv").groups[0].curves[0].points
    assert points["accuracy"].round(2).tolist() == [0, 0, 0, 0.44, 1, 1, 1]


def test_a_tables_controls_count_all_their_trials():
    trials = drawn(lambda _, depth: 0.5 + 0 * depth, [1000], [0, 0.5, 1], 5)
    controls = trials.head(2).assign(condition="control-needle-only", depth=None, score=[1, 0], weight=[90, 10])
    [control] = harness.fit(pd.concat([trials, controls])).health.controls
    assert (control.trials, control.accuracy.estimate) == (100, 0.9)


def test_a_curve_that_could_not_be_tested_is_not_said_to_fit():
    rows = [f"{depth},2000,{hits}" for depth, hits in {0: 1600, 10: 1000, 50: 500, 100: 1500}.items()]
    Path("four.csv").write_text("\n".join(["depth,trials,hits", *rows]))
    [found] = [found for found in harness.fit("four.csv").findings if found.kind == "tau_and_floor"]
    assert "cannot be tested" in found.text
