"""The base of the tasks whose text is filler: ucurve's own, or the user's documents."""

from pathlib import Path

from harness.core.errors import InputError
from harness.core.headings import PROMPT
from harness.inputs.tokens import Tokenizer
from harness.spec import Role, Spec, option, values
from harness.tasks.base import Task
from harness.tasks.placement import Filler
from haystacks.base import Haystack, Noise
from haystacks.documents import Files
from haystacks.prose import Prose

_USUAL = "prose"
_GENERATED = {_USUAL: Prose, "noise": Noise}


def own_haystack(task: Task, wanted: str) -> Path | None:
    """Give the path in --haystack, for a task that can use no generated filler. None if the option is not set."""
    name = task.options.haystack
    if name != _USUAL and name in _GENERATED:
        raise InputError(f"For {task.name}, --haystack is a file or folder of {wanted}, and cannot be {name}.")
    return None if name == _USUAL else Path(name)


class FillerTask(Task):
    """A task that asks about something which it has put into filler."""

    class Options(Task.Options):
        haystack: values.NameOrPath = option(
            _USUAL,
            "The filler. For agent and chat, your transcripts. For cloze, your documents or code",
            role=Role.FILE,
            heading=PROMPT,
            metavar="prose|noise|PATH",
            is_path=lambda name: name not in _GENERATED,
            min_length=1,
        )

    options: Options
    instruction = "Read the text, then answer the question that follows it. Give only the answer."
    has_endless_items = True

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self.filler = Filler(self.haystack(), tokenizer)
        if self.filler.haystack.digest:
            self.digests["haystack (filler content)"] = self.filler.haystack.digest
        if isinstance(self.filler.haystack, Files):
            self.inventories["haystack"] = self.filler.haystack.inventory

    def haystack(self) -> Haystack:
        """Give the filler."""
        if generated := _GENERATED.get(self.options.haystack):
            return generated(self.spec.seed)
        return Files(Path(self.options.haystack), self.spec.seed, self.spec.encoding)

    def ask(self, question: str) -> str:
        return f"Question: {question}\nAnswer:"

    def remarks(self) -> list[str]:
        haystack, longest = self.filler.haystack, self.lengths[-1]
        if not isinstance(haystack, Files) or len(self.filler.stretch(0, longest).blocks) <= len(haystack.ring):
            return []
        tokens = self.tokenizer.total([self.filler.piece(block) for block in haystack.ring])
        return [
            f"The filler has only {tokens:,} tokens, so it repeats {longest / tokens:,.1f} times at a length of "
            f"{longest:,}. Repeated text is easier to search than varied text."
        ]
