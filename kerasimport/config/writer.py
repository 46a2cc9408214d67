"""Who wrote a file, and what that means for its numbers. No other module compares versions."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Release:
    """One Keras on one backend."""

    name: str
    version: tuple[int, ...]
    backend: str
    tensorflow: int = 0  # Its major version, where the file's spelling tells and the name does not.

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

    @property
    def tensorflow_majors(self) -> tuple[int, ...]:
        """The major versions of TensorFlow that it may have run on, the likeliest first."""
        if self.tensorflow:
            return (self.tensorflow,)
        if self.name == "2.2.4-tf":
            return (1, 2)
        if self.version < (2, 3):
            return (1,)
        return (2, 1) if self.multi_backend else (2,)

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


def _since(*version: int) -> Callable[[Release], bool]:
    return lambda release: release.version >= version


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
    merges_masks_with_or = Question("the mask of a merge", _since(3, 4))
    merges_skip_masked_values = Question("the merging of masked values", _since(3, 4))
    time_distributed_drops_mask = Question("TimeDistributed's mask", _since(3, 16))
    softmax_reads_mask = Question("Softmax's use of a mask", _since(2, 4))
    softmax_zeroes_masked_values = Question("Softmax's fully masked rows", _since(3, 10))
    masks_stay_on_tensors = Question(
        "the mask of an input that a layer returns", lambda r: not r.multi_backend
    )
    passes_lists_of_absent_masks = Question("the mask that a Lambda is given", lambda r: r.generation != 2)

    attention_reads_masks = Question("MultiHeadAttention's use of masks", _since(2, 10))
    attention_is_fused = Question("attention's fully masked rows", _since(3, 7))
    attention_ignores_given_query_mask = Question("MultiHeadAttention's query_mask", _since(3, 8))
    attention_zeroes_masked_weights = Question("Attention's fully masked rows", _since(3, 16))
    group_norm_reads_mask = Question("GroupNormalization's mask", lambda r: (2, 14) <= r.version < (3,))
    unit_norm_floors_the_norm = Question("UnitNormalization of tiny values", _since(3, 6))
    has_keras3_preprocessing = Question("the rules of preprocessing layers", _keras3)

    runs_tensorflow_1 = Question("the meaning of tf.* names", lambda r: r.tensorflow_majors[0] == 1)
    may_run_either_tensorflow = Question("the version of TensorFlow", lambda r: len(r.tensorflow_majors) > 1)
    has_keras1_backend = Question("the signatures of K.* functions", _keras1)
    has_keras3_ops = Question("the meaning of keras.* functions", _keras3)
    computes_with_theano = Question("the meaning of K.* functions", _theano)
    compares_tensors_by_value = Question(
        "== between tensors", lambda r: r.tensorflow_majors[0] == 2 and not _theano(r)
    )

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
