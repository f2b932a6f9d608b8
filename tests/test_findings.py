"""What is said of a run is true of its trials, and comes in the order in which a reader needs it."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import harness
from harness.core.finding import Stage
from harness.stats.curves import simulator
from harness.stats.design import trials_for_tau
from tests import reader
from tests.conftest import SHARED, drawn, measure, needs_shared_data
from tests.replies import Say, perfect

CLAIMS_A_LENGTH = {"effective_length", "relative_effective_length", "search_so_far"}
DENIES_A_LENGTH = {"fails_at_the_shortest", "effective_length_unknown"}
OF_TAU = {"tau_and_floor", "rough_tau_and_floor", "tau_undetermined", "tau_out_of_reach", "too_flat_for_tau"}
OF_MISSES = {"worst_cell", "shape_at", "narrow_u", "no_curve_fits", "fails_at_the_shortest", *OF_TAU}
UNREADABLE = re.compile(r"\?|\)\*|fits, off by|no lower bound|no upper bound|\bnan\b|\bNone\b(?! of)")
CURVES = {
    "all hits": lambda length, depth: 1.1 + 0 * depth,
    "all misses": lambda length, depth: 0 * depth,
    "hopeless": lambda length, depth: 0.03 + 0 * depth,
    "flat": lambda length, depth: 0.47 + 0 * depth,
    "u": lambda length, depth: simulator(depth, 0.1, 0.2),
    "cliff": lambda length, depth: np.where(length > 2000, 0.05, 1.1),
}


def kinds(fit):
    return [found.kind for found in fit.findings]


def said(fit):
    return [found.text for found in fit.findings if found.stage is not Stage.NEXT_STEP]


def cut_at(window, share=1.0):
    def behave(call):
        if call.tokens > window and call.tokens % 100 < 100 * share:
            return Say(reader.perfect("\n\n" + call.prompt[-4 * window :]), read=window)
        return perfect(call)

    return behave


@st.composite
def random_runs(draw):
    lengths = sorted(draw(st.sets(st.sampled_from([1000, 2000, 4000, 16000]), min_size=1)))
    depths = draw(st.sampled_from([[0.5], [0, 1], [0, 0.5, 1], [0, 0.08, 0.5, 0.92, 1]]))
    curve, items = draw(st.sampled_from(list(CURVES))), draw(st.sampled_from([1, 3, 12]))
    trials = drawn(CURVES[curve], lengths, depths, items, seed=draw(st.integers(0, 99)))
    spoiled = trials["length"].isin(draw(st.sets(st.sampled_from(lengths))))
    spoiled &= trials["item"] >= draw(st.integers(0, 2))
    failure = draw(st.sampled_from(["truncated", "overflow", "error", "never asked"]))
    trials = trials.assign(score=trials["score"].mask(spoiled), outcome=trials["outcome"].mask(spoiled, failure))
    if draw(st.integers(0, 7)) == 0:
        trials = trials.assign(search_shortest=1000, search_longest=128_000, search_precision=0.15)
    return trials, draw(st.sampled_from([None, None, 0.6, 0.856]))


def check_the_findings(run):
    trials, threshold = run
    fit = harness.fit(trials, threshold=threshold)
    scored = trials.dropna(subset="score")
    coverage = trials.groupby("length")["score"].agg(lambda scores: scores.notna().mean())
    with_a_verdict = set(coverage.index[coverage >= 0.95])
    answers = [found for found in fit.findings if found.stage is Stage.ANSWER]
    seen = set(kinds(fit))

    stages = [list(Stage).index(found.stage) for found in fit.findings]
    assert stages == sorted(stages) and answers
    assert not any(UNREADABLE.search(found.text) for found in fit.findings)
    for found in answers:
        named = {int(number.replace(",", "")) for number in re.findall(r"\d+,\d{3}(?! trials)", found.text)}
        if fit.source.reading.picks_its_lengths:  # It estimates between the lengths that it asked.
            assert all(length <= scored["length"].max() for length in named), found.text
        else:
            assert named <= with_a_verdict, found.text

    assert not (seen & CLAIMS_A_LENGTH and seen & DENIES_A_LENGTH)
    assert len(seen & OF_TAU) <= 1
    assert "nothing_known" not in seen or len(answers) == 1
    assert ("no_verdict" in seen) == (with_a_verdict != set(coverage.index))
    for found in answers:
        if found.kind == "no_misses":
            assert scored.loc[scored["length"] <= found.evidence["longest"], "score"].min() == 1
            assert not seen & OF_MISSES
        if found.kind == "relative_effective_length" and not fit.source.reading.picks_its_lengths:
            assert found.evidence["base"].estimate >= 0.1
        if found.kind in ("effective_length", "relative_effective_length") and not fit.source.reading.picks_its_lengths:
            assert set(coverage.index[coverage.index <= found.evidence["reach"].estimate]) <= with_a_verdict


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@seeded(10)
@given(random_runs())
def test_no_finding_names_an_unscored_length_or_contradicts_another(run):
    check_the_findings(run)


@pytest.mark.slow
@seeded(200)
@given(random_runs())
def test_the_same_of_many_more_runs(run):
    check_the_findings(run)


@pytest.mark.slow
def test_a_search_stopped_by_its_budget_claims_only_what_it_scored(cli):
    result = cli("limit --model sim --max-length 128k --max-input-tokens 60k --out run --json")
    longest = harness.load("run").query("depth >= 0")["length"].max()
    assert (result.code, result.json["complete"]) == (3, False)
    assert result.json["findings"][0]["kind"] == "unfinished_search"
    assert result.json["effective_length"]["estimate"] <= longest < 128_000
    assert "128,000" not in result.err.partition("\n")[2]
    assert "The search is unfinished" in Path("run/report.html").read_text()
    assert said(harness.fit("run/cells.csv")) == said(harness.fit("run"))

    step = harness.fit("run").findings[-1].evidence["command"]
    assert cli("", *shlex.split(step)[1:], "--no-report", "--json").json["asked"] > 0


def test_a_cut_comes_first_and_no_advice_contradicts_it(server, cli):
    server.behave = cut_at(2048)
    measure(server, lengths="1k,1500,4k,8k")
    fit = harness.fit("run")
    assert kinds(fit) == ["unscored", "no_verdict", "no_misses", "widen_the_window"]
    assert fit.findings[0].text.startswith("The server cut 12 prompts at 4,000 and 8,000 tokens")
    assert fit.findings[2].text == "No misses up to 1,500 tokens, in 12 trials."
    assert "too easy" not in cli("fit run").out + " ".join(fit.health.warnings)


@pytest.mark.slow
def test_a_runs_cells_give_the_same_findings_as_the_run(server, cli):
    def behave(call):
        return Say("?") if call.tokens % 3 == 0 else cut_at(2048, share=0.99)(call)

    server.behave = behave
    measure(server, lengths="1k,1500,4k", trials=8, label="=build", threshold=0.5)
    cli("report run")
    ours, theirs = harness.fit("run"), harness.fit("run/cells.csv")
    assert said(theirs) == said(ours)
    assert (theirs.health.complete, theirs.health.outcomes) == (False, ours.health.outcomes)
    assert theirs.groups[0].effective == ours.groups[0].effective


@pytest.mark.parametrize(
    ("accuracy", "sentence"),
    [
        (0.03, "Fails even at the shortest length"),
        (0.47, "only 47% even at 1,000 tokens. Up to there, accuracy stays above 40%."),
    ],
)
def test_a_model_that_is_bad_everywhere_is_not_said_to_last(accuracy, sentence):
    rows = [f"{length},50,100,{round(100 * accuracy)}" for length in (1000, 128_000)]
    Path("flat.csv").write_text("\n".join(["length,depth,trials,hits", *rows]))
    assert sentence in harness.fit("flat.csv").findings[0].text
    assert (harness.effective_length("flat.csv").estimate is None) == (accuracy < 0.1)


def test_no_misses_is_said_once_with_the_harder_test_to_try(cli):
    measure(model=reader.perfect, lengths="500,1k", trials=6)
    assert kinds(harness.fit("run"))[0] == "no_misses"
    shown = cli("fit run --details").out
    assert "No misses up to 1,000 tokens, in 36 trials." in shown
    assert shown.rstrip().endswith("ucurve run --like run --task paraphrase")
    assert "Fitted curves" not in shown
    assert not UNREADABLE.search(shown)


def test_the_one_bad_cell_is_named():
    trials = drawn(CURVES["all hits"], [1000, 2000, 4000], [0, 0.25, 0.5, 0.75, 1], items=10)
    trials.loc[(trials["length"] == 2000) & (trials["depth"] == 0.75) & (trials["item"] < 6), "score"] = 0
    assert "The worst cell is 2,000 tokens at depth 75%: 40% (17–69) of 10 trials." in said(harness.fit(trials))


def test_two_trials_at_each_end_make_no_shape():
    trials = drawn(lambda _, depth: 1.1 * depth**9, [1000], [0, 0.5, 1], items=2)
    assert harness.fit(trials).groups[0].curves[0].shape == "undetermined"


def test_a_u_whose_arms_are_narrower_than_a_zone_is_named():
    trials = drawn(lambda _, depth: simulator(depth, 0.005, 0.1), [1000], np.linspace(0, 1, 41), items=6)
    assert {"narrow_u"} <= set(kinds(harness.fit(trials)))


def test_the_curve_depths_need_a_hundredth_of_the_trials_for_a_small_tau():
    def total(depths):
        depths = np.array(harness.Spec(model="sim", depths=depths).depths) / 100
        return len(depths) * trials_for_tau(depths, 0.05, np.array([0.26, 1, 1]), has_free_ends=False)

    assert harness.Spec(model="sim", depths="curve").depths == (0, 3, 8, 20, 50, 80, 92, 97, 100)
    assert total("curve") < 150 < 8000 < total("0,25,50,75,100")


@pytest.mark.slow
def test_the_step_that_is_said_to_determine_tau_does(cli):
    measure(model="sim:tau=0.06,floor=0.2", lengths=200, depths="0,25,50,75,100", trials=20)
    *_, step = harness.fit("run").findings
    assert "tau_undetermined" in kinds(harness.fit("run"))
    assert cli("", *shlex.split(step.evidence["command"])[1:], "--no-report").code == 0
    (fitted,) = (found for found in harness.fit("run").findings if found.kind == "tau_and_floor")
    tau = fitted.evidence["tau"]
    assert tau.estimate / 2.5 < tau.low < 0.06 < tau.high < 2.5 * tau.estimate


def test_a_flat_curve_is_said_to_have_no_tau():
    assert "too_flat_for_tau" in kinds(harness.fit(drawn(CURVES["flat"], [1000], [0, 0.25, 0.5, 0.75, 1], items=900)))


@pytest.mark.slow
def test_every_output_has_the_same_findings(cli):
    measure(lengths="500,1k", trials=8)
    texts = [found["text"] for found in cli("fit run --json").json["findings"][:-1]]
    markdown = cli("fit run --markdown").out.replace("\\", "")
    page = Path(cli("report run").out.strip()).read_text()
    assert len(texts) > 2
    assert all(text in output for text in texts for output in (cli("fit run").out, markdown, page))


@pytest.mark.slow
def test_in_a_notebook_results_are_a_short_table_and_a_plot():
    run, other = measure(lengths="500,1k"), measure(lengths="500,1k", model="sim:quality=0", label="<b>", out="other")
    for result in (run, harness.fit(run), harness.compare(run, other), harness.rank(run, other)):
        html = result._repr_html_()
        assert (html.count("<table>"), html.count("<img"), "<b>" in html) == (1, 1, False)
        assert len(re.sub(r"base64,[^\"]*", "", html)) < 5000
        assert len(repr(result)) < 2500


@pytest.mark.slow
def test_runs_in_one_frame_stay_themselves():
    Path("questions.csv").write_text(
        "question,answer,passage\n" + "".join(f"Q{n}?,a{n}x,It is a{n}x.\n" for n in range(6))
    )
    for task in ("qa", "rag"):
        shared = {"task": task, "questions": "questions.csv", "documents": 3}
        runs = [harness.run(harness.Spec(model="sim", seed=seed, out=f"{task}{seed}", **shared)) for seed in (0, 1)]
        together = harness.fit(pd.concat(map(harness.load, runs)))
        assert [part.source.option("label") for part in together.by_model()] == [f"{task}0", f"{task}1"]
        for run, part in zip(runs, together.by_model(), strict=True):
            alone = harness.fit(run)
            assert (part.retrieval, part.middle_against_closed_book) == (
                alone.retrieval,
                alone.middle_against_closed_book,
            )


@pytest.mark.parametrize("verdicts", [("true", "false", ""), ("TRUE", "FALSE", ""), ("1", "0", ""), ("Yes", "no", "")])
def test_a_table_with_a_row_for_each_trial(verdicts):
    rows = [f"1000;{depth};{verdict};a reply" for depth, verdict in zip((0, 50, 100), verdicts, strict=True)]
    Path("trials.csv").write_text("\n".join(["Length;Needle depth;Correct;Output", *rows]), "utf-8-sig")
    assert harness.fit("trials.csv").health.outcomes == {"hit": 1, "miss": 1, "error": 1}


def test_counts_with_no_trials_are_not_taken_for_single_trials():
    Path("table.csv").write_text("depth,hits\n0,1\n50,7\n")
    with pytest.raises(harness.InputError, match="'7' under hits"):
        harness.fit("table.csv")


@needs_shared_data
def test_context_rots_results():
    assert harness.fit(SHARED / "context-rot-gpt-4.1.csv").health.outcomes == {"hit": 49, "miss": 39}


def of_the_length(cli, folder="run"):
    document = cli(f"fit {folder} --json").json
    kinds = ("effective_length", "controls_fail", "search_so_far")
    (text,) = [found["text"] for found in document["findings"] if found["kind"].endswith(kinds)]
    return document["effective_length"], text


def test_there_is_no_effective_length_where_the_controls_fail(server, cli):
    server.behave = lambda call: Say(reader.perfect(call.prompt) if len(server.calls) % 3 else "?")
    measure(server, lengths="300,1200", depths="0,50", trials=9, concurrency=1)
    assert cli("report run").code == 0
    for source in ("run", "run/cells.csv"):
        reach, text = of_the_length(cli, source)
        assert (set(reach.values()), text.startswith("There is no effective length")) == ({None}, True)
    assert harness.rank("run", threshold=0.5).standings[0].effective_length.estimate is None


def test_one_unlucky_control_does_not_cost_a_good_model_its_effective_length(server, cli):
    server.behave = lambda call: Say("?" if len(server.calls) in (2, 20) else reader.perfect(call.prompt))
    measure(server, lengths="300,1200", trials=9, concurrency=1)
    reach, text = of_the_length(cli)
    assert (reach["estimate"], "though" in text) == (1200, False)


@pytest.mark.parametrize(
    ("recall", "words"),
    [
        (lambda length, depth: 0.6 + 0 * depth, r"though accuracy is only \d\d% even at 1,000 tokens\."),
        (lambda length, depth: (depth != 0.5) | (length < 4000), r"though recall is only 0% at depth 50% of 4,000"),
    ],
)
def test_the_effective_lengths_own_sentence_says_where_recall_is_poor(recall, words):
    trials = drawn(recall, [1000, 4000], np.linspace(0, 1, 11), 20)
    (found,) = [found for found in harness.fit(trials).findings if found.kind == "relative_effective_length"]
    assert re.search(words, found.text.partition(" Up to there")[0])


@pytest.mark.parametrize("scores", [[1, 0], [1, 1], [1] * 30])
def test_a_search_that_has_asked_only_its_shortest_length_knows_nothing(scores):
    search = {"search_shortest": 1000, "search_longest": 128_000, "search_precision": 0.15}
    trials = drawn(lambda _, depth: 1 + 0 * depth, [1000], [0.5], len(scores), **search).assign(score=scores)
    fit = harness.fit(trials)
    assert "So far, nothing is known of the effective length." in [found.text for found in fit.findings]
    assert fit.to_dict()["effective_length"] == {"estimate": None, "low": None, "high": None}
