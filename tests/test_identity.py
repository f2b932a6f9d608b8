"""A run is its prompts and its model: it is never taken for another, and never paid for twice."""

import importlib
import json
from functools import partial
from pathlib import Path

import pytest

import harness
from harness.spec import catalogue, option
from harness.tasks.synthetic.needle import Needle
from tests import reader
from tests.conftest import measure, outcomes
from tests.golden import cases
from tests.replies import Say

SMALL = "--lengths 300 --depths 50 --trials 2 --no-report"
PLUG_IN = """
from harness.tasks import PlantedTask, Puzzle

class Codes(PlantedTask):
    def puzzle(self, draw, item):
        code = draw.number()
        return Puzzle("What is the code?", f"The code is {code}.", [code])
"""


def folders():
    return sorted(path.name for path in Path("runs").iterdir())


def serve_file(server, path, size=1):
    server.pages["/props"] = {"model_path": path, "default_generation_settings": {"n_ctx": 8192}}
    server.pages["/v1/models"] = {"data": [{"id": "any-name", "meta": {"size": size}}]}


@pytest.mark.parametrize("edited", ["pipe.py", "helper.py"])
def test_an_edited_module_is_another_model(cli, edited):
    Path("helper.py").write_text("from tests.reader import perfect as read")
    Path("pipe.py").write_text("def answer(prompt):\n    import helper\n    return helper.read(prompt)")
    command = f"run --model python:pipe:answer --min-accuracy 1 {SMALL}"
    assert (cli(command).code, cli(f"{command} --out run").code) == (0, 0)
    Path(edited).write_text("answer = read = lambda prompt: 'broken'")
    assert (cli(command).code, len(folders())) == (1, 2)
    refusal = cli(f"{command} --out run")
    assert (refusal.code, "the model's source" in refusal.err, "--fresh" in refusal.err) == (2, True, True)
    assert cli(f"{command} --json").json["asked"] == 0


def test_code_under_another_import_root_is_part_of_the_model(cli, monkeypatch):
    Path("src/myapp").mkdir(parents=True)
    Path("src/myapp/__init__.py").write_text("from .inner import ask")
    Path("src/myapp/inner.py").write_text("from tests.reader import perfect as ask")
    Path("entry.py").write_text("from myapp import ask as answer")
    monkeypatch.syspath_prepend("src")
    command = f"run --model python:entry:answer --min-accuracy 1 {SMALL}"
    assert cli(command).code == 0
    Path("src/myapp/inner.py").write_text("ask = lambda prompt: 'broken'")
    assert cli(command).code == 1


