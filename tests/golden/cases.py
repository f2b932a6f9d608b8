"""What the first release did, observed only through its commands and its API, so that any release can be asked."""

import gzip
import hashlib
import json
import re
import shutil
from pathlib import Path

import harness

HERE = Path(__file__).parent
RELEASE = HERE / "b001051"
COMMANDS = ("demo", "run", "limit", "liu", "rag", "fit", "compare", "report", "show", "rescore", "merge", "simulate")

IN_TOKENS = {"lengths": "500,1500", "depths": "0,40,100"}
QUESTIONS = {"questions": "questions.csv", "documents": "3,5"}
WORDINGS = {
    "plain": {},
    "query-aware": {"question_at": "both"},
    "sandwich with a system message": {"repeat_instruction": True, "system": "Be brief.", "seed": 3},
}
TASKS = {
    "needle": IN_TOKENS,
    "needle in long prose": {"lengths": "60k", "depths": "50"},
    "needle with decoys": IN_TOKENS | {"decoys": 3},
    "needle packed": IN_TOKENS | {"pack": True},
    "needle in noise": IN_TOKENS | {"haystack": "noise"},
    "needle in a file": IN_TOKENS | {"haystack": "filler.txt"},
    "own needle": IN_TOKENS | {"needle": "Invoice {key} came to {value}.", "question": "What did {key} come to?"},
    "own needles": IN_TOKENS | {"needles": "needles.csv"},
    "kv": IN_TOKENS | {"task": "kv"},
    "kv packed": IN_TOKENS | {"task": "kv", "pack": True, "kv_format": "short"},
    "kv in pairs": {"task": "kv", "pairs": "9,40", "positions": "0,4,8"},
    "multi-needle": IN_TOKENS | {"task": "multi-needle"},
    "multi-needle values": IN_TOKENS | {"task": "multi-needle", "multi": "values", "needle_count": 3},
    "paraphrase": IN_TOKENS | {"task": "paraphrase"},
    "every paraphrase": {"task": "paraphrase", "lengths": "2k", "depths": "50", "decoys": 63},
    "chain": IN_TOKENS | {"task": "chain"},
    "long chain": IN_TOKENS | {"task": "chain", "links": 5, "moved_link": 3},
    "aggregate": IN_TOKENS | {"task": "aggregate"},
    "chat": IN_TOKENS | {"task": "chat"},
    "chat with tools": IN_TOKENS | {"task": "chat", "history": "tools"},
    "two tasks": IN_TOKENS | {"task": "needle,chain"},
    "qa": QUESTIONS | {"task": "qa"},
    "qa shuffled": QUESTIONS | {"task": "qa", "shuffle_distractors": True, "corpus": "filler.txt"},
    "rag": QUESTIONS | {"task": "rag"},
    "liu-qa": {"task": "liu-qa", "data": "clone", "documents": 10},
    "liu-qa shuffled": {"task": "liu-qa", "data": "clone", "documents": 10, "shuffle_distractors": True},
    "liu-kv": {"task": "liu-kv", "data": "clone", "pairs": 75},
}
_HAVE_NO_QUERY_AWARE_FORM = ("rag", "liu-qa shuffled")
VARIANTS = {
    f"{task}, {wording}": {"model": "sim", "trials": 2} | TASKS[task] | WORDINGS[wording]
    for task in TASKS
    for wording in WORDINGS
    if not (wording == "query-aware" and task in _HAVE_NO_QUERY_AWARE_FORM)
}

# The commands whose default folders are pinned beside those of the variants. None of them sends anything.
UNSENT = "--lengths 300 --trials 1 --batch-requests requests.jsonl"
NAMED = [
    f"run --model openai:Qwen/Qwen3-8B {UNSENT} --base-url http://127.0.0.1:9/v1 --param top_p=0.5",
    f"run --model completions:base {UNSENT} --base-url http://127.0.0.1:9/v1",
    "run --model sim:quality=0.8 --lengths 300 --trials 2 --shard 1/2 --no-report",
    "run --model sim --lengths 300 --trials 1 --scorer exact --chunk-tokens 10 --no-report",
    "run --model sim --lengths 300 --trials 1 --tokenizer server --no-report",
    "limit --model sim:tau=0.01,floor=0 --depths 50 --min-length 200 --max-length 400 --no-report",
]

