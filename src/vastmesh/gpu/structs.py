"""WGSL for NumPy record types, so that each layout is written once."""

import math
from collections.abc import Callable
from struct import Struct
from typing import Any

import numpy as np

DType = np.dtype[Any]

_SCALARS = {"f": "f32", "u": "u32", "i": "i32"}


def aligned_dtype(*fields: tuple[str, str] | tuple[str, str, int | tuple[int, int]]) -> DType:
    """Return a record type whose offsets follow WGSL's rules, for use as a buffer's struct."""
    names, formats, offsets, end = [], [], [], 0
    for name, *spec in fields:
        field = np.dtype((spec[0], spec[1]) if len(spec) > 1 else spec[0])  # type: ignore[arg-type]
        alignment = {(): 4, (2,): 8}.get(field.shape, 16)
        names.append(name)
        formats.append(field)
        offsets.append(-(-end // alignment) * alignment)
        end = offsets[-1] + field.itemsize
    size = -(-end // 16) * 16
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def packer(dtype: DType) -> Callable[..., bytes]:
    """Return a function from some fields' values, by name, to a record with zeros in the others.

    A value is a number, a flat sequence or bytes. NumPy would take several times as long.
    """
    fields = {
        name: (Struct(f"{math.prod(kind.shape)}{kind.base.char}").pack_into, offset, kind.shape)
        for name, kind, offset in _fields(dtype)
    }

    def pack(**values: Any) -> bytes:
        record = bytearray(dtype.itemsize)
        for name, value in values.items():
            pack_into, offset, shape = fields[name]
            if not shape:
                pack_into(record, offset, value)
            elif isinstance(value, bytes):
                record[offset : offset + len(value)] = value
            else:
                pack_into(record, offset, *value)
        return bytes(record)

    return pack


def struct(name: str, dtype: DType) -> str:
    """Return the struct of a record type. A (3, 4) field's rows become a mat3x4's columns."""
    members = [f"    {field}: {_type(kind)}," for field, kind, _ in _fields(dtype)]
    return "\n".join([f"struct {name} {{", *members, "}"])


def record_loader(name: str, dtype: DType, words: str) -> str:
    """Return a struct, and `load_<name>(word)`, which reads it packed from the function `words`.

    Arrays longer than a vector are left in memory; `<name>_<field>` is their offset in words.
    """
    lines = [f"const {name}_WORDS = {dtype.itemsize // 4}u;"]
    loaded, values = [], []
    for field, kind, offset in _fields(dtype):
        if len(kind.shape) == 1 and kind.shape[0] > 4:
            lines.append(f"const {name}_{field} = {offset // 4}u;")
        else:
            loaded.append((field, kind))
            values.append(_load(kind, offset, lambda word: f"{words}(word + {word}u)"))
    lines.append(struct(name, np.dtype(loaded)))
    lines.append(f"fn load_{name}(word: u32) -> {name} {{ return {name}({', '.join(values)}); }}")
    return "\n".join(lines)


def array_fields(dtype: DType) -> list[str]:
    """Return the names of the fields that are arrays in WGSL."""
    return [name for name, kind, _ in _fields(dtype) if _type(kind).startswith("array")]


def _fields(dtype: DType) -> list[tuple[str, DType, int]]:
    return [(name, field[0], field[1]) for name, field in (dtype.fields or {}).items()]


def _type(field: DType) -> str:
    scalar = _SCALARS[field.base.kind]
    match field.shape:
        case ():
            return scalar
        case (length,):
            return f"vec{length}<{scalar}>"
        case (3, 4) if scalar == "f32":
            return "mat3x4<f32>"
        case _:
            return f"array<vec{field.shape[1]}<{scalar}>, {field.shape[0]}>"


def _load(field: DType, offset: int, word_at: Callable[[int], str]) -> str:
    size = field.base.itemsize
    scalars = [
        f"bitcast<{_SCALARS[field.base.kind]}>({word_at(at // 4)})"
        if size == 4
        else f"(({word_at(at // 4)} >> {at % 4 * 8}u) & {(1 << size * 8) - 1}u)"
        for at in range(offset, offset + field.itemsize, size)
    ]
    return f"{_type(field)}({', '.join(scalars)})"
