"""The scenes of the rendering benchmarks."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import MODELS, baked

import vastmesh as vm
from vastmesh.core.cores import core_count
from vastmesh.core.meshes.shapes import grid_faces

FULL_HD = (1920, 1080)
PITCH = 2.2


def sphere_asset():
    return baked("sphere", vm.bumpy_sphere)


def placed_at(points):
    matrices = np.tile(np.eye(4), (len(points), 1, 1))
    matrices[:, :3, 3] = points
    return matrices


def scene_of(content, transforms=None, **options):
    scene = vm.Scene()
    scene.add(content, transforms, **options)
    return scene


def _lattice(count):
    side = math.ceil(math.sqrt(count))
    return side, (np.array(np.divmod(np.arange(count), side)) - (side - 1) / 2) * PITCH


def wall(count, size=FULL_HD):
    """Return the transforms of a wall of spheres, and its camera at each step of a small circle."""
    side, (y, x) = _lattice(count)

    def camera(step=0):
        offset = 0.02 * side * np.array([math.sin(step / 20), 1 - math.cos(step / 20), 0])
        return vm.Camera.look_at(
            offset + np.array([0, 0, PITCH * side]), offset, fov_y=55, size=size
        )

    return placed_at(np.column_stack([x, y, 0 * x])), camera


def field(count, size=FULL_HD):
    """Likewise for spheres on the ground, seen from just above their near edge."""
    side, (z, x) = _lattice(count)

    def camera(step=0):
        eye = np.array([0.02 * step, 4, PITCH * side / 2 - 0.05 * step])
        return vm.Camera.look_at(eye, eye + np.array([0, -0.12, -1]), fov_y=55, size=size)

    return placed_at(np.column_stack([x, 0 * x, z])), camera


def box(cells):
    """A cube from -1 to 1 with 12 × cells² triangles, and sharp edges."""
    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, cells + 1)] * 2))
    sides = [
        np.roll(np.column_stack([u, s * v, s + 0 * u]), a, axis=1)
        for a in range(3)
        for s in (1, -1)
    ]
    faces = [grid_faces(cells + 1, cells + 1) + i * len(u) for i in range(6)]
    return vm.Mesh(np.concatenate(sides).astype(np.float32), np.concatenate(faces))


def room():
    """Four walls, floor, ceiling and forty cupboards: 492 large triangles."""
    random, cube = np.random.default_rng(0), box(1)
    sizes = np.vstack([[6, 1.6, 6], random.uniform(0.2, 0.7, (40, 3))])
    centers = np.column_stack(
        [random.uniform(-5, 5, 41), sizes[:, 1] - 1.6, random.uniform(-5, 2, 41)]
    )
    centers[0] = 0
    points = cube.vertices * sizes[:, None] + centers[:, None]
    faces = cube.faces + len(cube.vertices) * np.arange(41)[:, None, None]
    return vm.Mesh(points.reshape(-1, 3).astype(np.float32), faces.reshape(-1, 3))


def turned_part(seed):
    """A shaft of random steps, about 20,000 triangles."""
    random = np.random.default_rng(seed)
    radii = np.concatenate([[0], random.uniform(0.2, 1, 20).repeat(2), [0]])
    heights = np.sort(random.uniform(-1, 1, 21)).repeat(2)
    angles = np.arange(257) % 256 * (2 * np.pi / 256)
    x, z = np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles))
    points = np.stack([x, heights[:, None] + 0 * x, z], axis=-1)
    return vm.Mesh(points.reshape(-1, 3), grid_faces(len(radii), len(angles)))


def dense_scan(triangle_count):
    """The user's first model, or else a sphere, cut evenly and given relief at every scale."""
    base = vm.read_mesh(MODELS[0]) if MODELS else vm.bumpy_sphere(142)
    points, welded = np.unique(base.vertices.astype(np.float32), axis=0, return_inverse=True)
    faces, points = welded.reshape(-1)[base.faces], points.astype(np.float64)
    a, b, c = points[faces].transpose(1, 0, 2)
    normals = np.zeros_like(points)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    # Whole weights on float32 values sum exactly, so neighbours agree on the points of an edge.
    corners = np.hstack([points, normals.astype(np.float32)])[faces]
    n = max(round(math.sqrt(triangle_count / len(faces))), 1)
    i, j = np.nonzero(np.add.outer(np.arange(n + 1), np.arange(n + 1)) <= n)
    number = np.full((n + 1) ** 2, -1)
    number[i * (n + 1) + j] = np.arange(len(i))
    pattern = number[grid_faces(n + 1, n + 1)[:, ::-1]]
    pattern = pattern[(pattern >= 0).all(axis=1)].astype(np.uint32)
    weights = np.column_stack([n - i - j, i, j]).astype(np.float64)

    edge = np.median(np.linalg.norm(b - a, axis=1))
    random = np.random.default_rng(0)
    lengths = edge * np.geomspace(4, 6 / n, 8)
    waves = random.normal(size=(3, 8))
    waves *= 2 * np.pi / lengths / np.linalg.norm(waves, axis=0)
    vertices = np.empty((len(faces), len(i), 3), np.float32)

    def fill(start):
        mixed = np.einsum("vk,tkc->tvc", weights, corners[start : start + 100]) / n
        heights = sum(
            0.012 * length * np.sin(sum(mixed[..., k] * wave[k] for k in range(3)))
            for length, wave in zip(lengths, waves.T, strict=True)
        )
        vertices[start : start + 100] = mixed[..., :3] + mixed[..., 3:] * heights[..., None]

    with ThreadPoolExecutor(core_count()) as threads:
        list(threads.map(fill, range(0, len(faces), 100)))
    firsts = (np.arange(len(faces)) * len(i)).astype(np.uint32)
    return vm.Mesh(vertices.reshape(-1, 3), (pattern + firsts[:, None, None]).reshape(-1, 3))


def scan_asset(is_small, millions=100):
    """A scan of so many million triangles; of 4 million, for a machine without a GPU."""
    millions = 4 if is_small else millions
    return baked(f"scan-{millions}", lambda: dense_scan(millions * 10**6), memory="16GiB")


def around(bounds, count, size, seed=0):
    """Cameras in random order, as a photographer would take them: the model about fills each."""
    random, center = np.random.default_rng(seed), bounds.mean(axis=0)
    radius = np.linalg.norm(bounds[1] - bounds[0]) / 2
    directions = random.normal(size=(count, 3))
    directions *= (
        radius * random.uniform(1.1, 1.8, (count, 1)) / np.linalg.norm(directions, axis=1)[:, None]
    )
    return [vm.Camera.look_at(center + d, center, fov_y=50, size=size) for d in directions]
