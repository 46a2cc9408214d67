"""Who wrote a file, and what that means for its numbers. No other module compares versions."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Release:
    """One Keras on one backend."""

    name: str
    version: tuple[int, ...]
    backend: str

    @property
    def generation(self) -> int:
        return max(self.version[0], 1)

    @property
    def tf_keras(self) -> bool:
        return self.generation == 2 and (self.name.endswith("-tf") or self.version >= (2, 4))

    @property
    def multi_backend(self) -> bool:
        """Keras 1, and Keras 2 before it became part of TensorFlow."""
        return self.generation < 3 and not self.tf_keras

    def __str__(self) -> str:
        return f"Keras {self.name} on {self.backend}"


@dataclass(frozen=True)
class Question:
    """Something that releases disagree on. Asking notes a doubt if the possible writers disagree too."""

    subject: str
    answer: Callable[[Release], bool]

    def __get__(self, writer: "Writer", owner: object = None) -> bool:
        answer = self.answer(writer.release)
        for rival in writer.rivals:
            if self.answer(rival) != answer:
                writer.doubts.setdefault(self.subject, rival)
        return answer


def _theano(release: Release) -> bool:
    return release.backend == "theano"


def _keras1(release: Release) -> bool:
    return release.generation == 1


def _keras3(release: Release) -> bool:
    return release.generation >= 3


@dataclass
class Writer:
    """Ask a question only where its answer changes the numbers, since a doubt becomes a warning."""

    release: Release
    rivals: tuple[Release, ...] = ()  # Who else may have written a file that does not say.
    doubts: dict[str, Release] = field(default_factory=dict)

    has_keras1_spelling = Question("the spelling of configs", _keras1)
    offsets_nested_calls_in_outputs_only = Question("the numbering of nested models' calls", _keras3)
    casts_inputs = Question("the casting of a layer's inputs", lambda r: not r.multi_backend)

    has_keras1_weights = Question("the layout of weights", _keras1)
    flips_kernels = Question("the orientation of convolution kernels", _theano)
    pads_like_theano = Question("the placing of 'same' padding", _theano)
    defaults_to_channels_first = Question("the unsaved dim_ordering", _theano)
    resizes_at_half_pixels = Question("bilinear resizing", lambda r: not r.multi_backend)
    freezing_fixes_batch_statistics = Question("a frozen BatchNormalization", lambda r: not r.multi_backend)
    hard_sigmoid_spans_six = Question("the slope of hard_sigmoid", _keras3)

    zeroes_masked_bidirectional_steps = Question(
        "Bidirectional's masked steps", lambda r: not r.multi_backend
    )
    merges_masks_with_or = Question("the mask of a merge", _keras3)
    merges_skip_masked_values = Question("the merging of masked values", lambda r: r.version >= (3, 6))
    time_distributed_drops_mask = Question("TimeDistributed's mask", lambda r: r.version >= (3, 13))
    softmax_reads_mask = Question("Softmax's use of a mask", lambda r: r.version >= (2, 4))

    def warnings(self) -> list[str]:
        """One line for each guess that changed the numbers."""
        lines = []
        for subject, rival in self.doubts.items():
            if rival.backend != self.release.backend:
                unknown, guess, flag, other = "backend", self.release.backend, "backend", rival.backend
            else:
                unknown, guess, flag, other = "Keras version", self.release.name, "keras-version", rival.name
            lines.append(
                f"The file does not say which {unknown} wrote it, and that decides {subject}. Assumed: {guess}. "
                f'If it was another, such as {other}, pass --{flag} {other} or {flag.replace("-", "_")}="{other}".'
            )
        return lines
