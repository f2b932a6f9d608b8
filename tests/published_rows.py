"""Made-up rows in the formats of MRCR, GraphWalks and RULER, and readers that answer them."""

import csv
import json
import re
from pathlib import Path
from random import Random

from haystacks.prose import WORDS


def write(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def mrcr_row(seed, turns=12, needles=2):
    rng = Random(seed)
    places = sorted(rng.sample(range(turns), needles))
    messages = []
    for turn in range(turns):
        messages.append({"role": "user", "content": "Write a poem." if turn in places else f"Write note {turn}."})
        messages.append({"role": "assistant", "content": " ".join(rng.choices(WORDS["goods"], k=10)) + "…"})
    wanted, prefix = rng.randrange(needles), f"{rng.getrandbits(40):010x}"
    messages.append({"role": "user", "content": f"Prepend {prefix} to poem number {wanted + 1}."})
    answer = prefix + messages[2 * places[wanted] + 1]["content"]
    return {"prompt": json.dumps(messages), "answer": answer, "random_string_to_prepend": prefix, "n_needles": needles}


def recall_the_poem(prompt):
    """The reply, and the depth of the poem."""
    asked = re.search(r"Prepend (\w+) to poem number (\d+)\.$", prompt)
    if not asked:
        return "OK", 0
    poem = list(re.finditer(r"Write a poem\.\n(.*)", prompt))[int(asked[2]) - 1]
    return asked[1] + poem[1], poem.start() / len(prompt)


def graph_row(seed, operation="parents"):
    rng = Random(seed)
    edges = [(f"n{rng.randrange(30)}", f"n{rng.randrange(30)}") for _ in range(80)]
    prompt = "\n" + "\n".join(map(" -> ".join, edges)) + "\nFind the parents of n0.\n"
    parents = sorted({source for source, target in edges if target == "n0"})
    return {"prompt": prompt, "answer_nodes": parents, "prompt_chars": len(prompt), "problem_type": operation}


def ruler_row(seed, outputs, length):
    rng = Random(seed)
    values = [f"Code{rng.randrange(10**6)}" for _ in range(outputs)]
    lines = ["The clerk filed the letters."] * (length // 7)
    for value in values:
        lines.insert(rng.randrange(len(lines)), f"Remember {value}.")
    text = "\n".join(lines) + "\nWhat was to be remembered?"
    return {"index": 0, "input": text, "outputs": values, "length": length - 20, "answer_prefix": " It was"}


def as_in_nemo_skills(row):
    fields = {"question": row["input"], "expected_answer": row["outputs"], "generation": row["answer_prefix"].strip()}
    return {"index": row["index"], "length": row["length"]} | fields
