"""What the first release wrote: how it named its folders, and how its run.json is brought up to date.

Nothing here may change, because users' folders do not. It is the one place that knows parts by their names.
"""

import hashlib
import json
import re
from typing import Any

from harness.spec import Role
from harness.store.manifest import Manifest, PlannedCell, PlanTraits, Submission, TaskTraits

SCORERS = ("match", "substring", "exact", "regex", "liu", "liu-kv")
REPORT_MARK = b'id="chunk-row"'
REPORT_FILE = re.compile(
    r"report\.html|cells\.csv|(heatmap|curves|liu|rag|together|length|pairs|documents)(-\d+)?\.png"
)

_OF_THE_MODEL = ("model", "base_url", "param")
_OF_THE_WORDING = ("system", "question_at", "repeat_instruction", "question", "needle", "shuffle_distractors")
_OF_THE_PROMPTS = (
    *("task", "seed", "haystack", "answer", "needles", "decoys", "pack", "tokenizer", "depths", "kv_format"),
    *("needle_count", "multi", "links", "moved_link", "history", "questions", "corpus", "reranker", "keep"),
)
FINGERPRINTED = (*_OF_THE_MODEL, *_OF_THE_WORDING, *_OF_THE_PROMPTS, "chunk_tokens", "max_length", "scorer")

_TRAITS: dict[str, dict[str, Any]] = {
    "needle": {"harder": "paraphrase"},
    "kv": {"harder": "paraphrase"},
    "chat": {"harder": "paraphrase"},
    "rag": {"has_depth": False, "usual_arrangement": "relevance"},
    "liu-qa": {"scorer": "liu", "published_curves": "qa"},
    "liu-kv": {"scorer": "liu-kv", "published_curves": "kv"},
}


def folder_name(manifest: Manifest, scorer: str, novelties: dict[str, Any]) -> str:
    """Name a run's folder. `novelties` are the options, newer than the release, that make it another experiment."""
    options = {name: manifest.fingerprint.get(name) for name in FINGERPRINTED} | {"scorer": scorer} | novelties
    # Which of Liu et al.'s files are read follows from the grid, and the grid may grow.
    inputs = {name: digest for name, digest in manifest.digests.items() if "/" not in name}
    identity = json.dumps([options, inputs, manifest.spec["shard"]], sort_keys=True)
    title = manifest.spec.get("label") or manifest.spec["model"].rpartition("/")[2]
    title = re.sub(r"[^\w.]+", "-", title)[:40].strip("-")
    return f"{title}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def traits_of(task: str, **known: Any) -> TaskTraits:
    """Give a task's traits, for results that carry none: old folders, tables and DataFrames."""
    return TaskTraits(**_TRAITS.get(task, {}) | known)


def is_simulated(model: str) -> bool:
    """Say whether a model's name is the simulator's."""
    return model.partition(":")[0] == "sim"


def upgraded(document: dict[str, Any]) -> Manifest:
    """Read a run.json of any release, and fill in what the first did not store."""
    manifest = Manifest.model_validate(document)
    if manifest.spec.get("questions"):
        manifest.spec.setdefault("question_order", "file")
    if "chat" in manifest.spec["task"].split(",") and not any(name.startswith("haystack") for name in manifest.digests):
        _forget_a_haystack_that_was_not_read(manifest)
    if "roles" in document:
        return manifest
    spec = manifest.spec
    manifest.revision = None
    manifest.simulated = is_simulated(spec["model"])
    if spec["model"].startswith("local:"):
        manifest.default_tokenizer = spec["model"].replace("local:", "hf:", 1)
    manifest.from_first_release = True
    manifest.roles = dict.fromkeys(_OF_THE_MODEL, Role.MODEL)
    manifest.roles |= dict.fromkeys(_OF_THE_WORDING, Role.WORDING) | dict.fromkeys(_OF_THE_PROMPTS, Role.PROMPT)
    if manifest.simulated:
        manifest.roles["chunk_tokens"] = Role.MODEL
    units = {cell.task: cell.unit for cell in manifest.planned}
    if spec["max_length"]:
        span = {"shortest": spec["min_length"], "longest": spec["max_length"], "precision": spec["precision"]}
        manifest.plan = PlanTraits.model_validate({"name": "search", "command": "limit", "search": span})
        units = dict.fromkeys(manifest.preflight.gauges or [spec["task"]], "tokens")
    manifest.tasks = {task: traits_of(task, unit=unit) for task, unit in units.items()}
    if len(units) == 1 and not spec["scorer"]:  # A plug-in task may have had a scorer of its own.
        next(iter(manifest.tasks.values())).scorer = manifest.fingerprint["scorer"]
    batches = document.get("batches", {})
    manifest.submissions = [_submission(batch_id, ids, manifest) for batch_id, ids in batches.items()]
    return manifest


def _forget_a_haystack_that_was_not_read(manifest: Manifest) -> None:
    """chat once passed over --haystack, and would now look for transcripts there."""
    is_for_another_task = set(manifest.spec["task"].split(",")) - {"chat", "aggregate", "kv"}
    if not is_for_another_task:
        manifest.spec["haystack"] = "prose"


def _submission(batch_id: str, trial_ids: list[str], manifest: Manifest) -> Submission:
    cells: dict[str, PlannedCell] = {cell.point.id.rpartition("-")[0]: cell for cell in manifest.planned}
    points = []
    for trial_id in trial_ids:
        cell, _, item = trial_id.rpartition("-")
        if cell in cells:
            points.append(cells[cell].point._replace(item=int(item)))
    return Submission(tag=batch_id, points=points, output_cap=manifest.preflight.output_cap, batch_id=batch_id)
