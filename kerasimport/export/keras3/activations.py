"""What Keras 3 takes as a layer's activation: a name, or else a layer."""

from kerasimport.export.keras3.pieces import entry
from kerasimport.importer.activations import activation_of
from kerasimport.ir.primitives import Activation
from kerasimport.spec.entries import Saved
from kerasimport.spec.writer import Writer

_NAMES = frozenset(
    """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu linear
    log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign
    sparse_plus sparse_sigmoid sparsemax squareplus swish tanh tanh_shrink""".split()  # noqa: SIM905
)
_SIXTH = 1 / 6
OLD_HARD_SIGMOID = Activation("hard_sigmoid", 0.2, 0.5)


def activation_setting(saved: object, writer: Writer, dtype: str) -> str | Saved | None:
    """For an activation that is saved as a function, if Keras 3 has one of that name."""
    if not isinstance(saved, str | dict | None) or not (function := activation_of(saved)):
        return None
    name = function.plain_name.removesuffix("_v2").removesuffix("_f32")
    if name == "hard_sigmoid" and not writer.hard_sigmoid_spans_six:
        return spell_activation(OLD_HARD_SIGMOID, dtype)
    return name if name in _NAMES else None


def spell_activation(op: Activation, dtype: str) -> str | Saved | None:
    def layer(class_name: str, name: str, **config: object) -> Saved:
        return entry(class_name, {"name": name, "trainable": True, "dtype": dtype, **config})

    match op:
        case Activation("hard_sigmoid", slope, middle) if (slope, middle) != (_SIXTH, 0.5):
            # Scaled weights would do too, but would change the gradients and the penalties.
            steeper = layer(
                "Rescaling", "slope", scale=round(slope * 6, 12), offset=round(middle * 6.0 - 3, 12)
            )
            steps = [steeper, layer("Activation", "clip", activation="hard_sigmoid")]
            return entry("Pipeline", {"name": "old_hard_sigmoid", "layers": steps})
        case Activation("leaky_relu", slope) if slope >= 0:
            return layer("LeakyReLU", "leaky_relu", negative_slope=slope)
        case Activation("elu", scale) if scale != 1:
            return layer("ELU", "elu", alpha=scale)
        case Activation("clip", 0, cap):
            return layer("ReLU", "capped_relu", max_value=cap)
        case Activation("clip", -1, 1):
            return "hard_tanh"
        case Activation("leaky_relu"):
            return None
    return op.function if op.function in _NAMES else None
