"""The base of the tasks whose text is filler: ucurve's own, or the user's documents."""

from pathlib import Path

from harness.core.headings import PROMPT
from harness.inputs.tokens import Tokenizer
from harness.spec import Role, Spec, option, values
from harness.tasks.base import Task
from harness.tasks.placement import Filler
from haystacks.base import Haystack, Noise
from haystacks.documents import Files
from haystacks.prose import Prose

_GENERATED = {"prose": Prose, "noise": Noise}


class FillerTask(Task):
    """A task that asks about something which it has put into filler."""

    class Options(Task.Options):
        haystack: values.NameOrPath = option(
            "prose",
            "The filler",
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
