"""The one compiled parser of text, which OBJ, PLY and STL share.

It turns lines such as `keyword 1.5 -2e3` into a table of lines and one run of numbers.
"""

from typing import NamedTuple

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import ieee_helper, ieee_kernel

# What follows a keyword.
NUMBERS = 0
CORNERS = 1  # `v`, `v/t`, `v//n` or `v/t/n`: three numbers each, with 0 for an absent one
TEXT = 2

# The columns of the table of lines.
KIND, FIRST_VALUE, OFFSET, NUMBER = range(4)
UNKNOWN = -1

_LF, _CR, _TAB, _SPACE, _HASH, _BACKSLASH, _SLASH = b"\n\r\t #\\/"
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _N, _A, _I, _F = b"+-.09enaif"
_LOWER_CASE = 32
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_FULL_MANTISSA = 9 * 10**17  # one more digit could overflow 63 bits


class Grammar(NamedTuple):
    """A format's keywords. With none, every line is of kind 0 and holds only numbers."""

    keys: Array
    """uint64: each keyword's bytes, at most eight, in lower case."""
    modes: Array

    @classmethod
    def of(cls, modes: dict[str, int]) -> "Grammar":
        keys = [int.from_bytes(bytes(c | _LOWER_CASE for c in word.encode())) for word in modes]
        return cls(np.array(keys, np.uint64), np.array(list(modes.values()), np.int64))


@ieee_helper
def _byte(text: Array, at: int) -> int:
    return int(text[np.uint64(at)])  # unsigned, so that no code looks for a negative index


@ieee_helper
def _product_error(a: float, b: float) -> float:
    """Return what rounding takes from `a * b` (Dekker 1971)."""
    split = 2.0**27 + 1
    a_high = a * split - (a * split - a)
    b_high = b * split - (b * split - b)
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


@ieee_helper
def _scaled(mantissa: int, exponent: int) -> float:
    """Return mantissa × 10^exponent. Between 1e-6 and 1e16, a printed float64 comes back exact."""
    high = float(mantissa)
    if not -22 <= exponent <= 0:
        return float(high * 10.0 ** float(exponent)) if mantissa else 0.0
    power = float(_EXACT_POWERS[-exponent])
    quotient = high / power
    if mantissa <= 2**53:
        return quotient
    remainder = high - quotient * power - _product_error(quotient, power)
    return quotient + (remainder + float(mantissa - int(high))) / power


@ieee_helper
def _not_finite(text: Array, at: int) -> int:
    """Return where a word such as `nan(ind)`, `inf` or `#QNAN` ends, or -1 if it is none."""
    end = at
    while _byte(text, end) > _SPACE:
        end += 1
    if end - at < 3:
        return -1
    skip = int(_byte(text, at) == _HASH)
    a, b, c = text[at + skip] | 32, text[at + skip + 1] | 32, text[at + skip + 2] | 32
    is_nan = (a == _N and b == _A and c == _N) or (skip and b == _N and c == _A)
    is_infinite = a == _I and b == _N and (c == _F or skip)
    return end if is_nan or is_infinite else -1


@ieee_helper
def _number(text: Array, at: int) -> tuple[float, int]:
    """Return the number at `at` and where it ends, which is -1 if there is none."""
    sign = -1.0 if _byte(text, at) == _MINUS else 1.0
    if sign < 0 or _byte(text, at) == _PLUS:
        at += 1
    mantissa = exponent = digits = fraction = 0
    while True:
        byte = _byte(text, at)
        if _ZERO <= byte <= _NINE:
            digits += 1
            if mantissa < _FULL_MANTISSA:
                mantissa = mantissa * 10 + (byte - _ZERO)
                exponent -= fraction
            else:
                exponent += 1 - fraction
        elif byte == _POINT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if digits == 0 or (byte == _HASH and fraction):
        end = _not_finite(text, at)
        if digits == 0 or end >= 0:
            return np.nan, end
    if byte | _LOWER_CASE == _E:
        direction = -1 if _byte(text, at + 1) == _MINUS else 1
        at += 2 if direction < 0 or _byte(text, at + 1) == _PLUS else 1
        if not _ZERO <= _byte(text, at) <= _NINE:
            return 0.0, -1
        power = 0
        while _ZERO <= _byte(text, at) <= _NINE:
            power = min(power * 10 + (_byte(text, at) - _ZERO), 10**8)
            at += 1
        exponent += direction * power
    return sign * (_scaled(mantissa, exponent) if exponent else float(mantissa)), at


