"""Running a program for its cost, and printing a table."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

UCURVE = [sys.executable, "-m", "harness"]
ROOT = Path(__file__).parent.parent


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def cost_of(command, cwd, env=None):
    """Of the whole process, start-up included."""
    started = time.perf_counter()
    with Path(cwd, "output.log").open("w+") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-2000:]}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header)]:
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def covers(estimate, truth):
    """One open end is still an interval. With neither end there is none, and it covers nothing."""
    if estimate.low is None and estimate.high is None:
        return False
    return (estimate.low is None or estimate.low <= truth) and (estimate.high is None or truth <= estimate.high)
