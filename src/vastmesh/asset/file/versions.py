"""The format's versions, and how the tables of older ones differ from those that are written.

They are converted to today's records when a file is opened. `decoding/version_2.py` does the same
for its pages, when they are read.
"""

from typing import Any

import numpy as np

from vastmesh.core.arrays import Array
from vastmesh.core.pages.layout import NONE

VERSION = 3
"""The version that is written."""
OLDEST_VERSION = 2

_RECORDS_OF_VERSION_2: dict[str, list[Any]] = {
    "meshes": [
        ("origin", "<f8", 3),
        ("step", "<f8"),
        ("triangle_count", "<u8"),
        ("first_group", "<u4"),
        ("group_count", "<u4"),
    ],
    "groups": [
        ("box_center", "<f4", 3),
        ("box_half", "<f4", 3),
        ("sphere", "<f4", 4),
        ("error", "<f4"),
        *((name, "<u4") for name in ("page", "cluster_word", "first_link", "link_count", "level")),
    ],
    "materials": [
        ("base_color", "<f4", 3),
        ("emissive", "<f4", 3),
        ("metallic", "<f4"),
        ("roughness", "<f4"),
        ("normal_scale", "<f4"),
        ("flags", "<u4"),
        ("textures", "<u4", 4),
        ("mask", "<u4"),
    ],
    "textures": [
        ("u_row", "<f4", 3),
        ("v_row", "<f4", 3),
        ("wrap", "<u4", 2),
        ("first_level", "<u4"),
        ("level_count", "<u4"),
    ],
}
"""By table. A table that is not listed has today's records."""

_MISSING_IN_VERSION_2: dict[tuple[str, str], float] = {("materials", "alpha"): 1}
"""By table and field: the value of each newer field that is not 0 in a file of version 2."""

_SPLIT_FROM_VERSION_2 = {("groups", "distance"): "error"}
"""By table and field: the field of version 2 that a newer one was part of."""


def hashed_prefix(version: int) -> bytes:
    """Return what a file's digest covers before the end of its header: since 3, the version."""
    return version.to_bytes(4, "little") if version > 2 else b""


def stored_type(version: int, table: str, today: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that a table's records have in a file of this version."""
    return today if version == VERSION else np.dtype(_RECORDS_OF_VERSION_2.get(table, today))


def upgraded(table: str, stored: Array, today: np.dtype[Any]) -> Array:
    """Return a table's records as today's type, read-only. Fields are matched by name."""
    if stored.dtype == today:
        return stored
    records = np.zeros(len(stored), today)
    for field in today.names or ():
        old = _SPLIT_FROM_VERSION_2.get((table, field), field)
        if old in (stored.dtype.names or ()):
            records[field].T[...] = stored[old].T  # A number that became a vector fills it.
        else:
            records[field] = _MISSING_IN_VERSION_2.get((table, field), 0)
    if table == "materials":  # Version 2 kept a mask, but not the cutoff that it was made with.
        records["alpha_cutoff"][records["mask"] != NONE] = 0.5
    records.flags.writeable = False
    return records
