"""The base of the tasks that run a published set's rows. Such a task only has to say what a row means.

A cell is one subset at one length. Its items are its rows, in an order that the seed decides.
"""

import hashlib
import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from statistics import fmean

from harness.core.errors import InputError, log
from harness.core.messages import Message
from harness.core.trial import COUNT_ONLY, AnswerKey, Point, Trial, Truth
from harness.inputs.delimited import Row
from harness.inputs.rows import LARGE_FILE_KINDS
from harness.inputs.source_files import files_digest
from harness.inputs.tokens import SHIPPED_TOKENIZER, Tokenizer, load_tokenizer
from harness.spec import Spec
from harness.store import PlannedCell
from harness.store.manifest import PublishedSet
from harness.tasks.base import CONTROL_FILLER_TOKENS, FromData, Task
from harness.tasks.published.row_store import Example, Listing, listings_of
from haystacks.text import kind_of, reading

_CONTROL_TOKENS = (40, *CONTROL_FILLER_TOKENS)
_CONTROL_REQUEST = "\n\nThat text needs no answer. Reply with the word OK."
_CONTROL_SLICES = 8
_NEAR_A_BIN = 0.05


class RowSet(Task):
    """A task whose prompts are the rows of a published set."""

    class Options(FromData):
        pass

    title: str
    grader: str
    has_depth = False
    runs_alone = True
    max_output_tokens: int | None = 16_384  # The protocols have no cap, and answers may be long.
    pooled_subsets: Sequence[str] = ()
    full_rows: int | None = None

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if self.condition or spec.tokenizer == "server":
            raise InputError(f"The rows of {self.name} are fixed: they cannot be reworded, or sized by a server.")
        self.standard_tokenizer = load_tokenizer(SHIPPED_TOKENIZER)
        self.files = self._files()
        self.listings = self._listings_of_all(self.files)
        self.recognise({listing.mark for listing in self.listings})
        self._rows: dict[Point, list[Listing]] = defaultdict(list)
        for listing in sorted(self.listings, key=self._place_in_the_order):
            self._rows[self.point(listing.subset, listing.length, None, 0)].append(listing)
        for cell, rows in self._rows.items():  # Cell by cell, so that more data extend a run.
            content = "".join(sorted(listing.digest for listing in rows)).encode()
            self.digests[f"the rows of {cell.condition} at {cell.length:,}"] = hashlib.sha256(content).hexdigest()
        self._subsets = sorted({listing.subset for listing in self.listings})
        chosen = self._chosen_cells()
        self._cells = Counter({cell: len(self._rows[cell][: spec.trials]) for cell in chosen})
        self.lengths = sorted({cell.length for cell in chosen})
        self.items = max(self._cells.values())
        self._example = lru_cache(maxsize=2)(Listing.read)
        self.published_set = self._described()

    @abstractmethod
    def example(self, row: Row, path: Path) -> Example:
        """Say what a row means."""

    @abstractmethod
    def published_files(self) -> list[Path]:
        """Fetch the set's own files, for when there is no --data."""

    @abstractmethod
    def wanted_subsets(self) -> Collection[str]:
        """Give the subsets that the options pick, or none for all."""

    def recognise(self, marks: set[str]) -> None:
        """Take in what kind of rows the files hold, given the marks that the rows got."""

    def truth(self, example: Example) -> Truth:
        return Truth(example.answers, " ".join(example.answers), question=example.question)

    def prescribed_cap(self, subset: str) -> int | None:
        return None

    def departures(self) -> dict[str, object]:
        """Give each way of departing from the protocol as a phrase, with whether it applies."""
        spec = self.spec
        is_unchecked = spec.data and not self.full_rows
        return {
            "the rows are from --data, and were not checked against the published ones": is_unchecked,
            "a system prompt": spec.system,
            f"an output cap of {spec.max_output_tokens or 0:,} tokens": spec.max_output_tokens,
            f"the decoding settings {spec.param}": spec.param,
        }

    def _described(self) -> PublishedSet:
        return PublishedSet(
            title=self.title,
            grader=self.grader,
            rows=PlannedCell.listed({cell: len(self._rows[cell]) for cell in sorted(self._rows)}),
            departures=[phrase for phrase, applies in self.departures().items() if applies],
            pooled_subsets=list(self.pooled_subsets),
            full_rows=self.full_rows,
        )

    def count_tokens(self, messages: Iterable[Message]) -> int:
        return sum(self.standard_tokenizer.count(message.content) for message in messages)

    def build(self, point: Point) -> Trial:
        if point.condition == COUNT_ONLY:
            return self._control(point)
        example = self._example(self._rows[point._replace(item=0)][point.item])
        messages = (Message("system", self.spec.system), *example.messages) if self.spec.system else example.messages
        if self.tokenizer.digest == self.standard_tokenizer.digest:
            tokens = example.tokens + self.tokenizer.count(self.spec.system or "")
        else:
            tokens = sum(self.tokenizer.count(message.content) for message in messages)
        cap = None if self.spec.max_output_tokens else self.prescribed_cap(example.subset)
        return Trial(point, messages, self.truth(example), tokens, example.depth, prescribed_cap=cap)

    def answer_keys(self) -> Iterable[AnswerKey]:
        return [self.build(next(iter(self._cells))).truth.key]

    def cells(self) -> Counter[Point]:
        return self._cells.copy()

    def families(self, item: int) -> Iterator[list[Point]]:
        return ([cell._replace(item=item)] for cell, items in self._cells.items() if item < items)

    @property
    def size(self) -> int:
        return self._cells.total()

    def typical_tokens(self, cell: Point) -> int:
        return round(fmean(listing.tokens for listing in self._rows[cell][: self._cells[cell] or None]))

    def kind_of_text(self, point: Point) -> str:
        subset = self._subsets[point.item] if point.condition == COUNT_ONLY else point.condition
        return f"{self.name}/{subset}"

    @cached_property
    def control_points(self) -> list[Point]:
        """The controls, which only show how the server counts. A control's item is the number of its subset."""
        chosen = sorted({self._subsets.index(str(cell.condition)) for cell in self._cells})
        return [self.point(COUNT_ONLY, tokens, None, subset) for subset in chosen for tokens in _CONTROL_TOKENS]

    def _control(self, point: Point) -> Trial:
        """Evenly spaced slices of one of the subset's rows."""
        own = (listing for listing in self.listings if listing.subset == self._subsets[point.item])
        example = self._example(min(own, key=lambda listing: (listing.length, listing.digest)))
        whole = "\n".join(message.content for message in example.messages)
        step = math.ceil(len(whole) / _CONTROL_SLICES)
        width = math.ceil(step * point.length / example.tokens)
        slices = (whole[start : start + width] for start in range(0, len(whole), step))
        text = "\n".join(slices) + _CONTROL_REQUEST
        return Trial(point, (Message("user", text),), Truth(("OK",), question="-"), self.tokenizer.count(text))

    def _files(self) -> list[Path]:
        data: Path | None = self.options.data
        if data is None:
            return self.published_files()
        if not data.is_dir():
            return [data]
        visible = (file for file in data.rglob("*") if not any(part[0] == "." for part in file.relative_to(data).parts))
        readable = (file for file in visible if kind_of(file) in LARGE_FILE_KINDS and file.is_file())
        files = sorted(filter(self.is_data, readable))
        if not files:
            raise InputError(f"{data} has no Parquet, JSONL or CSV file of {self.title}.")
        return files

    def is_data(self, file: Path) -> bool:
        """Say whether a file that was found in a folder holds rows of the set."""
        return True

    def _listings_of_all(self, files: list[Path]) -> list[Listing]:
        """A folder may hold the same rows in two formats."""
        listings: list[Listing] = []
        for file in files:
            known = {listing.digest for listing in listings}
            own = self._listings_of(file)
            if repeated := sum(listing.digest in known for listing in own):
                log.warning("%d rows of %s are in another file too, and are used once.", repeated, file)
            listings += [listing for listing in own if listing.digest not in known]
        return listings

    def _listings_of(self, file: Path) -> list[Listing]:
        with reading(file):
            digest = files_digest([file])
        # A row's subset and length may come from the names of its folders.
        identity = f"{self.name}/{self.version}/{digest}/{file.resolve().parts[-4:]}"
        listings = listings_of(file, identity, self.spec.encoding, partial(self.example, path=file))
        if not listings:
            raise InputError(f"{file} has no rows.")
        return listings

    def _place_in_the_order(self, listing: Listing) -> bytes:
        return hashlib.sha256(f"{self.spec.seed}/{listing.digest}".encode()).digest()

    def _chosen_cells(self) -> list[Point]:
        wanted = self.wanted_subsets()
        if unknown := [subset for subset in wanted if subset not in self._subsets]:
            raise InputError(f"The data have no rows of {unknown[0]}. They have: {', '.join(self._subsets)}.")
        cells = [cell for cell in sorted(self._rows) if not wanted or cell.condition in wanted]
        if not self.spec.is_given("lengths"):
            return cells
        bins = sorted({cell.length for cell in cells})
        picked = {_bin_near(length, bins) for length in self.spec.lengths}
        return [cell for cell in cells if cell.length in picked]


def bin_of(tokens: int, shortest: int) -> int:
    """Give the end of the bin that holds so many tokens. Bins end at the powers of two."""
    return max(shortest, 1 << (tokens - 1).bit_length())


def depth_of(text: str, wanted: str) -> float | None:
    """Give the share of the rest of the text that comes before the wanted part."""
    start = text.find(wanted)
    return start / (len(text) - len(wanted)) if wanted and start >= 0 and len(wanted) < len(text) else None


def _bin_near(length: int, bins: list[int]) -> int:
    """128k is taken for 131,072."""
    nearest = min(bins, key=lambda end: abs(end - length))
    if abs(nearest / length - 1) > _NEAR_A_BIN:
        listed = ", ".join(map(str, bins))
        raise InputError(f"--lengths: the data have no bin that ends near {length:,}. They have: {listed}.")
    return nearest
