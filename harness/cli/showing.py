"""What `ucurve show` does: from a miss to a request that can be sent again."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path

from harness.cli.output import Exit, complain, print_json, tell
from harness.core.errors import InputError
from harness.core.messages import declarations, with_calls
from harness.core.record import Outcome, Record
from harness.report.console import inert
from harness.results import phrases
from harness.results.premises import date_of
from harness.results.show import Shown, StoredRun, export
from harness.scoring.text import near_miss
from harness.spec import values
from harness.store import Entry

_in_brief = partial(phrases.in_brief, characters=100)


def show_trials(path: Path, trial_id: str | None, outcomes: list[str], folder: Path | None, as_json: bool) -> None:
    """Print one trial whole or list several, and export their requests if a folder is given."""
    if trial_id and outcomes:
        raise InputError("Give either a trial's id or --outcome, and not both.")
    wanted = [_outcome(str(name)) for names in outcomes for name in values.entries(names)]
    run = StoredRun(path)
    records = [run.record(trial_id)] if trial_id else run.records(wanted)
    if as_json:
        trials = [asdict(record) | {"near_miss": _slip(record)} for record in records]
        print_json({"trials": trials, "simulated": run.manifest.simulated})
    elif trial_id and not folder:
        _print_whole(run.show(records[0]))
    else:
        _print_list(records, run.manifest.simulated)
    if records and not as_json:
        tell(f"Measured on {date_of(map(Entry.of, records))}.")
    if folder and records:
        _export(run, records, folder)


def _outcome(name: str) -> Outcome:
    if name.lower() not in list(Outcome):
        raise InputError(f"--outcome: {name!r} is unknown. Use {', '.join(Outcome)}.")
    return Outcome(name.lower())


def _slip(record: Record) -> str | None:
    return near_miss(record.expected, record.reply or "") if record.outcome is Outcome.MISS else None


def _outcome_of(record: Record) -> str:
    return f"{record.outcome} ({phrases.MISSES[record.miss]})" if record.miss else record.outcome


def _wanted(record: Record) -> str | None:
    return record.wanted_call.giving(record.answers[0]).text if record.wanted_call else None


def _print_list(records: list[Record], is_simulated: bool) -> None:
    slips = list(map(_slip, records))
    for record, slip in zip(records, slips, strict=True):
        mark = f", near miss: {slip}" if slip else ""
        print(inert(f"{record.id}  {_outcome_of(record)}{mark}"))
        print(inert(f"  expected  {_in_brief(_wanted(record) or phrases.answers(record.expected))}"))
        if record.reply is not None:
            print(inert(f"  got       {_in_brief(record.reply)}"))
        if record.error:
            print(inert(f"  cause     {_in_brief(record.error)}"))
    if not records:
        print("No trial has that outcome.")
        return
    counts = ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(record.outcome for record in records).items())
    near = f" Near misses: {sum(map(bool, slips)):,}." if any(slips) else ""
    print(f"\n{phrases.count(len(records), 'trial')}{' (simulated)' if is_simulated else ''}: {counts}.{near}")


def _print_whole(shown: Shown) -> None:
    """Not through rich, which would turn tabs into spaces."""
    record = shown.record
    if shown.trial and shown.trial.tools:
        print(inert(f"--- tools ---\n{declarations(shown.trial.tools)}"), end="")
    for message in shown.trial.messages if shown.trial else ():
        speaker = f"{message.role}, tool" if message.tool else message.role
        print(inert(f"--- {speaker} ---\n{message.text}"))
    if record.reasoning:
        print(inert(f"--- reasoning ---\n{record.reasoning}"))
    heading = "reply, simulated" if shown.simulated else "reply"
    print(inert(f"--- {heading} ---\n{with_calls(record.whole_reply, record.calls)}"))
    verdict = f"{_outcome_of(record)}; expected {_wanted(record) or record.expected}"
    print(inert(f"--- {verdict} ---\n{record.error or ''}".rstrip()))
    if slip := _slip(record):
        print(f"A near miss: {slip}.")
    if shown.problem:
        complain(shown.problem, Exit.INCOMPLETE)


def _export(run: StoredRun, records: list[Record], folder: Path) -> None:
    files, command = export(run, records, folder)
    tell(f"Wrote {phrases.count(len(files), 'request')} to {folder}.")
    if command:
        tell(f"To send one again:\n{command}")
    else:
        tell("This model was not asked over HTTP, so each holds its messages as Chat Completions would take them.")
