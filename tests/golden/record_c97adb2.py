"""Writes the golden files of c97adb2. Copy the tests into a checkout of that release, and run this module there."""

import json
import shutil
from pathlib import Path

from tests.engine import Engine
from tests.golden import c97adb2_cases as release
from tests.golden import cases
from tests.golden.recording import cli, in_a_scratch_folder, keep_folder, save
from tests.server import Server


def observe(line):
    result = cli(f"{line} --json")
    return {"exit": result.code, "json": json.loads(result.out)}


def main():
    shutil.rmtree(release.RELEASE, ignore_errors=True)
    release.RELEASE.mkdir()
    release.lay_out_inputs()
    measured = {name: observe(f"{line} --out {name}") for name, line in release.MEASURING.items()}
    for name in release.MEASURING:
        for manifest in Path(name).rglob("run.json"):
            keep_folder(release.RELEASE, manifest.parent)
    for name, fault in release.AUDITS.items():
        with Server() as server:
            Engine(server, fault)
            measured[name] = observe(f"{release.AUDIT} {server.url} --out {name}")
        keep_folder(release.RELEASE, name, server.url)
    save(release.RELEASE, "measured", measured)
    save(release.RELEASE, "read", {line: observe(line) for line in release.READING})
    save(release.RELEASE, "flags", {command: cases.flags_of(cli, command) for command in release.COMMANDS})


if __name__ == "__main__":
    in_a_scratch_folder(main)
