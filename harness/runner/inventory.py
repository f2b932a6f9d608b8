"""What of the user's files a run would send."""

from collections import defaultdict
from dataclasses import dataclass

from harness.runner.experiment import Experiment
from harness.spec import flag
from haystacks.documents import FileRead
from haystacks.text import kind_of


@dataclass(frozen=True)
class FilesOfAKind:
    kind: str
    files: list[str]
    tokens: int
    """Estimated from a sample of each long file."""


@dataclass(frozen=True)
class SkippedFile:
    path: str
    reason: str


@dataclass(frozen=True)
class Input:
    option: str
    kinds: list[FilesOfAKind]
    skipped: list[SkippedFile]


def inputs_of(experiment: Experiment) -> list[Input]:
    def tokens(file: FileRead) -> int:
        return round(experiment.tokenizer.count(file.sample) * file.characters / max(1, len(file.sample)))

    inventories = {name: held for task in experiment.tasks.values() for name, held in task.inventories.items()}
    inputs = []
    for option, inventory in inventories.items():
        by_kind = defaultdict(list)
        for file in inventory.files:
            by_kind[kind_of(file.path).lstrip(".") or "no extension"].append(file)
        kinds = [
            FilesOfAKind(kind, [str(file.path) for file in files], sum(map(tokens, files)))
            for kind, files in sorted(by_kind.items())
        ]
        skipped = [SkippedFile(str(path), reason) for path, reason in inventory.skipped]
        inputs.append(Input(flag(option), kinds, skipped))
    return inputs
