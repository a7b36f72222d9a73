"""Steps over the streams of many pages at once.

NumPy gives up the GIL in every step. Long steps therefore let threads decode side by side, where
the steps of a single page are so short that threads would mostly hand the GIL around.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vastmesh.core.arrays import Array

ESCAPE = -128
"""A number is stored as one signed byte. This byte stands for the next of the escaped numbers."""


def joined(pieces: Iterable[Any], dtype: DTypeLike) -> Array:
    """Return contiguous buffers end to end, read-only.

    `np.concatenate` would give up the GIL for each piece, which costs more than copying it.
    """
    return np.frombuffer(b"".join(pieces), dtype)


def by_kind(array: Array, lengths: Sequence[Sequence[int]]) -> list[Array]:
    """Regroup an array that holds each page's runs in turn: all first runs, all second, etc."""
    runs, view, kinds = list(chain(*lengths)), array.data, len(lengths[0])
    if min(runs) < 0:
        raise ValueError("its counts do not agree")
    pieces = [view[start:end] for start, end in pairwise(accumulate(runs, initial=0))]
    return [joined(pieces[kind::kinds], array.dtype) for kind in range(kinds)]


def running_sums(steps: Array, starts: Array) -> Array:
    """Sum `steps` in place, from 0 again at each of the strictly ascending `starts`."""
    if len(starts) > 1:
        steps[starts[1:]] -= np.add.reduceat(steps, starts, dtype=steps.dtype)[:-1]
    return steps.cumsum(dtype=steps.dtype, out=steps)


def from_planes(streams: Sequence[memoryview]) -> Array:
    """Return the int32 numbers of some pages. Each has four planes of zigzag codes' bytes."""
    codes = np.empty(sum(map(len, streams)) // 4, np.uint32)
    for i in range(4):
        planes = [stream[i * len(stream) // 4 : (i + 1) * len(stream) // 4] for stream in streams]
        codes.view(np.uint8)[i::4] = joined(planes, np.uint8)
    numbers: Array = (codes >> 1 ^ -(codes & 1)).view(np.int32)
    return numbers


def with_escaped(streams: Sequence[memoryview], escaped: Array) -> Array:
    """Return the signed bytes of some pages as int32, with `escaped` in place of the `ESCAPE`s."""
    stored = joined(streams, np.int8)
    numbers, places = stored.astype(np.int32), (stored == ESCAPE).nonzero()[0]
    if len(places) != len(escaped):
        raise ValueError("its counts do not agree")
    numbers[places] = escaped
    return numbers
