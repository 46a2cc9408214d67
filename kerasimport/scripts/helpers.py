"""The small helpers of Keras and TensorFlow: global settings, decorators, and nested structures."""

from functools import partial

from kerasimport.dialects.values import EPSILON
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import Class, Instance, Native
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.scripts.objects import KerasObject, Record
from kerasimport.scripts.paths import Offers

_FORMATS = {"th": "channels_first", "tf": "channels_last"}
# They give their first argument, do nothing that matters, or make a decorator that changes nothing.
_SAME = """shape_type_conversion default serialize_keras_object serialize Policy DTypePolicy constant_value
    keras.{regularizers,constraints}.{get,deserialize} tensorflow.autograph.experimental.do_not_convert
    tensorflow.{recompute_grad,Dimension} tensorflow.{compat,framework.tensor_shape}.dimension_value"""
_IDLE = """clear_session set_session set_random_seed name_scope plot_model
    tensorflow.{name_scope,variable_scope,init_scope,device,print,control_dependencies,TensorSpec}"""
_DECORATORS = "keras_export generate_legacy_interface"
_NEST = "{tensorflow.nest,tensorflow.util.nest,keras.tree}"


def _same(value: object, *_: object, **__: object) -> object:
    return value


class Helpers:
    def __init__(self, machine: SourceReplay, record: Record) -> None:
        self._machine, self._python, self._record = machine, machine.python, record
        self._regularizer = Class("Regularizer")

    def offers(self) -> Offers:
        python, machine, defaults = self._python, self._machine, self._record.defaults
        return {
            _SAME: _same,
            _IDLE: lambda *_, **__: None,
            _DECORATORS: lambda *_, **__: Native(_same),
            "tensorflow.function": lambda func=None, *_, **__: Native(_same) if func is None else func,
            "{tensorflow,keras.ops}.custom_gradient": lambda f: Native(
                lambda *args, **kwargs: python.operate("[]", machine.call(f, *args, **kwargs), 0)
            ),
            "InputSpec": lambda **named: Instance(
                Class("InputSpec"), dict.fromkeys(["shape", "ndim"]) | named
            ),
            "{normalize,standardize}_data_format": lambda value: value or defaults["data_format"],
            "normalize_padding": lambda value: value.lower() if isinstance(value, str) else value,
            "normalize_tuple": self._tuple,
            "conv_output_length": self._output_length,
            "to_list": lambda x, allow_tuple=False: (
                list(x) if type(x) in (list, allow_tuple and tuple) else [x]
            ),
            "image_data_format": self._data_format,
            "image_dim_ordering": lambda: "th" if self._data_format() == "channels_first" else "tf",
            "set_image_data_format": partial(self._set_default, "data_format"),
            "set_image_dim_ordering": lambda order: self._set_default(
                "data_format", _FORMATS.get(python.text(order))
            ),
            "set_learning_phase": partial(self._set_default, "learning_phase"),
            "set_epsilon": partial(self._set_default, "epsilon"),
            "epsilon": lambda: defaults.get("epsilon", EPSILON),
            "unpack_x_y_sample_weight": lambda data: (
                *(data if isinstance(data, tuple) else [data]),
                None,
                None,
            )[:3],
            "set_floatx": self._set_floatx,
            "set_global_policy set_policy set_dtype_policy": partial(self._set_default, "dtype"),
            "keras.regularizers.{l1,L1}": lambda l1=0.01, **old: self._penalty(old.get("l", l1), 0.0),
            "keras.regularizers.{l2,L2}": lambda l2=0.01, **old: self._penalty(0.0, old.get("l", l2)),
            "keras.regularizers.l1_l2": lambda l1=0.01, l2=0.01: self._penalty(l1, l2),
            "keras.regularizers.L1L2": lambda l1=0.0, l2=0.0: self._penalty(l1, l2),
            "is_keras_tensor {tensorflow,keras.ops}.is_tensor": self._is_tensor,
            "is_sparse": lambda x: False,
            f"{_NEST}.flatten": self._flat,
            f"{_NEST}.is_{{nested,sequence}}": lambda x: isinstance(
                self._is_tensor(x) or x, list | tuple | dict
            ),
            f"{_NEST}.map_structure": self._mapped,
            f"{_NEST}.pack_sequence_as": self._packed,
        }

    def _set_default(self, key: str, value: object) -> None:
        self._python.heap.write(self._record.defaults, key, value)

    def _set_floatx(self, dtype: object) -> None:
        self._set_default("floatx", dtype)
        self._set_default("dtype", dtype)

    def _data_format(self) -> object:
        self._record.mentions.add("image_data_format")
        return self._record.defaults["data_format"]

    def _tuple(self, value: object, count: object, name: object = None, allow_zero: object = False) -> object:
        if isinstance(value, list | tuple):
            return tuple(value)
        return (self._python.whole(value, "a size"),) * min(self._python.whole(count, "a rank"), 32)

    def _output_length(
        self, input_length: object, filter_size: object, padding: object, stride: object, dilation: object = 1
    ) -> object:
        if input_length is None:
            return None
        operate, whole = self._python.operate, partial(self._python.whole, purpose="a window's size")
        reach = (whole(filter_size) - 1) * whole(dilation)
        change = {"valid": -reach, "full": reach}.get(self._python.text(padding), 0)
        return operate("//", operate("+", input_length, change + whole(stride) - 1), stride)

    def _penalty(self, l1: object, l2: object) -> Instance:
        is_known = isinstance(l1, int | float) and isinstance(l2, int | float)
        return Instance(
            self._regularizer,
            {"saved": {"class_name": "L1L2", "config": {"l1": l1, "l2": l2}}} if is_known else {},
        )

    def _is_tensor(self, x: object) -> bool:
        if isinstance(x, Unknown):
            raise self._python.misuse(x)
        return self._machine.is_tensor(x) and not isinstance(x, KerasObject)

    def _flat(self, structure: object) -> list[object]:
        self._python.budget.weigh(structure)
        self._is_tensor(structure)
        if isinstance(structure, dict):
            structure = [structure[key] for key in sorted(structure, key=str)]
        return (
            [x for each in structure for x in self._flat(each)]
            if isinstance(structure, list | tuple)
            else [structure]
        )

    def _packed(self, structure: object, flat_sequence: object) -> object:
        items = iter(self._python.items(flat_sequence))

        def pack(each: object) -> object:
            if isinstance(each, dict):
                packed = {key: pack(each[key]) for key in sorted(each, key=str)}
                return {key: packed[key] for key in each}
            return (
                type(each)(map(pack, each))
                if type(each) in (list, tuple) and isinstance(each, list | tuple)
                else next(items, None)
            )

        self._python.budget.weigh(structure)
        return pack(structure)

    def _mapped(self, function: object, first: object, *others: object) -> object:
        rows = zip(*map(self._flat, (first, *others)), strict=False)
        return self._packed(first, [self._machine.call(function, *row) for row in rows])
