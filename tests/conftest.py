import gc
import json
import os
import pty
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import harness
from harness.cli import main
from harness.client import client
from harness.plans.check import questioner
from harness.store.folder import RunFolder
from harness.store.spending import total_of
from tests.processes import listen_to
from tests.server import Server

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
UCURVE = [sys.executable, "-m", "harness"]

PROTOCOLS = ["openai", "anthropic", "responses", "gemini", "bedrock", "vertex"]
WITH_BATCHES = PROTOCOLS[:3]
# Neither cloud's library may look for a metadata service or for the files of whoever runs the tests.
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
    "AWS_SECRET_ACCESS_KEY": "made-up-aws-secret",
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "GCE_METADATA_IP": "127.0.0.1:9",
    "CLOUDSDK_CONFIG": "no-gcloud",
    "CLOUDSDK_AUTH_ACCESS_TOKEN": "made-up-google-token",
    "ANTHROPIC_VERTEX_PROJECT_ID": "made-up-project",
}
# Each test has a cache of its own, but the models need not be downloaded for each.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")))
os.environ |= NO_CLOUD  # Google's library reads some of them when it is imported.

needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are not beside the project")


def pytest_collection_finish():
    """The libraries' objects last for the whole session, so the collector need not look at them again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees a real key, or writes outside its own folder."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_", "GOOGLE_", "GEMINI_", "CLOUD")):
            monkeypatch.delenv(name)
    for name, value in NO_CLOUD.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0.3)
    monkeypatch.setattr(questioner, "SECONDS_FOR_A_RESTART", 0.1)
    yield
    for name in [file.stem for file in tmp_path.glob("*.py")]:
        sys.modules.pop(name, None)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def keyboard():
    """Gives the end to type into, and what a process needs in order to listen to it."""
    typing, terminal = pty.openpty()
    yield typing, partial(listen_to, os.ttyname(terminal))
    os.close(typing)
    os.close(terminal)


def quick_and_slow(protocols):
    """The quick suite has only the first."""
    return [protocols[0], *(pytest.param(name, marks=pytest.mark.slow) for name in protocols[1:])]


@pytest.fixture(params=quick_and_slow(PROTOCOLS))
def protocol(request, server, monkeypatch):
    trust_with_cloud_credentials(server, monkeypatch.setenv)
    return request.param


def trust_with_cloud_credentials(server, set_variable):
    for cloud in ("BEDROCK", "VERTEX"):
        set_variable(f"ANTHROPIC_{cloud}_BASE_URL", server.url)


@pytest.fixture(params=quick_and_slow(WITH_BATCHES))
def batch_protocol(request):
    return request.param


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line. The first argument is split at spaces, and the rest are taken whole."""

    def invoke(line, *more):
        monkeypatch.setattr(sys, "argv", ["ucurve", *line.split(), *map(str, more)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, *capsys.readouterr())

    return invoke


def records(folder="run"):
    lines = Path(folder, "trials.jsonl").read_text().splitlines()
    return {record["id"]: record for record in map(json.loads, lines)}


def trials(folder="run", **wanted):
    """The records that lie on the grid."""
    return [r for r in records(folder).values() if r["depth"] is not None and wanted.items() <= r.items()]


def outcomes(folder="run", **wanted):
    return {record["outcome"] for record in trials(folder, **wanted)}


def measure(server=None, protocol="openai", **options):
    target = {"model": f"{protocol}:test", "base_url": server.url} if server else {"model": "sim"}
    return harness.run(
        harness.Spec(**target | {"lengths": "1k", "depths": "0,50,100", "trials": 2, "out": "run"} | options)
    )


def books(folder="run"):
    """What the folder has been billed, and what it holds in reserve."""
    stored = RunFolder(folder)
    return total_of(stored.all_charges(stored.records().values()))


def drawn(recall, lengths, depths, items, correlation=0.0, seed=0, **columns):
    """Trials as `harness.load` gives them, each a hit with the probability recall(length, depth)."""
    rng = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product([lengths, depths, range(items)], names=["length", "depth", "item"])
    frame = frame.to_frame(index=False).astype({"depth": float})
    difficulty = rng.normal(size=items)[frame["item"]]
    luck = correlation**0.5 * difficulty + (1 - correlation) ** 0.5 * rng.normal(size=len(frame))
    hit = ndtr(luck) < recall(frame["length"].to_numpy(), frame["depth"].to_numpy())
    labels = {"model": "m", "task": "needle", "condition": None, "unit": "tokens", "weight": 1}
    return frame.assign(score=hit.astype(float), outcome=np.where(hit, "hit", "miss"), **labels | columns)


def spoilers(result):
    """The sentences of a command's JSON that say what spoils its runs."""
    return [found["text"] for found in result.json["findings"] if found["stage"] == "spoiler"]
