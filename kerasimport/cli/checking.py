"""What `convert` and `verify` share: the tolerance options, printing a report, and working through many."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import click

from kerasimport.check.report import FailedCheckError, Report
from kerasimport.check.suite import Entry
from kerasimport.cli.common import Loader, say, show, show_json, warn, with_options
from kerasimport.errors import CheckError, KerasImportError, owning_bugs
from kerasimport.export.options import ExportOptions
from kerasimport.model import Model

tolerance_options = with_options(
    click.option("--rtol", type=float, metavar="X", help="A value passes within atol + rtol * |expected|."),
    click.option("--atol", type=float, metavar="X", help="By default each element has a bound of its own."),
)


def show_report(report: Report) -> None:
    if report.passed or report.failed:
        show(str(report))
    _warn_of(report)


def _warn_of(report: Report) -> None:
    """The import's warnings have reached stderr while the model loaded."""
    for message in report.warnings:
        if message not in report.import_warnings:
            warn(message)


def load_with(loader: Loader, entry: Entry, export: ExportOptions | None = None) -> Model:
    """`export` tells the part that is needed, should the rest be unimportable."""
    export = export or ExportOptions()
    starts = {name: (export.input_shapes or {}).get(name) for name in export.inputs or ()}
    loader = replace(loader, weights=loader.weights or entry.weights)
    return loader.load_for(entry.model, starts, export.outputs)


class Tally:
    """The outcomes of many jobs. One that fails does not stop the rest."""

    def __init__(self, as_json: bool = False) -> None:
        self._as_json = as_json
        self._statuses: list[int] = []
        self._results: list[dict[str, object]] = []

    def run(self, label: str, files: dict[str, Path | None], job: Callable[[], Report | None]) -> None:
        failure = None
        try:
            with owning_bugs(f"working on {label}"):
                report = job()
            status = CheckError.exit_status if report is not None and report.failed else 0
        except KerasImportError as error:
            report = error.report if isinstance(error, FailedCheckError) else None
            failure, status = error, error.exit_status
        result = {"passed": not status, "status": status, "error": failure and str(failure)}
        names = {key: path and str(path) for key, path in files.items()}
        self._statuses.append(status)
        self._results.append({**({} if report is None else report.as_dict()), **names, **result})
        if self._as_json:
            return
        if report is not None:  # What a line of the tally must not leave out.
            own = f" (recorded by {report.recorded_by}, so this shows changes, not agreement with Keras)"
            blind = " (no proof: an output could not have failed)"
            label += own * report.is_own_recording + blind * (report.passed and not report.conclusive)
        show(f"{_verdict(status):8}{label}")
        if report is not None:
            if status:
                show("\n".join(f"        {line}" for text in report.findings() for line in text.split("\n")))
            for message in () if status else report.import_warnings:
                show(f"        The import warned: {message}")
            _warn_of(report)
        if failure:
            say(f"Error: {failure}")

    def finish(self, skipped: Sequence[Path] = ()) -> None:
        """Print the totals. The lowest status of a failure wins: a wrong number outranks a bad file."""
        statuses = self._statuses
        if self._as_json:
            skipped_names = list(map(str, skipped))
            show_json({"passed": not any(statuses), "results": self._results, "skipped": skipped_names})
        else:
            for path in skipped:
                show(f"{'skipped':8}{path}: it has no stored outputs")
            counts = Counter(map(_verdict, statuses))
            totals = f"{counts['ok']} ok, {counts['FAILED']} failed, {counts['ERROR']} with errors"
            show(f"{totals}, {len(skipped)} skipped." if skipped else f"{totals}.")
        click.get_current_context().exit(min(filter(None, statuses), default=0))


def _verdict(status: int) -> str:
    return {0: "ok", CheckError.exit_status: "FAILED"}.get(status, "ERROR")
