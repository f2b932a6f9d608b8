"""The task `qa`, with --pack: several questions' evidence in one prompt, so that a prefix cache reads it once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain, cycle, islice, zip_longest
from typing import Any

from harness.core.errors import InputError
from harness.core.trial import Point, Trial
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec
from harness.tasks.base import Packing
from harness.tasks.documents import sizing
from harness.tasks.documents.packing import Packs, Seating
from harness.tasks.documents.qa import QUESTIONS_CHECKED, QuestionAnswering
from harness.tasks.documents.questions import Passage


class PackableQuestions(QuestionAnswering):
    """The task `qa`. Without --pack, each question has prompts of its own."""

    class Options(QuestionAnswering.Options, Packing):
        pass

    options: Options
    name = "qa"

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._others = lru_cache(maxsize=16)(self._other_documents)
        self._may_answer = lru_cache(maxsize=256)(lambda item: self.corpus.test_of_harm(self.questions[item]))
        self._passages_of = lru_cache(maxsize=256)(lambda item: self.corpus.chosen(self.questions[item]))

    @property
    def variants(self) -> dict[str, bool]:
        return {"packed": self.options.pack, **super().variants}

    def grid_in_prompts(self) -> dict[str, Any]:
        if not self.options.pack:
            return {}
        places = {"depths": list(self.spec.depths), "positions": list(self.spec.positions or ()) or None}
        return places | {"question_order": self.options.question_order}

    def check(self) -> None:
        super().check()
        if self.options.pack:
            for item in self.asked_items[:QUESTIONS_CHECKED]:
                pack = self._packs.seating(item, 0, 1).pack
                self._others(pack, self.lengths[0 if self.unit == "tokens" else -1])

    def in_sending_order(self, families: Iterable[list[Point]]) -> Iterable[list[Point]]:
        if not self.options.pack:
            return families
        by_prompt = defaultdict(list)
        for point in chain.from_iterable(families):
            by_prompt[point if point.depth is None else (point.length, self._seating(point))].append(point)
        return list(by_prompt.values())

    def build(self, point: Point) -> Trial:
        trial = super().build(point)
        if not self.options.pack or point.depth is None or self.spec.question_at == "both":
            return trial
        tail = self.surround(self.question(point.item).text, point).tail
        return replace(trial, shared_prefix=len(trial.text) - len(tail))

    def arrange(self, point: Point) -> tuple[list[Passage], int | None]:
        if not self.options.pack:
            return super().arrange(point)
        seating, depths = self._seating(point), self.depths(point.length)
        documents = list(self._others(seating.pack, point.length))
        in_order = sorted((depths[seating.place_of(item, len(depths))], item) for item in seating.pack)
        positions: dict[int, int] = {}
        for done, (depth, item) in enumerate(in_order):
            to_come = [self._gold(later) for _, later in in_order[done + 1 :]]
            earliest = max(positions.values(), default=-1) + 1
            positions[item] = max(earliest, self._position(depth, documents, to_come))
            documents.insert(positions[item], self._gold(item))
        return documents, positions[point.item]

    def _position(self, depth: float, documents: list[Passage], to_come: list[Passage]) -> int:
        """The evidence that is still to come will lie deeper, and takes room too."""
        if self.unit != "tokens":
            return round(depth * (len(documents) + len(to_come)))
        return min(len(documents), sizing.position_at(depth, [*map(self.size_of, [*documents, *to_come])]))

    def _seating(self, point: Point) -> Seating:
        depths = self.depths(point.length)
        return self._packs.seating(point.item, depths.index(point.depth), len(depths))

    @cached_property
    def _packs(self) -> Packs:
        size = min(len(self.depths(length)) for length in self.lengths)
        return Packs(list(filter(self.asks, self.order)), size, self._clash)

    def _clash(self, first: int, second: int) -> bool:
        return self._is_answered_by_the_other(first, second) or self._is_answered_by_the_other(second, first)

    def _is_answered_by_the_other(self, item: int, other: int) -> bool:
        if self.is_answered_by(self.question(item), self._gold(other)):
            return True
        return self._finds_evidence and any(map(self._may_answer(item), self._passages_of(other)))

    def _gold(self, item: int) -> Passage:
        gold = self.question(item).gold
        assert gold
        return gold

    def _other_documents(self, pack: tuple[int, ...], length: int) -> list[Passage]:
        """The documents of a pack's prompts, but for its evidence."""
        harmless = self._harmless_to(pack)
        if self.unit == "tokens":
            return self._filled(pack, self.target_tokens(length), harmless)
        documents = list(islice(harmless, length - len(pack)))
        if len(documents) < length - len(pack):
            raise InputError(self._too_few(pack))
        if self.options.shuffle_distractors:
            self.random("distractors", pack, length).shuffle(documents)
        return documents

    def _filled(self, pack: tuple[int, ...], length: int, harmless: Iterator[Passage]) -> list[Passage]:
        evidence = list(map(self._gold, pack))
        frames = (self.surround(self.questions[item].text, self.point(None, 0, None, item)) for item in pack)
        widest = max(frames, key=self.count)

        def tokens_with(others: list[Passage]) -> int:
            return self.count(self.laid_out(widest, [*evidence, *others]))

        if tokens_with([]) > length:
            raise InputError(
                f"With --pack, the evidence for {len(pack)} questions shares a prompt, and takes {tokens_with([]):,} "
                f"tokens. That does not fit in {length:,}. Give greater --lengths, or fewer --depths."
            )
        first = next(harmless, None)
        if first is None:
            raise InputError(self._too_few(pack))
        order = self.random("order", pack, length)
        return sizing.fill(cycle(chain([first], harmless)), length, tokens_with, self.size_of, order)

    def _harmless_to(self, pack: tuple[int, ...]) -> Iterator[Passage]:
        """Each question's best distractors in turn, less those that answer any question of the pack."""
        questions = [self.questions[item] for item in pack]
        rankings = [self.corpus.harmless_to_all(questions)] if self._finds_evidence else map(self.ranked, questions)
        seen = set()
        for passage in chain.from_iterable(zip_longest(*rankings)):
            if passage and passage not in seen:
                seen.add(passage)
                if not any(self.is_answered_by(question, passage) for question in questions):
                    yield passage

    def _too_few(self, pack: tuple[int, ...]) -> str:
        return (
            f"Too few passages lack the answers to {self.questions[pack[0]].text!r} and the questions packed with it. "
            "Add to the --corpus, ask for fewer documents, or leave --pack out."
        )
