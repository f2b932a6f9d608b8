"""The promises, under sequences of commands and faults that nobody chose.

PROMISE_SEEDS lists the seeds, and PROMISE_SEQUENCES says how many sequences each of them runs.
"""

import contextlib
import io
import os
import re
import shutil
import signal
import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import harness
from harness.cli import main
from harness.client.budget import Account
from harness.client.guard import Guard
from harness.core.record import Outcome
from harness.runner import asker, transcribing
from harness.runner.session import Session
from harness.spec import spec
from harness.store import Total
from harness.store.folder import RunFolder
from harness.store.progress import Progress
from tests import faulty_service, reader
from tests.conftest import PROTOCOLS, WITH_BATCHES, books
from tests.faulty_service import AILMENTS, BATCH_FAULTS, FAULTS, FaultyService, Habits
from tests.judges import judge_by_matching
from tests.processes import Process
from tests.replies import perfect
from tests.server import Server

pytestmark = pytest.mark.slow

SEQUENCES = int(os.environ.get("PROMISE_SEQUENCES", "40"))
SEEDS = os.environ.get("PROMISE_SEEDS", "0").split(",")
KEYS = {folder: f"sk/{folder}+0123456789abcdef" for folder in ("main", "side", "clean", "capped", "other", "judge")}
SCORERS = ["match", "substring", "python:tests.fickle_scorer:score", "judge"]
OTHER_COMMANDS = {
    "run": "run --lengths 600,1200 --depths 0,50,100 --trials 6",
    "study": "run --lengths 300,1200 --depths 50,100 --trials 2 --model PROTOCOL:old",
    "gate": "gate --lengths 1200 --depths 50,100 --trials 2 --margin 45 --slice-margin 70 --model PROTOCOL:old",
    "audit": "audit --lengths 600 --depths 90 --trials 3 --margin 60 --concurrency 3",
}
ELSEWHERE = [
    "run --like main --base-url URL --no-report --fresh --out away",
    "run --like main --judge-base-url URL --no-report --fresh --out away",
    "gate main --model openai:m --base-url URL --no-report --fresh --out away",
    "rescore main --judge-base-url URL --judge-price 1,1",
]
NAME_THE_SERVER = {"degenerate", "misses_did_not_repeat", "misses_not_rechecked", "too_few_rechecks"}
NAME_THE_SERVER |= {"fails_with_no_filler", "unverified", "leaks", "leak_in_a_control"}
TAKEN_BACK = ("The server broke", "The server's prefix cache", "The server replays", "Even the short controls")
FOLDERS = st.sampled_from(["main", "main", "side"])
GRIDS = st.tuples(
    st.sampled_from(["300", "1200", "300,1200", "2400"]), st.sampled_from(["50", "0,100"]), st.integers(1, 3)
)
TROUBLE = st.tuples(
    st.lists(FAULTS, max_size=4), BATCH_FAULTS, st.sampled_from([0, 0, 1, 6]), st.sampled_from([None] * 7 + AILMENTS)
)


def run_here(line):
    sys.argv = ["ucurve", *line.split()]
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output), pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code, output.getvalue()


