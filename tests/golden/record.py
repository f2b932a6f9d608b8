"""Writes the golden files. Copy tests/golden into a checkout of the release, and run this module there."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import harness
from tests.conftest import ROOT, UCURVE, Result
from tests.golden import cases
from tests.server import Server


def cli(line):
    process = subprocess.run([*UCURVE, *line.split()], capture_output=True, text=True)
    return Result(process.returncode, process.stdout, process.stderr)


def save(name, document):
    """One entry a line."""
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    (cases.RELEASE / f"{name}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


def keep_folder(name, address=cases.STORED_ADDRESS):
    target = cases.RELEASE / "runs" / name
    target.mkdir(parents=True)
    shutil.copy(Path(name, "trials.jsonl"), target)
    manifest = json.dumps(json.loads(Path(name, "run.json").read_text()))
    (target / "run.json").write_text(manifest.replace(f"{Path.cwd()}/", "").replace(address, cases.STORED_ADDRESS))


def record_pending_batch():
    with Server() as server:
        server.batches_end = False
        with subprocess.Popen([*UCURVE, *cases.PENDING_BATCH.split(), server.url, "--out", "batch"]) as process:
            while not any("batch-0" in path for path in server.gets):
                time.sleep(0.05)
            process.kill()
    keep_folder("batch", server.url)
    save("batch", {key: raw.body for key, raw in server.batches[0]})


def main():
    shutil.rmtree(cases.RELEASE, ignore_errors=True)
    cases.RELEASE.mkdir()
    cases.lay_out_inputs()
    variants = {}
    for name, options in cases.VARIANTS.items():
        shutil.rmtree("runs", ignore_errors=True)
        variants[name] = cases.observe(options)
    save("variants", variants)
    save("folders", {line: cases.folder_made_by(cli, line) for line in cases.NAMED})
    save("flags", {command: cases.flags_of(cli, command) for command in cases.COMMANDS})
    save("defaults", harness.Spec(model="sim").model_dump(mode="json"))
    for name, line in cases.FOLDERS.items():
        assert cli(f"{line} --no-report --out {name}").code == 0
        keep_folder(name)
    save("fit", {name: cli(f"fit {name} --json").json for name in cases.FOLDERS})
    save("compare", {pair: cli(f"compare {pair} --json").json for pair in cases.COMPARISONS})
    record_pending_batch()
    page = (ROOT / "docs/extending.md").read_text()
    (cases.RELEASE / "extending.txt").write_text(page.partition("## A provider")[0])


if __name__ == "__main__":
    os.environ |= {"PYTHONPATH": str(ROOT), "COLUMNS": "200", "no_proxy": "127.0.0.1"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
