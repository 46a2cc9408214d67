"""Who wrote a file, and what that means for its numbers: one table of the facts on which releases differ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kerasimport.spec.releases import (
    EITHER_TENSORFLOW,
    JAX,
    KERAS_1,
    KERAS_2,
    KERAS_3,
    MULTI_BACKEND,
    TENSORFLOW,
    TENSORFLOW_1,
    TF_KERAS,
    TFJS,
    THEANO,
    TORCH,
    Release,
    Releases,
    before,
    on,
    since,
    tensorflow_since,
)

_BEFORE_TENSORFLOW_1_15 = tensorflow_since(1, 1) & ~tensorflow_since(1, 15)
_SINCE_TENSORFLOW_2_1 = ~MULTI_BACKEND & (since(2, 3) | tensorflow_since(2, 1))
_WITH_LOSS_CLASSES = TF_KERAS | since(2, 3)


def _before_tf_keras(*version: int) -> Releases:
    """Standalone Keras up to 2.2.4 on TensorFlow, and the tf.keras before `version`."""
    return MULTI_BACKEND & TENSORFLOW & before(2, 2, 5) | ~MULTI_BACKEND & before(*version)


@dataclass(frozen=True)
class Fact:
    """Something that holds for some releases only. As an attribute of a Writer, it is True or False."""

    subject: str  # What it decides, in the words of a warning.
    releases: Releases

    def __get__(self, writer: Writer, owner: object = None) -> bool:
        holds = writer.release in self.releases
        if writer.on_doubt:
            for rival in writer.rivals:
                if (rival in self.releases) != holds:
                    writer.on_doubt(self.subject, rival)
        return holds


@dataclass(frozen=True)
class Writer:
    """The importer hands converters a copy that reports each answer which rests on a guess, to be warned of.

    So ask only where the answer changes the numbers.
    """

    release: Release
    rivals: tuple[Release, ...] = ()  # Who else may have written a file that does not say.
    is_guess: bool = False  # Whether neither the file nor the user names a version.
    on_doubt: Callable[[str, Release], object] | None = field(default=None, compare=False, repr=False)

    uses_old_setting_names = Fact("the spelling of configs", KERAS_1)
    omits_dim_ordering = Fact("the spelling of configs", KERAS_1)
    lets_sequentials_take_any_size = Fact("the sizes that a Sequential takes", KERAS_3)
    prefers_its_own_activations = Fact("a custom object with the name of an activation", KERAS_3)
    has_op_nodes = Fact("which entries are layers", KERAS_3)
    saves_data_format = Fact("the settings of Flatten and global pooling", since(2, 2, 4) & ~TFJS)
    saves_later_settings = Fact("the settings that a layer always has", since(2, 4) & ~TFJS)
    offsets_nested_calls_in_outputs_only = Fact("the numbering of nested models' calls", KERAS_3)
    counts_calls_of_other_models = Fact("the numbering of calls", KERAS_3 & before(3, 2))
    names_inner_inputs = Fact("an ordinary layer as a model's input", KERAS_3)
    refers_to_first_calls_only = Fact("the numbering of calls", since(3, 2) & before(3, 3))
    overwrites_shared_calls = Fact("the calls of a shared layer", since(2, 5) & before(3))
    marks_shared_layers = Fact("which layers are shared", since(2, 5) & before(3))
    matches_dicts_to_input_names = Fact(
        "the order of a nested model's inputs", _SINCE_TENSORFLOW_2_1 & ~(since(3, 4) & before(3, 7))
    )
    fits_inputs_to_nested_models = Fact("the dtypes of a nested model's inputs", ~MULTI_BACKEND & since(2, 3))
    casts_inputs = Fact("the casting of a layer's inputs", ~MULTI_BACKEND)

    calls_depthwise_kernel_kernel = Fact("the names of weights", KERAS_3)
    stores_gates_apart = Fact("the layout of weights", KERAS_1)
    lays_kernels_out_by_data_format = Fact("the layout of weights", KERAS_1)
    reads_three_paddings_only = Fact("the padding of volumes", KERAS_1)
    ignores_depthwise_dilation = Fact("the dilation of DepthwiseConv2D", TFJS)
    misplaces_separable_bias = Fact("the bias of a separable convolution", TFJS)
    caps_relu_after_slope = Fact("the cap of SReLU", THEANO)
    floors_squared_norm_at_epsilon = Fact("a normalised Dot of tiny values", THEANO | TFJS)
    floors_norm_at_epsilon = Fact("a normalised Dot of tiny values", KERAS_3)
    flips_kernels = Fact("the orientation of convolution kernels", THEANO)
    pads_like_theano = Fact("the placing of 'same' padding", THEANO)
    defaults_to_channels_first = Fact("the unsaved dim_ordering", THEANO)
    resizes_at_half_pixels = Fact("bilinear resizing", ~MULTI_BACKEND & ~_BEFORE_TENSORFLOW_1_15)
    averages_padding = Fact(
        "whether an average counts the padding", THEANO & since(2, 0, 4) & before(2, 1, 5)
    )
    dots_by_matmul = Fact("a Dot of more than three axes", TENSORFLOW_1 & _before_tf_keras(2, 3))
    freezing_fixes_batch_statistics = Fact("a frozen BatchNormalization", ~MULTI_BACKEND & ~TENSORFLOW_1)
    batch_statistics_read_mask = Fact("BatchNormalization's use of a mask", since(2, 12))
    fuses_batch_normalization = Fact("BatchNormalization of images", TF_KERAS)
    may_misplace_statistics = Fact("the axis of BatchNormalization", TFJS)
    floors_fused_epsilon = Fact(
        "BatchNormalization's least epsilon", TENSORFLOW & (TF_KERAS | since(2, 2)) & before(2, 12)
    )
    has_cudnn_defaults = Fact("the default gates of LSTM and GRU", ~MULTI_BACKEND & since(2, 3))
    conv_lstm_gates_with_sigmoid = Fact("the default gates of ConvLSTM", KERAS_3)
    hard_sigmoid_spans_six = Fact("the slope of hard_sigmoid", KERAS_3)

    zeroes_masked_bidirectional_steps = Fact("Bidirectional's masked steps", ~MULTI_BACKEND & since(2, 2))
    repeats_state_when_masked = Fact(
        "an RNN's output at masked first steps", on("jax", "numpy", "tfjs") | _before_tf_keras(2, 2)
    )
    unrolling_repeats_state = Fact("an unrolled RNN's masked first steps", TFJS)
    unrolling_repeats_masked_steps = Fact("an unrolled RNN's masked steps", on("jax", "numpy"))
    conv_lstm_zeroes_masked_steps = Fact("a ConvLSTM's masked steps", KERAS_3)
    initial_state_hides_mask = Fact("the mask of an RNN with an initial state", KERAS_3)
    recurrent_layers_drop_mask = Fact("whether an RNN passes its mask on", since(3, 16))
    hands_given_mask_on = Fact("the mask behind a call with mask=", ~(KERAS_3 & before(3, 11)) | TFJS)
    reverses_stacked_states = Fact("the order of stacked cells' states", before(2, 2, 3))
    repeats_first_cell = Fact("the masked steps of stacked cells", since(2, 2, 3) & _before_tf_keras(2, 2))
    bidirectional_knows_time_major = Fact("a time-major Bidirectional", since(2, 4))
    time_distributed_hands_mask_in = Fact("TimeDistributed's inner mask", since(2, 2))
    time_distributed_steps = Fact("TimeDistributed's way through time", KERAS_3)
    time_distributed_steps_fixed_batches = Fact(
        "TimeDistributed with a fixed batch size", MULTI_BACKEND | before(2, 2)
    )
    time_distributed_masks_its_loop = Fact("TimeDistributed's masked steps", _SINCE_TENSORFLOW_2_1)
    fixed_batch_hides_inner_mask = Fact("TimeDistributed's own mask", before(2, 3))
    takes_v1_layers_for_custom = Fact("TimeDistributed with a fixed batch size", TENSORFLOW_1)
    keeps_masks_in_force = Fact("which layers a mask reaches", TFJS)
    relu_drops_mask = Fact("the ReLU layer's mask", TF_KERAS & before(2, 5))
    loses_masks_of_lists = Fact("the mask of a layer with several inputs", KERAS_3 & before(3, 4))
    merges_masks_with_or = Fact("the mask of a merge", since(3, 4))
    merges_skip_masked_values = Fact("the merging of masked values", since(3, 4))
    time_distributed_drops_mask = Fact("TimeDistributed's mask", since(3, 16))
    softmax_reads_mask = Fact("Softmax's use of a mask", since(2, 5))
    softmax_zeroes_masked_values = Fact("Softmax's fully masked rows", since(3, 10))
    masks_stay_on_tensors = Fact("the mask of an input that a layer returns", ~MULTI_BACKEND)
    copies_returned_inputs = Fact("the mask of an input that a layer returns", TENSORFLOW_1)
    idle_ops_may_keep_mask = Fact("the mask behind an op that changes nothing", KERAS_3)
    compiling_loses_inner_masks = Fact("a mask that no layer hands on", JAX & KERAS_3 & before(3, 6))
    idle_moves_keep_mask = Fact("the mask behind a layer that moves nothing", JAX & since(3, 6))
    keeps_values_of_loops = Fact("Lambdas that were made in a loop", MULTI_BACKEND | TENSORFLOW_1)
    passes_lists_of_absent_masks = Fact("the mask that a Lambda is given", ~KERAS_2)

    weighs_steps_by_mask = Fact("an average under a mask of numbers", before(3, 15))
    torch_misplaces_padding = Fact("the placing of 'same' padding", TORCH & before(3, 9))
    pads_averages_like_maxima = Fact("a 'same' average at the border", since(3, 5))
    torch_averages_zeros = Fact("a 'same' average at the border", TORCH & before(3, 5))
    torch_averages_edges = Fact("a 'same' average at the border", TORCH & since(3, 5) & before(3, 16))
    torch_shifts_transposed_windows = Fact("the placing of a transposed convolution", TORCH & before(3, 15))
    resizes_like_torch = Fact("bicubic resizing", TORCH)
    torch_misfills_aspect = Fact("padding to an aspect ratio", TORCH & before(3, 15, 1))
    centres_sparse_volumes = Fact("the rules of TF.js", TFJS)

    identity_keeps_mask = Fact("the mask behind an Identity layer", KERAS_3)
    may_centre_sparse_windows = Fact("'same' with a large stride", MULTI_BACKEND & before(2, 2) & ~THEANO)
    may_centre_sparse_volumes = Fact("'same' with a large stride", TENSORFLOW)
    attention_reads_masks = Fact("MultiHeadAttention's use of masks", since(2, 10))
    attention_is_fused = Fact("attention's fully masked rows", since(3, 7))
    attention_ignores_given_query_mask = Fact("MultiHeadAttention's query_mask", since(3, 8))
    attention_mixes_value_masks = Fact("Attention's value mask", KERAS_3 & before(3, 12))
    attention_zeroes_masked_weights = Fact("Attention's fully masked rows", since(3, 16))
    group_norm_reads_mask = Fact("GroupNormalization's mask", since(2, 14) & before(3))
    unit_norm_floors_the_norm = Fact("UnitNormalization of tiny values", since(3, 6))

    scaling_keeps_mask = Fact("the mask behind Rescaling and Normalization", KERAS_3)
    lone_images_lose_mask = Fact("the mask behind an augmentation layer", KERAS_3)
    ignores_unknown_categories = Fact("CategoryEncoding of ids out of range", KERAS_3)
    encodes_tokens_as_integers = Fact("the dtype of encoded tokens", KERAS_3)
    casts_features = Fact("FeatureSpace's discretised features", KERAS_3)

    has_grouped_int4 = Fact("the packing of int4 weights", since(3, 14))
    transposes_calibrated_kernels = Fact("the layout of GPTQ's weights", before(3, 16))

    # Whose functions a Lambda or an op layer calls. Each library has its own for the whole table.
    runs_tensorflow_1 = Fact("the meaning of tf.* names", TENSORFLOW_1)
    may_run_either_tensorflow = Fact("the version of TensorFlow", EITHER_TENSORFLOW)
    computes_with_theano = Fact("the meaning of K.* functions", THEANO)
    computes_with_jax = Fact("functions that backends compute differently", JAX)
    computes_with_torch = Fact("the meaning of keras.ops functions", TORCH)

    leaves_edge_cases_to_backend = Fact("the meaning of keras.* functions", KERAS_3)
    operators_promote_dtypes = Fact("the dtypes of Python's operators", KERAS_3)
    merge_functions_read_masks = Fact("a merge function's use of masks", KERAS_3)
    prod_heeds_dtype_on_jax_only = Fact("the dtype of a product", KERAS_3)
    functions_read_global_ordering = Fact("the dim_ordering of K.* functions", KERAS_1)
    has_old_convolution_functions = Fact("K.conv2d and its kin", KERAS_1 | THEANO)
    any_and_all_may_give_uint8 = Fact("the dtype of K.any and K.all", KERAS_1)
    mean_keeps_integers = Fact("K.mean of integers", ~THEANO)
    flatten_method_takes_a_rank = Fact("the method flatten", THEANO)
    l2_normalize_has_no_floor = Fact("K.l2_normalize of tiny values", THEANO & KERAS_1)
    l2_normalize_floors_at_epsilon = Fact("K.l2_normalize of tiny values", THEANO & ~KERAS_1)
    counts_ranges_of_rounded_bounds = Fact("the length of a range of floats", THEANO)
    ranges_gather_error = Fact("the values of a range of floats", ~KERAS_3 & ~THEANO)
    arange_counts_in_its_dtype = Fact("the dtype of K.arange", THEANO)
    switch_takes_unlike_branches = Fact("K.switch", THEANO)
    switch_is_elementwise = Fact("K.switch", THEANO & KERAS_1)
    rounds_resized_floats = Fact("the resizing of integers", TORCH)
    ctc_runs_tensorflow_kernels = Fact("the edge cases of CTC", TENSORFLOW)
    ctc_loss_may_be_infinite = Fact("the edge cases of CTC", TORCH)
    floors_exact_quotients = Fact("floor_divide of floats", ~TENSORFLOW | since(3, 16))
    truncates_float_quotients = Fact("truncatediv of floats", since(2, 12))
    may_floor_aligned_pixels = Fact("nearest resizing with aligned corners", before(2, 2))
    normalizes_by_matrix_norm = Fact("normalize over two axes", before(3, 6))
    may_swap_axis_and_order = Fact("the Normalize op", before(3, 3))
    switch_broadcasts = Fact("K.switch", since(2, 4))
    sparsemax_sums_sums = Fact("the threshold of sparsemax", KERAS_3 & before(3, 16))
    # An overlap that equals the threshold drops a box, also in Soft-NMS.
    suppresses_at_threshold = Fact(
        "non-maximum suppression", since(2, 2, 4) & before(2, 5) & ~_BEFORE_TENSORFLOW_1_15
    )
    pads_suppression_in_python = Fact("non_max_suppression_padded", since(2, 4))
    pads_decoded_labels_to_steps = Fact("the width of ctc_decode's labels", since(2, 4))
    has_own_ctc_epsilon = Fact("the epsilon in CTC", before(2, 1, 3))
    has_early_ctc_decode = Fact("keras.ops.ctc_decode", before(3, 4))
    compares_tensors_by_value = Fact("== between tensors", ~TENSORFLOW_1 & ~THEANO)

    tells_lambdas_of_training = Fact("whether a Lambda is told of training", ~MULTI_BACKEND)

    # How Keras makes, tracks and calls the layers of a user's source.
    reads_old_arguments = Fact("the order of a constructor's arguments", MULTI_BACKEND)
    gates_with_sigmoid = Fact("the default gates of LSTM and GRU", since(2, 3) | tensorflow_since(2))
    resets_gru_after = Fact("the default reset of GRU", ~MULTI_BACKEND & since(2, 3) | tensorflow_since(2))
    keeps_old_recurrent_module = Fact("the default gates of keras.layers.recurrent", since(2, 5))
    tracks_sublayers = Fact("the weights of sublayers", ~MULTI_BACKEND | since(2, 3))
    tracks_containers = Fact("the weights in lists and dicts", ~MULTI_BACKEND)
    tracks_tensorflow_variables = Fact(
        "which variables are weights", ~KERAS_3 & (~MULTI_BACKEND | since(2, 3))
    )
    tracks_as_added = Fact("the order of sublayers", KERAS_3)
    lists_own_model_weights_last = Fact("the order of a subclassed model's weights", TF_KERAS)
    initializers_make_variables = Fact("what an initializer gives", KERAS_1)
    always_passes_mask = Fact("the mask that a custom layer is given", KERAS_1)
    names_masks_by_argument = Fact("the mask that a custom layer is given", KERAS_3)
    leaves_masks_of_unmasked_layers = Fact("the mask behind a custom layer", ~MULTI_BACKEND & since(2, 3))
    has_shape_objects = Fact("the type of a shape", TF_KERAS)
    has_tensorflows_version = Fact("TensorFlow's version", TF_KERAS & since(2, 6))
    builds_eagerly = Fact("what `build` computes of weights", ~MULTI_BACKEND & ~TENSORFLOW_1)
    saves_defaults_for_models = Fact("the saved arguments of a subclassed model", KERAS_3)
    builds_by_argument_names = Fact("the arguments of build", KERAS_3)
    forbids_slashes_in_names = Fact("the names in DenseNet", KERAS_3)
    pads_before_mobilenet = Fact("MobileNet's first padding", before(2, 4))
    pools_mobilenet_without_reshaping = Fact("MobileNet's top", since(2, 7))
    rescales_efficientnet = Fact("EfficientNet's scaling", since(2, 9))
    rescales_efficientnet_by_an_op = Fact("EfficientNet's scaling", before(2, 10))
    asks_cells_for_states = Fact("the first states of a custom cell", ~MULTI_BACKEND)

    predict_overrides_training = Fact("calls with training=True", KERAS_3 & before(3, 16))
    training_leaks_to_later_layers = Fact("the layers after a call with training=True", since(3, 16))
    attention_strips_input_masks = Fact("the masks of MultiHeadAttention's inputs", since(3, 8))
    resizes_like_jax = Fact("the rounding in resizing", JAX)
    has_symmetric_odd_windows = Fact("a spectrogram's window of odd length", TENSORFLOW)
    resizing_keeps_integers = Fact("Resizing of integers", since(3, 6))
    resizing_layer_casts_first = Fact("Resizing of integers", TENSORFLOW | before(3, 6))
    cannot_run_resizing = Fact("Resizing inside a model", TFJS)
    crops_by_sampling = Fact("the pixels that CenterCrop takes", TFJS)
    random_crop_resizes_first = Fact("RandomCrop at inference", before(2, 7))
    random_crop_cuts_without_resizing = Fact("RandomCrop at inference", since(3, 6) & before(3, 8))
    random_crop_is_inert = Fact("RandomCrop at inference", since(3, 8))

    averages_loss_over_kept_steps = Fact("the loss of a masked output", ~_WITH_LOSS_CLASSES | since(2, 10))
    takes_crossentropy_from_logits = Fact("the clipping in a cross-entropy", _WITH_LOSS_CLASSES & TENSORFLOW)
    remembers_logits = Fact("the cross-entropy after a softmax or sigmoid", TENSORFLOW & since(2, 4))
    focal_losses_recall_logits = Fact("a focal loss after a softmax or sigmoid", before(3))
    clips_sparse_probabilities_first = Fact("the sparse cross-entropy", TENSORFLOW)
    averages_activity_penalty = Fact("the activity penalty", TF_KERAS | since(3, 14))
    penalizes_attention_projections = Fact("the activity penalty of attention", KERAS_3)
    penalizes_frozen_weights = Fact("the penalty of frozen weights", before(3))
    penalizes_gates_as_kernels = Fact("the penalty of recurrent weights", since(1, 2) & before(2))
    lists_frozen_weights_last = Fact("the order of a layer's weights", ~KERAS_3)
    clips_by_global_norm = Fact("the meaning of clipnorm", MULTI_BACKEND)
    accuracy_follows_loss = Fact("the meaning of the metric 'accuracy'", MULTI_BACKEND | before(2, 3))
    lists_shapes_of_dicts = Fact("the form of a model's output_shape", KERAS_3)
    lists_metrics_by_output = Fact("the metrics of several outputs, and their order", KERAS_3)
    averages_cosine_loss = Fact("the cosine loss", before(2, 0, 9))
    turns_binary_hinge_labels = Fact("the labels of a hinge loss", _WITH_LOSS_CLASSES)
    guards_logarithms_twice = Fact("the clipping in a binary cross-entropy", KERAS_2 & _WITH_LOSS_CLASSES)

    @property
    def undoubted(self) -> Writer:
        """The same answers, for a fact that must be asked before it is known to matter."""
        return replace(self, on_doubt=None) if self.on_doubt and self.rivals else self

    def telling(self, on_doubt: Callable[[str, Release], object]) -> Writer:
        return replace(self, on_doubt=on_doubt)

    def may_be_among(self, releases: Releases) -> bool:
        """Whether it is one of these, for all that the file tells."""
        return self.is_guess or self.release in releases