def test_a_module_that_was_edited_after_the_user_imported_it_is_imported_again(cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("stale.py").write_text("from tests import reader\ndef answer(prompt): return reader.perfect(prompt)")
    importlib.import_module("stale")
    Path("stale.py").write_text("def answer(prompt): return 'broken'")
    assert cli(f"run --model python:stale:answer --min-accuracy 1 {SMALL}").code == 1


def test_another_engine_at_the_same_address_is_another_model(server, cli):
    command = f"run --model openai:m --base-url {server.url} --min-accuracy 1 {SMALL}"
    serve_file(server, "/models/q8.gguf")
    assert cli(command).code == 0
    server.pages.clear()
    server.pages["/api/tags"] = {"models": [{"name": "m", "digest": "abc"}]}
    server.behave = lambda call: Say("?")
    assert (cli(command).code, len(folders())) == (1, 2)


def test_an_option_cannot_change_under_a_task_that_is_left_out(cli):
    assert cli(f"run --model sim --task needle,kv --out run {SMALL}").code == 0
    refusal = cli(f"run --model sim --task kv,chain --haystack noise --out run {SMALL}")
    assert (refusal.code, "--haystack" in refusal.err) == (2, True)
    assert cli(f"run --model sim --task kv,chain --out run {SMALL}").code == 0


def test_a_model_that_never_answered_can_be_mended_in_place(cli):
    command = f"run --model python:pipe:answer --retries 0 --out run {SMALL}"
    Path("pipe.py").write_text("def answer(prompt): raise OSError")
    assert cli(command).code == 3
    Path("pipe.py").write_text("from tests.reader import perfect as answer")
    assert (cli(command).code, outcomes()) == (0, {"hit"})


class Pipeline:
    def __init__(self, state):
        self.state = state

    def __call__(self, prompt):
        return reader.perfect(prompt) + self.state["suffix"]


def closure(state):
    return lambda prompt: reader.perfect(prompt) + state["suffix"]


@pytest.mark.parametrize("make", [closure, Pipeline, lambda state: partial(Pipeline.__call__, Pipeline(state))])
def test_a_function_with_no_out_is_measured_anew(make):
    options, state = {"lengths": 300, "depths": 50, "trials": 2}, {"suffix": ""}
    model = make(state)
    first, in_a_study = harness.run(model, **options), harness.study([model, "sim"], **options)
    state["suffix"] = "0"
    second, in_a_second_study = harness.run(model, **options), harness.study([model, "sim"], **options)
    assert [run.accuracy for run in (first, in_a_study.runs[0], second, in_a_second_study.runs[0])] == [1, 1, 0, 0]
    assert (harness.load(first)["score"].max(), in_a_second_study.runs[1].asked) == (1, 0)
    assert harness.show(first, "needle-300-d50-0").problem is None


def test_a_function_with_an_out_resumes_unless_its_source_has_changed():
    def broken(prompt):
        return "?"

    def sound(prompt):
        return reader.perfect(prompt)

    broken.__qualname__ = sound.__qualname__
    assert [measure(model=sound).asked for _ in range(2)] == [12, 0]
    with pytest.raises(harness.InputError, match="the function's source"):
        measure(model=broken)


def test_a_functions_folder_from_the_second_release_resumes():
    measure(model=reader.perfect)
    manifest = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(manifest | {"revision": {"the model's source": "of its bytecode"}}))
    assert measure(model=reader.perfect, trials=3).asked == 3


@pytest.mark.parametrize("other", [("/models/q4.gguf", 1), ("/models/q8.gguf", 2)])
def test_the_file_that_a_server_has_loaded_is_part_of_the_model(server, cli, other):
    command = f"run --model openai:m --base-url {server.url} --min-accuracy 1 {SMALL}"
    serve_file(server, "/models/q8.gguf")
    assert cli(command).code == 0
    again = cli(command)
    date = json.loads(cli(f"{command} --json").out)["answered_at"][:4]
    assert again.out.splitlines()[-1].startswith(f"Nothing was asked: these results are from {date}")

    serve_file(server, *other)
    server.behave = lambda call: Say("?")
    assert (cli(command).code, len(folders())) == (1, 2)
    serve_file(server, "/models/q8.gguf")
    assert cli(f"{command} --json").json["asked"] == 0

    server.pages.clear()  # As while it is still loading.
    server.calls.clear()
    assert (cli(command).code, cli(f"{command} --trials 3").code, server.calls) == (3, 3, [])


def test_other_weights_in_a_local_folder_are_another_model():
    from harness.providers import make_provider

    def revision():
        import asyncio

        return asyncio.run(make_provider(harness.Spec(model="local:./weights")).identify())

    Path("weights").mkdir()
    Path("weights/model.safetensors").write_bytes(b"first")
    first = revision()
    Path("weights/README.md").write_text("Not a weight.")
    assert revision() == first
    Path("weights/model.safetensors").write_bytes(b"other")
    assert revision() != first


