"""Layers keep their order in the cuts that the renderer draws."""

import numpy as np
import pytest
from support import hard_meshes
from support.coverage import drawn_cut, hidden_layer_share
from support.cuts import border_points, level_errors
from support.gltf import Gltf
from support.hard_meshes import BLUE, RED, painted, sheet, wave

from vastmesh.bake.out_of_core import workers
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.core.meshes.shapes import grid_faces


def worst_share(asset):
    return max(hidden_layer_share(drawn_cut(asset, error)) for error in (0, 1e-3, 3e-3, 1e-2))


def add_node(gltf, mesh, color, has_uvs=False, **node):
    attributes = {"POSITION": gltf.accessor(np.float32(mesh.vertices))}
    if has_uvs:
        attributes["TEXCOORD_0"] = gltf.accessor(np.float32(mesh.vertices[:, :2]))
    factor = [*np.divide(color, 255), 1]
    material = gltf.add("materials", pbrMetallicRoughness={"baseColorFactor": factor})
    indices = gltf.accessor(np.uint32(mesh.faces).ravel())
    gltf.mesh({"attributes": attributes, "indices": indices, "material": material}, **node)


@pytest.mark.parametrize("name", hard_meshes.LAYERS)
def test_layers_keep_their_order(baked, name):
    mesh = hard_meshes.LAYERS[name]()
    asset = baked(mesh)
    for error in (0, 3e-4, 1e-3, 3e-3, 1e-2):
        cut = drawn_cut(asset, error)
        assert hidden_layer_share(cut) < 0.005
    assert cut.triangle_count < mesh.triangle_count / 3


def test_layers_keep_their_order_across_jobs(baked, small_chunks):
    assert worst_share(baked(hard_meshes.LAYERS["two sheets"]())) < 0.005


def test_layers_that_a_cut_between_cells_parts_keep_their_order(baked, small_chunks):
    """The mesh is longest along z, and has as many triangles on either side of the gap."""
    front, back = sheet(46, 2e-4), sheet(45, 2e-4)
    ends = [Mesh(back.vertices + np.array([2, 0, z]), back.faces) for z in (-9, 9)]
    behind = Mesh(back.vertices - [0, 0, 1e-4], back.faces)
    assert worst_share(baked(painted((front, RED), *((m, BLUE) for m in (behind, *ends))))) < 0.005


def test_cells_round_their_borders_alike_where_layers_are_nearer_than_a_step(baked, small_chunks):
    asset = baked(painted((wave(71, 0), RED), (wave(71, 5e-6), BLUE)))
    assert asset.precision > 1e-5
    assert hidden_layer_share(drawn_cut(asset, 0)) < 0.002
    for error in level_errors(asset)[:4]:
        x, y, _ = border_points(asset.extract(max_error=error)).T
        assert np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y)).max() < 0.01


@pytest.mark.parametrize(
    ("front", "gap"), [("paint", 6e-4), ("sheet", 6e-4), ("sheet", 0.012)], ids=str
)
def test_layers_in_nodes_with_unlike_attributes_keep_their_order(baked, tmp_path, front, gap):
    gltf, road = Gltf(), wave(67, gap)
    add_node(gltf, Mesh(road.vertices / -40, road.faces), BLUE, has_uvs=True, scale=[-40] * 3)
    add_node(gltf, wave(81, 0, stripes=front == "paint"), RED)
    (tmp_path / "a.glb").write_bytes(gltf.binary())
    asset = baked(tmp_path / "a.glb")
    assert len(asset.catalog.meshes) == 2
    assert max(worst_share(asset), hidden_layer_share(drawn_cut(asset, 0.03))) < 0.005


@pytest.mark.parametrize("held_chunks", [16, 0], ids=["in memory", "on disk"])
def test_paint_that_is_placed_many_times_stays_on_a_large_road(
    baked, tmp_path, small_chunks, monkeypatch, held_chunks
):
    monkeypatch.setattr(workers, "_HELD_CHUNKS", held_chunks)

    def bent(mesh, width, height):
        x, y, _ = mesh.vertices.T
        return Mesh(np.column_stack([x * width, y, height + 0.03 * np.sin(9 * y)]), mesh.faces)

    gltf = Gltf()
    add_node(gltf, bent(sheet(70), 1, -5e-4), BLUE)
    stripe = Mesh(np.indices((3, 60, 1)).reshape(3, -1).T / [2, 59, 1], grid_faces(3, 60))
    add_node(gltf, bent(stripe, 0.05, 0), RED)
    for number in range(1, 10):
        gltf.add("nodes", mesh=1, translation=[number / 10, 0, 0])
    (tmp_path / "a.glb").write_bytes(gltf.binary())
    assert worst_share(baked(tmp_path / "a.glb")) < 0.005


def test_layers_in_groups_of_an_obj_file_keep_their_order(baked, tmp_path):
    lines, first = ["mtllib a.mtl"], 1
    for name, mesh in (("red", wave(81, 0, stripes=True)), ("blue", wave(67, 6e-4))):
        lines += [f"g {name}", f"usemtl {name}", *(f"v {x} {y} {z}" for x, y, z in mesh.vertices)]
        lines += [f"f {a} {b} {c}" for a, b, c in mesh.faces + first]
        first += len(mesh.vertices)
    (tmp_path / "a.obj").write_text("\n".join(lines))
    (tmp_path / "a.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    assert worst_share(baked(tmp_path / "a.obj")) < 0.005