FOLDERS = {
    "grid": "run --model sim --lengths 300,600 --chunk-tokens 10 --trials 4",
    "grid-worse": "run --model sim:quality=0 --lengths 300,600 --chunk-tokens 10 --trials 4",
    "packed": "run --model sim --lengths 400 --pack --trials 2",
    "search": "limit --model sim:tau=0.01,floor=0 --depths 50 --min-length 200 --max-length 400",
    "qa": "run --model sim --task qa --questions questions.csv --documents 5 --trials 3",
    "rag": "rag --model sim --questions questions.csv --documents 4 --trials 3",
}
PENDING_BATCH = "run --model openai:m --param top_p=0.5 --lengths 300 --depths 0,50,100 --trials 2 --batch --base-url"
STORED_ADDRESS = "http://127.0.0.1:9/v1"
COMPARISONS = ["grid grid-worse", "grid-worse grid --unpaired", "qa qa", "rag rag"]


def lay_out_inputs():
    shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True)
    Path("filler.txt").write_text(" ".join(f"Sentence number {n} is rather dull." for n in range(300)))
    templates = {"closedbook_qa": "Q: {question}\n"}
    for variant in ("", "_ordered_randomly", "_with_query_aware_contextualization"):
        templates[f"qa{variant}"] = f"Use these{variant}.\n\n{{search_results}}\n\nQ: {{question}}\n"
        templates[f"kv_retrieval{variant}"] = f"Look it up{variant}.\n\n{{formatted_kv_records}}\n\nKey: {{key}}\n"
    files = {f"src/lost_in_the_middle/prompts/{name}.prompt": text.encode() for name, text in templates.items()}
    for position in (0, 4, 9):
        name = f"qa_data/10_total_documents/nq-open-10_total_documents_gold_at_{position}.jsonl.gz"
        files[name] = _packed(map(_boat_question, range(4)))
    pairs = [[f"key{n}", f"value{n}x"] for n in range(75)]
    examples = ({"ordered_kv_records": pairs, "key": key, "value": value} for key, value in pairs[:4])
    files["kv_retrieval_data/kv-retrieval-75_keys.jsonl.gz"] = _packed(examples)
    for name, data in files.items():
        Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
        Path("clone", name).write_bytes(data)


def _boat_question(number):
    gold = {"title": "Boat 0", "text": f"It is Skipper{number}'s.", "isgold": True}
    others = [{"title": f"Boat {n}", "text": "It floats.", "isgold": False} for n in range(1, 10)]
    return {"question": f"who owns boat {number}", "answers": [f"Skipper{number}"], "ctxs": [gold, *others]}


def _packed(rows):
    return gzip.compress("\n".join(map(json.dumps, rows)).encode(), mtime=0)


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def observe(options):
    """A simulated run's default folder, and hashes of its prompts, its answers, its roles and its scores."""
    run = harness.run(harness.Spec(**options))
    lines = Path(run.path, "trials.jsonl").read_text().splitlines()
    records = sorted(map(json.loads, lines), key=lambda record: record["id"])
    longest = max(records, key=lambda record: record["prompt_tokens"])
    messages = harness.show(run, longest["id"]).trial.messages
    return {
        "folder": run.path.name,
        "trials": len(records),
        "prompts": _digest([(record["id"], record["prompt_sha256"], record["expected"]) for record in records]),
        "roles": _digest([(message.role, message.tool, len(message.content)) for message in messages]),
        "scores": _digest([record["score"] for record in records]),
    }


def folder_made_by(cli, line):
    shutil.rmtree("runs", ignore_errors=True)
    cli(line)
    (folder,) = Path("runs").iterdir()
    return folder.name


def flags_of(cli, command):
    return sorted(set(re.findall(r"^│ [* ]*(--[\w-]+)", cli(f"{command} --help-all").out, re.MULTILINE)))


def expected(name):
    return json.loads((RELEASE / f"{name}.json").read_text())
