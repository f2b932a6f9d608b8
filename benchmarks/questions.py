"""The user's own documents and questions: finding evidence, reading PDFs, starting up, and the search's intervals.

XQUAD names a file in SQuAD's format, and PDF a long PDF.
"""

import argparse
import json
import math
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtr

from benchmarks.common import UCURVE, cost_of, covers, print_table
from benchmarks.search import LONGEST, SHORTEST, Truth
from harness import Spec
from harness.core.record import Outcome
from harness.core.trial import Point
from harness.plans.search.plan import Search
from harness.stats.posterior import Posterior, RepeatedItemsPosterior, candidate_lengths
from harness.store.progress import Entry, Progress
from harness.tasks.documents.evidence import Corpus, count_words
from harness.tasks.documents.questions import read_questions
from harness.tasks.documents.unfound import without_evidence


def evidence_recall(path, with_answers):
    """The share of the questions whose evidence holds an answer, and the most words that any evidence has."""
    questions = read_questions(Path(path), None)
    corpus = Corpus(dict.fromkeys(question.gold._replace(title="") for question in questions))
    held, words = [], []
    for question in questions:
        evidence = corpus.evidence(question._replace(gold=None, answers=question.answers if with_answers else ()))
        held.append(any(" ".join(answer.split()) in evidence.text for answer in question.answers))
        words.append(count_words(evidence.text))
    return np.mean(held), max(words)


def evidence_rows(path):
    for name, with_answers in (("Question and answer", True), ("Question alone", False)):
        share, words = evidence_recall(path, with_answers)
        yield [name, f"{share:.1%}", words]


def left_out(path, reworded_every):
    """With a third of the articles withheld: the share of their questions that is left out, of the others that quote
    the documents, and of the others whose reference is given words that no document has."""
    questions = read_questions(Path(path), None)
    withheld = list(dict.fromkeys(question.gold.title for question in questions))[::3]
    kept = (question.gold for question in questions if question.gold.title not in withheld)
    corpus = Corpus(dict.fromkeys(passage._replace(title="") for passage in kept))
    is_withheld = np.array([question.gold.title in withheld for question in questions])
    is_reworded = np.arange(1, len(questions) + 1) % reworded_every == 0
    asked = {
        item: question._replace(gold=None, answers=("qqq zzz",) if is_reworded[item] else question.answers)
        for item, question in enumerate(questions)
    }
    is_left_out = np.isin(list(asked), list(without_evidence(asked, corpus)))
    groups = is_withheld, ~is_withheld & ~is_reworded, ~is_withheld & is_reworded
    return [is_left_out[group].mean() if group.any() else None for group in groups]


def left_out_rows(path):
    for name, every in (("None", math.inf), ("A fifth", 5), ("All", 1)):
        yield [name, *("" if share is None else f"{share:.1%}" for share in left_out(path, every))]


def pdf_rows(path):
    import kreuzberg

    document = kreuzberg.extract_file_sync(path, config=kreuzberg.ExtractionConfig(use_cache=False))
    pages = document.metadata["page_count"]
    copies = math.ceil(1000 / pages)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "documents").mkdir()
        for number in range(copies):
            shutil.copy(path, Path(folder, "documents", f"{number}.pdf"))
        Path(folder, "q.csv").write_text("question,answer\nWhat is a manifold?,A space that is locally Euclidean\n")
        command = "run --model sim --task qa --questions q.csv --corpus documents --lengths 8k --dry-run"
        seconds = cost_of([*UCURVE, *command.split()], folder).wall
    yield [f"{copies * pages:,} pages of PDF, to the end of a dry run", f"{seconds:.1f} s"]


def start_up_cpu(questions, has_passages):
    rng = Random(0)
    words = [f"w{number}" for number in range(20_000)]
    passages = [f"Keeper{n} runs lighthouse {n}. " + " ".join(rng.choices(words, k=60)) for n in range(questions)]
    rows = [{"question": f"Who runs lighthouse {n}?", "answer": f"Keeper{n}"} for n in range(questions)]
    options = "" if has_passages else "--corpus corpus.jsonl --lengths 4k,16k"
    if has_passages:
        rows = [row | {"passage": passage} for row, passage in zip(rows, passages, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
        Path(folder, "corpus.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in passages))
        return cost_of(
            [*UCURVE, *f"run --model sim --task qa --questions q.jsonl --dry-run {options}".split()], folder
        ).cpu


def start_up_rows():
    for name, has_passages in (("with their passages", True), ("with a corpus", False)):
        few, many = (start_up_cpu(count, has_passages) for count in (5000, 50_000))
        yield [f"5,000 and 50,000 questions {name}", f"{few:.1f} s and {many:.1f} s of CPU"]


def search_on_questions(truth, questions, correlation, seed):
    """The real plan. `correlation` is that of the luck of two trials of one question."""
    rng, progress = np.random.default_rng(seed), Progress()
    difficulty = rng.normal(size=questions)
    task = SimpleNamespace(
        unit="tokens", published_set=None, repeats_items=True, items=questions, condition=None, baselines=lambda _: []
    )
    task.lengths, task.asked_items, task.for_more_items = (SHORTEST, LONGEST), range(questions), ""
    task.shares_haystacks = task.counts_on_a_cache = False
    task.depths = lambda _: [0, 0.25, 0.5, 0.75, 1]
    task.random = lambda *purpose: Random(str(purpose))
    task.point = lambda condition, length, depth, item: Point("qa", condition, length, "tokens", depth, item)
    plan = Search(Spec(model="sim", max_length=LONGEST), [task])
    for [point] in (family for families in plan.rounds(progress) for family in families):
        luck = correlation**0.5 * difficulty[point.item] + (1 - correlation) ** 0.5 * rng.normal()
        progress.entries[point.id] = Entry(point, Outcome.HIT, float(ndtr(luck) < truth(point.length)))
    trials = [(entry.point.length, entry.score, entry.point.item) for entry in progress.entries.values()]
    found = []
    for kind in (RepeatedItemsPosterior, Posterior):
        posterior = kind(candidate_lengths(SHORTEST, LONGEST, 0.15), None)
        posterior.observe_items(trials)
        found.append(covers(posterior.effective_length(), truth.limit))
    return *found, not plan.conclusion.reached


def coverage_rows(runs):
    with ProcessPoolExecutor(2) as pool:
        for correlation in (0, 0.9):
            search = partial(search_on_questions, Truth(16_000, slope=3), 40, correlation)
            yield [correlation, *(f"{share:.0%}" for share in np.mean(list(pool.map(search, range(runs))), axis=0))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    if "XQUAD" in os.environ:
        header = ["Found by", "Holds the answer", "Most words"]
        print_table("Evidence, with the passages withheld", header, evidence_rows(os.environ["XQUAD"]))
        header = ["References in other words", "Article withheld", "Present, and quoted", "Present, in other words"]
        print_table("Questions that are left out", header, left_out_rows(os.environ["XQUAD"]))
    rows = [*(pdf_rows(os.environ["PDF"]) if "PDF" in os.environ else ()), *start_up_rows()]
    print_table("Getting ready", ["Case", "Measured"], rows)
    header = ["Correlation", "Covers", "Would cover if every trial were a new question", "Asks for more questions"]
    print_table(f"The search on 40 questions, {runs} simulated runs a case", header, coverage_rows(runs))
