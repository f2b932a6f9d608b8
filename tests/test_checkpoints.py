"""`local:` on a folder of weights, with a stand-in for mistralrs."""

import hashlib
import json
import sys
from pathlib import Path

import pytest

import harness
from tests.conftest import measure

ENGINE = """
from types import SimpleNamespace as Fields
from tests import reader

Which, ModelDType, ChatCompletionRequest = Fields(Plain=Fields), Fields(F32=None), Fields


class Runner:
    def __init__(self, which, token_source):
        open(f"{which.model_id}/model.safetensors").close()

    def send_chat_completion_request(self, request):
        message = Fields(content=reader.perfect(request.messages[-1]["content"]), reasoning_content=None)
        usage = Fields(prompt_tokens=None, completion_tokens=None, total_prompt_time_sec=1, avg_compl_tok_per_sec=9)
        return Fields(choices=[Fields(message=message, finish_reason="stop")], usage=usage)
"""
LOCAL = {"model": "local:owner/model", "tokenizer": "o200k_base", "depths": 50, "trials": 1}


@pytest.fixture(autouse=True)
def weights(isolated, monkeypatch):
    Path("mistralrs.py").write_text(ENGINE)
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "mistralrs", raising=False)
    folder = Path("owner/model")
    folder.mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "merges.txt", "tokenizer.model"):
        (folder / name).write_text("{}")
    return folder


@pytest.mark.parametrize(
    "config",
    [
        {"max_position_embeddings": 2048, "text_config": None},
        {"text_config": {"max_position_embeddings": 2048}, "vision_config": {"max_position_embeddings": 77}},
    ],
)
def test_the_window_is_that_of_the_text(weights, config):
    (weights / "config.json").write_text(json.dumps(config))
    assert harness.fit(measure(**LOCAL)).source.window == 2048


@pytest.mark.parametrize("file", ["merges.txt", "tokenizer.model"])
def test_another_vocabulary_is_another_model(weights, file):
    measure(**LOCAL)
    (weights / file).write_text("another")
    with pytest.raises(harness.InputError, match="the tokenizer's vocabulary"):
        measure(**LOCAL)


def test_a_folder_of_the_second_release_has_the_same_weights():
    measure(**LOCAL)
    of_the_config_and_the_weights = hashlib.sha256(hashlib.sha256(b"{}").digest() * 2).hexdigest()
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["revision"] = {"the weights' content": of_the_config_and_the_weights}
    Path("run/run.json").write_text(json.dumps(manifest))
    assert measure(**LOCAL | {"trials": 2}).asked == 1


def test_a_run_that_is_kept_beside_the_weights_resumes(weights):
    measure(**LOCAL, out=weights)
    assert measure(**LOCAL | {"trials": 2}, out=weights).asked == 1
