"""Small assets made without the bake, whose every cluster is known."""

import numpy as np

from vastmesh.asset import open_asset
from vastmesh.asset.decoding.unpack import unpack_clusters, unpack_positions
from vastmesh.asset.encoding.batch import SOURCE, GroupBatch
from vastmesh.asset.encoding.writer import asset_file, encode_groups, write_asset
from vastmesh.core.meshes.material import Material
from vastmesh.core.meshes.model import placed_once
from vastmesh.core.meshes.shapes import grid_faces
from vastmesh.core.pages.layout import MESH, NONE, ROOT_ERROR


def batch_of(groups, *, mesh=0):
    """Return the batch of groups given as dicts of key, level, error and clusters.

    A cluster is a dict of positions, normals, triangles, materials, faces and refined_by, and
    of colors and uvs if all have them.
    """
    clusters = [cluster for group in groups for cluster in group["clusters"]]

    def starts(items):
        return np.cumsum([0, *map(len, items)])

    def joined(name):
        return np.concatenate([c[name] for c in clusters]) if name in clusters[0] else None

    spheres = []
    for group in groups:
        points = np.concatenate([cluster["positions"] for cluster in group["clusters"]])
        center = points.mean(axis=0)
        spheres.append([*center, np.linalg.norm(points - center, axis=1).max()])
    return GroupBatch(
        keys=np.array([group["key"] for group in groups]),
        meshes=mesh,
        levels=np.array([group["level"] for group in groups]),
        errors=np.array([group["error"] for group in groups]),
        spheres=np.array(spheres),
        cluster_starts=starts(group["clusters"] for group in groups),
        refined_by=np.array([cluster["refined_by"] for cluster in clusters]),
        vertex_starts=starts(cluster["positions"] for cluster in clusters),
        triangle_starts=starts(cluster["triangles"] for cluster in clusters),
        **{
            name: joined(name)
            for name in ("positions", "normals", "triangles", "materials", "faces", "colors", "uvs")
        },
    )


