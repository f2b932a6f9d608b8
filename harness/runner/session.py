"""One command's work on one run folder. The model is opened only when there is something to ask it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

from harness.client.budget import Budget, BudgetError, Deadline
from harness.client.knowledge import ServerKnowledge
from harness.core.errors import MeasurementError, ServerFaultError, log
from harness.core.finding import in_order
from harness.core.record import Outcome, Record
from harness.providers import Server
from harness.providers.batch_services import batch_service_of
from harness.results.caveats import answered_as_another, caveats_of_a_run, no_prefix_cache, remark
from harness.results.premises import enough_scored, freshness, premises_of
from harness.runner import resuming
from harness.runner.asker import Asker
from harness.runner.batches.lines import BatchFiles
from harness.runner.batches.service import Batches
from harness.runner.experiment import Experiment
from harness.runner.forecast import Forecast, make_forecast
from harness.runner.ledger import Ledger
from harness.runner.one_reading import NoCache
from harness.runner.plan import Round
from harness.runner.rescoring import switch_scorer
from harness.runner.run import Observer, Run, Tally
from harness.runner.scoring import Clients, Scorers
from harness.scoring.base import ScoringRun
from harness.store import Conclusion, PlannedCell, Progress, RunFolder, Total, cached_tokens, unchecked_misses
from harness.store.folder import Ruling
from harness.store.spending import MODEL

_ONLY_GARBAGE = (
    "Even the short controls get only loops or garbage (degenerate), so no trial was sent. Restart the server, check "
    "its RoPE scaling, KV cache type and chat template, and give the same command again."
)


class Session:
    """One command's work on one run folder, from taking over what it holds to summing the run up."""

    def __init__(self, experiment: Experiment, folder: RunFolder) -> None:
        """Take over what the folder holds. The caller must have its lock."""
        self.experiment = experiment
        self._spec = experiment.spec
        self._folder = folder
        self._manifest = experiment.manifest
        self._stored: dict[str, Record] = {} if self._spec.fresh else folder.records()
        self.progress = Progress(self._stored.values())
        self._earlier = None if self._spec.fresh else resuming.take_over(experiment, folder, self.progress)
        self._model_confirmed = resuming.adopt_revision(self._earlier, self._manifest, folder)
        self._knowledge = ServerKnowledge(self._manifest.learned, self.progress.entries.values())
        if experiment.rechecks_misses and self._knowledge.learned.rechecked_until is None:
            self._knowledge.note_rechecked(self.progress.last_answered)
        self._has_inherited_misses = False
        self._last_answered_before = self.progress.last_answered
        self._asker: Asker | None = None
        self._requests_written = 0
        self._stopped: str | None = None
        self._server_is_at_fault = False

    @asynccontextmanager
    async def opened(
        self,
        observer: Observer,
        spent_elsewhere: Callable[[], Total],
        shared_rulings: dict[str, Ruling],
        deadline: Deadline,
    ) -> AsyncIterator[None]:
        """Get ready to write to the folder, and close the scorers' models when the block ends."""
        self.observer = observer
        if self._spec.fresh and self._folder.exists():
            resuming.set_aside(self._folder)
        if not self._earlier:
            self._folder.save(self._manifest)
        self.spending = self._folder.open_spending(self._stored.values())
        self._clients = Clients(Budget(self._spec, self.spending, observer.consent(), spent_elsewhere, deadline))
        folder, manifest = self._folder, self._manifest
        connect, keys = self._clients.connect_for_scorer, self.experiment.answer_keys()
        scoring = ScoringRun(connect, folder, manifest, keys, shared_rulings=shared_rulings)
        self.scorers = Scorers(self.experiment.scorer, scoring)
        self._ledger = Ledger(folder, manifest, self.progress, self._knowledge, self.spending, self.scorers, observer)
        self._ledger.warns_of_failures = not self.experiment.plan.seeks_failures
        try:
            await self._adopt_scorer()
            yield
        finally:
            await self._clients.close()

    async def _adopt_scorer(self) -> None:
        if self.experiment.has_a_new_scorer:
            rescored = await switch_scorer(self._folder, self._manifest, self._stored, self.scorers)
            self.experiment.has_a_new_scorer = False
            log.warning("The scorer has changed, so %d stored replies were scored again.", len(rescored))
            for record in rescored:
                self.progress.add(record)
        else:
            self._ledger.save_manifest()

    async def catch_up(self) -> None:
        """Score the replies that an earlier command stored and did not score."""
        awaiting = [record for record in self._stored.values() if self.progress.entries[record.id].awaits_scorer]
        self._stored.clear()
        await self.scorers.score_each(awaiting, then=self._ledger.store)
        await self._ledger.reconsider_cut_replies()
        self._take_back_garbage_controls()  # The server may have been restarted since.
        self._ledger.failed.clear()  # What has turned out to be no fair attempt is asked again now.
        self._has_inherited_misses = bool(unchecked_misses(self._knowledge.learned, self.progress.entries.values()))

    async def use_batch_files(self) -> None:
        """Write the open requests to a file, or read their results from one."""
        assert self.experiment.batch_service
        files = BatchFiles(self._make_asker(Server()), self.experiment.batch_service)
        try:
            if self._spec.batch_requests:
                await files.write(self._spec.batch_requests)
            elif self._spec.batch_results:
                await files.read(self._spec.batch_results)
        finally:
            self._requests_written = files.written
            self._go_without_rechecks()
            self._ledger.save_manifest()
        await self._ledger.reconsider_cut_replies()

    async def ask_the_opening(self) -> str | None:
        """Ask the controls and the first baselines, live. Give a task's reason not to go on, if it has one."""
        has_batches = bool(self._manifest.submissions) or self._folder.submitting.exists()
        if has_batches or not all(map(self.progress.is_settled, self.experiment.controls)):
            await self._connect()
        if self.experiment.plan.gives_a_verdict and (served := self._knowledge.learned.answered_as):
            raise MeasurementError(answered_as_another(self._spec.model, served).text)
        self._fit_the_plan_to_the_server()
        if self._spec.shard:  # A shard sees too few of the baselines, and must not ask those of the others.
            return None
        tasks = self.experiment.tasks.values()
        if outstanding := await self._ready_for([point] for task in tasks for point in task.opening_points()):
            assert self._asker
            await self._asker.ask_all(outstanding)
        return next(filter(None, (task.objection(self.progress) for task in tasks)), None)

    def _fit_the_plan_to_the_server(self) -> bool:
        """Say whether that changed the plan."""
        plan = self.experiment.plan
        before = plan.traits()
        plan.fit_the_server(self._manifest, self.progress)
        if plan.state is None or plan.traits() == before:
            return False
        self._ledger.save_state(plan.state)
        return True

    def note_what_is_due(self) -> None:
        """Store how many trials each cell is now due, for a plan whose cells change as it goes."""
        plan = self.experiment.plan
        may_change = not plan.knows_its_trials or any(task.shares_haystacks for task in plan.tasks)
        if may_change and (cells := plan.cells()):
            self._manifest.planned = PlannedCell.listed(cells)
            if plan.state:
                self._ledger.save_state(plan.state)
            else:
                self._ledger.save_manifest()

    def forecast(self) -> Forecast:
        """Forecast what is left, in the server's tokens once the controls have shown how it counts."""
        windows = self._asker.windows if self._asker else {}
        return make_forecast(self.experiment, self.progress, {kind: each.scale for kind, each in windows.items()})

    async def ask_a_round(self, families: Round) -> bool:
        """Ask a round's open trials. Say whether the plan must start again, as when earlier replies need asking again.

        Raises NoCache, once the plan has been cut down.
        """
        for task in self.experiment.tasks.values():
            families = task.in_sending_order(families)
        if outstanding := await self._ready_for(families):
            await self._send(outstanding)
        reconsidered = await self._ledger.reconsider_cut_replies()
        await self._rule_out_the_server()
        reopened = reconsidered.difference(self._asker.sent if self._asker else ())
        self._ledger.failed -= reopened
        return self._fit_the_plan_to_the_server() or bool(reopened)

    async def _send(self, families: Round) -> None:
        asker, service, plan = self._asker, self.experiment.batch_service, self.experiment.plan
        assert asker
        try:
            await (Batches(asker, service).ask_all(families) if service else plan.send(families, asker))
        except NoCache as seen:
            log.warning("%s", no_prefix_cache(seen.length).text)
            self._knowledge.note_prefix_cache("none", seen.length)
            self._ledger.save_manifest()
            plan.do_without_a_cache()
            raise

    async def _rule_out_the_server(self) -> None:
        """The misses may be those of a command that was stopped before it could do this."""
        if not self.experiment.rechecks_misses:
            return
        has_misses = unchecked_misses(self._knowledge.learned, self.progress.entries.values())
        if has_misses and not self._spec.batch:  # A live request shows nothing of the machines that ran a batch.
            asker = self._asker or await self._connect()
            await asker.rule_out_the_server()
        else:
            self._go_without_rechecks()

    def _go_without_rechecks(self) -> None:
        """A batch checks nothing, and so clears no server of the misses that an earlier command left unchecked."""
        if self._has_inherited_misses and self._spec.is_batched:
            self._knowledge.note_causes_of_misses(["unknown"])
        self._knowledge.note_rechecked(self.progress.last_answered)

    def conclude(self, conclusion: Conclusion | None) -> None:
        """Store why the plan ended."""
        self._manifest.plan.conclusion = conclusion
        self._ledger.save_manifest()

    def note_stop(self, error: MeasurementError) -> None:
        """Store why this command could not go on."""
        self._stopped = str(error)
        self._server_is_at_fault = isinstance(error, ServerFaultError)
        if isinstance(error, BudgetError):
            self._manifest.plan.stopped_at_cap = error.option
        with suppress(MeasurementError):  # A full disk may be the very cause.
            self._ledger.save_manifest()

    async def _ready_for(self, families: Round) -> Round | None:
        """Those that are still to be asked, if any are. The model is then open."""
        outstanding = iter(self._ledger.outstanding(families))
        first = next(outstanding, None)
        if first is None:
            return None
        if not self._asker:
            await self._connect()
        if self._manifest.plan.conclusion:
            self.conclude(None)
        return chain([first], outstanding)

    async def _connect(self) -> Asker:
        experiment = self.experiment
        if not self._model_confirmed:
            raise MeasurementError(
                "The server does not say which model it has loaded, though it did before. Check that it is running "
                "and has finished loading. If it now serves another model, give --fresh."
            )
        if not self._spec.batch:  # The server may have been given more room since, and a refusal costs nothing.
            self._knowledge.forget_output_ceiling()
        for task in experiment.tasks:
            await self.scorers.open(task)
        server = await experiment.provider.open()
        asker = self._make_asker(server)
        await self._ask_the_controls(asker)
        if self._manifest.submissions or self._folder.submitting.exists():
            await Batches(asker, batch_service_of(experiment.provider)).collect_earlier()
        if asker.sent:
            self.observer.revised(self.forecast())
        return asker

    def _make_asker(self, server: Server) -> Asker:
        experiment, preflight = self.experiment, self._manifest.preflight
        server = replace(server, window=self._spec.window or server.window)
        if not self._spec.uses_batch_files:
            if server.window != preflight.window:
                self._knowledge.note_new_window()
            preflight.engine, preflight.window, preflight.slots = server.engine, server.window, server.slots
        self._knowledge.note_server(server)
        client = self._clients.add(MODEL, experiment.provider, experiment.prices, self._knowledge)
        self._asker = Asker(experiment, client, self._ledger)
        return self._asker

    async def _ask_the_controls(self, asker: Asker) -> None:
        """The first goes alone, so that a bad key or setting costs one call."""
        controls = self.experiment.controls
        for point in controls if self.experiment.plan.asks_controls_alone else controls[:1]:
            await asker.ask_all([[point]])
        await asker.ask_all([point] for point in controls)
        entries = [self.progress.entries[point.id] for point in self.experiment.controls]
        were_answered = any(self.progress.is_settled(e.point) or e.input_tokens or e.cut_off for e in entries)
        if not were_answered:
            raise MeasurementError(f"Not even the short control prompts were answered. {self._ledger.last_error}")
        if any(entry.awaits_scorer for entry in entries) and not any(entry.score for entry in entries):
            raise MeasurementError(f"The controls could not be scored. {self._ledger.last_error}")
        if self._take_back_garbage_controls():
            raise ServerFaultError(_ONLY_GARBAGE)
        asker.calibrate()
        await asker.see_whether_it_thinks()

    def _take_back_garbage_controls(self) -> bool:
        """Do so if all are garbage. A base model may loop on any prompt, but a chat model's server is then broken."""
        experiment = self.experiment
        if not experiment.rechecks_misses or experiment.provider.takes_plain_text(self._spec):
            return False
        controls = {point.id: self.progress.entries.get(point.id) for point in experiment.controls}
        are_garbage = all(entry and entry.outcome is Outcome.DEGENERATE for entry in controls.values())
        if are_garbage:
            self._ledger.take_back(controls, _ONLY_GARBAGE)
        return are_garbage

    def finish(self) -> Run:
        """Sum the run up. If it is complete, note that its replies have now had their say."""
        progress, manifest = self.progress, self._manifest
        conclusion = manifest.plan.conclusion
        stopped = self._stopped or (conclusion.reason if conclusion and not conclusion.reached else None)
        points = self.experiment.plan.points(progress)
        if manifest.plan.has_its_answer:
            points = (point for point in points if point.id in progress.entries)
        tally = Tally(points, progress)
        thin = f"Only {len(tally.scored):,} of {tally.planned:,} trials were scored, and some length has under 95%."
        shortfall = None if tally.is_covered and not stopped else f"Incomplete. {stopped or thin}"
        premises = [enough_scored(shortfall), *premises_of(manifest, progress.entries.values())]
        if not self.experiment.provider.is_in_plain_sight:
            premises.append(freshness(tally.scored, self._last_answered_before, manifest.plan.finished_at))
        if not shortfall and not (conclusion and conclusion.is_open):
            manifest.plan.finished_at = progress.last_answered
            self._ledger.save_manifest()
        found = [*map(remark, manifest.remarks), *caveats_of_a_run(manifest, progress.entries.values())]
        total = self.spending.total
        return Run(
            self._folder.path,
            tally.planned,
            len(tally.scored),
            tally.accuracy,
            tally.lowest_accuracy,
            total.input_tokens,
            read_tokens=total.input_tokens - cached_tokens(manifest.learned, progress.entries.values()),
            complete=not shortfall,
            stopped=stopped,
            asked=len(self._asker.sent) if self._asker else 0,
            reserved_tokens=total.reserved_tokens,
            answered_at=progress.last_answered or self._last_written(),
            conclusion=conclusion.reason if conclusion else None,
            label=self._spec.label,
            simulated=manifest.simulated,
            requests_written=self._requests_written,
            warnings=tuple(caveat.text for caveat in in_order(found)),
            premises=tuple(premises),
            server_is_at_fault=self._server_is_at_fault,
        )

    def _last_written(self) -> str | None:
        """For old records, which do not say when they were answered."""
        if not self.progress.has_replies:
            return None
        return datetime.fromtimestamp(self._folder.trials.path.stat().st_mtime, UTC).isoformat(timespec="seconds")
