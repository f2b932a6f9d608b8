"""What the scripts that write golden files share."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.conftest import ROOT, UCURVE, Result
from tests.golden.cases import STORED_ADDRESS


def cli(line):
    process = subprocess.run([*UCURVE, *line.split()], capture_output=True, text=True)
    return Result(process.returncode, process.stdout, process.stderr)


def save(release, name, document):
    """One entry a line."""
    entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    (release / f"{name}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


def keep_folder(release, name, address=STORED_ADDRESS):
    """With relative paths, and an address that is the same at every recording."""
    target = release / "runs" / name
    target.mkdir(parents=True)
    for file in Path(name).glob("*.jsonl"):
        shutil.copy(file, target)
    manifest = json.dumps(json.loads(Path(name, "run.json").read_text()))
    (target / "run.json").write_text(manifest.replace(f"{Path.cwd()}/", "").replace(address, STORED_ADDRESS))


def in_a_scratch_folder(record):
    os.environ |= {"PYTHONPATH": str(ROOT), "COLUMNS": "200", "no_proxy": "127.0.0.1"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record()
