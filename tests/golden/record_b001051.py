"""Writes the golden files of b001051. Copy the tests into a checkout of that release, and run this module there."""

import shutil
import subprocess
import time

import harness
from tests.conftest import UCURVE
from tests.golden import cases
from tests.golden.cases import RELEASE
from tests.golden.recording import cli, in_a_scratch_folder, keep_folder, save
from tests.server import Server


def record_pending_batch():
    with Server() as server:
        server.batches_end = False
        with subprocess.Popen([*UCURVE, *cases.PENDING_BATCH.split(), server.url, "--out", "batch"]) as process:
            while not any("batch-0" in path for path in server.gets):
                time.sleep(0.05)
            process.kill()
    keep_folder(RELEASE, "batch", server.url)
    save(RELEASE, "batch", {key: raw.body for key, raw in server.batches[0]})


def main():
    shutil.rmtree(RELEASE, ignore_errors=True)
    RELEASE.mkdir()
    cases.lay_out_inputs()
    variants = {}
    for name, options in cases.VARIANTS.items():
        shutil.rmtree("runs", ignore_errors=True)
        variants[name] = cases.observe(options)
    save(RELEASE, "variants", variants)
    save(RELEASE, "folders", {line: cases.folder_made_by(cli, line) for line in cases.NAMED})
    save(RELEASE, "flags", {command: cases.flags_of(cli, command) for command in cases.COMMANDS})
    save(RELEASE, "defaults", harness.Spec(model="sim").model_dump(mode="json"))
    for name, line in cases.FOLDERS.items():
        assert cli(f"{line} --no-report --out {name}").code == 0
        keep_folder(RELEASE, name)
    save(RELEASE, "fit", {name: cli(f"fit {name} --json").json for name in cases.FOLDERS})
    save(RELEASE, "compare", {pair: cli(f"compare {pair} --json").json for pair in cases.COMPARISONS})
    record_pending_batch()


if __name__ == "__main__":
    in_a_scratch_folder(main)
