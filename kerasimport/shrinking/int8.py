"""Turns a float32 draft into an int8 file that is within the allowed loss."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from kerasimport.check.file_data import Samples
from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.report import Report, report_on
from kerasimport.check.wiring import Wiring, wire_target
from kerasimport.errors import CheckError, UnsupportedError
from kerasimport.export.onnx_format import onnx_model
from kerasimport.export.options import ExportOptions
from kerasimport.export.pipeline import Draft, drafted
from kerasimport.importer.lowered import LoweredModel
from kerasimport.limits import Limits
from kerasimport.passes.fake_quantization import has_fake_quantization
from kerasimport.runtime.ort.session import import_onnxruntime
from kerasimport.shrinking.loss import OutputLoss, Yardstick
from kerasimport.shrinking.rows import DrawnRows, given_rows, halves, random_rows
from kerasimport.shrinking.savings import savings
from kerasimport.shrinking.search import LayerPlan, LayerSearch
from kerasimport.support.printing import counted
from kerasimport.support.staging import Destination

_ROWS_FOR_DAMAGE = 24
_GIVE_DATA = "For figures on real data, pass some with --check or --calibration."


@dataclass(frozen=True)
class Int8Export:
    options: ExportOptions
    calibration: Samples | None
    limits: Limits

    @property
    def float_options(self) -> ExportOptions:
        """Those of the draft that is to be quantised."""
        return replace(self.options, quantize=None, max_loss=None, keep_io_dtype=False)

    def export(self, model: LoweredModel, destination: Destination) -> Report:
        report = report_on(model)
        with drafted(model, self.float_options, destination) as draft:
            report.warnings += draft.cautions
            self.apply(model, draft, None, report)
        return report

    def apply(self, model: LoweredModel, draft: Draft, checked: Samples | None, report: Report) -> None:
        """Rewrite the draft's file. `checked` is further data on which the loss must be within its bound."""
        import_onnxruntime()  # Without its telemetry, and with a plain message if it is missing.
        from kerasimport.shrinking.candidates import Candidates

        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            candidates = Candidates(
                self._source(model, draft), has_fake_quantization(draft.target.network.graph())
            )
            wiring, allowed = wire_target(draft.target, model.network), self.options.allowed_loss
            full = OnnxFile(Path(shutil.copy(draft.path, folder)), "The export", is_ours=True)
            shown, seen = self._rows(model, wiring, checked, candidates.was_trained_so)
            if seen:
                candidates.calibrate(seen, wiring, full)
            sticks = [Yardstick.of_file(rows, wiring, full) for rows in [*shown, *filter(None, [seen])]]
            few = sticks[-1].first(_ROWS_FOR_DAMAGE)

            @cache
            def measured(plan: LayerPlan) -> list[list[OutputLoss]]:
                run = candidates.runner(plan)
                return [stick.measure(run) for stick in sticks]

            search = LayerSearch(
                {name: weight.size for name, weight in candidates.weights.items()},
                allowed,
                lambda plan: [each for losses in measured(plan) for each in losses],
                lambda plan: max(each.drift or each.loss for each in few.measure(candidates.runner(plan))),
            )
            plan = search.plan(candidates.computable)
            if search.loss(plan) > allowed:
                nearest = _how_near(sticks, measured(plan), candidates.share(plan), allowed)
                raise CheckError(nearest if self.calibration or checked else f"{nearest} {_GIVE_DATA}")
            draft.path.write_bytes(candidates.build(plan).SerializeToString())
            report.notes += [
                candidates.describe(plan),
                savings("int8", draft.path, full.source, wiring, shown[0].probes[0]),
            ]
        for stick, losses in zip(sticks[: len(shown)], measured(plan), strict=False):
            stick.note(report, losses)
        if not report.outputs:  # Or else the table is of the float32 file, on other data.
            sticks[0].compare(report, measured(plan)[0], allowed, ("int8", "float32"))
        if not (self.calibration or checked):
            report.notes.append(_GIVE_DATA)
        elif (fewest := min((e.labels for e in measured(plan)[0] if e.by_labels), default=0)) * allowed < 1:
            few_labels = f"{counted(fewest, 'label')} cannot show a loss of {allowed:.2%}. Give more rows."
            report.warnings += [few_labels] * bool(fewest and allowed)

    def _source(self, model: LoweredModel, draft: Draft) -> onnx.ModelProto:
        target = replace(draft.target, options=self.options)
        written = onnx_model(model, target, target.graph(model.weights))
        if written.needs_external_data:
            raise UnsupportedError("A model above 2 GB cannot be quantised. --dtype float16 halves it.")
        return onnx.load_model_from_string(written.to_bytes())

    def _rows(
        self, model: LoweredModel, wiring: Wiring, checked: Samples | None, was_trained_so: bool
    ) -> tuple[list[DrawnRows], DrawnRows | None]:
        """Those that the report gives figures for, and those to calibrate on."""
        shown, seen = [given_rows(model, checked, wiring)] if checked else [], None
        if self.calibration and (was_trained_so or self.options.portable):
            shown.insert(0, given_rows(model, self.calibration, wiring))
        elif self.calibration:
            seen, unseen = halves(model, self.calibration, wiring)
            shown.insert(0, unseen)
        return shown or [random_rows(model, wiring, self.limits)], seen


def _how_near(
    sticks: Sequence[Yardstick], losses: Sequence[Sequence[OutputLoss]], share: float, allowed: float
) -> str:
    found = [(stick.rows, each) for stick, some in zip(sticks, losses, strict=True) for each in some]
    rows, worst = max(found, key=lambda pair: pair[1].loss)
    return (
        f"int8 cannot keep the loss within {allowed * 100:g}%, so no file was written. The nearest it came "
        f"is {worst.loss * 100:.3g}%, with {share:.0%} of the weights in 8 bits: on {rows.label}, {worst}. "
        "Raise --max-loss, or use --dtype float16."
    )
