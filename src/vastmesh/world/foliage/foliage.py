"""A layer of plants that streams in cells."""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from vastmesh.core.arrays import Array, finite_array, number_in
from vastmesh.core.axes import UpAxis, checked_up
from vastmesh.core.coordinates import is_same
from vastmesh.core.errors import InputError
from vastmesh.core.pages.layout import CELL, PARAMETERS, PLANT
from vastmesh.world.foliage.inventory import Inventory
from vastmesh.world.foliage.pages import FoliagePages
from vastmesh.world.foliage.records import Plants, unpack_plants
from vastmesh.world.foliage.scatter import Scatter
from vastmesh.world.terrain.terrain import Terrain

if TYPE_CHECKING:
    from pyproj import CRS

_NEUTRAL = np.array(((1, 1, 1), 0, 1, 1), PARAMETERS)
_FARTHEST = 1e15
_EVERYWHERE = (-np.inf,) * 3, (np.inf,) * 3


class Parameters(Protocol):
    """What a layer needs of an `InstanceParameters`."""

    records: Array

    def for_count(self, count: int) -> Array: ...


class Foliage:
    """One plant at many places, for `Scene.add`. It never changes, and any thread may use it.

    Args:
        plant: An asset, a mesh, or meshes as an LOD chain. It stands on its origin.
        positions: (N, 3), in the scene. A plant's id is its row. The arrays are copied.
        yaw: Degrees about the up axis, for all or for each.
        parameters: An `InstanceParameters`: tint, wind phase, scale and fade.
        cell_size: A cell's side. By default a typical cell about fills a page.
        lead: How far ahead of need cells are loaded. One cell by default.

    Attributes:
        planting: Where the plants come from: an `Inventory` or a `Scatter`.
    """

    planting: Inventory | Scatter

    def __init__(
        self,
        plant: object,
        positions: ArrayLike,
        *,
        yaw: ArrayLike = 0.0,
        parameters: Parameters | None = None,
        cell_size: float | None = None,
        lead: float | None = None,
    ) -> None:
        points = np.array(finite_array(positions, "positions", (None, 3)), np.float64, order="C")
        if points.size and max(-points.min(), points.max()) > _FARTHEST:
            raise InputError(f"positions must lie within {_FARTHEST:g} of the origin")
        angles = np.array(finite_array(yaw, "yaw", (), (len(points),)), np.float64)
        if parameters is not None:
            if not hasattr(parameters, "for_count"):
                kind = type(parameters).__name__
                raise InputError(f"parameters must be InstanceParameters, not {kind}")
            parameters.for_count(len(points))
        points.flags.writeable = angles.flags.writeable = False
        records = _NEUTRAL if parameters is None else parameters.records
        self._start(plant, Inventory(points, angles, records, _checked_size(cell_size)), lead)

    @classmethod
    def scatter(
        cls,
        plant: object,
        terrain: Terrain,
        density: ArrayLike,
        *,
        seed: int = 0,
        max_slope: float = 90.0,
        scale: ArrayLike = 1.0,
        tint: ArrayLike = (1.0, 1.0, 1.0),
        sink: float = 0.0,
        cell_size: float | None = None,
        lead: float | None = None,
    ) -> Self:
        """Stand plants at random on a terrain, with random yaws and wind phases.

        Each cell is generated when it is read, and always alike, so the plants take no memory.

        Args:
            terrain: As it stands without a transform. Its holes get no plants.
            density: Plants per unit of ground area: a number, or a 2D map whose pixels divide
                the terrain evenly, with rows and columns as in its heights.
            max_slope: Degrees. Steeper ground gets no plants, though their ids stay reserved.
            scale: One for all, or the least and the greatest.
            tint: One linear RGB for all, or two that each plant gets a mix of.
            sink: How far below the ground the plants' origins lie, so that none floats on a slope.
        """
        planting = Scatter.checked(
            terrain, density, seed, max_slope, scale, tint, sink, _checked_size(cell_size)
        )
        foliage = cls.__new__(cls)
        foliage._start(plant, planting, lead)
        return foliage

    @property
    def id_count(self) -> int:
        """Ids run from 0 to below this, and never depend on what is resident."""
        return self.planting.id_count

    @property
    def crs(self) -> "CRS | None":
        """That of the terrain that it is scattered on."""
        return self.planting.terrain.crs if isinstance(self.planting, Scatter) else None

    def pages(self, up: UpAxis = "y") -> FoliagePages:
        """Return the layer as a page source, the same object every time."""
        checked_up(up)
        with self._lock:
            if up not in self._pages:
                self._pages[up] = self.planting.pages(up, self.lead)
            return self._pages[up]

    def for_scene(self, crs: "CRS | None") -> "Foliage":
        """Return the layer as a scene draws it: a scatter follows its terrain into that system."""
        planting = self.planting
        if not isinstance(planting, Scatter) or is_same(planting.terrain.crs, crs):
            return self
        if planting.density.size > 1:
            raise InputError(
                f"the density map lies on the grid of {planting.terrain.name}, which is not in the "
                "scene's system: add the terrain to the scene first, or give it crs="
            )
        moved = Foliage.__new__(Foliage)
        moved._start(self.plant, replace(planting, terrain=planting.terrain.to_crs(crs)), self.lead)
        return moved

    def plants(
        self,
        low: ArrayLike = _EVERYWHERE[0],
        high: ArrayLike = _EVERYWHERE[1],
        *,
        up: UpAxis | None = None,
    ) -> Plants:
        """Return the plants whose origins lie in a box, by ascending id. By default, all of them.

        `up` is by default that of the scene that the layer joined, or else its terrain's.
        """
        own_up = self.planting.terrain.up if isinstance(self.planting, Scatter) else "y"
        pages = self.pages(up or next(iter(self._pages), own_up))
        parts = [unpack_plants(np.empty(0, PLANT), np.empty(0, CELL))]
        for page in pages.within(low, high).tolist():
            plants = unpack_plants(pages.read_plants([page])[0], pages.cells[page])
            inside = (plants.positions >= np.array(low)) & (plants.positions <= np.array(high))
            keep = inside.all(axis=1) & (plants.scale >= 0)
            parts.append(Plants(*(column[keep] for column in plants)))
        order = np.argsort(np.concatenate([part.ids for part in parts]))
        return Plants(*(np.concatenate(columns)[order] for columns in zip(*parts, strict=True)))

    def __getstate__(self) -> tuple[Any, ...]:
        return self.plant, self.planting, self.lead

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._start(*state)

    def __repr__(self) -> str:
        return f"Foliage({self.id_count:,} of {self.plant!r})"

    def _start(self, plant: object, planting: Inventory | Scatter, lead: float | None) -> None:
        self.plant = tuple(plant) if isinstance(plant, list) else plant
        self.planting = planting
        self.lead = None if lead is None else number_in(lead, "lead", 0)
        self._lock = threading.Lock()
        self._pages: dict[UpAxis, FoliagePages] = {}


def _checked_size(cell_size: float | None) -> float | None:
    return None if cell_size is None else number_in(cell_size, "cell_size", 1e-30, _FARTHEST)
