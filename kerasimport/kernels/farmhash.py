"""FarmHash's 64-bit fingerprint, by which TensorFlow puts strings into bins.

The bindings on PyPI lack wheels for some platforms and Pythons, and would make users compile.
"""

import struct

_BITS = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_JOINING_FACTOR = 0xC6A4A7935BD1E995


def fingerprint(data: bytes) -> int:
    size = len(data)
    factor = _K2 + size * 2
    if size > 64:
        return _long_fingerprint(data)
    if size > 16:
        return _medium_fingerprint(data, factor)
    if size >= 8:
        first, last = _words(data, 0, 1)[0] + _K2, _words(data, size - 8, 1)[0]
        return _mix(_rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor, factor)
    if size >= 4:
        first, last = int.from_bytes(data[:4], "little"), int.from_bytes(data[-4:], "little")
        return _mix(size + (first << 3), last, factor)
    if size:
        front, back = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return _fold(front * _K2 ^ back * _K0) * _K2 & _BITS
    return _K2


def join_fingerprints(first: int, second: int) -> int:
    """TensorFlow's `FingerprintCat64`."""
    joined = first ^ _JOINING_FACTOR ^ _fold(second * _JOINING_FACTOR) * _JOINING_FACTOR
    return _fold(_fold(joined * _JOINING_FACTOR) * _JOINING_FACTOR)


def _medium_fingerprint(data: bytes, factor: int) -> int:
    size = len(data)
    (a, b), (d, c) = _words(data, 0, 2), _words(data, size - 16, 2)
    a, c, d = a * (_K1 if size <= 32 else _K2), c * factor, d * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _mix(y, a + _rotate(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    (e, f), (g, h) = _words(data, 16, 2), _words(data, size - 32, 2)
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _long_fingerprint(data: bytes) -> int:
    """Blocks of 64 bytes, of which the last overlaps the one before."""
    size, seed = len(data), 81
    y = seed * _K1 + 113
    x, z = seed * _K2 + _words(data, 0, 1)[0], _fold(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for start in [*range(0, (size - 1) // 64 * 64, 64), None]:
        if start is None:
            start, factor, weight = size - 64, _K1 + ((z & 0xFF) << 1), 9
            v = (v[0] + w[0] + (size - 1) % 64, v[1])
            w = (w[0] + (size - 1) % 64 + v[0], w[1])
        block = _words(data, start, 8)
        x = (_rotate(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight) & _BITS
        y = _rotate(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = _rotate(z + w[0], 33) * factor
        v, w = _absorb(block[:4], v[1] * factor, x + w[0]), _absorb(block[4:], z + w[1], y + block[2])
        x, z = z, x
    return _mix(_mix(v[0], w[0], factor) + _fold(y) * _K0 + z, _mix(v[1], w[1], factor) + x, factor)


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    start = a + words[0]
    total = start + words[1] + words[2]
    return total + words[3] & _BITS, _rotate(b + start + words[3], 21) + _rotate(total, 44) + start & _BITS


def _mix(u: int, v: int, factor: int) -> int:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & _BITS


def _fold(value: int) -> int:
    value &= _BITS
    return value ^ value >> 47


def _rotate(value: int, shift: int) -> int:
    value &= _BITS
    return (value >> shift | value << 64 - shift) & _BITS


def _words(data: bytes, start: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"<{count}Q", data, start)
