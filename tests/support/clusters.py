"""Clusters that use every stream of a page, and reading clusters back one word at a time."""

import hashlib
import struct

import numpy as np

from support.hierarchies import batch_of, write
from vastmesh.asset.encoding.batch import SOURCE
from vastmesh.core.meshes.material import Material
from vastmesh.core.pages.layout import CLUSTER, PAGE_WORDS, ROOT_ERROR, ClusterFlag


def root_of(clusters, key=0):
    return {"key": key, "level": 0, "error": ROOT_ERROR, "clusters": clusters}


def scrambled(limit, shape, salt):
    """Return whole numbers below `limit` that look random, and are the same in any NumPy."""
    content = hashlib.shake_128(bytes(salt)).digest(4 * int(np.prod(shape)))
    return np.frombuffer(content, "<u4").reshape(shape).astype(np.int64) % limit


def knots(*, deep):
    """Return four groups of three clusters of soup: narrow, narrow and far off, and wide.

    They repeat points and vertices, and have colours, uvs, both or neither. `deep` ones lie between
    whole steps. Fixtures hold these, so they must never change.
    """
    groups = [[], [], [], []]
    for key, i in np.ndindex(4, 3):
        salt = 10 * (3 * key + i)
        points = scrambled((300, 2**14, 2**29)[i], (16, 3), salt) - (i == 1) * 10**9
        if deep:
            points = points / 4.0 ** np.array([(0, 0, 1), (2, 2, 2), (15, 1, 7), (0, 3, 1)][key])
        rows = scrambled(24, 40, salt + 1)
        cluster = {
            "positions": points[rows % 16],
            "normals": scrambled(200, (24, 3), salt + 2)[rows] - 99.5,
            "triangles": scrambled(40, (50, 3), salt + 3),
            "materials": key + scrambled((1, 9, 3)[i], 50, salt + 4),
            "faces": (5 * salt + np.arange(50)) * (2654435761 if key else 1) % 2**32,
            "refined_by": SOURCE,
        }
        if key % 2:
            cluster["colors"] = scrambled(256, (24, 4), salt + 5)[rows]
        if key // 2:
            cluster["uvs"] = np.float32(scrambled(10**6, (24, 2), salt + 6)[rows] / 999 - 100)
        groups[key].append(cluster)
    return groups


def write_knots(path, *, deep):
    batches = [batch_of([root_of(group, key)]) for key, group in enumerate(knots(deep=deep))]
    return write(path, batches, materials=[Material()] * 12)


def read_vertex(page, record, number):
    """Follow the description in `layout`, one word at a time."""
    first, flags = int(record["vertex_word"]), ClusterFlag(int(record["flags"]) % 16)
    if ClusterFlag.WIDE in flags:
        *position, normal = struct.unpack_from("<3iI", page, 4 * (first + 4 * number))
    else:
        (bits,) = struct.unpack_from("<Q", page, 4 * (first + 2 * number))
        position = [int(record["low"][axis]) + (bits >> 14 * axis) % 2**14 for axis in range(3)]
        normal = bits >> 42
    x, y = (normal % 2048 - 1023) / 1023, ((normal >> 11) - 1023) / 1023
    z = 1 - abs(x) - abs(y)
    if z < 0:
        x, y = np.copysign(1 - abs(y), x), np.copysign(1 - abs(x), y)
    exact = [
        x / 4 ** (int(record["flags"]) >> 4 * (1 + axis) & 15) for axis, x in enumerate(position)
    ]
    if ClusterFlag.COLORS in flags:
        exact += struct.unpack_from("4B", page, 4 * (int(record["color_word"]) + number))
    if ClusterFlag.UVS in flags:
        exact += struct.unpack_from("<2f", page, 4 * (int(record["uv_word"]) + 2 * number))
    return [*exact, x, y, z]


def read_triangles(asset):
    """Return the material and the three vertices of each source face."""
    found = {}
    for group in asset.catalog.groups:
        page = asset.read_page(group["page"])
        faces = asset.read_page(asset.catalog.face_pages[group["page"]])
        assert page.dtype == np.uint32 and len(page) <= PAGE_WORDS
        count = asset.catalog.links[group["first_link"]]["cluster_count"]
        for record in np.frombuffer(page, CLUSTER, count, 4 * int(group["cluster_word"])):
            numbers = range(int(record["last_vertex"]) + 1)
            vertices = np.array([read_vertex(page, record, number) for number in numbers])
            units = vertices[:, :3] * 4 ** (int(record["flags"]) >> np.array([4, 8, 12]) & 15)
            assert (units.min(0) == record["low"]).all() and (units.max(0) == record["high"]).all()
            for word in int(record["triangle_word"]) + np.arange(record["triangle_count"]):
                *corners, addend = struct.unpack_from("4B", page, 4 * word)
                found[faces[word]] = record["material"] + addend, vertices[corners]
    return found


def assert_same(cluster, found):
    exact = np.hstack([cluster[n] for n in ("positions", "colors", "uvs") if n in cluster])
    normals = cluster["normals"] / np.linalg.norm(cluster["normals"], axis=1, keepdims=True)
    for face, material, corners in zip(
        *map(cluster.get, ("faces", "materials", "triangles")), strict=True
    ):
        stored_material, vertices = found.pop(face)
        stored = vertices[:, -3:] / np.linalg.norm(vertices[:, -3:], axis=1, keepdims=True)
        assert stored_material == material
        assert any(
            (vertices[:, :-3] == exact[turned]).all()
            and ((stored * normals[turned]).sum(axis=1) > np.cos(np.radians(0.4))).all()
            for turned in (corners, corners[[1, 2, 0]], corners[[2, 0, 1]])
        )
