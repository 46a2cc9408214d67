"""Works out which Python wrote some code, and what Keras on Windows changed in it. Neither is stored."""

import re
from bisect import bisect
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import groupby

from kerasimport.errors import BadFileError, KerasImportError, LimitError, UnsupportedError
from kerasimport.interpreter.bytecode.decoding import Decoder
from kerasimport.interpreter.bytecode.marshalled import (
    BACKSLASH,
    LAYOUTS,
    SLASH,
    CodeObject,
    MisreadError,
    Reader,
)
from kerasimport.interpreter.bytecode.opcodes import VERSIONS
from kerasimport.interpreter.program import Program, Version

MOST_BYTES = 2**16
_REPAIR_EFFORT = 2**17  # Bytes read, over all the attempts at a repair.
_WINDOWS_PATH = re.compile(r"[A-Za-z]:/|//")
_DAMAGE = "Keras on Windows turns each byte 92 of a function into 47"
_WAY_OUT = '`kerasimport inspect` shows the readings: put yours in a converter with @converts(layer="NAME")'
_DOUBT = f"the file does not say where it was saved, and {_DAMAGE}. Check the numbers in this one's source"

# Lambda(tf.nn.softmax) saves the decorator that TensorFlow 2 puts around its functions.
_WRAPPER_NAMES = {"is_traceback_filtering_enabled", "OpDispatcher"}
_WRAPPED = (
    "its function is one of TensorFlow's own, of which Keras saved only a wrapper, so the file does not say "
    'which. Supply it in a converter with @converts(layer="NAME"), and pass that with --converters'
)


@dataclass(frozen=True)
class Reading:
    """A program, and the versions of Python that would have written it so."""

    program: Program
    versions: tuple[Version, ...]
    filename: str
    has_dead_code: bool = False
    doubt: str | None = None


class UndecodedError(UnsupportedError):
    """A refusal that keeps what could be read, to show it."""

    def __init__(self, message: str, evidence: CodeObject | list[Program] | None = None) -> None:
        super().__init__(message)
        self.evidence = evidence


@dataclass
class _Findings:
    readings: list[Reading] = field(default_factory=list)
    refusals: list[KerasImportError] = field(default_factory=list)
    suspects: set[int] = field(default_factory=set)
    complete: bool = True

    def add(self, reading: Reading) -> None:
        for place, known in enumerate(self.readings):
            is_same_major = known.versions[0][0] == reading.versions[0][0]
            if is_same_major and known.program == reading.program:
                versions = tuple(sorted({*known.versions, *reading.versions}))
                self.readings[place] = replace(known, versions=versions)
                return
        self.readings.append(reading)

    @property
    def plausible(self) -> list[Reading]:
        """A misread jump strands code that no compiler would leave, so such a reading yields to others."""
        return [reading for reading in self.readings if not reading.has_dead_code] or self.readings


@lru_cache(maxsize=64)
def infer(data: bytes) -> Reading:
    """The one program that `data` can be."""
    if len(data) > MOST_BYTES:
        raise LimitError(f"its code is {len(data):,} bytes long, past the limit of {MOST_BYTES:,}")
    as_saved = _Findings()
    _read(data, as_saved, repairing=False)
    intact = as_saved.plausible
    filename = intact[0].filename if intact else ""
    from_windows = bool(_WINDOWS_PATH.match(filename))
    if BACKSLASH in data or SLASH not in data or (filename.startswith("/") and not from_windows):
        return _only(as_saved)
    repaired = _repair(data)
    programs = [reading.program for reading in repaired.plausible]
    if len(intact) > 1 or not (programs or intact):
        return _only(as_saved if intact or as_saved.refusals else repaired)
    if len(programs) == 1 and repaired.complete:
        return repaired.plausible[0]
    if intact and not from_windows and (intact[0].program in programs or not repaired.complete):
        return replace(intact[0], doubt=_DOUBT)
    raise UndecodedError(
        f"{_DAMAGE}, and this one can be restored in more than one way. {_WAY_OUT}", programs[:2]
    )


def _only(findings: _Findings) -> Reading:
    match findings.plausible:
        case [reading]:
            return reading
        case [first, second, *_]:
            raise UndecodedError(
                f"its code means one thing in Python {spell(first.versions)} and another in "
                f"{spell(second.versions)}, and the file does not say which wrote it",
                [first.program, second.program],
            )
    if findings.refusals:
        raise findings.refusals[-1]
    raise BadFileError(
        f"its code is damaged, or is not from Python {spell(VERSIONS[:1])} or {spell(VERSIONS[1:])}"
    )


def spell(versions: tuple[Version, ...]) -> str:
    return " to ".join(dict.fromkeys(f"{major}.{minor}" for major, minor in (versions[0], versions[-1])))


def _read(data: bytes, findings: _Findings, repairing: bool) -> None:
    for _, group in groupby(VERSIONS, partial(bisect, LAYOUTS)):
        versions = list(group)
        reader = Reader(data, versions[0], repairing)
        try:
            code = reader.read()
        except MisreadError:
            pass
        except LimitError as error:
            findings.refusals.append(error)
        else:
            for version in versions:
                _decode(code, Decoder(reader, version), findings)
        findings.suspects |= reader.suspects


def _decode(code: CodeObject, decoder: Decoder, findings: _Findings) -> None:
    try:
        findings.add(Reading(decoder.program(code), (decoder.version,), code.filename, decoder.has_dead_code))
    except MisreadError:
        pass
    except UnsupportedError as error:
        is_wrapper = _WRAPPER_NAMES & set(code.names)
        findings.refusals.append(UndecodedError(_WRAPPED if is_wrapper else str(error), code))
    except LimitError as error:
        findings.refusals.append(error)


def _repair(data: bytes) -> _Findings:
    """Read every choice of slashes to turn back, among those that the reading depends on."""
    findings = _Findings()
    pending, seen = [data], {data}
    for _ in range(_REPAIR_EFFORT // max(len(data), 256)):
        candidate, findings.suspects = pending.pop(), set()
        _read(candidate, findings, repairing=True)
        for place in sorted(findings.suspects)[:64]:
            changed = candidate[:place] + bytes([BACKSLASH]) + candidate[place + 1 :]
            if changed not in seen:
                seen.add(changed)
                pending.append(changed)
        if not pending:
            return findings
    findings.complete = False
    return findings
