"""Meshes of the kinds that defeat simplifiers."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from vastmesh.core.meshes.material import Material, Texture
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import grid_faces

TEXTURED = Material(base_color_texture=Texture(np.full((4, 4, 3), 200, np.uint8)))


def rock(subdivisions=5):
    """A closed, rough ball of 20 × 4ⁿ triangles."""
    ball = trimesh.creation.icosphere(subdivisions)
    random = np.random.default_rng(0)
    radius = 1.0
    for frequency in (2, 3, 5, 9, 17, 31):
        waves = np.sin(ball.vertices @ random.normal(size=(3, 3)) * frequency)
        radius = radius + 0.25 / frequency * waves.prod(axis=1, keepdims=True)
    return Mesh(ball.vertices * radius, ball.faces)


def sheet(side, height=0.0, **attributes):
    """A unit square in x and y. Each attribute is a function of the (V, 2) places."""
    places = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1).reshape(-1, 2)
    z = height * np.sin(9 * places[:, 0]) * np.cos(7 * places[:, 1])
    values = {name: a(places) if callable(a) else a for name, a in attributes.items()}
    return Mesh(np.column_stack([places, z]), grid_faces(side, side), **values)


def perforated_sheet(side=120):
    """A flat sheet with round holes of many sizes."""
    whole = sheet(side)
    centers = whole.vertices[whole.faces].mean(axis=1)[:, :2]
    holes = np.random.default_rng(1).random((25, 3)) * [1, 1, 0.09]
    kept = (np.linalg.norm(centers[:, None] - holes[:, :2], axis=2) > holes[:, 2]).all(axis=1)
    return Mesh(whole.vertices, whole.faces[kept])


def unwelded(mesh, jitter=0.0, **attributes):
    """The same triangles, shuffled, each with vertices of its own."""
    random = np.random.default_rng(2)
    corners = mesh.vertices[random.permutation(mesh.faces)].reshape(-1, 3)
    corners = corners + random.normal(0, jitter, corners.shape)
    values = {name: a(corners) if callable(a) else a for name, a in attributes.items()}
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3), **values)


def flat_shaded(mesh):
    def normals(corners):
        a, b, c = corners.reshape(-1, 3, 3).transpose(1, 0, 2)
        return np.cross(b - a, c - a).repeat(3, axis=0)

    return unwelded(mesh, normals=normals)


def joined(*meshes):
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = [mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def scattered(part, places, sizes=1.0):
    """Copies of `part`, turned at random, in one mesh."""
    turns = Rotation.random(len(places), 3).as_matrix() * np.reshape(sizes, (-1, 1, 1))
    vertices = np.asarray(part.vertices) @ turns.mT + places[:, None]
    faces = np.asarray(part.faces) + len(part.vertices) * np.arange(len(places))[:, None, None]
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def screw():
    """A closed shaft and head, 1 long, in 96 triangles."""
    outline = [[0, 0], [0.1, 0], [0.1, 0.8], [0.25, 0.8], [0.25, 1], [0, 1]]
    return trimesh.creation.revolve(outline, sections=12)


def loose_parts(count=300):
    return scattered(screw(), np.random.default_rng(4).uniform(-20, 20, (count, 3)))


def plane_with_screws(count=150):
    """Screws of 1 cm on a slab of 1 km."""
    places = np.random.default_rng(5).uniform(-1, 1, (count, 3)) * [0.5, 0.5, 0]
    plane = sheet(2)
    return joined(
        Mesh(plane.vertices * 1000 - [500, 500, 0], plane.faces), scattered(screw(), places, 0.01)
    )


def machine_part():
    """Rings and bars as a CAD program cuts them: long slivers, sharp edges and flat fans."""
    parts = [trimesh.creation.annulus(r, r + 0.15, 0.5 + r, 96) for r in np.arange(0.2, 2, 0.3)]
    for angle in np.arange(0, 3, 0.4):
        turn = trimesh.transformations.rotation_matrix(1.5, [np.cos(angle), np.sin(angle), 0])
        parts.append(trimesh.creation.cylinder(0.06, 6, 48, transform=turn))
    return joined(*parts, trimesh.creation.box([5, 5, 0.05]))


def foliage(count=10_000, cells=1):
    """A crown of loose leaves of varied size, each a card of `cells` × `cells` quads."""
    random = np.random.default_rng(6)
    places = random.normal(size=(count, 3))
    places *= random.random((count, 1)) ** (1 / 3) / np.linalg.norm(places, axis=1, keepdims=True)
    return scattered(sheet(cells + 1), places, random.uniform(0.7, 1.3, count) * 2 / count**0.5)


def atlas(mesh, cells=12):
    """`mesh` with the triangles in each cell of a lattice mapped to a tile of their own.

    A tile is 1 wide, with a margin, so the whole part of u names it.
    """

    def uvs(corners):
        cell = np.floor(corners.reshape(-1, 3, 3).mean(axis=1) * cells / 2).repeat(3, axis=0)
        tile = np.unique(cell, axis=0, return_inverse=True)[1].reshape(-1)
        within = (corners * cells / 2 - cell) @ [[0.1, 0.05], [-0.05, 0.1], [0.07, 0.03]] + 0.4
        return within + tile[:, None] * [1, 0]

    return unwelded(mesh, uvs=uvs, material=TEXTURED)


def aligned(part, places):
    """Copies of `part`, all turned one way, in one mesh."""
    faces = np.asarray(part.faces) + len(part.vertices) * np.arange(len(places))[:, None, None]
    return Mesh((np.asarray(part.vertices) + places[:, None]).reshape(-1, 3), faces.reshape(-1, 3))


def fence(cells=16, pitch=6):
    """A flat, connected lattice of bars 1 wide."""
    whole = sheet(cells * pitch + 1)
    vertices = whole.vertices * cells * pitch
    on_bar = (vertices[whole.faces].mean(axis=1)[:, :2] % pitch < 1).any(axis=1)
    return Mesh(vertices, whole.faces[on_bar])


def truss(cells=4, pitch=6):
    """One closed surface around a cubic lattice of struts 1 wide."""
    solid = np.pad((np.indices((cells * pitch + 1,) * 3) % pitch == 0).sum(axis=0) >= 2, 1)
    quads = []
    for axis in range(3):
        out, a, b = np.roll(np.eye(3), -axis, axis=0)
        for sign in (1, -1):
            places = np.argwhere(np.diff(solid * 1, axis=axis) == sign) + out
            quads.append(places[:, None] + np.array([0 * a, a, a + b, 0 * a, a + b, b])[::-sign])
    corners = np.concatenate(quads).reshape(-1, 3)
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3))


def crowd(part, count, side, turned=False):
    """Copies of `part` at random places in a slab."""
    places = np.random.default_rng(7).uniform(0, side, (count, 3)) * [1, 1, 0.5]
    return scattered(part, places) if turned else aligned(part, places)


THIN_THINGS = {
    "boxes": lambda: crowd(trimesh.creation.box(), 2000, 100),
    "balls": lambda: crowd(trimesh.creation.icosphere(1, 0.5), 500, 50),
    "struts": lambda: crowd(trimesh.creation.box([1, 1, 40]), 600, 300, turned=True),
    "posts": lambda: crowd(trimesh.creation.cylinder(0.5, 10, 12), 400, 100),
    "tiles": lambda: aligned(sheet(2), np.indices((60, 60, 1)).reshape(3, -1).T * 1.05),
    "fence": fence,
    "truss": truss,
}
"""Each is made of things that are 1 wide."""


def _rod(start, end, radius, sections=10):
    return trimesh.creation.cylinder(radius, segment=[start, end], sections=sections)


def chair():
    legs = [_rod([x, y, 0], [x, y, 1 + y], 0.04, 16) for x in (0, 1) for y in (0, 1)]
    bars = [_rod([x, 1, 1], [x, 1, 2], 0.02) for x in np.arange(0.15, 1, 0.15)]
    seat = trimesh.creation.box(bounds=[[-0.05, -0.05, 0.97], [1.05, 1.05, 1.03]])
    return joined(*legs, *bars, seat, _rod([0, 1, 2], [1, 1, 2], 0.05))


def bare_tree():
    random, rods, buds = np.random.default_rng(1), [], [(np.zeros(3), np.array([0, 0, 1.0]), 1.0)]
    for start, way, size in buds:
        rods.append(_rod(start, start + size * way, 0.08 * size**1.4, 8))
        for other in way + random.normal(0, 0.55, (3 * (size > 0.3), 3)):
            buds.append((start + size * way, other / np.linalg.norm(other), 0.7 * size))
    return joined(*rods)


def spring(turns=6):
    """Seen along its axis, each turn hides the others."""
    along, around = np.meshgrid(*(np.linspace(0, 2 * np.pi, n) for n in (400, 11)), indexing="ij")
    radius, height = 1 + 0.07 * np.cos(around), along / 2 + 0.07 * np.sin(around)
    points = [radius * np.cos(turns * along), radius * np.sin(turns * along), height]
    return Mesh(np.stack(points, axis=-1).reshape(-1, 3), grid_faces(400, 11))


INTRICATE = {
    "machine part": machine_part,
    "chair": chair,
    "bare tree": bare_tree,
    "spring": spring,
    "ring": lambda: Mesh(trimesh.creation.torus(1, 0.2, 96, 24)),
    "crown": lambda: foliage(2000),
}
"""Whole meshes whose cover depends much on the direction."""


def painted(*layers):
    """Return one mesh of several, each given with its colour."""
    mesh = joined(*(mesh for mesh, _ in layers))
    colors = [np.tile(color, (len(each.vertices), 1)) for each, color in layers]
    return Mesh(mesh.vertices, mesh.faces, colors=np.concatenate(colors))


def wave(side, depth, stripes=False, turn=1):
    whole = sheet(side, 0.03)
    kept = whole.vertices[whole.faces, 0].mean(axis=1) * 10 % 1 < (0.5 if stripes else 1)
    return Mesh(whole.vertices - [0, 0, depth], whole.faces[kept, ::turn])


def _shell(subdivisions, radius):
    ball = trimesh.creation.icosphere(subdivisions, radius)
    return Mesh(ball.vertices + np.array([0.5, 0.5, 0]), ball.faces)


RED, BLUE = (255, 0, 0), (0, 0, 255)
LAYERS = {
    "two sheets": lambda: painted((wave(81, 0), RED), (wave(67, 6e-4), BLUE)),
    "nearer than a step": lambda: painted((wave(61, 0), RED), (wave(61, 5e-6), BLUE)),
    "a wall": lambda: painted((wave(71, 0), RED), (wave(53, 3e-3, turn=-1), BLUE)),
    "paint": lambda: painted((wave(81, 0, stripes=True), RED), (wave(67, 6e-4), BLUE)),
    "three sheets": lambda: painted(
        (wave(61, 0), RED), (wave(53, 1e-3), BLUE), (wave(67, 2e-3), RED)
    ),
    "two shells": lambda: painted((_shell(4, 0.7), RED), (_shell(5, 0.698), BLUE)),
}
"""Seen from +z, each is red at x and y from 0 to 1, for x up to 0.05 past each tenth."""
