"""Splitting records into columns in one pass. NumPy would read all the records for each field."""

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.jit import i64, inlined, kernel

_BLOCK_ROWS = 512


def columns_of(table: Array) -> dict[str, Array]:
    """Return each field of a structured array as a contiguous array."""
    fields = {name: field[:2] for name, field in (table.dtype.fields or {}).items()}
    sizes = np.array([kind.itemsize for kind, _ in fields.values()])
    if not np.isin(sizes, (1, 2, 4, 8)).all():
        return {name: table[name].copy() for name in fields}
    padded = -(-len(table) // 8) * 8
    out, starts = np.empty(padded * sizes.sum(), np.uint8), padded * (sizes.cumsum() - sizes)
    layout = np.column_stack([[offset for _, offset in fields.values()], sizes, starts])
    raw = np.ascontiguousarray(table.view((np.void, table.itemsize))).view(np.uint8)
    raw.flags.writeable = False  # As a memory map is, so that one kernel serves all.
    _split(raw, table.itemsize, layout, out)
    return {
        name: np.ndarray(len(table), kind, out, start)
        for (name, (kind, _)), start in zip(fields.items(), starts.tolist(), strict=True)
    }


@inlined
def _number_at(raw: Array, at: int, size_bytes: int) -> int:
    """The compiler makes one load of this."""
    value = 0
    for byte in range(size_bytes):
        value |= i64(raw[np.uint64(at) + np.uint64(byte)]) << 8 * byte
    return value


@kernel
def _split(raw: Array, row_bytes: int, layout: Array, out: Array) -> None:
    """`layout` has each field's offset in a record, its size, and its start in `out`."""
    count = len(raw) // row_bytes
    for first in range(0, count, _BLOCK_ROWS):
        rows = min(count - first, _BLOCK_ROWS)
        for field in range(len(layout)):
            at, size = first * row_bytes + layout[field, 0], layout[field, 1]
            own = out[layout[field, 2] + first * size :][: rows * size]
            if size == 8:
                longs = own.view(np.int64)
                for i in range(rows):
                    longs[i] = _number_at(raw, at + i * row_bytes, i64(8))
            elif size == 4:
                words = own.view(np.uint32)
                for i in range(rows):
                    words[i] = _number_at(raw, at + i * row_bytes, i64(4))
            elif size == 2:
                halves = own.view(np.uint16)
                for i in range(rows):
                    halves[i] = _number_at(raw, at + i * row_bytes, i64(2))
            else:
                for i in range(rows):
                    own[i] = _number_at(raw, at + i * row_bytes, i64(1))
