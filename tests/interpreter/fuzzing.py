"""Damaged bytecode and senseless programs, each of which must give a result or a refusal.

PYTHONPATH=tests python -m interpreter.fuzzing TARGET SECONDS [FIRST_SEED]
"""

import base64
import contextlib
import faulthandler
import itertools
import marshal
import random
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from functools import cache

from contexts import context_of
from recorded_bytecode import RECORDED, VERSIONS, X, function, marshalled

from kerasimport import KerasImportError, interpreter, ops
from kerasimport.errors import BadFileError, InternalError, ShapeError, UnsupportedError
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.interpreter.bytecode.marshalled import CodeObject, MisreadError, Reader
from kerasimport.interpreter.bytecode.opcodes import opcodes_of

# A grammar that knows no types. E is an expression, V a variable, A arguments and S a statement.
GRAMMAR = {
    "V": "a;b;c;x",
    "ATOM": "V;V;V;0;1;2;-1;4;47;2**70;0.5;1e308;True;None;...;'a';'%d{}';'float32';b'a';1j;[];();{};[1, 2];"
    "(3, 1);{'a': 1};{2};x.shape;x.shape[0];np.arange(4);np.ones((2, 2));np.float32(2);range(3);int;K;len",
    "E": "ATOM;ATOM;ATOM;(E OP E);(E OP E);(-E);(~E);(not E);(E)[E];(E)[E:E];(E)[::E];(E)[E, E];[E, E];"
    "(E, *E);{E: E};{E, *E};{**E};(E if E else E);BUILTIN(A);BUILTIN(A);(E).METHOD(A);V.METHOD(A);"
    "(E).MEMBER;(E)(A);TABLE(A);(lambda a, b=E: E);(lambda *a, c=E, **b: E)(A);[E for V in E];"
    "(E for V in E if E);{E: E for a, b in E};f'{V}{V!r}'",
    "A": ";E;E;E;E;E, E;E, E;E, E, E;*E;E, **E;E, start=E;E, axis=E",
    "S": "V = E;V = E;V = E;a, b = E;a, *b = E;V[E] = E;V[E:E] = E;V += E;V *= E;del V[E];E;if E: V = E;"
    "for V in E: V = E;for V in V: V[E] = E;for _ in range(999): V = E;if E: return E",
    "OP": "+;+;-;*;*;/;//;%;**;@;&;|;^;<<;>>;<;>=;==;!=;in;is;and;or",
    "BUILTIN": "abs;all;any;bool;dict;divmod;enumerate;filter;float;int;isinstance;len;list;map;max;min;pow;"
    "print;range;reduce;reversed;round;slice;sorted;str;sum;tuple;zip;ValueError",
    "METHOD": "append;extend;insert;pop;reverse;copy;index;get;keys;items;format;lower;startswith;as_list",
    "MEMBER": "shape;dtype;ndim;T;size;rank;max",
    "TABLE": "K.sum;K.exp;K.switch;tf.map_fn;np.array;tf.shape;keras.layers.Lambda;keras.layers.Activation",
}
context = cache(lambda: context_of("2.15.0"))


def damaged_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, other = rng.randrange(len(data)), rng.randrange(len(data))
        new = [rng.randrange(256)], [rng.randrange(6)], [rng.choice(b"()>:rRlgyicsuzN/\xa9\xe3\xff")]
        patch = rng.choice([*new, data[other : other + rng.randrange(12)]])
        data[place : place + rng.choice([len(patch)] * 4 + [0, 2])] = patch
    return bytes(data)


def damaged_instructions(rng, version, data):
    """Most changes of a byte end at the marshal reader. These keep the frame, and the opcodes valid."""
    codes = [Reader(data, version).read()]
    for code in codes:
        codes += [constant for constant in code.constants if isinstance(constant, CodeObject)]
    data, opcodes = bytearray(data), opcodes_of(version)
    for code in rng.choices(codes, k=rng.choice([1, 1, 2, 3])):
        starts, place = [], 0
        while place < len(code.bytecode):
            starts.append(code.offset + place)
            opcode = code.bytecode[place]
            place += 2 + 2 * opcodes[opcode][1] if version >= (3, 6) else 1 + 2 * (opcode >= 90)
        place, other = rng.choice(starts), rng.choice(starts)
        if rng.random() < 0.5:
            data[place + 1] = rng.choice([rng.randrange(5), rng.randrange(40), data[other + 1]])
        elif rng.random() < 0.5:
            data[place : place + 2], data[other : other + 2] = (
                data[other : other + 2],
                data[place : place + 2],
            )
        else:
            data[place] = rng.choice([data[other], rng.choice(list(opcodes))])
    return bytes(data)


