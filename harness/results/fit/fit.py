"""A fit: the figures of a source, with the review that its plan makes of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from harness.core.finding import Finding
from harness.core.review import DECISIVE, Displayed, Premise, Review
from harness.results.fit.curves import curve_to_dict
from harness.results.fit.figures import Figures, figures_of
from harness.results.fit.health import cost_of_the_cure, health
from harness.results.fit.next_step import to_finish, to_read_the_failures
from harness.results.fit.tables import small_print, tables_of
from harness.results.premises import enough_scored, naming_the_reader
from harness.results.source import Source, origins_of


@dataclass(frozen=True, repr=False)
class Fit(Figures, Displayed):
    """All that `ucurve fit` says about a source: its figures, and the `review` that is made of them."""

    parts: Sequence["Fit"] = ()  # One for each model, if there are several. What is of one model only is then None.

    def by_model(self) -> Sequence["Fit"]:
        return self.parts or [self]

    @cached_property
    def review(self) -> Review:
        """The plan's review, with what every run's has: its premises, its caveats and a next step."""
        source = self.source
        origins = origins_of({part.source.subject: [part.source] for part in self.by_model()})
        if self.parts:
            named = [found.of(found.about or part.source.subject) for part in self.parts for found in part.findings]
            return Review(title=source.subject, observations=named, **origins)
        own: Review = source.plan.review(self)
        found = list(own.observations) if source.reading.is_told_by_its_plan else self._with_the_usual_findings(own)
        subjects = {each.about for each in found if each.about}
        title = subjects.pop() if len(subjects) == 1 else source.subject
        premises = naming_the_reader([*self.premises, *own.premises], "fit", source.place)
        return replace(own, title=title, premises=premises, observations=found, **origins)

    def _with_the_usual_findings(self, own: Review) -> list[Finding]:
        found = [*self.caveats, *own.observations, *cost_of_the_cure(self.source)]
        if own.verdict not in DECISIVE:
            found += to_finish(self)
        return [*found, *to_read_the_failures(self.source)]

    @property
    def premises(self) -> list[Premise]:
        """What any verdict on this run needs."""
        if self.source.premises_seen is not None:
            return list(self.source.premises_seen)
        objection = None if self.health.complete else "Incomplete: too few of the trials were scored."
        return [*self.source.premises, enough_scored(objection)]

    @property
    def findings(self) -> list[Finding]:
        return self.review.findings

    @property
    def lowest_accuracy(self) -> float | None:
        """The accuracy at the worst length of any task."""
        totals = self.source.cells.groupby(["model", "task", "length"], dropna=False)[["hits", "scored"]].sum()
        totals = totals[totals["scored"] > 0]
        return float((totals["hits"] / totals["scored"]).min()) if len(totals) else None

    def as_text(self, *, details: bool = False) -> Review:
        """Give the review with the tables that stand in for the page's plots."""
        if self.source.reading.is_told_by_its_plan and not details:
            return self.review
        parts = self.by_model()
        tables = [table for part in parts for table in tables_of(part, details, is_alone=len(parts) == 1)]
        return replace(self.review, tables=[*self.review.tables, *tables, small_print(self)])

    def to_dict(self) -> dict[str, Any]:
        """Give what `ucurve fit --json` prints."""
        source = self.source
        groups = [
            {**fit.group._asdict(), "label": fit.label}
            | {"quality": asdict(fit.quality["quality"]), "quality_fits": fit.quality.fits}
            | {"shared_tau": fit.shared_tau and asdict(fit.shared_tau)}
            | {name: asdict(value) for name, value in fit.effective.items()}
            for fit in self.groups
        ]
        alone = groups[0] if len(groups) == 1 else {}
        # The document is the same wherever the folder lies, so its commands call that RUN.
        review = replace(self, source=replace(source, folder=source.folder and Path("RUN"))).review
        of_the_plan = to_jsonable_python({**review.data, **review.verdict_to_dict()})
        judge_check = source.manifest and source.manifest.judge_check
        return {
            **replace(review, data={}).to_dict(),
            **({source.plan_name: of_the_plan} if of_the_plan else {}),
            "curves": [curve_to_dict(fit, curve) for fit in (self.by_depth or self).groups for curve in fit.curves],
            **{name: alone.get(name) for name in ("quality", "effective_length", "effective_length_worst_depth")},
            "groups": groups,
            "levels": [levels.to_dict() for levels in self.levels],
            **self._of_one_model(),
            "models": [
                {"model": part.source.model, "label": part.source.option("label"), **part._of_one_model()}
                for part in self.by_model()
            ],
            "judge_check": judge_check and judge_check.model_dump(),
            "attention": [each.to_dict() for each in self.attention],
            "scorecard": self.scorecard and self.scorecard.to_dict(),
            "label": source.option("label"),
            "threshold": self.threshold,
            "window": source.window,
            "simulated": source.simulated,
            **asdict(self.health),
        }

    def _of_one_model(self) -> dict[str, Any]:
        return {
            "speed": list(map(asdict, self.speeds)),
            "questions": self.questions and asdict(self.questions),
            "retrieval": self.retrieval and self.retrieval.to_dict(),
            "middle_against_closed_book": self.middle_against_closed_book and asdict(self.middle_against_closed_book),
        }


def fit_source(source: Source, threshold: float | None = None) -> Fit:
    """Fit a source, model by model."""
    models = source.by_model()
    if len(models) == 1:
        return Fit(**vars(figures_of(source, threshold)))
    parts = [fit_source(model, threshold) for model in models]
    groups = [group for part in parts for group in part.groups]
    levels = [levels for part in parts for levels in part.levels]
    caveats = list({found.text: found for part in parts for found in part.caveats}.values())
    return Fit(source, threshold, groups, levels, caveats, health(source, caveats), parts=parts)