def quadtree_groups(depth, *, pitch=100, attributes=False):
    """Return a wavy sheet as a quadtree of groups of four 8 × 8 patches. Its cuts have cracks."""
    triangles = grid_faces(9, 9)
    groups = []
    for level in range(depth):
        side = 1 << depth - 1 - level
        for row, column in np.ndindex(side, side):
            clusters = []
            for i, j in (np.array([2 * row, 2 * column]) + step for step in np.ndindex(2, 2)):
                y, x = (np.mgrid[:9, :9].reshape(2, -1) + 8 * np.array([[i], [j]])) * pitch << level
                slope = np.cos(x / (9 * pitch)) / 3
                cluster = {
                    "positions": np.stack([x, y, np.rint(3 * pitch * np.sin(x / (9 * pitch)))], 1),
                    "normals": np.stack([-slope, 0 * slope, 1 + 0 * slope], 1),
                    "triangles": triangles,
                    "materials": np.zeros(128),
                    "faces": (i * 2 * side + j) * 128 + np.arange(128),
                    "refined_by": (level - 1) << 40 | i << 20 | j if level else SOURCE,
                }
                if attributes:
                    cluster["colors"] = np.stack([x // pitch, y // pitch, 0 * x, 255 + 0 * x], 1)
                    cluster["uvs"] = np.stack([x, y], 1) / (pitch << depth + 3)
                clusters.append(cluster)
            error = (
                ROOT_ERROR if side == 1 else pitch * 4.0**level * (1 + (row * 7 + column) % 5 / 5)
            )
            key = level << 40 | row << 20 | column
            groups.append({"key": key, "level": level, "error": error, "clusters": clusters})
    return groups


def write(path, batches, *, placements=None, materials=None, step=0.5, origin=0, **options):
    """Write `GroupBatch`es or encoded groups, and return the open asset."""
    encoded = [encode_groups(b) if isinstance(b, GroupBatch) else b for b in batches]
    meshes = np.zeros(max(e.groups["mesh"].max() for e in encoded) + 1, MESH)
    meshes["step"], meshes["origin"] = step, origin
    for each in encoded:
        source = each.links["triangle_count"] * (each.links["refined_by"] == SOURCE)
        np.add.at(
            meshes["triangle_count"], each.groups["mesh"].repeat(each.groups["link_count"]), source
        )
    if placements is None:
        placements = placed_once().repeat(len(meshes))
        placements["mesh"] = np.arange(len(meshes))
    with asset_file(path) as out:
        write_asset(
            out,
            encoded,
            meshes=meshes,
            placements=placements,
            part_names=[f"part {i}" for i in range(placements["part"].max() + 1)],
            materials=materials or [Material()],
            bounds=np.array([[0, 0, 0], [1, 1, 1]]),
            **options,
        )
    return open_asset(path)


def write_sheet(path, depth=3, **options):
    """Write a quadtree sheet of 128 × 4 ** depth triangles."""
    attributes = "materials" in options
    return write(path, [batch_of(quadtree_groups(depth, attributes=attributes))], **options)


def check_hierarchy(geometry):
    """Assert what `layout.GROUP` and `PageSource` promise, reading every cluster."""
    catalog = geometry.catalog
    groups, pages = catalog.groups, {}
    for mesh in catalog.meshes:
        numbers = range(mesh["first_group"], mesh["first_group"] + mesh["group_count"])
        own = groups[numbers.start : numbers.stop]
        assert (np.diff(own["page"].astype(int)) >= 0).all()
        low, high = own["box_center"] - own["box_half"], own["box_center"] + own["box_half"]
        spare = np.linalg.norm(high.max(axis=0) - low.min(axis=0)) / 2**20
        for number, group in zip(numbers, own, strict=True):
            page = int(group["page"])
            assert group["error"] > 0
            assert group["error"] < np.float32(ROOT_ERROR) or page in geometry.pinned_pages
            if page not in pages:
                pages[page] = geometry.read_page(page)
            for link in catalog.links[group["first_link"] :][: group["link_count"]]:
                clusters = link["first_cluster"] + np.arange(link["cluster_count"])
                triangles = unpack_clusters(pages[page], group["cluster_word"] + 10 * clusters)
                assert len(triangles.corners) == link["triangle_count"]
                offsets = unpack_positions(triangles.vertices) - group["box_center"]
                assert (abs(offsets) <= group["box_half"]).all()
                if link["refined_by"] != NONE:
                    finer = groups[link["refined_by"]]
                    outer, inner = group["sphere"].astype(float), finer["sphere"].astype(float)
                    assert number < link["refined_by"] < numbers.stop
                    assert group["error"] >= 1.001 * float(finer["error"])
                    assert np.linalg.norm(outer[:3] - inner[:3]) + inner[3] + spare <= outer[3]
                    assert page in (finer["page"], *geometry.parent_pages(int(finer["page"])))
    for page in range(len(geometry.page_kinds)):
        assert all(parent < page for parent in geometry.parent_pages(page))
    for page in geometry.pinned_pages:
        assert set(geometry.parent_pages(page)) <= set(geometry.pinned_pages)


def open_edges(mesh):
    """Return the (N, 2, 3) edges of a mesh, joined by position, that lack an opposite one."""
    points, numbers = np.unique(mesh.vertices, axis=0, return_inverse=True)
    starts = numbers.reshape(-1)[mesh.faces]
    ends = np.roll(starts, -1, axis=1)
    keys = np.minimum(starts, ends) * len(points) + np.maximum(starts, ends)
    keys, edges = np.unique(keys.ravel(), return_inverse=True)
    unmatched = keys[np.bincount(edges, np.sign(ends - starts).ravel()) != 0]
    return points[np.stack(np.divmod(unmatched, len(points)), axis=1)]
