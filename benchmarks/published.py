"""The memory that a made-up set of the size and format of OpenAI's MRCR takes to run: 1.4 GB, in six Parquet files."""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import pyarrow.parquet

from benchmarks.common import UCURVE, cost_of, print_table
from haystacks.prose import WORDS

ROWS_A_FILE = 544  # The real files have 400, but made-up text packs smaller.
BINS = [8192 << doublings for doublings in range(8)]
TOKENS_A_TURN = 500


def row(rng, replies, needles, tokens):
    turns = rng.choices(replies, k=tokens // TOKENS_A_TURN)
    pairs = ([{"role": "user", "content": "Write a note."}, {"role": "assistant", "content": turn}] for turn in turns)
    prompt = json.dumps([*(message for pair in pairs for message in pair), {"role": "user", "content": "Repeat one."}])
    return {
        "prompt": prompt,
        "answer": f"0123456789{turns[0]}",
        "random_string_to_prepend": "0123456789",
        "n_needles": needles,
    }


def write_the_set(folder, rows_a_group):
    rng = Random(0)
    words = [word for kind in WORDS.values() for phrase in kind for word in phrase.split()]
    replies = [" ".join(rng.choices(words, k=TOKENS_A_TURN * 3 // 4)) for _ in range(5000)]
    for number, needles in enumerate((2, 2, 4, 4, 8, 8)):
        rows = [row(rng, replies, needles, BINS[at % len(BINS)] * 3 // 4) for at in range(ROWS_A_FILE)]
        table = pyarrow.Table.from_pylist(rows)
        pyarrow.parquet.write_table(table, folder / f"{number}.parquet", row_group_size=rows_a_group)


def rows(folder):
    command = [*UCURVE, "run", "--model", "sim", "--task", "mrcr", "--data", "data", "--out", "run"]
    cases = {"A first dry run, which counts every row": ["--dry-run"], "A later dry run": ["--dry-run"]}
    for name, flags in (cases | {"Every row, with the report": []}).items():
        cost = cost_of([*command, *flags], folder, {"XDG_CACHE_HOME": str(folder / "cache")})
        yield [name, f"{cost.cpu:.0f} s of CPU, {cost.megabytes:.0f} MB"]


def measure(rows_a_group):
    with tempfile.TemporaryDirectory() as place:
        data = Path(place, "data")
        data.mkdir()
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_the_set, data, rows_a_group).result()
        size = sum(file.stat().st_size for file in data.iterdir())
        title = f"{size / 1e9:.2f} GB of Parquet, in groups of {rows_a_group} rows"
        print_table(title, ["Case", "Measured"], rows(Path(place)))


if __name__ == "__main__":
    measure(rows_a_group=32)
    measure(rows_a_group=ROWS_A_FILE)
