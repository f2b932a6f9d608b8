"""What `ucurve check` shows: each row as it lands, and then the verdict, all on one screen."""

import sys
from pathlib import Path
from typing import NoReturn

from rich.console import Console

import harness
from harness.cli.output import EXIT_OF_VERDICT, Exit, print_json, show_review, side_console
from harness.cli.progress import ProgressBar
from harness.cli.running import print_forecast, stopping_on_ctrl_c
from harness.cli.switches import Options, Switches
from harness.core.errors import InputError
from harness.core.record import Record
from harness.core.review import Table
from harness.report.console import make_console, say
from harness.report.terminal import print_findings
from harness.runner.forecast import Forecast
from harness.store import RunFolder

_COLUMNS = (">9", "<4", "<13", "<24", ">8", ">7", ">6")
_STYLES = {"FAIL": "red", "?": "yellow"}


def carry_out_a_check(address: str | None, options: Options, switches: Switches, markdown: bool) -> NoReturn:
    """Run or forecast a check, print its result, and exit by its verdict."""
    options = _of_one_model(options)
    if switches.dry_run:
        print_forecast(harness.check_forecast(address, **options), switches)
        sys.exit(Exit.DONE)
    is_for_a_reader = not (markdown or switches.as_json)
    console = make_console() if is_for_a_reader else side_console()
    rows = LiveRows(console, may_ask=not switches.yes, is_hosted=not address)
    with stopping_on_ctrl_c(rows, "The same command starts afresh."):
        result = harness.check(address, observer=rows, **options)
    assert result.path

    if switches.as_json:
        print_json(result.to_dict() | {"path": str(result.path)})
    elif markdown:
        show_review(result, markdown)
    else:
        print_findings(console, result)
    if not switches.no_report:
        say(console, f"Report: {harness.write_report(harness.fit(result.path), out=result.path)}")
    if (exported := RunFolder(result.path).failing_requests).exists():
        say(console, f"Failing requests: {exported}")
    sys.exit(EXIT_OF_VERDICT[result.verdict])


def _of_one_model(options: Options) -> Options:
    from harness.spec.study import flags_of_each_model

    each_model = flags_of_each_model(options)
    if len(each_model) > 1:
        raise InputError("A check is of one model on one server.")
    return each_model[0]


class LiveRows(ProgressBar):
    """The observer that prints a check's rows. It tells the forecast only where there may be a bill."""

    def __init__(self, console: Console, *, may_ask: bool, is_hosted: bool) -> None:
        super().__init__(may_ask=may_ask)
        self._console, self._is_hosted = console, is_hosted
        self._has_a_header = False

    def announce(self, path: Path, forecast: Forecast) -> None:
        if self._is_hosted or forecast.cost is not None:
            super().announce(path, forecast)

    def recorded(self, record: Record) -> None:
        self._asked += 1
        self._bar.update(self._job, completed=self._asked, description="requests answered")

    def tabulated(self, table: Table) -> None:
        with self._bar_hidden():
            if not self._has_a_header:
                self._has_a_header = True
                say(self._console, table.title, "bold")
                lines = [name.rpartition("\n")[::2] for name in table.header]
                for cells in zip(*lines, strict=True):
                    self._print(list(cells), "dim")
            for row in table.rows:
                self._print(row, _STYLES.get(row[1], ""))

    def _print(self, cells: list[str], style: str) -> None:
        say(self._console, " ".join(map(format, cells, _COLUMNS)).rstrip(), style)
