"""Downloads from a loopback mirror of the Hugging Face hub."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.conftest import UCURVE
from tests.published_rows import graph_row, write
from tests.test_checkpoints import ENGINE

pytestmark = pytest.mark.slow

HELD, NEWEST = "a" * 40, "b" * 40
PINNED = "be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7"
FILES = ("config.json", "model.safetensors", "tokenizer.model", "merges.txt", "modeling.py", "weights.bin")
FETCH = "import harness, harness.providers as p; p.make_provider(harness.Spec(model='local:owner/model')).fetch()"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def content(file):
    return "{}" if file == "config.json" else file


class LaggingMirror(BaseHTTPRequestHandler):
    """It names the newest commit, and has the files of an earlier one."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        name = path.rpartition("/")[2]
        if path == f"/datasets/openai/graphwalks/resolve/{PINNED}/graphwalks_128k_and_shorter.parquet":
            rows = write("served.parquet", [graph_row(0)]).read_bytes()
            self.answer(200, rows, {"ETag": digest(name), "X-Repo-Commit": PINNED})
        elif "/resolve/" in path and name in FILES and NEWEST not in path:
            self.answer(200, content(name), {"ETag": digest(name), "X-Repo-Commit": HELD})
        elif path.endswith(f"/tree/{HELD}"):
            sizes = {file: len(content(file)) for file in FILES}
            listing = [{"type": "file", "path": file, "size": sizes[file], "oid": digest(file)} for file in FILES]
            self.answer(200, json.dumps(listing), {})
        elif path.endswith(("/owner/model", "/revision/main")):
            self.answer(200, json.dumps({"id": "owner/model", "sha": NEWEST}), {})
        else:
            self.answer(404, "", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text if isinstance(text, bytes) else text.encode())


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), LaggingMirror) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


def test_a_checkpoint_comes_from_the_commit_that_the_mirror_holds(tmp_path):
    download = "from harness.inputs.downloads import model_folder; model_folder('owner/model', ['*.safetensors'])"
    subprocess.run([sys.executable, "-c", download], check=True)
    (weights,) = tmp_path.rglob("model.safetensors")
    assert (weights.parent.name, weights.read_text()) == (HELD, "model.safetensors")


def test_a_checkpoint_is_fetched_with_its_vocabulary_and_with_nothing_that_can_run(tmp_path):
    subprocess.run([sys.executable, "-c", FETCH], check=True)
    (snapshot,) = tmp_path.rglob(f"snapshots/{HELD}")
    assert {file.name for file in snapshot.iterdir()} == set(FILES) - {"modeling.py", "weights.bin"}


def test_a_cached_checkpoint_with_no_vocabulary_is_used_offline(monkeypatch):
    download = "from harness.inputs.downloads import model_folder as f; f('owner/model', ['*.safetensors', '*.json'])"
    subprocess.run([sys.executable, "-c", download], check=True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    subprocess.run([sys.executable, "-c", FETCH], check=True)


@pytest.mark.parametrize("out", ["owner/model", "owner/model/first"])
def test_a_folder_of_results_is_not_taken_for_the_repository_of_its_name(out):
    Path("mistralrs.py").write_text(ENGINE)
    command = f"run --model local:owner/model --tokenizer o200k_base --lengths 300 --depths 50 --out {out} --json"
    for count in (1, 2):
        result = subprocess.run([*UCURVE, *command.split(), f"--trials={count}"], capture_output=True, text=True)
        assert (result.returncode, json.loads(result.stdout)["scored"]) == (0, count), result.stderr
    assert json.loads(Path(out, "run.json").read_text())["revision"] == {"the weights' revision": HELD}


def test_a_tokenizer_is_not_sought_in_a_folder_of_results(cli):
    cli("run --model sim --lengths 300 --trials 1 --no-report --out owner/model")
    command = "run --model sim --tokenizer hf:owner/model --dry-run"
    result = subprocess.run([*UCURVE, *command.split()], capture_output=True, text=True, check=False)
    assert "owner/model/resolve/main/tokenizer.json" in result.stderr


def test_a_repository_with_no_tokenizer_is_bad_input():
    command = "run --model sim --tokenizer hf:owner/model --dry-run"
    result = subprocess.run([*UCURVE, *command.split()], capture_output=True, text=True, check=False)
    assert (result.returncode, "tokenizer.json" in result.stderr) == (2, True)


def test_a_published_set_comes_at_its_pinned_revision_once_and_after_its_size():
    command = [*UCURVE, "run", "--model", "sim", "--task", "graphwalks", "--lengths", "8k", "--no-report"]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert (first.returncode, "1 of 1 trials scored" in first.stdout) == (0, True), first.stderr
    assert first.stderr.startswith("Downloading 0 MB of openai/graphwalks")
    assert (second.returncode, "Downloading" in second.stderr) == (0, False)