def recorded(rng):
    version = rng.choice(VERSIONS)
    names = [name for name, case in RECORDED[version].items() if isinstance(case, dict)]
    return version, rng.choice(names), tuple(map(int, version.split(".")))


def damaged_function(rng):
    version, name, numbers = recorded(rng)
    data = marshalled(version, name)
    data = damaged_bytes(rng, data) if rng.random() < 0.1 else damaged_instructions(rng, numbers, data)
    return function(version, name, data)


def grown(rng, text, depth=0):
    def choose(symbol):
        name = "ATOM" if symbol[0] == "E" and rng.random() < depth / 2.5 else symbol[0]
        return grown(rng, rng.choice(GRAMMAR[name].split(";")), depth + (name == "E"))

    return re.sub(rf"\b({'|'.join(GRAMMAR)})\b", choose, text)


def compiled(lines):
    source = "\n    ".join(["def f(x):", "a, b, c = [1, x], {0: 2}, np.arange(3)", *lines, "return x"])
    code = compile(source, "/f.py", "exec").co_consts[0]
    return [base64.b64encode(marshal.dumps(code)).decode(), None, None]


def replayed(saved):
    read = interpreter.read_function(saved)
    interpreter.check(read, context(), {})
    interpreter.replay(read, context(), {}, [ops.constant(X)], {})


def reader(rng):
    version, name, numbers = recorded(rng)
    try:
        Reader(damaged_bytes(rng, marshalled(version, name)), numbers, repairing=rng.random() < 0.5).read()
    except MisreadError:
        raise BadFileError from None


def decoder(rng):
    replayed(damaged_function(rng))


def replay(rng):
    """A statement that passes stays, so that later ones meet its values."""
    lines = []
    for _ in range(7):
        with contextlib.suppress(UnsupportedError, BadFileError, ShapeError, AbandonedError):
            replayed(compiled(longer := [*lines, grown(rng, "S")]))
            lines = longer
    replayed(compiled([*lines, grown(rng, "return E")]))


def decompiler(rng):
    saved = damaged_function(rng) if rng.random() < 0.9 else compiled([grown(rng, "S") for _ in range(3)])
    try:
        interpreter.describe(interpreter.read_function(saved))
    except interpreter.UndecodedError as error:
        interpreter.describe_refused(error)
        raise


TARGETS = {target.__name__: target for target in (reader, decoder, replay, decompiler)}


def outcome(target, seed):
    try:
        with warnings.catch_warnings(action="ignore"):
            TARGETS[target](random.Random(seed))
    except InternalError:
        raise
    except (KerasImportError, AbandonedError):  # The latter stands for the refusal of an inner layer.
        return "refused"
    return "passed"


def main(target, seconds, first_seed=0):
    counts, start = Counter(), time.monotonic()
    for seed in itertools.takewhile(
        lambda _: time.monotonic() < start + seconds, itertools.count(first_seed)
    ):
        faulthandler.dump_traceback_later(120, exit=True)
        began = time.process_time()
        try:
            counts[outcome(target, seed)] += 1
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            counts[place := f"{type(error).__name__} at {last.filename}:{last.lineno}"] += 1
            if counts[place] == 1:
                print(f"seed {seed}:", traceback.format_exc(limit=-3), flush=True)
        if time.process_time() - began > 2:
            print(f"seed {seed} took over 2 s", flush=True)
    print(f"{counts.total()} runs in {seconds} s, of which {time.process_time():.0f} s on the CPU: {counts}")
    return bool(counts.keys() - {"passed", "refused"})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