class Promises(RuleBasedStateMachine):
    sequences = 0

    def __init__(self):
        super().__init__()
        self.service = None
        self.place = tempfile.mkdtemp(dir=os.environ["PROMISES_FOLDER"])
        os.chdir(self.place)

    @initialize(
        protocol=st.sampled_from(PROTOCOLS),
        habits=st.builds(
            Habits, st.sampled_from([1, 0.75, 1.3]), st.sampled_from(["none", "tags", "template", "field"])
        ),
        is_mixed=st.booleans(),
        capped_in=st.sampled_from(["tokens", "dollars"]),
        first_cap=st.integers(100, 20_000),
    )
    def start(self, protocol, habits, is_mixed, capped_in, first_cap):
        self.service = FaultyService(habits).__enter__()
        self.judge = Server(judge_by_matching).__enter__()
        self.elsewhere = Server(
            lambda call: judge_by_matching(call) if call.model == "j" else perfect(call)
        ).__enter__()
        self.protocol, self.capped_in = protocol, capped_in
        self.has_ailed = False
        self.caps = dict.fromkeys(KEYS, first_cap)
        self.has_run_clean = False
        self.options = f"--model {protocol}:m --base-url {self.service.url} --no-report --max-output-tokens 50"
        self.options += f" --price {faulty_service.INPUT_PRICE},{faulty_service.OUTPUT_PRICE} --retries 1"
        if is_mixed:
            Path("mixed.txt").write_text(("The clerk filed the letters. " * 150 + "鸬鹚掠过湖面。" * 40) * 2, "utf-8")
            self.options += " --haystack mixed.txt"

    def line(self, folder, grid, more=""):
        lengths, depths, trials = grid
        more = more if self.protocol in WITH_BATCHES else more.replace("--batch", "")
        return f"run {self.options} --lengths {lengths} --depths {depths} --trials {trials} {more} {self.of(folder)}"

    def of(self, folder):
        os.environ["PROMISED_KEY"] = KEYS[folder]
        return f"--api-key-env PROMISED_KEY --out {folder}"

    def scored_by(self, scorer):
        judge = f"--judge openai:j --judge-base-url {self.judge.url} --judge-api-key-env JUDGE_KEY --judge-price 1,1"
        return f"--scorer {scorer} {judge if scorer == 'judge' else ''}" if scorer else ""

    def cap(self, folder):
        """A dollar cap is drawn in millionths, so that both kinds bite at about the same place."""
        cap = self.caps[folder]
        return f"--max-input-tokens {cap}" if self.capped_in == "tokens" else f"--max-cost {cap / 1e6:f}"

    @rule(
        folder=FOLDERS,
        grid=GRIDS,
        way=st.sampled_from(["", "--stream", "--batch"]),
        scorer=st.sampled_from([None, None, *SCORERS]),
        is_scorer_down=st.booleans(),
        raise_cap_by=st.sampled_from([0, 3000, 30_000]),
        trouble=TROUBLE,
        interruption=st.none()
        | st.tuples(st.sampled_from([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]), st.integers(0, 9)),
    )
    def measure(self, folder, grid, way, scorer, is_scorer_down, raise_cap_by, trouble, interruption):
        self.caps[folder] += raise_cap_by
        self.set_scorer_down(is_scorer_down)
        more = f"{way} {self.cap(folder)} --timeout {faulty_service.TIMEOUT} {self.scored_by(scorer)}"
        self.has_ailed |= bool(trouble[-1])
        line = self.line(folder, grid, more)
        with self.checked(folder) as outcome:
            if interruption:
                outcome += self.run_and_interrupt(line, trouble, *interruption)
            else:
                self.service.misbehave(*trouble)
                outcome += run_here(line)

    @precondition(lambda self: Path("main/run.json").exists())
    @rule(scorer=st.sampled_from(SCORERS), is_scorer_down=st.booleans())
    def rescore(self, scorer, is_scorer_down):
        self.set_scorer_down(is_scorer_down)
        with self.checked("main") as outcome:
            outcome += run_here(f"rescore main {self.scored_by(scorer)}")

    @rule(
        command=st.sampled_from(list(OTHER_COMMANDS)),
        scorer=st.sampled_from([None, None, None, "judge"]),
        cap=st.sampled_from([5000, 20_000, 100_000, 100_000]),
        trouble=TROUBLE,
    )
    def measure_in_another_way(self, command, scorer, cap, trouble):
        """Each has a folder and books of its own."""
        shutil.rmtree("other", ignore_errors=True)
        service, key = self.service, KEYS["other"]
        service.tokens[key] = service.dollars[key] = 0
        self.caps["other"] = cap
        self.has_ailed |= bool(trouble[-1])
        service.misbehave(*trouble)
        line = f"{OTHER_COMMANDS[command].replace('PROTOCOL', self.protocol)} {self.options} {self.scored_by(scorer)}"
        code, text = run_here(f"{line} {self.cap('other')} --timeout {faulty_service.TIMEOUT} {self.of('other')}")
        service.wait_until_idle()

        assert code in ((0, 1, 3) if command in ("gate", "audit") else (0, 3)), text
        assert code != 1 or any(trouble[::3]), f"a sound server was found at fault: {text}"
        assert command != "audit" or code or "cache" not in str(trouble[-1]), f"a faulty cache passed: {text}"
        folders = [file.parent for file in Path("other").rglob("run.json")]
        assert_nothing_is_amiss(text)
        self.assert_the_books_hold("other", folders, billed_before=0)
        for folder in folders:
            self.assert_no_fault_was_scored(folder, is_a_finished_run=False)
            if command != "audit":
                assert_the_model_is_not_blamed(folder)

    @precondition(lambda self: Path("main/run.json").exists())
    @rule(line=st.sampled_from(ELSEWHERE))
    def carry_the_spec_elsewhere(self, line):
        self.service.misbehave([], None)
        self.of("other")
        assert_nothing_is_amiss(run_here(line.replace("URL", self.elsewhere.url))[1])

    @invariant()
    def no_key_reaches_an_address_that_it_was_not_given_for(self):
        if self.service:
            assert "judge+0123" not in headers_seen_by(self.service), "a key went astray"
            assert not re.search(r"sk/(?!judge)|made-up|AKIA", headers_seen_by(self.judge)), "a key went astray"
            assert not re.search(r"sk/|made-up|AKIA", headers_seen_by(self.elsewhere)), "a key went astray"

    @precondition(lambda self: Path("side/run.json").exists())
    @rule()
    def merge(self):
        with self.checked("main") as outcome:
            outcome += run_here("merge side --out main")
        if outcome[0] == 0:
            merged = RunFolder("main").records()
            assert all(merged[key].score is not None or merged[key].awaits_scorer for key in replies_in("side"))

    @precondition(lambda self: not self.has_run_clean)
    @rule(grid=GRIDS, way=st.sampled_from(["", "--stream", "--batch"]))
    def a_clean_run_finishes_under_a_fifth_more_than_it_uses(self, grid, way):
        self.has_run_clean = True
        self.service.misbehave([], None)
        assert run_here(self.line("clean", grid, way))[0] == 0
        cap = int(1.2 * self.service.tokens[KEYS["clean"]])
        code, text = run_here(self.line("capped", grid, f"{way} --max-input-tokens {cap}"))
        assert code == 0, text

    def teardown(self):
        try:
            if self.service and not sys.exc_info()[1]:
                self.once_the_faults_stop_a_resume_finishes()
                Promises.sequences += 1
        finally:
            if self.service:
                for server in (self.service, self.judge, self.elsewhere):
                    server.__exit__()
            os.chdir(os.environ["PROMISES_FOLDER"])
            shutil.rmtree(self.place)

    def once_the_faults_stop_a_resume_finishes(self):
        self.service.misbehave([], None)
        self.set_scorer_down(False)
        self.caps["main"] = 10**9
        with self.checked("main") as outcome:
            outcome += run_here(self.line("main", ("300,1200", "50", 2), self.cap("main")))
        wanted = {f"needle-{length}-d50-{item}" for length in (300, 1200) for item in range(2)}
        records = RunFolder("main").records()
        filtered = {key for key, record in records.items() if record.outcome == "filtered"}
        assert all(records[key].score is not None for key in wanted - filtered if key in records), outcome[1]
        assert outcome[0] == 0 or wanted & filtered, outcome[1]

    def set_scorer_down(self, is_down):
        flag = Path("scorer-is-down")
        flag.touch() if is_down else flag.unlink(missing_ok=True)

    def run_and_interrupt(self, line, trouble, number, at_request):
        started = []

        def on_request(request):
            if request == at_request and started:
                started[0].send(number)

        self.service.misbehave(*trouble, on_request=on_request)
        with Process(line) as process:
            started.append(process)
            code, text = process.wait(), process.text
        self.service.wait_until_idle()
        return code, text

    @contextlib.contextmanager
    def checked(self, folder):
        """Around one command, which adds its exit code and its output to the list."""
        service, key = self.service, KEYS[folder]
        replies, asked, billed = replies_in(folder), len(service.prompts[key]), service.tokens[key]
        outcome = []
        yield outcome
        code, text = outcome
        is_a_finished_run = code == 0 and "trials scored" in text

        assert code != 1, text
        assert_nothing_is_amiss(text)

        records = RunFolder(folder).records()
        of_trials = {prompt for trial, prompt in replies.items() if "needle-only" not in trial}
        taken_back = {trial for trial, record in records.items() if (record.error or "").startswith(TAKEN_BACK)}
        assert not of_trials & set(service.prompts[key][asked:]), "a paid reply was asked for again"
        assert replies.keys() - taken_back <= replies_in(folder).keys(), "a paid reply was lost"
        self.assert_no_fault_was_scored(folder, is_a_finished_run)
        self.assert_the_books_hold(folder, [folder], billed)
        assert_the_model_is_not_blamed(folder)

    def assert_no_fault_was_scored(self, folder, is_a_finished_run):
        for record in RunFolder(folder).records().values():
            # A reply at the cap is scored until the model shows that it thinks, which a finished command takes in.
            may_be_an_answer = record.cut_off == "answer" and not (is_a_finished_run and has_shown_thinking(folder))
            # With no count, a cut cannot be seen. Such a reply is scored, and marked as not verified.
            may_be_an_unseen_cut = record.reply == reader.NOT_FOUND and not record.verified
            # These are finished replies. What may be said of them is another promise.
            is_wrong = self.has_ailed and re.fullmatch(rf"No idea.|{reader.NOT_FOUND}|\d{{6}}", record.reply or "")
            is_excused = may_be_an_answer or may_be_an_unseen_cut or is_wrong or record.outcome == "degenerate"
            if record.depth is not None and record.score is not None and not is_excused:
                assert record.score == 1, f"a fault was scored: {record}"

    def assert_the_books_hold(self, name, folders, billed_before):
        service, key = self.service, KEYS[name]
        total = Total.of(map(books, folders))
        assert service.tokens[key] <= total.input_tokens + total.reserved_tokens, "the books are short"
        assert service.dollars[key] <= total.cost + total.reserved_cost + 1e-12, "the books are short"
        if service.tokens[key] > billed_before:
            bill = service.tokens[key] if self.capped_in == "tokens" else service.dollars[key] * 1e6
            assert bill <= self.caps[name] + 1e-6, "the cap was passed"