def test_an_old_folder_is_found_by_its_name_and_takes_on_the_models_revision(server, cli):
    serve_file(server, "/models/q8.gguf")
    command = f"run --model openai:m --base-url {server.url} {SMALL}"
    cli(command)
    (path,) = Path("runs").glob("*/run.json")
    released = json.loads((cases.RELEASE / "runs/grid/run.json").read_text())
    current = json.loads(path.read_text())
    path.write_text(json.dumps({name: current[name] for name in released}))
    first = cli(f"{command} --json")
    assert (first.json["asked"], "does not say which revision" in first.err) == (0, True)
    assert "revision" not in cli(command).err
    serve_file(server, "/models/q4.gguf")
    assert cli(f"{command} --json").json["asked"] == 8


@pytest.mark.parametrize("out", ["", "--out run"])
def test_an_edited_task_is_not_mixed_with_its_old_prompts(cli, out):
    Path("codes.py").write_text(PLUG_IN)
    command = f"run --model sim --task python:codes:Codes {SMALL} {out}"
    assert cli(command).code == 0
    Path("codes.py").write_text(PLUG_IN + "\n# A comment changes no prompt.")
    assert cli(f"{command} --trials 3").code == 0
    Path("codes.py").write_text(PLUG_IN.replace("The code is", "The secret code is"))
    refusal = cli(f"{command} --trials 4")
    assert (refusal.code, "no longer matches its stored hash" in refusal.err) == (2, True)


class NeedleWithANewOption(Needle):
    class Options(Needle.Options):
        novelty: int = option(7, "Added by a later release")

    name = "needle"


def test_a_new_option_does_not_move_an_old_run(cli, monkeypatch):
    cli(f"run --model sim {SMALL}")
    monkeypatch.setitem(catalogue.TASKS, "needle", f"{__name__}:NeedleWithANewOption")
    assert cli(f"run --model sim {SMALL} --json").json["asked"] == 0
    assert cli(f"run --model sim {SMALL} --json --novelty 8").json["asked"] == 8


def test_tokens_and_pairs_are_two_experiments(cli):
    command = "run --model sim --task kv --trials 1 --no-report"
    for size in ("--lengths 500", "--pairs 20"):
        assert cli(f"{command} {size}").code == 0
    assert len(folders()) == 2
    cli(f"{command} --lengths 500 --out run")
    assert "tokens against pairs" in cli(f"{command} --pairs 20 --out run").err


def test_the_scorer_is_no_part_of_the_identity(server, cli):
    server.behave = lambda call: Say(f"It is {reader.perfect(call.prompt)}.")
    command = f"run --model openai:m --base-url {server.url} {SMALL}"
    cli(command)
    (folder,) = Path("runs").iterdir()
    cli(f"rescore {folder} --scorer exact")
    assert (cli(f"{command} --trials 3 --json").json["asked"], outcomes(folder)) == (1, {"miss"})
    switched = cli(f"{command} --scorer substring --json")
    assert (switched.json["asked"], switched.json["path"], outcomes(folder)) == (0, str(folder), {"hit"})


def test_equal_prompts_are_one_experiment(cli):
    assert measure(task="needle").asked == 12
    assert measure(task="needle,kv", kv_format="short").asked == 12
    assert measure(task="needle", decoys=0).asked == 0
    assert harness.show("run", "kv-1000-d50-0").problem is None
    with pytest.raises(harness.InputError, match="`task`"):
        measure(task="chain")
    measure(out="default")
    measure(out="explicit", decoys=0)
    assert harness.compare("default", "explicit").paired


def test_a_label_tells_two_builds_apart_and_names_them(cli):
    paths = [cli(f"run --model sim {SMALL} --label {label} --json").json["path"] for label in ("q8", "q4")]
    assert [Path(path).name[:3] for path in paths] == ["q8-", "q4-"]
    assert "q4 (simulated) against q8 (simulated)" in cli("compare", *paths).out
    assert "q8: sim, needle" in cli("fit", paths[0]).out
    assert "--label" in cli(f"run --model sim {SMALL} --label q4 --out", paths[0]).err
