import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import harness
from harness.core.record import Outcome, Record
from harness.store.folder import Ruling
from harness.store.learned import Learned
from harness.store.manifest import Manifest
from harness.store.spending import Charge
from tests import option_reference
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS_MORE_THAN_THE_CLONE = re.compile(r"ucurve (demo|liu|check http)|--model (?!sim|python:)|# your own")
NEEDS_TORCH = "inside.md"


def text_of(page):
    return (ROOT / page).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "```sh" in text_of(page)], ids=lambda page: page.name)
def test_the_commands_work_as_written(page, cli):
    """A command that needs a key, a server or a download has only its flags checked."""
    shutil.copytree(ROOT / "examples", "examples")
    for example in ROOT.glob("runs/example-*"):
        shutil.copytree(example, Path("runs", example.name))
    for language, code in BLOCK.findall(text_of(page)):
        if language == "python" and (name := re.match(r"# (\w+\.py)", code)):
            Path(name[1]).write_text(code)
            if name[1].startswith("test_"):
                subprocess.run([sys.executable, "-m", "pytest", name[1]], check=True)
        elif language == "python":
            exec(code, {})
        for line in re.findall(r"^ *(ucurve .*)", code, re.MULTILINE) if language in ("sh", "yaml") else ():
            arguments = shlex.split(line.partition(">>")[0], comments=True)[1:]
            needs_more = NEEDS_MORE_THAN_THE_CLONE.search(line) and "--dry-run" not in line
            if language == "yaml" or needs_more or page.name == NEEDS_TORCH:
                arguments.append("--help")
            expected = re.search(r"# exit (\d)", line)
            result = cli("", *arguments)
            assert result.code == (int(expected[1]) if expected else 0), f"{line}\n{result.text}"


def test_the_manual_stays_short():
    assert sum(len(text_of(page).split()) for page in PAGES if page.name != "options.md") < 23_000


def test_every_page_is_listed_in_the_readme():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of("README.md")] == []


def test_the_output_that_is_quoted_is_what_is_printed(cli):
    printed = " ".join(cli("fit", ROOT / "runs/example-135m").out.split())
    quoted = [code for language, code in BLOCK.findall(text_of("docs/first-run.md")) if language == "text"]
    assert quoted
    for line in "".join(quoted).splitlines():
        assert " ".join(line.split()) in printed


def test_the_python_reference_has_every_public_name():
    for name in harness.__all__:
        assert re.search(rf"`{name}[`(]", text_of("docs/python.md"))


def test_the_python_reference_names_only_attributes_that_exist():
    run = harness.run(harness.Spec(model="sim", lengths=500, trials=2, out="run"))
    study = harness.study(["sim", "sim:quality=0.1"], lengths=500, trials=2)
    results = [run, study, harness.forecast(harness.like(run)), harness.fit(run), harness.rank(study)]
    results += [harness.compare(run, run), harness.gate(run, "sim:quality=0.1"), harness.audit("sim", trials=1)]
    results.append(harness.check(model="sim", window=1000))
    table = text_of("docs/python.md").partition("## What is returned")[2]
    for result in results:
        [attributes] = re.findall(rf"^\| `{type(result).__name__}` \|(.*)", table, re.MULTILINE)
        assert [name for name in re.findall(r"`([a-z_]+)`", attributes) if not hasattr(result, name)] == []


def test_the_option_reference_is_that_of_the_cli():
    assert text_of("docs/options.md") == option_reference.page(), "Run `make docs`."


def test_the_format_and_the_outcomes_are_described_in_full():
    names = [field.name for field in (*fields(Record), *fields(Charge), *fields(Ruling))]
    for name in (*names, *Manifest.model_fields, *Learned.model_fields, "batches"):
        assert f"`{name}`" in text_of("docs/run-format.md")
    for outcome in Outcome:
        assert f"| `{outcome}` |" in text_of("docs/outcomes.md")


@pytest.mark.parametrize("name", ["quick-check", "release-gate", "full-study"])
def test_an_example_spec_has_the_size_that_it_states(name):
    path = ROOT / "examples" / f"{name}.toml"
    forecast = harness.forecast(harness.Spec.from_toml(path, model="sim"))
    trials, millions = re.search(r"([\d,]+) trials, ([\d.]+)M input tokens", path.read_text()).groups()
    assert (f"{forecast.trials:,}", forecast.input_tokens / 1e6) == (trials, pytest.approx(float(millions), rel=0.03))
    assert f"| {trials} | {millions}M |" in text_of("docs/running.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