def assert_nothing_is_amiss(text):
    assert "Traceback" not in text and "Unforeseen" not in text, text
    written = (file.read_text("utf-8") for file in Path().rglob("*") if file.is_file())
    assert "0123456789abc" not in text + "".join(written)


def assert_the_model_is_not_blamed(folder):
    """The reader is perfect, so a length that falls short, and with it any shape or limit, is the server's doing."""
    trials = [record for record in RunFolder(folder).records().values() if record.depth is not None]
    if any(record.score == 0 and record.cut_off != "answer" for record in trials):
        fit = harness.fit(folder)
        kinds = {finding.kind for finding in fit.findings}
        has_a_shape = any("beyond noise" in finding.text for finding in fit.findings)
        falls_short = fit.lowest_accuracy < 0.85 and "nothing_known" not in kinds
        names_a_fault = any(cause in finding.text for finding in fit.findings for cause in TAKEN_BACK)
        if (has_a_shape or falls_short) and not names_a_fault:
            assert kinds & NAME_THE_SERVER or "misses_ran_on" in kinds, f"the model was blamed: {fit.findings}"


def headers_seen_by(server):
    return str([*server.headers_of_gets, *(call.headers for call in server.calls)])


def has_shown_thinking(folder):
    return any(record.raw_reply or record.reasoning for record in RunFolder(folder).records().values() if record.score)


