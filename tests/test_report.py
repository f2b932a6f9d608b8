import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.stats import curves
from tests import reader
from tests.conftest import ROOT, drawn, measure
from tests.replies import Say, error

HOSTILE = "[bold red]\x1b]0;x\x07</script><img src=x onerror='window.hacked=1'>\ud800 $\\frac$"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Open a page at a phone's width. It must raise no error and fetch nothing."""
    page, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", lambda problem: trouble.append(problem))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
    yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()
    assert trouble == []


@pytest.fixture
def hostile_run(server):
    server.pages["/v1/models"] = {"data": [{"id": "another"}]}
    server.behave = lambda c: error(400, HOSTILE) if c.tokens > 1500 else Say(HOSTILE, model=HOSTILE)
    return measure(server, lengths="1k,2k", model="openai:<b>[/z]$\\x$", out="=run")


def test_hostile_text_stays_text_in_the_terminal_and_in_csv(hostile_run, cli):
    for command in ("fit =run", "show =run needle-1000-d0-0"):
        shown = cli(command).out
        assert "[bold red]\\x1b]0;x\\x07" in shown
        assert "\x1b" not in shown
    cli("report =run")
    with Path("=run/cells.csv").open() as file:
        assert {row["source"] for row in csv.DictReader(file)} == {"'=run"}


@pytest.mark.slow
def test_the_heat_map_opens_replies_as_text(hostile_run, visit):
    page = visit(harness.write_report(harness.fit(hostile_run), out="page"))
    assert page.locator(".heat-map .unscored").all_inner_texts() == ["n/a"] * 3
    page.locator(".heat-map button", has_text="0%").first.click()
    assert "</script><img src=x" in page.locator(".trials pre").first.inner_text()
    assert page.evaluate("window.hacked") is None


@pytest.mark.slow
def test_the_simulator_agrees_with_python_and_responds(cli, visit):
    page = visit(cli("simulate --no-open").out.strip())
    for chunks, depth, quality in [(32, 0.5, 0.5), (96, 0.13, 0), (8, 0.9, 1)]:
        for name, value in {"chunks": chunks, "depth": depth, "quality": quality}.items():
            page.locator(f"#{name}").fill(str(value))
        recall = float(curves.simulator_at(depth, quality, chunks))
        assert page.evaluate(f"model.recall({depth}, {quality}, {chunks})") == pytest.approx(recall, abs=1e-12)
        assert page.inner_text("#recall") == f"{recall:.1%}"
        assert page.inner_text("#floor") == f"{curves.floor_of(quality, chunks):.3f}"
        assert page.locator("#chunk-row span").count() == chunks
    page.locator("#needle").drag_to(page.locator("#chunk-row span").first, target_position={"x": 0, "y": 5})
    assert page.inner_text("#depth-shown") == "0%"
    page.click("text=Run trial")
    assert (page.inner_text("#trials"), page.inner_text("#result")) == ("1", "✓ Found")
    page.click("text=Auto-sweep")
    page.wait_for_function("document.querySelectorAll('#curve .draw').length === 21")


@pytest.mark.slow
def test_real_runs_are_drawn_together_and_start_the_simulator(cli, visit):
    examples = [ROOT / "runs/example-135m", ROOT / "runs/example-360m"]
    page = visit(cli("report --out both", *examples).out.strip())
    quality = harness.fit(examples[0]).to_dict()["quality"]["estimate"]
    assert (page.inner_text("#quality-shown"), page.locator("#curve .point").count()) == (f"{quality:.2f}", 5)
    assert page.locator(".heat-map").count() == 2
    assert all(Path("both", name).exists() for name in ("together.png", "heatmap-2.png", "curves-1.png", "cells.csv"))
    assert len(harness.fit("both/cells.csv").groups) == 2


@pytest.mark.slow
def test_a_trial_shows_its_command_and_its_whole_reply_on_request(server, visit, cli):
    server.behave = lambda call: Say("Let me see. " * 60 + "THE END")
    page = visit(harness.write_report(harness.fit(measure(server, trials=1)), out="page"))
    page.locator(".heat-map button").first.click()
    assert "THE END" not in page.inner_text(".trials")
    page.click("text=Show the whole reply")
    assert "THE END" in page.inner_text(".trials")
    assert "--- user ---" in cli(page.inner_text(".trials code").removeprefix("ucurve")).out


@pytest.mark.slow
def test_a_rag_run_shows_its_replies(cli, visit):
    cli("rag --model sim --documents 3,5 --out run --questions", ROOT / "examples/questions.csv")
    page = visit("run/report.html")
    page.locator(".heat-map button").first.click()
    assert page.locator(".trials pre").first.inner_text()


