"""What each of Python's instructions means in the terms of a Program. Jumps still name byte offsets here."""

from collections.abc import Callable

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.bytecode.marshalled import CodeObject, MisreadError
from kerasimport.interpreter.program import NOTHING, CallShape, Version
from kerasimport.interpreter.program import Instruction as Op

_SYMBOLS = {
    "ADD": "+", "AND": "&", "FLOOR_DIVIDE": "//", "LSHIFT": "<<", "MATRIX_MULTIPLY": "@", "MULTIPLY": "*",
    "MODULO": "%", "OR": "|", "POWER": "**", "RSHIFT": ">>", "SUBTRACT": "-", "TRUE_DIVIDE": "/", "XOR": "^",
}  # fmt: skip
_ITEM = Op("binary", "[]")
_BINARY_OPS = [*(Op(op, symbol) for op in ("binary", "in_place") for symbol in _SYMBOLS.values()), _ITEM]
_COMPARISONS = ("<", "<=", "==", "!=", ">", ">=", "in", "not in", "is", "is not")
_OUTCOME_BITS = (2, 10, 8, 7, 4, 12)  # From 3.12, a comparison's argument also says when it holds.
_FUNCTION_PARTS = {16: "annotations", 8: "closure", 4: "annotations", 2: "keyword_defaults", 1: "defaults"}

_NONE, _SPARE, _POP, _SWAP = Op("constant"), Op("constant", NOTHING), Op("pop"), Op("swap", None, 2)
_SLICE, _TO_TUPLE, _RAISE = Op("build", "slice", 2), Op("concatenate", "tuple", 1), Op("raise")
_PYTHON2_BOUNDS: tuple[list[Op], ...] = ([_NONE, _NONE], [_NONE], [_NONE, _SWAP], [])
_SLICE_USES = {"SLICE": _ITEM, "STORE_SLICE": Op("store_item"), "DELETE_SLICE": Op("delete_item")}
_IDLE = "NOP RESUME PRECALL NOT_TAKEN COPY_FREE_VARS GEN_START END_FOR PRINT_NEWLINE"


def _rotation(depth: int) -> list[Op]:
    return [Op("swap", None, place) for place in range(min(depth, 256), 1, -1)]