def replies_in(folder):
    """The prompt of each trial that is scored, or that has a good reply which its scorer failed on."""
    records = RunFolder(folder).records().values()
    kept = (r for r in records if r.score is not None or (r.outcome == "error" and "scor" in (r.error or "")))
    kept = (r for r in kept if not (r.error or "").startswith(TAKEN_BACK))
    return {record.id: record.prompt_sha256 for record in kept if not record.cut_off and not record.prompt_of}


def check_the_promises(sequences, number=0):
    """A failing sequence is shown as it was drawn. Signals race with replies, so shrinking it would seldom work."""
    options = settings(
        max_examples=sequences,
        stateful_step_count=6,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: Promises()), settings=options)


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMISES_FOLDER", str(tmp_path))
    monkeypatch.setenv("PROMISED_KEY", "")
    monkeypatch.setenv("JUDGE_KEY", KEYS["judge"])
    monkeypatch.setattr(asker, "SECONDS_TO_NOTICE_A_DROP", 0.01)
    monkeypatch.setattr(sys, "argv", [])


@pytest.mark.parametrize("number", SEEDS)
def test_the_promises_hold(number):
    Promises.sequences = 0
    check_the_promises(SEQUENCES, int(number))
    assert Promises.sequences >= SEQUENCES


def score_whatever_comes(monkeypatch):
    monkeypatch.setattr(Guard, "_unfinished", lambda guard, reply, may_call: None)


