"""Compares an export's results with the executor's and with stored ones."""

from collections.abc import Iterator, Sequence

from kerasimport.check.comparison import Comparison, has_substance
from kerasimport.check.dtype_cost import DtypeCost
from kerasimport.check.file_data import FileData
from kerasimport.check.heads import Head, heads_of
from kerasimport.check.judging import Claim, Judge, Labels
from kerasimport.check.locate import first_missing_layer, nearest
from kerasimport.check.probe import Probe, count_rows
from kerasimport.check.report import Report
from kerasimport.check.stored import Stored
from kerasimport.check.tolerance import FLOAT16, NARROWED, Tolerance, has_rows, precision_of
from kerasimport.check.wiring import Wiring
from kerasimport.check.written_file import WrittenFile
from kerasimport.errors import DataError, KerasImportError

EXPORT_ONLY = (
    "This checks the export and not the import: both results come from kerasimport's reading of the file. "
    "Only outputs stored from Keras check the import."
)
_ROWS_SEARCHED = 3


def check_file(
    report: Report, data: FileData, file: WrittenFile, wiring: Wiring, tolerance: Tolerance
) -> None:
    """Compare each of the file's outputs with the stored one or, failing that, with the executor's."""
    is_alone = not report.outputs and not report.layers
    if is_alone:
        report.notes.append(EXPORT_ONLY)
    has_doubles = any(port.tensor.dtype == "float64" for port in wiring.inputs + wiring.outputs)
    if file.has("float16"):
        tolerance = tolerance.at_least(FLOAT16)
    elif has_doubles and not file.has("float64"):
        tolerance = tolerance.at_least(NARROWED)
    check = _FileCheck(report, file, wiring, tolerance)
    for probe in data.probes:
        probe.notes = report.notes
        if not check.add(probe, data.stored):
            break
    label = f"{data.label} ({count_rows(check.rows)})"
    report.data = label if is_alone else report.data
    check.finish(label)