@pytest.mark.slow
def test_a_large_map_fits_a_phone_and_is_one_tab_stop(visit):
    trials = drawn(lambda _, depth: depth, range(1000, 36_000, 1000), np.linspace(0, 1, 35), items=1, reply="Hm.")
    page = visit(harness.write_report(harness.fit(trials), out="page"))
    page.wait_for_selector(".panels text")
    cells = page.locator(".heat-map button")
    assert cells.last.bounding_box()["x"] < 390
    assert page.locator(".heat-map .row:visible").count() == 35
    assert page.locator(".heat-map .length span:visible").count() > 10
    assert page.locator(".panels text").first.bounding_box()["height"] >= 12
    assert len({panel.bounding_box()["x"] for panel in page.locator(".panels svg").all()}) == 1

    for key in ("Tab", "ArrowRight", "ArrowDown", "ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text(".trials p").startswith("1,000 tokens, depth 3%")
    reply = page.locator(".trials pre").bounding_box()
    assert 0 < reply["y"] < 800 - reply["height"]
    page.keyboard.press("Tab")
    assert not page.evaluate("document.activeElement.closest('.heat-map')")


@pytest.mark.slow
def test_a_length_with_no_verdict_is_drawn_as_such(visit):
    trials = drawn(lambda _, depth: 0.6 + 0 * depth, [1000, 8000], [0, 0.25, 0.5, 0.75, 1], items=10)
    trials.loc[(trials["length"] == 8000) & (trials["item"] > 0), ["score", "outcome"]] = [None, "truncated"]
    page = visit(harness.write_report(harness.fit(trials), out="page"))
    page.wait_for_selector(".overview .marker")
    assert page.locator(".heat-map .unscored").count() == 5
    assert page.locator(".panels svg").nth(1).locator("g").count() == 0
    assert "No verdict: 5 of 50 scored" in page.locator(".panels svg").nth(1).text_content()
    assert page.locator(".overview .panels .marker").count() == 1

    page.locator("#quality").fill("0.99")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("document.querySelector('#quality-shown').textContent === quality.valueAsNumber.toFixed(2)")
    page.click("#reset")
    assert page.inner_text("#quality-shown") == f"{harness.fit(trials).groups[0].quality['quality'].estimate:.2f}"


@pytest.mark.slow
def test_a_new_report_removes_its_own_stale_plots_and_no_others():
    def report(lengths):
        harness.write_report(harness.fit(drawn(lambda _, depth: 1.1 + 0 * depth, lengths, [0.5], 2)), out="page")
        return {file.name for file in Path("page").glob("*.png")}

    assert "length.png" in report([1000, 2000])
    Path("page/mine.png").touch()
    assert report([1000]) == {"heatmap.png", "curves.png", "mine.png"}


@pytest.mark.slow
def test_the_report_names_the_decoys_taken_and_repeats_the_run(server, cli):
    server.behave = lambda call: Say([*re.findall(r"vessel \w+ is (\d+)", call.prompt), reader.NOT_FOUND][0])
    measure(server, decoys=2, param={"top_p": 0.5})
    page = Path(cli("report run").out.strip()).read_text()
    assert all(words in page for words in ("Decoys taken", "Took the decoy", "Chance rate"))
    command = re.search(r"<pre>ucurve (run .*)</pre>", page)[1]
    assert "nothing is left to ask" in cli(f"{command} --out run --no-report").err


@pytest.mark.slow
def test_a_regression_does_not_look_like_a_pass(cli, visit):
    colours = []
    for new in ("sim:floor=1", "sim:floor=0"):
        cli(f"gate --model sim:floor=1 --label a --model {new} --label b --lengths 4k --trials 20 --out {new[-1]}")
        box = visit(f"{new[-1]}/report.html").locator(".finding.answer").first
        colours.append(
            (box.get_attribute("class").split()[-1], box.evaluate("box => getComputedStyle(box).background"))
        )
    assert [verdict for verdict, _ in colours] == ["pass", "regression"] and colours[0][1] != colours[1][1]


@pytest.mark.slow
def test_on_paper_the_map_has_its_colours_and_no_chart_spills(cli, visit):
    page = visit(cli("report --out page", ROOT / "runs/example-135m").out.strip())
    page.set_viewport_size({"width": 1300, "height": 800})
    page.wait_for_function("document.querySelector('.panels svg').viewBox.baseVal.width > 400")
    page.evaluate("window.requestAnimationFrame = () => {}")  # A page that is being printed is not drawn again.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 390, "height": 800})
    spill = "svg => svg.querySelector('path').getBoundingClientRect().right - svg.getBoundingClientRect().right"
    assert page.locator(".panels svg").first.evaluate(spill) <= 0
    assert page.locator(".heat-map button").first.evaluate("cell => getComputedStyle(cell).printColorAdjust") == "exact"


@pytest.mark.slow
def test_a_page_that_is_printed_before_its_first_frame_has_its_charts(cli, browser):
    path = Path(cli("report --out page", ROOT / "runs/example-135m").out.strip())
    with browser.new_page() as page:
        page.add_init_script("window.requestAnimationFrame = () => {}")
        page.goto(path.resolve().as_uri())
        charts = page.locator(".panels svg:visible").all()
        assert charts and all(chart.locator(".marker").count() for chart in charts)


@pytest.mark.slow
def test_the_map_rounds_as_the_terminal_does_and_draws_few_trials_thin(visit):
    firm = drawn(lambda *_: 1, [1000], [0.5], 8).assign(score=[1] + [0] * 7)
    page = visit(
        harness.write_report(harness.fit(pd.concat([firm, drawn(lambda *_: 1, [2000], [0.5], 1)])), out="page")
    )
    assert page.locator(".heat-map button:not(.thin)").all_inner_texts() == [f"{1 / 8:.0%}"]
    assert page.locator(".heat-map .thin").count() == 1 and "Thin cells rest on few trials" in page.inner_text("main")
    assert page.get_by_role("slider", name="Needle depth", exact=True).count() == 1


@pytest.mark.slow
def test_on_a_phone_a_ranking_shows_its_costs_without_scrolling(cli, visit):
    cli("run --model sim --model sim:quality=0.1 --model sim:quality=0.9 --price 1,2 --trials 2 --out s")
    box = visit("s/report.html").locator(".ranking td", has_text="$").first.bounding_box()
    assert box["x"] + box["width"] <= 390
