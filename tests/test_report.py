import csv
import re
import shutil
from pathlib import Path

import pytest

import harness
from harness.stats import curves
from tests import reader
from tests.conftest import ROOT, measure
from tests.server import Say, error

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
    server.behave = lambda c: error(400, HOSTILE) if c.tokens > 1500 else Say(HOSTILE, model=f"{HOSTILE}{id(c)}")
    return measure(server, lengths="1k,2k", model="openai:<b>[/x]$\\x$", out="=run")


def test_hostile_text_stays_text_in_the_terminal_and_in_csv(hostile_run, cli):
    for command in ("fit =run", "show =run needle-1000-d0-0"):
        shown = cli(command).out
        assert "[bold red]\\x1b]0;x\\x07" in shown
        assert "\x1b" not in shown
    cli("report =run")
    with Path("=run/cells.csv").open() as file:
        assert {row["source"] for row in csv.DictReader(file)} == {"'=run"}


def test_the_heat_map_opens_replies_as_text(hostile_run, visit):
    page = visit(harness.write_report(harness.fit(hostile_run), out="page"))
    assert page.locator(".heat-map .unscored").all_inner_texts() == ["n/a"] * 3
    page.locator(".heat-map button", has_text="0%").first.click()
    assert "</script><img src=x" in page.locator(".trials pre").first.inner_text()
    assert page.evaluate("window.hacked") is None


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


def test_the_report_names_the_decoys_taken_and_repeats_the_run(server, cli):
    server.behave = lambda call: Say([*re.findall(r"vessel \w+ is (\d+)", call.prompt), reader.NOT_FOUND][0])
    measure(server, decoys=2, param={"top_p": 0.5})
    page = Path(cli("report run").out.strip()).read_text()
    assert all(words in page for words in ("Decoys taken", "Took the decoy", "Chance rate"))
    command = re.search(r"<pre>ucurve (run .*)</pre>", page)[1]
    assert "nothing is left to ask" in cli(f"{command} --out run --no-report").err
