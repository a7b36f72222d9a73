"""What a batch lays over its model: a material, class labels, faces' colours, hidden parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import (
    Array,
    check_type,
    checked_flag,
    finite_array,
    numbers_or_bools,
    numeric_array,
)
from vastmesh.core.colormaps import color_table
from vastmesh.core.errors import InputError
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.layout import PAGE_WORDS, PageKind
from vastmesh.core.pages.source import PageSource

NO_LABEL = -1

_FACES_AT_ONCE = 1 << 20


class Values(PageSource):
    """A word for each face, or for each of some ascending instance ids. They stream as pages.

    Word i belongs to face i, or to the id `first` + i.
    """

    def __init__(self, name: str, words: Array, ids: Array | None = None) -> None:
        self.name, self.words, self.ids = name, words, ids
        words.flags.writeable = False
        self.first, end = (0, len(words)) if ids is None else (int(ids[0]), int(ids[-1]) + 1)
        self.count = end - self.first
        self.page_kinds = np.full(-(-self.count // PAGE_WORDS), PageKind.VALUES, np.uint8)

    def at(self, ids: Array) -> Array:
        assert self.ids is not None
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, self.words[places], np.int32(NO_LABEL))

    def read_page(self, index: int) -> Array:
        start, end = index * PAGE_WORDS, min((index + 1) * PAGE_WORDS, self.count)
        if self.ids is None:
            return self.words[start:end].view(np.uint32)
        return self.at(np.arange(start, end, dtype=np.int32) + self.first).view(np.uint32)


@dataclass(frozen=True, eq=False)
class PartSet:
    indices: tuple[int, ...]
    """Ascending, and never none."""

    @staticmethod
    def of(parts: object, names: Sequence[str]) -> "PartSet | None":
        """Take indices into `names`, or names, of which each may stand for several parts."""
        given = [parts] if isinstance(parts, str) or not isinstance(parts, Iterable) else [*parts]
        known, named = set(names), {each for each in given if isinstance(each, str)}
        indices = {index for index, name in enumerate(names) if name in named}
        for part in given:
            if (
                isinstance(part, Integral)
                and not isinstance(part, bool)
                and 0 <= int(part) < len(names)
            ):
                indices.add(int(part))
            elif not (isinstance(part, str) and part in known):
                raise InputError(
                    f"hidden_parts takes the names or indices of the model's {len(names):,} parts, "
                    f"not {part!r}"
                )
        return PartSet(tuple(sorted(indices))) if indices else None

    @property
    def words(self) -> Array:
        """How many words follow, and in those a bit for each part."""
        bits = np.zeros(32 * (self.indices[-1] // 32 + 1), bool)
        bits[list(self.indices)] = True
        return np.insert(np.packbits(bits, bitorder="little").view("<u4"), 0, len(bits) // 32)


@dataclass(frozen=True, eq=False)
class Overrides:
    material: Material | None = None
    casts_shadows: bool = True
    label: int = NO_LABEL
    """Of all instances, unless they have `instance_labels`."""
    instance_labels: Values | None = None
    face_labels: Values | None = None
    face_colors: Values | None = None
    """sRGB bytes and alpha, where an alpha of 0 leaves a face as it is."""
    hidden_parts: PartSet | None = None

    @property
    def by_face(self) -> list[Values]:
        return [values for values in (self.face_labels, self.face_colors) if values]

    def changed(self, name: str, value: Any, ids: Callable[[], Array]) -> "Overrides":
        """Check a value for one of `Batch`'s attributes. None takes it away."""
        if name == "labels":
            own = _checked_labels(NO_LABEL if value is None else value, name, (), (None,))
            if not own.ndim:
                return replace(self, label=int(own), instance_labels=None)
            if len(own) != len(ids()):
                raise InputError(f"there are {len(own):,} labels for {len(ids()):,} instances")
            values = Values("instance labels", own, ids()) if len(own) else None
            return replace(self, label=NO_LABEL, instance_labels=values)
        if name == "casts_shadows":
            value = checked_flag(value, name)
        elif value is not None and name == "material":
            check_type(value, name, Material)
        elif value is not None and name == "face_labels":
            value = Values("face labels", _checked_labels(value, name, (None,)))
        elif value is not None:
            value = Values("face colours", _checked_colors(value))
        return replace(self, **{name: value})


NO_OVERRIDES = Overrides()


def _checked_labels(labels: ArrayLike, name: str, *shapes: tuple[int | None, ...]) -> Array:
    """Return an int32 copy."""
    array = numeric_array(labels, name, *shapes)
    if (
        array.dtype.kind == "f"
        or not NO_LABEL <= array.min(initial=0) <= array.max(initial=0) < 2**31
    ):
        raise InputError(f"{name} must be whole numbers from 0 to below 2³¹, or -1 for none")
    return array.astype(np.int32)


def _checked_colors(colors: ArrayLike) -> Array:
    """Return a word for each."""
    array = numeric_array(colors, "face_colors", (None, 3), (None, 4))
    if array.dtype.kind == "f" or not 0 <= array.min(initial=0) <= array.max(initial=0) <= 255:
        raise InputError("face_colors must be sRGB integers from 0 to 255")
    rgba = np.full((len(array), 4), 255, np.uint8)
    rgba[:, : array.shape[1]] = array
    return rgba.view(np.uint32).ravel()


def mapped_colors(values: ArrayLike, colormap: str | ArrayLike, limits: ArrayLike | None) -> Array:
    """Return the colour of each face's value. One that is NaN or masked gets none."""
    numbers, table = numbers_or_bools(values, "values", (None,)), np.zeros((257, 4), np.uint8)
    table[:256, :3], table[:256, 3] = color_table(colormap), 255
    is_known = np.isfinite(numbers) & ~np.ma.getmask(values)
    if limits is None:
        known = numbers if is_known.all() else numbers[is_known]
        limits = (known.min(), known.max()) if len(known) else (0, 1)
    low, high = finite_array(limits, "limits", (2,)).tolist()
    words = np.empty(len(numbers), np.uint32)
    for start in range(0, len(numbers), _FACES_AT_ONCE):
        part = slice(start, start + _FACES_AT_ONCE)
        steps = np.rint((numbers[part] - np.float64(low)) * (255 / ((high - low) or 1))).clip(
            0, 255
        )
        words[part] = table.view(np.uint32)[np.where(is_known[part], steps, 256).astype(np.intp), 0]
    return words.view(np.uint8).reshape(-1, 4)