class _FileCheck:
    """Gathers the findings of one batch after another."""

    def __init__(self, report: Report, file: WrittenFile, wiring: Wiring, tolerance: Tolerance) -> None:
        self._report, self._file, self._wiring, self._tolerance = report, file, wiring, tolerance
        self._outputs: dict[tuple[str, str], Comparison] = {}
        self._before: dict[tuple[str, str], Comparison] = {}
        self._labels: dict[tuple[str, str], Labels] = {}
        self._cost = DtypeCost(file.has("float16"))
        self._obstacle: str | None = "is empty or not finite on these inputs, which shows nothing"
        self._has_searched = False
        self.rows = 0

    def add(self, probe: Probe, stored: Stored | None) -> bool:
        """False if the file cannot run."""
        rows_before, self.rows = self.rows, self.rows + probe.rows
        self._tolerance = self._tolerance.at_least(precision_of(probe.model, against_keras=False))
        try:
            results = self._wiring.run(self._file, probe)
        except DataError as error:
            self._obstacle = f"could not be computed: {str(error).removesuffix('.')}"
            return False
        ports = self._wiring.outputs
        executed = probe.fetch(port.tensor for port in ports)
        if any(map(has_substance, executed)):
            self._obstacle = None
        trios = zip(ports, results, executed, strict=True)
        claims = [Claim(port.name, port.tensor, got, expected) for port, got, expected in trios]
        self._cost.add_outputs(claims)
        outputs = self._compare_outputs(probe, stored, claims)
        before = self._compare_operands(probe, claims)
        for found, gathered in ((outputs, self._outputs), (before, self._before)):
            for each in found:
                earlier = gathered.get(key := (each.name, each.reference))
                placed = each.in_rows(range(rows_before, self.rows)) if rows_before else each
                gathered[key] = earlier.joined(placed) if earlier else placed
        if wrong := [each for each in outputs + before if not each.passed and each.reference != "stored"]:
            self._locate(probe, wrong, rows_before)
        return True

    def finish(self, label: str) -> None:
        report = self._report
        outputs = list(self._outputs.values())
        # Where the stored outputs are met or missed by both, the executor's add nothing.
        stored = {each.name for each in outputs if each.reference == "stored"}
        report.outputs += [
            e for e in outputs if e.reference == "stored" or e.name not in stored or not e.passed
        ]
        if self._obstacle:
            first = self._wiring.outputs[0].name
            report.outputs.append(Comparison(first, self._file.subject, "numpy", False, self._obstacle))
        report.before_activation += self._before.values()
        report.labels += self._labels.values()
        self._cost.tell(report, label, list(self._labels.values()))

    def _compare_outputs(self, probe: Probe, stored: Stored | None, claims: list[Claim]) -> list[Comparison]:
        network = probe.network
        known = {network.activations[name]: y for name, y in stored.activations.items()} if stored else {}
        known |= {network.outputs[name]: y for name, y in stored.outputs.items()} if stored else {}
        kept = [claim._replace(expected=known[claim.tensor]) for claim in claims if claim.tensor in known]
        loose = self._tolerance.at_least(precision_of(probe.model, against_keras=True))
        against_stored = Judge(probe, (self._file.subject, "stored"), loose, kept)
        found = against_stored.comparisons()
        # Meeting the stored outputs is enough, unless Keras's coarser numbers make that the weaker test.
        is_enough = loose == self._tolerance or not loose.is_default
        settled = {each.name for each in found if each.passed and is_enough}
        rest = [claim for claim in claims if claim.name not in settled]
        against_executor = Judge(probe, (self._file.subject, probe.engine), self._tolerance, rest)
        found += against_executor.comparisons()
        chosen = [against_stored.labels(claim) for claim in kept]
        chosen += [against_executor.labels(claim) for claim in rest if claim.tensor not in known]
        for each in filter(None, chosen):
            earlier = self._labels.get(key := (each.name, each.reference))
            self._labels[key] = earlier.joined(each) if earlier else each
        return found

    def _compare_operands(self, probe: Probe, claims: Sequence[Claim]) -> list[Comparison]:
        """What stands before the last activations that hide it, as far as the file has the same ones."""
        hiding = {
            number: heads
            for number, claim in enumerate(claims)
            if (heads := heads_of(claim.tensor))
            and (heads[0].hides(claim.expected) or (self._file.has("float16") and heads[0].is_bounded))
        }
        if not hiding or self._wiring.chunker:
            return []
        if self._wiring.rows not in (None, probe.rows):
            probe = probe.on_rows(range(self._wiring.rows or 0))
        try:
            found = list(self._operands(probe, hiding))
        except KerasImportError as error:
            self._report.warnings.append(f"What stands before the last activation is not checked. {error}")
            return []
        if probe.is_random:
            self._cost.add_operands(found)
        operands = [claim for _, claim in found] if self._tolerance.is_default else []
        return Judge(probe, (self._file.subject, probe.engine), self._tolerance, operands).comparisons()

    def _operands(self, probe: Probe, hiding: dict[int, list[Head]]) -> Iterator[tuple[Head, Claim]]:
        theirs = self._file.before_activations(self._wiring.feed(probe))
        ours = probe.fetch(heads[-1].operand for heads in hiding.values())
        for (number, heads), expected in zip(hiding.items(), ours, strict=True):
            operand = theirs.get(number)
            is_alike = operand is not None and operand.functions == [head.function for head in heads]
            if operand and is_alike and (got := nearest(expected, [operand.values])) is not None:
                yield heads[-1], Claim(self._wiring.outputs[number].name, heads[-1].operand, got, expected)

    def _locate(self, probe: Probe, wrong: Sequence[Comparison], rows_before: int) -> None:
        """Every tensor of the file is held at once, so only a few rows are searched, from the worst on."""
        if self._has_searched or self._wiring.chunker:
            return
        self._has_searched = True
        rows = list(range(probe.rows))
        if not probe.model.rows_interact:
            worst, count = (wrong[0].index or (0,))[0], self._wiring.rows or min(_ROWS_SEARCHED, probe.rows)
            rows = [row % probe.rows for row in range(worst, worst + count)]
            probe = probe.on_rows(rows)
        try:
            tensors = self._file.every_tensor(self._wiring.feed(probe))
        except KerasImportError as error:
            self._report.warnings.append(f"The first layer that differs in the export was not found. {error}")
            return
        names = {each.name for each in wrong}
        outputs = [port.tensor for port in self._wiring.outputs if port.name in names]
        subject, notes = self._file.subject, self._report.notes
        if first := first_missing_layer(subject, probe, outputs, tensors, self._tolerance, notes):
            is_by_row = has_rows(probe.network.activations[first.name])
            placed = first.in_rows([rows_before + row for row in rows]) if is_by_row else first
            self._report.first_differences.append(placed)