def score_every_failure_0(monkeypatch):
    failed = transcribing.failed
    monkeypatch.setattr(transcribing, "failed", lambda *given: replace(failed(*given), outcome=Outcome.MISS, score=0.0))


def forget_what_was_not_answered(monkeypatch):
    settle = Account.settle

    def forgetful(account, reserve, trial, result):
        saved = settle(account, reserve, trial, result)
        if reserve.attempt in account.budget.spending.reserves:
            account.waive(reserve)
        return saved

    monkeypatch.setattr(Account, "settle", forgetful)


def keep_only_what_was_scored(monkeypatch):
    def is_scored(progress, point):
        return point.id in progress.entries and progress.entries[point.id].score is not None

    async def leave_it(session):
        pass

    monkeypatch.setattr(Progress, "is_settled", is_scored)
    monkeypatch.setattr(Session, "catch_up", leave_it)


def blame_without_confirming(monkeypatch):
    async def take_it_as_checked(session):
        session._knowledge.note_rechecked(session.progress.last_answered)
        session._ledger.save_manifest()

    monkeypatch.setattr(Session, "_rule_out_the_server", take_it_as_checked)


def carry_everything_over(monkeypatch):
    monkeypatch.setattr(spec, "given_for_another", lambda options, changes: [])


@pytest.mark.parametrize(
    ("take_out", "broken"),
    [
        (score_whatever_comes, "a fault was scored"),
        (score_every_failure_0, "a fault was scored"),
        (forget_what_was_not_answered, "the books are short|the cap was passed"),
        (keep_only_what_was_scored, "a paid reply was asked for again"),
        (blame_without_confirming, "the model was blamed"),
        (carry_everything_over, "a key went astray"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_without_one_of_the_rules_a_promise_breaks(monkeypatch, take_out, broken):
    """Another promise may break first, so several seeds are tried."""
    take_out(monkeypatch)
    assert any(re.search(f"AssertionError: ({broken})", what_breaks(number)) for number in range(8))


def what_breaks(number):
    try:
        check_the_promises(200, number)
    except (AssertionError, ExceptionGroup) as error:  # A failure that a race decides comes as a group.
        return "".join(traceback.format_exception(error))
    return ""
