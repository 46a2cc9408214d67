"""Who wrote a file, and what that means for its numbers. Only this package compares versions."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Release:
    """One Keras on one backend."""

    name: str
    version: tuple[int, ...]
    backend: str
    tensorflow: tuple[int, ...] = ()  # As much of its version as the file or the user tells.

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
            return self.tensorflow[:1]
        if self.name == "2.2.4-tf":
            return (1, 2)
        if self.version < (2, 3):
            return (1,)
        return (2, 1) if self.multi_backend else (2,)

    @property
    def full_name(self) -> str:
        """The name as `keras_version` takes it, such as 2.2.4-tf1.14."""
        return self.name + ".".join(map(str, self.tensorflow))

    def __str__(self) -> str:
        return f"{'keras-core' if self.name.startswith('0.') else 'Keras'} {self.name} on {self.backend}"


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


def _before_tf_keras(release: Release, *version: int) -> bool:
    """Whether it is standalone Keras up to 2.2.4 on TensorFlow, or a tf.keras older than `version`."""
    if release.multi_backend:
        return release.backend == "tensorflow" and release.version < (2, 2, 5)
    return release.version < version


def _repeats_state(release: Release) -> bool:
    return release.backend in ("jax", "numpy", "tfjs") or _before_tf_keras(release, 2, 2)


def _resizes_at_half_pixels(release: Release) -> bool:
    return not release.multi_backend and not (1, 0) < release.tensorflow < (1, 15)


def _has_loss_classes(release: Release) -> bool:
    return release.tf_keras or release.version >= (2, 3)


def _dots_by_matmul(release: Release) -> bool:
    return release.tensorflow_majors[0] == 1 and _before_tf_keras(release, 2, 3)


def _since_tensorflow_2_1(release: Release) -> bool:
    return not release.multi_backend and (release.version >= (2, 3) or release.tensorflow >= (2, 1))


def _matches_input_names(release: Release) -> bool:
    return _since_tensorflow_2_1(release) and not (3, 4) <= release.version < (3, 7)


def _suppresses_at_threshold(release: Release) -> bool:
    """In TensorFlow 1.15 to 2.4, an overlap that equals the threshold drops a box, also in Soft-NMS."""
    return (2, 2, 4) <= release.version < (2, 5) and not (1, 0) < release.tensorflow < (1, 15)


def _on_torch(start: tuple[int, ...], end: tuple[int, ...]) -> Callable[[Release], bool]:
    return lambda release: release.backend == "torch" and start <= release.version < end


def _since(*version: int) -> Callable[[Release], bool]:
    return lambda release: release.version >= version


@dataclass
class Writer:
    """Ask a question only where its answer changes the numbers, since a doubt becomes a warning."""

    release: Release
    rivals: tuple[Release, ...] = ()  # Who else may have written a file that does not say.
    doubts: dict[str, Release] = field(default_factory=dict)
    is_guess: bool = False  # Whether neither the file nor the user names a version.

    has_keras1_spelling = Question("the spelling of configs", _keras1)
    offsets_nested_calls_in_outputs_only = Question("the numbering of nested models' calls", _keras3)
    counts_calls_of_other_models = Question("the numbering of calls", lambda r: (3,) <= r.version < (3, 2))
    names_inner_inputs = Question("an ordinary layer as a model's input", _keras3)
    refers_to_first_calls_only = Question("the numbering of calls", lambda r: (3, 2) <= r.version < (3, 3))
    overwrites_shared_calls = Question("the calls of a shared layer", lambda r: (2, 5) <= r.version < (3,))
    marks_shared_layers = Question("which layers are shared", lambda r: (2, 5) <= r.version < (3,))
    matches_dicts_to_input_names = Question("the order of a nested model's inputs", _matches_input_names)
    fits_inputs_to_nested_models = Question(
        "the dtypes of a nested model's inputs", lambda r: not r.multi_backend and r.version >= (2, 3)
    )
    casts_inputs = Question("the casting of a layer's inputs", lambda r: not r.multi_backend)

    calls_depthwise_kernel_kernel = Question("the names of weights", _keras3)
    has_keras1_weights = Question("the layout of weights", _keras1)
    flips_kernels = Question("the orientation of convolution kernels", _theano)
    pads_like_theano = Question("the placing of 'same' padding", _theano)
    defaults_to_channels_first = Question("the unsaved dim_ordering", _theano)
    resizes_at_half_pixels = Question("bilinear resizing", _resizes_at_half_pixels)
    averages_padding = Question(
        "whether an average counts the padding", lambda r: _theano(r) and (2, 0, 4) <= r.version < (2, 1, 5)
    )
    dots_by_matmul = Question("a Dot of more than three axes", _dots_by_matmul)
    batch_dot_is_matmul = dots_by_matmul
    freezing_fixes_batch_statistics = Question(
        "a frozen BatchNormalization", lambda r: not r.multi_backend and r.tensorflow_majors[0] == 2
    )
    batch_statistics_read_mask = Question("BatchNormalization's use of a mask", _since(2, 12))
    fuses_batch_normalization = Question("BatchNormalization of images", lambda r: r.tf_keras)
    floors_fused_epsilon = Question(
        "BatchNormalization's least epsilon",
        lambda r: r.backend == "tensorflow" and (r.tf_keras or r.version >= (2, 2)) and r.version < (2, 12),
    )
    has_cudnn_defaults = Question(
        "the default gates of LSTM and GRU", lambda r: not r.multi_backend and r.version >= (2, 3)
    )
    conv_lstm_gates_with_sigmoid = Question("the default gates of ConvLSTM", _keras3)
    hard_sigmoid_spans_six = Question("the slope of hard_sigmoid", _keras3)

    zeroes_masked_bidirectional_steps = Question(
        "Bidirectional's masked steps", lambda r: not r.multi_backend and r.version >= (2, 2)
    )
    repeats_state_when_masked = Question("an RNN's output at masked first steps", _repeats_state)
    unrolling_repeats_masked_steps = Question(
        "an unrolled RNN's masked steps", lambda r: r.backend in ("jax", "numpy")
    )
    conv_lstm_zeroes_masked_steps = Question("a ConvLSTM's masked steps", _keras3)
    initial_state_hides_mask = Question("the mask of an RNN with an initial state", _keras3)
    recurrent_layers_drop_mask = Question("whether an RNN passes its mask on", _since(3, 16))
    hands_given_mask_on = Question(
        "the mask behind a call with mask=", lambda r: not (3,) <= r.version < (3, 11)
    )
    reverses_stacked_states = Question("the order of stacked cells' states", lambda r: r.version < (2, 2, 3))
    repeats_first_cell = Question(
        "the masked steps of stacked cells", lambda r: r.version >= (2, 2, 3) and _before_tf_keras(r, 2, 2)
    )
    bidirectional_knows_time_major = Question("a time-major Bidirectional", _since(2, 4))
    time_distributed_hands_mask_in = Question("TimeDistributed's inner mask", _since(2, 2))
    time_distributed_steps = Question("TimeDistributed's way through time", _keras3)
    time_distributed_steps_fixed_batches = Question(
        "TimeDistributed with a fixed batch size", lambda r: r.multi_backend or r.version < (2, 2)
    )
    time_distributed_masks_its_loop = Question("TimeDistributed's masked steps", _since_tensorflow_2_1)
    fixed_batch_hides_inner_mask = Question("TimeDistributed's own mask", lambda r: r.version < (2, 3))
    relu_drops_mask = Question("the ReLU layer's mask", lambda r: r.tf_keras and r.version < (2, 5))
    loses_masks_of_lists = Question(
        "the mask of a layer with several inputs", lambda r: (3,) <= r.version < (3, 4)
    )
    merges_masks_with_or = Question("the mask of a merge", _since(3, 4))
    merges_skip_masked_values = Question("the merging of masked values", _since(3, 4))
    time_distributed_drops_mask = Question("TimeDistributed's mask", _since(3, 16))
    softmax_reads_mask = Question("Softmax's use of a mask", _since(2, 5))
    softmax_zeroes_masked_values = Question("Softmax's fully masked rows", _since(3, 10))
    masks_stay_on_tensors = Question(
        "the mask of an input that a layer returns", lambda r: not r.multi_backend
    )
    compiling_loses_inner_masks = Question(
        "a mask that no layer hands on", lambda r: r.backend == "jax" and (3,) <= r.version < (3, 6)
    )
    idle_moves_keep_mask = Question(
        "the mask behind a layer that moves nothing", lambda r: r.backend == "jax" and r.version >= (3, 6)
    )
    keeps_values_of_loops = Question(
        "Lambdas that were made in a loop", lambda r: r.multi_backend or r.tensorflow_majors[0] == 1
    )
    passes_lists_of_absent_masks = Question("the mask that a Lambda is given", lambda r: r.generation != 2)

    weighs_steps_by_mask = Question("an average under a mask of numbers", lambda r: r.version < (3, 15))
    torch_misplaces_padding = Question("the placing of 'same' padding", _on_torch((3,), (3, 9)))
    pads_averages_like_maxima = Question("a 'same' average at the border", _since(3, 5))
    torch_averages_zeros = Question("a 'same' average at the border", _on_torch((3,), (3, 5)))
    torch_averages_edges = Question("a 'same' average at the border", _on_torch((3, 5), (3, 16)))
    torch_shifts_transposed_windows = Question(
        "the placing of a transposed convolution", _on_torch((3,), (3, 15))
    )
    resizes_like_torch = Question("bicubic resizing", lambda r: r.backend == "torch")
    torch_misfills_aspect = Question("padding to an aspect ratio", _on_torch((3,), (3, 15, 1)))
    runs_in_javascript = Question("the rules of TF.js", lambda r: r.backend == "tfjs")

    identity_keeps_mask = Question("the mask behind an Identity layer", _keras3)
    may_centre_sparse_windows = Question(
        "'same' with a large stride", lambda r: r.multi_backend and r.version < (2, 2) and not _theano(r)
    )
    may_centre_sparse_volumes = Question("'same' with a large stride", lambda r: r.backend == "tensorflow")
    attention_reads_masks = Question("MultiHeadAttention's use of masks", _since(2, 10))
    attention_is_fused = Question("attention's fully masked rows", _since(3, 7))
    attention_ignores_given_query_mask = Question("MultiHeadAttention's query_mask", _since(3, 8))
    attention_mixes_value_masks = Question("Attention's value mask", lambda r: (3,) <= r.version < (3, 12))
    attention_zeroes_masked_weights = Question("Attention's fully masked rows", _since(3, 16))
    group_norm_reads_mask = Question("GroupNormalization's mask", lambda r: (2, 14) <= r.version < (3,))
    unit_norm_floors_the_norm = Question("UnitNormalization of tiny values", _since(3, 6))
    has_keras3_preprocessing = Question("the rules of preprocessing layers", _keras3)

    has_grouped_int4 = Question("the packing of int4 weights", _since(3, 14))
    transposes_calibrated_kernels = Question("the layout of GPTQ's weights", lambda r: r.version < (3, 16))

    runs_tensorflow_1 = Question("the meaning of tf.* names", lambda r: r.tensorflow_majors[0] == 1)
    may_run_either_tensorflow = Question("the version of TensorFlow", lambda r: len(r.tensorflow_majors) > 1)
    has_keras1_backend = Question("the signatures of K.* functions", _keras1)
    has_keras3_ops = Question("the meaning of keras.* functions", _keras3)
    computes_with_theano = Question("the meaning of K.* functions", _theano)
    computes_with_jax = Question("functions that backends compute differently", lambda r: r.backend == "jax")
    floors_exact_quotients = Question(
        "floor_divide of floats", lambda r: r.backend != "tensorflow" or r.version >= (3, 16)
    )
    truncates_float_quotients = Question("truncatediv of floats", _since(2, 12))
    may_floor_aligned_pixels = Question("nearest resizing with aligned corners", lambda r: r.version < (2, 2))
    normalizes_by_matrix_norm = Question("normalize over two axes", lambda r: r.version < (3, 6))
    may_swap_axis_and_order = Question("the Normalize op", lambda r: r.version < (3, 3))
    switch_broadcasts = Question("K.switch", _since(2, 4))
    sparsemax_sums_sums = Question("the threshold of sparsemax", lambda r: (3,) <= r.version < (3, 16))
    computes_with_tensorflow = Question(
        "the meaning of keras.ops functions", lambda r: r.backend == "tensorflow"
    )
    computes_with_torch = Question("the meaning of keras.ops functions", lambda r: r.backend == "torch")
    suppresses_at_threshold = Question("non-maximum suppression", _suppresses_at_threshold)
    pads_suppression_in_python = Question("non_max_suppression_padded", _since(2, 4))
    pads_decoded_labels_to_steps = Question("the width of ctc_decode's labels", _since(2, 4))
    has_own_ctc_epsilon = Question("the epsilon in CTC", lambda r: r.version < (2, 1, 3))
    has_early_ctc_decode = Question("keras.ops.ctc_decode", lambda r: r.version < (3, 4))
    compares_tensors_by_value = Question(
        "== between tensors", lambda r: r.tensorflow_majors[0] == 2 and not _theano(r)
    )

    tells_lambdas_of_training = Question(
        "whether a Lambda is told of training", lambda r: not r.multi_backend
    )

    predict_overrides_training = Question("calls with training=True", lambda r: (3,) <= r.version < (3, 16))
    training_leaks_to_later_layers = Question("the layers after a call with training=True", _since(3, 16))
    attention_strips_input_masks = Question("the masks of MultiHeadAttention's inputs", _since(3, 8))
    resizes_like_jax = Question("the rounding in resizing", lambda r: r.backend == "jax")
    has_symmetric_odd_windows = Question(
        "a spectrogram's window of odd length", lambda r: r.backend == "tensorflow"
    )
    resizing_keeps_integers = Question("Resizing of integers", _since(3, 6))
    random_crop_resizes_first = Question("RandomCrop at inference", lambda r: r.version < (2, 7))
    random_crop_cuts_without_resizing = Question(
        "RandomCrop at inference", lambda r: (3, 6) <= r.version < (3, 8)
    )
    random_crop_is_inert = Question("RandomCrop at inference", _since(3, 8))

    averages_loss_over_kept_steps = Question(
        "the loss of a masked output", lambda r: not _has_loss_classes(r) or r.version >= (2, 10)
    )
    takes_crossentropy_from_logits = Question(
        "the clipping in a cross-entropy", lambda r: _has_loss_classes(r) and r.backend == "tensorflow"
    )
    remembers_logits = Question(
        "the cross-entropy after a softmax or sigmoid",
        lambda r: r.backend == "tensorflow" and r.version >= (2, 4),
    )
    focal_losses_recall_logits = Question(
        "a focal loss after a softmax or sigmoid", lambda r: r.generation < 3
    )
    clips_sparse_probabilities_first = Question(
        "the sparse cross-entropy", lambda r: r.backend == "tensorflow"
    )
    averages_activity_penalty = Question("the activity penalty", lambda r: r.tf_keras or r.version >= (3, 14))
    penalizes_attention_projections = Question("the activity penalty of attention", _keras3)
    penalizes_frozen_weights = Question("the penalty of frozen weights", lambda r: r.generation < 3)
    penalizes_gates_as_kernels = Question(
        "the penalty of recurrent weights", lambda r: (1, 2) <= r.version < (2,)
    )
    averages_cosine_loss = Question("the cosine loss", lambda r: r.version < (2, 0, 9))
    turns_binary_hinge_labels = Question("the labels of a hinge loss", _has_loss_classes)
    guards_logarithms_twice = Question(
        "the clipping in a binary cross-entropy", lambda r: r.generation == 2 and _has_loss_classes(r)
    )

    @property
    def undoubted(self) -> "Writer":
        """The same answers, for a question that must be asked before it is known to matter."""
        return Writer(self.release, is_guess=self.is_guess)

    def may_have(self, feature: Callable[[Release], bool]) -> bool:
        """Whether the writer had it, for all that the file tells."""
        return self.is_guess or feature(self.release)

    def warnings(self) -> list[str]:
        """One line for each guess that changed the numbers."""
        lines = []
        for subject, rival in self.doubts.items():
            if rival.backend != self.release.backend:
                unknown, guess, flag, other = "backend", self.release.backend, "backend", rival.backend
            else:
                unknown, guess, flag, other = (
                    "Keras version",
                    self.release.full_name,
                    "keras-version",
                    rival.full_name,
                )
            lines.append(
                f"The file does not say which {unknown} wrote it, and that decides {subject}. "
                f"Assumed: {guess}. If it was another, such as {other}, pass --{flag} {other} "
                f'or {flag.replace("-", "_")}="{other}".'
            )
        return lines