# The instructions that mean the same whatever their argument.
_FIXED: dict[str, list[Op]] = {
    **{name: [] for name in _IDLE.split()},
    **{f"BINARY_{name}": [Op("binary", symbol)] for name, symbol in (_SYMBOLS | {"DIVIDE": "/2"}).items()},
    **{f"INPLACE_{name}": [Op("in_place", symbol)] for name, symbol in (_SYMBOLS | {"DIVIDE": "/2"}).items()},
    **{
        f"{name}+{number}": [*bounds, _SLICE, use]
        for name, use in _SLICE_USES.items()
        for number, bounds in enumerate(_PYTHON2_BOUNDS)
    },
    **{name: [_POP] for name in ("POP_TOP", "POP_ITER", "PRINT_ITEM")},
    "BINARY_SUBSCR": [_ITEM],
    "BINARY_SLICE": [_SLICE, _ITEM],
    "STORE_SLICE": [_SLICE, Op("store_item")],
    "STORE_SUBSCR": [Op("store_item")],
    "DELETE_SUBSCR": [Op("delete_item")],
    "STORE_MAP": [_SWAP, Op("collect", "item", 1)],
    "UNARY_NEGATIVE": [Op("unary", "neg")],
    "UNARY_POSITIVE": [Op("unary", "pos")],
    "UNARY_INVERT": [Op("unary", "~")],
    "UNARY_NOT": [Op("unary", "not")],
    "TO_BOOL": [Op("unary", "bool")],
    "ROT_TWO": _rotation(2),
    "ROT_THREE": _rotation(3),
    "ROT_FOUR": _rotation(4),
    "DUP_TOP": [Op("copy", None, 1)],
    "DUP_TOP_TWO": [Op("copy", None, 2)] * 2,
    "PUSH_NULL": [_SPARE],
    "LIST_TO_TUPLE": [_TO_TUPLE],
    "GET_ITER": [Op("iterate")],
    "BREAK_LOOP": [Op("break")],
    "POP_BLOCK": [Op("leave_loop")],
    "RETURN_VALUE": [Op("return")],
    "RETURN_GENERATOR": [_NONE],
    "YIELD_VALUE": [Op("yield")],
    "RERAISE": [_RAISE],
    "LOAD_ASSERTION_ERROR": [Op("global", "AssertionError")],
    "FORMAT_SIMPLE": [Op("build", "text", 1)],
    "FORMAT_WITH_SPEC": [Op("build", "styled text", 2)],
    "CONVERT_VALUE": [Op("build", "styled text", 1)],
}
_INTRINSICS = {3: [_RAISE], 5: [Op("unary", "pos")], 6: [_TO_TUPLE]}
_ON_VARIABLES = {
    **dict.fromkeys(["LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"], "load"),
    "LOAD_FAST_AND_CLEAR": "take",
    "STORE_FAST": "store",
    "DELETE_FAST": "delete",
    "MAKE_CELL": "make_cell",
}
_ON_TWO_VARIABLES = {
    **dict.fromkeys(["LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"], ("load", "load")),
    "STORE_FAST_LOAD_FAST": ("store", "load"),
    "STORE_FAST_STORE_FAST": ("store", "store"),
}
_ON_CELLS = {"LOAD_CLOSURE": "load", "LOAD_DEREF": "load_cell", "STORE_DEREF": "store_cell"}
_COLLECTIONS = {kind.upper(): kind for kind in ("tuple", "list", "set", "slice")}
_COLLECTIONS |= {"MAP": "dict", "STRING": "text"}
_COLLECTORS = {
    **dict.fromkeys(["LIST_APPEND", "SET_ADD"], "one"),
    **dict.fromkeys(["LIST_EXTEND", "SET_UPDATE", "DICT_UPDATE", "DICT_MERGE"], "all"),
}


