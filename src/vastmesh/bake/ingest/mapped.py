"""A model's triangles in their images, by material."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from vastmesh.bake.ingest.source import Source
from vastmesh.bake.out_of_core.rows import FileRows
from vastmesh.core.arrays import Array

_SLAB_FACES = 1 << 16


class MappedFaces:
    """Reads only the slabs of faces that have a material, so many atlases cost about one pass."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._slabs: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, source in enumerate(sources):
            for first in range(0, len(source) * ("uvs" in source.attributes), _SLAB_FACES):
                for material in np.unique(source.materials_at(_slab(first))).tolist():
                    self._slabs[material].append((number, first))

    def __call__(self, materials: Collection[int]) -> Iterator[Array]:
        """Yield (T, 3, 2) uvs."""
        for number, first in sorted({slab for each in materials for slab in self._slabs[each]}):
            source = self._sources[number]
            values, corners = source.attributes["uvs"]
            rows = corners[_slab(first)]
            if not isinstance(source.materials, int):
                rows = rows[np.isin(source.materials_at(_slab(first)), list(materials))]
            rows = rows.reshape(-1)
            found, rows = values.gather(rows) if isinstance(values, FileRows) else (values, rows)
            yield found.take(rows, axis=0).reshape(-1, 3, 2)


def _slab(first: int) -> slice:
    return slice(first, first + _SLAB_FACES)
