"""Generated point clouds, and a plain projection of points to compare pictures with."""

import numpy as np

UTM = np.array([500_000.0, 5_400_000.0, 300.0])


def survey(count, seed=0):
    """Return centimetre positions at map coordinates, colours, intensities and classes."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(-50, 50, (count, 2))
    is_tree = (np.hypot(*(xy - 15).T) < 12) & (rng.random(count) < 0.6)
    heights = 4 * np.sin(xy[:, 0] / 9) * np.cos(xy[:, 1] / 13) + is_tree * rng.uniform(6, 14, count)
    positions = np.rint((np.column_stack([xy, heights]) + UTM) * 100) * 0.01
    colors = (128 + 100 * np.sin(xy[:, [0, 1, 0]] / [7, 5, 3])).astype(np.uint8)
    return positions, colors, rng.integers(1, 4000, count), np.where(is_tree, 5, 2)


def write_las(path, positions, colors, intensities, classes, *, kind=3, crs=None, steps=0.01):
    import laspy
    import pyproj

    header = laspy.LasHeader(point_format=kind, version="1.4" if kind >= 6 else "1.2")
    header.scales, header.offsets = np.zeros(3) + steps, np.floor(positions.min(axis=0))
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.xyz, las.intensity, las.classification = positions, intensities, classes
    las.red, las.green, las.blue = colors.T
    las.write(path)
    return las


def splatted(positions, camera, side=1):
    """Return the depth and the index of the nearest point at each pixel, and where that is sure.

    A point covers a square of `side` pixels. Near a pixel's edge, rounding may decide either way.
    """
    (width, height), pose = camera.size, camera.world_to_camera
    depths = (positions - camera.position) @ pose[2, :3]
    rows = np.flatnonzero(depths > 0)
    pixels = camera.project(positions[rows])[..., :2]
    is_near = ((pixels > -side) & (pixels < np.add(camera.size, side))).all(axis=1)
    rows, pixels = rows[is_near], pixels[is_near]
    slack = 0.02 if camera.lens else 0.002

    def nearest(shift):
        index = np.full((height + 2 * side, width + 2 * side), -1)
        corners = np.floor(pixels + shift + 1 - side / 2).astype(np.int64) + side
        offsets = np.indices((side, side)).reshape(2, -1).T
        cells, owners = (corners[:, None] + offsets).reshape(-1, 2), rows.repeat(len(offsets))
        order = np.argsort(-depths[owners], kind="stable")
        order = order[((cells[order] >= 0) & (cells[order] < index.shape[::-1])).all(axis=1)]
        index[cells[order, 1], cells[order, 0]] = owners[order]
        return index[side:-side, side:-side]

    index = nearest(0)
    shifts = slack * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    is_sure = np.all([nearest(shift) == index for shift in shifts], axis=0)
    return np.where(index < 0, np.inf, depths[index]), index, is_sure


def scan_lines(count, seed=0):
    """Return integer positions from a mirror that swings to and fro, over ground with woods."""
    rng, (line, place) = np.random.default_rng(seed), np.divmod(np.arange(count), 150)
    along = 200 * np.where(line % 2, 149 - place, place)
    heights = rng.normal(0, 4, count) + (place > 110) * rng.uniform(0, 1500, count)
    ground = np.column_stack([210 * line + 0.3 * along, along, np.zeros(count)])
    return np.rint(ground + heights[:, None] * [0.05, 0.2, 1] + rng.normal(0, 1, (count, 3)))
