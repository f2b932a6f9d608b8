"""How long a dry run takes on 200 MB of logs in Claude Code's layout, and in how much memory."""

import tempfile
from itertools import islice
from pathlib import Path

from benchmarks.common import UCURVE, cost_of, print_table
from tests.agents import log_lines, write_lines

SIZE = 200_000_000
COMMAND = "limit --model sim --task agent --haystack logs --max-length 200k --dry-run"
CASES = [("Short results", 40, (1, 6)), ("Long results", 200, (1, 200)), ("One session", 10**9, (1, 60))]


def write_logs(folder, steps, sentences):
    files = size = 0
    while size < SIZE:
        path, lines = folder / f"{files}.jsonl", log_lines(files, steps, sentences)
        write_lines(path, islice(lines, 110_000))
        size += path.stat().st_size
        files += 1
    return files, size


def rows():
    for case, steps, sentences in CASES:
        with tempfile.TemporaryDirectory() as folder:
            files, size = write_logs(Path(folder, "logs"), steps, sentences)
            cost = cost_of([*UCURVE, *COMMAND.split()], folder)
        yield [case, f"{files:,}", f"{size / 1e6:.0f} MB", f"{cost.wall:.1f} s", f"{cost.megabytes:.0f} MB"]


if __name__ == "__main__":
    print_table("Transcripts", ["Logs", "Files", "Size", "Time", "Memory"], rows())