@ieee_helper
def _keyword(text: Array, at: int, keys: Array) -> tuple[int, int]:
    """Return the kind of the word at `at`, and where it ends."""
    key, end = np.uint64(0), at
    while _byte(text, end) > _SPACE:
        key = key << np.uint64(8) | np.uint64(_byte(text, end) | _LOWER_CASE)
        end += 1
    for kind in range(len(keys)):
        if keys[kind] == key and end - at <= 8:
            return kind, end
    return UNKNOWN, end


@ieee_helper
def _next_word(text: Array, at: int) -> tuple[int, int]:
    """Skip blanks and continued line ends. Return the new place and the line ends passed.

    Stops on the last byte of the text at the latest, with -1 if the line goes on beyond it.
    """
    passed = 0
    while True:
        while _byte(text, at) == _SPACE or _byte(text, at) == _TAB:
            at += 1
        if _byte(text, at) != _BACKSLASH:
            return at, passed
        end = at + 1
        while _byte(text, end) == _SPACE or _byte(text, end) == _TAB:
            end += 1
        if _byte(text, end) != _LF and _byte(text, end) != _CR:
            return at, passed
        at = _next_line(text, end)
        if at == len(text):
            return at - 1, -1
        passed += 1


@ieee_helper
def _next_line(text: Array, at: int) -> int:
    """Return where the next line starts. Lines end in LF, CR LF or CR."""
    while _byte(text, at) != _LF and _byte(text, at) != _CR:
        at += 1
    is_pair = _byte(text, at) == _CR and at + 1 < len(text) and _byte(text, at + 1) == _LF
    return at + 1 + is_pair


@ieee_kernel
def scan(
    text: Array, grammar: Grammar, line_number: int, lines: Array, values: Array
) -> tuple[int, int, int, int]:
    """Fill `lines` and `values` from `text`, which must end with a line end.

    Blank lines get no row, nor do `#` comments, unless they start with one of the keywords. A row
    after the last one holds the count of values.
    `lines` needs a row for every two bytes, and `values` three places for every two.

    Returns:
        The rows filled, the bytes used, the next line's number, and the offset of a word that
        should have been a number, or -1.
    """
    at = row = count = 0
    keys, modes = grammar
    while at < len(text):
        start, first_value, first_number = at, count, line_number
        kind, mode, is_first = 0, NUMBERS, True
        while True:
            at, passed = _next_word(text, at)
            if passed < 0:
                lines[row, FIRST_VALUE] = first_value
                return row, start, first_number, -1
            line_number += passed
            word, byte = at, _byte(text, at)
            if byte in (_LF, _CR):
                break
            if byte == _HASH and not (is_first and _keyword(text, at, keys)[0] != UNKNOWN):
                break
            if is_first and len(keys):
                kind, at = _keyword(text, at, keys)
                mode = TEXT if kind == UNKNOWN else modes[kind]
            elif mode == TEXT:
                at += 1
                while _byte(text, at) > _SPACE:
                    at += 1
            else:
                values[count], at = _number(text, at)
                count += 1
                if mode == CORNERS:
                    for _ in range(2):
                        values[count] = 0
                        if at >= 0 and _byte(text, at) == _SLASH:
                            at += 1
                            if _byte(text, at) > _SPACE and _byte(text, at) != _SLASH:
                                values[count], at = _number(text, at)
                        count += 1
                if at < 0 or not (
                    _byte(text, at) <= _SPACE or _byte(text, at) in (_HASH, _BACKSLASH)
                ):
                    return row, start, line_number, word
            is_first = False
        if not is_first:
            lines[row, KIND], lines[row, FIRST_VALUE] = kind, first_value
            lines[row, OFFSET], lines[row, NUMBER] = start, first_number
            row += 1
        at = _next_line(text, at)
        line_number += 1
    lines[row, FIRST_VALUE] = count
    return row, at, line_number, -1
