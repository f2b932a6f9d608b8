import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from tests.conftest import measure, trials
from tests.golden import cases
from tests.processes import Process


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run", "--model is needed"),
        ("run --model gpt-6", "Unknown model"),
        ("run --model sim:qualty=1", "no setting"),
        ("run --model sim:quality=7", "from 0 to 1"),
        ("run --model openai:m --base-url http://127.0.0.1:1 --api-key-env NO_SUCH_KEY", "NO_SUCH_KEY"),
        ("run --model openai:m --base-url http://me:secret@127.0.0.1:1", "--api-key-env"),
        ("run --model azure:m", "AZURE_OPENAI_ENDPOINT"),
        ("run --model local:./nowhere", "no folder"),
        ("run --model python:no_such_module:f", "Cannot load"),
        ("run --model sim --depths 150", "150"),
        ("run --model sim --depths 0,0.5,1", "ambiguous"),
        ("run --model sim --lengths 8,000", "8k"),
        ("run --model sim --lengths 11m", "10M"),
        ("run --model sim --trials 1m", "10M"),
        ("run --model sim --haystack nowhere", "nowhere"),
        ("run --model sim --haystack empty", "no text"),
        ("run --model sim --task nedle", "Unknown task"),
        ("run --model sim --task kv --decoys 2", "does not apply"),
        ("run --model sim --tokenizer nonsense", "Unknown tokenizer"),
        ("run --model sim --scorer kind", "unknown"),
        ("run --model sim --needle x", "--question"),
        ("run --model sim --param api_key=secret", "--api-key-env"),
        ("run --model sim --shard 0/2", "from 1"),
        ("run --model sim --batch", "Batches need"),
        ("run --model sim --timeout nan", "--timeout"),
        ("run --model sim --out typo.toml", "Cannot write"),
        ("run typo.toml", "Did you mean 'lengths'"),
        ("run missing.toml", "missing.toml"),
        ("limit --model sim", "--max-length"),
        ("fit nowhere", "no nowhere"),
        ("fit empty", "no run.json"),
        ("fit typo.toml", "no header"),
    ],
)
def test_bad_input_names_its_cause(cli, line, cause):
    Path("empty").mkdir()
    Path("typo.toml").write_text('model = "sim"\nlenghts = "8k"')
    result = cli(line)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert "secret" not in result.err
    assert len(result.err.splitlines()) <= 2
    assert not Path("runs").exists()


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_missing_key_is_named_before_anything_is_sent(vendor):
    from harness.providers import make_provider

    with pytest.raises(harness.InputError, match=f"{vendor.upper()}_API_KEY is not set"):
        make_provider(harness.Spec(model=f"{vendor}:m")).check()


def test_a_model_that_cannot_be_downloaded(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.root)
    with Process("demo --model local:no/such") as process:
        assert process.wait() == 3
        assert process.text.startswith("Cannot download no/such")
        assert "Traceback" not in process.text


def test_lengths_as_people_write_them():
    assert harness.Spec(model="sim", lengths="8k, 8K,8000,1m,1.5k").lengths == (1500, 8000, 1_000_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_toml_spec_as_windows_saves_it_and_flags_win(cli, encoding):
    Path("mes spécs").mkdir()
    Path("mes spécs/texte.txt").write_text("Il pleut. " * 99)
    spec = 'model = "sim"\r\nhaystack = "texte.txt"\r\nsystem = "Répondez à côté."\r\n'
    spec += 'lengths = ["1k", 500]\r\nmax-output-tokens = 9\r\ntrials = 9\r\n'
    Path("mes spécs/A.TOML").write_bytes(spec.encode(encoding))
    assert cli("run --trials 1 --out run --no-report", "mes spécs/A.TOML").code == 0
    assert len(trials()) == 10
    assert harness.show("run", "needle-500-d0-0").trial.messages[0].content == "Répondez à côté."


@pytest.mark.slow
def test_a_run_prints_its_fit_and_resumes_without_out(cli):
    first = cli("run --model sim --lengths 2k --trials 20")
    assert first.code == 0
    assert all(words in first.out for words in ("Simulated", "100% (84–100)", "τ", "The shape is a U"))
    assert len(first.out.splitlines()) <= 25
    assert "free ends" in cli("run --model sim --lengths 2k --trials 20 --details").out
    assert "nothing is left to ask" in cli("run --model sim --lengths 2k --trials 20 --no-report").err
    assert len(list(Path("runs").glob("*/report.html"))) == 1


def test_min_accuracy_gates_one_model(cli):
    command = "run --model sim --lengths 1k --out run --no-report --min-accuracy"
    assert (cli(command, "50%").code, cli(command, 0.99).code) == (0, 1)


def test_the_api_works_inside_a_running_loop():
    async def notebook_cell():
        return measure()

    assert len(harness.load(asyncio.run(notebook_cell()))) == 12


def test_help_imports_nothing_heavy():
    script = (
        "import sys, harness.cli; print(*{'numpy', 'pandas', 'openai', 'anthropic', 'tiktoken'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_progress_in_a_log_has_the_total_and_the_time_left(cli, monkeypatch):
    monkeypatch.setattr("harness.cli.progress.LOG_EVERY_SECONDS", -1)
    monkeypatch.setattr("harness.cli.progress._SECONDS_BETWEEN_ESTIMATES", 0)
    log = cli("run --model sim --lengths 1k --trials 2 --no-report").err
    assert re.search(r"^9 of 16 asked, accuracy \d+%, [\d,]+ tokens, under a minute left$", log, re.MULTILINE)
    assert re.search(r"^16 of 16 asked, .* tokens$", log, re.MULTILINE)
    assert "1 of roughly " in cli("limit --model sim --max-length 4k --trials 10 --no-report").err


def test_a_share_that_is_no_number_is_named(cli):
    result = cli("run --model sim --threshold abc")
    assert result.code == 2 and "'abc' is not a share" in result.err


@pytest.mark.slow
def test_an_option_is_parsed_once_whatever_the_entry_point(cli):
    assert cli("run --model sim --lengths 300 --depths 0%,0.5%,1% --trials 1 --out run --no-report").code == 0
    assert sorted(record["depth"] for record in trials()) == [0, 0.005, 0.01]
    assert harness.like("run").replace(seed=1).depths == (0, 0.5, 1)
    assert harness.show("run", "needle-300-d0.5-0").problem is None

    shutil.copytree(cases.RELEASE / "runs/search", "search")
    assert len({harness.effective_length("search", threshold=level) for level in (60, "60%", 0.6)}) == 1

    Path("specs").mkdir()
    Path("specs/a.toml").write_text('model = "sim"\npack = true\nout = "here"\nlengths = 300\ntrials = 1')
    assert cli("run specs/a.toml --no-pack --no-report").code == 0
    assert {record["condition"] for record in trials("specs/here")} == {None}


def test_like_takes_the_spec_of_a_stored_run(server, cli):
    measure(server, task="chain", links=4, label="old", param={"top_p": 0.5}, out="base")
    assert cli("run --like base --model openai:new --trials 1 --param seed=1 --out new --no-report").code == 0
    spec = harness.like("new")
    assert (spec.links, spec.trials, spec.base_url, spec.label) == (4, 1, server.url, None)
    assert spec.param == {"top_p": 0.5, "seed": 1}
    assert cli("run --like base --model sim --out simulated --no-report").code == 0
    assert harness.compare("base", "simulated").paired


def test_version(cli):
    result = cli("--version")
    assert (result.code, result.out.split()[0], result.out.count(".")) == (0, "ucurve", 2)