class Translator:
    """Translates the instructions of one code object, in their order. A bad index raises IndexError."""

    def __init__(self, code: CodeObject, version: Version, constant: Callable[[object], object]) -> None:
        self.code, self.version, self.constant = code, version, constant
        self._shared = [*code.cells, *range(len(code.variables) - code.free, len(code.variables))]
        self._has_names = False  # Whether KW_NAMES has announced the next call's keywords.
        self._in_shortcut = False
        self._previous = ""

    def prologue(self) -> list[Op]:
        return [Op("make_cell", slot) for slot in self.code.cells] if self.version < (3, 11) else []

    def translate(self, name: str, arg: int, end: int) -> list[Op]:
        previous, self._previous = self._previous, name
        if previous == "END_FOR" and self.version >= (3, 13):
            return []  # It drops the iterator, which `next` has done.
        if self._in_shortcut or (name == "LOAD_COMMON_CONSTANT" and arg >= 2):
            return self._pass_shortcut(name, arg, end)
        if name in _FIXED:
            return _FIXED[name]
        if "JUMP" in name or name in ("FOR_ITER", "SETUP_LOOP"):
            return self._jump(name, arg, end)
        for family in (self._variable, self._operator, self._collection, self._call):
            if (ops := family(name, arg)) is not None:
                return ops
        raise UnsupportedError(f"its function uses the instruction {name}, which is not supported")

    def _pass_shortcut(self, name: str, arg: int, end: int) -> list[Op]:
        """3.14 inlines `any`, `all` and `tuple` if the global is the builtin. The plain call follows."""
        self._in_shortcut = name != "POP_JUMP_IF_FALSE"
        if name not in ("LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE"):
            raise MisreadError
        return [] if self._in_shortcut else [_POP, Op("jump", end + 2 * arg)]

    def _jump(self, name: str, arg: int, end: int) -> list[Op]:
        distance = arg * (2 if self.version >= (3, 10) else 1)
        if self.version < (3, 11) and name not in ("JUMP_FORWARD", "FOR_ITER", "SETUP_LOOP"):
            target = distance
        else:
            target = end - distance if "BACKWARD" in name else end + distance
        if name in ("FOR_ITER", "SETUP_LOOP"):
            return [Op("next" if name == "FOR_ITER" else "enter_loop", target)]
        match name.partition("_IF_")[2]:
            case "":
                return [Op("jump", target)]
            case "NONE" | "NOT_NONE" as test:
                return [_NONE, Op("binary", "is"), Op("jump_if" if test == "NONE" else "jump_unless", target)]
            case "TRUE" | "FALSE" as test:
                return [Op("jump_if" if test == "TRUE" else "jump_unless", target)]
            case "TRUE_OR_POP" | "FALSE_OR_POP" as test:
                return [Op("copy", None, 1), Op("jump_if" if "TRUE" in test else "jump_unless", target), _POP]
        raise MisreadError

    def _variable(self, name: str, arg: int) -> list[Op] | None:
        code, slots = self.code, range(len(self.code.variables))
        if name in _ON_VARIABLES:
            return [Op(_ON_VARIABLES[name], slots[arg])]
        if name in _ON_TWO_VARIABLES:
            pairs = zip(_ON_TWO_VARIABLES[name], divmod(arg, 16), strict=True)
            return [Op(op, slots[slot]) for op, slot in pairs]
        if name in _ON_CELLS:
            return [Op(_ON_CELLS[name], slots[arg] if self.version >= (3, 11) else self._shared[arg])]
        match name:
            case "LOAD_CONST" | "RETURN_CONST" | "KW_NAMES":
                self._has_names |= name == "KW_NAMES"
                load = Op("constant", self.constant(code.constants[arg]))
                return [load, Op("return")] if name == "RETURN_CONST" else [load]
            case "LOAD_SMALL_INT":
                return [Op("constant", arg)]
            case "LOAD_COMMON_CONSTANT":
                return [Op("global", ("AssertionError", "NotImplementedError")[arg])]
            case "LOAD_GLOBAL" | "LOAD_ATTR":
                op, since = ("global", (3, 11)) if name == "LOAD_GLOBAL" else ("attribute", (3, 12))
                index, spare = divmod(arg, 2) if self.version >= since else (arg, 0)
                ops = [Op(op, code.names[index]), *[_SPARE] * spare]
                # Up to 3.12 a global's spare slot comes first, and attributes may follow.
                return ops[::-1] if op == "global" and self.version < (3, 13) else ops
            case "LOAD_METHOD":
                return [Op("attribute", code.names[arg]), *[_SPARE] * (self.version >= (3, 11))]
            case "IMPORT_NAME" | "IMPORT_FROM":
                return [Op("import" if name == "IMPORT_NAME" else "import_from", code.names[arg])]
        return None

    def _operator(self, name: str, arg: int) -> list[Op] | None:
        match name:
            case "BINARY_OP":
                return [_BINARY_OPS[arg]]
            case "COMPARE_OP" if self.version >= (3, 12):
                which = arg >> (4 if self.version == (3, 12) else 5)
                if arg & 15 != _OUTCOME_BITS[which]:
                    raise MisreadError
                to_bool = self.version >= (3, 13) and bool(arg & 16)
                return [Op("binary", _COMPARISONS[which]), *[Op("unary", "bool")] * to_bool]
            case "COMPARE_OP":
                return [Op("binary", _COMPARISONS[: 6 if self.version >= (3, 9) else None][arg])]
            case "CONTAINS_OP" | "IS_OP":
                return [Op("binary", (("is", "is not") if name == "IS_OP" else ("in", "not in"))[arg])]
            case "CALL_INTRINSIC_1":
                return _INTRINSICS.get(arg)
            case "COPY" | "SWAP" | "DUP_TOPX" | "ROT_N" if not 0 < arg < 256:
                raise MisreadError
            case "COPY" | "SWAP":
                return [Op(name.lower(), None, arg)]
            case "DUP_TOPX":
                return [Op("copy", None, arg)] * arg
            case "ROT_N":
                return _rotation(arg)
            case "RAISE_VARARGS":
                return [Op("raise", None, arg)]
        return None

    def _collection(self, name: str, arg: int) -> list[Op] | None:
        if name in _COLLECTORS:
            return [Op("collect", _COLLECTORS[name], arg)]
        match name.split("_"):
            case ["BUILD", "MAP"]:
                # Up to 3.4 the argument is a hint, and STORE_MAP fills the dict.
                return [Op("build", "dict", 2 * arg if self.version >= (3, 5) else 0)]
            case ["BUILD", kind] if kind in _COLLECTIONS:
                return [Op("build", _COLLECTIONS[kind], arg)]
            case ["BUILD", "CONST", "KEY", "MAP"]:
                return [Op("build", "keyed dict", arg + 1)]
            case ["BUILD", kind, "UNPACK", *with_call]:
                count = arg & 255 if with_call and self.version == (3, 5) else arg
                return [Op("concatenate", _COLLECTIONS[kind], count)]
            case ["MAP", "ADD"]:
                return [*[_SWAP] * (self.version < (3, 8)), Op("collect", "item", arg)]
            case ["UNPACK", "SEQUENCE"]:
                return [Op("unpack", None, arg)]
            case ["UNPACK", "EX"]:
                return [Op("unpack", arg & 255, (arg & 255) + 1 + (arg >> 8))]
            case ["FORMAT", "VALUE"]:
                return [Op("build", "styled text" if arg else "text", 1 + bool(arg & 4))]
        return None

    def _call(self, name: str, arg: int) -> list[Op] | None:
        match name:
            case _ if name.startswith("CALL_FUNCTION") and self.version < (3, 6):
                shape = CallShape(1 + (arg & 255), arg >> 8, star="_VAR" in name, double_star="_KW" in name)
                shape = shape._replace(star_first=self.version == (3, 5) and shape.star and shape.pairs > 0)
            case "CALL_FUNCTION" | "CALL_METHOD" | "CALL_FUNCTION_KW":
                shape = CallShape(1 + arg, names=name == "CALL_FUNCTION_KW")
            case "CALL" | "CALL_KW":
                shape, self._has_names = CallShape(2 + arg, names=self._has_names or name == "CALL_KW"), False
            case "CALL_FUNCTION_EX":
                keywords = bool(arg & 1) or self.version >= (3, 14)
                shape = CallShape(1 + (self.version >= (3, 11)), star=True, double_star=keywords)
            case "MAKE_FUNCTION" | "MAKE_CLOSURE":
                qualified_name = [_POP] * ((3, 0) <= self.version < (3, 11))
                return [*qualified_name, Op("function"), *self._function_parts(name, arg)]
            case "SET_FUNCTION_ATTRIBUTE" if arg in _FUNCTION_PARTS:
                return [Op("attach", _FUNCTION_PARTS[arg], 1)]
            case _:
                return None
        return [Op("call", shape)]

    def _function_parts(self, name: str, arg: int) -> list[Op]:
        if self.version >= (3, 13):
            return []
        if self.version >= (3, 6):
            return [Op("attach", part, 1) for bit, part in _FUNCTION_PARTS.items() if arg & bit]
        counts = {
            "closure": int(name == "MAKE_CLOSURE"),
            "annotations": arg >> 16,
            "loose_keyword_defaults": 2 * (arg >> 8 & 255),
            "loose_defaults": arg & 255,
        }
        return [Op("attach", part, count) for part, count in counts.items() if count]
